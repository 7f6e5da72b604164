"""Cells of consecutive sorted rows, and the contrasts of their sums that a test looks at."""

from functools import lru_cache

import attrs
import numpy as np
from numpy.typing import NDArray

from tcal._numerics import Scalar, unsorted
from tcal.core import Array, Indices, Mask

CELLS = 32


@attrs.frozen(eq=False)
class Cells:
    """Cell k holds the rows `order[edges[k]:edges[k + 1]]`."""

    order: Indices
    edges: Indices

    def __len__(self) -> int:
        return len(self.edges) - 1

    @property
    def sizes(self) -> Indices:
        return np.diff(self.edges)

    @property
    def middles(self) -> Indices:
        """Each cell's middle row."""
        return (self.edges[:-1] + self.edges[1:] - 1) // 2

    def sums(self, values: Array) -> Array:
        """Each cell's sum of values that are in sorted order."""
        return np.add.reduceat(values, self.edges[:-1], axis=0)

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


def _last_rows(length: int, count: int) -> Indices:
    return (np.arange(1, count + 1) * length - 1) // count


def _edges(starts: Indices, stops: Indices) -> Indices:
    large = (stops - starts) * len(stops) > stops[-1]
    return np.unique(np.concatenate([[0], starts[large], stops]))


def ordered_contrasts(sizes: Indices) -> tuple[Array, Array]:
    """Windows of all widths, and the shapes: a trend and a bend in the ranks. One row each."""
    share = sizes / sizes.sum()
    trend = 2 * np.cumsum(share) - share - 1
    bend = trend**2 - share @ trend**2
    shapes = np.array([trend, bend])[: min(len(sizes) - 1, 2)]
    largest = np.abs(shapes).max(axis=1, keepdims=True, initial=0)
    return _windows(len(sizes)), shapes / np.where(largest > 0, largest, 1)


@lru_cache(maxsize=2 * CELLS)
def _windows(count: int) -> Array:
    """The whole range first. Wide windows move in wide steps, as their neighbours differ little."""
    spans = {(0, count): None}
    for width in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48):
        for start in range(0, count - width + 1, max(width // 3, 1)):
            spans[start, start + width] = spans[count - width, count] = None
    starts, stops = np.array(list(spans)).T[:, :, None]
    return np.asarray((starts <= np.arange(count)) & (np.arange(count) < stops), dtype=float)
