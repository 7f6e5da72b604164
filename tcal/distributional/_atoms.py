"""Where distributions hold their mass."""

from collections.abc import Iterator

import numpy as np

from tcal._numerics import chunks, ranges
from tcal.core import Array, Indices, InputError
from tcal.distributional._forecasts import require_numbers
from tcal.distributional._scipy import Distributions

REACH = 7.9
"""Sums and integrals cover the quantiles within this many normal scores: all but 3e-15."""
ATOMS_AT_ONCE = 2**17
_MOST_ATOMS = 2**23


def outer_quantiles(forecast: Distributions, n: int) -> Array:
    """Two rows: the quantiles at the ends of the `REACH`."""
    ends = require_numbers(forecast.at_score(np.array([[-REACH], [REACH]])))
    return np.broadcast_to(ends, (2, n))


def atoms_of(forecast: Distributions, n: int) -> Iterator[tuple[slice, Array, Array, Indices]]:
    """For some discrete rows at a time: their atoms end to end, the masses, and their counts."""
    first, last = outer_quantiles(forecast, n)
    listed = forecast.listed_atoms
    counts = last - first + 1 if listed is None else np.full(n, len(listed))
    if counts.max(initial=0) > _MOST_ATOMS:
        raise InputError(
            f"distribution spreads over more than {_MOST_ATOMS:,} values in row "
            f"{np.argmax(counts)}. Pass draws from it as an ensemble."
        )
    for rows in chunks(n, ATOMS_AT_ONCE // int(counts.max(initial=1))):
        sizes = np.rint(counts[rows]).astype(np.intp)
        owner = np.repeat(np.arange(rows.start, rows.stop), sizes)
        steps = ranges(np.zeros_like(sizes), sizes)
        part = forecast.take(owner)
        if listed is None:
            atoms = first[owner] + steps
        else:
            atoms = part.call("support")[0] - listed[0] + listed[steps]
        yield rows, atoms, part.call("pmf", atoms), sizes
