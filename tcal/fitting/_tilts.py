"""Tilts of a loss's measure: factors t(η) that are linear between knots and constant beyond."""

from collections.abc import Sequence
from itertools import pairwise

import attrs
import numpy as np

from tcal._numerics import sort_with_order
from tcal.core import Array, BaseMeasure, Interval, Measure, domain_of, support_of

_TIED = 1e-9
"""Knots this close, as a share of the predictions' size, are one."""


@attrs.frozen(eq=False)
class Knots:
    """A tilt is Σ height·hat, with one hat function a knot. `ranks` are shares of the weight."""

    places: Array
    ranks: Array

    @classmethod
    def at_ranks(cls, z: Array, weights: Array | None, count: int) -> "Knots":
        """At the ranks (k − ½)/count of the predictions. Ties leave fewer."""
        ranks = (np.arange(count) + 0.5) / count
        places = quantiles(z, weights, ranks)
        apart = np.diff(places, prepend=-np.inf) > _TIED * np.abs(places).max()
        return cls(places[apart], ranks[apart])

    def __len__(self) -> int:
        return len(self.places)

    def tilt(self, heights: Array, z: Array) -> Array:
        return np.interp(z, self.places, heights)

    def hats(self, z: Array) -> Array:
        """One row a knot. Each column sums to one."""
        numbers = np.arange(len(self), dtype=float)
        hats = self.tilt(numbers, z) - numbers[:, None]
        np.subtract(1, np.abs(hats, out=hats), out=hats)
        return np.maximum(hats, 0, out=hats)

    def slopes(self, heights: Array, z: Array) -> Array:
        """t′(z), which is zero beyond the outer knots."""
        slopes = np.concatenate([[0], np.diff(heights) / np.diff(self.places), [0]])
        return slopes.take(np.searchsorted(self.places, z))

    def derivatives(self, z: Array, terms: Array) -> Array:
        """Those of Σ hat(z)·terms in the knots' places: by hat, row of `terms` and knot."""
        sums, hats = np.zeros((len(self), len(terms), len(self))), self.hats(z)
        for k, (low, high) in enumerate(pairwise(self.places)):
            between = np.flatnonzero((low < z) & (z <= high))
            moved = terms[:, between] @ hats[k : k + 2, between].T / (high - low)
            sums[k : k + 2, :, k : k + 2] += [moved, -moved]
        return sums


@attrs.frozen(eq=False)
class Tilted(BaseMeasure):
    """A measure times a tilt."""

    measure: Measure
    knots: Knots
    heights: Array

    def density(self, eta: Array, /) -> Array:
        return self.measure.density(eta) * self.knots.tilt(self.heights, eta)

    @property
    def atoms(self) -> Sequence[tuple[float, float]]:
        return [
            (eta, mass * self.knots.tilt(self.heights, np.array([eta])).item())
            for eta, mass in self.measure.atoms
        ]

    @property
    def domain(self) -> Interval:
        return domain_of(self.measure)

    @property
    def support(self) -> Interval | None:
        return support_of(self.measure)


def quantiles(z: Array, weights: Array | None, ranks: Array) -> Array:
    """The least values that reach these shares of the weight."""
    ordered, order = sort_with_order(z)
    passed = np.arange(1.0, len(z) + 1) if weights is None else np.cumsum(weights[order])
    places = np.searchsorted(passed, ranks * passed[-1] * (1 - 1e-12))
    return np.asarray(ordered.take(places, mode="clip"))
