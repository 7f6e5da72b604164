"""Coverage of the 95% intervals of tcal.semiparametric at n = 2000, as Markdown tables."""

import argparse
import sys
from pathlib import Path

import numpy as np
from scipy.special import expit

from tcal import semiparametric as sp

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
import oracle_laws as laws

N = 2000


def samples(count):
    return map(np.random.default_rng, np.random.SeedSequence(6).spawn(count))


def header(*names):
    print("\n| " + " | ".join(names) + " |\n|---|" + "--:|" * (len(names) - 1))


def row(name, runs, formats=None):
    means = np.mean(runs, axis=0)
    cells = map(format, means, formats or [".1%"] * len(means))
    print(f"| {name} | {len(runs)} | " + " | ".join(cells) + " |", flush=True)


def width(result):
    return result.interval[1] - result.interval[0]


def three_laws():
    header("Law", "Samples", "Online", "Sorted by X", "Sorted by y", "One-step", "Smooth", "Width",
           "Flagged")  # fmt: skip
    for name, means in laws.STRATUM_LAWS.items():
        runs = []
        for rng in samples(1000):
            x, y = laws.draw_strata(rng, means)
            online, one_step, smooth = (
                sp.mean_relu(x, y, method) for method in ("online", "one-step", "smooth")
            )
            resorted = [sp.mean_relu(x[o], y[o]) for o in (np.argsort(x), np.argsort(y))]
            results = [online, *resorted, one_step, smooth]
            hits = [laws.covers(result, laws.relu_mean(means)) for result in results]
            runs.append([*hits, width(online) / width(one_step), online.exceptional])
        row(name, runs, [".1%"] * 5 + [".2f", ".0%"])


def other_laws():
    def strata(means, **options):
        return lambda rng: laws.draw_strata(rng, means, **options), laws.relu_mean(means)

    def continuous(regression):
        def draw(rng):
            X = rng.uniform(-1, 1, (N, 2))
            return X, regression(X[:, 0]) + rng.normal(size=N)

        return draw, laws.relu_mean(regression(np.linspace(-1, 1, 10**6)))

    def skewed(rng, n):
        return rng.exponential(size=n) - 1

    def heavy(rng, n):
        return rng.standard_t(3, n)

    cases = {
        "regular, exponential noise": (500, *strata(laws.REGULAR, noise=skewed)),
        "regular, t₃ noise": (500, *strata(laws.REGULAR, noise=heavy)),
        "all zero, exponential noise": (500, *strata(laws.ALL_ZERO, noise=skewed)),
        "eight means of ±0.2": (500, *strata(np.tile([-0.2, 0.2], 4))),
        "eight means of ±0.1": (500, *strata(np.tile([-0.1, 0.1], 4))),
        "continuous, x₁": (200, *continuous(lambda x: x)),
        "continuous, max(x₁, 0)": (100, *continuous(lambda x: np.maximum(x, 0))),
    }
    header("Law", "Samples", "Online", "Without the allowance")
    for name, (count, draw, truth) in cases.items():
        results = [sp.mean_relu(*draw(rng)) for rng in samples(count)]
        bare = [r.interval[0] <= truth <= r.interval[1] - r.allowance for r in results]
        row(name, np.transpose([[laws.covers(r, truth) for r in results], bare]))


def oracle():
    header("Functional", "Samples", "Oracle", "Worst threshold", "Gap", "Worst threshold",
           "Mean error")  # fmt: skip
    for spec, level, shift in (("mean", None, 0), ("quantile:0.9", 0.9, 1.2815515655446004)):
        thresholds = shift + np.linspace(-2, 2, 5)
        truth = np.array([laws.gaussian_loss(eta, level) for eta in thresholds])
        excess = np.array([laws.gaussian_loss(eta, level, 0.5) for eta in thresholds]) - truth
        curves, gaps, errors = [], [], []
        for rng in samples(200):
            x, y = laws.draw_gaussian(rng, N)
            curve = sp.oracle_curve(x, y, spec, thresholds)
            gap = curve.gap(0.5 * x + shift)
            curves.append((curve.lower <= truth) & (truth <= curve.upper))
            gaps.append((gap.lower <= excess) & (excess <= gap.upper))
            errors.append(curve.values - truth)
        rates = [f(np.mean(hits, axis=0)) for hits in (curves, gaps) for f in (np.mean, np.min)]
        row(spec, [[*rates, np.mean(errors)]] * len(errors), [".1%"] * 4 + [".4f"])


def treatment():
    header("Conditional effects", "Samples", "Average effect", "Positive effect")
    for effects in ([0.3, -0.25, 0.3, -0.3], [0.3, 0, 0, -0.3], [0, 0, 0, 0]):
        runs = []
        for rng in samples(200):
            data = laws.draw_trial(rng, effects)
            average, positive = sp.average_effect(*data), sp.positive_effect(*data)
            truths = np.mean(effects), laws.relu_mean(effects)
            runs.append(list(map(laws.covers, (average, positive), truths)))
        row(", ".join(map(str, effects)), runs)
    runs = []
    for rng in samples(100):
        x = rng.uniform(-1, 1, N)
        treated = rng.random(N) < expit(1.5 * x)
        data = x, np.sin(2 * x) + treated * x + rng.normal(size=N), treated
        results = sp.average_effect(*data), sp.positive_effect(*data)
        runs.append(list(map(laws.covers, results, (0, 0.25))))
    row("x, uniform on ±1", runs)


def posterior():
    header("Law", "Samples", "Credible interval", "Flagged")
    for name, means in laws.STRATUM_LAWS.items():
        runs = []
        for rng in samples(300):
            draws = laws.stratum_posterior(rng, *laws.draw_strata(rng, means))
            result = sp.posterior_mean_relu(draws, rng=rng)
            runs.append([laws.covers(result, laws.relu_mean(means)), result.exceptional])
        row(name, runs)


if __name__ == "__main__":
    studies = {f.__name__: f for f in (three_laws, other_laws, oracle, treatment, posterior)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=studies, help=", ".join(studies))
    for study in parser.parse_args().studies:
        studies[study]()
