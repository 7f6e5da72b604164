"""The sandwich covariance, which holds whether or not the model is right.

The estimate's error is about −A⁻¹·Σ w·h(m)·V·∇m, where the bread A is the derivative of the whole
expected gradient. Where V or h jumps, its slope is taken across a window that shrinks with n.
"""

from statistics import NormalDist

import numpy as np

from tcal._numerics import gram, typical
from tcal.core import EPSILON, Array
from tcal.fitting._predictor import LinearPredictor
from tcal.fitting._risk import Risk

_NORMAL = NormalDist()
_LEAST_A_SIDE = 3
_TIED_SHARE = 0.25
_BOXES = np.array([0.5, 1.0, 1.5])


class NotNormalError(Exception):
    """Normal theory fails. The message gives the reason."""


def influence(risk: Risk, theta: Array, hidden: int) -> Array:
    """Each row's contribution to the error in θ, one row of data a row.

    `hidden` counts the directions of θ that are known to change no prediction.
    """
    _require_interior(risk, theta)
    rank = len(theta) - hidden
    rates, scale = risk.rates(theta), risk.scale(theta)
    with np.errstate(all="ignore"):
        curvatures, slopes, scores = _expected_derivatives(risk, theta, rank)
        bread = gram(rates, risk.weighted(curvatures)) + risk.bending(theta, risk.weighted(slopes))
    bread = bread * scale * scale[:, None]
    if not (np.isfinite(bread).all() and np.isfinite(scores).all()):
        raise NotNormalError("The loss has no finite curvature at the estimate.")
    values, vectors = np.linalg.eigh(bread)
    values, vectors = values[hidden:], vectors[:, hidden:] * scale[:, None]
    least = 1e-13 if isinstance(risk.predictor, LinearPredictor) else 1e-11
    if not len(values) or values[0] <= least * values[-1]:
        raise NotNormalError(
            "The loss does not curve upwards in every direction at the estimate: too few rows "
            "bear on some parameter."
        )
    return np.asarray(((vectors / -values) @ vectors.T @ rates * risk.weighted(scores)).T)


def _require_interior(risk: Risk, theta: Array) -> None:
    terms, predicted = risk.terms, risk.predictions(theta)
    if any(predicted.min() <= eta <= predicted.max() for eta, _ in terms.measure.atoms) or (
        terms.measure.atoms and not terms.measure.density(predicted).any()
    ):
        raise NotNormalError(
            "The measure has a point mass, so the loss jumps and the estimate is not normal. "
            "Spread the mass over a window, as in Uniform(a, b)."
        )
    lower, upper = risk.predictor.bounds
    if np.any(np.minimum(theta - lower, upper - theta) <= 1e-8 * risk.scale(theta)):
        raise NotNormalError("A bound is active, so the estimate is not normal.")
    if risk.touches_wall(theta):
        raise NotNormalError(
            "A prediction lies on the edge of the loss's domain, which acts as an active bound."
        )


def _expected_derivatives(risk: Risk, theta: Array, rank: int) -> tuple[Array, ...]:
    """For each row, in t: its expected loss's curvature, and its slope for the bread and meat."""
    terms, t, predicted = risk.terms, risk.predictors(theta), risk.predictions(theta)
    rate = np.broadcast_to(terms.rate(predicted), t.shape)
    bearing = np.where(np.isfinite(rate), rate, 0) if terms.plateaus else rate > 0
    shares = risk.weighted(bearing.astype(float))
    if np.count_nonzero(shares) <= rank:
        raise NotNormalError(
            f"Too few rows: {np.count_nonzero(shares)} bear on {rank} parameters, which leaves "
            "none to measure the noise."
        )
    values, rises = terms.loss.bound.at(predicted), terms.rise(predicted)
    sizes = values
    if terms.jumps or _rests_on_few(rises[shares > 0]):
        rises, values, sizes = _across_window(risk, predicted, shares / shares.sum(), rank)
    curvatures = rate * terms.link_slope(predicted) * rises
    if terms.constant_rate is None:
        curvatures = curvatures + values * terms.rate_slope(t, _rate_step(risk, t))
    return tuple(
        np.where(np.isfinite(rate), v, 0) for v in (curvatures, rate * values, rate * sizes)
    )


