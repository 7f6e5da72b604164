"""The tables of docs/validation/repair.md. Name the studies to run, or none for all."""

import argparse
import sys
from pathlib import Path

import numpy as np
from scipy.special import logit
from scipy.stats import norm

import tcal

sys.path.insert(0, str(Path(__file__).parent.parent / "support"))
from repair_laws import ERRORS, FORECASTS, LAWS, NEW, least_loss, quantile_law, with_features

SIZES = {
    "Brier": (200, 2000),
    "log loss": (2000,),
    "counts": (200,),
    "rates": (2000,),
    "gamma": (2000,),
    "0.95-quantile": (200,),
    "bare step": (500,),
    "bare expectile": (500,),
}
_FLOOR = 0.01
"""Isotonic regression gets a floor where its zeros would have an infinite loss."""


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def slashed(values, digits=2):
    return " / ".join(f"{value:.{digits}f}" for value in values)


def samples(law, forecast, n, repeats):
    rng = np.random.default_rng(0)
    for _ in range(repeats):
        y, weights = law.sample(rng, e := rng.normal(size=n))
        yield y, law.truth(forecast(e)), weights


def rivals(law, y, z, weights, new):
    """Repair's map, isotonic regression and, for the Brier score, Platt's on z and on log odds."""
    fit = tcal.recalibrate(y, z, law.loss, weights=weights)
    isotonic = np.interp(new, fit.knots, fit.values)
    if law.loss in ("log", "poisson"):
        isotonic = np.clip(isotonic, _FLOOR, 1 - _FLOOR if law.loss == "log" else np.inf)
    yield from (fit(new), isotonic)
    if law.loss == "brier":
        from sklearn.calibration import _SigmoidCalibration

        yield from (_SigmoidCalibration().fit(f(z), y).predict(f(new)) for f in (np.array, logit))


def maps(scale):
    row("Loss, rows", "Repair", "Isotonic", "Ratio of sums", "Sigmoid on z; on log odds")
    for name, sizes in SIZES.items():
        law = LAWS[name]
        for n in sizes:
            table = [
                [
                    [law.excess(NEW, each) for each in rivals(law, *sample, law.truth(f(NEW)))]
                    for sample in samples(law, f, n, int(100 * scale))
                ]
                for f in FORECASTS.values()
            ]
            ours, isotonic, *others = 100 * np.mean(table, axis=1).T / least_loss(law)
            ratio = f"{ours.sum() / isotonic.sum():.2f}"
            sigmoids = "; ".join(map(slashed, others))
            row(f"{name}, {n:,}", slashed(ours), slashed(isotonic), ratio, sigmoids)


def coverage(scale):
    row("Level, rows", "Repair", "Isotonic")
    for level, n in ((0.5, 100), (0.9, 100), (0.95, 100), (0.99, 100), (0.9, 1000)):
        law = quantile_law(level)
        table = [
            [
                norm.cdf(list(rivals(law, *sample, law.truth(f(NEW)))) - 2 * NEW).mean(axis=1)
                for sample in samples(law, f, n, int(scale * (300 if n == 100 else 50)))
            ]
            for f in FORECASTS.values()
        ]
        row(f"{level}, {n:,}", *(slashed(each, 1) for each in 100 * np.mean(table, axis=1).T))


def features(scale):
    row("Loss", *ERRORS)
    for name in ("log loss", "rates", "0.95-quantile", "bare expectile"):
        law, cells = LAWS[name], []
        for error in ERRORS:
            excesses = []
            for seed in range(max(int(4 * scale), 1)):
                rng = np.random.default_rng(100 + seed)
                X, e, z = with_features(law, error, rng, 50_000)
                y, weights = law.sample(rng, e)
                mended = tcal.repair(y, z, law.loss, X, weights=weights)
                X, e, z = with_features(law, error, rng, 20_000)
                excesses.append([law.excess(e, z), law.excess(e, mended(z, X))])
            before, after = np.mean(excesses, axis=0)
            share = before / least_loss(law)
            cells.append(
                f"{1 - after / before:.0%} of {share:.1%}"
                if before
                else f"{after / least_loss(law):.4%} added"
            )
        row(name, *cells)


def gains(scale):
    row("Case", "Covers the true gain", "Claims a gain", "Mean gain over the true one")
    for name, case, size in (
        ("Brier", "calibrated", 1),
        ("Brier", "too sharp", 1),
        ("rates", "too sharp", 1),
        ("0.95-quantile", "too sharp", 1),
        ("log loss", "none", 1),
        ("log loss", "segment", 2),
    ):
        law, found, rng = LAWS[name], [], np.random.default_rng(0)
        for _ in range(int(scale * (200 if case in FORECASTS else 100))):
            if case in FORECASTS:
                X, new, e, true = None, None, rng.normal(size=2000), NEW
                z, fresh = (law.truth(FORECASTS[case](each)) for each in (e, true))
            else:
                X, e, z = with_features(law, case, rng, 4000, size)
                new, true, fresh = with_features(law, case, rng, 10_000, size)
            y, weights = law.sample(rng, e)
            mended = tcal.repair(y, z, law.loss, X, weights=weights)
            truth = law.excess(true, fresh) - law.excess(true, mended(fresh, new))
            found.append([truth, mended.gain.value, *mended.gain.interval])
        truth, value, lower, upper = np.transpose(found)
        ratio = f"{value.mean() / truth.mean():.2f}" if truth.mean() > 0 else ""
        covers = np.mean((lower <= truth) & (truth <= upper))
        row(f"{name}, {case}", f"{covers:.0%}", f"{np.mean(lower > 0):.0%}", ratio)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (maps, coverage, features, gains)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=studies, help=", ".join(studies))
    parser.add_argument("--scale", type=float, default=1, help="a factor on the repeats")
    arguments = parser.parse_args()
    for chosen in arguments.studies:
        studies[chosen](arguments.scale)
