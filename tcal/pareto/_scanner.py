"""The gradients of the window losses at one parameter after another.

Window k has the gradient g_k = Σ w·V(m, y)·∇m over its rows, with covariance S_k. Where V jumps at
a prediction, a row that moves up pays V(m+, y) and one that moves down V(m, y). The sum of those
costs is at most dᵀg_k + √(dᵀQ_k d), with g_k taken at the middle of each jump.
"""

from functools import cached_property

import attrs
import numpy as np

from tcal._engine import BoundV, bind, predictions
from tcal._inference import dependence_of
from tcal._numerics import sort_with_order
from tcal.core import Array, HasDesign, Indices, InputError, PerRow
from tcal.pareto._assembly import Segments, Windows
from tcal.pareto._expansion import Expansion
from tcal.pareto._scores import TIE, Slopes, fewest_rows, values_and_jumps
from tcal.pareto._segment_sums import SegmentSums, plain_trend
from tcal.pareto._study import Study
from tcal.pareto._windows import Cuts, Layout, ladder

_FLOOR_GROWS_FROM = 1000
_EXPANDS_FROM = 64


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


@attrs.frozen(eq=False)
class _Line:
    """Predictions that rise with one covariate, or fall.

    `design` has a column for the lowest prediction, the ends of each segment, and the highest.
    """

    design: Array
    layout: Layout
    expansion: Expansion


