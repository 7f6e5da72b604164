"""What a plugin supplies as a loss."""

from typing import Protocol, runtime_checkable

from tcal.core._functional import IdentificationFunction
from tcal.core._measure import Measure
from tcal.core._types import Interval


@runtime_checkable
class LossParts(Protocol):
    """A functional and a measure on its thresholds, as a `tcal.Loss` holds them."""

    @property
    def functional(self) -> IdentificationFunction: ...

    @property
    def measure(self) -> Measure: ...

    @property
    def domain(self) -> Interval:
        """The predictions that both admit."""
