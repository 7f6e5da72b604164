"""The gradients of the window losses at one parameter after another.

Window k has the gradient g_k = Σ w·V(m, y)·∇m over its rows, with covariance S_k. Where V jumps at
a prediction, a row that moves up pays V(m+, y) and one that moves down V(m, y). The sum of those
costs is at most dᵀg_k + √(dᵀQ_k d), with g_k taken at the middle of each jump.
"""

from functools import cached_property

import attrs
import numpy as np

from tcal.core._arrays import sort_with_order
from tcal.core._dependence import IndependentRows, covariance_of_sum
from tcal.core._functional import BoundV, bind
from tcal.core._model import HasDesign, predictions
from tcal.core._types import Array, Indices, Mask
from tcal.pareto._cone import Cone
from tcal.pareto._scores import TIE, Slopes, fewest_rows, identify_across, is_linear, rescaled
from tcal.pareto._segment_sums import SegmentSums, plain_trend
from tcal.pareto._study import Study
from tcal.pareto._windows import Cuts, choose_windows, ladder, sums_between

_FLOOR_GROWS_FROM = 1000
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
class _Arranged:
    """The rows in one order."""

    order: Indices
    X: Array
    bound: BoundV
    weights: Array | None
    slopes: Slopes | None

    def part(self, rows: slice | Indices) -> "_Arranged":
        return _Arranged(
            self.order[rows],
            self.X[rows],
            self.bound.take(rows),
            None if self.weights is None else self.weights[rows],
            self.slopes and attrs.evolve(self.slopes, values=self.slopes.values[:, rows]),
        )


@attrs.define(eq=False, slots=False)
class Scanner:
    """Keeps the rows sorted from one parameter to the next, so it serves one thread only.

    If `central`, the lowest and the highest twentieth of the predictions are left out.
    """

    study: Study
    central: bool = False
    _arranged: _Arranged | None = None

    def prepare(self, params: Array) -> None:
        """Do now what copies of this scanner would each have to."""
        self._arrange(params)
        _ = self._fewest, self.study.spread

    def windows(self, params: Array) -> Windows | None:
        """None if the predictions are not finite or leave the functional's domain."""
        rows, z, rising = self._arrange(params)
        if not self.study.admits(z[0], z[-1]):
            return None
        slopes = rows.slopes or Slopes.of(self.study, params, rows.X, rows.weights)
        rows = attrs.evolve(rows, slopes=slopes)
        if not slopes.moves_all_rows and slopes.values.any():
            # Rows that no parameter moves would only fill windows without bearing on them.
            moving = np.flatnonzero(slopes.values.any(axis=0))
            rows, z = rows.part(moving), z[moving]
        if self.central:
            part = _central(z, rising=rising)
            rows, z = rows.part(part), z[part]
        return self._windows_of(params, rows, z, rising=rising)

    def _windows_of(self, params: Array, rows: _Arranged, z: Array, *, rising: bool) -> Windows:
        ordered, slopes = z if rising else z[::-1], rows.slopes
        assert slopes is not None
        tolerance = TIE * max(-ordered[0], ordered[-1], self.study.spread)
        offer = ladder(len(z), self._fewest)
        cuts = Cuts.of(ordered, offer.cells, tolerance)
        starts = cuts.positions[:-1] if rising else len(z) - cuts.positions[:0:-1]

        def by_segment(values: Array) -> Array:
            return np.add.reduceat(values, starts, axis=-1)[..., :: 1 if rising else -1]

        values, jumps = identify_across(self.study, rows.bound, z, tolerance)
        values, jumps = rescaled(values, jumps)
        scratch = self._scratch[: len(slopes.values) + 1, : len(z)]
        sums = SegmentSums.of(values, jumps, rows.weights, slopes.values, by_segment, cuts, scratch)
        trends = [sums.trend]
        if not is_linear(rows.bound):
            trends.append(plain_trend(z - rows.bound.anchor, rows.weights, by_segment, cuts))
        first, last, steep = choose_windows(offer, cuts, trends)

        def by_window(segments: Array) -> Array:
            return np.moveaxis(sums_between(segments, first, last), -1, 0)

        covariances = by_window(sums.covariances)
        gradients, energy = by_window(sums.gradients), by_window(sums.energy)
        pivots = steep | _may_stay_put(covariances)
        begins, ends = cuts.positions[first], cuts.positions[last]
        if not isinstance(self.study.rows.dependence, IndependentRows):
            spans = (begins, ends) if rising else (len(z) - ends, len(z) - begins)
            covariances += self._cross_terms(rows, (slopes.values * sums.terms).T, *spans)
        ties = None if sums.ties is None else by_window(sums.ties)
        if ties is not None and sums.tied_mass is not None:
            ties *= by_window(sums.tied_mass)[:, None, None]

        shares = pivots * _trace_of_overall_loss(gradients, energy)
        cone = Cone(
            _blended(gradients, shares),
            _blended(covariances, shares**2),
            None if ties is None else _blended(ties, shares**2),
            self._walls(params, slopes.basis),
        )
        lower, upper = _between(ordered, begins), _between(ordered, ends)
        return Windows(cone, slopes.basis, lower, upper, shares)

    def _arrange(self, params: Array) -> tuple[_Arranged, Array, bool]:
        """Rows in which the predictions rise or fall, those predictions, and which it is."""
        study, last = self.study, self._arranged
        if last is not None:
            z = predictions(study.model, params, last.X)
            if (rising := bool((z[1:] >= z[:-1]).all())) or (z[1:] <= z[:-1]).all():
                return last, z, rising
        z = study.predict(params)
        z, order = sort_with_order(np.where(np.isnan(z), np.inf, z))
        weights, slopes = study.rows.weights, self._constant_slopes
        self._arranged = _Arranged(
            order,
            study.X.take(order, axis=0),
            bind(study.functional, study.rows.y.take(order)),
            None if weights is None else weights.take(order),
            slopes and attrs.evolve(slopes, values=slopes.values.take(order, axis=1)),
        )
        return self._arranged, z, True

    @cached_property
    def _constant_slopes(self) -> Slopes | None:
        study = self.study
        if isinstance(study.model, HasDesign) and study.model.inverse_link is None:
            return Slopes.of(study, np.zeros(study.size), study.X, study.rows.weights)
        return None

    @cached_property
    def _scratch(self) -> Array:
        return np.empty((self.study.size + 1, len(self.study.rows)))

    @cached_property
    def _fewest(self) -> int:
        # A bounded V bends sharply where a steep line crosses the truth, at any n. Only a growing
        # floor on the windows lets the evidence against such lines grow.
        growth = np.sqrt(max(len(self.study.rows) / _FLOOR_GROWS_FROM, 1))
        return int(fewest_rows(self.study) * growth)

    def _cross_terms(self, rows: _Arranged, scores: Array, begins: Indices, ends: Indices) -> Array:
        """What dependence adds to each window's covariance."""
        dependence = self.study.rows.dependence
        added = np.empty((len(begins), scores.shape[1], scores.shape[1]))
        for window, part in enumerate(map(slice, begins, ends)):
            masked = np.zeros((len(self.study.rows), scores.shape[1]), order="F")
            masked[rows.order[part]] = scores[part]
            added[window] = covariance_of_sum(masked, dependence) - scores[part].T @ scores[part]
        return added

    def _walls(self, params: Array, basis: Array) -> Array:
        lower, upper = self.study.bounds
        walls = np.vstack([-basis[params <= lower], basis[params >= upper]])
        return walls[walls.any(axis=1)]


