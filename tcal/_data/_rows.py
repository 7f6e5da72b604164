"""Input checking. Users' data is checked here, once, and leaves as read-only float64."""

import math
from collections.abc import Mapping, Sized
from itertools import accumulate
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data._containers import library_of, require_in_memory
from tcal._data._dependence import Clustered, Dependence, Links, id_columns
from tcal._data._fields import cells_of, is_data_array, repeated
from tcal._data._labels import leaves, paired, require_one_order
from tcal._data._numbers import as_matrix, first_row, one_column, read, read_only
from tcal._data._outcomes import Outcomes, OutcomesLike, as_outcomes
from tcal._data._records import as_records, has_columns, outcome_columns
from tcal.core import Array, Indices, InputError, Mask, PerRow


@attrs.frozen(eq=False)
class Rows:
    """Checked rows, less those of weight zero. `rows["z"]` is the column passed as "z".

    `y` has one entry a row, which is a record if the outcomes have several columns.
    `weights` is None where all are equal, and otherwise has its largest value near one.
    `kept` holds the rows' positions among the `given` ones, or None where none was dropped.
    `precision` is the relative half-spacing of the coarsest float type in which y and the
    predictions came: 2⁻²⁴ for float32, 2⁻¹¹ for float16, and otherwise zero.
    `others` holds the columns that were passed as `untouched`, with all `given` rows.
    """

    y: Array
    columns: Mapping[str, Array]
    weights: Array | None
    dependence: Links
    kept: Indices | None
    given: int
    precision: float = 0.0
    others: Mapping[str, Any] = attrs.field(factory=dict, kw_only=True)
    declared_outcomes: Outcomes | None = attrs.field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    @property
    def outcomes(self) -> Outcomes:
        """The values that y can take, as declared or else as inferred."""
        return self.declared_outcomes or Outcomes.inferred(self.y)

    def tie_slack(self, z: Array) -> PerRow:
        """The distance from z within which an outcome equals it, at the coarser precision."""
        return self.precision and self.precision * np.abs(z)

    def declaring(self, outcomes: OutcomesLike | None) -> "Rows":
        """These rows, checked against a declaration of the values that y can take."""
        if outcomes is None:
            return self
        declared = as_outcomes(outcomes)
        if has_columns(self.y) and not declared.assumption:
            return attrs.evolve(self, declared_outcomes=declared)
        self.require_one_outcome("outcomes= describes the values of one. Leave it out")
        if (bad := declared.excludes(self.y)).any():
            raise InputError(
                f"outcomes= says that y is {declared}, but row {self.position(bad)} holds "
                f"{float(self.y[bad][0])!r}."
            )
        return attrs.evolve(self, declared_outcomes=declared)

    def require_one_outcome(self, reason: str) -> "Rows":
        """These rows, for a function that has no meaning for outcomes with several columns."""
        if has_columns(self.y):
            raise InputError(f"y must be one column of values here, as {reason}.")
        return self

    @property
    def total_weight(self) -> float:
        return len(self.y) if self.weights is None else float(self.weights.sum())

    def weighted(self, values: Array) -> Array:
        """w·values, for one value or one vector a row."""
        if self.weights is None:
            return values
        return values * (self.weights if values.ndim == 1 else self.weights[:, None])

    def mean(self, values: Array) -> float:
        total = values.sum() if self.weights is None else np.dot(self.weights, values).sum()
        return float(total) / self.total_weight

    def position(self, bad: Mask) -> int:
        """The user's number for the first row where `bad` holds."""
        row = int(np.argmax(bad))
        return row if self.kept is None else int(self.kept[row])

    def take(self, rows: Indices) -> "Rows":
        """Some of these rows, in their order, as for a fold."""
        columns = {name: values[rows] for name, values in self.columns.items()}
        return attrs.evolve(
            self,
            y=self.y[rows],
            columns=columns,
            weights=None if self.weights is None else self.weights[rows],
            dependence=self.dependence.take(rows),
            kept=rows if self.kept is None else self.kept[rows],
        )

    def detached(self) -> "Rows":
        """A copy that later changes to the user's arrays cannot reach."""
        # One buffer for all takes fewer fresh pages from the system than one each.
        if has_columns(self.y):  # records are always copies
            plain = attrs.evolve(self, y=np.empty(0)).detached()
            return attrs.evolve(plain, y=self.y)
        arrays = [self.y, *self.columns.values()]
        buffer = read_only(np.concatenate(arrays, axis=None))
        ends = accumulate(array.size for array in arrays)
        y, *copies = (
            buffer[end - array.size : end].reshape(array.shape)
            for array, end in zip(arrays, ends, strict=True)
        )
        columns = dict(zip(self.columns, copies, strict=True))
        return attrs.evolve(self, y=y, columns=columns, others={})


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

    `matrices` may have one or two dimensions. `untouched` columns (groups, a learner's X) may be of
    any type. Pairing by label can move their rows, so take them from `Rows.others`, and use
    `Rows.kept` to drop the weightless ones.
    """
    parts = {"y": y}
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind == "f"):  # the usual case
        parts, dependence = laid_out(y, vectors or {}, dependence)
    vectors = {**parts, **(vectors or {})} | ({} if weights is None else {"weights": weights})
    ids = id_columns(dependence)
    others = {**(untouched or {}), **ids}
    if dependence is not None and not ids:
        require_one_order(parts["y"])
    columns = paired({**vectors, **(matrices or {}), **others})
    arrays, precision = {}, 0.0
    for name in vectors:
        array, own = read(name, columns[name])
        arrays[name] = one_column(name, array)
        if own > precision and name != "weights":
            precision = own
    for name in matrices or ():
        arrays[name] = as_matrix(name, columns[name])
    for name in others:
        require_in_memory(name, others[name])
        others[name] = columns[name]
    given = len(arrays["y"])
    _require_same_length(given, arrays, others)
    if given == 0:
        raise InputError("y is empty. Pass at least one row.")

    scaled, kept = (None, None) if weights is None else _scale_weights(arrays.pop("weights"))
    if kept is not None:
        arrays = {name: read_only(values[kept]) for name, values in arrays.items()}
    outcomes = arrays.pop("y") if len(parts) == 1 else as_records([*map(arrays.pop, parts)])
    bound = Links.of(Clustered(*map(others.pop, ids)) if ids else dependence, kept)
    return Rows(outcomes, arrays, scaled, bound, kept, given, precision, others=others)


def laid_out(
    y: Any, predictions: Mapping[str, Any], dependence: Dependence | None
) -> tuple[dict[str, Any], Dependence | None]:
    """The `outcome_columns`, repeated along the dimensions that the predictions add to a field.

    Copies of one outcome are no independent rows, so by default they form a cluster.
    """
    if library_of(y) in ("pandas", "polars") and len(getattr(y, "shape", ())) == 1:
        return {"y": y}, dependence
    parts = outcome_columns(y, [*predictions.values()])
    if is_data_array(first := parts["y"]):
        whole = repeated(first, parts.values())
        parts["y"] = repeated(whole, predictions.values())
        if dependence is None and 1 < whole.size < parts["y"].size:
            dependence = Clustered(cells_of(whole))
    return parts, dependence


def _require_same_length(
    length: int, arrays: Mapping[str, Array], others: Mapping[str, Any]
) -> None:
    for name, values in (*arrays.items(), *leaves(others)) if others else arrays.items():
        shape = getattr(values, "shape", None) or (len(values) if isinstance(values, Sized) else 1,)
        if shape[0] != length:
            raise InputError(f"y has {length} rows but {name} has {shape[0]}. They must match.")


def _scale_weights(weights: Array) -> tuple[Array | None, Indices | None]:
    lowest, highest = weights.min(), weights.max()
    if lowest < 0:
        row = first_row(weights < 0)
        raise InputError(f"weights is negative in row {row}: {weights[row]:g}. Use weights ≥ 0.")
    if highest == 0:
        raise InputError("weights are all zero. Give at least one row a positive weight.")
    # A power of two rescales without rounding, and sums of the result cannot overflow.
    factor = 2.0 ** min(-math.frexp(highest)[1], 1023)
    scaled, kept = weights * factor, None
    if lowest * factor == 0:
        kept = np.flatnonzero(scaled)
        scaled, lowest = scaled[kept], weights[kept].min()
    return (None if lowest == highest else read_only(scaled)), kept
