"""What the engine finds out about a V that declares nothing, by evaluating it."""

from collections.abc import Callable

import numpy as np

from tcal._engine._calling import call_unchecked
from tcal._numerics import has_jump
from tcal.core import (
    EPSILON,
    Array,
    IdentificationFunction,
    PerRow,
    Pieces,
    domain_of,
)

_OUTCOMES = 12
_RAYS = np.concatenate([-(4.0 ** np.arange(5, -12, -1)), [0], 4.0 ** np.arange(-11, 6)])
# Irrational, so that a wave or a staircase cannot pass for a line.
_LINE_PROBES = np.pi ** np.array([0.5, -0.5, -2, -6, 2, 5]) * [1, -1, 1, -1, -1, 1]


def find_pieces(V: Callable[[Array], Array], roots: Array, spread: float) -> Pieces | None:
    """The pieces of a V that is one step or one line in every row, or else None."""
    if not np.isfinite(roots).all():
        return None
    near, far = 4 * EPSILON * (np.abs(roots) + spread), 1e9 * (np.ptp(roots) + spread)
    below, above = V(roots - far), V(roots + far)
    # V increases, so it is constant between two points where it is equal.
    if np.array_equal(below, V(roots - near)) and np.array_equal(above, V(roots + near)):
        return Pieces(roots, [_shared(below), _shared(above)], [0.0, 0.0], [roots])
    with np.errstate(all="ignore"):
        slopes = (above - below) / ((roots + far) - (roots - far))
        for distance in spread * _LINE_PROBES:
            z = roots + distance
            if not np.all(
                np.abs(V(z) - slopes * (z - roots)) <= slopes * (4 * near + 1e-12 * abs(distance))
            ):
                return None
    return Pieces(roots, [0.0], [_shared(slopes)]) if np.isfinite(slopes).all() else None


def has_jumps(functional: IdentificationFunction, y: Array, roots: Array, spread: float) -> bool:
    """Whether V jumps within the range of the roots, for any of a few outcomes."""
    chosen = slice(None, None, len(y) // _OUTCOMES + 1)
    domain = domain_of(functional)
    edges = np.nan_to_num(roots[chosen, None], posinf=0, neginf=0) + spread * _RAYS
    edges = np.clip(edges, max(domain.lower, roots.min()), min(domain.upper, roots.max()))
    return has_jump(lambda z: call_unchecked(functional, z, y[chosen, None, None]), edges)


def _shared(values: Array) -> PerRow:
    """One number if the rows agree to rounding, which makes the engine faster."""
    alike = np.ptp(values) <= 4 * EPSILON * abs(values[0])
    return float(values.max()) if alike else values
