"""From sums over segments to the window problem, for several parameters at once."""

from collections.abc import Callable
from itertools import pairwise

import attrs
import numpy as np

from tcal.core import Array, Bounds, Indices, Mask
from tcal.pareto._cone import Cone
from tcal.pareto._segment_sums import SegmentSums
from tcal.pareto._trend import Trend
from tcal.pareto._windows import Layout

_SINGULAR = 1e-13
_TRACE = 0.25


@attrs.frozen(eq=False)
class Windows:
    """The window problem, in the coordinates of `basis`, and each window's thresholds."""

    cone: Cone
    basis: Array
    lower: Array
    upper: Array
    shares: Array

    @property
    def rank(self) -> int:
        return int(self.basis.shape[1])


@attrs.frozen(eq=False)
class Segments:
    """A row of `ends` holds one parameter's first and last prediction in each segment.

    `residuals` is the trend of z − y where V is not linear. `cross_terms` gives what dependence
    adds to the covariances of ranges of rows.
    """

    layout: Layout
    basis: Array
    ends: Array
    sums: SegmentSums
    residuals: Trend | None = None
    cross_terms: Callable[[Indices, Indices], Array] | None = None

    def may_join(self, other: "Segments") -> bool:
        plain = all(s.sums.ties is None and s.cross_terms is None for s in (self, other))
        return plain and self.basis is other.basis and self.layout.matches(other.layout)

    def joined(self, others: "list[Segments]") -> "Segments":
        """Those of several parameters as one, if they `may_join`."""
        if not others:
            return self
        group = [self, *others]
        trends = [each.residuals for each in group if each.residuals is not None]
        return attrs.evolve(
            self,
            ends=np.vstack([each.ends for each in group]),
            sums=SegmentSums.joined([each.sums for each in group]),
            residuals=Trend.joined(trends) if trends else None,
        )

    def windows(self, table: Array, bounds: Bounds) -> list[Windows]:
        """The windows of all parameters stand in one list, until the end."""
        sums, basis, positions = self.sums, self.basis, self.layout.cuts.positions
        trends = [sums.trend] if self.residuals is None else [sums.trend, self.residuals]
        owners, first, last, steep = self.layout.choose(trends)
        starts = np.searchsorted(owners, np.arange(len(table) + 1))
        wholes = starts[1:][owners] - 1
        offsets = owners * len(positions)
        edges = np.column_stack([first + offsets, last + offsets]).ravel()

        def by_window(segments: Array, *shape: int) -> Array:
            # Differences of running sums would lose the small ones.
            padded = np.zeros((*shape, len(table), len(positions)))
            padded[..., :-1] = segments.reshape(*shape, len(table), len(positions) - 1)
            flat = padded.reshape(*shape, len(table) * len(positions))
            return np.add.reduceat(flat, edges, axis=-1)[..., ::2].T

        rank = basis.shape[1]
        covariances = by_window(sums.covariances, rank, rank)
        gradients, energy = by_window(sums.gradients, rank), by_window(sums.energy)
        pivots = steep | _may_stay_put(covariances)
        if self.cross_terms is not None:
            covariances += self.cross_terms(positions[first], positions[last])
        shares = pivots * _trace_of_overall_loss(gradients, energy, wholes)
        gradients = _blended(gradients, shares, wholes)
        covariances, ties = _blended(covariances, shares**2, wholes), None
        if sums.ties is not None and sums.tied_mass is not None:
            ties = by_window(sums.ties, rank, rank) * by_window(sums.tied_mass)[:, None, None]
            ties = _blended(ties, shares**2, wholes)

        thresholds = np.empty((len(table), len(positions)))
        thresholds[:, 0], thresholds[:, -1] = -np.inf, np.inf
        thresholds[:, 1:-1] = (self.ends[:, 1:-1:2] + self.ends[:, 2::2]) / 2
        lower, upper = thresholds.take(edges[::2]), thresholds.take(edges[1::2])
        found = []
        for row, (start, end) in enumerate(pairwise(starts.tolist())):
            own = slice(start, end)
            tied = None if ties is None else ties[own]
            cone = Cone(gradients[own], covariances[own], tied, walls_at(table[row], bounds, basis))
            found.append(Windows(cone, basis, lower[own], upper[own], shares[own]))
        return found


def walls_at(params: Array, bounds: Bounds, basis: Array) -> Array:
    """Rows a with aᵀd ≤ 0 for every direction d that the active bounds allow."""
    low, high = params <= bounds[0], params >= bounds[1]
    if not (low.any() or high.any()):
        return basis[:0]
    walls = np.vstack([-basis[low], basis[high]])
    return np.asarray(walls[walls.any(axis=1)])


def _may_stay_put(covariances: Array) -> Mask:
    """The windows whose predictions some direction leaves unchanged."""
    traces = np.einsum("kii->k", covariances)
    # A determinant is much quicker than a spectrum, and clears most windows.
    with np.errstate(invalid="ignore"):
        singular: Mask = ~(np.linalg.det(covariances / traces[:, None, None]) > _SINGULAR)
    if singular.any():
        spectra = np.linalg.eigvalsh(covariances[singular])
        singular[singular] = spectra.min(axis=1, initial=np.inf) <= _SINGULAR * traces[singular]
    return singular


def _trace_of_overall_loss(gradients: Array, energy: Array, wholes: Indices) -> Array:
    """The share of the overall loss that moves each window's gradient by a fraction of its noise.

    Dominance lets a loss stay as it is, which the ratio 0/0 cannot show; with this share added it
    counts as a gain. That matters where a direction pivots on tied predictions, and at an end of
    the data where the model crosses the truth: if V keeps its slope it crosses once at most, and
    some pivot nearby improves on all thresholds, though the data cannot tell which.
    """
    length = np.sqrt(np.einsum("ki,ki->k", gradients, gradients))
    overall = np.maximum(np.maximum(length, 10 * np.sqrt(energy)), 1e-100)[wholes]
    shares: Array = _TRACE * np.sqrt(energy) / overall
    shares[wholes] = 0
    return shares


def _blended(sums: Array, shares: Array, wholes: Indices) -> Array:
    blended, some = np.array(sums, order="C"), np.flatnonzero(shares)
    blended[some] += (blended[wholes[some]].T * shares[some]).T
    return blended
