"""A proof of how far a convex objective is above its infimum, from slopes alone.

The objective is Σ ℓᵢ(tᵢ) with tᵢ = xᵢ·θ. Any uᵢ between the slopes of ℓᵢ at tᵢ − δ and tᵢ + δ is
the slope of a tangent that touches within δ of tᵢ. That tangent lies below ℓᵢ, at tᵢ by at most
δ·|uᵢ − ℓᵢ′(tᵢ)|. If Σ uᵢ·xᵢ = 0, the tangents add up to a level floor, so the objective is at most
δ·Σ |uᵢ − ℓᵢ′(tᵢ)| above its infimum. A bound or an edge of the domain counts as an infinite slope,
and a parameter's penalty as the loss of one more row.

Without convexity the same number says how nearly the point is stationary, kinks included.
"""

import numpy as np

from tcal._numerics import factorise
from tcal.core import EPSILON, Array, Design
from tcal.fitting._risk import Risk

_REACHES = np.logspace(-13, 2, 31)
"""The values of δ to choose from, in units of the predictor."""
_STEEPEST = 1e3
"""Stands in for an infinite slope, in units of all rows' slopes together."""
_ROUNDING = 1e-13
"""Slopes balance once their sum is this share of their sizes."""
_MOST_STEPS = 30
_MOST_PENALISED = 300
"""With more parameters, the proof would take many times as long as the fit."""


def certified_gap(risk: Risk, theta: Array) -> float | None:
    """The bound, with the objective's rounding, or None if nothing is proved."""
    if (value := risk.objective(theta)) <= (noise := risk.noise(theta)):
        return value
    if risk.penalty is not None and len(theta) > _MOST_PENALISED:
        return None
    if not risk.provably_convex or (gap := least_gap(risk, theta)) is None:
        return None
    return gap + noise


def least_gap(risk: Risk, theta: Array) -> float | None:
    """The gap at the shortest reach that has one. Every longer reach has one too, so bisect."""
    low, high, least = -1, len(_REACHES), None
    while high - low > 1:
        middle = (low + high) // 2
        if (gap := gap_within(risk, theta, _REACHES[middle])) is None:
            low = middle
        else:
            high, least = middle, gap if least is None else min(gap, least)
    return least


def gap_within(risk: Risk, theta: Array, reach: float) -> float | None:
    """δ·Σ |uᵢ − ℓᵢ′| for δ of `reach` units, or None if no such slopes u balance."""
    t, design, slopes = risk.predictors(theta), risk.design(theta), risk.slopes(theta)
    penalty, sizes = risk.penalty, risk.terms.unit / risk.scale(theta)
    pulls = np.zeros(len(theta)) if penalty is None else penalty.gradient(theta)
    if not (total := float(np.abs(slopes).sum() + np.abs(pulls / sizes).sum())):
        return 0.0
    delta = reach * risk.terms.unit + 4 * EPSILON * float(max(t.max(), -t.min()))
    steepest = _STEEPEST * total
    before, after = (_change_of_slope(risk, t, step, slopes, steepest) for step in (-delta, delta))
    down, up = np.minimum(before, after), np.maximum(before, after, out=after)
    down, up = down.clip(max=0, out=down), up.clip(min=0, out=up)
    imbalance = design.sums(slopes) + pulls
    if not np.isfinite([imbalance.sum(), down.sum(), up.sum()]).all():
        return None
    if 2 * np.count_nonzero(free := up > down) < len(free):
        design, down, up = design.take(np.flatnonzero(free)), down[free], up[free]
    if penalty is not None:
        design = design.with_axes(np.arange(len(theta)), sizes)
        down, up = (
            np.append(rest, (penalty.gradient(theta + step / sizes) - pulls) / sizes)
            for rest, step in ((down, -delta), (up, delta))
        )

    # A bound within reach is one more row, whose loss is zero up to it and then rises steeply.
    lower, upper = risk.predictor.bounds
    distances = np.concatenate([(theta - lower) * sizes, (upper - theta) * sizes]).clip(min=0)
    rows = len(up)
    if (held := distances <= delta).any():
        design = design.with_axes(np.flatnonzero(held) % len(theta), np.append(-sizes, sizes)[held])
        down, up = np.append(down, np.zeros(held.sum())), np.append(up, [steepest] * held.sum())
    changes = _balance(design, imbalance, down, up, steepest, _ROUNDING * total * sizes)
    if changes is None:
        return None
    return delta * float(np.abs(changes[:rows]).sum()) + float(changes[rows:] @ distances[held])


def _change_of_slope(risk: Risk, t: Array, step: float, slopes: Array, steepest: float) -> Array:
    """How each row's share of the slope changes over this step of its predictor."""
    terms = risk.terms
    with np.errstate(all="ignore"):
        predicted = terms.predict(t + step)
        changes = risk.weighted(terms.slopes(predicted))
        changes -= slopes
    if terms.walled:
        changes[terms.walls.excludes(predicted)] = np.copysign(steepest, step)
    return changes.clip(-steepest, steepest, out=changes)


def _balance(
    design: Design, imbalance: Array, down: Array, up: Array, steepest: float, slack: Array
) -> Array | None:
    """Changes between `down` and `up` with Xᵀ·changes = −imbalance, to within `slack`.

    From the middle, each step shares out what is left by least squares, in proportion to the
    room that a row still has. For a smooth loss near its minimum the first step does it.
    A steep row starts from zero and takes all that it can, until it would pull instead of push.
    """
    if np.all(np.abs(imbalance) <= slack):
        return np.zeros(len(up))
    changes, widths = (down + up) / 2, up - down + np.finfo(float).tiny
    steep = np.flatnonzero(widths >= steepest)
    changes[steep] = 0
    left = imbalance + design.sums(changes)
    for _ in range(_MOST_STEPS):
        below, above = changes - down, up - changes
        room = below / widths * above
        room[steep] = steepest
        direction = factorise(design.gram(room)).solve(-left)
        step = (moves := design.times(direction)) * room
        if (pulls := (step[steep] > above[steep]) | (step[steep] < -below[steep])).any():
            widths[steep[pulls]], steep = np.inf, steep[~pulls]
            continue
        with np.errstate(all="ignore"):
            rises, falls = np.divide(step, above, out=above), np.divide(step, below, out=below)
        overshoot = max(np.fmax.reduce(rises, initial=0), -np.fmin.reduce(falls, initial=0))
        # Stop just short of the first limit, so that every row keeps some room.
        changes += step if overshoot < 1 else step * (0.99 / overshoot)
        before, left = left, imbalance + design.sums(changes)
        if np.all(np.abs(left) <= slack):
            return changes
        stuck = overshoot < 1 and np.abs(left / slack).max() > np.abs(before / slack).max() / 2
        most = np.maximum(moves * down, moves * up).sum()
        if stuck or direction @ imbalance + most < -np.abs(direction) @ slack:
            return None  # the loss falls along this direction, whichever slopes are chosen
    return None
