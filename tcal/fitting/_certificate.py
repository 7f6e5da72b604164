"""A proof of how far a convex objective is above its infimum, from gradients alone.

Tangent planes lie below a convex function. If a mixture λ of the gradients gⱼ at points θ + dⱼ is
zero, the same mixture of their planes is a level floor, at most Σ λⱼ·(gⱼ − g)·dⱼ below the value
at θ, where the gradient is g. At an active bound the mixture need only push against the bound.
"""

import numpy as np

from tcal.core import Array
from tcal.fitting._risk import Risk

_REACHES = (1e-7, 1e-4, 1e-1)


def certified_gap(risk: Risk, theta: Array) -> float | None:
    """The bound, with the objective's rounding, or None if the points tried prove nothing."""
    if (value := risk.objective(theta)) <= (noise := risk.noise(theta)):
        return value
    if not risk.convex or risk.terms.constant_rate is None:
        return None
    for reach in _REACHES:
        if (gap := _gap_within(risk, theta, reach)) is not None:
            return gap + noise
    return None


def _gap_within(risk: Risk, theta: Array, reach: float) -> float | None:
    from scipy.optimize import nnls

    scale, (lower, upper) = risk.scale(theta), risk.predictor.bounds
    axes = np.eye(len(theta))
    points = np.clip(theta + reach * scale * np.vstack([axes, -axes]), lower, upper)
    gradient = risk.gradient(theta) * scale
    changes = np.array([risk.gradient(point) * scale for point in points]) - gradient
    if not np.isfinite(changes).all():
        return None
    size = np.abs(changes).max() or 1.0
    pushes = np.vstack([changes / size, -axes[theta <= lower], axes[theta >= upper]])
    try:
        mixture, left = nnls(pushes.T, -gradient / size)
    except RuntimeError:
        return None
    mixture = mixture[: len(points)]
    if left > 1e-13 * np.abs(gradient / size).max() or mixture.sum() > 1:
        return None
    return float(mixture @ np.abs(changes * (points - theta) / scale).sum(axis=1))
