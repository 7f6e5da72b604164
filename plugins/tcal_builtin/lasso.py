"""Newton's step under a lasso: the minimum of g·d + ½·d·H·d + Σ l1·|θ + d| within the bounds.

With the signs and the zeros fixed, that is one linear system. So solve it, go as far as the signs
hold, and once they do, release the zeros that are pulled hardest.
"""

import numpy as np
from numpy.typing import NDArray

from tcal import Array, Bounds, factorise

_RIDGE = 2e-6
"""The share added to the diagonal, which lets more parameters be free than there are rows."""
_ROUNDING = 1e-11
"""A pull must exceed the lasso's by this share."""
_FIRST_RELEASED = 10
_LENGTHS = (1.0, 0.25, 0.03)


def lasso_step(
    hessian: Array, gradient: Array, start: Array, l1: Array, bounds: Bounds
) -> tuple[Array, bool] | None:
    """The step and whether it is exact, or None if the Hessian curves down or not at all.

    `gradient` includes the lasso's, which counts as zero where a parameter is.
    """
    diagonal, (lower, upper) = hessian.diagonal(), bounds
    if not (np.isfinite(diagonal).all() and diagonal.min() >= 0 and diagonal.any()):
        return None
    ridge = _RIDGE * np.where(diagonal > 0, diagonal, diagonal.mean())
    smooth, point, settled = gradient - l1 * np.sign(start), start.copy(), False

    def pulls(damping: Array | float) -> Array:
        moved = np.flatnonzero(step := point - start)
        return np.asarray(smooth + step[moved] @ hessian[moved] + damping * step)

    # Near the minimum, the zeros and the signs are already right.
    held = ((start == 0) & (l1 > 0)) | (start <= lower) | (start >= upper)
    if np.all(np.abs(smooth[held]) <= l1[held]) and not start[held].any():
        step, exact = _undamped(hessian, smooth, start, start, l1, held, bounds)
        if exact and np.all(np.abs(smooth + hessian @ step)[held] <= l1[held]):
            return step, True
    for _ in range(100 + 10 * len(start)):
        slopes = pulls(ridge)
        held = ((point == 0) & (l1 > 0)) | (point <= lower) | (point >= upper)
        rising = np.where(point < upper, slopes + np.where(point < 0, -l1, l1), 0).clip(max=0)
        falling = np.where(point > lower, slopes + np.where(point > 0, l1, -l1), 0).clip(min=0)
        excess = rising + falling
        released = np.zeros(len(start), dtype=bool)
        if settled:
            keen = np.flatnonzero(held & (np.abs(excess) > _ROUNDING * l1))
            most = _FIRST_RELEASED + np.count_nonzero(~held) // 3
            released[keen[np.argsort(-(excess[keen] ** 2) / ridge[keen])[:most]]] = True
        while True:
            if settled and not released.any():
                return _undamped(hessian, pulls(0.0), point, start, l1, held, bounds)
            free = np.flatnonzero(~held | released)
            block = hessian[np.ix_(free, free)] + np.diag(ridge[free])
            if not (factorised := factorise(block)).definite:
                return None
            step = -factorised.solve(excess[free])
            if not (backwards := released[free] & (step * excess[free] >= 0)).any():
                break
            released[free[backwards]] = False
        signs = np.where(point[free] == 0, np.sign(step), np.sign(point[free])) * (l1[free] > 0)
        low = np.where(signs > 0, lower[free].clip(min=0), lower[free])
        high = np.where(signs < 0, upper[free].clip(max=0), upper[free])
        point[free], settled = _advance(point[free], step, block, excess[free], (low, high))
    return point - start, False


def _advance(
    point: Array, step: Array, block: Array, slopes: Array, box: Bounds
) -> tuple[Array, bool]:
    """The best of the first stop and some longer steps held to the box, and if nothing stops."""
    stops = np.where(step > 0, box[1], box[0])
    rooms = np.where(step == 0, np.inf, (stops - point) / step)
    if (room := rooms.min(initial=np.inf)) >= 1:
        return (point + step).clip(*box), True
    lengths = [room, *(length for length in _LENGTHS if length > room)]
    trials = np.array([np.where(rooms <= each, stops, point + each * step) for each in lengths])
    moves = trials - point
    return trials[np.argmin(((slopes + moves @ block / 2) * moves).sum(axis=1))], False


def _undamped(
    hessian: Array,
    slopes: Array,
    point: Array,
    start: Array,
    l1: Array,
    held: NDArray[np.bool_],
    bounds: Bounds,
) -> tuple[Array, bool]:
    """The step without the ridge, if that has the same signs."""
    free, exact = np.flatnonzero(~held), point.copy()
    factorised = factorise(hessian[np.ix_(free, free)])
    exact[free] -= factorised.solve((slopes + l1 * np.sign(point))[free])
    same = np.array_equal(np.sign(exact) * l1, np.sign(point) * l1)
    if same and np.all((bounds[0] <= exact) & (exact <= bounds[1])):
        return exact - start, factorised.definite
    return point - start, False
