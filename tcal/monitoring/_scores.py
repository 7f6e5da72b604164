"""From a batch of rows to what a bet on each can win or lose."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from tcal._data import (
    Outcomes,
    Rows,
    Serial,
    as_given,
    as_records,
    check_rows,
    first_column,
    has_columns,
)
from tcal._engine import BoundV, bind, call_or_nan, check_functional, mirrored
from tcal._numerics import chunks
from tcal._results import counted
from tcal.core import Array, IdentificationFunction, InputError, Mask, name_of
from tcal.monitoring._bounds import Bounds

_LARGEST = 1e100
"""Sums of the squares of smaller numbers stay finite."""


@attrs.frozen
class Origin:
    """The first row's weight and prediction, in which later ones are measured."""

    weight: float
    prediction: float


@attrs.frozen(eq=False)
class Scores:
    """One entry a row, along the last axis. `gains` and `losses` have one row for each side.

    `gains` are w·V(z−) and −w·V(z+): under calibration neither has a positive mean, ties or not.
    `losses` are the greatest −V and V that were possible. `errors` is w·V, and zero at a tie.
    `sizes` is the |w·V| that a row shows to be possible. A row is `informative` to the extent
    that the last outcome would have given another V: a run of zeros, or of outcomes that are
    nearly zero, says nothing of the size of a claim.
    """

    gains: Array
    losses: Array
    errors: Array
    sizes: Array
    informative: Array
    weights: Array
    z: Array

    def __len__(self) -> int:
        return len(self.z)

    def take(self, rows: slice) -> "Scores":
        return Scores(*(each[..., rows] for each in attrs.astuple(self, recurse=False)))


def checked_batch(
    functional: IdentificationFunction, outcomes: Outcomes, y: Any, z: Any, weights: Any
) -> Rows | None:
    """The rows of positive weight, or None without any. The weights keep their scale."""
    if _is_single(z):
        y, z = _as_one_row(functional, y), [z]
        weights = [weights] if weights is not None and _is_single(weights) else weights
    if all(_is_empty(each) for each in (y, z, *([] if weights is None else [weights]))):
        return None
    # As a plain column first, since `weights=` rescales each batch on its own.
    given = {"z": z} if weights is None else {"z": z, "weights": weights}
    rows = check_rows(y, given, dependence=Serial(horizon=1))
    if weights is not None:
        if not (unscaled := rows["weights"]).any():
            return None
        weighted = check_rows(rows.y, {"z": rows["z"]}, weights=unscaled)
        unscaled = unscaled if weighted.kept is None else unscaled[weighted.kept]
        rows = attrs.evolve(weighted, weights=unscaled, precision=rows.precision)
    rows = rows.declaring(outcomes)
    check_functional(functional, rows, "z")
    return rows


def _as_one_row(functional: IdentificationFunction, y: Any) -> Any:
    """Beside one prediction, several numbers are one outcome's columns, if V needs several."""
    if _is_single(y):
        return [y]
    needs_columns = np.isnan(call_or_nan(functional, np.ones(1), np.ones(1))).all()
    return [list(y)] if needs_columns and len(y) > 1 else y


def _is_single(values: Any) -> bool:
    return not hasattr(values, "__len__") or getattr(values, "shape", None) == ()


def _is_empty(values: Any) -> bool:
    return not _is_single(values) and len(values) == 0


def scored(
    functional: IdentificationFunction,
    bounds: Bounds,
    rows: Rows,
    origin: Origin,
    last_outcome: Array,
    length: int,
) -> Iterator[tuple[BoundV, Array, Scores]]:
    """V, the predictions and the scores of `length` rows at a time."""
    if last_outcome.dtype != rows.y.dtype:
        before, now = (as_given(each)[0].size for each in (last_outcome, rows.y))
        raise InputError(f"y has {counted(now, 'column')}, but had {before} in earlier batches.")
    earlier = first_column(np.concatenate([last_outcome, rows.y[:-1]]))
    for part in chunks(len(rows), length):
        y, z = rows.y[part], rows["z"][part]
        bound = bind(functional, y)
        left, right = bound.limits(z, rows.tie_slack(z))
        values = np.stack([left, -right])
        losses = bounds.losses(functional, z, rows.outcomes)
        with np.errstate(all="ignore"):
            weights = np.ones(len(z)) if rows.weights is None else rows.weights[part]
            weights = weights / origin.weight
            moved = z - origin.prediction
            sizes = np.abs(values).max(axis=0)
            largest = np.maximum(np.maximum(sizes, np.abs(moved)), 1) * np.maximum(weights, 1)
            beyond = (values + losses < -1e-6 * np.abs(losses)).any(axis=0)
        if (huge := ~(largest < _LARGEST)).any():
            raise InputError(
                f"V, the prediction or the weight in row {_position(rows, part, huge)} "
                f"is beyond the limit of {_LARGEST:g}. Correct it, or change the units."
            )
        if beyond.any():
            raise InputError(
                f"The functional {name_of(functional)} gives {left[beyond][0]:g} in row "
                f"{_position(rows, part, beyond)}, outside the range that it declares or takes at "
                "the extreme outcomes. Give it a value_range that holds."
            )
        informative = np.ones(len(z))
        if not all(bounds.bounded):
            informative = _information(functional, z, y, earlier[part])
        if bounds.mirrors:
            # An extreme expectile's steep side is seldom seen, but an equal error there is likely.
            other_way = np.abs(mirrored(functional, z, y))
            sizes = np.maximum(sizes, np.where(other_way < _LARGEST, other_way, 0))
        errors = left if right is left else np.maximum(left, 0) + np.minimum(right, 0)
        yield (
            bound,
            z,
            Scores(
                weights * values,
                np.maximum(losses, 0),
                weights * errors,
                weights * sizes,
                informative,
                weights,
                moved,
            ),
        )


def _information(functional: IdentificationFunction, z: Array, y: Array, earlier: Array) -> Array:
    """1 where V changes by half or more, 0 where not at all, and ⅛ between.

    Only the first column counts: others, such as an exposure, vary without any event.
    """
    if has_columns(y):
        earlier = as_records([earlier, *as_given(y).T[1:]])
    own, other = (call_or_nan(functional, z, outcome) for outcome in (y, earlier))
    with np.errstate(invalid="ignore"):
        return np.where(2 * np.abs(own - other) > np.abs(own), 1, (own != other) / 8)


def _position(rows: Rows, part: slice, bad: Mask) -> int:
    return rows.position(np.concatenate([np.zeros(part.start, bool), bad]))
