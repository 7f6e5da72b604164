"""From the flexible fit to a rising curve that keeps only what stands out of the noise."""

import attrs
import numpy as np

from tcal._data import Rows
from tcal._inference import dependence_of
from tcal._maps._averaging import directions, posterior
from tcal._maps._basis import Basis
from tcal._maps._equation import Equation
from tcal._maps._flexible import flexible_fit, nearer_start
from tcal._numerics import unsorted
from tcal.core import Array, Indices

_LEAST_SLOPE = 1e-3
_MOST_EXPANSIONS = 4
_SAME_CURVATURE = 1.3


@attrs.frozen(eq=False)
class Shrinking:
    """`equation` and `basis` hold the `rows` in this `order`."""

    rows: Rows
    order: Indices
    equation: Equation
    basis: Basis

    def solve(self, x: Array, on_scale: bool) -> tuple[Array, Array]:
        """The parameters, and how far each row's score moves its own fit, apart from the shift."""
        basis, equation = self.basis, self.equation
        unit = 1.0 if equation.link.edges else equation.bound.spread
        slope = unit / (float(x.std()) or unit)
        start = nearer_start(equation, basis, on_scale)
        fit = flexible_fit(equation, basis, start, unit, max(slope, 1) if on_scale else slope)
        centre, roughness = basis.identity if on_scale else start, basis.roughness()
        curvature = equation.expected(basis.values(fit.params), fit.curvature)
        if not fit.noise or not curvature.any():
            return np.append(fit.params[0], fit.params[1:].clip(0)), np.zeros(len(x))
        point, gradient, dispersion = fit.params, fit.gradient, fit.noise / curvature.sum()
        for _ in range(_MOST_EXPANSIONS):
            axes, priors = directions(hessian := basis.gram(curvature), roughness)
            errors = np.sqrt(self._variances(fit.scores, axes, dispersion))
            effects = axes.T @ (hessian @ (point - centre) - gradient)
            means, responses = posterior(effects / errors, priors)
            metric = hessian + dispersion * roughness / max(slope, 1) ** 2
            point = _rising(centre + axes @ (means * errors), metric, _LEAST_SLOPE * min(slope, 1))
            if not equation.bound.is_linear or not equation.has_outcomes_on_edge:
                break
            # With few events the loss is far from quadratic, so expand it again where it led.
            scores, own = equation.derivatives(basis.values(point))
            if 1 / _SAME_CURVATURE < own.sum() / curvature.sum() < _SAME_CURVATURE:
                break
            gradient, curvature = basis.sums(scores), own
        return point, basis.quadratic(axes[:, 1:] * responses[1:] @ axes[:, 1:].T)

    def _variances(self, scores: Array, axes: Array, pooled: float) -> Array:
        """Of the effects along `axes`: the pooled one, or more where the sandwich says so."""
        scores = scores / (unit := float(np.abs(scores).max()) or 1.0)
        own = np.diag(axes.T @ self.basis.gram(scores**2) @ axes)
        variances = np.maximum(unit**2 * _by_group(own), pooled)
        if self.rows.dependence.independent:
            return variances
        places = unsorted(np.arange(len(scores)), self.order)
        dependent = dependence_of(self.rows, scores[places]).covariance_in_parts(
            lambda rows: scores[places[rows], None] * self.basis.columns(axes, places[rows]),
            axes.shape[1],
        )
        return variances + unit**2 * np.maximum(_by_group(np.diag(dependent) - own), 0)


def _by_group(variances: Array) -> Array:
    """With one value for all bends, whose own are too noisy."""
    bends = variances[2:]
    return np.append(variances[:2], np.full(len(bends), bends[:3].mean() if len(bends) else 0))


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
