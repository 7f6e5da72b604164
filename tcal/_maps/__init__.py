"""Smooth increasing maps of predictions, learnt under any V on the scale of a link."""

from tcal._maps._derivatives import curvatures, damped
from tcal._maps._link import Link, link_for

__all__ = ["Link", "curvatures", "damped", "link_for"]
