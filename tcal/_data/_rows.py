"""Input checking. Users' data is checked here, once, and leaves as read-only float64."""

import math
from collections.abc import Mapping, Sized
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data._dependence import Clustered, Dependence, RowDependence, bind_dependence
from tcal.core import Array, Indices, InputError, Mask

_MISSING = "Drop or fill such rows first."
_PRECISIONS = {"f": 2.0**-24, "e": 2.0**-11}


@attrs.frozen(eq=False)
class Rows:
    """Checked rows, less those of weight zero. `rows["z"]` is the column passed as "z".

    `weights` is None where all are equal, and otherwise has its largest value near one.
    `kept` holds the rows' positions among the `given` ones, or None where none was dropped.
    `precision` is the relative half-spacing of the coarsest float type in which y and the
    predictions came: 2⁻²⁴ for float32, 2⁻¹¹ for float16, and otherwise zero.
    """

    y: Array
    columns: Mapping[str, Array]
    weights: Array | None
    dependence: RowDependence
    kept: Indices | None
    given: int
    precision: float = 0.0

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    @property
    def total_weight(self) -> float:
        return len(self.y) if self.weights is None else float(self.weights.sum())

    def weighted(self, values: Array) -> Array:
        """w·values, for one value or one vector a row."""
        if self.weights is None:
            return values
        return values * (self.weights if values.ndim == 1 else self.weights[:, None])

    def mean(self, values: Array) -> float:
        return float(self.weighted(values).sum()) / self.total_weight

    def position(self, bad: Mask) -> int:
        """The user's number for the first row where `bad` holds."""
        row = int(np.argmax(bad))
        return row if self.kept is None else int(self.kept[row])

    def detached(self) -> "Rows":
        """A copy that later changes to the user's arrays cannot reach."""
        columns = {name: _read_only(values.copy()) for name, values in self.columns.items()}
        return attrs.evolve(self, y=_read_only(self.y.copy()), columns=columns)


def check_rows(
    y: ArrayLike,
    vectors: Mapping[str, ArrayLike] | None = None,
    *,
    matrices: Mapping[str, ArrayLike] | None = None,
    untouched: Mapping[str, Any] | None = None,
    weights: ArrayLike | None = None,
    dependence: Dependence | None = None,
) -> Rows:
    """Check outcomes with whatever else has one entry a row.

    `matrices` may have one or two dimensions. Of `untouched` (grouping columns, a learner's X)
    only the length and the index are checked; use `Rows.kept` to drop their weightless rows.
    """
    vectors = {"y": y, **(vectors or {})} | ({} if weights is None else {"weights": weights})
    others = dict(untouched or {})
    if isinstance(dependence, Clustered):
        others["ids"] = dependence.ids
    arrays, precision = {}, 0.0
    for name, values in vectors.items():
        array, own = _read(name, values)
        arrays[name] = _one_column(name, array)
        if own > precision and name != "weights":
            precision = own
    arrays |= {name: as_matrix(name, values) for name, values in (matrices or {}).items()}
    given = len(arrays["y"])
    _require_same_length(given, arrays | others)
    _require_same_index({**vectors, **(matrices or {}), **others})
    if given == 0:
        raise InputError("y is empty. Pass at least one row.")

    scaled, kept = (None, None) if weights is None else _scale_weights(arrays.pop("weights"))
    if kept is not None:
        arrays = {name: _read_only(values[kept]) for name, values in arrays.items()}
    outcomes = arrays.pop("y")
    bound = bind_dependence(dependence, len(outcomes), kept)
    return Rows(outcomes, arrays, scaled, bound, kept, given, precision)


def as_vector(name: str, values: ArrayLike) -> Array:
    """Finite numbers in one dimension; an (n, 1) column counts."""
    return _one_column(name, as_floats(name, values))


def precision_of(*columns: ArrayLike) -> float:
    """As `Rows.precision`."""
    return max(_PRECISIONS.get(np.asarray(column).dtype.char, 0.0) for column in columns)


def _one_column(name: str, array: Array) -> Array:
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{name} must be one column of values, but has shape {array.shape}.")
    return array


def as_matrix(name: str, values: ArrayLike) -> Array:
    """Finite numbers in one or two dimensions, with the shape left as it is."""
    array = as_floats(name, values)
    if array.ndim not in (1, 2):
        raise InputError(f"{name} must have rows and columns, but has shape {array.shape}.")
    return array


