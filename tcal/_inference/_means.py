"""Weighted means with their errors, for all rows or for thousands of groups at once.

This is `_coefficients` in closed form, for a design of one dummy a group: a row's or a cluster's
leverage is its share of its group's weight.
"""

import attrs
import numpy as np

from tcal._data import Rows
from tcal._inference._cells import Cells
from tcal._inference._covariance import RowDependence, sum_by
from tcal._inference._dependence import dependence_of
from tcal._inference._intervals import Estimates, by_side
from tcal._inference._residuals import (
    PooledSkew,
    case_weight_factor,
    leverage_factor,
    power_sums,
)
from tcal._numerics import ratio
from tcal.core import Array, Indices, PerRow

ONE_UNIT = "one row or cluster has all the weight, which leaves nothing to measure the noise"
"""Why the error of a mean is infinite."""


def means_of(rows: Rows, values: Array, known_skew: float = 0.0) -> Estimates:
    """The weighted mean of one value a row."""
    return Averaging.of(rows).means(values, known_skew)


@attrs.frozen(eq=False)
class Averaging:
    """All that the errors of the cells' means take from the weights, for any number of values."""

    rows: Rows
    cells: Cells
    weights: Array | None
    totals: Array
    loadings: Array
    """What turns a residual into a score: one a row, or without weights one a cell."""
    freedom: Array
    leaning: Array
    """A mean's third cumulant over its second, if that of each residual is one."""

    @classmethod
    def of(
        cls, rows: Rows, cells: Cells | None = None, weights: Array | None = None
    ) -> "Averaging":
        """For all rows, or for `cells` that are not empty, with the `weights` in their order."""
        if cells is None:
            cells, weights = Cells.whole(len(rows)), rows.weights
        clustered = bool(rows.dependence.clusters)  # their leverage is corrected for later
        if weights is None:
            totals = cells.sizes.astype(float)
            shares = 1 / totals
            factors = leverage_factor(shares)
            freedom = _freedom(totals * (shares * factors) ** 2, factors == 0)
            loadings = shares if clustered else shares * factors
            return cls(rows, cells, None, totals, loadings, freedom, shares)
        totals, loadings = cells.sums(weights), np.empty(len(weights))

        def share_out(some: slice, held: slice, part: Cells) -> list[Array]:
            shares = np.divide(weights[some], part.spread(totals[held]), out=loadings[some])
            return [part.sums(squares := shares * shares), part.dots(squares, shares)]

        def correct(some: slice, held: slice, part: Cells) -> list[Array]:
            shares = loadings[some]
            case = case_weight_factor(shares, part.spread(borrowed[held]))
            factors = leverage_factor(shares)
            exact = np.zeros(len(part)) if factors.min() else part.sums(1.0 * (factors == 0))
            factors *= shares
            np.multiply(shares if clustered else factors, case, out=shares)
            return [part.dots(factors, factors), exact]

        borrowed, cubes = cells.table(share_out)
        freedom = _freedom(*cells.table(correct))
        return cls(rows, cells, weights, totals, loadings, freedom, cubes / borrowed)

    def means(self, values: Array, known_skew: PerRow = 0.0) -> Estimates:
        """Of `values` in the order of the cells.

        `known_skew` is each mean's third cumulant over its second, where that is known whether or
        not the sample shows it, and otherwise zero.
        """
        cells, weights, links = self.cells, self.weights, self.rows.dependence
        means = (
            cells.sums(values) if weights is None else cells.dots(values, weights)
        ) / self.totals
        unit = float(max(values.max() - means.min(), means.max() - values.min())) or 1.0
        unit = max(unit, 1e-300)  # so that it has a reciprocal
        scores = None if links.independent else np.empty(len(values))

        def moments(some: slice, held: slice, part: Cells) -> list[Array]:
            residuals = values[some] - part.spread(means[held])
            residuals *= 1 / unit
            sums = power_sums(residuals, part)
            if weights is None:
                loadings = self.loadings[held]
                if scores is not None:
                    np.multiply(residuals, part.spread(loadings), out=scores[some])
                return [loadings**2 * sums[0], loadings**3 * sums[1], *sums]
            sums += power_sums(residuals * weights[some], part)
            own = residuals if scores is None else scores[some]
            np.multiply(residuals, self.loadings[some], out=own)
            return [part.dots(own, own), part.dots(own * own, own), *sums]

        table = cells.table(moments)
        skew = PooledSkew.from_sums(*table[2:].sum(axis=1).reshape(-1, 4).tolist())
        pooled = skew.size / self.totals if skew.exposures else skew.size * self.leaning
        if scores is None:
            variances, own, freedom = table[0], ratio(table[1], table[0]), self.freedom
            description = links.description
        else:
            variances, own, freedom, description = self._dependent(scores)
        errors = np.where(freedom > 0, unit * np.sqrt(np.maximum(variances, 0)), np.inf)
        growth = by_side([unit * own, np.where(known_skew, known_skew, unit * pooled)], skew.sure)
        return Estimates(means, errors, np.maximum(freedom, 1), growth, description)

    def _dependent(self, scores: Array) -> tuple[Array, Array, Array, str]:
        """The variances, skews and degrees of freedom, which take the rows in their own order."""
        rows, cells, freedom = self.rows, self.cells, self.freedom
        by = _Groups(None, 1, len(rows))
        if cells.order is not Cells.UNMOVED:
            by = _Groups(cells.unsorted(cells.codes()), len(cells), len(rows))
            scores = cells.unsorted(scores)
        totals = by.spread(self.totals)
        shares = 1 / totals if rows.weights is None else rows.weights / totals
        if rows.dependence.clusters:
            freedom = _correct_clusters(rows, by, scores, shares)
        dependence = dependence_of(rows, scores, corrected=True)
        variances, own, most = _by_blocks(dependence, by, scores, shares)
        freedom = np.minimum(freedom, np.minimum(most, dependence.degrees_of_freedom))
        return variances, own, freedom, dependence.description


