"""The model m(x; β) and its optional capabilities."""

from collections.abc import Sequence
from typing import Protocol, TypeAlias, runtime_checkable

from tcal.core._types import Array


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
    def bounds(self, X: Array, /) -> tuple[Array, Array]:
        """The lowest and highest value of each parameter."""
