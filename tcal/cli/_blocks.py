"""Whether a row holds the sums or the means of a block of other rows, up to rounding."""

from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from tcal.core import Array, Indices, Mask

_SAMPLE = 1000
_NEIGHBOURS = 100
_MOST_MATCHES = 8


@attrs.frozen
class Match:
    """The rows from `start` to before `stop`, of which `filled` are not all zero.

    `luck` is a cautious estimate of the chance that an observation comes as close to this block.
    """

    start: int
    stop: int
    filled: int
    luck: float
    kind: str


@attrs.frozen(eq=False)
class _Column:
    """`sums[k]` is the sum of the first k values, which are rounded to multiples of `unit`."""

    values: Array
    sums: Array
    unit: float

    def compare(
        self, row: int, starts: Indices, stops: Indices, means: Sequence[Array], scale: float
    ) -> tuple[Mask, Mask, Array]:
        """Which blocks the row matches, which as a sum, and the chance of each match."""
        value, lengths, unit = self.values[row], stops - starts, self.unit
        # A summary may show fewer digits than the rows, but a round value is not thereby vague.
        own = max(unit, min(_unit(self.values[row : row + 1]), abs(value) / 100), 1e-9 * abs(value))
        errors = np.abs(self.sums[stops] - self.sums[starts] - value)
        # Each term is off by up to half a unit, and five standard deviations of their sum are this.
        is_sum = errors <= own / 2 + unit * np.minimum(lengths / 2, 1.5 * np.sqrt(lengths))
        is_mean = np.zeros(len(starts), bool)
        for mean in means:
            is_mean |= np.abs(mean - value) <= (own + unit) / 2
        window = np.where(is_sum, 2 * errors + max(unit, 1e-9 * abs(value)), np.pi * (own + unit))
        # A Cauchy density is at most 1 / (π·scale). Equal zeros show nothing.
        chance = np.where(value, np.minimum(window / (np.pi * scale), 1), 1)
        return is_sum | is_mean, is_sum, chance

    def means(self, starts: Indices, stops: Indices, weights: Array | None) -> list[Array]:
        def mean(part: slice, weights: Array | None) -> Any:
            present = ~np.isnan(self.values[part])
            shares = present if weights is None else present * np.nan_to_num(weights[part])
            return np.nansum(self.values[part] * shares) / shares.sum()

        parts = [*map(slice, starts, stops)]
        choices = [None] if weights is None else [None, weights]
        return [np.array([mean(part, each) for part in parts]) for each in choices]

    def scale(self, row: int, less: "_Column | None" = None) -> float:
        """Half the distance between the neighbours' quartiles, which summaries hardly move."""
        low = max(row - _NEIGHBOURS, 0)
        part = slice(low, row + _NEIGHBOURS)
        near = np.delete(self.values[part] - (less.values[part] if less else 0), row - low)
        near = np.sort(near[~np.isnan(near)])
        gap = near[3 * len(near) // 4] - near[len(near) // 4] if len(near) else 0
        return max(float(gap) / 2, self.unit, 1e-300)

    def rarity(self, row: int, block: Array) -> float:
        """How much rarer so outlying a value is than a typical one, even with Cauchy's tails."""
        distance = (self.values[row] - block.mean()) / max(block.std(), self.scale(row))
        return float(1 / (1 + distance**2))


class Blocks:
    """The outcomes and the predictions, ready to be summed over any block of rows."""

    def __init__(self, judged: Sequence[Array], weights: Array | None) -> None:
        # A copy of a column is no further evidence.
        distinct = {values[:_SAMPLE].tobytes(): values for values in judged}.values()
        self._columns = [_Column(v, _running(v), _unit(v[:_SAMPLE])) for v in distinct]
        self._weights = weights

    def matches(self, row: int, starts: Indices, stops: Indices, *, means: bool) -> Iterator[Match]:
        """The blocks whose sum, or with `means` whose sum or mean, the row has in every column."""
        shown = [column for column in self._columns if not np.isnan(column.values[row])]
        if len(shown) < min(2, len(self._columns)):
            return
        long = stops - starts >= 2
        starts, stops = starts[long], stops[long]
        luck, all_sums = np.ones(len(starts)), np.ones(len(starts), bool)
        for place, column in enumerate(shown):
            # Predictions follow each other, so one that matches says much about the next.
            gaps = (column.scale(row, other) for other in (None, *shown[:place]))
            scale = max(min(*gaps, abs(column.values[row])), column.unit, 1e-300)
            averages = column.means(starts, stops, self._weights) if means else []
            kept, is_sum, chance = column.compare(row, starts, stops, averages, scale)
            starts, stops = starts[kept], stops[kept]
            luck, all_sums = (luck * chance)[kept], (all_sums & is_sum)[kept]
            if not len(starts):
                return
        for k in np.argsort(luck, kind="stable")[:_MOST_MATCHES]:
            blocks = np.nan_to_num([column.values[starts[k] : stops[k]] for column in shown])
            if all_sums[k]:
                # Once only, since a row that is outlying in one column tends to be so in all.
                luck[k] *= min(c.rarity(row, b) for c, b in zip(shown, blocks, strict=True))
            elif not np.ptp(blocks[0]):
                continue  # one more model of the same outcome, such as the mean of an ensemble
            filled, kind = int(blocks.any(axis=0).sum()), "totals" if all_sums[k] else "averages"
            yield Match(int(starts[k]), int(stops[k]), filled, float(luck[k]), kind)

    def is_finer(self, row: int) -> bool:
        """Whether the row has more digits than the others, as what a formula gives."""
        others = (np.delete(c.values[:_SAMPLE], [row] * (row < _SAMPLE)) for c in self._columns)
        return any(
            column.values[row] and _unit(column.values[row : row + 1]) < _unit(rest)
            for column, rest in zip(self._columns, others, strict=True)
        )


def _running(values: Array) -> Array:
    sums = np.zeros(len(values) + 1)
    np.cumsum(values, out=sums[1:])
    if np.isnan(sums[-1]):
        np.nancumsum(values, out=sums[1:])
    return sums


def _unit(values: Array) -> float:
    """The power of ten, at most 1, to which the values look rounded. Zero if they do not."""
    sizes = np.abs(values[np.abs(values) > 0])
    if not len(sizes):
        return 0.0
    top = int(np.log10(sizes.max()))
    for power in range(min(top, 0), top - 13, -1):
        scaled = sizes / np.float64(10) ** power
        if np.all(np.abs(scaled - scaled.round()) <= 1e-15 * scaled):
            return 10.0**power
    return 0.0
