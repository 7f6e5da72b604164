"""Each row's CRPS: ∫ (F(η) − 1{y ≤ η})² dH(η), or twice the pinball loss over all levels.

An atom of F is the quantile at every level that it spans, and the pinball loss is linear in the
level. So an atom adds its mass times twice its loss at its middle level, which for m sorted members
is (i − ½)/m. The fair score, which pairs no member with itself, has (i − 1)/(m − 1) there.
"""

from collections.abc import Callable

import numpy as np

from tcal._engine import Loss, bind_loss
from tcal._numerics import chunks, integrate, times, turning_points
from tcal.core import (
    Array,
    HasIntegrals,
    Indices,
    InputError,
    Measure,
    PerRow,
    constant_density,
    has,
    support_of,
    terms_of,
)
from tcal.distributional._atoms import REACH, atoms_of, outer_quantiles
from tcal.distributional._crps_formulas import closed_form
from tcal.distributional._scipy import Distributions

_MEMBERS_AT_ONCE = 2**15
_NEGLIGIBLE = 1e-6


def sorted_members(members: Array) -> tuple[Array, Indices, Array]:
    """A copy with each row in order and its missing members last, their counts, and the extremes.

    The extremes are two rows, of the lowest and the highest members.
    """
    ordered, counts = np.empty(members.shape), np.full(len(members), members.shape[1])
    extremes = np.empty((2, len(members)))
    for rows in chunks(len(members), _MEMBERS_AT_ONCE // members.shape[1]):
        part = ordered[rows]
        part[:] = members[rows]
        part.sort(axis=1)
        extremes[0, rows], extremes[1, rows] = part[:, 0], part[:, -1]
    short = np.flatnonzero(np.isnan(extremes[1]))
    counts[short] = member_counts(ordered[short])
    extremes[1, short] = ordered[short, counts[short] - 1]
    return ordered, counts, extremes


def member_counts(members: Array) -> Indices:
    """The number of members that each row of `sorted_members` has."""
    counts = np.full(len(members), members.shape[1])
    short = np.flatnonzero(np.isnan(members[:, -1]))
    counts[short] -= np.isnan(members[short]).sum(axis=1)
    return counts


@np.errstate(invalid="ignore")
def of_ensemble(
    y: Array, members: Array, counts: Indices, measure: Measure, *, fair: bool
) -> Array:
    """For `sorted_members`. A row with too few of them scores NaN."""
    scores = np.full(len(y), np.nan)
    for size in np.flatnonzero(np.bincount(counts)).tolist():
        if size <= fair:
            continue
        levels = np.arange(size) / (size - 1) if fair else (np.arange(size) + 0.5) / size
        alike = np.flatnonzero(counts == size)
        for part in chunks(len(alike), _MEMBERS_AT_ONCE // size):
            rows = part if len(alike) == len(y) else alike[part]
            gaps = _gaps(y[rows, None], members[rows, :size], measure)
            if np.isfinite(lean := gaps @ (1 - 2 * levels)).all():
                sums = np.maximum(np.abs(gaps, out=gaps) @ np.ones(size) + lean, 0)
            else:
                sums = 2 * _pinball(gaps, levels).sum(axis=1)
            scores[rows] = sums / size
    return scores


def of_distributions(y: Array, forecast: Distributions, measure: Measure) -> Array:
    if (scale := constant_density(measure)) and (known := closed_form(forecast, y)) is not None:
        return scale * known
    if forecast.is_discrete:
        return _of_discrete(y, forecast, measure)
    scores = np.zeros(len(y))
    for scale, term in terms_of(measure):
        if support_of(term) is not None:
            scores += scale * _under_density(y, forecast, term)
    for threshold, mass in measure.atoms:
        scores += mass * (forecast.call("cdf", threshold) - (y < threshold)) ** 2
    return scores


def of_climatology(y: Array, weights: Array | None, measure: Measure) -> float:
    """The mean score of the outcomes' own distribution: ∫ F·(1 − F) dH."""
    order = np.argsort(y)
    shares = np.ones(len(y)) if weights is None else weights[order]
    below, above = np.cumsum(shares)[:-1], np.cumsum(shares[::-1])[-2::-1]
    steps = _gaps(y[order[:-1]], y[order[1:]], measure) if len(y) > 1 else np.empty(0)
    return float((below * above) @ steps / shares.sum() ** 2)


def _gaps(y: Array, z: Array, measure: Measure) -> Array:
    """The measure of the thresholds between y and z, negative where z is below y."""
    if scale := constant_density(measure):
        return times(scale, z - y)
    flat = np.repeat(y, z.size // y.size), z.ravel()
    if not measure.atoms and has(measure, HasIntegrals):
        return measure.mass(*flat).reshape(z.shape)
    losses = bind_loss(Loss("median", measure), flat[0]).per_row(flat[1])
    return np.copysign(2 * losses.reshape(z.shape), z - y)


def _pinball(gaps: Array, levels: PerRow) -> Array:
    return times(gaps, np.where(gaps > 0, 1 - levels, -levels))


def _of_discrete(y: Array, forecast: Distributions, measure: Measure) -> Array:
    scores = np.empty(len(y))
    for rows, atoms, masses, sizes in atoms_of(forecast, len(y)):
        starts = np.cumsum(sizes) - sizes
        passed = np.cumsum(masses) - masses
        levels = np.clip(passed - np.repeat(passed[starts], sizes) + masses / 2, 0, 1)
        losses = _pinball(_gaps(np.repeat(y[rows], sizes), atoms, measure), levels)
        scores[rows] = 2 * np.add.reduceat(times(masses, losses), starts)
    return scores


def _under_density(y: Array, forecast: Distributions, measure: Measure) -> Array:
    """F² below y and (1 − F)² above it. Both are monotone, so the quadrature misses no feature."""
    support = support_of(measure)
    assert support is not None
    first, last = outer_quantiles(forecast, len(y))
    lowest, split, highest = (
        np.clip(end, support.lower, support.upper)
        for end in (np.minimum(first, y), y, np.maximum(last, y))
    )
    breaks = np.empty(0)
    if not has(measure, HasIntegrals):
        breaks = turning_points(measure.density, np.concatenate([lowest, split, highest]))
    density = None if constant_density(measure) else measure.density

    def squared(method: str) -> Callable[[Array, Indices], Array]:
        return lambda eta, rows: forecast.take(rows).call(method, eta) ** 2

    scores = integrate(squared("cdf"), lowest, split, breaks, density)
    scores += integrate(squared("sf"), split, highest, breaks, density)
    _require_light_tails(scores, first, last, measure)
    return scores


def _require_light_tails(scores: Array, first: Array, last: Array, measure: Measure) -> None:
    """What lies beyond the outer quantiles must not count."""
    from scipy.special import ndtr

    heights = np.nan_to_num(np.maximum(measure.density(first), measure.density(last)), posinf=0)
    beyond = ndtr(-REACH) ** 2 * (last - first) * heights
    if (heavy := beyond > _NEGLIGIBLE * np.maximum(scores, _NEGLIGIBLE)).any():
        raise InputError(
            f"forecast has tails so heavy in row {np.argmax(heavy)} that its CRPS is infinite or "
            "cannot be computed. Pass a measure on a bounded range, such as Uniform(a, b)."
        )
