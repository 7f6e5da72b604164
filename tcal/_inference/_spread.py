"""The spread of scores under calibration: known where V has two values, and otherwise pooled."""

from collections.abc import Callable

import numpy as np

from tcal._inference._cells import Cells, cell_count, even_edges
from tcal._inference._evidence import Evidence
from tcal._inference._totals import Totals
from tcal._inference._working import Moments, Spread, WorkingModel
from tcal._numerics import ratio, sort_with_order
from tcal.core import Array

_ROUNDS = 5
_SELF_SUFFICIENT = 30
"""With so many effective squares in each group, a model along z is not worth its sort."""


def cell_spread(totals: Totals, moments: Callable[[], Moments]) -> Spread:
    """For cells of z. The second look is taken only if it is needed."""
    if totals.variance_is_known:
        return Spread(totals.variance, np.tile(totals.third, (3, 1)), None, np.inf)
    found = moments()
    return WorkingModel.fit(found, totals.rows, totals).of_cells(found)


def moments_of(evidence: Evidence, cells: Cells, totals: Totals) -> Moments:
    """The `totals` are of the same cells, and may take in other rows too."""
    shares, bias, power = totals.shares, totals.gross_bias, totals.weight_power

    def sums(rows: slice, held: slice, part: Cells) -> Moments:
        own = evidence.in_order(rows)
        return Moments.of(own, _centred(own, part, shares[held], bias[held]), part, power)

    return Moments._make(cells.table(sums))


def group_spread(evidence: Evidence, z: Array, groups: Cells, totals: Totals) -> Spread:
    """For groups that are not cells of z. The `evidence` is in their order, and z is not.

    Calibration in groups leaves z free to be wrong, and with it a variance that z implies. So
    that gets the sandwich beside it.
    """
    if totals.variance_is_known and evidence.step:
        return cell_spread(totals, lambda: moments_of(evidence, groups, totals))
    moments = moments_of(evidence, groups, totals)
    if totals.variance_is_known:
        third = np.tile(totals.third, (3, 1))
        return Spread(totals.variance, third, moments.own, np.inf, moments.own_noise)
    if (moments.second**2 > _SELF_SUFFICIENT * moments.fourth).all():
        sums = WorkingModel.fit(moments, totals.rows, totals, along_z=False).of_cells(moments)
    else:
        sums = row_spread(evidence, z.take(groups.order), groups, totals).summed(groups)
    return sums.scaled(group_levels(sums, totals)[0])


def row_spread(evidence: Evidence, z: Array, cells: Cells, totals: Totals) -> Spread:
    """For each row, modelled along z. The rows are in the order of any `cells`."""
    if evidence.pair is not None and totals.variance_is_known:
        low, high = evidence.pair
        variance = np.broadcast_to(-low * high, len(z))
        third = np.broadcast_to(variance * (low + high), (3, len(z)))
        return Spread(variance, third, None, np.inf)
    residuals = _centred(evidence, cells, totals.shares, totals.gross_bias)
    ordered, order = sort_with_order(z)
    along, power = Cells(order, even_edges(ordered, cell_count(len(z)))), totals.weight_power
    moments = Moments.of(evidence.in_order(order), residuals[order], along, power)
    model = WorkingModel.fit(moments, along.sizes.astype(float), totals)
    codes = along.unsorted(along.codes())
    variance, sizes = model.variance.take(codes), model.sizes.take(codes, axis=1)
    if (weights := evidence.weights) is not None and power is not None:
        size = weights ** (power - 1)
        variance *= weights * size
        sizes *= size
    sizes *= variance
    return Spread(variance, sizes, residuals**2, model.freedom)


def group_levels(sums: Spread, totals: Totals) -> tuple[Array, Array]:
    """A factor on each group's working variance, and the degrees of freedom of the product.

    A factor is the group's own as far as that is credible, and otherwise the others' (Bühlmann and
    Straub 1970). So a group without events has the pooled variance, and a large one has its own.
    """
    factors, freedom = np.ones(len(totals.rows)), sums.freedom
    if (own := sums.own) is None or freedom == np.inf:
        return factors, factors * freedom
    counts = totals.w**2 / np.maximum(totals.ww, 1e-300)
    counts *= max(freedom, 1e-9) / 2 / counts.sum()
    seen = ratio(own, sums.variance)
    seen = ratio(seen, counts @ seen / counts.sum())
    between = max(counts @ (seen - 1) ** 2 - (len(factors) - 1), 0) / counts.sum()
    credible = counts * between / (1 + counts * between)
    corrected = own - ratio(sums.third[0], sums.variance) * totals.nearest
    ratios = ratio(np.maximum(corrected, own / 2), sums.variance)
    # Under an inverse gamma prior the factors' centre is their harmonic mean, found by EM.
    for _ in range(_ROUNDS):
        factors = credible * ratios + (1 - credible) / np.mean(1 / factors)
    return factors, np.minimum(2 * counts / np.maximum(credible, 1e-30), freedom)


def _centred(evidence: Evidence, cells: Cells, shares: Array, bias: Array) -> Array:
    """The scores less their gross bias."""
    scores = evidence.balanced(cells, shares)
    if not bias.any():
        return scores
    if evidence.weights is None:
        return scores - cells.spread(bias)
    residuals = evidence.weights * cells.spread(-bias)
    residuals += scores
    return residuals
