"""A forecast's value for any functional: the lowest z at which E V(z, Y) reaches zero."""

from collections.abc import Callable

import numpy as np

from tcal.core._arrays import chunks, ranges
from tcal.core._bisection import _converge
from tcal.core._blocks import Blocks
from tcal.core._functional import (
    FunctionalLike,
    HasPieces,
    IdentificationFunction,
    bind,
    domain_of,
    identify,
    name_of,
)
from tcal.core._input import as_floats
from tcal.core._monotone import require_increasing
from tcal.core._pieces import Pieces, is_zero
from tcal.core._quadrature import integrate
from tcal.core._resolve import as_functional
from tcal.core._types import Array, Indices, InputError
from tcal.distributional._forecasts import (
    DistributionLike,
    members_of,
    require_members,
    require_numbers,
)
from tcal.distributional._scipy import Distributions, from_scipy, is_scipy

_REACH = 7.9
"""Integrals cover the quantiles within this many normal scores: all but 3e-15 of the mass."""
_GUESS_SCORES = np.linspace(-_REACH, _REACH, 41)
_BREAKS = np.array([-5.0, -3, -1.5, 0, 1.5, 3, 5])
_ATOMS_AT_ONCE = 2**17
_MOST_ATOMS = 2**23


def point_forecast(distribution: DistributionLike, functional: FunctionalLike) -> Array:
    """Each row's functional, to which every check in tcal applies. It is the lower solution.

    Means and quantiles come from SciPy, ensembles and discrete families are summed, and the rest
    is integrated numerically. A distribution with scalar parameters gives one row.

    >>> point_forecast([[1, 2, 6], [0, 0, 3]], "mean")
    array([3., 1.])
    """
    functional = as_functional(functional)
    if not is_scipy(distribution):
        members = require_members(as_floats("distribution", members_of(distribution)))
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
        values = _by_chunk(n, 64, lambda r: _of_continuous(functional, forecast, r))
    if not (finite := np.isfinite(values)).all():
        raise InputError(
            f"distribution has no finite {name_of(functional)} in row {np.argmax(~finite)}, or "
            "tails too heavy to compute it. Choose one with a bounded V, such as a quantile."
        )
    domain = domain_of(functional)
    return np.clip(values, domain.lower, domain.upper)


