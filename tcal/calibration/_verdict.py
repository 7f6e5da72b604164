"""The result of a calibration test."""

from functools import cached_property
from typing import TYPE_CHECKING

import attrs
import numpy as np

from tcal._engine import SortedRows, bind
from tcal._results import NOTABLE, counted, p_is
from tcal.calibration._failures import Curve, Direction, Failure, Span, error_in
from tcal.calibration._witness import Witness, find_witness
from tcal.core import Array, IdentificationFunction, name_of
from tcal.plotting import draw_cumulative

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@attrs.frozen(eq=False, repr=False)
class CalibrationTest:
    """A small `pvalue` refutes calibration. `statistic` is on the scale of a normal score.

    The evidence is strongest that the predictions within `range` are `direction`. Both are None
    if no range leans either way, and mean little unless the p-value is small. `failures` lists
    every range that fails at the 5% level. `blind_to` holds the directions in which these rows
    could not have shown an error, so that a large p-value says nothing about them.
    """

    functional: IdentificationFunction
    statistic: float
    pvalue: float
    blind_to: tuple[Direction, ...]
    assumptions: str
    outcomes: str
    """The part of `assumptions` that says which values y can take, or nothing."""
    resolution: int | None
    """The number of bins that a Dask collection's predictions were put in, and else None."""
    _curve: Curve
    _spans: list[Span]
    _source: SortedRows | list[float]
    """The rows, or for a Dask collection the error in each span."""

    @property
    def direction(self) -> Direction | None:
        return self._spans[0].direction if self._spans else None

    @property
    def range(self) -> tuple[float, float] | None:
        return self._spans[0].range if self._spans else None

    @cached_property
    def failures(self) -> tuple[Failure, ...]:
        """In the order of the predictions."""
        if self.pvalue > NOTABLE:
            return ()
        if isinstance(self._source, SortedRows):
            errors = [_error(self.functional, self._source, span) for span in self._spans]
        else:
            errors = self._source
        return tuple(
            Failure(span.range, span.direction, error, span.stop - span.start)
            for span, error in sorted(zip(self._spans, errors, strict=True))
        )

    @cached_property
    def witness(self) -> Witness | None:
        """A threshold in `range`, and a shift of all predictions that lowers its loss.

        None if there is none, and for Dask collections, as the search needs the rows in memory.
        """
        if not self._spans or not isinstance(self._source, SortedRows):
            return None
        start, stop, _, direction = self._spans[0]
        return find_witness(self.functional, self._source, start, stop, direction == "too high")

    @property
    def rows(self) -> int:
        return int(self._curve.edges[-1])

    @property
    def shares(self) -> Array:
        """The share of rows, from zero to one, at each point of the curve that `.plot()` draws."""
        return self._curve.edges / self.rows

    @property
    def predictions(self) -> Array:
        return np.append(self._curve.lowest[0], self._curve.highest)

    @property
    def cumulative(self) -> Array:
        """Σ w·V(z, y) over the rows up to each of `predictions`, divided by the total weight."""
        return np.append(0, np.cumsum(self._curve.left))

    @property
    def cumulative_right(self) -> Array:
        """The same for V(z+, y)."""
        return np.append(0, np.cumsum(self._curve.right))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the cumulative sum of V. It stays near zero for a calibrated forecast."""
        marked = [
            (span.start / self.rows, span.stop / self.rows, span.direction)
            for span in self._spans * (self.pvalue <= NOTABLE)
        ]
        curves = (self.cumulative, self.cumulative_right)
        title = f"Calibration test: {p_is(self.pvalue)}"
        return draw_cumulative(ax, self.shares, self.predictions, curves, marked, title)

    def __repr__(self) -> str:
        lines = [
            f"Calibration test for {name_of(self.functional)}: {p_is(self.pvalue)} "
            f"(statistic {self.statistic:.3g}, {counted(self.rows, 'row')})"
        ]
        lines += [f"P{str(failure)[1:]}." for failure in self.failures]
        if self.pvalue > NOTABLE:
            lines.append(without_evidence(self.blind_to))
        elif (witness := self.witness) is not None:
            lines.append(
                f"Shifting all by {witness.shift:+.4g} lowers the elementary loss at "
                f"η = {witness.threshold:.5g} by {witness.drop:.3g} on these rows."
            )
        if self.resolution is not None:
            lines.append(f"From at most {self.resolution} bins of z, which give no witness.")
        return "\n  ".join([*lines, f"Assumes that {self.assumptions}."])


def blind_directions(blind: tuple[bool, bool]) -> tuple[Direction, ...]:
    both: tuple[Direction, Direction] = ("too low", "too high")
    return tuple(direction for direction, is_blind in zip(both, blind, strict=True) if is_blind)


def without_evidence(blind_to: tuple[Direction, ...]) -> str:
    """The sentence for a test that does not reject."""
    if len(blind_to) == 2:
        return "No verdict: these rows could not have shown an error in either direction."
    if blind_to:
        other = "too high" if blind_to == ("too low",) else "too low"
        return (
            f"No evidence that predictions are {other}. No verdict on whether they are "
            f"{blind_to[0]}: these rows could not have shown it."
        )
    return "No evidence of miscalibration at the 5% level."


def _error(functional: IdentificationFunction, rows: SortedRows, span: Span) -> float:
    part = slice(span.start, span.stop)
    weights = None if rows.weights is None else rows.weights[part]
    return error_in(bind(functional, rows.y[part]), rows.z[part], weights, span.direction)
