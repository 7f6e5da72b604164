"""The covariance of sums over rows, and its estimate for independent ones.

A kind of dependence is a linear map B from rows to nearly independent units. The covariance of a
sum of scores s is then (Bs)ᵀ(Bs), which is positive semi-definite.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, TypeAlias

import attrs
import numpy as np

from tcal._inference._cells import Cells
from tcal._numerics import chunks
from tcal.core import Array, Indices

ScoresOf: TypeAlias = Callable[[Indices], Array]
"""The scores of the given rows, with one column a sum."""

VALUES_AT_ONCE = 1 << 16
_FEW_COLUMNS = 4


class RowDependence(ABC):
    """An estimator of the covariance of sums. Scores are centred, and in the rows' own order."""

    description: str
    """The assumption in words, for results to state."""
    independent: ClassVar[bool] = False
    """Whether the variance of a sum is the sum of the rows' variances."""

    @property
    @abstractmethod
    def units(self) -> int:
        """The number of rows that `gather` returns."""

    @property
    def degrees_of_freedom(self) -> float:
        """Of an estimated variance, for Student's t."""
        return self.units - 1

    @property
    def window(self) -> int:
        """The number of gathered units that each row takes part in."""
        return 1

    @abstractmethod
    def blocks(self) -> Indices:
        """Each row's number among nearly independent sets of rows, which resampling keeps whole."""

    def block_sums(self, scores: Array) -> Array:
        """The sums of the `blocks`, along the first axis."""
        blocks = self.blocks()
        sums = sums_by(blocks, scores.reshape(len(scores), -1), int(blocks.max()) + 1)
        return sums.reshape(len(sums), *scores.shape[1:])

    @abstractmethod
    def gather(self, scores: Array) -> Array:
        """B·scores, along the first axis. For their squares' sum, call `covariance`."""

    def covariance(self, scores: Array) -> Array:
        """The covariance of the columns' sums, or the variance of one vector's."""
        units = self.gather(scores)
        return np.asarray(units.T @ units)

    @abstractmethod
    def covariance_in_parts(self, scores_of: ScoresOf, width: int) -> Array:
        """`covariance` for scores that are too many to hold at once."""

    def covariance_among(self, rows: Indices, scores: Array, total: int) -> Array:
        """`covariance` where only these of the `total` rows have scores."""
        columns = np.zeros((total, scores.shape[1]), order="F")
        columns[rows] = scores
        return self.covariance(columns)

    def covariance_by_cell(self, scores: Array, cells: Cells) -> Array:
        """That of each cell's sums of the columns, one cell after another. Scores are sorted."""
        codes, shape = cells.unsorted(cells.codes()), (len(cells), scores.shape[1])
        places = cells.unsorted(np.arange(len(scores)))

        def scores_of(rows: Indices) -> Array:
            columns = np.zeros((len(rows), *shape))
            columns[np.arange(len(rows)), codes[rows]] = scores[places[rows]]
            return columns.reshape(len(rows), -1)

        return self.covariance_in_parts(scores_of, shape[0] * shape[1])

    @abstractmethod
    def cell_covariance(self, scores: Array, cells: Indices, count: int, extra: Array) -> Array:
        """`covariance` of the columns scores·1{cell = k} and `extra`, in linear memory."""

    @abstractmethod
    def cell_variances(self, scores: Array, cells: Indices, count: int) -> tuple[Array, Array]:
        """The variance of each cell's sum, for any number of cells, and its degrees of freedom.

        The factor for few units is left to the caller, as each cell has its own number of them.
        """


@attrs.frozen
class IndependentRows(RowDependence):
    rows: int
    description: str = "rows are independent"
    independent = True

    @property
    def units(self) -> int:
        return self.rows

    def blocks(self) -> Indices:
        return np.arange(self.units)

    def covariance_in_parts(self, scores_of: ScoresOf, width: int) -> Array:
        covariance = np.zeros((width, width))
        for part in chunks(self.units, max(VALUES_AT_ONCE // width, width)):
            scores = scores_of(np.arange(part.start, part.stop))
            covariance += scores.T @ scores
        return covariance

    def gather(self, scores: Array) -> Array:
        return scores

    def covariance_by_cell(self, scores: Array, cells: Cells) -> Array:
        from scipy.linalg import block_diag

        parts = np.split(scores, cells.edges[1:-1])
        return np.asarray(block_diag(*(part.T @ part for part in parts)))

    def cell_covariance(self, scores: Array, cells: Indices, count: int, extra: Array) -> Array:
        cross = sums_by(cells, extra * scores[:, None], count)
        own = np.diag(sum_by(cells, scores**2, count))
        return np.block([[own, cross], [cross.T, extra.T @ extra]])

    def cell_variances(self, scores: Array, cells: Indices, count: int) -> tuple[Array, Array]:
        return sum_by(cells, scores**2, count), sum_by(cells, None, count) - 1


def sum_by(codes: Indices, values: Array | None, count: int) -> Array:
    return np.asarray(np.bincount(codes, values, count), dtype=float)


def sums_by(codes: Indices, columns: Array, count: int) -> Array:
    if columns.shape[1] > _FEW_COLUMNS:
        from scipy.sparse import csc_array

        members = (np.ones(len(codes)), codes, np.arange(len(codes) + 1))
        return np.asarray(csc_array(members, shape=(count, len(codes))) @ columns)
    sums = np.empty((count, columns.shape[1]))
    for column, values in enumerate(columns.T):
        sums[:, column] = sum_by(codes, values, count)
    return sums
