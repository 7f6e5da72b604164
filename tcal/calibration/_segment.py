"""A set of rows where the predictions are wrong: its rule, and the size of its error."""

from typing import Any

import attrs
import numpy as np

from tcal._data import as_column, paired
from tcal._results import counted, p_is, rounded
from tcal.calibration._failures import Direction
from tcal.calibration._features import features_in
from tcal.calibration._rules import Condition
from tcal.core import InputError, Mask


@attrs.frozen(repr=False)
class Segment:
    """The `rows` that meet all `conditions` have predictions that are `direction`.

    `pvalue` allows for the search. `predicted` is the segment's mean prediction, and `observed` is
    what that mean would be if each prediction were right; for the mean it is the mean outcome.
    `interval` holds its limits. These are measured on the rows that chose the segment, so a weak
    finding will tend to show less on new data.
    """

    conditions: tuple[Condition, ...]
    direction: Direction
    pvalue: float
    rows: int
    predicted: float
    observed: float
    interval: tuple[float, float]
    confidence: float
    _relative: bool
    _prediction: str
    """The name by which the conditions know z."""

    @property
    def rule(self) -> str:
        return " and ".join(map(str, self.conditions)) or "all rows"

    @property
    def error(self) -> float:
        """What to take from each prediction, in units of y, to bring the mean of V to zero."""
        return self.predicted - self.observed

    @property
    def ratio(self) -> float | None:
        """Actual over expected, for the mean of outcomes that are not negative."""
        return self.observed / self.predicted if self._relative and self.predicted else None

    @property
    def ratio_interval(self) -> tuple[float, float] | None:
        low, high = self.interval
        return None if self.ratio is None else (low / self.predicted, high / self.predicted)

    def contains(self, X: Any, z: Any = None) -> Mask:
        """Which rows meet the rule.

        Args:
            X: Features with the names that the audit saw. Others may be left out.
            z: The predictions. Only a rule that mentions them needs them.
        """
        given = paired({"X": X} if z is None else {"z": z, "X": X})
        columns = features_in(given["X"], given.get("z"))
        if z is not None:
            columns[self._prediction] = given["z"]
        if not columns:
            raise InputError("X has no columns. Pass the features or z.")
        inside = np.ones(len(as_column("X", next(iter(columns.values())))), bool)
        for condition in self.conditions:
            if (name := condition.feature) not in columns:
                lacking = "z" if name == self._prediction else f"a column {name!r} in X"
                raise InputError(f"The rule '{self.rule}' needs {lacking}.")
            column = as_column(name, columns[name])
            if len(column) != len(inside):
                raise InputError(f"X has {len(inside)} rows but {name} has {len(column)}.")
            inside &= condition.holds(column)
        return inside

    @property
    def finding(self) -> str:
        """The error in words. A percentage is of the predictions."""
        sign = 1 if self.direction == "too low" else -1
        size = -sign * self.error
        low, high = sorted(sign * (end - self.predicted) for end in self.interval)
        if not 0 < size < np.inf:
            return f"predictions {self.direction}"
        if self.ratio is None:
            words = [rounded(each) for each in (size, low, high)]
            head = f"predictions {self.direction} by {words[0]}"
        else:
            words = [_percent(each / self.predicted) for each in (size, low, high)]
            head = f"predictions {words[0]} {self.direction}"
        return f"{head} ({words[1]} to {words[2]})" if high - low < np.inf else head

    def __repr__(self) -> str:
        return f"{self.rule}: {counted(self.rows, 'row')}, {self.finding}, {p_is(self.pvalue)}"


def _percent(share: float) -> str:
    return f"{share:,.0%}" if abs(share) >= 0.095 else f"{100 * share:.2g}%"
