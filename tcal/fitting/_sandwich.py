"""The sandwich covariance, which holds whether or not the model is right.

The estimate's error is about −A⁻¹·Σ w·h(m)·V·∇m, where the bread A is the derivative of the whole
expected gradient. Where V or h jumps, its slope is taken across a window that shrinks with n.
"""

import attrs
import numpy as np

from tcal._engine import BoundV
from tcal._inference import Linearised, slopes_of_mean, tie_slack, whitened
from tcal._numerics import SQUARABLE, DenseDesign, Product, factorise, ratio
from tcal.core import Array, Interval, Mask
from tcal.fitting._predictor import LinearPredictor
from tcal.fitting._risk import Risk

_LEAST_A_SIDE = 3
_TIED_SHARE = 0.25
"""A fit is drawn to the rows that it passes through, so in full they overstate the density."""
_LINK_STEP = 1e-4


class NotNormalError(Exception):
    """Normal theory fails. The message gives the reason."""


def linearised(
    risk: Risk, theta: Array, hidden: int, total_weight: float, *, small_sample: bool
) -> Linearised:
    """The parameters' error as a sum over the rows, with the working model for their leverage.

    `hidden` counts the directions of θ that are known to change no prediction.
    """
    _require_interior(risk, theta)
    from_theta = risk.predictor.to_params.T
    from_theta = from_theta if isinstance(from_theta, np.ndarray) else from_theta.toarray()
    sizes = risk.scale(theta) @ np.abs(from_theta)
    if ((sizes > SQUARABLE) | ((sizes > 0) & (sizes < 1 / SQUARABLE))).any():
        raise NotNormalError("A variance is too large or small for a float. Change the units of X.")
    rank = len(theta) - hidden
    design = risk.design(theta)
    with np.errstate(all="ignore"):
        curvatures, slopes, scores, working = expected_derivatives(risk, theta, rank, small_sample)
        bread = design.gram(risk.weighted(curvatures))
        bread += risk.bending(theta, risk.weighted(slopes))
    if not (np.isfinite(bread).all() and np.isfinite(scores).all()):
        raise NotNormalError("The loss has no finite curvature at the estimate.")
    loadings = Product(design, _divided(risk, theta, bread, hidden, from_theta) / -total_weight)
    working = working / working.max()
    weights = risk.weighted(working * total_weight)
    if design.is_sparse:
        factorised = factorise(design.gram(weights))
        metric, whitening = factorised.solve, factorised.whitening()
    else:
        # In these coordinates the metric is the identity, however collinear the design.
        transform = whitened(risk.rates(theta), weights).transform
        design, from_theta = DenseDesign(design.times(transform).T), transform.T @ from_theta
        metric, whitening = lambda values: values, np.eye(transform.shape[1])
    basis, effects = Product(design, whitening), Product(design, metric(from_theta))
    bends, shrunk = _link_bends(risk, theta), not risk.terms.loss.bound.is_step
    return Linearised(loadings, scores, working, basis, effects, metric, bends, shrunk)


def _divided(risk: Risk, theta: Array, bread: Array, hidden: int, values: Array) -> Array:
    """bread⁻¹·values, apart from the `hidden` directions."""
    least = 1e-13 if isinstance(risk.predictor, LinearPredictor) else 1e-11
    if risk.design(theta).is_sparse:
        if (factorised := factorise(bread, least)).definite:
            return factorised.solve(values)
    else:
        scale = risk.scale(theta)
        sizes, vectors = np.linalg.eigh(bread * scale * scale[:, None])
        sizes, vectors = sizes[hidden:], vectors[:, hidden:] * scale[:, None]
        if len(sizes) and sizes[0] > least * sizes[-1]:
            return np.asarray((vectors / sizes) @ (vectors.T @ values))
    raise NotNormalError(
        "The loss does not curve upwards in every direction at the estimate: too few rows "
        "bear on some parameter."
    )


def _link_bends(risk: Risk, theta: Array) -> Array | float:
    terms, t = risk.terms, risk.predictors(theta)
    if terms.link is None:
        return 0.0
    below, above = (terms.link_slope(terms.predict(t + step)) for step in (-_LINK_STEP, _LINK_STEP))
    return ratio(np.asarray(above - below), np.asarray(above + below) * _LINK_STEP)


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


