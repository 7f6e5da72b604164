"""Derivatives and jumps of functions whose units are unknown."""

from collections.abc import Callable

import numpy as np

from tcal.core import (
    EPSILON,
    Array,
    Bounds,
)

_RELATIVE_STEP = 1e-5
_STEP_TRIALS = 14
_SPLITS = np.linspace(0, 1, 17)


def differences(function: Callable[[Array], Array], at: Array, bounds: Bounds | None) -> Array:
    """The derivative of a vector function, one column a parameter, without leaving the bounds."""
    centre = function(at)
    lower, upper = bounds or (np.full(len(at), -np.inf), np.full(len(at), np.inf))

    def column(index: int) -> Array:
        def change(step: float) -> tuple[Array, float]:
            moved = at.copy()
            moved[index] = min(max(at[index] + step, lower[index]), upper[index])
            return function(moved) - centre, moved[index] - at[index]

        step = _RELATIVE_STEP * (abs(at[index]) or 1.0)
        return _difference(change, step, float(np.abs(centre).max()))

    with np.errstate(all="ignore"):
        return np.array([column(index) for index in range(len(at))]).reshape(len(at), -1).T


def _difference(change: Callable[[float], tuple[Array, float]], step: float, size: float) -> Array:
    """A parameter's units are unknown, so seek a step between rounding and curvature."""
    shrunk, slope = False, None
    for _ in range(_STEP_TRIALS):
        (first, a), (second, b) = change(step), change(-step)
        if b > -step / 2 or not np.isfinite(second).all():
            second, b = change(a / 2)
        elif a < step / 2 or not np.isfinite(first).all():
            first, a = change(b / 2)
        if a == b:
            return np.zeros(len(first)) if slope is None else slope
        bend = np.abs(first / a - second / b).max() * abs(a)
        rise = np.abs(first).max()
        curved = not bend <= 1e-4 * rise + 64 * EPSILON * size
        if curved and slope is not None and not shrunk and slope.any():
            break
        slope = (first * (b / a) - second * (a / b)) / (b - a)
        if curved:
            step, shrunk = step / 30, True
        elif rise < 1e-7 * size and not shrunk:
            step *= 30
        else:
            break
    assert slope is not None
    return slope


def has_jump(function: Callable[[Array], Array], edges: Array) -> bool:
    """Zoom in on the steepest part of each cell. A jump keeps its height, and a slope loses it."""
    low, width = edges[:, :-1, None], np.diff(edges)[..., None]
    heights = []
    for _ in range(5):
        with np.errstate(invalid="ignore"):
            rises = np.nan_to_num(np.abs(np.diff(function(low + width * _SPLITS))), posinf=0)
        heights.append(rises.max(axis=-1))
        width = width / (len(_SPLITS) - 1)
        low = low + width * rises.argmax(axis=-1)[..., None]
    resolved = width[..., 0] > 4 * EPSILON * np.abs(low[..., 0])
    visible = heights[-1] > 1e-6 * np.median(heights[0].max(axis=1))
    return bool(np.any(resolved & visible & (heights[-1] > 0.1 * heights[1])))
