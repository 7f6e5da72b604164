"""A number with an interval."""

from collections.abc import Sequence

import attrs

from tcal._results._table import Table, Tabular
from tcal._results._wording import percent


@attrs.frozen(eq=False, repr=False)
class Estimate(Tabular):
    """A number with its approximate `interval` at the level `confidence`. `float()` reads it."""

    name: str
    value: float
    interval: tuple[float, float]
    confidence: float
    assumptions: str
    why_no_errors: str | None = None
    """Why the interval is unbounded, if the error cannot be estimated."""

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
    reasons = [f"No limits: {first.why_no_errors}."] * bool(first.why_no_errors)
    return Table(columns, notes=[note, *reasons])
