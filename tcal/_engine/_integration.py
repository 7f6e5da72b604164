"""∫ V(η, y)·h(η) dη from each row's root to its prediction: a loss under a density h."""

import numpy as np

from tcal._engine._bound import BoundV
from tcal._engine._calling import call_unchecked
from tcal._numerics import Integrand, integrate, times, turning_points, weighted
from tcal.core import (
    REAL_LINE,
    Array,
    HasIntegrals,
    IdentificationFunction,
    Indices,
    Interval,
    Lebesgue,
    Measure,
    PerRow,
    Pieces,
    domain_of,
    has,
    is_zero,
    support_of,
)

_EVERY_SCALE = np.concatenate([2.0 ** np.arange(-100, -1, 0.25), 1 - 2.0 ** -np.arange(1, 50)])


def loss_under_density(bound: BoundV, measure: Measure, start: Array, z: Array) -> Array:
    """From each `start`, which is the row's root or lies between that and z.

    A V that never changes sign has its root at infinity, from where the loss may diverge. Such a
    row's loss is taken from a fixed point. That drops a term free of z, and it may be negative.
    """
    losses = _from_start(bound, measure, start, z)
    if start is bound.y or np.isfinite(losses).all():
        return losses
    if len(rows := np.flatnonzero(np.isinf(start) & ~np.isfinite(losses))):
        fixed = _fixed_point(bound.domain & domain_of(measure))
        nearer = (z[rows] - fixed) * np.sign(start[rows]) > 0
        ends = np.where(nearer, z[rows], fixed), np.where(nearer, fixed, z[rows])
        losses[rows] = np.where(nearer, -1, 1) * _from_start(bound.take(rows), measure, *ends)
    return losses


def _fixed_point(domain: Interval) -> float:
    """Zero, or else a point inside the domain, on whose edge a density may have a pole."""
    if domain.lower < 0 < domain.upper:
        return 0.0
    step = min((domain.upper - domain.lower) / 2, 1.0)
    return domain.lower + step if domain.lower >= 0 else domain.upper - step


def _from_start(bound: BoundV, measure: Measure, start: Array, z: Array) -> Array:
    if (support := support_of(measure)) and support is not REAL_LINE:
        start, z = (np.clip(end, support.lower, support.upper) for end in (start, z))
    if bound.pieces is not None and has(measure, HasIntegrals):
        return _exact(bound.pieces, measure, start, z)
    return _by_quadrature(bound.functional, measure, bound.y, start, z)


def _exact(pieces: Pieces, measure: HasIntegrals, start: Array, z: Array) -> Array:
    """Sum over the pieces, each from its end nearest the root, so that no term is negative."""
    total = np.zeros(len(z))
    with np.errstate(invalid="ignore", over="ignore"):
        for left, right, value, slope in pieces:
            a, b = start, z
            if pieces.knots:
                a, b = (np.minimum(np.maximum(end, left), right) for end in (start, z))
            at_a: PerRow = value
            if not is_zero(slope):
                total += times(slope, measure.moment(a, b))
                if a is not pieces.anchor:
                    at_a = value + times(slope, a - pieces.anchor)
            if not is_zero(at_a) and np.any(at_a):
                total += times(at_a, np.where(a == b, 0, measure.mass(a, b)))
    return np.maximum(total, 0, out=total)


def _by_quadrature(
    functional: IdentificationFunction, measure: Measure, y: Array, start: Array, z: Array
) -> Array:
    def integrand(eta: Array, rows: Indices) -> Array:
        return np.abs(call_unchecked(functional, eta, y[rows]))

    density = None if isinstance(measure, Lebesgue) else measure.density
    breaks = np.empty(0)
    if not has(measure, HasIntegrals):
        breaks = turning_points(measure.density, np.concatenate([start, z]))
    lower, upper = np.minimum(start, z), np.maximum(start, z)
    endless = np.flatnonzero((np.isinf(lower) | np.isinf(upper)) & (lower < upper))
    tails = _over_half_lines(weighted(integrand, density), endless, lower[endless], upper[endless])
    lower[endless] = upper[endless] = 0
    losses = integrate(integrand, lower, upper, breaks, density)
    losses[endless] = tails
    return losses


def _over_half_lines(integrand: Integrand, rows: Indices, lower: Array, upper: Array) -> Array:
    """For rows whose V never changes sign, by the substitution η = z ± (1/t − 1)."""
    if not len(rows):
        return np.empty(0)
    direction = np.where(np.isinf(lower), -1.0, 1.0)
    origin = np.nan_to_num(np.where(np.isinf(lower), upper, lower), posinf=0)

    def substituted(t: Array, part: Indices) -> Array:
        return integrand(origin[part] + direction[part] * (1 / t - 1), rows[part]) / t**2

    return integrate(substituted, np.zeros(len(rows)), np.ones(len(rows)), _EVERY_SCALE)
