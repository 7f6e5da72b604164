"""Whether the infimum is not attained: the loss falls without end along some ray."""

from collections.abc import Mapping, Sequence

import numpy as np

from tcal._data import TypedColumn
from tcal._numerics import unseen_by
from tcal.core import Array, Mask
from tcal.fitting._predictor import LinearPredictor
from tcal.fitting._risk import Risk


def runs_off(risk: Risk, theta: Array, start: Array) -> bool:
    return _escape(risk, theta, start) is not None


def diverging_levels(
    risk: Risk, theta: Array, start: Array, terms: Sequence[Mapping[str, TypedColumn]]
) -> list[str]:
    """The levels, or cells of an interaction, all of whose rows run off to the same end."""
    if not terms or (ray := _escape(risk, theta, start)) is None:
        return []
    moves = risk.design(theta).times(ray)
    sides = np.sign(moves) * _moving(moves)
    named, explained = [], np.zeros(len(risk), dtype=bool)
    for term in sorted(terms, key=len):
        sizes = [len(column.labels) for column in term.values()]
        places = np.ravel_multi_index([column.codes for column in term.values()], sizes)
        _, firsts, cells, counts = np.unique(places, True, True, True)
        gone = np.abs(np.bincount(cells, sides)) == counts
        for row in firsts[gone & (np.bincount(cells, ~explained) > 0)]:
            levels = (f"{name} = {c.labels[c.codes[row]]!r}" for name, c in term.items())
            named.append(" with ".join(levels))
        explained |= gone[cells]
    return named


def _escape(risk: Risk, theta: Array, start: Array) -> Array | None:
    linear = isinstance(risk.predictor, LinearPredictor)
    if risk.terms.measure.atoms or (linear and risk.terms.link is None):
        return None
    lower, upper = risk.predictor.bounds
    travelled = theta - start
    rays = _link_escapes(risk, theta, travelled) if linear else _rays(theta, travelled)
    if not rays:
        return None
    ceiling = risk.objective(theta) + risk.noise(theta)
    falls = _slopes_down if linear else _is_asymptote
    for ray in rays:
        ray = np.where(np.isfinite(np.where(ray > 0, upper, lower)), 0, ray)
        ahead = (risk.objective(theta + length * ray) for length in (0.1, 1, 4, 30))
        if ray.any() and all(value <= ceiling for value in ahead) and falls(risk, theta, ray):
            return ray
    return None


def _rays(theta: Array, travelled: Array) -> list[Array]:
    return [travelled, theta, *np.diag(travelled), *np.diag(theta)]


def _link_escapes(risk: Risk, theta: Array, travelled: Array) -> list[Array]:
    """Directions that move only rows which have all but reached an end of the link's range."""
    link, predicted, design = risk.terms.link, risk.predictions(theta), risk.design(theta)
    assert link is not None
    usual = min(risk.terms.spread, link.range.upper - link.range.lower)
    if risk.penalty is not None and (risk.penalty.l1 + risk.penalty.l2).all():
        return []
    if min(predicted.min() - link.range.lower, link.range.upper - predicted.max()) > 1e-3 * usual:
        return []
    room = np.minimum(predicted - link.range.lower, link.range.upper - predicted)
    stride, escapes = len(risk) // 4096 + 1, []
    size = np.sqrt(design.take(slice(None, None, stride)).squares(1).max()) or 1.0
    for share in (1e-3, 1e-6, 1e-9):
        inside = room > share * usual
        if inside.all():
            break
        if not design.is_sparse:
            sample = design.take(stride * np.flatnonzero(inside[::stride]))
            if np.linalg.eigvalsh(sample.gram())[0] > 1e-8 * size**2:
                break
        rest = design.take(np.flatnonzero(inside))
        if risk.penalty is not None:
            held = np.flatnonzero(risk.penalty.l1 + risk.penalty.l2)
            rest = rest.with_axes(held, np.full(len(held), size))
        free = unseen_by(rest, 1e-8, 1e-10 * size)
        if len(free):
            escapes += [free.T @ np.linalg.lstsq(free.T, way)[0] for way in (travelled, theta)]
    return escapes


def _slopes_down(risk: Risk, theta: Array, ray: Array) -> bool:
    moving = _moving(moves := risk.design(theta).times(ray))
    return bool(np.abs(moves).max() > 1e-3 and risk.slopes(theta)[moving] @ moves[moving] < 0)


def _moving(moves: Array) -> Mask:
    return np.asarray(np.abs(moves) > 1e-6 * np.abs(moves).max())


def _is_asymptote(risk: Risk, theta: Array, ray: Array) -> bool:
    """Tell it from a flat stretch, where the infimum is attained, by how slowly the loss settles.

    Far out both are level to rounding, so look back along the ray.
    """

    def value(log_length: float) -> float:
        return risk.objective(np.clip(theta - ray + ray * 2**log_length, *risk.predictor.bounds))

    limit = value(40)
    drop = min(value(-100) - limit, risk.terms.loss_unit)
    if not drop > 1e4 * risk.noise(theta):
        return False

    def log_length_to(excess: float) -> float:
        low, high = -100.0, 40.0
        for _ in range(13):
            middle = (low + high) / 2
            low, high = (low, middle) if value(middle) - limit <= excess else (middle, high)
        return high

    return log_length_to(max(1e-12 * drop, 1e-14 * limit)) - log_length_to(1e-3 * drop) > 0.4
