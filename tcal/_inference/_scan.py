"""The test that every cell's mean of V is zero.

A contrast c of the cells gives the evidence Σ c⁺·wV(z−) − Σ c⁻·wV(z+), whose mean is at most zero
under calibration. Each cell counts by the inverse of its working deviation, which is where the
power comes from. Each contrast becomes a normal score. The statistic is the larger of the shapes'
length and the best discounted window, and its null law needs only the cells' covariance.
"""

import attrs
import numpy as np

from tcal._inference._contrasts import Contrasts
from tcal._inference._joint import Dependent, Fitted
from tcal._inference._maxima import maximum_pvalue, variances_of
from tcal._inference._normal_scores import from_student, variance_on_the_way
from tcal._inference._totals import Totals
from tcal._inference._working import Spread
from tcal._numerics import ratio
from tcal.core import Array, Mask, Seed

_CRITICAL = 1.96
_LEAST_FREE = 0.25
"""A shape of which a fit absorbs more is not worth its part of the level."""


@attrs.frozen(eq=False)
class Scan:
    statistic: float
    pvalue: float
    spans: Mask
    """The cells of each window, after a first row that holds them all."""
    scores: Array
    """The normal score of each span: positive where z looks too high."""
    strengths: Array
    """Each span's score on the scale of the statistic."""
    swings: bool
    """Whether a slope or a wave stands out, so that errors may lie in both directions."""
    instrument: Array
    """By how much each cell's sum counts."""
    blind: tuple[bool, bool]
    """Whether no outcomes could have shown all predictions too low, and likewise too high."""
    null: tuple[Array, Array, Array]
    """The shapes' and the windows' loadings, and the covariance that they act on."""

    def chance_of(self, statistic: float, rng: Seed = None) -> float:
        shapes, windows, covariance = self.null
        return maximum_pvalue(statistic, windows, covariance, rng, joint=shapes)


def scan(
    totals: Totals,
    spread: Spread,
    contrasts: Contrasts,
    *,
    fitted: Fitted | None = None,
    dependent: Dependent | None = None,
    rng: Seed = None,
) -> Scan:
    """The test from the cells' sums and their `spread`."""
    variance = spread.variance
    covariance = np.diag(variance) if fitted is None else fitted.working
    # A cell that expects less than one rare value says little, however small its variance.
    instrument = np.sqrt(ratio(totals.rows, variance + ratio(spread.third[0], variance) ** 2))
    instrument = ratio(instrument, instrument.max())
    shapes = contrasts.shapes[:2] if fitted is None else _left_free(contrasts, totals.rows, fitted)
    shapes = _uncorrelated(shapes * instrument, covariance, fitted)
    spans = np.vstack([np.ones(len(variance)), contrasts.windows])
    count, unsolved = len(shapes), 0.0 if fitted is None else fitted.unsolved
    limits = totals.left - unsolved, totals.right - unsolved
    # The shapes count as the one mixture of them that the sums point to. Their own squares would
    # count a few rare values twice.
    mixture = _sums(shapes, *limits) @ shapes
    others = np.vstack([spans, contrasts.waves]) * instrument
    coefficients = np.vstack([shapes, others, ratio(mixture, np.abs(mixture).max())])
    loadings = coefficients if fitted is None else fitted.loadings(coefficients)
    sums, free = _sums(coefficients, *limits), variances_of(loadings, covariance)
    standard = ratio(loadings, np.sqrt(free)[:, None])

    own = None if spread.own is None else coefficients**2 @ spread.own
    if fitted is not None:
        free, own = fitted.with_leverage(free), fitted.own(loadings)
    used = _variances(coefficients, sums, free, own, spread)
    scores = ratio(np.abs(sums), np.sqrt(used))
    length = float(from_student(scores[-1], spread.freedom, max(count, 1)))
    scores = from_student(scores, spread.freedom)
    if dependent is not None:
        # A declared dependence can weaken the evidence, and never strengthens it.
        allowed = dependent.scores(loadings, count + 1, sums, used, own, totals, variance)
        scores, length = (
            np.minimum(scores, allowed),
            min(length, float(np.hypot.reduce(allowed[:count], initial=0))),
        )

    alone, windows = slice(count, -1), slice(len(spans))
    share = np.append(spans @ totals.rows / totals.rows.sum(), np.ones(len(contrasts.waves)))
    share *= np.minimum(ratio(free, coefficients**2 @ variance)[alone], 1)
    discounts = np.append(contrasts.discounts[:1].sum() or 1, contrasts.discounts)
    discounts *= np.sqrt(ratio(share, share + contrasts.ridge))
    strengths = discounts * scores[alone]
    statistic = max(length, float(strengths[1:].max(initial=0)))
    swings = np.append(scores[:count][-1:], strengths[len(spans) :])
    found = Scan(
        statistic := statistic * (statistic > 1e-6),
        1.0,
        spans > 0,
        (np.sign(sums) * scores)[alone][windows],
        strengths[windows],
        bool((swings > _CRITICAL).any()),
        instrument,
        _blind(instrument, totals, spread, dependent),
        (standard[:count], standard[count + 1 : -1] * discounts[1:, None], covariance),
    )
    return attrs.evolve(found, pvalue=found.chance_of(statistic, rng))


