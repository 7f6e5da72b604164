"""From a user's table to a model's matrix, in the same way at the fit and ever after."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import _formulas
from tcal._data._columns import TypedColumn, as_column
from tcal._data._containers import library_of
from tcal._data._dependence import Dependence
from tcal._data._factors import (
    Column,
    dummy_names,
    holds_numbers,
    levels_of,
    places_in,
    read_column,
    sparse_columns,
)
from tcal._data._labels import paired
from tcal._data._numbers import as_matrix, as_vector, first_row, read_only
from tcal._data._rows import Rows, check_rows
from tcal._data._tables import column_names, columns_of, is_table, require_distinct, take_columns
from tcal._numerics import SparseColumns
from tcal.core import MOST_PARAMETERS, Array, Indices, InputError, as_count

_SPARSE_FROM, _SPARSE_SHARE = 1 << 17, 0.5
"""A matrix stays sparse if it has so many cells, and this share of its columns is sparse."""
_MOST_DENSE_CELLS = 5 * 10**8


@attrs.frozen(eq=False)
class Coding:
    """How a table becomes a matrix. It holds levels and a formula's constants, but no rows.

    `inputs` names the table's columns that are used, and `columns` the matrix's, if they have
    names. `levels` holds those of each factor, of which `whole` has a dummy for all.
    """

    inputs: tuple[str, ...] | None
    columns: tuple[str, ...] | None
    row_shape: tuple[int, ...]
    levels: Mapping[str, Sequence[Any]] = attrs.field(factory=dict)
    whole: str | None = None
    formula: Any = None
    named: bool = True

    def matrix(self, X: Any, *, sparse: bool = False) -> Array:
        """The matrix for new rows. With `sparse`, a large one of dummies is `SparseColumns`."""
        if self.formula is not None or self.levels:
            return cast("Array", _stored(self._coded(*self._read(X)), sparse=sparse))
        if _is_sparse(X):
            matrix = _stored(_as_sparse(X), sparse=sparse)
        else:
            matrix = as_matrix("X", take_columns("X", X, self.inputs))
        if np.prod(matrix.shape[1:]) != np.prod(self.row_shape):
            raise self._other_width(matrix.shape, int(np.prod(self.row_shape)))
        if isinstance(matrix, np.ndarray):
            matrix = matrix.reshape(len(matrix), *self.row_shape)
        return cast("Array", matrix)

    def _read(self, X: Any) -> tuple[dict[str, Column], int]:
        inputs = self.inputs or ()
        picked = take_columns("X", X, inputs) if self.named else X
        given = [values for _, values in columns_of("X", picked)]
        if inputs and len(given) != len(inputs):
            raise self._other_width((len(given[0]) if given else 0, len(given)), len(inputs))
        named = paired(dict(zip(inputs, given, strict=False)))
        columns: dict[str, Column] = {
            name: (as_column if name in self.levels else as_vector)(_title(name), values)
            for name, values in named.items()
        }
        if self.formula is not None:
            text = str(self.formula.formula)
            columns = {k: _formulas.as_meant(text, k, named[k], c) for k, c in columns.items()}
        if len(lengths := {len(each) for each in columns.values() or given}) != 1:
            raise InputError(f"The columns of X differ in length: {sorted(lengths)}.")
        return columns, lengths.pop()

    def _coded(self, columns: Mapping[str, Column], rows: int) -> Any:
        if self.formula is not None:
            return _of_formula(self.formula, _formulas.apply(self.formula, columns, rows), None)
        parts: list[Array | tuple[Indices, int]] = []
        for name, column in columns.items():
            if isinstance(column, TypedColumn):
                levels, dropped = self.levels[name], int(name != self.whole)
                codes = places_in(levels, _title(name), column)
                parts.append((codes - dropped, len(levels) - dropped))
            else:
                parts.append(column)
        return sparse_columns(parts, rows)

    @staticmethod
    def _other_width(shape: tuple[int, ...], width: int) -> InputError:
        return InputError(
            f"X has shape {shape}, but the fit had {width} columns. Pass one row a prediction."
        )


@attrs.frozen(eq=False)
class CodedRows:
    """`rows` has the matrix as "X", and any offset as "offset".

    Each of `terms` holds one factor, or several that interact, on those rows.
    """

    rows: Rows
    coding: Coding
    terms: Sequence[Mapping[str, TypedColumn]] = ()


def code_rows(
    model: object,
    X: Any,
    y: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    dependence: Dependence | None = None,
    offset: ArrayLike | None = None,
    sparse: bool = False,
) -> CodedRows:
    """`check_rows` for a model's X, with its factors and the model's formula coded.

    With `sparse`, X may come back as `SparseColumns`.
    """
    vectors = None if offset is None else {"offset": offset}
    formula, names = getattr(model, "formula", None), column_names(X, y)
    if formula is None and not _is_sparse(X) and is_numeric(X):
        rows = check_rows(y, vectors, matrices={"X": X}, weights=weights, dependence=dependence)
        return CodedRows(rows, Coding(names, names, rows["X"].shape[1:]))
    rows = check_rows(y, vectors, untouched={"X": X}, weights=weights, dependence=dependence)
    terms: list[dict[str, TypedColumn]] = []
    if formula is None and _is_sparse(X):
        matrix = _as_sparse(X) if rows.kept is None else _as_sparse(X)[rows.kept]
        coding = Coding(None, None, matrix.shape[1:])
    else:
        columns = _columns(rows, names, formula)
        intercept = bool(getattr(model, "intercept", True))
        if formula is None:
            coding, matrix = _with_dummies(columns, rows, names, intercept=intercept)
            terms = [{name: each} for name, each in levels_of(columns).items()]
        else:
            spec, matrix, terms = _formulas.learn(formula, columns, len(rows), intercept=intercept)
            matrix, levels = _of_formula(spec, matrix, rows), levels_of(columns)
            own = tuple(spec.column_names[intercept:])
            known = {name: each.labels for name, each in levels.items()}
            coding = Coding(tuple(columns), own, (len(own),), known, formula=spec)
    as_count(
        "The number of columns", matrix.shape[-1] if matrix.ndim > 1 else 1, 0, MOST_PARAMETERS
    )
    coded = {**rows.columns, "X": _stored(matrix, sparse=sparse)}
    return CodedRows(attrs.evolve(rows, columns=coded, others={}), coding, terms)


def is_numeric(X: Any) -> bool:
    """Whether no column can be a factor."""
    if is_table(X):
        if library_of(X) == "pandas":
            return all(kind.kind in "fiubmM" for kind in X.dtypes)
        return all(holds_numbers(each) for _, each in columns_of("X", X))
    if library_of(X) or not isinstance(X, list | tuple | np.ndarray):
        return holds_numbers(X) or not library_of(X)
    try:
        array = np.asarray(X)
    except ValueError:
        return True  # ragged, which reading it as numbers reports
    return holds_numbers(array) or array.ndim > 2 or not array.ndim


def _columns(rows: Rows, names: Sequence[str] | None, formula: str | None) -> dict[str, Column]:
    """The columns in use, on the rows with weight."""
    if formula is not None and names is None:
        raise InputError("A formula needs X with named columns, such as a data frame or a dict.")
    given = [values for _, values in columns_of("X", rows.others["X"])]
    if names is None:
        names = ["x"] if len(given) == 1 else [f"x{index}" for index in range(len(given))]
    used = names if formula is None else _formulas.columns_used(formula, names)
    require_distinct("X", used)
    named = dict(zip(names, given, strict=True))
    columns = {name: read_column(_title(name), named[name]) for name in used}
    if formula is not None:
        columns = {k: _formulas.as_meant(formula, k, named[k], c) for k, c in columns.items()}
    if rows.kept is None:
        return columns
    return {name: each.take(rows.kept) for name, each in columns.items()}


def _with_dummies(
    columns: Mapping[str, Column], rows: Rows, given: Sequence[str] | None, *, intercept: bool
) -> tuple[Coding, Any]:
    levels = {name: each.labels for name, each in levels_of(columns).items()}
    if not levels:
        names = None if given is None else tuple(given)
        numbers: Any = list(columns.values())
        single = not is_table(rows.others["X"]) and np.ndim(rows.others["X"]) == 1
        matrix = np.array(numbers[0] if single else numbers).T
        return Coding(names, names, matrix.shape[1:]), matrix
    widest = max(levels, key=lambda name: len(levels[name]))
    if len(levels[widest]) > MOST_PARAMETERS:
        raise InputError(
            f"{_title(widest)} has {len(levels[widest]):,} levels, above the limit of "
            f"{MOST_PARAMETERS:,} parameters. Merge some, or leave the column out."
        )
    # Without an intercept, the first factor's first level would be held at zero.
    whole, coded = None if intercept else next(iter(levels)), []
    for name in columns:
        coded += dummy_names(name, levels[name], whole=name == whole) if name in levels else [name]
    coding = Coding(tuple(columns), tuple(coded), (len(coded),), levels, whole, named=bool(given))
    return coding, coding._coded(columns, len(rows))


def _of_formula(specification: Any, matrix: Any, rows: Rows | None) -> Any:
    """Without the intercept, which the model adds."""
    from scipy.sparse import csc_array

    matrix, names = csc_array(matrix, dtype=float), specification.column_names
    if (bad := _first_bad(matrix)) is not None:
        row = bad[0] if rows is None or rows.kept is None else rows.kept[bad[0]]
        raise InputError(
            f"The formula's column {names[bad[1]]} is {matrix[bad]} in row {row}. Drop such "
            "rows, or change the transform."
        )
    return matrix[:, 1:] if "1" in map(str, specification.formula) else matrix


def _as_sparse(X: Any) -> Any:
    from scipy.sparse import csc_array

    if X.ndim != 2 or X.dtype.kind not in "fiub":
        raise InputError(f"A sparse X must hold real numbers in rows and columns, but is {X!r}.")
    matrix = csc_array(X, dtype=float, copy=True)
    matrix.sum_duplicates()
    if (bad := _first_bad(matrix)) is not None:
        kind = "a missing" if np.isnan(matrix[bad]) else "an infinite"
        raise InputError(f"X has {kind} value in row {bad[0]}. Drop or fill such rows first.")
    return matrix


def _first_bad(matrix: Any) -> tuple[int, int] | None:
    if not (bad := ~np.isfinite(matrix.data)).any():
        return None
    entry = first_row(bad)
    return int(matrix.indices[entry]), int(np.searchsorted(matrix.indptr, entry, "right")) - 1


def _is_sparse(values: object) -> bool:
    """Whether this is one of SciPy's sparse matrices, without importing SciPy."""
    return hasattr(type(values), "tocsc")


def _stored(matrix: Any, *, sparse: bool) -> Any:
    if isinstance(matrix, np.ndarray):
        return read_only(matrix)
    columns = SparseColumns.of(matrix) if _is_sparse(matrix) else matrix
    cells, dummies = matrix.shape[0] * matrix.shape[1], columns.stored.patterns.shape[1]
    worthwhile = dummies >= max(_SPARSE_SHARE * matrix.shape[1], 2)
    if sparse and cells >= _SPARSE_FROM and worthwhile:
        return columns
    if cells > _MOST_DENSE_CELLS and worthwhile:
        raise InputError(
            f"This needs X dense, which would take {cells:,} numbers, above the limit of "
            f"{_MOST_DENSE_CELLS:,}. Use fewer rows or levels."
        )
    return read_only(columns.dense())


def _title(name: str) -> str:
    return f"X[{name!r}]"
