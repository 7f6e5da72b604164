"""Estimates with intervals, and the inference for a weighted mean that they rest on."""

from collections.abc import Sequence

import attrs
import numpy as np

from tcal.calibration._skew import reach, skew_size, unit_skew_size
from tcal.core._input import Rows
from tcal.core._table import Table, Tabular
from tcal.core._types import Array, InputError

OUT_OF_SAMPLE = "the predictions were made without these outcomes"


@attrs.frozen(eq=False, repr=False)
class Estimate(Tabular):
    """A number with its approximate `interval` at the level `confidence`. `float()` reads it."""

    name: str
    value: float
    interval: tuple[float, float]
    confidence: float
    assumptions: str

    def __float__(self) -> float:
        return self.value

    def table(self) -> Table:
        return table_of([self])


def table_of(estimates: Sequence[Estimate]) -> Table:
    first = estimates[0]
    columns: dict[str, Sequence[object]] = {
        "quantity": [each.name for each in estimates],
        "estimate": [each.value for each in estimates],
        "lower": [each.interval[0] for each in estimates],
        "upper": [each.interval[1] for each in estimates],
    }
    note = f"Approximate {percent(first.confidence)} limits, assuming that {first.assumptions}."
    return Table(columns, notes=[note])


def out_of_sample(rows: Rows) -> str:
    return f"{rows.dependence.description}, and {OUT_OF_SAMPLE}"


def percent(confidence: float) -> str:
    return f"{100 * confidence:g}%"


@attrs.frozen
class SampleMean:
    """A weighted mean whose variance, were the truth δ higher, is error²·(1 + (skew·δ/error)⁺)."""

    value: float
    error: float
    skew: float
    freedom: float

    @classmethod
    def of(cls, rows: Rows, values: Array) -> "SampleMean":
        mean, freedom = rows.mean(values), rows.dependence.degrees_of_freedom
        if freedom <= 0:
            return cls(mean, np.inf, 0.0, 1.0)
        centred = values - mean
        if not (unit := float(max(centred.max(), -centred.min()))):
            return cls(mean, 0.0, 0.0, freedom)
        centred /= unit
        scores = rows.weighted(centred)
        units = rows.dependence.gather(scores)
        spread = float(np.sqrt(units @ units))
        size = max(skew_size(scores, rows.weights), unit_skew_size(units, rows.dependence), key=abs)
        error = unit * spread / rows.total_weight * (len(rows) / (len(rows) - 1)) ** 0.5
        return cls(mean, error, size / spread if spread else 0.0, freedom)

    def interval(self, confidence: float) -> tuple[float, float]:
        critical = float(critical_value(confidence, self.freedom))
        below, above = reach(critical, 1.0, np.array([-self.skew, self.skew])) * self.error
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
        t = self.statistic
        if self.skew:
            t /= np.sqrt(1 + max(-self.skew * t, 0))
        return float(stdtr(self.freedom, t)), float(stdtr(self.freedom, -t))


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
