"""Other parameters with the same loss.

A direction is flat if it moves no row along a curved part of its loss and the loss's one-sided
derivative along it is zero. Such directions form a cone, which a linear programme explores.
"""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from tcal._numerics import DenseDesign, null_space, unseen_by
from tcal.core import EPSILON, Array, Design
from tcal.fitting._predictor import LinearPredictor
from tcal.fitting._risk import Risk

_NEAR, _FARTHER = 1e-9, 1e-6
_MOST_KINKS = 2000


@attrs.frozen(eq=False)
class Ties:
    """In the model's parameters: `unseen` directions change no prediction, and `level` ones only
    no loss. `minimisers` are other points with the same loss, and `higher` are worse minima."""

    unseen: Array
    level: Array
    minimisers: Array
    higher: Array


def find_ties(risk: Risk, theta: Array, params: Array, others: Sequence[Array]) -> Ties:
    predictor = risk.predictor
    ceiling = risk.objective(theta) + risk.noise(theta)
    plain = risk.penalty is None
    hidden = _hidden_directions(risk, theta) if plain else np.empty((0, len(theta)))
    level: list[Array] = []
    points: list[Array] = []
    with np.errstate(all="ignore"):
        for direction in _cone_directions(risk, theta, hidden) if plain else ():
            length = _flat_length(risk, theta, direction, ceiling)
            if not length or _slopes_along(risk, theta + length / 2 * direction, direction):
                continue
            if not any(np.allclose(theta + length * direction, p) for p in points):
                level.append(direction)
                points.append(theta + length * direction)
    tied = 1e-9 * ceiling + 1e-14 * risk.terms.loss_unit
    points += [other for other in others if risk.objective(other) <= ceiling + tied]
    higher = [other for other in others if risk.objective(other) > ceiling + tied]

    def mapped(vectors: Sequence[Array] | Array) -> Array:
        return np.asarray(predictor.to_params @ np.reshape(vectors, (len(vectors), len(theta))).T).T

    offset = params - predictor.to_params @ theta
    return Ties(
        unseen=_unit_length(np.vstack([predictor.unseen, mapped(hidden)])),
        level=_unit_length(mapped(level)),
        minimisers=offset + mapped(points),
        higher=offset + mapped(higher),
    )


def _hidden_directions(risk: Risk, theta: Array) -> Array:
    """Where a nonlinear model's Jacobian loses rank, here and nearby too."""
    none = np.empty((0, len(theta)))
    if isinstance(risk.predictor, LinearPredictor) or not np.isfinite(risk.rates(theta)).all():
        return none
    lower, upper = risk.predictor.bounds
    free = lower < upper
    hidden = null_space(risk.rates(theta)[free], 1e-8) if free.any() else none
    if not len(hidden):
        return none
    nudge = 0.01 * np.maximum(np.abs(theta), 1e-3) * _generic(len(theta))
    nearby = risk.rates(
        np.clip(theta + np.where(theta + nudge > upper, -nudge, nudge), lower, upper)
    )
    if not np.isfinite(nearby).all() or not len(null_space(nearby[free], 1e-8)):
        return none
    return np.asarray(hidden @ np.eye(len(theta))[free])


def _cone_directions(risk: Risk, theta: Array, hidden: Array) -> list[Array]:
    terms, t, scale = risk.terms, risk.predictors(theta), risk.scale(theta)
    design = risk.design(theta)
    if not isinstance(risk.predictor, LinearPredictor):
        design = DenseDesign(np.nan_to_num(risk.rates(theta)))
    rounding = 64 * EPSILON * np.abs(t)
    far_left, left, right, far_right = (
        terms.slopes(terms.predict(t + side * (share * terms.unit + rounding * share / _NEAR)))
        for side, share in ((-1, _FARTHER), (-1, _NEAR), (1, _NEAR), (1, _FARTHER))
    )
    no_fall = ~np.isclose(far_left, left, rtol=1e-12, atol=0)
    no_rise = ~np.isclose(far_right, right, rtol=1e-12, atol=0)
    if (
        isinstance(risk.predictor, LinearPredictor)
        and design.is_sparse
        and (no_fall & no_rise).all()
    ):
        return []  # the columns that repeat others have gone
    basis = _unpinned(design.take(np.flatnonzero(no_fall & no_rise)), hidden, scale, terms.unit)
    if not basis.shape[0]:
        return []
    from scipy import sparse

    moves = basis * (scale / terms.unit)

    def rates(rows: Any) -> Any:
        return sparse.csr_array(design.take(np.flatnonzero(rows)).matrix() @ moves.T)

    lower, upper = risk.predictor.bounds
    walls = [rates(no_rise & ~no_fall), -rates(no_fall & ~no_rise)]
    ends = sparse.csr_array(basis.T)
    walls += [ends[np.flatnonzero(theta >= upper)], -ends[np.flatnonzero(theta <= lower)]]
    sloping = ~(no_fall & no_rise)
    left, right = (np.where(sloping, risk.weighted(np.nan_to_num(v)), 0) for v in (left, right))
    kinks = right - left > 1e-5 * (np.abs(left) + np.abs(right))
    sizes = np.abs(left) + np.abs(right)
    sizes[kinks] = 0
    size = sizes.mean() or np.abs(left).mean() + np.abs(right).mean() or 1.0
    # A row that outweighs all the others pins the fit. More weight would only drown their digits.
    most = 1e3 * size * len(sizes)
    left[kinks], right[kinks] = np.maximum(left[kinks], -most), np.minimum(right[kinks], most)
    tilt = moves @ design.sums(left) / size
    found = _explore_cone(tilt, rates(kinks), (right - left)[kinks] / size, sparse.vstack(walls))
    return [basis.T @ direction * scale for direction in found]


