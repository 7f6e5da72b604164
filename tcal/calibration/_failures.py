"""Where a calibration test fails: ranges of predictions, and how far off they are."""

from typing import Literal, NamedTuple, TypeAlias

import attrs
import numpy as np

from tcal._engine import BoundV, functional_value
from tcal._inference import Scan
from tcal._numerics import ends_of_ties, starts_from_ends
from tcal._results import NOTABLE, counted, rounded
from tcal.core import Array, Indices

Direction: TypeAlias = Literal["too high", "too low"]

_ALONE = 1.96


@attrs.frozen
class Failure:
    """The `rows` predictions within `range` are `direction`, by `error` in units of y.

    Taking `error` from each of them would bring their mean of V to zero. It is measured on the
    rows that chose the range, so new data will tend to show less.
    """

    range: tuple[float, float]
    direction: Direction
    error: float
    rows: int

    def __str__(self) -> str:
        low, high = (rounded(end, self.range[1] - self.range[0]) for end in self.range)
        place = f"of {low}" if low == high else f"from {low} to {high}"
        size = f" by about {rounded(abs(self.error))}" if 0 < abs(self.error) < np.inf else ""
        return f"predictions {place} are {self.direction}{size} ({counted(self.rows, 'row')})"


@attrs.frozen(eq=False)
class Curve:
    """Narrow bins: their rows, their extreme predictions, and their parts of mean V(z−), V(z+)."""

    edges: Indices
    lowest: Array
    highest: Array
    left: Array
    right: Array


class Span(NamedTuple):
    """The sorted rows from `start` to `stop`, and their extreme predictions."""

    start: int
    stop: int
    range: tuple[float, float]
    direction: Direction


def failing_spans(found: Scan, cells: Indices, curve: Curve) -> list[Span]:
    """The span with the strongest evidence, and if the test rejects, all others that fail."""
    owners = np.searchsorted(cells, curve.edges[:-1], "right") - 1
    sums = {1: curve.left * found.instrument[owners], -1: -curve.right * found.instrument[owners]}
    pieces = []
    for window in _chosen_windows(found):
        side, held = int(np.sign(found.scores[window])), np.flatnonzero(found.spans[window])
        first, last = np.searchsorted(owners, [held[0] - 1, held[-1] + 2]).tolist()
        start, stop = _steepest(sums[side][first:last], curve.edges[first : last + 1])
        if stop > start:
            pieces.append((first + start, first + stop, side))
    if not pieces:
        return []
    # A narrow failure stands out of a wide one in the other direction.
    sides = np.zeros(len(owners), int)
    for start, stop, side in sorted(pieces, key=lambda piece: piece[0] - piece[1]):
        sides[start:stop] = side
    runs: list[tuple[int, int, int]] = []
    starts = starts_from_ends(ends_of_ties(sides)).tolist()
    for start, stop in zip(starts, [*starts[1:], len(sides)], strict=True):
        if side := int(sides[start]):
            if runs and runs[-1][2] == side and owners[start] - owners[runs[-1][1] - 1] <= 1:
                start = runs.pop()[0]
            runs.append((start, stop, side))
    best = pieces[0]
    runs.sort(key=lambda run: (run[2] != best[2], max(run[0], best[0]) - min(run[1], best[1])))
    return [
        Span(
            int(curve.edges[start]),
            int(curve.edges[stop]),
            (float(curve.lowest[start]), float(curve.highest[stop - 1])),
            "too high" if side > 0 else "too low",
        )
        for start, stop, side in runs
    ]


def error_in(bound: BoundV, z: Array, weights: Array | None, direction: Direction) -> float:
    """The least that must be taken from all of z to bring the mean of V to zero."""
    return -functional_value(bound.shifted(z), weights, upper=direction == "too high")


def _chosen_windows(found: Scan) -> list[int]:
    """In each direction, disjoint windows that would each reject alone, the strongest first.

    A slope or a wave can reject with no such window, so each side's best needs only its own 5%.
    """
    order = np.argsort(-found.strengths.round(9), kind="stable")
    chosen = order[:1].tolist() if found.statistic and found.scores[order[0]] else []
    for side in (1, -1) * (found.pvalue <= NOTABLE):
        taken = np.zeros(found.spans.shape[1], bool)
        for window in order[side * found.scores[order] > _ALONE].tolist():
            if (taken & found.spans[window]).any():
                continue
            by_shape = not taken.any() and found.swings
            if window not in chosen:
                if not by_shape and found.chance_of(found.strengths[window]) > NOTABLE:
                    break
                chosen.append(window)
            taken |= found.spans[window]
    return list(chosen)


def _steepest(sums: Array, edges: Indices) -> tuple[int, int]:
    """The bins over which the running sum rises furthest."""
    running = np.append(0, np.cumsum(sums))
    start, stop = _largest_rise(running)
    if stop == start:
        return 0, 0
    # Ends that rise at less than half the mean rate are more likely noise.
    rate = (running[stop] - running[start]) / (edges[stop] - edges[start])
    return _largest_rise(running - edges * rate / 2)


def _largest_rise(curve: Array) -> tuple[int, int]:
    stop = int(np.argmax(curve - np.minimum.accumulate(curve)))
    return stop - int(np.argmin(curve[stop::-1])), stop
