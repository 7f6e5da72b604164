"""The identification function, its optional capabilities, and their fallbacks."""

from typing import Protocol, TypeAlias, runtime_checkable

from tcal.core._measure import Measure
from tcal.core._pieces import Pieces
from tcal.core._types import REAL_LINE, Array, InputError, Interval, PerRow


class IdentificationFunction(Protocol):
    """V(z, y): row by row on float arrays, increasing and left-continuous in z.

    z has shape (n,). y has that shape too, or (n, k) if the outcomes have k columns.
    """

    def __call__(self, z: Array, y: Array, /) -> Array: ...


FunctionalLike: TypeAlias = IdentificationFunction | str


@runtime_checkable
class HasPieces(Protocol):
    """V is piecewise linear in z, which makes curves, losses and dominance exact."""

    def pieces(self, y: Array, /) -> Pieces: ...


@runtime_checkable
class HasRightLimit(Protocol):
    def right_limit(self, z: Array, y: Array, /) -> Array:
        """V(z+, y)."""


@runtime_checkable
class HasRoot(Protocol):
    def root(self, y: Array, /) -> Array:
        """The z at which V(z, y) changes sign: each outcome's own best prediction."""


@runtime_checkable
class HasValueRange(Protocol):
    def value_range(self, z: Array, /) -> tuple[PerRow, PerRow]:
        """The least and the greatest value of V(z, y) over all outcomes y. They may be infinite."""


@runtime_checkable
class HasSlope(Protocol):
    def slope(self, z: Array, y: Array, /) -> Array:
        """∂V/∂z away from jumps."""


@runtime_checkable
class HasDefaultMeasure(Protocol):
    @property
    def default_measure(self) -> Measure: ...


@runtime_checkable
class HasClosedFormLoss(Protocol):
    def closed_form_loss(self, z: Array, y: Array, measure: Measure, /) -> Array | None:
        """∫ S_η(z, y) dH(η), or None for a measure without one. Sums arrive term by term."""


@runtime_checkable
class HasTotalLoss(Protocol):
    def total_loss(self, z: Array, y: Array, weights: Array | None, measure: Measure, /) -> float:
        """Σ w·L(z, y) for one column of outcomes, which lets `score` skip its checks.

        It gets the user's own arrays, and must not change them. It must give NaN or infinity for
        a measure without a formula, and if any z or y is not finite or outside the loss's domain,
        also in a row of weight zero. The usual checks and formulas then take over.
        """


@runtime_checkable
class HasOutcomeColumns(Protocol):
    @property
    def outcome_columns(self) -> int:
        """The k of outcomes with shape (n, k). Others are refused."""


@runtime_checkable
class HasProviso(Protocol):
    @property
    def proviso(self) -> str:
        """What must hold for V to identify the functional, as a clause that results repeat."""


@runtime_checkable
class HasDomain(Protocol):
    """A functional or a measure that admits only some predictions."""

    @property
    def domain(self) -> Interval: ...


def domain_of(owner: object) -> Interval:
    domain = getattr(owner, "domain", REAL_LINE)
    if not isinstance(domain, Interval):
        raise InputError(f"A domain must be a tcal.Interval, but {name_of(owner)} has {domain!r}.")
    return domain


def proviso_of(functional: object) -> str:
    return getattr(functional, "proviso", "")


def name_of(functional: object) -> str:
    name: str = getattr(functional, "__name__", None) or repr(functional)
    return name
