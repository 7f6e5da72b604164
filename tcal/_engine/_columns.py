"""Functionals of outcomes with several columns."""

import attrs
import numpy as np

from tcal._data import GLANCE, has_columns
from tcal._engine._bound import BoundV
from tcal._engine._calling import call_unchecked
from tcal.core import Array, IdentificationFunction

_DISTANCES = np.pi ** np.array([-2, -0.5, 0.5, 3]) * [[-1], [1]]


def on_one_column(bound: BoundV) -> tuple[IdentificationFunction, Array] | None:
    """The same V as a function of one column, and that column, if there is one.

    Where V depends on a row only through z − root, the root is the outcome in all but name. What is
    inferred about the values of an outcome then carries over.
    """
    if not has_columns(bound.y):
        return bound.functional, bound.y
    for part in (bound.take(slice(GLANCE)), bound):
        if not np.isfinite(part.roots).all():
            return None
        for distance in part.spread * _DISTANCES.ravel():
            values = part.at_or_nan(part.roots + distance)
            if not np.allclose(values, values[0], rtol=1e-6, atol=0):
                return None
    return _OfRoot(bound.functional, bound.y[:1], float(bound.roots[0])), bound.roots


@attrs.frozen(eq=False)
class _OfRoot:
    functional: IdentificationFunction
    row: Array
    origin: float

    def __call__(self, z: Array, y: Array, /) -> Array:
        return call_unchecked(self.functional, z - y + self.origin, self.row)
