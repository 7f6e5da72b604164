"""The passes over the rows: sums over the short segments of which all windows are made."""

from collections.abc import Callable

import attrs
import numpy as np

from tcal.core import Array
from tcal.pareto._scores import rescaled
from tcal.pareto._trend import Trend
from tcal.pareto._windows import Cuts


@attrs.frozen(eq=False)
class SegmentSums:
    """Sums with one entry a segment, along the last axis.

    Several parameters run along the axis before that, which a shared `mass` may lack.
    Without ties, `signals` and `gradients` are linear in V and the next three are quadratic.
    """

    mass: Array
    signals: Array
    gradients: Array
    noise: Array
    energy: Array
    covariances: Array
    ties: Array | None = None
    tied_mass: Array | None = None

    @classmethod
    def of(
        cls,
        values: Array,
        jumps: Array | None,
        weights: Array | None,
        slopes: Array,
        total: Callable[[Array], Array],
        cuts: Cuts,
        scratch: Array,
    ) -> "SegmentSums":
        """`scratch` has one row more than `slopes`. Fresh arrays would cost more than the sums."""
        scores, product = scratch[:-1], scratch[-1]
        terms = values if weights is None else weights * values
        energy = total(np.square(terms, out=product))
        centres = total(slopes if weights is None else np.multiply(slopes, weights, out=scores))
        gradients = total(np.multiply(slopes, terms, out=scores))
        mass, level, noise = _moments(terms, energy, weights, total, cuts)
        signals = np.vstack([level, gradients - centres * (level / mass)])
        ties = tied_mass = None
        if jumps is not None:
            halves = jumps / 2 if weights is None else weights * jumps / 2
            ties = _outer_sums(np.multiply(slopes, np.sqrt(halves), out=scores), product, total)
            tied_mass = total(halves)
            energy += tied_mass
            np.multiply(slopes, np.abs(terms) + halves, out=scores)
        covariances = _outer_sums(scores, product, total)
        return cls(mass, signals, gradients, noise, energy, covariances, ties, tied_mass)

    @classmethod
    def joined(cls, group: "list[SegmentSums]") -> "SegmentSums":
        fields = [(s.mass, s.signals, s.gradients, s.noise, s.energy, s.covariances) for s in group]
        return cls(*(np.stack(each, axis=-2) for each in zip(*fields, strict=True)))

    @property
    def trend(self) -> Trend:
        return Trend.of(self.mass, self.noise, self.signals)


def _moments(
    terms: Array, energy: Array, weights: Array | None, total: Callable[[Array], Array], cuts: Cuts
) -> tuple[Array, Array, Array]:
    """Each segment's weight, its sum of the weighted terms, and the variance of that sum."""
    counts, level = np.diff(cuts.positions).astype(float), total(terms)
    if weights is None:
        mass, noise = counts, energy - level**2 / counts
    else:
        mass = total(weights)
        mean = level / mass
        noise = energy - mean * (2 * total(terms * weights) - mean * total(weights**2))
    return mass, level, noise * counts / np.maximum(counts - 1, 1)


def plain_trend(
    residuals: Array, weights: Array | None, total: Callable[[Array], Array], cuts: Cuts
) -> Trend:
    terms, _ = rescaled(residuals if weights is None else residuals * weights, None)
    mass, level, noise = _moments(terms, total(terms * terms), weights, total, cuts)
    return Trend.of(mass, noise, level)


def _outer_sums(scores: Array, product: Array, total: Callable[[Array], Array]) -> Array:
    """Σ score·scoreᵀ, one entry at a time to keep memory linear."""
    size = len(scores)
    pairs = [(i, j) for i in range(size) for j in range(i + 1)]
    entries = [total(np.multiply(scores[i], scores[j], out=product)) for i, j in pairs]
    sums = np.empty((size, size, len(entries[0] if entries else total(product))))
    for (i, j), entry in zip(pairs, entries, strict=True):
        sums[i, j] = sums[j, i] = entry
    return sums
