"""The measure H that mixes elementary losses, its optional capabilities and its arithmetic."""

from collections.abc import Sequence
from numbers import Real
from typing import Protocol, runtime_checkable

import attrs
import numpy as np

from tcal.core._types import REAL_LINE, Array, InputError, Interval


@runtime_checkable
class Measure(Protocol):
    """A positive measure on thresholds: a density and atoms.

    >>> import numpy as np, tcal
    >>> class AtOneHalf:
    ...     atoms = [(0.5, 2.0)]
    ...
    ...     def density(self, eta):
    ...         return np.zeros_like(eta)
    >>> tcal.score([0, 1], [0.2, 0.4], tcal.Loss("mean", AtOneHalf()))  # the zero-one loss
    0.5
    """

    def density(self, eta: Array, /) -> Array:
        """The density at each threshold in `eta`, which is not negative."""

    @property
    def atoms(self) -> Sequence[tuple[float, float]]:
        """Pairs of a threshold and its mass."""


@runtime_checkable
class HasIntegrals(Protocol):
    """Integrals of the density h, which make piecewise-linear losses exact.

    Both run from a to b, and b may be the smaller. Taking the moment about a keeps its digits
    when a and b are large and close.

    >>> import numpy as np, tcal
    >>> tcal.Uniform(0, 2).mass(np.array([1.0]), np.array([5.0]))
    array([1.])
    """

    def mass(self, a: Array, b: Array, /) -> Array:
        """∫ₐᵇ h(η) dη."""

    def moment(self, a: Array, b: Array, /) -> Array:
        """∫ₐᵇ (η − a)·h(η) dη."""


@runtime_checkable
class HasSupport(Protocol):
    """A measure that knows where its density is zero.

    >>> import tcal
    >>> tcal.Uniform(1, 2).support.upper
    2
    """

    @property
    def support(self) -> Interval | None:
        """An interval outside which the density is zero, or None if it is zero everywhere."""


class BaseMeasure:
    """A base class that gives a measure sums, positive multiples and, by default, no atoms."""

    __slots__ = ()
    __array_ufunc__ = None  # so that a NumPy number times a measure reaches __rmul__

    def density(self, eta: Array, /) -> Array:
        return np.zeros(np.shape(eta))

    @property
    def atoms(self) -> Sequence[tuple[float, float]]:
        return ()

    def __add__(self, other: Measure) -> "Mixture":
        if not isinstance(other, Measure):
            return NotImplemented
        return Mixture(terms_of(self) + terms_of(other))

    def __radd__(self, other: Measure | int) -> "Mixture":
        return self * 1 if isinstance(other, int) and other == 0 else self + other  # type: ignore[operator]

    def __mul__(self, factor: float) -> "Mixture":
        if not isinstance(factor, Real) or not 0 < factor < np.inf:
            raise InputError(f"A measure's factor must be a positive number, but is {factor!r}.")
        return Mixture(tuple((float(factor) * scale, term) for scale, term in terms_of(self)))

    __rmul__ = __mul__


@attrs.frozen(repr=False)
class Mixture(BaseMeasure):
    """A sum of positive multiples of measures."""

    terms: tuple[tuple[float, Measure], ...]

    def density(self, eta: Array, /) -> Array:
        first, *others = (scale * term.density(eta) for scale, term in self.terms)
        return sum(others, first)

    @property
    def atoms(self) -> Sequence[tuple[float, float]]:
        return [(eta, scale * mass) for scale, term in self.terms for eta, mass in term.atoms]

    @property
    def domain(self) -> Interval:
        domain = REAL_LINE
        for _, term in self.terms:
            if own := getattr(term, "domain", None):
                domain &= own
        return domain

    def __repr__(self) -> str:
        return " + ".join(f"{scale:g} * {term!r}" for scale, term in self.terms)


@attrs.frozen
class Lebesgue(BaseMeasure):
    """Density 1 on the real line: every threshold counts alike."""

    def density(self, eta: Array, /) -> Array:
        return np.ones(np.shape(eta))

    def mass(self, a: Array, b: Array, /) -> Array:
        return b - a

    def moment(self, a: Array, b: Array, /) -> Array:
        return 0.5 * (b - a) ** 2


def terms_of(measure: Measure) -> tuple[tuple[float, Measure], ...]:
    return measure.terms if isinstance(measure, Mixture) else ((1.0, measure),)


def support_of(measure: Measure) -> Interval | None:
    support: Interval | None = getattr(measure, "support", REAL_LINE)
    return support


def constant_density(measure: Measure) -> float | None:
    """c if the measure is c times Lebesgue measure, under which every loss is convex."""
    terms = terms_of(measure)
    if all(isinstance(term, Lebesgue) for _, term in terms):
        return sum(scale for scale, _ in terms)
    return None
