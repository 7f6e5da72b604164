"""What the optimizers ask of any problem, with a safe answer where it lacks the capability."""

import numpy as np

from tcal import (
    Array,
    HasGradient,
    HasLinearStructure,
    HasPenalty,
    HasSampling,
    HasScale,
    HasShape,
    LinearStructure,
    Problem,
)


def is_convex(problem: Problem) -> bool:
    return (shape := problem.offers(HasShape)) is not None and shape.convex


def has_plateaus(problem: Problem) -> bool:
    return (shape := problem.offers(HasShape)) is not None and shape.plateaus


def scale_of(problem: Problem, params: Array) -> Array:
    units = problem.offers(HasScale)
    return units.scale(params) if units else np.maximum(np.abs(params), 1)


def negligible_of(problem: Problem) -> float:
    return units.negligible if (units := problem.offers(HasScale)) else 0.0


def structure_of(problem: Problem) -> LinearStructure | None:
    return found.linear if (found := problem.offers(HasLinearStructure)) else None


def lasso_of(problem: Problem) -> Array | None:
    found = problem.offers(HasPenalty)
    return found.penalty.l1 if found and found.penalty.l1.any() else None


def sample_of(problem: Problem, rows: int) -> Problem | None:
    return found.sampled(rows) if (found := problem.offers(HasSampling)) else None


def gradient_of(problem: Problem, params: Array) -> Array:
    """The gradient, or NaN where there is none."""
    found = problem.offers(HasGradient)
    return found.gradient(params) if found else np.full(len(params), np.nan)
