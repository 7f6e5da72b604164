"""Cells of consecutive sorted rows."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise, starmap
from typing import ClassVar

import attrs
import numpy as np
from numpy.typing import NDArray

from tcal._numerics import CACHE_ROWS, Scalar, chunk_sum, chunks, ends_of_ties, unsorted
from tcal.core import Array, Indices, Mask

CELLS = 32
_FEW_CELLS = 4


@attrs.frozen(eq=False, slots=False)
class Cells:
    """Cell k holds the rows `order[edges[k]:edges[k + 1]]`."""

    order: Indices
    edges: Indices

    UNMOVED: ClassVar[Indices] = np.empty(0, np.intp)

    @classmethod
    def whole(cls, length: int) -> "Cells":
        """One cell of rows that stay where they are, and so need no `order`."""
        return cls(cls.UNMOVED, np.array([0, length]))

    def __len__(self) -> int:
        return len(self.edges) - 1

    @property
    def sizes(self) -> Indices:
        return self.edges[1:] - self.edges[:-1]

    @property
    def middles(self) -> Indices:
        """Each cell's middle row."""
        return (self.edges[:-1] + self.edges[1:] - 1) // 2

    @cached_property
    def _few_spans(self) -> list[slice] | None:
        """The cells' rows, if they are so few that one call each beats a pass over all."""
        return None if len(self) > _FEW_CELLS else [*starmap(slice, pairwise(self.edges.tolist()))]

    def sums(self, values: Array) -> Array:
        """Each cell's sum of values that are in sorted order."""
        if values.shape == (CACHE_ROWS,) and values.dtype == float and (spans := self._few_spans):
            return np.array([chunk_sum(values[span]) for span in spans])
        if np.count_nonzero(held := self.edges[1:] > self.edges[:-1]) == len(held):
            return np.add.reduceat(values, self.edges[:-1], axis=0)
        sums = np.zeros((len(self), *values.shape[1:]))
        sums[held] = np.add.reduceat(values, self.edges[:-1][held], axis=0)
        return sums

    def dots(self, first: Array, second: Array) -> Array:
        """Each cell's sum of products."""
        if (spans := self._few_spans) is None:
            return self.sums(first * second)
        return np.array([first[span].dot(second[span]) for span in spans])

    def spread(self, values: Array) -> Array:
        """Each sorted row's cell's value, or for one cell that value alone, which broadcasts."""
        return values if len(values) == 1 else values.repeat(self.sizes)

    def table(self, sums: Callable[[slice, slice, "Cells"], Sequence[Array]]) -> Array:
        """Rows of sums with one column a cell, found in parts that stay in the processor's cache.

        `sums` gets a part's rows, the cells that it touches, and those cells within the part.
        """
        if (length := int(self.edges[-1])) <= CACHE_ROWS:
            return np.array(sums(slice(None), slice(None), self))
        table = None
        for rows in chunks(length):
            first = int(self.edges.searchsorted(rows.start, "right")) - 1
            last = int(self.edges.searchsorted(rows.stop))
            edges = self.edges[first : last + 1] - rows.start
            edges[0], edges[-1] = 0, rows.stop - rows.start
            part = np.array(sums(rows, slice(first, last), Cells(self.order[rows], edges)))
            table = np.zeros((len(part), len(self))) if table is None else table
            table[:, first:last] += part
        return np.asarray(table)

    def codes(self) -> Indices:
        """Each sorted row's cell."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def unsorted(self, values: NDArray[Scalar]) -> NDArray[Scalar]:
        return unsorted(values, self.order)


def even_edges(ordered: Array, count: int) -> Indices:
    """Edges of about `count` equal cells that split no ties. A large tie group stands alone."""
    marks = ordered[_last_rows(len(ordered), count)]
    return _edges(np.searchsorted(ordered, marks), np.searchsorted(ordered, marks, "right"))


def edges_of_ties(ends: Mask, ordered: Array, count: int) -> Indices:
    """A cell for each distinct value if there are at most `count`, and else `even_edges`."""
    if np.count_nonzero(ends) <= count:
        return np.append(0, np.flatnonzero(ends) + 1)
    return even_edges(ordered, count)


def merged_edges(edges: Indices, count: int) -> Indices:
    """`even_edges` for rows that are tied between each two of `edges`."""
    groups = np.searchsorted(edges, _last_rows(int(edges[-1]), count), "right")
    return _edges(edges[groups - 1], edges[groups])


def around_ties(ordered: Array, count: int, slack: float) -> tuple[Indices, Indices]:
    """The edges of `count` equal cells, moved down and moved up until they split no ties."""
    edges = np.arange(count + 1) * len(ordered) // count
    before, after = ordered[edges[1:-1] - 1], ordered[edges[1:-1]]
    below, above, tied = edges.copy(), edges.copy(), np.flatnonzero(after - before <= slack)
    below[tied + 1] = np.searchsorted(ordered, after[tied] - slack)
    above[tied + 1] = np.searchsorted(ordered, before[tied] + slack, "right")
    return below, above


def _last_rows(length: int, count: int) -> Indices:
    return (np.arange(1, count + 1) * length - 1) // count


def _edges(starts: Indices, stops: Indices) -> Indices:
    large = (stops - starts) * len(stops) > stops[-1]
    edges = np.concatenate([[0], starts[large], stops])
    edges.sort()
    return edges[ends_of_ties(edges)]


def cell_count(rows: int) -> int:
    """As many cells as leave each a few rows, up to `CELLS`."""
    return min(max(rows // 8, 2), CELLS)


def normal_scores(rows: Array) -> Array:
    """The normal score of each cell's middle rank, with mean zero over the rows."""
    from scipy.special import ndtri

    share = rows / rows.sum()
    scores = ndtri(np.cumsum(share) - share / 2)
    return np.asarray(scores - share @ scores)
