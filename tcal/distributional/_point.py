"""A forecast's value for any functional: the lowest z at which E V(z, Y) reaches zero."""

from collections.abc import Callable

import numpy as np

from tcal._data import as_floats
from tcal._engine import bind, identify, require_columns, require_increasing
from tcal._numerics import Blocks, chunks, converge, integrate
from tcal.core import (
    EPSILON,
    Array,
    FunctionalLike,
    IdentificationFunction,
    Indices,
    InputError,
    as_functional,
    domain_of,
    name_of,
)
from tcal.distributional._atoms import ATOMS_AT_ONCE, REACH, atoms_of
from tcal.distributional._forecasts import (
    DistributionLike,
    members_of,
    require_members,
    require_numbers,
)
from tcal.distributional._scipy import Distributions, from_scipy, is_scipy

_GRID = np.linspace(-REACH, REACH, 41)
_BODY = 6.0
_BREAKS = np.array([-5.5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5.5])
_TOLERANCE = 1e-11
_TIE = 64 * EPSILON
"""A probability this close to a level has reached it: in floats, 1 − 0.07 is below 0.93."""
_SIZES = np.concatenate([np.geomspace(1e-100, 1e100, 41), np.geomspace(1e-4, 1e9, 400)])
_OUTCOMES = np.concatenate([-_SIZES, np.arange(-10, 11), _SIZES])
"""Where V is compared with the mean's and a quantile's, so that a far cap or floor shows."""


def point_forecast(distribution: DistributionLike, functional: FunctionalLike) -> Array:
    """Each row's functional, to which every check in tcal applies. It is the lower solution.

    Means and quantiles come from SciPy, ensembles and discrete families are summed, and the rest
    is integrated numerically. A distribution with scalar parameters gives one row.

    Args:
        distribution: A SciPy distribution, or an ensemble with one column a member.
        functional: A name such as "quantile:0.9", or a function V(z, y).

    Returns:
        One prediction a row.

    >>> point_forecast([[1, 2, 6], [0, 0, 3]], "mean")
    array([3., 1.])
    """
    functional = as_functional(functional)
    require_columns(functional, np.zeros(1))
    if not is_scipy(distribution):
        members = require_members(as_floats("distribution", members_of(distribution)), distribution)
        return _by_chunk(
            len(members), members.shape[1], lambda r: _of_sample(functional, members[r])
        )
    forecast, count, _ = from_scipy(distribution)
    n = 1 if count is None else count
    if (known := _from_scipy_method(functional, forecast)) is not None:
        values = np.broadcast_to(known, n)
    elif forecast.is_discrete:
        values = _of_discrete(functional, forecast, n)
    else:
        values = _by_chunk(
            n, 64, lambda r: _of_continuous(functional, forecast.take(r), r.stop - r.start)
        )
    if not (finite := np.isfinite(values)).all():
        raise InputError(
            f"distribution has no finite {name_of(functional)} in row {np.argmax(~finite)}, or "
            "tails too heavy to compute it. Choose one with a bounded V, such as a quantile."
        )
    domain = domain_of(functional)
    return np.clip(values, domain.lower, domain.upper)