def _unpinned(pinned: Design, hidden: Array, scale: Array, unit: float) -> Any:
    """Unit directions, in units of `scale`, that move none of these rows and are not hidden."""
    if pinned.is_sparse and not pinned.shape[0]:
        from scipy.sparse import eye_array

        return eye_array(len(scale), format="csr")
    if pinned.is_sparse:
        basis = unseen_by(pinned, 1e-9) / scale
    else:
        columns = np.hstack([pinned.dense().T * (scale / unit)[:, None], (hidden / scale).T])
        basis = unseen_by(DenseDesign(columns), 1e-9, 1e-11)
    return basis / np.linalg.norm(basis, axis=1, keepdims=True)


def _explore_cone(tilt: Array, kinks: Any, jumps: Array, walls: Any) -> list[Array]:
    """Directions d with tilt·d + Σ jumps·max(kinks·d, 0) ≤ 0 and walls·d ≤ 0, by sparse rows."""
    from scipy import sparse
    from scipy.optimize import linprog

    size = len(tilt)
    _, groups = np.unique((kinks @ _generic(size)).round(12), return_inverse=True)
    # Merging neighbours can only widen the cone, and each direction is tried afterwards.
    groups //= groups.max(initial=0) // (_MOST_KINKS + 2 * size) + 1
    count = groups.max(initial=-1) + 1
    merged = np.bincount(groups, jumps, count).astype(float)
    places = groups, np.arange(len(groups))
    kinks = sparse.csr_array((jumps / merged[groups], places), shape=(count, len(groups))) @ kinks
    matrix: Any = sparse.vstack(
        [
            sparse.csr_array(np.append(tilt, merged)[None]),
            sparse.hstack([kinks, -sparse.eye_array(count)]),
            sparse.hstack([walls, sparse.csr_array((walls.shape[0], count))]),
        ]
    )
    limits = np.append(1e-8, np.zeros(count + walls.shape[0]))
    box = [(-1.0, 1.0)] * size + [(0.0, np.inf)] * count
    found = (
        linprog(np.append(side * _generic(size), np.zeros(count)), matrix, limits, bounds=box).x
        for side in (-1, 1)
    )
    return [x[:size] for x in found if x is not None and np.abs(x[:size]).max() > 0.5]


def _flat_length(risk: Risk, theta: Array, direction: Array, ceiling: float) -> float:
    """How far the loss stays level, or one unit if it does so without end."""
    lower, upper = risk.predictor.bounds

    def level(length: float) -> bool:
        point = theta + length * direction
        return (
            bool(np.all((lower <= point) & (point <= upper))) and risk.objective(point) <= ceiling
        )

    low = _FARTHER
    if not level(low):
        return 0.0
    while level(8 * low):
        if (low := 8 * low) > 1e6:
            return 1.0
    high = 8 * low
    for _ in range(44):
        middle = (low + high) / 2
        low, high = (middle, high) if level(middle) else (low, middle)
    return low


def _slopes_along(risk: Risk, theta: Array, direction: Array) -> bool:
    """Whether the moving rows pull one way, which heavier rows' rounding may hide in the loss."""
    if not risk.convex:
        return False
    moves = risk.design(theta).times(direction)
    pulls = (moves * risk.slopes(theta))[np.abs(moves) > 1e-6 * np.abs(moves).max()]
    return bool(abs(pulls.sum()) > 1e-5 * np.abs(pulls).sum())


def _generic(size: int) -> Array:
    """A direction that no regular design is orthogonal to."""
    return np.asarray(1 / np.sqrt(np.pi + np.arange(size) * np.exp(1)))


def _unit_length(directions: Array) -> Array:
    return np.asarray(directions / np.linalg.norm(directions, axis=1, keepdims=True))
