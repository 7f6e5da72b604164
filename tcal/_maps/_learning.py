"""Learning the map: a flexible fit, shrunk towards the identity as far as the noise asks."""

import attrs
import numpy as np

from tcal._data import Rows
from tcal._engine import BoundLoss, Loss, bind_loss
from tcal._maps._basis import Basis
from tcal._maps._curve import SmoothMap
from tcal._maps._equation import Equation
from tcal._maps._link import Link, link_for
from tcal._maps._scale import for_exact, unchanged_map
from tcal._maps._shrinking import Shrinking
from tcal._numerics import sort_with_order, starts_from_ends, typical, unsorted
from tcal.core import Array, Indices, Mask

_MOST_COPIES = 10
_ROUNDING = 1e-13
_FENCE = 3.0
"""Predictions so many widths of the bulk beyond it are left out: they would flatten the rest."""


def map_for(rows: Rows, loss: Loss) -> SmoothMap:
    """`learn_map`, into the range that the loss and the outcomes allow."""
    bound = bind_loss(loss, rows.y)
    return learn_map(rows, bound, link_for(rows, bound))


def learn_map(rows: Rows, loss: BoundLoss, link: Link) -> SmoothMap:
    """The map of `rows["z"]` into the range of `link`."""
    if (plain := for_exact(rows["z"], loss.bound, link)) is not None:
        return plain
    rows, loss, order = _in_order(rows, loss)
    plain = unchanged_map(rows["z"], loss.bound, rows.weights, link)
    x, on_scale = plain.scaled(rows["z"]), plain.source == link
    if (far := _far(x[order])).any():
        kept = np.sort(order[~far])
        rows, loss, x = rows.take(kept), loss.take(kept), x[kept]
        order = np.searchsorted(kept, order[~far])
    equation = Equation.of(rows, loss, link, x * on_scale).take(order)
    x, weights = x[order], None if rows.weights is None else rows.weights[order]
    basis = Basis.of(x, weights)
    params, leverage = Shrinking(rows, order, equation, basis).solve(x, on_scale)
    if equation.bound.jumps and on_scale:
        # Predictions that meet their outcomes sit on a kink, which no quadratic shows.
        mended = unsorted(link.kept(link(basis.values(params))), order)
        if rows.mean(loss.excess(mended, plain(rows["z"]))) >= 0:
            params, leverage = basis.identity, 0 * leverage
    if (step := equation.step) is not None:
        fitted = x if np.array_equal(params, basis.identity) else basis.values(params)
        # What each row's fit would be without the row, to first order and so only within reason.
        most = typical(step.knots - fitted)
        pulled = np.clip(leverage * equation.scores(fitted), -most, most)
        params[0] += step.shift(fitted + pulled, weights)
    if on_scale and np.array_equal(params, basis.identity):
        return plain
    return attrs.evolve(plain, curve=basis.curve(params))


def _in_order(rows: Rows, loss: BoundLoss) -> tuple[Rows, BoundLoss, Indices]:
    """The rows with copies merged into weights, and the order of their predictions.

    Where equal predictions always have equal outcomes, though they take many values, the rows were
    copied, as by oversampling. Counted apart, they would pass for evidence.
    """
    z, order = sort_with_order(rows["z"])
    # A model's arithmetic may round two copies differently.
    ends = np.append(np.diff(z) > _ROUNDING * np.abs(z[1:]), True)
    starts = starts_from_ends(ends)
    copied = len(starts) < len(z) and np.diff(starts, append=len(z)).max() <= _MOST_COPIES
    if not copied or len(starts) < 3 or rows.dependence.declared:
        return rows, loss, order
    tied = np.flatnonzero(~ends)
    if (rows.y[order[tied]] != rows.y[order[tied + 1]]).any():
        return rows, loss, order
    weights = np.add.reduceat(rows.weighted(np.ones(len(z)))[order], starts)
    merged = attrs.evolve(rows.take(order[starts]), weights=weights / weights.max())
    return merged, loss.take(order[starts]), np.arange(len(starts))


def _far(x: Array) -> Mask:
    """Among sorted values, a few that lie far beyond all the rest."""
    trim = len(x) // 50 + 1
    if len(x) < 20 * trim or x[trim] == x[-1 - trim]:
        return np.zeros(len(x), bool)
    reach = _FENCE * (x[-1 - trim] - x[trim])
    return np.asarray((x < x[trim] - reach) | (x > x[-1 - trim] + reach))
