"""Random numbers that repeat by default."""

import zlib

import numpy as np

from tcal.core import Array, InputError, Seed


def as_generator(rng: Seed, *data: Array) -> "np.random.Generator":
    """The user's generator or seed, or else a fixed seed mixed with `data`.

    Pass the data where the draw assigns rows: one fixed shuffle would give every sorted file the
    same bias.
    """
    if rng is None:
        return np.random.default_rng([0, *(zlib.crc32(np.ascontiguousarray(a).data) for a in data)])
    if isinstance(rng, np.random.Generator) or (isinstance(rng, int | np.integer) and rng >= 0):
        return np.random.default_rng(rng)
    raise InputError(f"rng must be a non-negative integer or a NumPy Generator, but is {rng!r}.")
