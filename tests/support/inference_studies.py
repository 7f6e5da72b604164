"""Rates of rejection and coverage. The long study prints them, and the tests check a few."""

from dataclasses import dataclass

import numpy as np

import tcal
from calibrated_laws import GRID, autoregressive, bare, clustered, draw, truth


@dataclass(frozen=True)
class Setting:
    """`design` is "", "weights", "AR(1)", "clusters", "constant" or "5 values"."""

    law: str
    name: str = "mean"
    n: int = 1000
    design: str = ""

    @property
    def functional(self):
        return bare if self.name == "bare V" else tcal.registry().functional(self.name)

    def samples(self, runs, rng):
        """x, y, the calibrated z, and the options that describe the design."""
        shape, scores, options = (runs, self.n), None, {}
        if self.design == "AR(1)":
            scores, options = autoregressive(shape, rng), {"dependence": tcal.Serial()}
        if self.design == "clusters":
            scores, ids = clustered(shape, rng)
            options = {"dependence": tcal.Clustered(ids)}
        levels = {"constant": 1, "5 values": 5}.get(self.design)
        drawn = draw(self.law, self.functional, shape, rng, normal_scores=scores, levels=levels)
        for x, y, z in zip(*drawn, strict=True):
            if self.design == "weights":
                options = {"weights": rng.lognormal(size=self.n)}
            yield x, y, z, options

    def population(self, rng):
        return draw(self.law, self.functional, 1_000_000, rng)[1:]

    def shrunk(self, z, factor):
        """Predictions pulled towards their mean: miscalibrated, but in the right order."""
        centre = truth(self.law, self.functional).mean()
        return centre + factor * (z - centre)


def rejected(results):
    return float(np.mean([result.pvalue <= 0.05 for result in results]))


def covered(limits, value):
    return np.mean((limits[0] <= value + 1e-12) & (value <= limits[1] + 1e-12), axis=-1)


def calibration_size(setting, runs, rng):
    return rejected(
        tcal.calibration_test(y, z, setting.functional, **options)
        for _, y, z, options in setting.samples(runs, rng)
    )


def fitted_rate(setting, runs, rng, bend=0.0):
    """A straight line fitted to the tested rows. It is the true curve unless there is a bend."""
    return rejected(
        tcal.fit(
            "linear", x, y + bend * (x - 0.5) ** 2, setting.functional, **options
        ).calibration_test()
        for x, y, _, options in setting.samples(runs, rng)
    )


def feature_rates(setting, runs, rng, categorical=False):
    """The test's size, and the coverage of the groups' 90% limits."""
    results = []
    for x, y, z, options in setting.samples(runs, rng):
        feature = (
            (8 * x**2).astype(int).astype(str) if categorical else np.where(x < 0.1, np.nan, x)
        )
        results.append(
            tcal.calibration_by(y, z, setting.functional, feature, confidence=0.9, **options)
        )
    return rejected(results), np.mean([covered((each.lower, each.upper), 0) for each in results])


def reliability_coverage(setting, runs, rng, band):
    shares, factor = [], 1 if band == "consistency" else 0.7
    for _, y, z, options in setting.samples(runs, rng):
        z = z if factor == 1 else setting.shrunk(z, factor)
        curve = tcal.reliability(
            y, z, setting.functional, band=band, resamples=79, rng=rng, **options
        )
        inner = curve.fitted if factor == 1 else setting.shrunk(curve.predictions, 1 / factor)
        shares.append(covered((curve.lower, curve.upper), inner))
    return float(np.mean(shares))


def _rivals(setting, z, rng):
    """Two forecasts with the same law: each uses a wrong feature in half of its rows."""
    curve = truth(setting.law, setting.functional)
    wrong = curve[rng.integers(len(GRID), size=(2, len(z)))]
    return np.where(rng.random(wrong.shape) < 0.5, z, wrong)


def comparison_sizes(setting, runs, rng):
    """Of `score_test` and `dominance_test`, for forecasts with equal Murphy curves."""
    scores, curves = [], []
    for _, y, z, options in setting.samples(runs, rng):
        arguments = (y, *_rivals(setting, z, rng), setting.functional)
        scores.append(tcal.score_test(*arguments, **options))
        curves.append(tcal.dominance_test(*arguments, **options))
    return rejected(scores), rejected(curves)


def difference_coverage(setting, runs, rng):
    """Of the pointwise and the simultaneous band, for the true forecast against a noisy one."""
    functional = setting.functional
    eta = np.unique(np.quantile(truth(setting.law, functional), np.linspace(0.02, 0.98, 30)))
    y, z = setting.population(rng)
    rival = _rivals(setting, z, rng)[0]
    expected = np.array(
        [np.mean(functional(np.full(len(y), t), y) * (1.0 * (t <= z) - (t <= rival))) for t in eta]
    )
    pointwise, simultaneous = [], []
    for _, y, z, options in setting.samples(runs, rng):
        rival = _rivals(setting, z, rng)[0]
        result = tcal.murphy_difference(y, z, rival, functional, thresholds=eta, **options)
        pointwise.append(covered(result.pointwise, expected))
        simultaneous.append(covered(result.simultaneous, expected) == 1)
    return float(np.mean(pointwise)), float(np.mean(simultaneous))


def decomposition_coverage(setting, runs, rng, factor):
    """Of 90% intervals for score, MCB, DSC, UNC and R*. A negative factor makes DSC zero."""
    loss = setting.functional
    y, z = setting.population(rng)
    constant = np.full(len(y), tcal.evaluate(y, loss).lower)
    best = z if factor > 0 else constant
    own, ideal, flat = (
        tcal.score(y, each, loss) for each in (setting.shrunk(z, factor), best, constant)
    )
    expected = np.array([own, max(own - ideal, 0), flat - ideal, flat, 1 - own / flat])
    hits = []
    for _, y, z, options in setting.samples(runs, rng):
        arguments = (y, setting.shrunk(z, factor), loss)
        parts = tcal.decomposition_intervals(*arguments, confidence=0.9, resamples=8, **options)
        skill = tcal.determination(*arguments, confidence=0.9, **options)
        estimates = (
            parts.score,
            parts.miscalibration,
            parts.discrimination,
            parts.uncertainty,
            skill,
        )
        limits = np.array([each.interval for each in estimates]).T
        hits.append(covered(limits[:, :, None], expected[:, None]))
    return tuple(np.mean(hits, axis=0))