def _sums(coefficients: Array, left: Array, right: Array) -> Array:
    """Each contrast with V's jumps taken as far as brings it nearest to zero."""
    rises, falls = np.maximum(coefficients, 0), np.minimum(coefficients, 0)
    return np.asarray(np.clip(0, rises @ left + falls @ right, rises @ right + falls @ left))


def _left_free(contrasts: Contrasts, rows: Array, fitted: Fitted) -> Array:
    """The first two shapes of error that the fit has not taken out."""
    roots = np.sqrt(rows)
    shapes = np.linalg.qr((contrasts.shapes * roots).T)[0].T / roots
    return np.asarray(shapes[variances_of(shapes, fitted.hat) < 1 - _LEAST_FREE][:2])


def _uncorrelated(shapes: Array, covariance: Array, fitted: Fitted | None) -> Array:
    """With unit variances, and without a shape that the others already span."""
    loadings = shapes if fitted is None else fitted.loadings(shapes)
    products, mixtures = loadings @ covariance @ loadings.T, np.empty((0, len(shapes)))
    for own in np.eye(len(shapes)):
        rest = own - mixtures @ products @ own @ mixtures
        if (variance := rest @ products @ rest) > 1e-12 * (own @ products @ own):
            mixtures = np.vstack([mixtures, rest / np.sqrt(variance)])
    return np.asarray(mixtures @ shapes)


def _variances(
    coefficients: Array, sums: Array, variance: Array, own: Array | None, spread: Spread
) -> Array:
    signed = coefficients * np.sign(sums)[:, None]
    cubes, plain = signed * signed * signed, coefficients**2 @ spread.variance
    lacking = np.maximum(cubes, 0) @ spread.third[1] + np.minimum(cubes, 0) @ spread.third[2]
    size = ratio(cubes @ spread.third[0], plain)
    noise = 0.0 if spread.own_noise is None else (cubes * signed) @ spread.own_noise
    return variance_on_the_way(np.abs(sums), variance, size, own, ratio(lacking, plain), noise)


def _blind(
    instrument: Array, totals: Totals, spread: Spread, dependent: Dependent | None
) -> tuple[bool, bool]:
    if spread.freedom <= 1e-9:
        return True, True
    if not totals.has_two_values:
        return bool(totals.missing.sum() == np.inf), bool(totals.missing.sum() == -np.inf)
    extremes = np.array([totals.lowest, totals.highest])
    sums, both = extremes @ instrument, np.array([instrument] * 2)
    used = _variances(both, sums, both**2 @ spread.variance, None, spread)
    blind = sums**2 < _CRITICAL**2 * used
    if dependent is not None:
        for k, extreme in enumerate(extremes):
            supposed = dependent.with_means(ratio(extreme, totals.w))
            best = supposed.scores(both[:1], 1, sums[[k]], used[[k]], None, totals, spread.variance)
            blind[k] |= best[0] < _CRITICAL
    low, high = blind.tolist()
    return low, high
