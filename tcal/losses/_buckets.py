"""The Murphy curve of a piecewise-linear V at a few thresholds, without sorting the rows.

A segment of the curve matters only through the two gaps between thresholds in which it starts and
ends. So segments are summed in a table by that pair of gaps, and each threshold adds up the cells
that span it. Nothing is subtracted, so one huge row cannot spoil the rest.
"""

import numpy as np

from tcal._numerics import Bins, chunks, nearest_to_zero
from tcal.core import Array, Indices, PerRow, Pieces, is_zero

MOST_THRESHOLDS = 512


def curve_at(
    pieces: Pieces, z: Array, roots: Array, weights: Array | None, thresholds: Array
) -> Array:
    """Σ w·S_η(z, y) at sorted, distinct thresholds."""
    gap_of, gaps = Bins.between(thresholds), len(thresholds) + 1
    centre = 0.0 if pieces.is_step else nearest_to_zero(z, roots)
    intercepts, slopes = np.zeros((2, gaps * gaps))
    for rows in chunks(len(z)):
        part = pieces.take(rows)
        from_root, to_z = gap_of(roots[rows]), gap_of(z[rows])
        factor = 1.0 if weights is None else weights[rows]
        if roots is pieces.anchor and all(knot is roots for knot in pieces.knots):
            # Every row stays on one piece all the way from its root to its prediction.
            segments = [(from_root, to_z, *part.line_at(z[rows]))]
        else:
            ends: list[Indices | int] = [
                0,
                *(gap_of(np.broadcast_to(k, len(part))) for k in part.knots),
                gaps - 1,
            ]
            segments = [
                (np.clip(from_root, left, right), np.clip(to_z, left, right), value, slope)
                for left, right, value, slope in zip(
                    ends[:-1], ends[1:], part.values, part.slopes, strict=True
                )
            ]
        for start, end, value, slope in segments:
            cells = start * gaps
            cells += end
            intercept: PerRow = value
            if not is_zero(slope):
                np.add.at(slopes, cells, factor * slope)
                intercept = value + slope * (centre - part.anchor)
            np.add.at(intercepts, cells, intercept if weights is None else factor * intercept)
    return _spanning(intercepts, gaps) + _spanning(slopes, gaps) * (thresholds - centre)


def _spanning(cells: Array, gaps: int) -> Array:
    """At threshold k, the segments that cross it upwards less those that cross it downwards."""
    table = cells.reshape(gaps, gaps)
    started = np.cumsum(table - table.T, axis=0)
    sums: Array = np.triu(started, 1).sum(axis=1)[:-1]
    return sums