def _by_chunk(n: int, atoms_a_row: int, solve: Callable[[slice], Array]) -> Array:
    values = np.empty(n)
    for rows in chunks(n, _ATOMS_AT_ONCE // atoms_a_row):
        values[rows] = solve(rows)
    return values


def _from_scipy_method(functional: IdentificationFunction, forecast: Distributions) -> Array | None:
    """The mean or a quantile, where V's pieces show that it is one."""
    if not isinstance(functional, HasPieces):
        return None
    y = np.ravel(forecast.take(slice(1)).call("ppf", 0.75))
    pieces = functional.pieces(y)
    if pieces.anchor is not y or any(map(np.ndim, [*pieces.values, *pieces.slopes])):
        return None
    if not pieces.knots and is_zero(pieces.values[0]):
        return forecast.call("mean")
    if pieces.is_step and len(pieces.knots) == 1 and pieces.knots[0] is y:
        before, after = pieces.values
        return forecast.call("ppf", before / (before - after))
    return None


def _of_sample(functional: IdentificationFunction, members: Array) -> Array:
    sizes = np.full(len(members), members.shape[1])
    return _of_atoms(functional, np.sort(members, axis=1).ravel(), None, sizes)


def _of_discrete(functional: IdentificationFunction, forecast: Distributions, n: int) -> Array:
    first, last = (
        np.broadcast_to(require_numbers(forecast.call(end, 1e-15)), n) for end in ("ppf", "isf")
    )
    listed = forecast.listed_atoms
    counts = last - first + 1 if listed is None else np.full(n, len(listed))
    if counts.max(initial=0) > _MOST_ATOMS:
        raise InputError(
            f"distribution spreads over more than {_MOST_ATOMS:,} values in row "
            f"{np.argmax(counts)}. Pass draws from it as an ensemble."
        )

    def solve(rows: slice) -> Array:
        sizes = np.rint(counts[rows]).astype(np.intp)
        owner = np.repeat(np.arange(rows.start, rows.stop), sizes)
        steps = ranges(np.zeros_like(sizes), sizes)
        part = forecast.take(owner)
        if listed is None:
            atoms = first[owner] + steps
        else:
            atoms = part.call("support")[0] - listed[0] + listed[steps]
        return _of_atoms(functional, atoms, part.call("pmf", atoms), sizes)

    return _by_chunk(n, int(counts.max(initial=1)), solve)


def _of_atoms(
    functional: IdentificationFunction, atoms: Array, masses: Array | None, sizes: Indices
) -> Array:
    """The functional of each run of `sizes` sorted atoms."""
    require_increasing(functional, atoms)
    bound, domain = bind(functional, atoms), domain_of(functional)
    blocks = Blocks(bound, masses, None, sizes, upper=False)
    starts = blocks.starts
    if isinstance(bound, Pieces) and not bound.knots:
        (value,), (slope,) = bound.values, bound.slopes
        weights = np.ones(len(atoms)) if masses is None else masses
        origin = bound.anchor[starts]
        pull = weights * (slope * (bound.anchor - np.repeat(origin, sizes)) - value)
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
    return _converge(blocks, lower, upper, float(np.ptp(atoms) or abs(atoms[0]) or 1.0))[starts]


def _of_continuous(
    functional: IdentificationFunction, everything: Distributions, rows: slice
) -> Array:
    """Solve on a coarse grid of quantiles, then refine with adaptive integrals. NaN if infinite."""
    from scipy.optimize.elementwise import bracket_root, find_root
    from scipy.special import ndtri

    forecast, n = everything.take(rows), rows.stop - rows.start
    scores, domain = _GUESS_SCORES, domain_of(functional)
    atoms = np.broadcast_to(require_numbers(forecast.at_score(scores[:, None])), (len(scores), n)).T
    masses = _density(scores)
    guess = _of_atoms(functional, atoms.ravel(), np.tile(masses, n), np.full(n, len(scores)))
    if not np.isfinite(guess).all():
        return guess
    sizes = np.abs(identify(functional, guess[:, None], atoms)) * masses
    diverges = sizes[:, 0] + sizes[:, -1] > 1e-4 * sizes.sum(axis=1)
    if diverges.any():
        return np.where(diverges, np.nan, guess)

    def mean_v(z: Array, which: Array) -> Array:
        z, part = np.ravel(z), forecast.take(np.ravel(which).astype(np.intp))
        # Most functionals bend at y = z, so the integral is split there.
        split = np.tile(np.clip(ndtri(part.call("cdf", z)), -_REACH, _REACH), 2)
        ends = np.repeat([-_REACH, _REACH], len(z))

        def signed_part(sign: float) -> Array:
            def integrand(score: Array, halves: Indices) -> Array:
                row = halves % len(z)
                values = identify(functional, z[row], part.take(row).at_score(score))
                return np.maximum(sign * values, 0) * _density(score)

            return integrate(integrand, np.minimum(ends, split), np.maximum(ends, split), _BREAKS)

        return (
            (signed_part(1) - signed_part(-1)).reshape(2, -1).sum(axis=0).reshape(np.shape(which))
        )

    middle = len(scores) // 2
    reach = np.maximum(0.02 * np.abs(guess - atoms[:, middle]), 1e-12 * np.abs(guess))
    reach += 0.02 * (atoms[:, middle + 1] - atoms[:, middle - 1])
    start = np.maximum(guess - reach, domain.lower), np.minimum(guess + reach, domain.upper)
    which = (np.arange(n, dtype=float),)
    found = bracket_root(
        mean_v, *start, xmin=domain.lower, xmax=domain.upper, args=which, maxiter=60
    )
    root = find_root(mean_v, found.bracket, args=which, tolerances={"xrtol": 1e-13})
    return np.where(found.success, root.x, guess)


def _density(scores: Array) -> Array:
    return np.exp(-0.5 * np.square(scores))
