"""The scores w·V of a set of rows, with what is known of their law if calibration holds."""

from collections.abc import Sequence

import attrs
import numpy as np

from tcal._data import GLANCE, Outcomes, has_columns
from tcal._engine import bind, mirrored, on_one_column, two_values, value_range
from tcal._inference._cells import Cells
from tcal._numerics import chunks, ratio, times
from tcal.core import (
    Array,
    IdentificationFunction,
    Indices,
    InputError,
    PerRow,
    name_of,
    proviso_of,
    take,
)

_TIE_STEPS = 50
_CERTAIN = 1e-30
"""The chance that stands for an outcome that was predicted to be impossible."""


@attrs.frozen(eq=False)
class Evidence:
    """w·V(z−, y) and w·V(z+, y), divided by `unit` so that their powers cannot overflow."""

    left: Array
    right: Array
    """The same object as `left` where V has no jumps."""
    unit: float
    weights: Array | None
    pair: tuple[PerRow, PerRow] | None
    """Each row's negative and positive score, where it can take no others."""
    step: tuple[float, float] | None
    """The two values of V itself, where it is a step that all rows share, as for a quantile."""
    asymmetry: Array | None
    """By how much V at each outcome's mirror image in z outweighs V itself, with its sign."""
    missing: float
    """V at the declared bound on y, in a sample that holds no event. Otherwise zero."""
    assumption: str
    """What this takes the outcomes to be, or nothing."""

    @classmethod
    def of(
        cls,
        functional: IdentificationFunction,
        y: Array,
        z: Array,
        weights: Array | None,
        *,
        slack: PerRow = 0.0,
        outcomes: Outcomes | None = None,
    ) -> "Evidence":
        """Outcomes within `slack` of their prediction count as tied with it."""
        bound = bind(functional, y)
        plain = on_one_column(bound)
        if outcomes is None or (has_columns(y) and not outcomes.declared):
            outcomes = Outcomes.inferred(y if plain is None else plain[1])
        left, right = bound.limits(z, slack)
        lowest, highest = float(left.min()), float(right.max())
        if not np.isfinite(highest - lowest):
            raise InputError(
                f"The functional {name_of(functional)} is infinite at some of these predictions, "
                "so its mean cannot be tested. Rescale y if it overflows."
            )
        pair, by_outcomes = two_values(bound, plain and plain[0], z, left, right, outcomes)
        step, asymmetry, missing = None, None, 0.0
        if pair is not None:
            lowest, highest = float(np.min(pair[0])), float(np.max(pair[1]))
            if not any(map(np.ndim, pair)) and bound.take(slice(GLANCE)).is_step:
                step = lowest, highest
        unit = max(-lowest, highest, 1e-300)
        unit = 1.0 if 1e-6 < unit < 1e6 else unit  # which spares a pass
        factor: PerRow = times(1 / unit, weights) if weights is not None else 1 / unit
        if pair is not None:
            pair = _scaled_pair(*pair, factor)
        else:
            if bound.pieces is None or bound.knots:
                asymmetry = _asymmetry(*(plain or (functional, y)), z, left, unit)
            if outcomes.declared and not has_columns(y) and (lowest > 0 or highest < 0):
                missing = _missing(functional, y, z, outcomes, too_high=lowest > 0) / unit
        if weights is not None or unit != 1:
            scaled = np.multiply(left, factor, out=left if bound.pieces else None)
            left, right = scaled, scaled if right is left else right * factor
        assumption = outcomes.assumption if by_outcomes or outcomes.declared else ""
        assumption = ", ".join(filter(None, [assumption, proviso_of(functional)]))
        return cls(left, right, unit, weights, pair, step, asymmetry, missing, assumption)

    @property
    def null_variance(self) -> Array | None:
        """Each row's variance under calibration, which the `pair` fixes."""
        return self.pair and np.broadcast_to(-self.pair[0] * self.pair[1], len(self.left))

    @property
    def unseen(self) -> float:
        """Where all scores have one sign, the size and sign of their mirror images. Else zero."""
        if self.pair is not None or (self.left.min() < 0 < self.right.max()):
            return 0.0
        mirror = -self.left
        if self.asymmetry is not None:
            mirror += self.asymmetry if self.weights is None else self.asymmetry * self.weights
        return float(mirror @ mirror / (mirror.sum() or 1))

    def in_order(self, rows: Indices | slice) -> "Evidence":
        if isinstance(rows, slice) and rows == slice(None):
            return self
        left = self.left[rows]
        return attrs.evolve(
            self,
            left=left,
            right=left if self.right is self.left else self.right[rows],
            weights=None if self.weights is None else self.weights[rows],
            pair=self.pair and (take(self.pair[0], rows), take(self.pair[1], rows)),
            asymmetry=None if self.asymmetry is None else self.asymmetry[rows],
        )

    def in_unit(self, unit: float) -> "Evidence":
        factor = self.unit / unit
        left = self.left * factor
        return attrs.evolve(
            self,
            left=left,
            right=left if self.right is self.left else self.right * factor,
            unit=unit,
            pair=self.pair and (self.pair[0] * factor, self.pair[1] * factor),
            asymmetry=None if self.asymmetry is None else self.asymmetry * factor,
            missing=self.missing * factor,
        )

    def balanced(self, cells: Cells, shares: Array | None = None) -> Array:
        """w·V with a share of each cell's jumps: by default what brings its sum nearest to zero."""
        if self.right is self.left:
            return self.left
        if shares is None:
            shares = jump_shares(cells.sums(self.left), cells.sums(self.right))
        return self.left + (self.right - self.left) * np.repeat(shares, cells.sizes)

    def balanced_along(self, instruments: Array, groups: Sequence[slice]) -> Array:
        """Likewise for vector sums: each tied row takes its own share, by projected descent."""
        if self.right is self.left:
            return self.left
        scores, room = (self.left + self.right) / 2, (self.right - self.left) / 2
        for group in groups:
            if len(tied := group.start + np.flatnonzero(room[group])):
                levers, total = (
                    instruments[tied] * room[tied, None],
                    scores[group] @ instruments[group],
                )
                inverse, shares = np.linalg.pinv(levers, rcond=1e-8), np.zeros(len(tied))
                for _ in range(_TIE_STEPS):
                    shares = np.clip(shares - (total + shares @ levers) @ inverse, -1, 1)
                scores[tied] += shares * room[tied]
        return scores


