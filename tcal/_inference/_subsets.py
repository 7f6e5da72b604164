"""Normal scores for the sums of w·V over any sets of rows, good far into the tails.

A search judges its best set at about five standard deviations, so each score is the least that
several views of the variance allow: the working model, the set's own sandwich and, for dependent
rows, both of these again with the dependence.
"""

from collections.abc import Sequence

import attrs
import numpy as np

from tcal._data import Rows
from tcal._engine import bind
from tcal._inference._cells import Cells, cell_count, even_edges
from tcal._inference._covariance import IndependentRows, RowDependence
from tcal._inference._dependence import dependence_of
from tcal._inference._evidence import Evidence, jump_shares
from tcal._inference._intervals import OUT_OF_SAMPLE
from tcal._inference._normal_scores import from_student, variance_on_the_way
from tcal._inference._projection import Projection
from tcal._inference._slopes import tie_slack
from tcal._inference._spread import row_spread
from tcal._inference._totals import Totals
from tcal._inference._working import Spread
from tcal._numerics import ratio, sort_with_order
from tcal.core import Array, IdentificationFunction, Mask, PerRow

_LEAST_FREE = 0.05
"""Where a fit absorbs more of a sum's variance, the rest is mostly the error of the projection."""


@attrs.frozen(eq=False)
class Subsets:
    """Each row's score a·w·V and its spread, in the rows' own order. The variances add up to one.

    The instrument a is one over the size of the scores' rare values at z. That is constant for
    counts and events, and one over the deviation for a scale family: in both, the best choice
    against an error that is constant on the link scale.
    """

    left: Array
    right: Array
    """The same object as `left` where V has no jumps."""
    spread: Spread
    assumptions: str
    _fit: "_Fit | None"
    _clumps: "_Clumps | None"

    @classmethod
    def of(
        cls,
        functional: IdentificationFunction,
        rows: Rows,
        z: Array,
        jacobian: Array | None = None,
        density: Array | None = None,
    ) -> "Subsets":
        """`jacobian` and `density` are as for `Projection`, if z was fitted to these rows."""
        slack: PerRow = rows.tie_slack(z)
        projection, origin = None, OUT_OF_SAMPLE
        if jacobian is not None:
            bound = bind(functional, rows.y)
            projection = Projection.of(bound, z, rows.weights, jacobian, density)
            slack = slack + tie_slack(bound, z)
            origin = f"{projection.parameters} parameters were estimated on these rows"
        evidence = Evidence.of(
            functional, rows.y, z, rows.weights, slack=slack, outcomes=rows.outcomes
        )
        if projection is not None:
            evidence = projection.settled(evidence)
        spread, instrument = _spread_and_instrument(evidence, z)
        left = evidence.left * instrument
        right = left if evidence.right is evidence.left else evidence.right * instrument
        own = None if spread.own is None else spread.own * instrument**2
        third = spread.third * (instrument * instrument * instrument)
        spread = Spread(spread.variance * instrument**2, third, own, spread.freedom)
        fit = _Fit(projection, instrument, projection.unsolved(evidence)) if projection else None
        clumps = None if rows.dependence.independent else _Clumps.of(rows, left, right, spread)
        first = (clumps.estimator if clumps else rows.dependence).description
        stated = filter(None, [first, evidence.assumption, f"and {origin}"])
        return cls(left, right, spread, ", ".join(stated), fit, clumps)

    @property
    def is_plain(self) -> bool:
        """Whether a set's variance is the sum of its rows' variances."""
        return self._fit is None and self._clumps is None

    def without(self, sets: Sequence[Mask]) -> "Subsets":
        """The scores that remain after a least-squares fit of one error for each of the `sets`."""
        variance = self.spread.variance
        products = [[variance @ (first & second) for first in sets] for second in sets]
        sums = [np.clip(0, self.left @ each, self.right @ each) for each in sets]
        errors = np.linalg.lstsq(np.array(products), np.array(sums))[0]
        explained = variance * sum(error * each for error, each in zip(errors, sets, strict=True))
        left = self.left - explained
        right = left if self.right is self.left else self.right - explained
        return attrs.evolve(self, left=left, right=right)

    @property
    def residuals(self) -> Array:
        """The scores, and zero where an outcome ties with its prediction."""
        return self.left if self.right is self.left else np.clip(0, self.left, self.right)

    def score(self, inside: Mask) -> float:
        """The normal score of these rows' sum: positive where z looks too high."""
        spread, held = self.spread, np.flatnonzero(inside)
        sums = np.array([self.left.take(held).sum(), self.right.take(held).sum()])
        variances, terms = spread.variance.take(held), self.residuals.take(held)
        plain, loadings = float(variances.sum()), None
        if self._fit is not None:
            loadings, unsolved = self._fit.loadings(inside.astype(float))
            sums, enlarged = sums - unsolved, loadings * self._fit.leverage**0.5
            variances, terms = enlarged**2 * spread.variance, enlarged * self.residuals
        total = float(np.clip(0, *sums))
        if not total or not plain or not variances.any():
            return 0.0
        sizes = np.sign(total) * spread.third.take(held, axis=1).sum(axis=1) / plain
        size, lacking = sizes[0], sizes[1 if total > 0 else 2]
        sum_, variance = np.asarray(abs(total)), np.maximum(variances.sum(), _LEAST_FREE * plain)
        used, bounds = variance_on_the_way(sum_, variance, size, None, lacking), []
        if spread.own is not None:
            own, freedom = _centred(IndependentRows(len(terms)), terms, variances)
            own = float(variance_on_the_way(sum_, np.zeros(()), size, np.asarray(own), lacking))
            bounds.append(_student(abs(total), own, freedom))
        if (clumps := self._clumps) is not None:
            loadings = inside.astype(float) if loadings is None else loadings
            effect, bound = clumps.effect_and_score(loadings, abs(total), float(used))
            # Clumps of counts are negative binomial, whose κ is 2·effect − 1 times Poisson's.
            clumped = variance * effect, size * (2 * effect - 1 if size > 0 else 1)
            used = np.maximum(used, variance_on_the_way(sum_, *clumped, None, lacking))
            bounds.append(bound)
        score = min([_student(abs(total), float(used), spread.freedom), *bounds])
        return float(np.sign(total) * score)


