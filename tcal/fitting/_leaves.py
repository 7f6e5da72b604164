"""The slope g and the curvature h of each row, from which boosting gives a leaf −Σg/Σh.

g = k·V decides where boosting ends, and h only how it gets there. The loss's own curvature may be
zero, negative or infinite, so h is one that makes the step sound for every V.
"""

import numpy as np

from tcal._data import Rows
from tcal._numerics import typical
from tcal.core import Array, PerRow
from tcal.fitting._terms import Terms

_REACH = 0.7
"""The step of the raw score over which a curvature must hold, as in the libraries' Poisson loss."""
_LONGEST = 2.0
"""The step of the raw score that all rows together may ask for under a link."""
_ATOM_WIDTH = 0.25
"""The share of the outcomes' spread over which a point mass is spread."""
_LEAST_DENSITY = 0.25
"""The weight that ignored thresholds keep, as a share of a typical one's."""
_SAMPLE = 8192

# A step V. These were set by held-out losses beside the libraries' own quantile objectives.
_WINDOW = 0.25
"""The share of the rarer side of the residuals that a window holds, in each direction."""
_CORE = 0.25
"""Within this share of the window's width, all rows count as equally near their jump."""
_CAUTION = 1.6
"""A leaf is chosen for its noise too, so it takes less than Newton's step."""
_FARTHEST = 10
"""The most that a leaf may move, in units of its rows' residuals."""


def leaf_derivatives(terms: Terms, rows: Rows) -> tuple[Array, Array]:
    """g and h at the raw scores, the column "y_pred"."""
    raw, bound = rows["y_pred"], terms.loss.bound
    predicted, rate, stretch = _at(terms, raw)
    values, rises = bound.at(predicted), bound.linear_slope
    if rises is None and terms.jumps:
        rises = _rises_of_steps(terms, rows, predicted, values, rate)
    elif rises is None:
        rises = _secants(terms, predicted, 1e-6 * terms.spread)
    slopes, curvatures = rate * values, np.broadcast_to(rate * stretch * rises, raw.shape)
    if terms.link is None:
        return slopes, curvatures
    if bound.is_linear and not terms.plateaus:
        # Midway between the expected curvature and the observed one, neither sign of error leaps.
        (_, low, low_stretch), (_, high, high_stretch) = (
            _at(terms, raw + step) for step in (-_REACH, _REACH)
        )
        observed = curvatures + slopes * np.log(high / low) / (2 * _REACH)
        growth = np.fmax(np.fmax(low * low_stretch, high * high_stretch) / (rate * stretch), 1)
        curvatures = growth * (curvatures + np.fmax(observed, 0)) / 2
    step = abs(rows.mean(slopes)) / (rows.mean(curvatures) or np.inf)
    return slopes, curvatures * max(step / _LONGEST, 1)


def _at(terms: Terms, raw: Array) -> tuple[Array, PerRow, PerRow]:
    """The predictions, k and the link's slope."""
    predicted = terms.predict(raw)
    stretch = terms.link_slope(predicted)
    rate = _density(terms, predicted) * stretch if terms.plateaus else terms.rate(predicted)
    return predicted, rate, stretch


def _secants(terms: Terms, predicted: Array, least: PerRow) -> Array:
    """V's slope from each row's root, over at least this distance. A flat stretch has one too."""
    bound = terms.loss.bound
    away = predicted - bound.roots
    away = np.copysign(np.maximum(np.abs(away), least), away)
    rises = bound.at_or_nan(bound.inside(bound.roots + away)) / away
    rootless = ~np.isfinite(away * rises)
    return np.where(rootless, bound.slope(predicted), rises) if rootless.any() else rises


def _rises_of_steps(
    terms: Terms, rows: Rows, predicted: Array, values: Array, rate: PerRow
) -> Array:
    """The slope of E[V] over all rows, shared out by how near each is to its jump.

    While most rows lie on one side, that slope says little, and the secants take over.
    """
    bound, stretch = terms.loss.bound, terms.link_slope(predicted)
    away = (predicted - bound.roots) / stretch
    sample = away[:: len(away) // _SAMPLE + 1]
    sample = np.append(sample[np.isfinite(sample)], 0)
    share, sizes = float(np.mean(sample > 0)), np.abs(sample)
    usual = float(sizes.clip(max=np.quantile(sizes, 0.95)).mean()) or terms.unit
    held = max(_WINDOW * min(share, 1 - share), 1 / len(sample))
    low, high = np.quantile(sample, np.clip([1 - share - held, 1 - share + held], 0, 1))
    # Tied outcomes would shrink the window to nothing.
    least = 1.5 * held * usual
    low, high = min(low, -least), max(high, least)
    above, below = (bound.at_or_nan(bound.inside(predicted - end * stretch)) for end in (low, high))
    slope = rows.mean(np.nan_to_num(rate * (above - below))) / (high - low)
    nearness = 1 / (np.abs(away) + _CORE * (high - low))
    pooled = nearness / stretch * (_CAUTION * slope / rows.mean(rate * nearness))
    secants = _secants(terms, predicted, usual / 2 * stretch)
    lopsided = abs(rows.mean(rate * values)) / (rows.mean(np.abs(rate * values)) or 1.0)
    return np.asarray(np.fmax(pooled + lopsided * (secants - pooled), secants / _FARTHEST))


def _density(terms: Terms, predicted: Array) -> Array:
    """The measure's, with point masses spread and gaps thinly filled, or rows would stick there.

    The loss is then still consistent for the functional.
    """
    measure, width = terms.measure, _ATOM_WIDTH * terms.spread
    density = measure.density(predicted)
    for eta, mass in measure.atoms:
        density = density + mass / (np.pi * width) / (1 + ((predicted - eta) / width) ** 2)
    usual = typical(measure.density(terms.predict(terms.grid)))
    return np.maximum(density, _LEAST_DENSITY * usual)
