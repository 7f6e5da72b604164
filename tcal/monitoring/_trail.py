"""The evidence over time, in a fixed amount of space."""

from typing import Self

import attrs
import numpy as np

from tcal._storage import Record
from tcal.core import Array, Indices

_MOST_CELLS = 256


@attrs.frozen(eq=False)
class Trail:
    """The highest evidence in each stretch of `width` rows. The last may be unfinished."""

    rows: int = 0
    width: int = 1
    highest: Array = attrs.field(factory=lambda: np.empty(0))

    def after(self, evidence: Array) -> "Trail":
        rows, width = self.rows + len(evidence), self.width
        while rows > width * _MOST_CELLS:
            width *= 2
        starts = np.concatenate([np.arange(0, self.rows, self.width), np.arange(self.rows, rows)])
        cuts = np.searchsorted(starts, np.arange(0, rows, width))
        highest = np.maximum.reduceat(np.concatenate([self.highest, evidence]), cuts)
        return Trail(rows, width, highest)

    @property
    def ends(self) -> Indices:
        """The number of rows at the end of each stretch."""
        return np.minimum(np.arange(1, len(self.highest) + 1) * self.width, self.rows)

    def stored(self) -> dict[str, object]:
        return {"rows": self.rows, "width": self.width, "highest": self.highest}

    @classmethod
    def restored(cls, stored: Record) -> Self:
        rows, width = stored.integer("rows"), stored.integer("width", 1)
        return cls(rows, width, stored.numbers("highest", (-(-rows // width),), finite=True))
