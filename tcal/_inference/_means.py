"""Weighted means with their errors, for all rows or for thousands of groups at once.

This is `_coefficients` in closed form, for a design of one dummy a group: a row's or a cluster's
leverage is its share of its group's weight.
"""

import attrs
import numpy as np

from tcal._data import Rows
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


def means_of(
    rows: Rows, values: Array, groups: Indices | None = None, known_skew: PerRow = 0.0
) -> Estimates:
    """The weighted mean of one value a row, or that in each group, numbered from 0 without gaps.

    `known_skew` is each mean's third cumulant over its second, where that is known whether or not
    the sample shows it, and otherwise zero.
    """
    by = _Groups(groups, 1 if groups is None else int(groups.max()) + 1, len(rows))
    weights = rows.weights
    totals = by.sizes() if weights is None else by.sums(weights)
    shares = by.spread(1 / totals) if weights is None else weights / by.spread(totals)
    means = by.sums(rows.weighted(values)) / totals
    residuals = values - by.spread(means)
    unit = float(max(residuals.max(), -residuals.min())) or 1.0
    residuals /= unit

    skew = PooledSkew.of(residuals, weights)
    pooled = skew.size / totals
    if weights is not None:
        borrowed, cubes = by.squares_and_cubes(shares)
        if not skew.exposures:
            pooled = skew.size * cubes / borrowed
        residuals *= case_weight_factor(shares, by.spread(borrowed))
    scores, freedom = _corrected(rows, by, residuals, shares)

    dependence = dependence_of(rows, scores, corrected=True)
    if dependence.independent:
        variances, thirds = by.squares_and_cubes(scores)
        own = ratio(thirds, variances)
    else:
        variances, own, most = _dependent(dependence, by, scores, shares)
        freedom = np.minimum(freedom, np.minimum(most, dependence.degrees_of_freedom))
    errors = np.where(freedom > 0, unit * np.sqrt(np.maximum(variances, 0)), np.inf)
    growth = by_side([unit * own, np.where(known_skew, known_skew, unit * pooled)], skew.sure)
    return Estimates(means, errors, np.maximum(freedom, 1), growth, dependence.description)


@attrs.frozen(eq=False)
class _Groups:
    """Each of `length` entries belongs to one of `count` groups. Without codes, there is one."""

    codes: Indices | None
    count: int
    length: int

    def sizes(self) -> Array:
        if self.codes is None:
            return np.array([float(self.length)])
        return sum_by(self.codes, None, self.count)

    def sums(self, values: Array) -> Array:
        if self.codes is None:
            return np.array([values.sum() * (self.length / len(values))])
        return sum_by(self.codes, np.broadcast_to(values, self.length), self.count)

    def squares_and_cubes(self, values: Array) -> tuple[Array, Array]:
        if self.codes is None:
            second, third, *_ = power_sums(values)
            return np.array([second]), np.array([third])
        powers = values * values
        return self.sums(powers), self.sums(np.multiply(powers, values, out=powers))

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


def _dependent(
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
    squares, cubes = owners.squares_and_cubes(sums)
    return variances, ratio(cubes, squares), blocks


def _corrected(rows: Rows, by: _Groups, residuals: Array, shares: Array) -> tuple[Array, Array]:
    """The rows' scores, corrected for leverage, and each group's degrees of freedom or zero."""

    def freedom_of(leverage: Array, owners: _Groups) -> tuple[Array, Array]:
        factors = leverage_factor(leverage)
        freedom = ratio(np.ones(1), owners.sums((leverage * factors) ** 2))
        if not factors.all():
            freedom[owners.sums(1.0 * (factors == 0)) > 0] = 0
        return factors, freedom

    if not rows.dependence.clusters:
        factors, freedom = freedom_of(shares, by)
        return np.multiply(residuals, shares * factors, out=residuals), freedom
    scores, freedom = residuals * shares, np.full(by.count, np.inf)
    for clusters in rows.dependence.clusters:
        units, owners = by.within(clusters)
        leverage = units.sums(shares)
        factors, own = freedom_of(leverage, owners)
        scores += shares * units.spread((factors - 1) * ratio(units.sums(scores), leverage))
        freedom = np.minimum(freedom, own)
    return scores, freedom
