"""A witness of miscalibration: a shift of all predictions that lowers one elementary loss.

Lowering z by a changes S_η only on the rows with η ≤ z < η + a, each by V(η, y). So the search is
a running sum from each candidate threshold. Raising z is the mirror image.
"""

import attrs
import numpy as np

from tcal._data import first_column
from tcal._engine import SortedRows, bind, elementary_losses
from tcal.core import IdentificationFunction

_THRESHOLDS = 32


@attrs.frozen
class Witness:
    """Adding `shift` to every prediction lowers the mean S_η at η = `threshold` by `drop`.

    The drop is measured on the rows that chose it, so new data will tend to show less.
    """

    threshold: float
    shift: float
    drop: float


def find_witness(
    functional: IdentificationFunction, rows: SortedRows, start: int, stop: int, too_high: bool
) -> Witness | None:
    """The largest drop found among the sorted rows from `start` to `stop`, if there is any."""
    bound, z = bind(functional, rows.y), rows.z
    best, found = 0.0, None
    for mark in np.unique(z[np.linspace(start, stop - 1, _THRESHOLDS).astype(int)]):
        if too_high:
            threshold, part, step = mark, slice(int(np.searchsorted(z, mark)), stop), 1
        else:
            threshold, step = np.nextafter(mark, np.inf), -1
            part = slice(start, int(np.searchsorted(z, mark, "right")))
        gains = step * bound.take(part).at(threshold)
        if rows.weights is not None:
            gains *= rows.weights[part]
        passed = z[part][::step]
        ends = np.flatnonzero(np.append(passed[1:] != passed[:-1], True))
        sums = np.cumsum(gains[::step])[ends]
        if sums.max() > best:
            best, found = sums.max(), (threshold, passed[ends[np.argmax(sums)]])
    if found is None:
        return None
    threshold, last = found
    shift = threshold - _just_beyond(rows, last, too_high)
    drop = elementary_losses(bound, z, threshold) - elementary_losses(bound, z + shift, threshold)
    measured = rows.mean(drop)
    return Witness(float(threshold), float(shift), measured) if measured > 0 else None


def _just_beyond(rows: SortedRows, last: float, above: bool) -> float:
    """Halfway from the last prediction that crosses the threshold to the first that does not."""
    z = rows.z
    place = np.searchsorted(z, last, "right") if above else np.searchsorted(z, last) - 1
    if 0 <= place < len(z):
        return float(last / 2 + z[place] / 2)
    step = (np.ptp(z) or np.ptp(first_column(rows.y)) or abs(last) or 1.0) / 100
    return float(last + step if above else last - step)
