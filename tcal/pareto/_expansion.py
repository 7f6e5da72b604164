"""The segment sums of many parameters without a pass over the rows for each.

If V is linear and the predictions are linear in one covariate, all parameters share the segments,
and within each V combines the same three columns. The sums are linear or quadratic in V, so their
values at those columns and at each pair's sum determine all others.
"""

from functools import partial
from itertools import combinations_with_replacement, pairwise

import attrs
import numpy as np

from tcal._engine import BoundV
from tcal.core import Array, Mask
from tcal.pareto._scores import SAFE_SIZES
from tcal.pareto._segment_sums import SegmentSums
from tcal.pareto._windows import Cuts

_FIRST, _SECOND = np.array(list(combinations_with_replacement(range(3), 2))).T
_CLEAR_OF_ROUNDING = 1e5


@attrs.frozen(eq=False)
class Expansion:
    """The predictions of each segment's first and last row fix all between them."""

    _mass: Array
    _triangles: Array
    _steepest: float
    _linear: Array
    _quadratic: Array

    @classmethod
    def of(
        cls, covariate: Array, bound: BoundV, weights: Array | None, slopes: Array, cuts: Cuts
    ) -> "Expansion":
        """The rows come in the order of their predictions, and V is linear."""
        columns, triangles = _orthonormal_columns(covariate, bound, weights, cuts)
        total = partial(np.add.reduceat, indices=cuts.positions[:-1], axis=-1)
        scratch = np.empty((len(slopes) + 1, len(covariate)))

        def sums_at(values: Array) -> SegmentSums:
            return SegmentSums.of(values, None, weights, slopes, total, cuts, scratch)

        def squares(sums: SegmentSums) -> Array:
            return np.vstack([sums.noise, sums.energy, *sums.covariances])

        single = [sums_at(column) for column in columns]
        quadratic = [
            squares(single[i])
            if i == j
            else squares(sums_at(columns[i] + columns[j])) - squares(single[i]) - squares(single[j])
            for i, j in zip(_FIRST, _SECOND, strict=True)
        ]
        return cls(
            single[0].mass,
            triangles,
            float(bound.probed.slope(covariate).max()),
            np.array([np.vstack([each.signals, each.gradients]) for each in single]),
            np.array(quadratic),
        )

    def sums(self, z: Array, tolerances: Array) -> tuple[Mask, SegmentSums]:
        """Which rows of predictions at `cuts.outer_rows` are clear of rounding, and their sums."""
        first, last = z[:, ::2], z[:, 1::2]
        by_level, by_rise, constant = self._triangles[:, :, None]
        with np.errstate(over="ignore", invalid="ignore"):
            factors = by_level * first + by_rise * (last - first) + constant
            gaps = (first[:, 1:] - last[:, :-1]).min(axis=1, initial=np.inf)
        sizes = np.abs(factors).max(axis=0)
        least = np.maximum(_CLEAR_OF_ROUNDING * self._steepest * tolerances, SAFE_SIZES[0])
        clear = (gaps > 2 * tolerances) & (sizes.min(axis=1) > least)
        clear &= sizes.max(axis=1) < SAFE_SIZES[1]
        factors = factors.compress(clear, axis=1)
        linear = np.einsum("cbs,crs->rbs", factors, self._linear)
        squares = np.einsum("cbs,crs->rbs", factors[_FIRST] * factors[_SECOND], self._quadratic)
        rank = len(linear) // 2
        covariances = squares[2:].reshape(rank, rank, *squares.shape[1:])
        signals, gradients = linear[: rank + 1], linear[rank + 1 :]
        return clear, SegmentSums(
            self._mass, signals, gradients, squares[0], squares[1], covariances
        )


def _orthonormal_columns(
    covariate: Array, bound: BoundV, weights: Array | None, cuts: Cuts
) -> tuple[Array, Array]:
    """Columns that span V, and the factors that give its three parts in them, by segment.

    The parts go with the first prediction, with the rise to the last, and with neither. Making
    them orthonormal within each segment keeps digits from cancelling where V is small.
    """
    columns = np.empty((3, len(covariate)))
    columns[:2], columns[2] = bound.linear_slope, bound.at(0.0)
    triangles = np.zeros((3, 3, len(cuts.positions) - 1))
    for segment, (start, end) in enumerate(pairwise(cuts.positions.tolist())):
        parts, run = columns[:, start:end], covariate[start:end] - covariate[start]
        parts[1] *= run / (run[-1] or 1)
        scales = 1.0 if weights is None else weights[start:end] / weights[start:end].max()
        vectors, triangle = np.linalg.qr((parts * scales).T)
        parts[: len(triangle)] = vectors.T / scales
        triangles[:, : len(triangle), segment] = triangle.T
    return columns, triangles