def _rests_on_few(rises: Array) -> bool:
    """Whether V is so steep in places that a handful of rows would decide its mean slope."""
    effective = rises.sum() ** 2 / (rises @ rises) if rises.any() else 0.0
    return bool(effective < len(rises) ** (2 / 3) / 2)


def _across_window(risk: Risk, predicted: Array, shares: Array, rank: int) -> tuple[Array, ...]:
    """V's slope across boxes of about Hall–Sheather width, then V twice.

    Where the fit passes through a row, V could be anywhere in its jump. It takes the mean (zero)
    and then the standard deviation of a calibrated choice between the two ends.
    """
    terms = risk.terms
    residuals = predicted - terms.loss.roots
    rounding = 1e-6 * typical(residuals) + 1e-12 * terms.spread + 64 * EPSILON * np.abs(predicted)
    counted, tied = shares > 0, (np.abs(residuals) <= rounding) & (shares > 0)
    above, below = (np.count_nonzero(counted & ~tied & (s * residuals > 0)) for s in (1, -1))
    rows = 1 / float(shares @ shares)
    share = float(shares[~tied & (residuals > 0)].sum() + shares[tied].sum() / 2)
    if terms.jumps and tied.sum() - rank > max(2, np.sqrt(rows * share * (1 - share)) / 2):
        raise NotNormalError(
            f"The fit passes through an atom of the outcomes ({tied.sum()} rows lie on it), where "
            "V jumps, so the estimate is not normal."
        )
    if min(above, below) < _LEAST_A_SIDE:
        raise NotNormalError(
            f"Too few rows: {above} lie below the fit and {below} above it, and the slope of E[V] "
            f"needs at least {_LEAST_A_SIDE} on each side."
        )
    apart = counted & ~tied
    widths = _half_widths(np.abs(residuals[apart]), shares[apart], share, rows)
    rises = np.asarray(
        sum(width * terms.loss.bound.rise_over(predicted, width) for width in widths)
    ) / sum(widths)
    # The fit is drawn to the rows that it passes through, so in full they overstate the density.
    rises[tied] *= _TIED_SHARE
    left, right = (terms.loss.bound.at(predicted + side * rounding) for side in (-1, 1))
    values = terms.loss.bound.at(predicted)
    return rises, np.where(tied, 0, values), np.where(tied, np.sqrt(np.abs(left * right)), values)


def _half_widths(distances: Array, shares: Array, level: float, rows: float) -> list[float]:
    """Distances from the fit that hold multiples of Hall and Sheather's share of the rows.

    With one box alone, the estimate would leap as a row of high leverage crossed its edge.
    """
    normal = _NORMAL.inv_cdf(min(max(level, 1e-12), 1 - 1e-12))
    shape = 1.5 * _NORMAL.pdf(normal) ** 2 / (2 * normal**2 + 1)
    share = 2 * min((1.96**2 * shape / rows) ** (1 / 3), level, 1 - level)
    order = np.argsort(distances)
    lasts = np.searchsorted(np.cumsum(shares[order]), np.minimum(share * _BOXES, 0.95))
    return [
        float(distances[order[last : last + 2]].mean()) for last in lasts.clip(max=len(order) - 2)
    ]


def _rate_step(risk: Risk, t: Array) -> Array:
    terms = risk.terms
    predicted = terms.predict(t)
    if not terms.density_jumps:
        return terms.rate_step(t)
    width = min(float(predicted.std()) * len(t) ** -0.2, terms.reach / 2)
    return np.maximum(
        np.minimum(width / terms.link_slope(predicted), terms.unit), terms.rate_step(t)
    )
