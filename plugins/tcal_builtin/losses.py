"""Named losses for the mean, scaled as in scikit-learn."""

import attrs
import numpy as np

from tcal import Array, BaseMeasure, Interval, Lebesgue, Loss, Power
from tcal_builtin.functionals import Mean

_RECIPROCAL = Power(1)


@attrs.frozen
class LogOdds(BaseMeasure):
    """Density 1/(η(1 − η)) = 1/η + 1/(1 − η) on [0, 1], which gives the log loss."""

    domain = Interval(0, 1)

    def density(self, eta: Array, /) -> Array:
        with np.errstate(divide="ignore"):
            return np.where(self.domain.excludes(eta), 0, 1 / np.abs(eta * (1 - eta)))

    def mass(self, a: Array, b: Array, /) -> Array:
        return _RECIPROCAL.mass(a, b) - _RECIPROCAL.mass(1 - a, 1 - b)

    def moment(self, a: Array, b: Array, /) -> Array:
        if not np.count_nonzero((a != 0) & (a != 1)):  # binary outcomes need no general formula
            return _log_loss(a, b)
        return _RECIPROCAL.moment(a, b) + _RECIPROCAL.moment(1 - a, 1 - b)


@np.errstate(divide="ignore")
def _log_loss(y: Array, z: Array) -> Array:
    negated = y - 1.0
    return 0.0 - np.log(y * z - negated) - np.log1p(negated * z)


def tweedie(power: float) -> Loss:
    """The Tweedie deviance: squared error at power 0, Poisson at 1 and Gamma at 2."""
    return Loss(Mean(), 2 * (Lebesgue() if power == 0 else Power(power)))


def squared() -> Loss:
    return tweedie(0)


def poisson() -> Loss:
    return tweedie(1)


def gamma() -> Loss:
    return tweedie(2)


def log() -> Loss:
    """−y·log z − (1 − y)·log(1 − z), less its value at z = y."""
    return Loss(Mean(), LogOdds())
