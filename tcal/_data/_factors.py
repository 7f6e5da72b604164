"""Text and categorical columns as dummies."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tcal._data._columns import TypedColumn, as_column
from tcal._data._containers import library_of
from tcal._data._numbers import as_vector, first_row
from tcal._numerics import DenseDesign, SparseColumns, SparseDesign
from tcal.core import Array, Indices, InputError

Column: TypeAlias = Array | TypedColumn
"""Finite numbers, or a factor without gaps."""

_DECIMAL = re.compile(r"\s*[-+]?[\d,]*[.,]\d+\s*")
_FEW_LEVELS = 20
_SHOWN = 5


def holds_numbers(values: Any) -> bool:
    """Whether the type alone shows that this is no factor."""
    kind = getattr(values, "dtype", None)
    if library_of(values) == "polars":
        return bool(kind and kind.is_numeric())
    return getattr(kind, "kind", "O") in "fiubmM"


def read_column(name: str, values: Any) -> Column:
    """Text and declared categories are a factor, and all else must be numbers."""
    if holds_numbers(values) or (column := as_column(name, values)).kind not in (
        "text",
        "category",
    ):
        return as_vector(name, values)
    if column.kind == "text":
        _require_labels(name, column)
    return complete(name, column)


def complete(name: str, column: TypedColumn) -> TypedColumn:
    if (missing := column.missing).any():
        raise InputError(
            f"{name} has a missing value in row {first_row(missing)}. Drop such rows, or give "
            "them a level of their own."
        )
    return column


def places_in(levels: Sequence[Any], name: str, column: TypedColumn) -> Indices:
    """Each row's place among the fit's levels, whatever their order in this column."""
    places = {level: place for place, level in enumerate(levels)}
    moves = np.array([places.get(label, -1) for label in column.labels], dtype=np.intp)
    found = complete(name, column).codes
    if column.labels != levels:
        found = moves[found]
    if (moves < 0).any():
        unseen = [label for label in column.labels if label not in places]
        first = column.labels[column.codes[row := first_row(found < 0)]]
        raise InputError(
            f"{name} has the level {first!r} in row {row}, which the fit has not seen"
            f"{f' (nor {_some(unseen, first)})' if len(unseen) > 1 else ''}. It knows "
            f"{_some(levels)}. Recode such rows, or fit with them."
        )
    return found


def dummy_names(name: str, levels: Sequence[Any], *, whole: bool) -> list[str]:
    """As formulaic writes them, with T. for a contrast against the first level."""
    if whole:
        return [f"{name}[{level}]" for level in levels]
    return [f"{name}[T.{level}]" for level in levels[1:]]


def sparse_columns(parts: Sequence[Array | tuple[Indices, int]], rows: int) -> SparseColumns:
    """Numbers as they are, and `width` dummies for codes. The code −1 has no dummy."""
    from scipy.sparse import csr_array

    factors = [part for part in parts if isinstance(part, tuple)]
    numbers = np.array([part for part in parts if not isinstance(part, tuple)])
    cells, examples = _cells(factors, rows)
    codes = np.column_stack([own if cells is None else own[examples] for own, _ in factors])
    starts, held = np.cumsum([0, *(width for _, width in factors)]), codes >= 0
    ends = np.append(0, np.cumsum(held)[len(factors) - 1 :: len(factors)]).astype(np.int32)
    stored = np.ones(ends[-1]), (codes + starts[:-1])[held].astype(np.int32), ends
    patterns = csr_array(stored, shape=(len(codes), starts[-1]))
    sparse = np.repeat(
        [isinstance(part, tuple) for part in parts],
        [part[1] if isinstance(part, tuple) else 1 for part in parts],
    )
    design = SparseDesign(DenseDesign(numbers.reshape(len(numbers), rows)), patterns, cells)
    return SparseColumns(design, np.argsort(sparse, kind="stable"))


def _cells(
    factors: Sequence[tuple[Indices, int]], rows: int
) -> tuple[Indices, Indices] | tuple[None, None]:
    """Each row's combination of levels and a row that has each, if many rows share one."""
    cells, count = np.zeros(rows, dtype=np.intp), 1
    for codes, width in factors:
        if (count := count * (width + 1)) > 16 * rows:
            return None, None
        cells *= width + 1
        cells += codes + 1
        if 8 * count > rows:
            occupied = np.cumsum(np.bincount(cells) > 0)
            cells, count = occupied.take(cells) - 1, int(occupied[-1])
    if 2 * count > rows:
        return None, None
    examples = np.zeros(count, dtype=np.intp)
    examples[cells] = np.arange(rows)
    return cells, examples


def levels_of(columns: Mapping[str, Column]) -> dict[str, TypedColumn]:
    return {name: each for name, each in columns.items() if isinstance(each, TypedColumn)}


def _require_labels(name: str, column: TypedColumn) -> None:
    """A stray word turns a column of numbers into text, where each value would get a dummy."""
    labels = column.labels
    words = [label for label in labels if isinstance(label, str | bytes)]
    if words and len(words) < len(labels):
        row = first_row(column.codes == labels.index(words[0]))
        raise InputError(
            f"{name} must hold real numbers or labels, but mixes them: row {row} holds "
            f"{words[0]!r:.60}. Convert it first, or declare it categorical."
        )
    if len(labels) > _FEW_LEVELS:
        some = labels[:: len(labels) // 100 + 1]
        if 2 * len(decimals := [each for each in some if _DECIMAL.fullmatch(str(each))]) > len(
            some
        ):
            raise InputError(
                f"{name} holds numbers as text, such as {decimals[0]!r:.60}. Convert it to "
                "numbers, or declare it categorical."
            )


def _some(labels: Sequence[Any], *without: Any) -> str:
    labels = [label for label in labels if label not in without]
    more = f" and {len(labels) - _SHOWN:,} more" if len(labels) > _SHOWN else ""
    return ", ".join(f"{label!r:.60}" for label in labels[:_SHOWN]) + more
