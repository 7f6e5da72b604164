"""The flexible fit: Newton's method on the estimating equation, under a weak prior."""

import attrs
import numpy as np

from tcal._engine import functional_value
from tcal._maps._basis import Basis
from tcal._maps._equation import Equation
from tcal.core import Array

_MOST_STEPS = 40
_SETTLED = 0.02
"""A step that gains less than this share of one parameter's noise ends the search."""
_LEVEL_PRIOR, _SLOPE_PRIOR = 3.0, 1.5
"""Standard deviations that keep the fit finite where events are few or separated."""
_LONGEST_STEP = 5.0


@attrs.frozen(eq=False)
class Flexible:
    """The fit's parameters, with each row's score and curvature there."""

    params: Array
    scores: Array
    curvature: Array
    gradient: Array
    noise: float
    """The variance of the scores' sum."""


def nearer_start(equation: Equation, basis: Basis, on_scale: bool) -> Array:
    """The best constant, or the identity if that is `on_scale` and nearer to the outcomes."""
    bound, link = equation.bound, equation.link
    level = link.predictor(np.asarray(functional_value(bound, equation.weights)))
    constant = np.append(level if np.isfinite(level) else 0.0, np.zeros(len(basis.knots)))

    def distance(params: Array) -> float:
        z = link(basis.values(params))
        gaps = np.nan_to_num(z - bound.roots, posinf=0, neginf=0)
        with np.errstate(over="ignore", invalid="ignore"):
            return float(equation.weights @ (bound.at(z) * gaps))

    if on_scale and (np.isinf(level) or distance(basis.identity) <= distance(constant)):
        return basis.identity
    return constant


def flexible_fit(
    equation: Equation, basis: Basis, start: Array, unit: float, slope: float
) -> Flexible:
    """With a prior around `start`, for a level of about `unit` and slopes of about `slope`."""
    level = basis.sums(equation.weights) / equation.weights.sum()
    tilt = np.append(0, np.full(len(basis.knots), 1 / len(basis.knots)))
    prior = (basis.roughness() + np.outer(tilt, tilt)) / (_SLOPE_PRIOR * slope) ** 2
    prior += np.outer(level, level) / (_LEVEL_PRIOR * unit) ** 2
    # A fit to few rows or few events leaves residuals that understate the noise.
    scarce = len(equation.weights) < 4 * len(start) or equation.has_outcomes_on_edge
    params, floor, settled = start, 0.0, False
    for count in range(_MOST_STEPS + 1):
        scores, curvature = equation.derivatives(predictor := basis.values(params))
        noise = equation.noise(scores, curvature)
        if not count and not equation.is_two_valued:
            floor = noise * min(len(start) / 2 / _effective_number(scores), 0.5)
        noise += floor if scarce else min(floor, noise / 4)
        penalty = prior * (dispersion := noise / (curvature.sum() or np.inf))
        gradient, pull = basis.sums(scores), penalty @ (params - start)
        if settled or not dispersion or count == _MOST_STEPS:
            break
        step = -_solve(basis.gram(curvature) + penalty, gradient + pull)
        if not (gain := -(gradient + pull) @ step) > _SETTLED * dispersion:
            break
        pulls = step @ pull, step @ penalty @ step
        length = _length(equation, predictor, basis.values(step), pulls, gain)
        params, settled = params + length * step, length * gain < _SETTLED * dispersion
    # On a jump V may count as anything between its limits, so the sum tells nothing more.
    return Flexible(params, scores, curvature, gradient * (not equation.bound.jumps), noise)


def _length(
    equation: Equation, predictor: Array, change: Array, pulls: tuple[float, float], gain: float
) -> float:
    """A length at which the loss's slope along a step has risen from −gain to near zero."""
    far = float(np.abs(change).max()) if equation.link.edges else 0.0
    low, high, length = 0.0, np.inf, _LONGEST_STEP / max(far, _LONGEST_STEP)
    for _ in range(8):
        with np.errstate(over="ignore", invalid="ignore"):
            slope = equation.scores(predictor + length * change) @ change
        if abs(slope := slope + pulls[0] + length * pulls[1]) < gain / 2:
            return length
        low, high = (length, high) if slope < 0 else (low, length)
        length = 2 * length if high == np.inf else (low + high) / 2 if low else high / 3
    return low


def _effective_number(scores: Array) -> float:
    """How many rows carry the variance: for rare events, the events."""
    squares = (scores / (np.abs(scores).max() or 1)) ** 2
    rarer = min(int(np.count_nonzero(side)) for side in (scores > 0, scores < 0))
    return max(min(float(squares.sum() ** 2 / (squares @ squares or 1)), rarer), 1.0)


def _solve(matrix: Array, vector: Array) -> Array:
    sizes = np.sqrt(np.diag(matrix))
    return np.asarray(np.linalg.lstsq(matrix / np.outer(sizes, sizes), vector / sizes)[0] / sizes)
