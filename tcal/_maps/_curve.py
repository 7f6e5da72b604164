"""A smooth curve given by its slopes, and the map of predictions that it makes."""

from collections.abc import Mapping

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import as_floats
from tcal._maps._link import Link
from tcal._numerics import chunks
from tcal._storage import Record
from tcal.core import Array, Interval


@attrs.frozen(eq=False)
class Curve:
    """`level` at the first knot, with a slope that is linear between knots and constant beyond."""

    knots: Array
    level: float
    slopes: Array

    def __call__(self, x: Array) -> Array:
        knots, slopes, widths = self.knots, self.slopes, np.diff(self.knots)
        values = self.level + np.append(0, np.cumsum(widths * (slopes[:-1] + slopes[1:]) / 2))
        bends = np.concatenate([[0], np.diff(slopes) / widths / 2, [0]])
        # From each piece's flatter end all terms grow together, so rounding cannot turn it down.
        ends = np.maximum(np.arange(len(bends)) - (bends >= 0), 0)
        piece = np.searchsorted(knots, x, "right")
        past = x - knots[ends][piece]
        with np.errstate(over="ignore"):
            rise = past * (slopes[ends][piece] + bends[piece] * past)
        curve: Array = values[ends][piece] + rise
        if slopes.min() < 0:
            return curve
        # Nor may a piece's rounding carry it past its neighbour's start.
        limits = np.concatenate([[-np.inf], values, [np.inf]])
        return np.clip(curve, limits[piece], limits[piece + 1])


@attrs.frozen(eq=False)
class SmoothMap:
    """z ↦ link(curve(x)), where x is z on the scale of `source`. Without a curve, x stays.

    `source` is the link itself, unless the predictions were scores on another scale.
    """

    link: Link
    source: Link
    margins: tuple[float, float]
    curve: Curve | None = None

    def __call__(self, z: Array) -> Array:
        if self.curve is None:
            return self.unless_moved(z, self.predictor(z))
        return self.link.kept(self.link(self.predictor(z)))

    def applied(self, z: ArrayLike) -> Array | float:
        """For a user's predictions, of any shape."""
        points = as_floats("z", z)
        if points.ndim == 2 and points.shape[1] == 1:
            points = points[:, 0]
        flat, mended = points.ravel(), np.empty(points.size)
        for part in chunks(len(flat)):
            mended[part] = self(flat[part])
        return mended.reshape(points.shape) if points.ndim else float(mended[0])

    def scaled(self, z: Array) -> Array:
        return self.source.predictor(z, self.margins)

    def predictor(self, z: Array) -> Array:
        return self.scaled(z) if self.curve is None else self.curve(self.scaled(z))

    def unless_moved(self, z: Array, predictor: Array) -> Array:
        """The predictions, without the link's rounding where they stay: it would break ties."""
        stays = (predictor == self.link.predictor(z)) & (self.source == self.link)
        return self.link.kept(np.where(stays, z, self.link(predictor)))

    def content(self) -> Mapping[str, object]:
        curve = self.curve
        return {
            "range": attrs.astuple(self.link.range),
            "limits": attrs.astuple(self.link.limits),
            "linked": self.source == self.link,
            "margins": self.margins,
            "curve": curve and {"knots": curve.knots, "level": curve.level, "slopes": curve.slopes},
        }

    @classmethod
    def restored(cls, stored: Record) -> "SmoothMap":
        ends = []
        for key in ("range", "limits"):
            lower, upper = stored.numbers(key, (2,)).tolist()
            stored.require(lower < upper, key, "must rise")
            ends.append(Interval(lower, upper))
        link = Link(*ends)
        source = link if stored.flag("linked") else Link()
        below, above = stored.numbers("margins", (2,), finite=True).tolist()
        stored.require(min(below, above) >= 0, "margins", "must not be negative")
        if not stored.has("curve"):
            return cls(link, source, (below, above))
        own = stored.record("curve")
        knots = own.numbers("knots", finite=True)
        own.require(len(knots) and (np.diff(knots) > 0).all(), "knots", "must rise")
        slopes = own.numbers("slopes", knots.shape, finite=True)
        curve = Curve(knots, own.number("level", finite=True), slopes)
        return cls(link, source, (below, above), curve)