@attrs.define(eq=False, slots=False)
class Scanner:
    """Keeps the rows sorted from one parameter to the next, so it serves one thread only.

    If `central`, the lowest and the highest twentieth of the predictions are left out.
    """

    study: Study
    central: bool = False
    _arranged: _Arranged | None = None
    _lines: tuple[_Line, ...] = ()

    def prepare(self, params: Array, candidates: int) -> None:
        """Do now what copies of this scanner would each have to, for about so many candidates."""
        self._arrange(params)
        _ = self._fewest, self.study.spread
        self._lines = self._expand() if candidates >= _EXPANDS_FROM else ()

    def windows(self, params: Array) -> Windows | None:
        """None if the predictions are not finite or leave the functional's domain."""
        return self.scan(params[None], strict=True).get(0)

    def scan(self, table: Array, *, strict: bool) -> dict[int, Windows]:
        """The `windows` of a few parameters, by row. Unless `strict`, failures are left out."""
        found = self._expanded(table)
        waiting: dict[int, Segments] = {}

        def finish() -> None:
            if rows := list(waiting):
                first, *others = waiting.values()
                windows = first.joined(others).windows(table[rows], self.study.bounds)
                found.update(zip(rows, windows, strict=True))
                waiting.clear()

        for row in [row for row in range(len(table)) if row not in found]:
            try:
                segments = self._segments(table[row])
            except InputError:
                if strict:
                    raise
                continue
            if segments is not None:
                if waiting and not segments.may_join(next(iter(waiting.values()))):
                    finish()
                waiting[row] = segments
        finish()
        return found

    def _segments(self, params: Array) -> Segments | None:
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
        return self._summed(rows, z, rising=rising)

    def _expanded(self, table: Array) -> dict[int, Windows]:
        """Those parameters' windows that need no pass over the rows."""
        found: dict[int, Windows] = {}
        for line in self._lines:
            assert self._constant_slopes is not None
            with np.errstate(over="ignore", invalid="ignore"):
                z = table @ line.design
            rows = np.flatnonzero(z[:, 0] < z[:, -1])
            if not len(rows) or not self.study.admits(z[rows, 0].min(), z[rows, -1].max()):
                continue
            ends = z[rows, 1:-1]
            clear, sums = line.expansion.sums(ends, self._tolerance(ends[:, 0], ends[:, -1]))
            if len(rows := rows[clear]):
                segments = Segments(line.layout, self._constant_slopes.basis, ends[clear], sums)
                windows = segments.windows(table[rows], self.study.bounds)
                found.update(zip(rows.tolist(), windows, strict=True))
        return found

    def _summed(self, rows: _Arranged, z: Array, *, rising: bool) -> Segments:
        ordered, slopes = z if rising else z[::-1], rows.slopes
        assert slopes is not None
        tolerance = float(self._tolerance(ordered[0], ordered[-1]))
        offer = ladder(len(z), self._fewest)
        cuts = Cuts.of(ordered, offer.cells, tolerance)
        starts = cuts.positions[:-1] if rising else len(z) - cuts.positions[:0:-1]

        def by_segment(values: Array) -> Array:
            return np.add.reduceat(values, starts, axis=-1)[..., :: 1 if rising else -1]

        values, jumps = values_and_jumps(self.study, rows.bound, z, tolerance)
        scratch = self._scratch[: len(slopes.values) + 1, : len(z)]
        sums = SegmentSums.of(values, jumps, rows.weights, slopes.values, by_segment, cuts, scratch)
        residuals = None
        if not rows.bound.is_linear:
            errors = np.subtract(z, rows.bound.anchor, out=scratch[0])
            residuals = plain_trend(errors, rows.weights, by_segment, cuts)

        def cross_terms(begins: Indices, ends: Indices) -> Array:
            terms = values if rows.weights is None else rows.weights * values
            spans = (begins, ends) if rising else (len(z) - ends, len(z) - begins)
            return self._cross_terms(rows, (slopes.values * terms).T, *spans)

        ends, dependent = ordered[cuts.outer_rows][None], None if self._independent else cross_terms
        return Segments(Layout(offer, cuts), slopes.basis, ends, sums, residuals, dependent)

    def _expand(self) -> tuple[_Line, ...]:
        """Both lines, if V is linear and one column of a design orders all predictions."""
        study, slopes = self.study, self._constant_slopes
        bound = bind(study.functional, study.rows.y)
        if not (slopes and slopes.moves_all_rows and self._independent and bound.is_linear):
            return ()
        assert isinstance(study.model, HasDesign)
        design = study.model.design(study.X)
        varying = np.flatnonzero((design != design[0]).any(axis=0))
        if len(varying) != 1:
            return ()
        covariate, order = sort_with_order(np.ascontiguousarray(design[:, varying[0]]))
        extremes, found = order[[0, -1]], []
        for places, ranked, (low, high) in (
            (covariate, order, extremes),
            (-covariate[::-1], order[::-1], extremes[::-1]),
        ):
            part = _central(places, rising=True) if self.central else slice(None)
            rows = self._in_order(ranked[part])
            assert rows.slopes is not None
            offer = ladder(len(rows.X), self._fewest)
            cuts = Cuts.of(places[part], offer.cells, 0)
            expansion = Expansion.of(
                places[part], rows.bound, rows.weights, rows.slopes.values, cuts
            )
            needed = np.concatenate([[low], rows.order[cuts.outer_rows], [high]])
            found.append(_Line(design[needed].T, Layout(offer, cuts), expansion))
        return tuple(found)

    def _tolerance(self, lowest: PerRow, highest: PerRow) -> Array:
        return np.asarray(TIE * np.maximum(np.maximum(-lowest, highest), self.study.spread))

    @cached_property
    def _independent(self) -> bool:
        return self.study.rows.dependence.independent

    def _arrange(self, params: Array) -> tuple[_Arranged, Array, bool]:
        """Rows in which the predictions rise or fall, those predictions, and which it is."""
        study, last = self.study, self._arranged
        if last is not None:
            z = predictions(study.model, params, last.X)
            if (rising := bool((z[1:] >= z[:-1]).all())) or (z[1:] <= z[:-1]).all():
                return last, z, rising
        z = study.predict(params)
        z, order = sort_with_order(np.where(np.isnan(z), np.inf, z))
        self._arranged = self._in_order(order)
        return self._arranged, z, True

    def _in_order(self, order: Indices) -> _Arranged:
        study, weights, slopes = self.study, self.study.rows.weights, self._constant_slopes
        return _Arranged(
            order,
            study.X.take(order, axis=0),
            bind(study.functional, study.rows.y.take(order)),
            None if weights is None else weights.take(order),
            slopes and attrs.evolve(slopes, values=slopes.values.take(order, axis=1)),
        )

    @cached_property
    def _constant_slopes(self) -> Slopes | None:
        return Slopes.if_constant(self.study)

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
        total = len(self.study.rows)
        in_time = np.zeros((total, scores.shape[1]), order="F")
        in_time[rows.order] = scores
        dependence = dependence_of(self.study.rows, in_time)
        added = np.empty((len(begins), scores.shape[1], scores.shape[1]))
        for window, part in enumerate(map(slice, begins, ends)):
            own = scores[part]
            added[window] = dependence.covariance_among(rows.order[part], own, total) - own.T @ own
        return added


def _central(z: Array, *, rising: bool) -> slice:
    ordered = z if rising else -z
    start = np.searchsorted(ordered, ordered[len(z) // 20])
    return slice(start, np.searchsorted(ordered, ordered[-1 - len(z) // 20], side="right"))
