"""Learning the map: a flexible fit, shrunk towards the identity as far as the noise asks."""

import attrs
import numpy as np

from tcal._data import Rows
from tcal._engine import BoundLoss, functional_value, two_values
from tcal._inference import dependence_of
from tcal._maps._averaging import directions, posterior
from tcal._maps._basis import Basis
from tcal._maps._curve import Curve, SmoothMap
from tcal._maps._equation import Equation
from tcal._maps._link import Link
from tcal._maps._scale import unchanged_map
from tcal._numerics import sort_with_order, typical, unsorted
from tcal.core import Array, Indices

_MOST_STEPS = 40
_SETTLED = 0.02
"""A step that gains less than this share of one parameter's noise ends the search."""
_LEVEL_PRIOR, _SLOPE_PRIOR = 3.0, 1.5
"""Weak priors that keep the flexible fit finite where events are few or separated."""
_LEAST_SLOPE = 1e-3


def learn_map(rows: Rows, loss: BoundLoss, link: Link, offset: Array | None = None) -> SmoothMap:
    """The map of `rows["z"]`, for a predictor to which `offset` is added."""
    plain = unchanged_map(rows["z"], loss.bound, rows.weights, link)
    x, order = sort_with_order(plain.scaled(rows["z"]))
    guess = plain.scaled(rows["z"]) if plain.source == link else np.zeros(len(rows))
    equation = Equation.of(rows, loss, link, guess).take(order)
    weights = None if rows.weights is None else rows.weights[order]
    problem = _Problem(
        rows, order, equation, Basis.of(x, weights), 0.0 if offset is None else offset[order]
    )
    params, leverage = problem.solve(x, plain.source == link)
    basis = problem.basis
    if offset is None and equation.bound.jumps and plain.source == link:
        # Predictions that meet their outcomes sit on a kink, which no quadratic shows.
        mended = unsorted(link(basis.values(params)), order)
        if rows.mean(loss.excess(mended, plain(rows["z"]))) >= 0:
            params, leverage = basis.identity, 0 * leverage
    if offset is None and (step := equation.step) is not None:
        fitted = x if np.array_equal(params, basis.identity) else basis.values(params)
        params[0] += step.shift(fitted + leverage * equation.scores(fitted), weights)
    if plain.source == link and np.array_equal(params, basis.identity):
        return plain
    return attrs.evolve(plain, curve=basis.curve(params))


