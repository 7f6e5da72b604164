"""The slope of E[V] in the prediction, and a model's gradient in orthonormal coordinates."""

from statistics import NormalDist

import attrs
import numpy as np

from tcal._engine import BoundV
from tcal._numerics import gram, typical
from tcal.core import EPSILON, Array, PerRow

_NORMAL = NormalDist()
_BOXES = np.array([0.5, 1.0, 1.5])
_WELL_CONDITIONED = 1e-3
_COLLINEAR = 1e-12


def slopes_of_mean(bound: BoundV, z: Array, weights: Array | None = None) -> Array:
    """One value a row, whose weighted mean over any set of rows estimates the slope of E[V] there.

    That is ∂V/∂z where V is smooth. Where it jumps, or is steep in a handful of rows, it is V's
    mean slope across boxes around z that hold ½, 1 and 1½ times Hall and Sheather's share of the
    rows. With one box alone, the estimate would leap as a row of high leverage crossed its edge.
    """
    if (slope := bound.linear_slope) is not None:
        return np.broadcast_to(slope, len(bound))
    if not bound.jumps and not _rests_on_few(slopes := bound.slope(z), weights):
        return slopes
    residuals = z - bound.roots
    weights = np.ones(len(z)) if weights is None else weights
    slack = tie_slack(bound, z)
    tied = np.abs(residuals) <= slack
    apart = ~tied & (weights > 0) & np.isfinite(residuals)
    if not apart.any():
        return bound.rise_over(z, bound.spread)
    shares = weights / weights.sum()
    level = float(shares[~tied & (residuals > 0)].sum() + shares[tied].sum() / 2)
    held = _hall_sheather(level, 1 / float(shares @ shares)) * _BOXES
    widths = _half_widths(np.abs(residuals[apart]), shares[apart], held, slack[apart])
    return np.asarray(sum(width * bound.rise_over(z, width) for width in widths) / sum(widths))


def tie_slack(bound: BoundV, z: Array) -> Array:
    """The distance within which a computed prediction may have been meant to meet its outcome."""
    noise = 1e-6 * typical(z - bound.roots) + 1e-12 * bound.spread
    return np.asarray(noise + 64 * EPSILON * np.abs(z))


def meets_all(bound: BoundV, z: Array) -> bool:
    """Whether the predictions are perfect, so that all that a test could see is rounding."""
    distances = np.abs(z - bound.roots)
    return bool(distances.max() <= (1e-12 * bound.spread + 64 * EPSILON * np.abs(z).max()))


def _rests_on_few(slopes: Array, weights: Array | None) -> bool:
    """Whether fewer rows decide the mean slope than a box would hold, about n^(2/3)."""
    slopes = slopes if weights is None else slopes[weights > 0]
    if not slopes.any():
        return True
    slopes = slopes / slopes.max()
    return bool(slopes.sum() ** 2 / (slopes @ slopes) < len(slopes) ** (2 / 3) / 2)


def _hall_sheather(level: float, rows: float) -> float:
    """The share of the rows in a window, which ends where the rarer side runs out."""
    level = min(max(level, 0.5 / rows), 1 - 0.5 / rows)
    normal = _NORMAL.inv_cdf(level)
    shape = 1.5 * _NORMAL.pdf(normal) ** 2 / (2 * normal**2 + 1)
    return float(2 * min((1.96**2 * shape / rows) ** (1 / 3), level, 1 - level))


def _half_widths(distances: Array, shares: Array, held: Array, slack: Array) -> list[float]:
    """Distances that hold these shares of the rows.

    Each lies midway between two distinct distances, so rounding cannot move a tie across it.
    """
    order = np.argsort(distances)
    distances, passed = distances[order], np.cumsum(shares[order])
    ends = np.flatnonzero(np.diff(distances) > slack[order[1:]])
    if not len(ends):
        return [2 * float(distances[-1])]
    lasts = ends[np.searchsorted(passed[ends], held * (1 - 1e-9)).clip(max=len(ends) - 1)]
    return [float(width) for width in (distances[lasts] + distances[lasts + 1]) / 2]


@attrs.frozen(eq=False)
class Whitened:
    """`basis` is `transform`ᵀ·gradient·√weights, with orthonormal rows that span the gradient's."""

    basis: Array
    transform: Array
    flat: Array
    """Its columns are the directions in which the gradient vanishes."""


def whitened(gradient: Array, weights: PerRow | None = None, noise: float = _COLLINEAR) -> Whitened:
    """Orthonormal coordinates for ∇m, one row a parameter, whatever its units and collinearity.

    A direction is flat if the gradient along it is at most the share `noise` of the largest.
    """
    if not len(gradient):
        return Whitened(gradient, np.zeros((0, 0)), np.zeros((0, 0)))
    scaled = gradient if weights is None else gradient * np.sqrt(weights)
    sizes = np.maximum(scaled.max(axis=1), -scaled.min(axis=1))
    sizes[sizes == 0] = 1
    scaled = scaled / sizes[:, None]
    squares, axes = np.linalg.eigh(gram(scaled, None))
    lengths = np.sqrt(np.maximum(squares, 0))
    if not lengths[0] > _WELL_CONDITIONED * lengths[-1]:
        # Inner products have lost half the digits, which cannot tell collinear from nearly so.
        _, lengths, rows = np.linalg.svd(np.linalg.qr(scaled.T, mode="r"))
        axes, lengths = rows.T, np.pad(lengths, (0, len(rows) - len(lengths)))
    kept = lengths > noise * lengths.max()
    mixing = axes[:, kept] / lengths[kept]
    return Whitened(mixing.T @ scaled, mixing / sizes[:, None], axes[:, ~kept] / sizes[:, None])
