"""A feature's rows in groups: categories or ranges of numbers, and then the missing values."""

from typing import Any

import attrs
import numpy as np

from tcal._data import as_column
from tcal._inference import Cells, edges_of_ties
from tcal._numerics import ends_of_ties, sort_with_order
from tcal.core import Array, Indices


@attrs.frozen(eq=False)
class Groups:
    cells: Cells
    labels: list[Any]
    positions: Array | None = None
    values: Array | None = None
    """For a feature with an order, its sorted values or ranks, less the missing ones."""

    @classmethod
    def of(cls, feature: Any, kept: Indices | None, bins: int) -> "Groups":
        column = as_column("feature", feature).take(kept)
        if column.kind == "number":
            return _numeric(column.numbers, bins)
        if column.kind == "time":
            return _numeric(column.numbers, bins, column.labels)
        return _categorical(column.codes, column.labels)


def _categorical(codes: Indices, labels: list[Any]) -> Groups:
    codes = np.where(codes < 0, len(labels), codes)
    counts = np.bincount(codes)
    order = np.argsort(codes.astype(np.min_scalar_type(len(labels))), kind="stable")
    present, labels = np.flatnonzero(counts), [*labels, None]
    edges = np.append(0, np.cumsum(counts[present]))
    return Groups(Cells(order, edges), [labels[code] for code in present])


def _numeric(numbers: Array, bins: int, dates: list[Any] | None = None) -> Groups:
    """With `dates`, the numbers are their ranks."""
    missing = np.isnan(numbers)
    if missing.all():
        return _categorical(np.full(len(numbers), -1), [])
    values, order = sort_with_order(numbers[~missing] if missing.any() else numbers)
    edges = edges_of_ties(ends_of_ties(values), values, bins)
    lows, highs = values[edges[:-1]], values[edges[1:] - 1]
    names = _names(np.append(lows, highs), dates)
    labels: list[Any] = [
        names[low] if low == high else f"{names[low]} to {names[high]}"
        for low, high in zip(lows, highs, strict=True)
    ]
    positions = values[(edges[:-1] + edges[1:] - 1) // 2]
    drawable = dates is None and np.isfinite(positions).all()
    if missing.any():
        order = np.append(np.flatnonzero(~missing)[order], np.flatnonzero(missing))
        edges, positions = np.append(edges, len(numbers)), np.append(positions, np.nan)
        labels.append(None)
    return Groups(Cells(order, edges), labels, positions if drawable else None, values)


def _names(values: Array, dates: list[Any] | None) -> dict[float, str]:
    """Text for each value, with enough digits to tell most neighbours apart."""
    distinct = np.unique(values).tolist()
    if dates is not None:
        return {rank: _date(dates[int(rank)]) for rank in distinct}
    digits = next(
        digits
        for digits in range(4, 18)
        if 2 * len({f"{value:.{digits}g}" for value in distinct}) > len(distinct) + 1
        or digits == 17
    )
    return {
        v: f"{v:.0f}" if v.is_integer() and abs(v) < 1e15 else f"{v:.{digits}g}" for v in distinct
    }


def _date(date: Any) -> str:
    return str(np.datetime_as_string(date, "auto") if isinstance(date, np.datetime64) else date)