@attrs.frozen(eq=False)
class _Problem:
    """`equation` and `basis` hold the `rows` in this `order`."""

    rows: Rows
    order: Indices
    equation: Equation
    basis: Basis
    offset: Array | float

    def solve(self, x: Array, on_scale: bool) -> tuple[Array, Array]:
        """The parameters, and how far each row's score moves its own fit, apart from the shift."""
        basis, equation = self.basis, self.equation
        unit = 1.0 if equation.link.edges else equation.bound.spread
        scale = unit / (float(x.std()) or unit)
        start = self._start(on_scale)
        pilot, scores, curvature, noise = self._pilot(start, self._prior(x, unit, scale, on_scale))
        curvature = equation.expected(basis.values(pilot) + self.offset, curvature)
        hessian = basis.gram(curvature)
        axes, priors = directions(hessian, basis.roughness())
        centre = basis.identity if on_scale else start
        if not len(priors) or not noise:
            return (pilot if len(priors) else centre), np.zeros(len(x))
        errors = np.sqrt(self._variances(scores, axes, noise / curvature.sum()))
        effects = axes.T @ (hessian @ (pilot - centre) - basis.sums(scores))
        means, responses = posterior(effects / errors, priors)
        params = centre + axes @ (means * errors)
        metric = hessian + noise / curvature.sum() * basis.roughness() / max(scale, 1) ** 2
        params = _rising(params, metric, _LEAST_SLOPE * min(scale, 1))
        return params, basis.quadratic(axes[:, 1:] * responses[1:] @ axes[:, 1:].T)

    def _start(self, on_scale: bool) -> Array:
        """The identity or the best constant, whichever is nearer to the outcomes."""
        bound, link, basis = self.equation.bound, self.equation.link, self.basis
        level = link.predictor(np.asarray(functional_value(bound, self.equation.weights)))
        constant = np.append(level if np.isfinite(level) else 0.0, np.zeros(len(basis.knots)))
        if not on_scale:
            return constant

        def distance(params: Array) -> float:
            z = link(basis.values(params) + self.offset)
            gaps = np.nan_to_num(z - bound.roots, posinf=0, neginf=0)
            with np.errstate(over="ignore", invalid="ignore"):
                return float(self.equation.weights @ (bound.at(z) * gaps))

        if np.isfinite(level) and not distance(basis.identity) <= distance(constant):
            return constant
        return basis.identity

    def _prior(self, x: Array, unit: float, scale: float, on_scale: bool) -> Array:
        """The precision of the flexible fit's prior, around its start."""
        basis = self.basis
        level = basis.sums(self.equation.weights) / self.equation.weights.sum()
        tilt = np.append(0, np.full(len(basis.knots), 1 / len(basis.knots)))
        slope = _SLOPE_PRIOR * (max(scale, 1) if on_scale else scale)
        of_slopes = (basis.roughness() + np.outer(tilt, tilt)) / slope**2
        return np.asarray(np.outer(level, level) / (_LEVEL_PRIOR * unit) ** 2 + of_slopes)

    def _pilot(self, start: Array, prior: Array) -> tuple[Array, Array, Array, float]:
        """The flexible fit, with its scores, their curvatures and the variance of their sum."""
        basis, params, floor = self.basis, start, 0.0
        for count in range(_MOST_STEPS):
            predictor = basis.values(params) + self.offset
            scores, curvature = self.equation.derivatives(predictor)
            noise = self._noise(predictor, scores)
            if not count:
                floor = noise * min(len(start) / 2 / _effective_number(scores), 0.5)
            noise += floor
            if not noise or not curvature.any() or count == _MOST_STEPS - 1:
                break
            penalty = prior * (dispersion := noise / curvature.sum())
            gradient = basis.sums(scores) + penalty @ (params - start)
            step = -_solve(basis.gram(curvature) + penalty, gradient)
            if not (gain := -gradient @ step) > _SETTLED * dispersion:
                break
            change = basis.values(step)
            pulls = step @ penalty @ (params - start), step @ penalty @ step
            length = self._length(predictor, change, pulls, gain)
            params = params + length * step
            if length * gain < _SETTLED * dispersion:
                scores = self.equation.scores(predictor + length * change)
                break
        return params, scores, curvature, noise

    def _length(
        self, predictor: Array, change: Array, pulls: tuple[float, float], gain: float
    ) -> float:
        """A length at which the loss's slope along a step has risen from −gain to near zero."""
        far = float(np.abs(change).max()) if self.equation.link.edges else 0.0
        low, high, length = 0.0, np.inf, min(1.0, 5 / far) if far else 1.0
        for _ in range(8):
            with np.errstate(over="ignore", invalid="ignore"):
                slope = self.equation.scores(predictor + length * change) @ change
            if abs(slope := slope + pulls[0] + length * pulls[1]) < gain / 2:
                return length
            low, high = (length, high) if slope < 0 else (low, length)
            length = 2 * length if high == np.inf else (low + high) / 2 if low else high / 3
        return low

    def _noise(self, predictor: Array, scores: Array) -> float:
        """The variance of the scores' sum, which is known where V takes two values."""
        equation = self.equation
        if equation.step is not None:
            return -float(np.sum(equation.weights**2 * equation.step.below * equation.step.above))
        return float(scores @ scores)

    def _variances(self, scores: Array, axes: Array, pooled: float) -> Array:
        """Of the effects along `axes`: the pooled one, or more where the sandwich says so."""
        own = np.diag(axes.T @ self.basis.gram(scores**2) @ axes)
        variances = np.maximum(_by_group(own), pooled)
        if self.rows.dependence.independent:
            return variances
        places = unsorted(np.arange(len(scores)), self.order)
        dependent = dependence_of(self.rows, scores[places]).covariance_in_parts(
            lambda rows: scores[places[rows], None] * self.basis.columns(axes, places[rows]),
            axes.shape[1],
        )
        return variances + np.maximum(_by_group(np.diag(dependent) - own), 0)


def _by_group(variances: Array) -> Array:
    """With one value for all bends, whose own are too noisy."""
    bends = variances[2:]
    return np.append(variances[:2], np.full(len(bends), bends[:3].mean() if len(bends) else 0))


def _effective_number(scores: Array) -> float:
    """How many rows carry the variance: for rare events, the events."""
    squares = (scores / (np.abs(scores).max() or 1)) ** 2
    return max(float(squares.sum() ** 2 / (squares @ squares or 1)), 1.0)


def _solve(matrix: Array, vector: Array) -> Array:
    sizes = np.sqrt(np.diag(matrix))
    return np.asarray(np.linalg.lstsq(matrix / np.outer(sizes, sizes), vector / sizes)[0] / sizes)


def _rising(params: Array, metric: Array, least: float) -> Array:
    """The nearest parameters whose slopes are at least `least`."""
    if (params[1:] >= least).all():
        return params
    from scipy.optimize import nnls

    follows = metric[0, 1:] / metric[0, 0]
    rest = metric[1:, 1:] - np.outer(follows, metric[0, 1:])
    squares, axes = np.linalg.eigh(rest / (np.abs(rest).max() or 1))
    root = axes.T * np.sqrt(np.maximum(squares, 1e-14))[:, None]
    slopes = least + nnls(root, root @ (params[1:] - least), maxiter=1000)[0]
    return np.append(params[0] - follows @ (slopes - params[1:]), slopes)