def expected_derivatives(
    risk: Risk, theta: Array, rank: int, small_sample: bool = True
) -> tuple[Array, ...]:
    """For each row, in t: its expected loss's curvature, and its slope for the bread and meat.

    Last comes the curvature that it would have if E[V] rose alike in all rows.
    """
    terms, t, predicted = risk.terms, risk.predictors(theta), risk.predictions(theta)
    rate = np.broadcast_to(terms.rate(predicted), t.shape)
    bearing = np.where(np.isfinite(rate), rate, 0) if terms.plateaus else rate > 0
    # A row whose prediction no parameter moves, as below the kink of max(0, Xβ), is as if absent.
    moved = risk.design(theta).squares(1) != 0
    shares = risk.weighted((bearing * moved).astype(float))
    if np.count_nonzero(shares) <= rank:
        raise NotNormalError(
            f"Too few rows: {np.count_nonzero(shares)} bear on {rank} parameters, which leaves "
            "none to measure the noise."
        )
    bound = terms.loss.bound
    values = sizes = bound.at(predicted)
    rises = slopes_of_mean(_uncensored(bound, predicted, moved), predicted, shares)
    if terms.jumps:
        # At its jump V could be anything between its limits. It takes the mean (zero) for the
        # bread, and for the meat the standard deviation of a calibrated choice between the two.
        left, right = bound.limits(predicted, tie_slack(bound, predicted))
        tied = (left < 0) & (right > 0)
        _require_density(np.where(tied, 0, np.sign(values)), tied, shares / shares.sum(), rank)
        values, sizes = (
            np.where(tied, 0, values),
            np.where(tied, np.sqrt(np.abs(left * right)), values),
        )
        rises = np.where(tied & small_sample, _TIED_SHARE * rises, rises)
    working = rate * terms.link_slope(predicted)
    curvatures = working * rises
    if terms.constant_rate is None:
        curvatures = curvatures + values * terms.rate_slope(t, _rate_step(risk, t))
    parts = curvatures, rate * values, rate * sizes, working
    return tuple(np.where(np.isfinite(rate) & moved, part, 0) for part in parts)


def _uncensored(bound: BoundV, predicted: Array, moved: Mask) -> BoundV:
    """V short of a floor or ceiling on which predictions rest. Outcomes pile up there too, and a
    window that reached them would take that atom for density.
    """
    if moved.all() or not bound.jumps:
        return bound
    resting, slack = predicted[~moved], float(tie_slack(bound, predicted).max())
    lower = resting.min() + slack if resting.min() == predicted.min() else bound.domain.lower
    upper = resting.max() - slack if resting.max() == predicted.max() else bound.domain.upper
    return attrs.evolve(bound, domain=Interval(lower, upper)) if lower < upper else bound


def _require_density(sides: Array, tied: Mask, shares: Array, rank: int) -> None:
    """Refuse ties that would move the share below the fit by half its standard error."""
    counted = shares > 0
    above, below, on = (
        int(np.count_nonzero(counted & each)) for each in (sides > 0, sides < 0, tied)
    )
    share = float(shares[sides > 0].sum() + shares[tied].sum() / 2)
    error = (max(share * (1 - share), 0) / float(shares @ shares)) ** 0.5
    if on - rank > max(2.0, error / 2):
        raise NotNormalError(
            f"The fit passes through an atom of the outcomes ({on} rows lie on it), where "
            "V jumps, so the estimate is not normal."
        )
    if min(above, below) < _LEAST_A_SIDE:
        raise NotNormalError(
            f"Too few rows: {above} lie below the fit and {below} above it, and the slope of E[V] "
            f"needs at least {_LEAST_A_SIDE} on each side."
        )


def _rate_step(risk: Risk, t: Array) -> Array:
    terms = risk.terms
    predicted = terms.predict(t)
    if not terms.density_jumps:
        return terms.rate_step(t)
    width = min(float(predicted.std()) * len(t) ** -0.2, terms.reach / 2)
    return np.maximum(
        np.minimum(width / terms.link_slope(predicted), terms.unit), terms.rate_step(t)
    )
