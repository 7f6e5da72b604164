"""What a third party's answer is worth, from a few passes over the rows and no second fit."""

import attrs
import numpy as np

from tcal.core import Array, HasHessian, HasMetric, Problem, Solution
from tcal.fitting._certificate import gap_within, least_gap
from tcal.fitting._risk import Risk

_CLOSE_SHARE, _CLOSE_UNITS = 1e-7, 1e-9
"""A minimum may be missed by this share of the objective, and this share of a typical loss."""
_SMOOTH_REACH, _KINK_REACH = _CLOSE_SHARE**0.5, _CLOSE_SHARE / 100
"""Where to look for the certificate first. Around a smooth minimum the loss rises as a square."""
_PROBE_LENGTHS = (1e-3, 1e-2, 1e-1, 1.0)
"""In units of the parameters' scale."""


def refereed(risk: Risk, claim: Solution, problem: Problem) -> Solution:
    """The claim, with a status no better than can be confirmed, and a gap only if it is proved."""
    theta, value = claim.params, risk.objective(claim.params)
    if claim.status == "failed" or not np.isfinite(value):
        return Solution(theta, "failed", message=claim.message)
    allowed = _CLOSE_SHARE * value + _CLOSE_UNITS * risk.terms.loss_unit
    # Point masses leave no slopes to balance.
    gap = 0.0 if risk.terms.measure.atoms else _gap(risk, theta, allowed)
    if claim.status == "optimal" and risk.convex and gap is not None and gap <= allowed:
        return Solution(theta, "optimal", message=claim.message)  # `Fit.gap` is found on first use
    allowed += (noise := risk.noise(theta))
    proved = gap + noise if gap is not None and risk.provably_convex else None
    answer = Solution(theta, "approximate", proved, claim.message)
    if claim.status not in ("optimal", "local"):
        return answer
    stationary = gap is not None and gap <= allowed
    if risk.convex and (stationary or value <= allowed):
        return attrs.evolve(answer, status=claim.status)
    fall = _fall_nearby(risk, problem, theta, stationary)
    if value <= allowed or (stationary and fall is not None and fall <= allowed):
        return attrs.evolve(answer, status="local")
    doubt = "the loss is level there" if fall is None else "that could not be confirmed"
    if fall is not None and fall > allowed:
        doubt = f"the loss can fall by {fall:.3g} or more"
    note = f"The optimizer reported {claim.status!r}, but {doubt}."
    return attrs.evolve(answer, message=f"{claim.message} {note}".strip())


def _gap(risk: Risk, theta: Array, allowed: float) -> float | None:
    gap = gap_within(risk, theta, _KINK_REACH if risk.terms.jumps else _SMOOTH_REACH)
    return gap if gap is not None and gap <= allowed else least_gap(risk, theta)


def _fall_nearby(risk: Risk, problem: Problem, theta: Array, stationary: bool) -> float | None:
    """The most that some probes lower the loss, or None if it is level at them all.

    From a `stationary` point they go no farther than it takes to change the loss, since beyond
    that may lie another valley.
    """
    value, directions = risk.objective(theta), _directions(risk, problem, theta)
    falls: list[float] = []
    for length in _PROBE_LENGTHS:
        points = np.clip(theta + length * directions, *risk.predictor.bounds)
        falls += [value - risk.objective(point) for point in points]
        if stationary and any(falls):
            break
    return max(falls) if any(falls) else None


def _directions(risk: Risk, problem: Problem, theta: Array) -> Array:
    """Both ways along the axes, downhill, and where the loss curves least, as off a saddle."""
    scale = risk.scale(theta)
    squares, directions = np.outer(scale, scale), [*np.eye(len(theta))]
    if guide := problem.offers(HasMetric):
        metric, pull = guide.metric(theta) * squares, risk.gradient(theta) * scale
        if np.isfinite(metric).all() and np.isfinite(pull).all():
            step = np.linalg.lstsq(metric, pull)[0]
            directions.append(step / (np.abs(step).max() or 1.0))
    if not risk.convex and (curved := problem.offers(HasHessian)):
        directions.append(np.linalg.eigh(np.nan_to_num(curved.hessian(theta) * squares))[1][:, 0])
    return np.asarray(np.vstack([directions, np.negative(directions)]) * scale)