def _by_chunk(n: int, atoms_a_row: int, solve: Callable[[slice], Array]) -> Array:
    values = np.empty(n)
    for rows in chunks(n, ATOMS_AT_ONCE // atoms_a_row):
        values[rows] = solve(rows)
    return values


def _from_scipy_method(functional: IdentificationFunction, forecast: Distributions) -> Array | None:
    """The mean or a quantile, where V declares pieces that are theirs all over the support."""
    lowest, highest = forecast.call("support")
    y = _OUTCOMES.clip(np.min(lowest, initial=np.inf), np.max(highest, initial=-np.inf))
    with np.errstate(all="ignore"):
        bound = bind(functional, y)
        if bound.pieces is None or not np.all(np.abs(bound.roots - y) <= 4 * EPSILON * np.abs(y)):
            return None
    if (slope := bound.linear_slope) is not None and not np.ptp(slope):
        return forecast.expectation()
    if (steps := bound.steps) is not None and len(steps) == 2 and not any(map(np.ptp, steps)):
        before, after = map(np.max, steps)
        level = before / (before - after)
        return forecast.call("ppf", level * (1 - _TIE) if forecast.is_discrete else level)
    return None


def _of_sample(functional: IdentificationFunction, members: Array) -> Array:
    sizes = np.full(len(members), members.shape[1])
    return _of_atoms(functional, np.sort(members, axis=1).ravel(), None, sizes)


def _of_discrete(functional: IdentificationFunction, forecast: Distributions, n: int) -> Array:
    values = np.empty(n)
    for rows, atoms, masses, sizes in atoms_of(forecast, n):
        if bind(functional, atoms[: sizes[0]]).jumps:
            masses[np.cumsum(sizes) - sizes] += _TIE
        values[rows] = _of_atoms(functional, atoms, masses, sizes)
    return values


def _of_atoms(
    functional: IdentificationFunction, atoms: Array, masses: Array | None, sizes: Indices
) -> Array:
    """The functional of each run of `sizes` sorted atoms."""
    require_increasing(functional, atoms)
    bound, domain = bind(functional, atoms), domain_of(functional)
    blocks = Blocks(bound, masses, None, sizes, upper=False)
    starts = blocks.starts
    if (slope := bound.linear_slope) is not None:
        weights = np.ones(len(atoms)) if masses is None else masses
        origin = bound.anchor[starts]
        pull = -weights * bound.at(np.repeat(origin, sizes))
        total = np.add.reduceat(weights * slope, starts)
        if total.all():
            values: Array = origin + np.add.reduceat(pull, starts) / total
            return np.clip(values, domain.lower, domain.upper)
    # V is likeliest to bend at the atoms, so bracket the solution between two neighbours first.
    probes = np.clip(atoms, domain.lower, domain.upper)
    low, high = np.full(len(sizes), -1), sizes
    while (still_open := high - low > 1).any():
        middle = np.clip((low + high) // 2, 0, sizes - 1)
        above = blocks.cut(probes[starts + middle]).above
        low = np.where(above & still_open, middle, low)
        high = np.where(~above & still_open, middle, high)
    lower = np.where(low < 0, domain.lower, probes[starts + low])
    upper = np.where(high == sizes, domain.upper, probes[starts + np.minimum(high, sizes - 1)])
    return converge(blocks, lower, upper, float(np.ptp(atoms) or abs(atoms[0]) or 1.0))[starts]


def _of_continuous(functional: IdentificationFunction, forecast: Distributions, n: int) -> Array:
    """Solve on a coarse grid of quantiles, then refine with adaptive integrals. NaN if infinite."""
    from scipy.optimize.elementwise import bracket_root, find_root

    nodes, domain = len(_GRID), domain_of(functional)
    atoms = np.broadcast_to(require_numbers(forecast.at_score(_GRID[:, None])), (nodes, n)).T

    def on_grid(shift: float) -> Array:
        masses = np.tile(_density(_GRID - shift), n)
        return _of_atoms(functional, atoms.ravel(), masses, np.full(n, nodes))

    guess = on_grid(0)
    if not np.isfinite(guess).all():
        return guess
    values = identify(functional, guess[:, None], atoms)
    sizes = np.abs(values) * _density(_GRID)
    # A V that is flat over the body, as for a very rare event, owes all to the edge yet is finite.
    varies = np.ptp(values[:, np.abs(_GRID) < _BODY], axis=1) > 0
    if (diverges := varies & (sizes[:, 0] + sizes[:, -1] > 1e-4 * sizes.sum(axis=1))).any():
        return np.where(diverges, np.nan, guess)

    # The unknown is the distance from the guess, in units of what moving by one cell does to it.
    cell = _GRID[1] - _GRID[0]
    reach = np.maximum(np.abs(on_grid(cell) - guess), np.abs(on_grid(-cell) - guess))
    reach = np.where(reach > 0, reach, np.where(guess == 0, 1, np.abs(guess)))
    if (bound := bind(functional, atoms[:, 0])).pieces is not None and bound.is_linear:
        # V is linear in z, so two values fix the root.
        reach = np.maximum(reach, np.abs(guess))
        at, beside = (_mean_v(functional, forecast, atoms, z) for z in (guess, guess + reach))
        return guess - reach * at / (beside - at)

    def mean_v(distance: Array, which: Array) -> Array:
        rows = which.ravel().astype(np.intp)
        z = np.clip(guess[rows] + reach[rows] * distance.ravel(), domain.lower, domain.upper)
        return _mean_v(functional, forecast.take(rows), atoms[rows], z).reshape(distance.shape)

    rows = np.arange(n, dtype=float)
    found = find_root(mean_v, (-1.0, 1.0), args=(rows,), tolerances={"xatol": _TOLERANCE})
    distance: Array = np.array(found.x)
    if len(rows := rows[~found.success]):
        bracket = bracket_root(mean_v, -2.0, 2.0, args=(rows,), maxiter=60).bracket
        again = find_root(mean_v, bracket, args=(rows,), tolerances={"xatol": _TOLERANCE})
        distance[~found.success] = np.where(again.success, again.x, 0)
    return guess + reach * distance


def _mean_v(
    functional: IdentificationFunction, forecast: Distributions, atoms: Array, z: Array
) -> Array:
    """E V(z, Y) up to a constant factor: its positive and negative parts, below and above y = z."""
    from scipy.special import ndtri

    n = len(z)
    split = np.clip(ndtri(forecast.call("cdf", z)), -REACH, REACH)
    lower = np.tile(np.append(np.full(n, -REACH), split), 2)
    upper = np.tile(np.append(split, np.full(n, REACH)), 2)
    signs = np.repeat([1.0, -1.0], 2 * n)
    # For a location functional, V ≥ 0 below z and V ≤ 0 above, so two of the parts vanish.
    # Another V may change sign between z and the nearest atom, so z's neighbours are probed too.
    inside = np.clip(z[:, None], atoms[:, :1], atoms[:, -1:])
    probes = np.hstack([atoms, np.nextafter(inside, atoms[:, [0, -1]])])
    agrees = np.sign(identify(functional, z[:, None], probes)) == np.sign(z[:, None] - probes)
    located = agrees.all(axis=1) & (atoms[:, 0] < z) & (z < atoms[:, -1])
    upper[n : 3 * n] = np.where(np.tile(located, 2), lower[n : 3 * n], upper[n : 3 * n])

    def integrand(scores: Array, parts: Indices) -> Array:
        rows = parts % n
        values = identify(functional, z[rows], forecast.take(rows).at_score(scores))
        return np.asarray(np.maximum(signs[parts] * values, 0) * _density(scores))

    totals: Array = (signs * integrate(integrand, lower, upper, _BREAKS)).reshape(4, n).sum(axis=0)
    return totals


def _density(scores: Array) -> Array:
    return np.exp(-0.5 * np.square(scores))
