"""The linear programme of a step function, such as quantile regression's.

It minimises tilt·θ + Σ lowᵢ·rᵢ + jumpᵢ·max(rᵢ, 0), with rᵢ = zᵢ·θ − knotᵢ.
"""

import attrs
import numpy as np
from numpy.typing import NDArray

from tcal import Array, Bounds, Design

_EPSILON = 2.0**-52
WIDE = 40
"""From so many parameters on, the interior-point method is quicker than HiGHS alone."""
_BLOCK = 8192
"""Rows to a pass. Short temporaries reuse their memory, where long ones get fresh pages."""


@attrs.frozen(eq=False)
class Vertex:
    """A solution, and for each row the share of its jump that balances the gradient."""

    params: Array
    duals: Array


@attrs.frozen(eq=False)
class Programme:
    """`size` is the mean length of a row of the design, and `leverages` are relative to it.

    Each row keeps its own low slope: in the tilt, a heavy row's would drown the light rows.
    """

    X: Design
    knots: Array
    lows: Array
    jumps: Array
    leverages: Array
    tilt: Array
    bounds: Bounds
    size: float

    def __len__(self) -> int:
        return len(self.knots)

    @property
    def small(self) -> int:
        """A number of rows for which HiGHS is as quick as smoothing."""
        return 200 + 30 * len(self.tilt)

    def residuals(self, params: Array) -> Array:
        residuals = self.X.times(params)
        residuals -= self.knots
        return residuals

    def rounding(self, params: Array) -> float:
        return 16 * _EPSILON * self.size * (16 + float(np.abs(params).sum()))

    def gap(self, vertex: Vertex) -> float:
        residuals = self.residuals(vertex.params)
        for part in _blocks(len(self)):
            residuals[part] *= (residuals[part] > 0) - vertex.duals[part]
        return float(self.jumps @ residuals)

    def within(self, kept: NDArray[np.bool_], duals: Array) -> "Programme":
        """The programme on the kept rows, with the others held at their duals."""
        tilt = self.tilt.copy()
        for part in [slice(None)] if self.X.is_sparse else _blocks(len(self)):
            pulls = self.jumps[part] * duals[part] + self.lows[part]
            pulls[kept[part]] = 0
            tilt += (self.X if self.X.is_sparse else self.X.take(part)).sums(pulls)
        return self.part(np.flatnonzero(kept), tilt)

    def part(self, rows: NDArray[np.intp], tilt: Array) -> "Programme":
        return Programme(
            self.X.take(rows),
            self.knots[rows],
            self.lows[rows],
            self.jumps[rows],
            self.leverages[rows],
            tilt,
            self.bounds,
            self.size,
        )


def _blocks(length: int) -> list[slice]:
    return [slice(start, start + _BLOCK) for start in range(0, length, _BLOCK)]


def merge_repeats(programme: Programme) -> Programme:
    """Equal rows as one, if a sample shows that there are many."""
    if len(programme) <= programme.small:
        return programme
    # Rows that agree in two random mixtures of their entries are equal.
    mixtures = np.random.default_rng(0).uniform(0.5, 1, (2, len(programme.tilt)))
    some = slice(None, None, len(programme) // 4096 + 1)
    sample = programme.X.take(some).times(mixtures[0]) + programme.knots[some]
    if len(np.unique(sample)) > 0.9 * len(sample):
        return programme
    keys = [programme.X.times(mixture) for mixture in mixtures]
    order = np.argsort(keys[0] + programme.knots)
    first = np.zeros(len(programme), dtype=bool)
    for values in (programme.knots, *keys):
        first |= np.diff(values[order], prepend=np.nan) != 0
    starts = np.flatnonzero(first)
    lows, jumps = (np.add.reduceat(v[order], starts) for v in (programme.lows, programme.jumps))
    return attrs.evolve(programme.part(order[first], programme.tilt), lows=lows, jumps=jumps)
