"""A feature's rows in groups: categories or ranges of numbers, and then the missing values."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Rows, TypedColumn, as_column, column_names, named_columns
from tcal._inference import Cells, edges_of_ties
from tcal._numerics import ends_of_ties, sort_with_order
from tcal._results import listed
from tcal.calibration._rules import place_in, worded
from tcal.core import Array, Indices, InputError, as_count

BinsLike: TypeAlias = int | ArrayLike | Mapping[str, int | ArrayLike]
_BINS = 10


def features_in(X: Any, y: Any, name: str = "X") -> dict[str, Any]:
    """The columns of a table by name. Those of a matrix are x0, x1, …"""
    if X is None:
        return {}
    if isinstance(X, list | tuple) and not (len(X) and isinstance(X[0], list | tuple | np.ndarray)):
        return {name: X}
    return {
        (column_names(X, y) or (name,))[0] if label is None else _name(label): values
        for label, values in named_columns(name, X, y).items()
    }


def _name(label: Hashable) -> str:
    return f"x{label}" if type(label) is int else str(label)


def kept_columns(features: Mapping[str, Any], rows: Rows) -> dict[str, TypedColumn]:
    """For columns that hold either all given rows, or already only those that were kept."""
    columns = {name: as_column(name, values) for name, values in features.items()}
    return {n: c if len(c) == len(rows) else c.take(rows.kept) for n, c in columns.items()}


@attrs.frozen(eq=False)
class Groups:
    cells: Cells
    labels: list[Any]
    positions: Array | None = None
    values: Array | None = None
    """For a feature with an order, its sorted values or ranks, less the missing ones."""

    @classmethod
    def of(cls, columns: Mapping[str, TypedColumn], bins: BinsLike) -> "Groups":
        if not columns:
            raise InputError("feature has no columns. Pass at least one.")
        own = bins if isinstance(bins, Mapping) else dict.fromkeys(columns, bins)
        if unknown := [name for name in own if name not in columns]:
            raise InputError(f"bins names {unknown[0]!r}, but the features are {listed(columns)}.")
        cut = {name: column.kind in ("number", "time") for name, column in columns.items()}
        for name in own if isinstance(bins, Mapping) or not any(cut.values()) else ():
            if not cut[name] and not isinstance(_checked(own[name]), int):
                raise InputError(f"bins gives edges for {name}, which holds no numbers or times.")
        each = [
            _numeric(name, column, _checked(own.get(name, _BINS)))
            if cut[name]
            else _categorical(column.codes, column.labels)
            for name, column in columns.items()
        ]
        return each[0] if len(each) == 1 else _crossed(each)


def _checked(bins: Any) -> int | list[Any]:
    if not np.ndim(bins):
        return as_count("bins", bins)
    edges = as_column("bins", bins)
    if not len(edges) or edges.missing.any() or (np.diff(edges.codes) <= 0).any():
        raise InputError("bins must be a count, or edges that rise and have no gaps.")
    return [*map(float, edges.labels)] if edges.kind == "number" else edges.labels


def _crossed(parts: Sequence[Groups]) -> Groups:
    """The combinations that occur."""
    codes, labels = np.zeros(len(parts[0].cells.order), np.intp), list[Any]([()])
    for part in parts:
        count = len(part.labels)
        pairs, codes = np.unique(
            codes * count + part.cells.unsorted(part.cells.codes()), return_inverse=True
        )
        labels = [(*labels[pair // count], part.labels[pair % count]) for pair in pairs.tolist()]
    return _categorical(codes, labels)


def _categorical(codes: Indices, labels: list[Any]) -> Groups:
    narrow = codes.astype(np.min_scalar_type(len(labels)))  # the missing, at −1, become the largest
    order = np.argsort(narrow, kind="stable")
    starts = narrow.searchsorted(np.arange(len(labels) + 1, dtype=narrow.dtype), sorter=order)
    counts = np.diff(starts, append=len(codes))
    present, labels = np.flatnonzero(counts), [*labels, None]
    edges = np.append(0, np.cumsum(counts[present]))
    return Groups(Cells(order, edges), [labels[code] for code in present])


def _numeric(name: str, column: TypedColumn, bins: int | list[Any]) -> Groups:
    """The numbers of dates are their ranks."""
    numbers, dates = column.numbers, column.labels if column.kind == "time" else None
    missing = np.isnan(numbers)
    if missing.all():
        return _categorical(np.full(len(numbers), -1), [])
    values, order = sort_with_order(numbers[~missing] if missing.any() else numbers)
    if isinstance(bins, int):
        edges, labels = _even(values, bins, dates)
    else:
        edges, labels = _between(values, bins, [place_in(name, column, edge) for edge in bins])
    positions = values[(edges[:-1] + edges[1:] - 1) // 2]
    drawable = dates is None and np.isfinite(positions).all()
    if missing.any():
        order = np.append(np.flatnonzero(~missing)[order], np.flatnonzero(missing))
        edges, positions = np.append(edges, len(numbers)), np.append(positions, np.nan)
        labels.append(None)
    return Groups(Cells(order, edges), labels, positions if drawable else None, values)


def _even(values: Array, count: int, dates: list[Any] | None) -> tuple[Indices, list[Any]]:
    edges = edges_of_ties(ends_of_ties(values), values, count)
    lows, highs = values[edges[:-1]], values[edges[1:] - 1]
    names = _names(np.append(lows, highs), dates)
    return edges, [
        names[low] if low == high else f"{names[low]} to {names[high]}"
        for low, high in zip(lows, highs, strict=True)
    ]


def _between(values: Array, starts: list[Any], places: list[float]) -> tuple[Indices, list[Any]]:
    edges = np.r_[0, np.searchsorted(values, places), len(values)]
    words = [f"{start:.12g}" if isinstance(start, float) else worded(start) for start in starts]
    middle = (f"{low} to < {high}" for low, high in pairwise(words))
    labels = [f"< {words[0]}", *middle, f"≥ {words[-1]}"]
    return np.unique(edges), [labels[k] for k in np.flatnonzero(np.diff(edges))]


def _names(values: Array, dates: list[Any] | None) -> dict[float, str]:
    """Text for each value, with enough digits to tell most neighbours apart."""
    distinct = np.unique(values).tolist()
    if dates is not None:
        return {rank: worded(dates[int(rank)]) for rank in distinct}
    digits = next(
        digits
        for digits in range(4, 18)
        if 2 * len({f"{value:.{digits}g}" for value in distinct}) > len(distinct) + 1
        or digits == 17
    )
    return {
        v: f"{v:.0f}" if v.is_integer() and abs(v) < 1e15 else f"{v:.{digits}g}" for v in distinct
    }
