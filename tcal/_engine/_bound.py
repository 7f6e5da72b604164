"""V with its outcomes filled in: one increasing function of z a row.

Whatever the engine needs to know of V, it asks here. The answer is the plugin's declaration if
there is one, and otherwise what `_probes` finds by evaluating V.
"""

from collections.abc import Sequence
from functools import cached_property

import attrs
import numpy as np

from tcal._data import as_given, first_column
from tcal._engine._calling import call_unchecked, identify, identify_right
from tcal._engine._probes import find_pieces, has_jumps
from tcal._numerics import pair_in_chunks, row_roots, typical
from tcal.core import (
    EPSILON,
    REAL_LINE,
    Array,
    HasPieces,
    HasRoot,
    HasSlope,
    IdentificationFunction,
    Indices,
    Interval,
    PerRow,
    Pieces,
    anywhere,
    domain_of,
    has,
    take,
)

_SPREAD_SAMPLE = 1024


def bind(functional: IdentificationFunction, y: Array) -> "BoundV":
    pieces = functional.pieces(as_given(y)) if has(functional, HasPieces) else None
    return BoundV(functional, y, pieces, domain_of(functional))


@attrs.frozen(eq=False, slots=False)
class BoundV:
    """z ↦ V(offset + z, y), for z in `domain`. The exact algorithms take its `pieces`."""

    functional: IdentificationFunction
    y: Array
    pieces: Pieces | None
    domain: Interval
    _offset: Array | None = None

    def __len__(self) -> int:
        return len(self.y)

    def at(self, z: PerRow, *, right: bool = False) -> Array:
        """V(z), or V(z+)."""
        if self.pieces is not None:
            return self.pieces.at(z, right=right)
        return (identify_right if right else identify)(self.functional, self._moved(z), self.y)

    def at_or_nan(self, z: PerRow) -> Array:
        """V(z), and NaN where it is undefined, for searches that stray from the data."""
        if self.pieces is not None:
            return self.pieces.at(z)
        return call_unchecked(self.functional, self._moved(z), self.y)

    def limits(self, z: Array, slack: PerRow = 0.0) -> tuple[Array, Array]:
        """V(z−) and V(z+): one array twice, unless V jumps at some z or within `slack` of it.

        Neither depends on the value that V takes at the jump itself.
        """
        smooth = self.pieces is not None and not self.jumps
        if smooth and not self.knots:
            return (values := self.at(z)), values

        def limits_in(part: slice) -> tuple[Array, Array]:
            if smooth:
                return (values := self.take(part).at(z[part])), values
            return self.take(part)._limits(z[part], take(slack, part))

        return pair_in_chunks(len(z), limits_in)

    def _limits(self, z: Array, slack: PerRow) -> tuple[Array, Array]:
        reach = slack + np.maximum(4 * EPSILON * np.abs(z), 1e-300)
        left, right = (self.at(self.inside(z + side * reach)) for side in (-1, 1))
        if (differ := np.flatnonzero(left != right)).size:
            # A slope's rise grows with the stretch that it is taken over, and a jump's does not.
            some, middle = self.take(differ), z[differ]
            wider = [some.at(self.inside(middle + side * 8 * reach[differ])) for side in (-1, 1)]
            with np.errstate(invalid="ignore"):
                sloped = ~(right[differ] - left[differ] > 0.9 * (wider[1] - wider[0]))
            left[differ[sloped]] = right[differ[sloped]] = some.at(middle)[sloped]
            if not sloped.all():
                return left, right
        return left, left

    def rise_over(self, z: Array, step: PerRow) -> Array:
        """V's mean slope within `step` of z."""
        low, high = self.inside(z - step), self.inside(z + step)
        with np.errstate(all="ignore"):
            rises: Array = (self.at_or_nan(high) - self.at_or_nan(low)) / (high - low)
        return np.nan_to_num(rises, posinf=0)

    def slope(self, z: Array) -> Array:
        """∂V/∂z, away from jumps."""
        if self.pieces is not None:
            slopes = self.pieces.line_at(z)[1]
            return slopes if isinstance(slopes, np.ndarray) else np.full(len(z), slopes)
        step = np.abs(np.nan_to_num(z - self.roots, posinf=0, neginf=0))
        step = 1e-5 * np.maximum(step, 1e-3 * self.spread) + 1024 * EPSILON * np.abs(z)
        if not has(self.functional, HasSlope):
            return self.rise_over(z, step)
        rises = call_unchecked(self.functional.slope, self._moved(z), self.y)
        steep = ~np.isfinite(rises)
        return np.where(steep, self.rise_over(z, step), rises) if steep.any() else rises

    def inside(self, z: Array) -> Array:
        return z if self.domain is REAL_LINE else np.clip(z, self.domain.lower, self.domain.upper)

    @cached_property
    def roots(self) -> Array:
        """For each row, a point with V ≤ 0 up to it and V ≥ 0 beyond. It may be infinite."""
        if self.pieces is not None:
            return self.pieces.roots()
        return self.anchor if has(self.functional, HasRoot) else row_roots(self)

    @property
    def anchor(self) -> Array:
        """A guess at each row's root that costs nothing, and is right for a location functional."""
        if self.pieces is not None:
            return self.pieces.anchor
        guess = first_column(self.y)
        if has(self.functional, HasRoot):
            guess = self.functional.root(as_given(self.y))
        return guess if self._offset is None else guess - self._offset

    @cached_property
    def middle(self) -> float:
        """About the median of the roots."""
        sample = self.roots[:: len(self) // _SPREAD_SAMPLE + 1]
        sample = np.sort(sample[np.isfinite(sample)])
        return float(sample[len(sample) // 2]) if len(sample) else 0.0

    @cached_property
    def spread(self) -> float:
        """The typical distance of a root from their `middle`. It is never zero."""
        sample = self.roots[:: len(self) // _SPREAD_SAMPLE + 1]
        found = typical(sample - self.middle) or typical(self.roots - self.middle)
        return found or abs(self.middle) or 1.0

    @property
    def probed(self) -> "BoundV":
        """This V, with the pieces of one step or one line if it declares none and proves so."""
        return self if self._with_pieces is None else self._with_pieces

    @cached_property
    def _with_pieces(self) -> "BoundV | None":
        """Never this object: a cycle would keep all rows in memory until the collector runs."""
        if self.pieces is not None or self.domain != REAL_LINE:
            return None
        pieces = find_pieces(self.at_or_nan, self.roots, self.spread)
        return None if pieces is None else attrs.evolve(self, pieces=pieces)

    @property
    def is_step(self) -> bool:
        return (pieces := self.probed.pieces) is not None and pieces.is_step

    @property
    def linear_slope(self) -> PerRow | None:
        """∂V/∂z if V is linear in z, and otherwise None."""
        pieces = self.probed.pieces
        return None if pieces is None or pieces.knots else pieces.slopes[0]

    @property
    def is_linear(self) -> bool:
        return self.linear_slope is not None

    @cached_property
    def jumps(self) -> bool:
        """Whether V jumps somewhere, or rises almost as steeply."""
        if (pieces := self.probed.pieces) is not None:
            return any(np.any(jump) for jump in pieces.jumps())
        return has_jumps(self.functional, self.y, self.roots, self.spread)

    @property
    def knots(self) -> Sequence[PerRow]:
        """Where V is known to bend or jump."""
        return () if self.pieces is None else self.pieces.knots

    @property
    def steps(self) -> Sequence[PerRow] | None:
        """V's values between its `knots`, if it is known to be constant there."""
        return self.pieces.values if self.pieces is not None and self.pieces.is_step else None

    @property
    def is_strictly_increasing(self) -> bool:
        """Whether it is known to be, so that T(P) is one point."""
        return self.pieces is not None and not any(anywhere(s <= 0) for s in self.pieces.slopes)

    def take(self, rows: Indices | slice) -> "BoundV":
        pieces = None if self.pieces is None else self.pieces.take(rows)
        offset = None if self._offset is None else self._offset[rows]
        part = BoundV(self.functional, self.y[rows], pieces, self.domain, offset)
        if pieces is None and "roots" in self.__dict__:  # they took a search
            part.__dict__["roots"] = self.roots[rows]
        return part

    def shifted(self, offset: Array) -> "BoundV":
        """c ↦ V(offset + c), for the shifts c that keep all of `offset` in the domain."""
        room = self.domain
        if room is not REAL_LINE:
            room = Interval(room.lower - offset.min(), room.upper - offset.max())
        pieces = None if self.pieces is None else self.pieces.shifted(offset)
        return BoundV(self.functional, self.y, pieces, room, offset)

    def _moved(self, z: PerRow) -> PerRow:
        return z if self._offset is None else self._offset + z


def elementary_losses(bound: BoundV, z: Array, threshold: PerRow) -> Array:
    """S_η(z, y) = max(V(η, y), 0) if η ≤ z, and max(−V(η, y), 0) otherwise."""
    sign = (threshold <= z) * 2.0 - 1.0
    return np.maximum(sign * bound.at(threshold), 0.0)
