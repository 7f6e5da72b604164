"""Size, power and coverage of the Pareto functions. Name some studies, or none for all."""

import sys
from pathlib import Path

import numpy as np
from scipy import optimize, signal, special

import tcal
from tcal.builtin import Linear, Parametric

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
from pareto_laws import CUBIC, EXPONENTIAL, LINE, LOGISTIC, WAVE, bare_median, bare_tanh, counts
from sensitivity_laws import FUNCTIONALS, Regression, corner_fits, study

CURVES = {
    "logistic, mean": LOGISTIC,
    "cubic, mean": CUBIC,
    "cubic with noise 0.1, mean": CUBIC.but(noise=0.1),
    "exponential, 0.9-quantile": EXPONENTIAL.but(functional="quantile:0.9"),
    "exponential, bare tanh": EXPONENTIAL.but(functional=bare_tanh, heteroscedastic=True),
    "wave, 0.8-expectile": WAVE.but(functional="expectile:0.8", heteroscedastic=True),
    "wave, median": WAVE.but(functional="median"),
}


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    print("|---" + "|--:" * (len(cells) - 1) + "|")


def retained(law, n, lines, samples, rng):
    data = (law.sample(n, rng) for _ in range(samples))
    regions = (tcal.pareto_region("linear", x, y, law.functional, lines) for x, y in data)
    return np.array([region.retained for region in regions])


def accuracy(rng, cases):
    header("Case", "n", "Samples", "Optimal kept", "Dominated excluded", "Overlap")
    for name, n, samples in cases:
        law = CURVES[name]
        kept, optimal = retained(law, n, law.grid(), samples, rng), law.optimal(law.grid())
        overlap = (kept & optimal).sum(axis=1) / (kept | optimal).sum(axis=1)
        shares = kept[:, optimal].mean(), 1 - kept[:, ~optimal].mean(), overlap.mean()
        row(name, f"{n:,}", samples, *(f"{share:.3f}" for share in shares))


def region(rng):
    accuracy(rng, [(name, 10_000, 5) for name in CURVES])


def million(rng):
    accuracy(rng, [(name, 1_000_000, 2) for name in list(CURVES)[:2]])


def tangents(rng):
    header("Worst of eight tangents rejected", "n = 1,000", "n = 10,000")
    for name, law in CURVES.items():
        kept = (retained(law, n, law.tangents(), 200, rng) for n in (1000, 10_000))
        row(name, *(f"{1 - each.mean(axis=0).min():.1%}" for each in kept))


def line(functional):
    law = LINE.but(functional=functional)
    return lambda n, rng: (("linear", *law.sample(n, rng), functional), {}, [1, 2])


def median_of_counts(functional):
    return lambda n, rng: (("linear", *counts(n, rng), functional), {}, [1, 2])


def skewed_and_weighted(n, rng):
    x = rng.lognormal(0, 0.7, n)
    y = (1 + 2 * x) * rng.gamma(1, size=n)
    return ("linear", x, y, "mean"), {"weights": rng.lognormal(size=n)}, [1, 2]


def five_covariates(n, rng):
    X, truth = rng.normal(size=(n, 5)), np.array([1, 2, -1, 0.5, 0, 0])
    y = truth[0] + X @ truth[1:] + np.exp(X[:, 0] / 2) * rng.standard_t(4, n)
    return ("linear", X, y, "median"), {}, truth


def rare_events(n, rng):
    X = rng.normal(size=(n, 2))
    y = rng.random(n) < special.expit(-2 + X @ [1, 0.5])
    return (Linear(link="logit"), X, y, "mean"), {}, [-2, 1, 0.5]


def saturation(n, rng):
    x, model = rng.uniform(0, 5, n), Parametric(lambda b, x: b[0] * x / (b[1] + x), [1, 1])
    return (model, x, 3 * x / (0.7 + x) + rng.normal(0, 0.3, n), "mean"), {}, [3, 0.7]


def serial(n, rng):
    x, noise = signal.lfilter([1], [1, -0.5], rng.normal(size=(2, n)))
    return ("linear", x, 1 + 2 * x + noise, "mean"), {"dependence": tcal.Serial()}, [1, 2]


