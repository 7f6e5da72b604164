"""The model m(x; β), its optional capabilities, and their fallbacks."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias, TypeGuard, runtime_checkable

import numpy as np

from tcal.core._capability import has
from tcal.core._types import EPSILON, Array, InputError, Interval

Bounds: TypeAlias = tuple[Array, Array]
"""The lowest and the highest value of each parameter."""

_RELATIVE_STEP = 1e-5
_STEP_TRIALS = 14


@runtime_checkable
class Model(Protocol):
    def predict(self, params: Array, X: Array, /) -> Array:
        """One prediction a row of X."""

    def initial(self, X: Array, level: float, /) -> Array:
        """Starting parameters; `level` is the functional of the outcomes."""


ModelLike: TypeAlias = Model | str


@runtime_checkable
class HasJacobian(Protocol):
    def jacobian(self, params: Array, X: Array, /) -> Array:
        """∂m/∂β, of shape (rows, parameters)."""


@runtime_checkable
class HasParameterNames(Protocol):
    def parameter_names(self, columns: Sequence[str], /) -> Sequence[str]: ...


@runtime_checkable
class HasBounds(Protocol):
    def bounds(self, X: Array, /) -> Bounds:
        """The lowest and highest value of each parameter."""


class InverseLink(Protocol):
    """A smooth, strictly increasing map from the linear predictor to the prediction."""

    def __call__(self, predictor: Array, /) -> Array: ...

    def slope(self, prediction: Array, /) -> Array:
        """The map's derivative at the point where it takes this value."""

    @property
    def range(self) -> Interval:
        """The predictions that it approaches at either end."""


@runtime_checkable
class HasPredictor(Protocol):
    """An inverse link that can be undone, which shows what its predictions lose to rounding."""

    def predictor(self, prediction: Array, /) -> Array: ...


@runtime_checkable
class HasDesign(Protocol):
    """The model is linear behind a link: m = inverse_link(design(X) @ β)."""

    def design(self, X: Array, /) -> Array:
        """A matrix of shape (rows, parameters), each row from the same row of X."""

    @property
    def inverse_link(self) -> InverseLink | None:
        """None stands for the identity."""


def declares_design(model: object) -> TypeGuard[HasDesign]:
    return hasattr(model, "design") and hasattr(model, "inverse_link")


def predictions(model: Model, params: Array, X: Array) -> Array:
    """m(X; β) as a vector. It holds NaN or ±∞ where the model does."""
    with np.errstate(all="ignore"):
        values = np.asarray(model.predict(params.copy(), X), dtype=np.float64)
    if values.shape not in ((len(X),), (len(X), 1), (), (1,)):
        raise InputError(
            f"The model must give one prediction a row, but gave shape {values.shape} for X of "
            f"shape {X.shape}."
        )
    return values.reshape(-1) if values.size == len(X) else np.full(len(X), values.item())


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


def differences(function: Callable[[Array], Array], at: Array, bounds: Bounds | None) -> Array:
    """The derivative of a vector function, one column a parameter, without leaving the bounds."""
    centre = function(at)
    lower, upper = bounds or (np.full(len(at), -np.inf), np.full(len(at), np.inf))

    def column(index: int) -> Array:
        def change(step: float) -> tuple[Array, float]:
            moved = at.copy()
            moved[index] = min(max(at[index] + step, lower[index]), upper[index])
            return function(moved) - centre, moved[index] - at[index]

        step = _RELATIVE_STEP * (abs(at[index]) or 1.0)
        return _difference(change, step, float(np.abs(centre).max()))

    with np.errstate(all="ignore"):
        return np.array([column(index) for index in range(len(at))]).reshape(len(at), -1).T


def _difference(change: Callable[[float], tuple[Array, float]], step: float, size: float) -> Array:
    """A parameter's units are unknown, so seek a step between rounding and curvature."""
    shrunk, slope = False, None
    for _ in range(_STEP_TRIALS):
        (first, a), (second, b) = change(step), change(-step)
        if b > -step / 2 or not np.isfinite(second).all():
            second, b = change(a / 2)
        elif a < step / 2 or not np.isfinite(first).all():
            first, a = change(b / 2)
        if a == b:
            return np.zeros(len(first)) if slope is None else slope
        bend = np.abs(first / a - second / b).max() * abs(a)
        rise = np.abs(first).max()
        curved = not bend <= 1e-4 * rise + 64 * EPSILON * size
        if curved and slope is not None and not shrunk and slope.any():
            break
        slope = (first * (b / a) - second * (a / b)) / (b - a)
        if curved:
            step, shrunk = step / 30, True
        elif rise < 1e-7 * size and not shrunk:
            step *= 30
        else:
            break
    assert slope is not None
    return slope
