"""Measures that say which thresholds a loss cares about."""

from collections.abc import Callable, Sequence
from math import factorial
from numbers import Real

import attrs
import numpy as np

from tcal._numerics import require_density
from tcal.core import REAL_LINE, Array, BaseMeasure, InputError, Interval, as_number


@attrs.frozen
class PointMass(BaseMeasure):
    """Mass 1 at one threshold, which gives the elementary loss S_η."""

    eta: float
    support = None

    def __attrs_post_init__(self) -> None:
        as_number("eta", self.eta)

    @property
    def atoms(self) -> Sequence[tuple[float, float]]:
        return ((float(self.eta), 1.0),)


@attrs.frozen
class Uniform(BaseMeasure):
    """Density 1 between a and b. Either end may be infinite."""

    a: float
    b: float

    def __attrs_post_init__(self) -> None:
        if not (isinstance(self.a, Real) and isinstance(self.b, Real) and self.a < self.b):
            raise InputError(f"Uniform needs a < b, but got a = {self.a!r} and b = {self.b!r}.")

    @property
    def support(self) -> Interval:
        return Interval(self.a, self.b)

    def density(self, eta: Array, /) -> Array:
        return np.asarray((eta >= self.a) & (eta <= self.b), dtype=float)

    def mass(self, a: Array, b: Array, /) -> Array:
        return np.clip(b, self.a, self.b) - np.clip(a, self.a, self.b)

    def moment(self, a: Array, b: Array, /) -> Array:
        mass = self.mass(a, b)
        return mass * (np.clip(a, self.a, self.b) - a + mass / 2)


@attrs.frozen
class Power(BaseMeasure):
    """Density η^−p on η ≥ 0. With the mean it gives half the Tweedie deviance."""

    p: float
    domain = Interval(0, np.inf)

    def __attrs_post_init__(self) -> None:
        as_number("p", self.p)

    def density(self, eta: Array, /) -> Array:
        with np.errstate(divide="ignore", over="ignore"):
            return np.where(eta < 0, 0.0, np.abs(eta) ** -float(self.p))

    def mass(self, a: Array, b: Array, /) -> Array:
        k = 1.0 - self.p
        low, high = np.minimum(a, b), np.maximum(a, b)
        with np.errstate(all="ignore"):
            growth = np.log1p((high - low) / low)
            size = high**k * -_expm1_over(k, -growth) if k > 0 else low**k * _expm1_over(k, growth)
        return np.where(a == b, 0.0, np.copysign(size, b - a))

    @np.errstate(all="ignore")
    def moment(self, a: Array, b: Array, /) -> Array:
        k = 2.0 - self.p
        if k == 1:
            moment: Array = b - a - a * np.log(b / (a + (a == 0.0)))
            (close,) = (moment < 1e-6 * a).nonzero()
        else:
            growth = np.log(b / a)
            moment = a**k * (_expm1_over(k, growth) - _expm1_over(k - 1, growth))
            (close,) = (np.abs(growth) < 0.01 / max(abs(k), 1)).nonzero()
        if len(close):
            moment[close] = _close_moment(k, a[close], b[close])
        if len(lost := (~(moment < np.inf)).nonzero()[0]):
            # One end is zero, or as good as zero beside the other.
            a, b = a[lost], b[lost]
            from_zero = b**k / k if k > 0 else np.inf
            moment[lost] = np.where(a == b, 0, np.where(a < b, from_zero, np.inf))
        return moment


def _close_moment(k: float, a: Array, b: Array) -> Array:
    """The series in log(b/a), for where the closed form cancels."""
    growth = np.log1p((b - a) / a)
    series = growth * 0.0
    for n in range(8, 1, -1):
        series = (series + (k ** (n - 1) - (k - 1) ** (n - 1)) / factorial(n)) * growth
    moment: Array = a**k * growth * series
    return moment


@attrs.frozen
class Density(BaseMeasure):
    """Any non-negative density, as an elementwise function. Losses come from quadrature.

    Give a `domain` if the function is defined only on an interval.
    """

    function: Callable[[Array], Array]
    domain: Interval = REAL_LINE

    def __attrs_post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"Density needs a function of η, but got {self.function!r}.")

    def density(self, eta: Array, /) -> Array:
        with np.errstate(all="ignore"):
            values = np.broadcast_to(np.asarray(self.function(eta), dtype=float), np.shape(eta))
        if self.domain != REAL_LINE:
            values = np.where(self.domain.excludes(eta), 0.0, values)
        require_density(eta, values)
        return values


def _expm1_over(k: float, growth: Array) -> Array:
    return growth if k == 0 else np.expm1(k * growth) / k
