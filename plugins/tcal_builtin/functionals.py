"""The built-in functionals."""

from abc import abstractmethod
from collections.abc import Callable

import attrs
import numpy as np

from tcal import (
    Array,
    InputError,
    Interval,
    Lebesgue,
    Measure,
    Pieces,
    PiecewiseLinearFunctional,
    as_number,
    round_level,
)

_TWICE_LEBESGUE = 2 * Lebesgue()


class _ResidualLoss:
    """A functional whose loss under Lebesgue measure is a known function of z − y."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        """A subclass with a formula of its own does not inherit the total of another."""
        super().__init_subclass__()
        if "closed_form_loss" in vars(cls) and "total_loss" not in vars(cls):
            cls.total_loss = None  # type: ignore[assignment, method-assign]

    @abstractmethod
    def _loss(self, residual: Array) -> Array:
        """It may overwrite its argument."""

    def closed_form_loss(self, z: Array, y: Array, measure: Measure, /) -> Array | None:
        return self._loss(z - y) if isinstance(measure, Lebesgue) else None

    def total_loss(self, z: Array, y: Array, weights: Array | None, measure: Measure, /) -> float:
        # Each of these losses grows without bound, so it keeps a residual that is not finite.
        return _total(self._loss(z - y), weights) if isinstance(measure, Lebesgue) else np.nan


def _total(losses: Array, weights: Array | None) -> float:
    return float(np.add.reduce(losses) if weights is None else losses.dot(weights))


def _level(level: float) -> float:
    as_number("level", level, 0, 1)
    return round_level(level)


@attrs.frozen
class Mean(_ResidualLoss, PiecewiseLinearFunctional):
    """V = z − y. The default loss is the squared error."""

    default_measure = _TWICE_LEBESGUE

    def pieces(self, y: Array, /) -> Pieces:
        return Pieces(anchor=y, values=[0.0], slopes=[1.0])

    def _loss(self, residual: Array) -> Array:
        residual *= residual
        residual *= 0.5
        return residual

    def total_loss(self, z: Array, y: Array, weights: Array | None, measure: Measure, /) -> float:
        if isinstance(measure, Lebesgue):
            residual = z - y
            if weights is None:
                return 0.5 * float(residual.dot(residual))
            return 0.5 * float(np.square(residual, out=residual).dot(weights))
        moment, domain = getattr(measure, "moment", None), getattr(measure, "domain", None)
        if moment is None or domain is None or measure.atoms or not _scorable(z, y, domain):
            return np.nan
        return _total(moment(y, z), weights)


def _scorable(z: Array, y: Array, domain: Interval) -> bool:
    """With z off the edge, an outcome on it that the loss does not admit scores infinity."""
    low, high = np.minimum.reduce, np.maximum.reduce
    inside = domain.lower < low(z) and high(z) < domain.upper
    return bool(inside and -np.inf < low(y) >= domain.lower and np.inf > high(y) <= domain.upper)


@attrs.frozen
class Quantile(_ResidualLoss, PiecewiseLinearFunctional):
    """V = 1{y < z} − level. The default loss is the pinball loss, V·(z − y)."""

    level: float = attrs.field(converter=_level)

    def pieces(self, y: Array, /) -> Pieces:
        return Pieces(anchor=y, knots=[y], values=[-self.level, 1 - self.level], slopes=[0.0, 0.0])

    def value_range(self, z: Array, /) -> tuple[float, float]:
        return -self.level, 1 - self.level

    def _loss(self, residual: Array) -> Array:
        below = -self.level * residual
        residual *= 1 - self.level
        return np.maximum(below, residual, out=residual)


@attrs.frozen
class Expectile(_ResidualLoss, PiecewiseLinearFunctional):
    """V = |1{y < z} − level|·(z − y). The default loss is V·(z − y)."""

    level: float = attrs.field(converter=_level)
    default_measure = _TWICE_LEBESGUE

    def pieces(self, y: Array, /) -> Pieces:
        return Pieces(anchor=y, knots=[y], values=[0.0, 0.0], slopes=[self.level, 1 - self.level])

    def _loss(self, residual: Array) -> Array:
        pinball = np.maximum(-self.level * residual, (1 - self.level) * residual)
        return 0.5 * pinball * np.abs(residual)


@attrs.frozen
class Huber(_ResidualLoss, PiecewiseLinearFunctional):
    """V = z − y, clipped to [−delta, upper or delta]. The default loss is r²/2, then linear."""

    delta: float
    upper: float | None = None

    def __attrs_post_init__(self) -> None:
        as_number("delta", self.delta, 0)
        as_number("upper", self._cap, 0)

    @property
    def _cap(self) -> float:
        return self.delta if self.upper is None else self.upper

    def pieces(self, y: Array, /) -> Pieces:
        return Pieces(
            anchor=y,
            knots=[y - self.delta, y + self._cap],
            values=[-self.delta, 0.0, self._cap],
            slopes=[0.0, 1.0, 0.0],
        )

    def value_range(self, z: Array, /) -> tuple[float, float]:
        return -self.delta, self._cap

    def _loss(self, residual: Array) -> Array:
        clipped = np.clip(residual, -self.delta, self._cap)
        return clipped * (residual - 0.5 * clipped)


@attrs.frozen
class Lp(_ResidualLoss):
    """V = sign(z − y)·|z − y|^(p − 1), for p > 1. The default loss is |z − y|^p / p."""

    p: float

    def __attrs_post_init__(self) -> None:
        as_number("p", self.p, 1)

    def __call__(self, z: Array, y: Array, /) -> Array:
        residual: Array = np.subtract(z, y, dtype=float)
        return np.copysign(np.abs(residual) ** (self.p - 1), residual)

    def right_limit(self, z: Array, y: Array, /) -> Array:
        return self(z, y)

    def slope(self, z: Array, y: Array, /) -> Array:
        with np.errstate(divide="ignore"):
            return (self.p - 1) * np.abs(z - y) ** (self.p - 2)

    def _loss(self, residual: Array) -> Array:
        return np.abs(residual) ** self.p / self.p


@attrs.frozen
class LogCosh(_ResidualLoss):
    """V = tanh((z − y)/scale). The default loss is scale·log cosh((z − y)/scale)."""

    scale: float

    def __attrs_post_init__(self) -> None:
        as_number("scale", self.scale, 0)

    def __call__(self, z: Array, y: Array, /) -> Array:
        residual: Array = np.subtract(z, y, dtype=float)
        return np.tanh(residual / self.scale)

    def right_limit(self, z: Array, y: Array, /) -> Array:
        return self(z, y)

    def slope(self, z: Array, y: Array, /) -> Array:
        decay = np.exp(-2 * np.abs(z - y) / self.scale)
        slope: Array = 4 * decay / (1 + decay) ** 2 / self.scale
        return slope

    def value_range(self, z: Array, /) -> tuple[float, float]:
        return -1.0, 1.0

    def _loss(self, residual: Array) -> Array:
        size: Array = np.abs(residual) / self.scale
        # The sinh keeps the digits of small residuals. Past 20, log cosh is linear to rounding.
        curved = np.minimum(size, 20)
        size -= curved
        size += np.log1p(2 * np.sinh(curved / 2) ** 2)
        return self.scale * size


@attrs.frozen
class Ratio(PiecewiseLinearFunctional):
    """E[p(Y)]/E[q(Y)] for q ≥ 0: V = z·q(y) − p(y). The default loss is 2∫ S dη."""

    p: Callable[[Array], Array]
    q: Callable[[Array], Array]
    default_measure = _TWICE_LEBESGUE

    def pieces(self, y: Array, /) -> Pieces:
        p, q = _finite("p(y)", self.p, y), _finite("q(y)", self.q, y)
        if (q < 0).any():
            raise InputError(f"q(y) must not be negative, but is at y = {y[q < 0][0]:g}.")
        return _quotient(p, q)


@attrs.frozen
class RatioOfMeans(PiecewiseLinearFunctional):
    """E[N]/E[D] for outcomes (N, D) with D ≥ 0: V = z·D − N.

    The default loss is D·(z − N/D)², and −2N·z where D = 0.
    """

    outcome_columns = 2
    default_measure = _TWICE_LEBESGUE

    def pieces(self, y: Array, /) -> Pieces:
        if (negative := y[:, 1] < 0).any():
            raise InputError(
                f"A ratio's denominator, the second column of y, is {y[negative, 1][0]:g} in some "
                "row. It must not be negative."
            )
        return _quotient(y[:, 0], y[:, 1])


@attrs.frozen
class Shortfall(PiecewiseLinearFunctional):
    """The mean beyond the quantile, for outcomes (y, q) with q the quantile's forecast.

    V = z − q − (y − q)₊/(1 − level), or z − q + (q − y)₊/level for a level below ½. The default
    loss is V².
    """

    level: float = attrs.field(converter=_level)
    outcome_columns = 2
    default_measure = _TWICE_LEBESGUE

    @property
    def proviso(self) -> str:
        return f"the {self.level:g}-quantile forecasts are right (or this is no shortfall)"

    def pieces(self, y: Array, /) -> Pieces:
        beyond, quantile = y[:, 0] - y[:, 1], y[:, 1]
        if self.level < 0.5:
            tail = np.minimum(beyond, 0) / self.level
        else:
            tail = np.maximum(beyond, 0) / (1 - self.level)
        return Pieces(anchor=quantile + tail, values=[0.0], slopes=[1.0])


@attrs.frozen
class Moment(PiecewiseLinearFunctional):
    """E[Yᵏ]: V = z − yᵏ. The default loss is the squared error."""

    k: float
    default_measure = _TWICE_LEBESGUE

    def __attrs_post_init__(self) -> None:
        as_number("k", self.k)

    def pieces(self, y: Array, /) -> Pieces:
        power = _finite(f"y^{self.k:g}", lambda y: y**self.k, y)
        return Pieces(anchor=power, values=[0.0], slopes=[1.0])


@attrs.frozen
class Exceedance(PiecewiseLinearFunctional):
    """P(Y > c): V = z − 1{y > c}. The default loss is the squared error, or Brier score."""

    c: float
    default_measure = _TWICE_LEBESGUE

    def __attrs_post_init__(self) -> None:
        as_number("c", self.c)

    def value_range(self, z: Array, /) -> tuple[Array, Array]:
        return z - 1, z

    def pieces(self, y: Array, /) -> Pieces:
        return Pieces(anchor=(y > self.c).astype(float), values=[0.0], slopes=[1.0])


def _quotient(p: Array, q: Array) -> Pieces:
    root = np.divide(p, q, out=np.zeros(p.shape), where=q > 0)
    return Pieces(anchor=root, values=[0.0 if q.all() else np.where(q > 0, 0, -p)], slopes=[q])


def _finite(name: str, function: Callable[[Array], Array], y: Array) -> Array:
    with np.errstate(all="ignore"):
        values = np.broadcast_to(np.asarray(function(y), dtype=float), y.shape)
    if not np.isfinite(values).all():
        raise InputError(
            f"{name} must be finite, but is not at y = {y[~np.isfinite(values)][0]:g}."
        )
    return values
