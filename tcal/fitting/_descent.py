"""Descent from a nearby minimum, on gradients alone, which need V but no integral of it."""

from collections.abc import Callable

import numpy as np

from tcal.core import Array, Bounds, Mask

_MOST_STEPS, _MOST_TRIALS = 200, 40
_LEVELLED = 0.5
"""A step ends where the slope along it has at most this share of its first size."""
_LONGEST = 8.0
"""In quasi-Newton steps. A longer one may cross into another valley."""
_FLAT = 1e-11


def descend(
    gradient: Callable[[Array], Array], start: Array, hessian: Array, bounds: Bounds, enough: float
) -> tuple[Array, bool]:
    """BFGS from a guess at the `hessian`, and whether the fall left to gain came below `enough`."""
    point, slope, (lower, upper) = start, gradient(start), bounds
    bounded = np.isfinite(bounds).any()
    inverse = absolute_inverse(hessian)
    for _ in range(_MOST_STEPS):
        step, room = -inverse @ slope, np.inf
        if bounded:
            step = _within(inverse, slope, point <= lower, point >= upper)
            moving = step != 0
            rooms = (np.where(step > 0, upper, lower) - point)[moving] / step[moving]
            room = float(rooms.min(initial=np.inf))
        if not (fall := -float(slope @ step)) > enough:
            return point, bool(np.isfinite(fall))
        found = _along(gradient, point, step, fall, min(room * (1 + 1e-12), _LONGEST), bounds)
        if found is None:
            break
        move, change = found[0] - point, found[1] - slope
        point, slope = found
        if (bend := float(move @ change)) > 0:
            miss = inverse @ change / bend
            inverse = inverse + (1 + change @ miss) / bend * np.outer(move, move)
            inverse -= np.outer(move, miss) + np.outer(miss, move)
    return point, False


def absolute_inverse(matrix: Array) -> Array:
    """The inverse within the matrix's range, with any negative curvature turned round."""
    sizes = np.sqrt(np.abs(matrix.diagonal()))
    sizes[sizes == 0] = 1
    values, vectors = np.linalg.eigh(matrix / sizes / sizes[:, None])
    kept = np.abs(values) > _FLAT * np.abs(values).max(initial=0)
    vectors = vectors[:, kept] / sizes[:, None]
    return np.asarray(vectors / np.abs(values[kept]) @ vectors.T)


def _within(inverse: Array, slope: Array, at_lower: Mask, at_upper: Mask) -> Array:
    """The step with those coordinates held that the gradient, or the step, would push out."""
    held = (at_lower & (slope > 0)) | (at_upper & (slope < 0))
    while True:
        step = -inverse @ slope
        step -= inverse[:, held] @ absolute_inverse(inverse[np.ix_(held, held)]) @ step[held]
        step[held] = 0
        if not (out := (at_lower & (step < 0)) | (at_upper & (step > 0))).any():
            return np.asarray(step)
        held = held | out


def _along(
    gradient: Callable[[Array], Array],
    point: Array,
    step: Array,
    fall: float,
    longest: float,
    bounds: Bounds,
) -> tuple[Array, Array] | None:
    """A point where the descent has levelled off, with its gradient."""
    low, low_slope, high, high_slope = 0.0, -1.0, np.inf, np.inf
    length, best = min(1.0, longest), None
    for _ in range(_MOST_TRIALS):
        moved = np.clip(point + length * step, *bounds)
        there = gradient(moved)
        slope = float(there @ step) / fall
        if abs(slope) <= _LEVELLED or (slope < 0 and length >= longest):
            return moved, there
        if slope < 0:
            low, low_slope, best = length, slope, (moved, there)
        else:  # or outside the loss's domain
            high, high_slope = length, slope if np.isfinite(slope) else -low_slope
        share = min(max(low_slope / (low_slope - high_slope), 0.1), 0.9)
        length = min(2 * length, longest) if high == np.inf else low + share * (high - low)
    return best
