"""Identification functions that are piecewise linear in the prediction."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from tcal.core._per_row import anywhere, is_zero, take
from tcal.core._types import EPSILON, Array, Indices, InputError, Mask, PerRow

FAR_LEFT, FAR_RIGHT = -np.inf, np.inf
"""The outer ends of the first and the last piece."""


@attrs.frozen(eq=False)
class Pieces:
    """V(z) = values[j] + slopes[j]·(z − anchor) for knots[j − 1] < z ≤ knots[j].

    There is one more piece than there are knots, and the knots rise. The anchor has one value an
    outcome: choose it where V crosses zero, so that no digits cancel. Each other entry is such an
    array too, or a number that all share, which makes the engine faster.
    """

    anchor: Array
    values: Sequence[PerRow]
    slopes: Sequence[PerRow]
    knots: Sequence[PerRow] = ()

    def __attrs_post_init__(self) -> None:
        if not len(self.values) == len(self.slopes) == len(self.knots) + 1:
            raise InputError(
                f"{len(self.knots)} knots need {len(self.knots) + 1} values and slopes, "
                f"but there are {len(self.values)} and {len(self.slopes)}."
            )

    def __len__(self) -> int:
        return len(self.anchor)

    def __iter__(self) -> Iterator[tuple[PerRow, PerRow, PerRow, PerRow]]:
        """Each piece's left end, right end, value and slope."""
        ends: list[PerRow] = [FAR_LEFT, *self.knots, FAR_RIGHT]
        return zip(ends[:-1], ends[1:], self.values, self.slopes, strict=True)

    @property
    def is_step(self) -> bool:
        return all(map(is_zero, self.slopes))

    def at(self, z: PerRow, *, right: bool = False) -> Array:
        """V(z), or V(z+)."""
        value, slope = self.line_at(z, right=right)
        if is_zero(slope):
            return (
                value
                if isinstance(value, np.ndarray)
                else np.full(np.shape(z - self.anchor), value)
            )
        result = z - self.anchor
        if isinstance(slope, np.ndarray) or slope != 1:
            result *= slope
        return result if is_zero(value) else result + value

    def line_at(self, z: PerRow, *, right: bool = False) -> tuple[PerRow, PerRow]:
        """The value and slope of the piece that holds z, or z+."""
        beyond = [np.greater_equal(z, k) if right else np.greater(z, k) for k in self.knots]
        return _select(self.values, beyond), _select(self.slopes, beyond)

    def take(self, rows: Indices | slice) -> "Pieces":
        anchor = self.anchor[rows]
        return Pieces(
            anchor,
            [take(value, rows) for value in self.values],
            [take(slope, rows) for slope in self.slopes],
            [anchor if knot is self.anchor else take(knot, rows) for knot in self.knots],
        )

    def shifted(self, offset: Array) -> "Pieces":
        """The pieces of c ↦ V(offset + c)."""
        knots = [knot - offset for knot in self.knots]
        return Pieces(self.anchor - offset, self.values, self.slopes, knots)

    def roots(self) -> Array:
        """For each row, a point with V ≤ 0 up to it and V ≥ 0 beyond. It may be infinite."""
        if all(knot is self.anchor for knot in self.knots) and self._changes_sign_at_anchor:
            return self.anchor
        root: PerRow = np.inf
        for left, right, value, slope in reversed(list(self)):
            with np.errstate(divide="ignore", invalid="ignore"):
                zero = np.fmax(self.anchor - np.divide(value, slope), left)
            root = np.where(zero < right, zero, root)
        return np.asarray(root)

    def jumps(self) -> list[Array]:
        """The rise of V at each knot, with rounding set to zero."""
        jumps = []
        for index, knot in enumerate(self.knots):
            rise = np.asarray(self.values[index + 1] - self.values[index], dtype=float)
            before, after = self.slopes[index : index + 2]
            if knot is not self.anchor and not (is_zero(before) and is_zero(after)):
                rise = rise + (after - before) * (knot - self.anchor)
                noise = 8 * EPSILON * (before + after) * (np.abs(knot) + np.abs(self.anchor))
                rise = np.where(rise > noise, rise, 0)
            jumps.append(rise)
        return jumps

    @property
    def _changes_sign_at_anchor(self) -> bool:
        return not (anywhere(self.values[0] > 0) or anywhere(self.values[-1] < 0))


class PiecewiseLinearFunctional(ABC):
    """A base class: declare `pieces`, and V, its right limit and its slope follow."""

    __slots__ = ()

    @abstractmethod
    def pieces(self, y: Array, /) -> Pieces: ...

    def __call__(self, z: Array, y: Array, /) -> Array:
        return self.pieces(np.asarray(y, dtype=float)).at(np.asarray(z, dtype=float))

    def right_limit(self, z: Array, y: Array, /) -> Array:
        return self.pieces(np.asarray(y, dtype=float)).at(np.asarray(z, dtype=float), right=True)

    def slope(self, z: Array, y: Array, /) -> Array:
        pieces = self.pieces(np.asarray(y, dtype=float))
        slope = pieces.line_at(z)[1]
        return np.broadcast_to(slope, np.broadcast(z, pieces.anchor).shape).astype(float)


def _select(choices: Sequence[PerRow], beyond: Sequence[Mask]) -> PerRow:
    if any(isinstance(choice, np.ndarray) for choice in choices):
        chosen = choices[0]
        for passed, choice in zip(beyond, choices[1:], strict=True):
            chosen = np.where(passed, choice, chosen)
        return chosen
    if len(set(choices)) == 1:
        return float(choices[0])
    # A table look-up has no branches for the processor to mispredict.
    piece = beyond[0].astype(np.intp)
    for passed in beyond[1:]:
        piece = piece + passed
    return np.array(choices, dtype=float).take(piece, mode="clip")
