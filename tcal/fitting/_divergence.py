"""Whether the infimum is not attained: the loss falls without end along some ray."""

import numpy as np

from tcal._numerics import null_space
from tcal.core import Array
from tcal.fitting._predictor import LinearPredictor
from tcal.fitting._risk import Risk


def runs_off(risk: Risk, theta: Array, start: Array) -> bool:
    linear = isinstance(risk.predictor, LinearPredictor)
    if risk.terms.measure.atoms or (linear and risk.terms.link is None):
        return False
    lower, upper = risk.predictor.bounds
    travelled = theta - start
    rays = _link_escapes(risk, theta, travelled) if linear else _rays(theta, travelled)
    if not rays:
        return False
    ceiling = risk.objective(theta) + risk.noise(theta)
    falls = _slopes_down if linear else _is_asymptote
    for ray in rays:
        ray = np.where(np.isfinite(np.where(ray > 0, upper, lower)), 0, ray)
        ahead = (risk.objective(theta + length * ray) for length in (0.1, 1, 4, 30))
        if ray.any() and all(value <= ceiling for value in ahead) and falls(risk, theta, ray):
            return True
    return False


def _rays(theta: Array, travelled: Array) -> list[Array]:
    return [travelled, theta, *np.diag(travelled), *np.diag(theta)]


def _link_escapes(risk: Risk, theta: Array, travelled: Array) -> list[Array]:
    """Directions that move only rows which have all but reached an end of the link's range."""
    link, predicted, rates = risk.terms.link, risk.predictions(theta), risk.rates(theta)
    assert link is not None
    usual = min(risk.terms.spread, link.range.upper - link.range.lower)
    if min(predicted.min() - link.range.lower, link.range.upper - predicted.max()) > 1e-3 * usual:
        return []
    room = np.minimum(predicted - link.range.lower, link.range.upper - predicted)
    some, escapes = slice(None, None, len(risk) // 4096 + 1), []
    for share in (1e-3, 1e-6, 1e-9):
        inside = room > share * usual
        if inside.all():
            break
        size, sample = np.abs(rates[:, some]).max() or 1.0, rates[:, some][:, inside[some]]
        if np.linalg.eigvalsh(sample @ sample.T)[0] > 1e-8 * size**2:
            break
        free = null_space(np.where(np.abs(rates) > 1e-10 * size, rates, 0)[:, inside], 1e-8)
        if len(free):
            escapes += [free.T @ np.linalg.lstsq(free.T, way)[0] for way in (travelled, theta)]
    return escapes


def _slopes_down(risk: Risk, theta: Array, ray: Array) -> bool:
    moves = ray @ risk.rates(theta)
    moving = np.abs(moves) > 1e-6 * np.abs(moves).max()
    return bool(np.abs(moves).max() > 1e-3 and risk.slopes(theta)[moving] @ moves[moving] < 0)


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
