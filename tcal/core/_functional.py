"""The identification function, its optional capabilities, and their fallbacks."""

from typing import Protocol, TypeAlias, runtime_checkable

import attrs
import numpy as np

from tcal.core._capability import has
from tcal.core._measure import Measure
from tcal.core._pieces import Pieces
from tcal.core._types import REAL_LINE, Array, Indices, InputError, Interval, PerRow


class IdentificationFunction(Protocol):
    """V(z, y): elementwise on float arrays, increasing and left-continuous in z."""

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
class HasDomain(Protocol):
    """A functional or a measure that admits only some predictions."""

    @property
    def domain(self) -> Interval: ...


def domain_of(owner: object) -> Interval:
    domain = getattr(owner, "domain", REAL_LINE)
    if not isinstance(domain, Interval):
        raise InputError(f"A domain must be a tcal.Interval, but {name_of(owner)} has {domain!r}.")
    return domain


def name_of(functional: object) -> str:
    name: str = getattr(functional, "__name__", None) or repr(functional)
    return name


def identify(functional: IdentificationFunction, z: PerRow, y: Array) -> Array:
    """V(z, y), checked. V always receives two read-only vectors of one length."""
    values = call_unchecked(functional, z, y)
    if np.isnan(values).any() and (domain := domain_of(functional)) is not REAL_LINE:
        # On the domain's edge, as for 1 − y/z at zero, V stands for its limit from inside.
        inner = np.nextafter([domain.lower, domain.upper], [domain.upper, domain.lower])
        values = np.where(
            np.isnan(values), call_unchecked(functional, np.clip(z, *inner), y), values
        )
    if np.isnan(values).any():
        where = np.unravel_index(np.argmax(np.isnan(values)), values.shape)
        bad_z, bad_y = (np.broadcast_to(each, values.shape)[where] for each in (z, y))
        raise InputError(
            f"The functional {name_of(functional)} gives NaN at z = {bad_z:g}, y = {bad_y:g}. "
            "Check the outcomes, or give it a `domain` if it admits only some predictions."
        )
    return values


def identify_right(functional: IdentificationFunction, z: PerRow, y: Array) -> Array:
    """V(z+, y): the declared right limit, or else V at the next float."""
    if has(functional, HasRightLimit):
        return identify(functional.right_limit, z, y)
    return identify(functional, np.nextafter(z, np.inf), y)


def call_unchecked(functional: IdentificationFunction, z: PerRow, y: Array) -> Array:
    shape = np.broadcast(z, y).shape
    arguments = [_flat_and_read_only(each, shape) for each in (z, y)]
    # Searches probe far from the data, where an overflow to ±∞ still has the right sign.
    with np.errstate(all="ignore"):
        values = np.asarray(functional(*arguments), dtype=np.float64)
    if values.shape != arguments[0].shape:
        raise InputError(
            f"The functional {name_of(functional)} must work elementwise, but gave shape "
            f"{values.shape} for arguments of shape {arguments[0].shape}."
        )
    return values.reshape(shape)


def _flat_and_read_only(values: PerRow, shape: tuple[int, ...]) -> Array:
    fits = isinstance(values, np.ndarray) and values.shape == shape
    flat = (np.asarray(values) if fits else np.full(shape, values, dtype=float)).reshape(-1)
    flat.flags.writeable = False
    return flat


@attrs.frozen(eq=False)
class Opaque:
    """z ↦ V(offset + z, y) for a V without pieces, with the row operations of `Pieces`."""

    functional: IdentificationFunction
    y: Array
    offset: Array | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def anchor(self) -> Array:
        """A guess at each row's root, which is right for a location functional."""
        return self.y if self.offset is None else self.y - self.offset

    def at(self, z: PerRow, *, right: bool = False) -> Array:
        z = z if self.offset is None else self.offset + z
        return (identify_right if right else identify)(self.functional, z, self.y)

    def take(self, rows: Indices | slice) -> "Opaque":
        offset = None if self.offset is None else self.offset[rows]
        return Opaque(self.functional, self.y[rows], offset)

    def shifted(self, offset: Array) -> "Opaque":
        return Opaque(self.functional, self.y, offset)


BoundV: TypeAlias = Pieces | Opaque
"""V with its outcomes filled in: one increasing function of z a row."""


def bind(functional: IdentificationFunction, y: Array) -> BoundV:
    return functional.pieces(y) if has(functional, HasPieces) else Opaque(functional, y)


def elementary_losses(bound: BoundV, z: Array, threshold: PerRow) -> Array:
    """S_η(z, y) = max(V(η, y), 0) if η ≤ z, and max(−V(η, y), 0) otherwise."""
    sign = (threshold <= z) * 2.0 - 1.0
    return np.maximum(sign * bound.at(threshold), 0.0)
