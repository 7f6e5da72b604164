"""Putting predictions on a link's scale, although some may lie on or beyond its edges."""

import numpy as np

from tcal._engine import BoundV, functional_value
from tcal._maps._curve import SmoothMap
from tcal._maps._link import Link, rough
from tcal.core import Array

_ROUNDING = 1e-12
_MOST_OUTSIDE = 0.25
"""With more beyond the edges, the predictions are scores such as log odds."""


def for_exact(z: Array, bound: BoundV, link: Link) -> SmoothMap | None:
    """The identity, if the predictions meet their outcomes to rounding.

    Not between two edges: an event may be predicted without a miss so far, and still be uncertain.
    """
    rounding = _ROUNDING * float(np.ptp(z))
    if len(link.edges) == 2 or not rounding or np.any(np.abs(z - bound.roots) > rounding):
        return None
    return SmoothMap(link, link, (rounding, rounding))


def unchanged_map(z: Array, bound: BoundV, weights: Array | None, link: Link) -> SmoothMap:
    """The map that only moves predictions off the link's edges."""
    if np.average(link.range.excludes(z), weights=weights) > _MOST_OUTSIDE:
        return SmoothMap(link, Link(), (0.0, 0.0))
    margins, widest = [0.0, 0.0], (link.range.upper - link.range.lower) / 4
    for edge, inwards in link.edges:
        margin = min(_margin(inwards * (z - edge), bound, weights, edge, inwards), widest)
        margins[inwards < 0] = max(margin, 4 * float(np.spacing(abs(edge))), 1e-140)
    return SmoothMap(link, link, (margins[0], margins[1]))


def _margin(
    distances: Array, bound: BoundV, weights: Array | None, edge: float, inwards: int
) -> float:
    """Twice the distance that a prediction on the edge gets."""
    inside, stuck = distances[distances > 0], np.flatnonzero(distances <= 0)
    if not len(stuck):
        return rough(float(inside.min()) / 8)
    # What their outcomes ask for, with one typical row among them so that it is not the edge.
    level = functional_value(bound.take(stuck), None if weights is None else weights[stuck])
    asked = max(float(np.nan_to_num(inwards * (level - edge), posinf=0)), 0)
    usual = float(inside.mean()) if len(inside) else asked or bound.spread
    wanted = 2 * (asked + usual / (len(stuck) + 1))
    if not len(inside):
        return wanted
    # A wide margin would squeeze together the predictions within it, and lose their order.
    return min(wanted, rough(float(np.quantile(inside, min(len(stuck) / len(distances), 0.1)))))
