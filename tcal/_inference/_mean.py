"""Estimates with intervals, and the inference for a weighted mean that they rest on."""

import attrs
import numpy as np

from tcal._data import Rows
from tcal._inference._dependence import dependence_of
from tcal._inference._skew import skew_size, unit_skew_size
from tcal._numerics import ratio
from tcal.core import Array, Indices, InputError, PerRow

OUT_OF_SAMPLE = "the predictions were made without these outcomes"
NO_FREEDOM = 1e-9
"""Degrees of freedom that rounding alone can leave, where one row has all the weight."""


def out_of_sample(rows: Rows) -> str:
    return f"{rows.dependence.description}, and {OUT_OF_SAMPLE}"


@attrs.frozen
class SampleMean:
    """A weighted mean whose variance, were the truth δ higher, is error² + (growth·δ)⁺."""

    value: float
    error: float
    growth: float
    freedom: float

    @classmethod
    def of(cls, rows: Rows, values: Array, known_skew: float = 0.0) -> "SampleMean":
        """`known_skew` is a `skew_size` that holds whether or not the sample shows it."""
        dependence = dependence_of(rows, values)
        mean, freedom = rows.mean(values), dependence.degrees_of_freedom
        if (weights := rows.weights) is not None:
            freedom = min(freedom, rows.total_weight**2 / float(weights @ weights) - 1)
        if freedom <= NO_FREEDOM:
            return cls(mean, np.inf, 0.0, 1.0)
        freedom = max(freedom, 1.0)
        if not (unit := float(max(values.max() - mean, mean - values.min()))):
            return cls(mean, 0.0, known_skew / rows.total_weight, freedom)
        scores = values - mean
        scores /= unit
        if weights is not None:
            scores *= jackknife_weights(weights, rows.total_weight, len(rows))
        units = dependence.gather(scores)
        spread = float(np.sqrt(dependence.covariance(scores)))
        size = max(skew_size(scores, rows.weights), unit_skew_size(units, dependence), key=abs)
        error = unit * spread / rows.total_weight * (len(rows) / (len(rows) - 1)) ** 0.5
        return cls(mean, error, max(size * unit, known_skew, key=abs) / rows.total_weight, freedom)

    def interval(self, confidence: float) -> tuple[float, float]:
        critical = float(critical_value(confidence, self.freedom))
        half = critical**2 * np.maximum([-self.growth, self.growth], 0) / 2
        below, above = half + np.hypot(half, critical * self.error)  # `reach`, free of overflow
        return self.value - float(below), self.value + float(above)

    @property
    def statistic(self) -> float:
        """The mean over its standard error."""
        if not self.error:
            return float(np.copysign(np.inf, self.value)) if self.value else 0.0
        return self.value / self.error

    @property
    def tails(self) -> tuple[float, float]:
        """The p-values of a zero mean against a negative one, and against a positive one."""
        from scipy.special import stdtr

        if not self.error and not self.value:
            return 1.0, 1.0
        added = max(-self.growth * np.sign(self.value), 0) ** 0.5 * abs(self.value) ** 0.5
        t = attrs.evolve(self, error=float(np.hypot(self.error, added))).statistic
        return float(stdtr(self.freedom, t)), float(stdtr(self.freedom, -t))


def jackknife_weights(weights: Array, total: PerRow, count: int | Indices) -> Array:
    """Weights for residuals. A heavy row pulls the mean towards itself, and so hides its error."""
    return ratio(weights * (1 - 1 / count), 1 - weights / total)


def critical_value(confidence: float, freedom: Array | float) -> Array:
    """The two-sided quantile of Student's t."""
    from scipy.special import stdtrit

    return np.asarray(stdtrit(freedom, (1 + confidence) / 2))


def finite_losses(name: str, losses: Array, rows: Rows) -> Array:
    if not (finite := np.isfinite(losses)).all():
        raise InputError(
            f"{name} has an infinite loss in row {rows.position(~finite)}, so its mean loss has no "
            "standard error. Choose a bounded loss, or keep predictions off the domain's edge."
        )
    return losses
