"""Rows in clusters, one way or two. The units are the clusters' sums."""

from collections.abc import Callable
from functools import cached_property

import attrs
import numpy as np

from tcal._inference._covariance import (
    VALUES_AT_ONCE,
    IndependentRows,
    RowDependence,
    ScoresOf,
    sum_by,
    sums_by,
)
from tcal._numerics import chunks, ends_of_ties, ratio, starts_from_ends
from tcal.core import Array, Indices


@attrs.frozen(eq=False, slots=False)
class ClusteredRows(RowDependence):
    codes: Indices
    description: str = ""
    corrected: bool = False

    @cached_property
    def units(self) -> int:
        return int(self.codes.max()) + 1

    def blocks(self) -> Indices:
        return self.codes

    def covariance_in_parts(self, scores_of: ScoresOf, width: int) -> Array:
        order = np.argsort(self.codes, kind="stable")
        ends = ends_of_ties(self.codes[order] * 1.0)
        covariance, unfinished = np.zeros((width, width)), np.zeros(width)
        for part in chunks(len(order), max(VALUES_AT_ONCE // width, width)):
            sums = np.add.reduceat(scores_of(order[part]), starts_from_ends(ends[part]), axis=0)
            sums[0] += unfinished
            unfinished = np.zeros(width)
            if not ends[part.stop - 1]:
                sums, unfinished = sums[:-1], sums[-1]
            covariance += sums.T @ sums
        return self._inflation**2 * covariance

    def gather(self, scores: Array) -> Array:
        sums = sums_by(self.codes, scores.reshape(len(scores), -1), self.units)
        return self._inflation * sums.reshape(self.units, *scores.shape[1:])

    def covariance_among(self, rows: Indices, scores: Array, total: int) -> Array:
        sums = sums_by(self.codes[rows], scores, self.units)
        return np.asarray(self._inflation**2 * (sums.T @ sums))

    def cell_covariance(self, scores: Array, cells: Indices, count: int, extra: Array) -> Array:
        from scipy.sparse import csr_array

        own = csr_array((self._inflation * scores, (self.codes, cells)), shape=(self.units, count))
        others = self._inflation * sums_by(self.codes, extra, self.units)
        cross = own.T @ others
        return np.block([[(own.T @ own).toarray(), cross], [cross.T, others.T @ others]])

    def cell_variances(self, scores: Array, cells: Indices, count: int) -> tuple[Array, Array]:
        pairs, codes = np.unique(cells * self.units + self.codes, return_inverse=True)
        sums = sum_by(codes, scores, len(pairs))
        return IndependentRows(len(sums)).cell_variances(sums, pairs // self.units, count)

    @property
    def _inflation(self) -> float:
        """The usual G/(G − 1) for few clusters, as a factor on the scores."""
        return 1.0 if self.corrected else float(np.sqrt(self.units / (self.units - 1)))


@attrs.frozen(eq=False)
class TwoWayRows(RowDependence):
    """Each way's covariance, less that of the rows that share both (Cameron, Gelbach and Miller).

    The difference can be indefinite or near zero by chance. So negative eigenvalues become zero,
    and no variance stays below that of either way alone.
    Units, blocks and degrees of freedom are those of the way with `fewer` clusters.
    """

    fewer: ClusteredRows
    more: ClusteredRows
    both: ClusteredRows
    description: str

    @classmethod
    def of(cls, first: Indices, second: Indices, description: str, corrected: bool) -> "TwoWayRows":
        ways = (ClusteredRows(codes, corrected=corrected) for codes in (first, second))
        fewer, more = sorted(ways, key=lambda way: way.units)
        both = np.unique(fewer.codes * more.units + more.codes, return_inverse=True)[1]
        return cls(fewer, more, ClusteredRows(both, corrected=corrected), description)

    @property
    def units(self) -> int:
        return self.fewer.units

    def blocks(self) -> Indices:
        return self.fewer.codes

    def gather(self, scores: Array) -> Array:
        return self.fewer.gather(scores)

    def covariance(self, scores: Array) -> Array:
        columns = scores.reshape(len(scores), -1)
        return self._combined(lambda way: way.covariance(columns)).reshape(scores.shape[1:] * 2)

    def covariance_in_parts(self, scores_of: ScoresOf, width: int) -> Array:
        return self._combined(lambda way: way.covariance_in_parts(scores_of, width))

    def cell_covariance(self, scores: Array, cells: Indices, count: int, extra: Array) -> Array:
        return self._combined(lambda way: way.cell_covariance(scores, cells, count, extra))

    def cell_variances(self, scores: Array, cells: Indices, count: int) -> tuple[Array, Array]:
        (first, freedom), (second, other), (both, _) = (
            way.cell_variances(scores, cells, count) for way in (self.fewer, self.more, self.both)
        )
        return np.max([first + second - both, first, second], axis=0), np.minimum(freedom, other)

    def _combined(self, covariance: Callable[[ClusteredRows], Array]) -> Array:
        first, second, both = map(covariance, (self.fewer, self.more, self.both))
        floor = np.maximum(first.diagonal(), second.diagonal())
        if not np.isfinite(floor).all():
            return np.asarray(first + second - both)
        # In units of each column's own spread, so that the repair does not depend on its scale.
        scale = np.outer(np.sqrt(floor), np.sqrt(floor))
        values, vectors = np.linalg.eigh(ratio(first + second - both, scale))
        repaired = (vectors * np.maximum(values, 0)) @ vectors.T * scale
        return np.asarray(repaired + np.diag(np.maximum(floor - repaired.diagonal(), 0)))