def _central(z: Array, *, rising: bool) -> slice:
    ordered = z if rising else -z
    start = np.searchsorted(ordered, ordered[len(z) // 20])
    return slice(start, np.searchsorted(ordered, ordered[-1 - len(z) // 20], side="right"))


def _may_stay_put(covariances: Array) -> Mask:
    """The windows whose predictions some direction leaves unchanged."""
    traces = np.einsum("kii->k", covariances)
    # A determinant is much quicker than a spectrum, and clears most windows.
    with np.errstate(invalid="ignore"):
        singular: Mask = ~(np.linalg.det(covariances / traces[:, None, None]) > _SINGULAR)
    spectra = np.linalg.eigvalsh(covariances[singular])
    singular[singular] = spectra.min(axis=1, initial=np.inf) <= _SINGULAR * traces[singular]
    return singular


def _trace_of_overall_loss(gradients: Array, energy: Array) -> Array:
    """The share of the overall loss that moves each window's gradient by a fraction of its noise.

    Dominance lets a loss stay as it is, which the ratio 0/0 cannot show; with this share added it
    counts as a gain. That matters where a direction pivots on tied predictions, and at an end of
    the data where the model crosses the truth: if V keeps its slope it crosses once at most, and
    some pivot nearby improves on all thresholds, though the data cannot tell which.
    """
    overall = max(np.linalg.norm(gradients[-1]), 10 * np.sqrt(energy[-1]), 1e-100)
    shares: Array = _TRACE * np.sqrt(energy) / overall
    shares[-1] = 0
    return shares


def _blended(sums: Array, shares: Array) -> Array:
    return np.asarray(sums + np.multiply.outer(shares, sums[-1]))


def _between(ordered: Array, positions: Indices) -> Array:
    """The threshold halfway across each cut; the outer ones are infinite."""
    middle = (ordered.take(positions - 1) + ordered.take(positions, mode="clip")) / 2
    return np.where(positions == 0, -np.inf, np.where(positions == len(ordered), np.inf, middle))
