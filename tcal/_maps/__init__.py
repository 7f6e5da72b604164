"""Smooth increasing maps of predictions, learnt under any V on the scale of a link."""

from tcal._maps._curve import SmoothMap
from tcal._maps._derivatives import curvatures, damped
from tcal._maps._equation import Equation
from tcal._maps._learning import learn_map, map_for
from tcal._maps._link import Link, link_for

__all__ = [
    "Equation",
    "Link",
    "SmoothMap",
    "curvatures",
    "damped",
    "learn_map",
    "link_for",
    "map_for",
]
