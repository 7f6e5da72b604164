"""Calling a plugin's model, with fallbacks for what it does not declare."""

import numpy as np

from tcal._numerics import differences
from tcal.core import Array, Bounds, HasBounds, HasJacobian, InputError, Model, declares_design, has


def predictions(model: Model, params: Array, X: Array) -> Array:
    """m(X; β) as a vector. It holds NaN or ±∞ where the model does."""
    with np.errstate(all="ignore"):
        values = np.asarray(model.predict(params.copy(), X), dtype=np.float64)
    rows = len(X)
    if values.shape not in ((rows,), (rows, 1), (), (1,)):
        raise InputError(
            f"The model must give one prediction a row, but gave shape {values.shape} for X of "
            f"shape {X.shape}."
        )
    return values.reshape(-1) if values.size == rows else np.full(rows, values.item())


def jacobian(model: Model, params: Array, X: Array, bounds: Bounds | None = None) -> Array:
    """∂m/∂β, of shape (rows, parameters): the declared one, or else central differences."""
    if not has(model, HasJacobian):
        return differences(lambda moved: predictions(model, moved, X), params, bounds)
    with np.errstate(all="ignore"):
        values = np.asarray(model.jacobian(params.copy(), X), dtype=np.float64)
    if values.shape != (len(X), len(params)):
        raise InputError(
            f"The model's Jacobian must have shape {(len(X), len(params))}, one column a "
            f"parameter, but has shape {values.shape}."
        )
    return values


def closed_under_shifts(model: Model, X: Array) -> bool:
    """Whether the model is known to hold every small constant shift of its predictions on X.

    That is so for an identity link with a constant in the span of the unbounded columns.
    """
    if not declares_design(model) or model.inverse_link is not None:
        return False
    design = model.design(X)
    if has(model, HasBounds):
        lower, upper = model.bounds(X)
        design = design[:, np.isinf(lower) & np.isinf(upper)]
    sizes = np.abs(design).max(axis=0)
    design = design[:, sizes > 0] / sizes[sizes > 0]
    if (np.ptp(design, axis=0) == 0).any():
        return True
    closest = design @ np.linalg.lstsq(design, np.ones(len(design)))[0]
    return bool(np.abs(closest - 1).max() < 1e-11)
