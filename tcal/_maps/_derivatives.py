"""V and a curvature for Newton's method, as functions of the predictor t behind a link.

V(z(t), y) rises with t, so it is the gradient of a convex loss for any V and any link. A measure
with density h only weights the rows by h·∂z/∂t.
"""

import numpy as np

from tcal._engine import BoundV
from tcal._maps._link import Link
from tcal._numerics import typical
from tcal.core import Array

_SAMPLE = 4096
_NEAREST = 0.25
"""At a jump, a row counts as at least this share of the typical distance from its root."""
_LONGEST_STEP = 4.0
"""Towards an edge the curvature vanishes, and a Newton step in logarithms would have no bound."""


def curvatures(bound: BoundV, link: Link, z: Array, values: Array) -> Array:
    """Positive stand-ins for ∂V/∂t, given V's `values` at z: exact where V is linear.

    Otherwise they are the slopes of the chords to each row's root. Unlike V's own slope, those are
    not zero for a step or a clipped V, and a step that they set does not pass all the roots.
    """
    stretch = link.slope(z)
    if (slope := bound.linear_slope) is not None:
        return slope * stretch
    distances = np.abs(z - bound.roots) / stretch
    usual = typical(distances[:: len(z) // _SAMPLE + 1]) or typical(distances) or 1.0
    if bound.jumps:
        return np.asarray(np.abs(values) / np.maximum(distances, _NEAREST * usual))
    chords: Array = np.abs(values) / np.maximum(distances, 1e-9 * usual)
    if len(met := np.flatnonzero(distances < 1e-9 * usual)):
        chords[met] = bound.take(met).slope(z[met]) * stretch[met]
    return chords


def damped(curvature: Array, link: Link, values: Array) -> Array:
    """Curvatures under which no set of rows takes a long step, for a search that cannot go back."""
    return np.maximum(curvature, np.abs(values) / _LONGEST_STEP) if link.edges else curvature