def _scaled_pair(low: PerRow, high: PerRow, factor: PerRow) -> tuple[PerRow, PerRow]:
    if np.max(low) == 0 or np.min(high) == 0:
        low, high = np.minimum(low, -_CERTAIN * high), np.maximum(high, -_CERTAIN * low)
    return (low, high) if np.ndim(factor) == 0 and factor == 1 else (low * factor, high * factor)


def jump_shares(left: Array, right: Array) -> Array:
    """How far from its `left` limit towards its `right` one each sum is nearest to zero."""
    return ratio(np.clip(-left, 0, right - left), right - left)


def _asymmetry(
    functional: IdentificationFunction, y: Array, z: Array, values: Array, unit: float
) -> Array:
    asymmetry = np.empty(len(z))
    for part in chunks(len(z)):
        excess = np.add(values[part], mirrored(functional, z[part], y[part]), out=asymmetry[part])
        if unit != 1:
            excess /= unit
        if not (finite := np.isfinite(excess)).all():
            excess[~finite] = 0
        with np.errstate(invalid="ignore", over="ignore"):
            excess *= excess * values[part] < 0
    return asymmetry


def _missing(
    functional: IdentificationFunction, y: Array, z: Array, outcomes: Outcomes, *, too_high: bool
) -> float:
    """Where most outcomes sit at one bound, an event could be as large as the other allows."""
    at_bounds = (y == outcomes.range.lower) | (y == outcomes.range.upper)
    if 2 * np.count_nonzero(at_bounds) <= len(y):
        return 0.0
    return float(
        np.mean(
            np.nan_to_num(
                value_range(functional, z, outcomes.range)[not too_high],
                posinf=np.inf,
                neginf=-np.inf,
            )
        )
    )
