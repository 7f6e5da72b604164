"""How an estimate with an interval prints."""

from collections.abc import Sequence
from typing import Protocol

from tcal._results import percent

INDEPENDENT_ROWS = "Rows are taken to be independent and unweighted."
ASSUMPTIONS = "rows are independent"
TREATMENT_ASSUMPTIONS = f"{ASSUMPTIONS}, and X holds all that affects both treatment and outcome"


class _Estimate(Protocol):
    @property
    def estimate(self) -> float: ...
    @property
    def interval(self) -> tuple[float, float]: ...
    @property
    def confidence(self) -> float: ...


def summary(name: str, result: _Estimate, notes: Sequence[str]) -> str:
    lower, upper = result.interval
    interval = f"{percent(result.confidence)} interval [{lower:.4g}, {upper:.4g}]"
    return "\n".join([f"{name}: {result.estimate:.4g}, {interval}", *notes])
