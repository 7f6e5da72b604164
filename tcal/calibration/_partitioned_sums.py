"""The calibration test's sums for Dask collections: one pass finds bins of z, one fills them."""

from functools import partial

import attrs
import numpy as np

from tcal._data import Partitions, Rows
from tcal._engine import SortedRows, check_functional
from tcal._inference import Cells, Evidence
from tcal._numerics import Sketch
from tcal.calibration._tally import Curve, Tally
from tcal.core import Array, IdentificationFunction


def partitioned_tally(
    functional: IdentificationFunction, partitions: Partitions, resolution: int
) -> tuple[Tally, Curve]:
    """Both have one entry for each bin that holds rows."""
    sketch = partitions.reduce(partial(_sketch, functional))
    tops = sketch.values
    if len(tops) > resolution:
        tops = np.unique(sketch.sample(resolution + 1)[1:])
    binned = partitions.reduce(partial(_Binned.of, functional, tops[:-1]))
    held = np.flatnonzero(binned.tally.counts)
    tally = attrs.evolve(binned.tally, sums=binned.tally.sums[:, held])
    edges = np.append(0, np.cumsum(tally.counts)).astype(np.intp)
    left, right = (sums * (tally.unit / binned.weight) for sums in (tally.left, tally.right))
    return tally, Curve(edges, binned.lowest[held], binned.highest[held], left, right)


def _sketch(functional: IdentificationFunction, rows: Rows) -> Sketch:
    check_functional(functional, rows, "z")
    return Sketch.of(rows["z"])


@attrs.frozen(eq=False)
class _Binned:
    tally: Tally
    weight: float
    lowest: Array
    highest: Array

    @classmethod
    def of(cls, functional: IdentificationFunction, tops: Array, rows: Rows) -> "_Binned":
        ordered = SortedRows.of(rows, rows["z"])
        edges = np.r_[0, np.searchsorted(ordered.z, tops, "right"), len(rows)]
        held, cells = np.flatnonzero(np.diff(edges)), Cells(ordered.order, np.unique(edges))
        tally = Tally.of(Evidence.of(functional, ordered.y, ordered.z, ordered.weights), cells)
        sums = np.zeros((len(tally.sums), len(tops) + 1))
        lowest, highest = np.full(len(tops) + 1, np.inf), np.full(len(tops) + 1, -np.inf)
        sums[:, held] = tally.sums
        lowest[held], highest[held] = ordered.z[cells.edges[:-1]], ordered.z[cells.edges[1:] - 1]
        return cls(attrs.evolve(tally, sums=sums), rows.total_weight, lowest, highest)

    def __add__(self, other: "_Binned") -> "_Binned":
        return _Binned(
            self.tally + other.tally,
            self.weight + other.weight,
            np.minimum(self.lowest, other.lowest),
            np.maximum(self.highest, other.highest),
        )

    def __mul__(self, factor: float) -> "_Binned":
        tally = self.tally.scaled(self.tally.unit, factor)
        return attrs.evolve(self, tally=tally, weight=self.weight * factor)
