"""Running totals, kept at ever fewer of the older rows, from which any late stretch can be summed.

The size of an error is the shift of the predictions that brings the sum of w·V to zero. No rows
are kept, so the ledger sums V at a few shifts, in units of the typical distance of a prediction
from its outcome.
"""

from typing import Self

import attrs
import numpy as np

from tcal._engine import BoundV
from tcal._storage import Record
from tcal.core import Array, Indices
from tcal.monitoring._scores import Scores
from tcal.monitoring._window import running

_TOTALS = {
    "w": "weight",
    "w*unit": "unit",
    "(w*V)^2": "squares",
    "w*V(z-)": "left",
    "w*V(z+)": "right",
    "w if larger": "larger_weight",
    "w*V if larger": "larger_errors",
}
"""Their names in a file, and in a `Stretch`."""
_STEPS = np.array([0.125, 0.25, 0.5, 1, 2, 8])
_MARKS_A_SPACING = 8


@attrs.frozen(eq=False)
class Stretch:
    """The totals over the rows after each of `marks`. `shifted` has a row for each of `shifts`."""

    marks: Indices
    rows: Indices
    weight: Array
    unit: Array
    squares: Array
    left: Array
    right: Array
    larger_weight: Array
    larger_errors: Array
    shifts: Array
    shifted: Array


@attrs.frozen(eq=False)
class Ledger:
    """`totals` has a column for each of `marks`, the numbers of rows. The last is the present.

    `distances` holds the sum of the logarithms of the distances that are not zero, and their count.
    """

    shifts: Array
    distances: Array
    marks: Indices
    totals: Array

    @classmethod
    def fresh(cls) -> Self:
        shifts = np.concatenate([-_STEPS[::-1], _STEPS])
        totals = np.zeros((len(_TOTALS) + len(shifts), 1))
        return cls(shifts, np.zeros(2), np.zeros(1, np.intp), totals)

    def after(self, bound: BoundV, z: Array, scores: Scores, larger: Array) -> "Ledger":
        w, errors = scores.weights, scores.errors
        with np.errstate(all="ignore"):
            logs = np.log(np.abs(z - bound.anchor))
            counts = np.isfinite(logs)
            sums = running(np.add, self.distances, np.stack([np.where(counts, logs, 0), counts]))
            unit = np.exp(sums[0, 1:] / np.maximum(sums[1, 1:], 1))
            plain = [w, w * unit, errors * errors, scores.gains[0], -scores.gains[1]]
            shifted = [w * bound.at_or_nan(bound.inside(z - each * unit)) for each in self.shifts]
            entries = np.stack([*plain, w * larger, errors * larger, *shifted])
            entries[~np.isfinite(entries)] = 0
            totals = running(np.add, self.totals[:, -1], entries)
        before = int(self.marks[-1])
        marks = _marks(before + len(z))
        old = self.totals[:, np.searchsorted(self.marks, marks[marks <= before])]
        kept = np.hstack([old, totals[:, marks[marks > before] - before]])
        return Ledger(self.shifts, sums[:, -1].copy(), marks, kept)

    def stretches(self) -> Stretch:
        since = self.totals[:, -1:] - self.totals[:, :-1]
        plain, marks = dict(zip(_TOTALS.values(), since, strict=False)), self.marks[:-1]
        shifted = since[len(_TOTALS) :]
        return Stretch(marks, self.marks[-1] - marks, **plain, shifts=self.shifts, shifted=shifted)

    def stored(self) -> dict[str, object]:
        return {
            "shifts": self.shifts,
            "distances": self.distances,
            "marks": self.marks,
            **dict(zip(_TOTALS, self.totals, strict=False)),
            "w*V(z-shift*unit)": self.totals[len(_TOTALS) :],
        }

    @classmethod
    def restored(cls, stored: Record, rows: int) -> Self:
        shifts, marks = stored.numbers("shifts", finite=True), stored.integers("marks")
        stored.require(np.array_equal(marks, _marks(rows)), "marks", "do not fit the rows")
        plain = [stored.numbers(name, marks.shape) for name in _TOTALS]
        shifted = stored.numbers("w*V(z-shift*unit)", (len(shifts), len(marks)))
        return cls(shifts, stored.numbers("distances", (2,)), marks, np.vstack([*plain, shifted]))


def _marks(rows: int) -> Indices:
    """The start, the present, and the last few multiples of 4, 8, 16, … rows."""
    spacings = 4 << np.arange(rows.bit_length())[:, None]
    multiples = (rows // spacings - np.arange(_MARKS_A_SPACING)) * spacings
    return np.unique(np.append(multiples.clip(0), [0, rows]))