@attrs.frozen(eq=False)
class _Groups:
    """Each of `length` entries belongs to one of `count` groups. Without codes, there is one."""

    codes: Indices | None
    count: int
    length: int

    def sums(self, values: Array) -> Array:
        if self.codes is None:
            return np.array([values.sum() * (self.length / len(values))])
        return sum_by(self.codes, np.broadcast_to(values, self.length), self.count)

    def spread(self, values: Array) -> Array:
        """Each entry's group's value, or for one group that value alone, which broadcasts."""
        return values if self.codes is None else values[self.codes]

    def within(self, clusters: Indices) -> tuple["_Groups", "_Groups"]:
        """The rows by pair of group and cluster, and those pairs by group."""
        count = int(clusters.max()) + 1
        if self.codes is None:
            return _Groups(clusters, count, self.length), _Groups(None, 1, count)
        pairs, codes = np.unique(self.codes * count + clusters, return_inverse=True)
        return _Groups(codes, len(pairs), self.length), _Groups(
            pairs // count, self.count, len(pairs)
        )


def _by_blocks(
    dependence: RowDependence, by: _Groups, scores: Array, shares: Array
) -> tuple[Array, Array, PerRow]:
    """Each group's variance, the skew of its blocks' sums, and its effective number of blocks."""
    if by.codes is None:
        variances, sums = dependence.covariance(scores).reshape(1), dependence.block_sums(scores)
        owners, alike = _Groups(None, 1, len(sums)), len(shares) == 1
        blocks = np.inf if alike else 1 / owners.sums(dependence.block_sums(shares) ** 2)
    else:
        variances = dependence.cell_variances(scores, by.codes, by.count)[0]
        units, owners = by.within(dependence.blocks())
        sums, blocks = units.sums(scores), 1 / owners.sums(units.sums(shares) ** 2)
    squares = sums * sums
    return variances, ratio(owners.sums(squares * sums), owners.sums(squares)), blocks


def _correct_clusters(rows: Rows, by: _Groups, scores: Array, shares: Array) -> Array:
    """Correct the scores for the clusters' leverage, and give each group's degrees of freedom."""
    freedom = np.full(by.count, np.inf)
    for clusters in rows.dependence.clusters:
        units, owners = by.within(clusters)
        leverage = units.sums(shares)
        factors = leverage_factor(leverage)
        scores += shares * units.spread((factors - 1) * ratio(units.sums(scores), leverage))
        own = _freedom(owners.sums((leverage * factors) ** 2), owners.sums(1.0 * (factors == 0)))
        freedom = np.minimum(freedom, own)
    return freedom


def _freedom(squares: Array, exact: Array) -> Array:
    """From the squared corrected leverages. A unit that is fitted exactly leaves none."""
    return ratio(1.0 * (exact == 0), squares)