def as_floats(name: str, values: ArrayLike) -> Array:
    """Finite numbers of any shape."""
    return _read(name, values)[0]


def _read(name: str, values: ArrayLike) -> tuple[Array, float]:
    if hasattr(type(values), "__dask_graph__"):
        raise InputError(
            f"{name} is a Dask collection, and this function needs all rows in memory. "
            "Call .compute() on it if it fits."
        )
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        row = _first_row(np.ma.getmaskarray(values))
        raise InputError(f"{name} has a masked entry in row {row}. {_MISSING}")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} is not a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "fiub":
        # NumPy turns a list of numbers with one word in it into all text, which hides the row.
        listed = isinstance(values, list | tuple)
        _require_numbers(name, np.array(values, dtype=object) if listed else array)
    precision = _PRECISIONS.get(array.dtype.char, 0.0)
    array = array.astype(np.float64, copy=False)
    finite = np.isfinite(array)
    if np.count_nonzero(finite) < finite.size:
        kind = "a missing" if np.isnan(array[~finite][0]) else "an infinite"
        raise InputError(f"{name} has {kind} value in row {_first_row(~finite)}. {_MISSING}")
    return _read_only(array), precision


def column_names(table: object) -> tuple[str, ...] | None:
    """The names of a data frame's columns, or of a series."""
    if (columns := getattr(table, "columns", None)) is not None:
        return tuple(map(str, columns))
    name = getattr(table, "name", None)
    return (name,) if isinstance(name, str) and name else None


def _require_numbers(name: str, array: np.typing.NDArray[Any]) -> None:
    for place, value in np.ndenumerate(np.atleast_1d(array)):
        if value is None or type(value).__name__ == "NAType":
            raise InputError(f"{name} has a missing value in row {place[0]}. {_MISSING}")
        if isinstance(value, str | bytes | complex | np.timedelta64 | np.datetime64) or (
            not hasattr(value, "__float__") or array.dtype.kind == "c"
        ):
            raise InputError(
                f"{name} must hold real numbers, but row {place[0]} holds {str(value)[:60]!r} "
                f"({type(value).__name__}). Convert it first."
            )


def _require_same_length(length: int, columns: Mapping[str, Any]) -> None:
    for name, values in columns.items():
        shape = getattr(values, "shape", None) or (len(values) if isinstance(values, Sized) else 1,)
        if shape[0] != length:
            raise InputError(f"y has {length} rows but {name} has {shape[0]}. They must match.")


def _require_same_index(columns: Mapping[str, Any]) -> None:
    indexes = [
        (name, values.index)
        for name, values in columns.items()
        if not isinstance(values, np.ndarray) and hasattr(getattr(values, "index", None), "equals")
    ]
    for name, index in indexes[1:]:
        first_name, first = indexes[0]
        if not index.equals(first):
            pairs = enumerate(zip(first, index, strict=True))
            row = next((row for row, (a, b) in pairs if repr(a) != repr(b)), 0)
            raise InputError(
                f"{first_name} and {name} have different pandas indexes, first in row {row}. "
                "Align them with .reindex(), or pass .to_numpy() to pair the rows by position."
            )


def _scale_weights(weights: Array) -> tuple[Array | None, Indices | None]:
    lowest, highest = weights.min(), weights.max()
    if lowest < 0:
        row = _first_row(weights < 0)
        raise InputError(f"weights is negative in row {row}: {weights[row]:g}. Use weights ≥ 0.")
    if highest == 0:
        raise InputError("weights are all zero. Give at least one row a positive weight.")
    # A power of two rescales without rounding, and sums of the result cannot overflow.
    factor = 2.0 ** min(-math.frexp(highest)[1], 1023)
    scaled, kept = weights * factor, None
    if lowest * factor == 0:
        kept = np.flatnonzero(scaled)
        scaled, lowest = scaled[kept], weights[kept].min()
    return (None if lowest == highest else _read_only(scaled)), kept


def _first_row(bad: Mask) -> int:
    return int(np.argwhere(np.atleast_1d(bad))[0, 0])


def _read_only(array: Array) -> Array:
    view = array.view()
    view.setflags(write=False)
    return view
