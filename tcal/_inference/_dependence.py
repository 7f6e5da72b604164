"""From a declared dependence to the estimator that allows for it."""

from tcal._data import Rows
from tcal._inference._clusters import ClusteredRows, TwoWayRows
from tcal._inference._covariance import IndependentRows, RowDependence
from tcal._inference._serial import SerialRows
from tcal.core import Array


def dependence_of(rows: Rows, scores: Array | None, *, corrected: bool = False) -> RowDependence:
    """The estimator of the covariance of sums over these rows.

    `scores` holds one value or one vector a row, in the rows' own order, and need not be centred.
    `Serial()` chooses its lags from them, and takes its fewest without. Scores that are
    `corrected` for leverage need no factor G/(G − 1) for few clusters.
    """
    links, count = rows.dependence, len(rows)
    if links.independent:
        return IndependentRows(count, links.description)
    if links.serial is None:
        first, *second = links.clusters
        if second:
            return TwoWayRows.of(first, second[0], links.description, corrected)
        return ClusteredRows(first, links.description, corrected)
    if links.serial.horizon is not None:
        return SerialRows.for_horizon(count, links.serial.horizon, links.description)
    if links.serial.lags is not None:
        return SerialRows(count, min(links.serial.lags, count - 1), links.description)
    return SerialRows.for_scores(count, scores, links.description)
