"""Many levels at once, as they were meant."""

import numpy as np

from tcal.core import Array, round_level

_SAME = 1e-12


def round_levels(levels: Array) -> Array:
    """`round_level` of each. Those that still differ by rounding alone become one."""
    given, places = np.unique(levels, return_inverse=True)
    with np.errstate(over="ignore"):
        single = given.astype(np.float32)
    # A file may have widened single precision. Short binary fractions such as 2⁻¹⁰ are exact.
    widened = (single == given) & (np.frexp(given)[0] * 2**12 % 1 != 0)
    meant = np.array(
        [round_level(s if w else g) for g, s, w in zip(given, single, widened, strict=True)]
    )
    first = np.diff(meant, prepend=-np.inf) > _SAME * np.abs(meant)
    return np.asarray(meant[first][np.cumsum(first) - 1][places])