def clustered(n, rng):
    ids = np.arange(n) // 10
    x, noise = rng.normal(size=(2, n // 10))[:, ids] + 0.5 * rng.normal(size=(2, n))
    return ("linear", x, 1 + 2 * x + noise, "mean"), {"dependence": tcal.Clustered(ids)}, [1, 2]


CORRECT = {
    "mean": line("mean"),
    "0.9-quantile": line("quantile:0.9"),
    "0.8-expectile": line("expectile:0.8"),
    "bare tanh": line(bare_tanh),
    "median of counts": median_of_counts("median"),
    "median of counts, bare V": median_of_counts(bare_median),
    "mean, skewed and weighted": skewed_and_weighted,
    "median, five covariates": five_covariates,
    "logit, rare events": rare_events,
    "non-linear model": saturation,
    "AR(1), `Serial()`": serial,
    "clusters of ten": clustered,
}


def correct(rng):
    header("Correct model, n = 200 / 1,000", "Truth in the region", "Premise rejected")
    for name, draw in CORRECT.items():
        samples, kept, rejected = 100 if "bare V" in name else 500, [], []
        for n in (200, 1000):
            outcomes = [
                (
                    tcal.pareto_region(*data, [truth], **options).retained[0],
                    tcal.universal_optimum_test(*data, **options).pvalue <= 0.05,
                )
                for data, options, truth in (draw(n, rng) for _ in range(samples))
            ]
            for column, share in zip((kept, rejected), np.mean(outcomes, axis=0), strict=True):
                column.append(f"{share:.1%}")
        row(name, " / ".join(kept), " / ".join(rejected))


def power(rng):
    header("Premise rejected", "n = 200", "n = 1,000")
    for name, law in CURVES.items():
        pvalues = [
            [
                tcal.universal_optimum_test("linear", *law.sample(n, rng), law.functional).pvalue
                for _ in range(100)
            ]
            for n in (200, 1000)
        ]
        row(name, *(f"{share:.0%}" for share in np.mean(np.array(pvalues) <= 0.05, axis=1)))


def cubic_secant(lower, upper):
    """The line that is the least-squares fit to x³ wherever it lies between the two."""

    def change(line):
        x = np.linspace(*((np.array([lower, upper]) - line[0]) / line[1]), 2001)
        return np.polyfit(x, x**3, 1)[::-1] - line

    return optimize.fsolve(change, [-2, 3])


def poisson(n, rng):
    x = rng.uniform(-1, 1, n)
    return x, rng.poisson(np.exp(x))


def bands(rng):
    header("95% bands of `loss_path`", "n", "Covered", "No band")
    median, counted = LINE.but(functional="median"), Linear(link="log")
    for name, n, law, threshold, width, truth in (
        ("line, mean", 2000, LINE, 1.0, 2, [1, 2]),
        ("line, median", 2000, median, 1.0, 2, [1, 2]),
        ("cubic, mean", 2000, CUBIC, 1.0, 2, cubic_secant(0, 2)),
        ("line, mean, lowest decile", 150, LINE, -0.6, None, [1, 2]),
        ("line, median, highest decile", 300, median, 2.6, None, [1, 2]),
        ("Poisson, log link, highest decile", 150, None, np.exp(0.8), None, [0, 1]),
    ):
        options = {"thresholds": [threshold], "width": width, "mixtures": 0}
        model, functional = ("linear", law.functional) if law else (counted, "mean")
        data = (law.sample(n, rng) if law else poisson(n, rng) for _ in range(100))
        paths = [tcal.loss_path(model, x, y, functional, **options) for x, y in data]
        lower, upper = np.array([(path.lower, path.upper) for path in paths]).swapaxes(0, 1)
        covered = ((lower <= truth) & (truth <= upper))[~np.isnan(lower)]
        row(name, f"{n:,}", f"{covered.mean():.1%}", f"{np.isnan(lower).mean():.1%}")


def spread(rng):
    header("Correct model, n = 1,000", "Spread over noise", "Above `noise_limit`")
    for name in ("mean", "0.9-quantile", "median, five covariates", "clusters of ten"):
        draws = (CORRECT[name](1000, rng) for _ in range(100))
        found = [tcal.misspecification(*data, **options) for data, options, _ in draws]
        spreads, noise, limits = np.array(
            [(m.spread, m.noise_spread, m.noise_limit) for m in found]
        ).T
        row(name, f"{spreads.mean() / noise.mean():.2f}", f"{(spreads > limits).mean():.0%}")


def simultaneous(rng):
    header("Correct model, n = 1,000", "Band covers at all thresholds")
    for name in ("mean", "0.9-quantile", "clusters of ten"):
        covered = []
        for data, options, truth in (CORRECT[name](1000, rng) for _ in range(60)):
            path = tcal.loss_path(*data, mixtures=0, **options)
            covered.append(~((path.lower > truth) | (path.upper < truth)).any(axis=0))
        row(name, f"{np.mean(covered):.1%}")


def ranges(rng, kind, samples):
    """Coverage is that of all ends together, and of the worst one."""
    header(
        "Functional", "Parameters", "Clusters", "Correct: covered", "width",
        "Wrong: covered", "worst end", "extra width",
    )  # fmt: skip
    for size in (2, 5, 10):
        truth = Regression(kind, size, wrong=True).true_range()
        for clustered in (False, True):
            right = study(Regression(kind, size, False, clustered), 1000, samples // 3, rng)
            wrong = study(Regression(kind, size, True, clustered), 1000, samples, rng, truth)
            row(
                kind, size, "yes" if clustered else "no",
                f"{right[0].mean():.1%}", f"{np.median(right[1]):.2f}",
                f"{wrong[0].mean():.1%}", f"{wrong[0].mean(axis=0).min():.1%}",
                f"{np.median(wrong[1]):.2f}",
            )  # fmt: skip


def mean_ranges(rng):
    ranges(rng, "mean", 150)


def quantile_ranges(rng):
    ranges(rng, "0.75-quantile", 100)


def bare_ranges(rng):
    ranges(rng, "bare V", 100)


def pulls(rng):
    header("Size of `.pvalues`, independent / clusters", "2 parameters", "5", "10")

    def size(law):
        samples = (law.sample(1000, rng) for _ in range(1000 // law.size))
        pvalues = np.array([tcal.sensitivity(*d, 1, **options).pvalues for d, options in samples])
        return f"{np.mean(pvalues <= 0.05):.1%}"

    for kind in FUNCTIONALS:
        laws = ([Regression(kind, p, clustered=c) for c in (False, True)] for p in (2, 5, 10))
        row(kind, *(" / ".join(map(size, pair)) for pair in laws))


def bounded(rng):
    header("`pareto_test` at Γ = 4, rejected", "Worst corner's fit", "Slope 10% beyond the range")
    for name in ("logistic, mean", "cubic, mean", "exponential, 0.9-quantile"):
        law = CURVES[name]
        x = np.linspace(-law.reach, law.reach, 4000)

        def mean_of_v(z, law=law, x=x):
            errors = z - law.curve(x)
            if law.functional == "mean":
                return errors
            return special.ndtr(errors / law.noise + special.ndtri(0.9)) - 0.9

        start = np.polyfit(x, law.curve(x), 1)[::-1]
        fits = corner_fits(np.column_stack([np.ones(4000), x]), mean_of_v, start, 4)
        lines = np.vstack([fits, fits[fits[:, 1].argmax()] * [1, 1.1]])
        data = (("linear", *law.sample(2000, rng), law.functional) for _ in range(100))
        kept = np.mean([tcal.pareto_region(*d, lines, tradeoff=4).retained for d in data], axis=0)
        row(name, f"{1 - kept[:-1].min():.0%}", f"{1 - kept[-1]:.0%}")


def hints(rng):
    header(
        "`misspecification`, n = 1,000", "Rejected", "First suggestion lets an effect vary by group"
    )
    for slope in (0, 0.3, 0.5):
        found = []
        for x, other, group, noise in rng.normal(size=(100, 4, 1000)):
            X, y = {"x": x, "other": other, "group": group > 0}, x + slope * x * (group > 0) + noise
            found.append(tcal.misspecification("linear", X, y, "mean", tradeoff=1))
        right = {"an interaction of x and group", "effects that vary with group"}
        named = [bool(right & set(each.suggestions[:1])) for each in found]
        rejected = np.mean([each.pvalue <= 0.05 for each in found])
        row(f"slopes differ by {slope}", f"{rejected:.0%}", f"{np.mean(named):.0%}")


STUDIES = (region, million, tangents, correct, power, bands, simultaneous, spread)
STUDIES += (mean_ranges, quantile_ranges, bare_ranges, pulls, bounded, hints)

if __name__ == "__main__":
    for each in STUDIES:
        if each.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            each(np.random.default_rng(0))