def _centred(estimator: RowDependence, terms: Array, variances: Array) -> tuple[float, float]:
    """A sum's sandwich and its degrees of freedom. Uncentred, an error would pass for noise."""
    shares = variances / variances.sum()
    leverage = float(estimator.covariance(shares))
    if leverage >= 1 - 1e-9:
        return 0.0, 0.0
    own = float(estimator.covariance(terms - terms.sum() * shares)) / (1 - leverage)
    return own, min(1 / leverage - 1, estimator.degrees_of_freedom)


def _student(total: float, variance: float, freedom: float) -> float:
    """The normal score. A sum without degrees of freedom shows nothing."""
    if freedom <= 0:
        return 0.0
    return float(from_student(np.asarray(total / max(variance, 1e-300) ** 0.5), freedom))


def _spread_and_instrument(evidence: Evidence, z: Array) -> tuple[Spread, Array]:
    ordered, order = sort_with_order(z)
    cells = Cells(order, even_edges(ordered, cell_count(len(z))))
    evidence = evidence.in_order(order)
    spread = row_spread(evidence, ordered, cells, Totals.of(evidence, cells))
    variances, instrument = cells.sums(spread.variance), np.ones(len(cells))
    if spread.own is not None and (sizes := np.abs(cells.sums(spread.third.T)).sum(axis=1)).all():
        instrument = variances / sizes
        instrument = ratio(instrument, instrument.max())
    instrument /= np.sqrt(instrument**2 @ variances) or 1
    places = cells.unsorted(np.arange(len(z)))
    return spread.take(places), np.repeat(instrument, cells.sizes).take(places)


@attrs.frozen(eq=False)
class _Fit:
    projection: Projection
    instrument: Array
    unsolved: Array

    @property
    def leverage(self) -> float:
        """Residuals are smaller than errors, by the rows' mean leverage."""
        rows = len(self.instrument)
        return rows / max(rows - self.projection.parameters, 1e-9)

    def loadings(self, counted: Array) -> tuple[Array, float]:
        """How each score counts in a sum once the fit is taken out, and what it left unsolved."""
        absorbed = (counted * self.instrument) @ self.projection.absorbed
        taken = ratio(self.projection.instruments @ absorbed, self.instrument)
        return counted - taken, float(absorbed @ self.unsolved)


@attrs.frozen(eq=False)
class _Clumps:
    """Dependent rows, with one working correlation for all pairs of rows that are linked."""

    estimator: RowDependence
    scores: Array
    deviations: Array
    correlation: float

    @classmethod
    def of(cls, rows: Rows, left: Array, right: Array, spread: Spread) -> "_Clumps":
        scores = left + (right - left) * jump_shares(left.sum(keepdims=True), right.sum())
        estimator = dependence_of(rows, scores, corrected=True)
        deviations, centred = np.sqrt(spread.variance), scores - scores.sum() * spread.variance
        seen = ratio(estimator.covariance(centred), centred @ centred) - 1
        most = float(estimator.covariance(deviations)) - 1
        correlation = float(np.clip(seen / most, 0, 1)) if most > 1e-9 else 0.0
        return cls(estimator, scores, deviations, correlation)

    def effect_and_score(self, loadings: Array, total: float, used: float) -> tuple[float, float]:
        """The working factor on a sum's variance, and its normal score by its own units.

        Of the variance `used` for independent rows, the part that the sample did not show is taken
        to clump as the uncentred scores do: a set without events may have missed them in clumps.
        """
        covariance, deviations = self.estimator.covariance, loadings * self.deviations
        if not (variance := float(deviations @ deviations)):
            return 1.0, 0.0
        effect = 1 + self.correlation * max(float(covariance(deviations)) / variance - 1, 0)
        terms = loadings * self.scores
        own, freedom = _centred(self.estimator, terms, deviations**2)
        if 0 < (apart := float(terms @ terms)) < used:
            own += (used - apart) * max(float(covariance(terms)) / apart, 1)
        return effect, _student(total, own, freedom)
