"""Labelled codes: the groups, models, targets and levels of a table's rows."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import attrs
import numpy as np

from tcal._data import as_column, group_codes, round_levels
from tcal._engine import Loss, LossLike, as_loss
from tcal._numerics import ends_of_ties, sort_with_order
from tcal.comparison._columns import with_gaps
from tcal.core import Indices, InputError, Mask

LEVEL = "level"
PARTS = ("score", "miscalibration", "discrimination", "uncertainty")


@attrs.frozen(eq=False)
class Key:
    """Each row's position among the sorted `labels`."""

    name: str
    codes: Indices
    labels: list[Any]

    @classmethod
    def of(cls, name: str, values: Any, *, gaps: bool = False) -> "Key":
        """With `gaps`, rows without a label form a last group, whose label is None."""
        return cls._with_gaps(name, *group_codes(name, values), gaps)

    @classmethod
    def of_levels(cls, values: Any, *, gaps: bool) -> "Key":
        """The levels that were meant."""
        numbers, missing = with_gaps(LEVEL, values)
        column = as_column(LEVEL, np.where(missing, np.nan, numbers))
        meant, merged = np.unique(round_levels(np.array(column.labels)), return_inverse=True)
        return cls._with_gaps(LEVEL, np.append(merged, -1)[column.codes], meant.tolist(), gaps)

    @classmethod
    def _with_gaps(cls, name: str, codes: Indices, labels: list[Any], gaps: bool) -> "Key":
        if (missing := codes < 0).any():
            if not gaps:
                raise InputError(
                    f"{name} has a missing value in row {int(np.argmax(missing))}. Label every "
                    "row, or leave such rows out with drop_missing=True or --drop-missing."
                )
            codes, labels = np.where(missing, len(labels), codes), [*labels, None]
        return cls(name, codes, labels)

    @property
    def missing(self) -> Mask:
        return np.asarray(self.codes == len(self.labels) - (self.labels[-1] is None))

    def label(self, row: int) -> Any:
        return _plain(self.labels[self.codes[row]])


def combine(keys: Iterable[Key], rows: Indices) -> tuple[Indices, int]:
    """For each of `rows`, its rank among the keys' distinct combinations; and how many exist."""
    codes, count = np.zeros(len(rows), np.intp), 1
    for key in keys:
        codes, count = codes * len(key.labels) + key.codes[rows], count * len(key.labels)
        if count <= 4 * len(rows):
            ranks = np.cumsum(np.bincount(codes, minlength=count) > 0) - 1
            codes = ranks[codes]
        else:
            ordered, order = sort_with_order(codes.astype(float))
            ends = ends_of_ties(ordered)
            codes[order] = np.cumsum(ends) - ends
        count = int(codes.max()) + 1
    return codes, count


def split(codes: Indices, count: int) -> list[Indices]:
    """The rows that have each code, in their order."""
    if count == 1:
        return [np.arange(len(codes))]
    order = np.argsort(codes.astype(np.min_scalar_type(count)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(codes, minlength=count))[:-1])


def describe(labels: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {show(label)}" for name, label in labels.items())


def show(label: object) -> str:
    return "(missing)" if label is None else str(label)


def loss_at(family: LossLike | Callable[[float], LossLike], level: float) -> Loss:
    """The member of a family such as "quantile" or `Quantile`."""
    if isinstance(family, str) and ":" not in family:
        return as_loss(f"{family}:{level!r}")
    refusal = InputError(
        f"With a column of levels, name a family such as 'quantile' in place of {family!r}, "
        "or pass a function from the level to a loss."
    )
    if not callable(family):
        raise refusal
    try:
        member: Any = family(level)  # type: ignore[call-arg, arg-type]
    except TypeError as error:
        raise refusal from error
    return as_loss(member)


def _plain(label: Any) -> Any:
    if isinstance(label, np.datetime64):
        day = label.astype("datetime64[D]")
        return day.item() if day == label else label.astype("datetime64[us]").item()
    if isinstance(label, np.timedelta64):
        label = label.astype("timedelta64[us]")
    return label.item() if isinstance(label, np.generic) else label
