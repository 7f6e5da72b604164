"""Dask collections as partitions of rows, which workers reduce to small summaries."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, Generic, Protocol, Self, TypeVar

import attrs
import numpy as np

from tcal._data._containers import is_partitioned
from tcal._data._labels import paired
from tcal._data._numbers import as_floats, as_vector
from tcal._data._rows import Rows, check_rows
from tcal.core import Array, InputError, as_count, import_extra

_FAN_IN = 8
_MOST_BINS = 4096


class Summary(Protocol):
    """What a partition is reduced to. Its size must not grow with the rows."""

    def __add__(self, other: Self, /) -> Self: ...

    def __mul__(self, factor: float, /) -> Self:
        """The summary of the same rows with all weights multiplied by the factor."""


S = TypeVar("S", bound=Summary)


def resolution_for(resolution: int | None, *columns: object, default: int = 512) -> int | None:
    """The number of bins for partitioned columns, and None for columns in memory."""
    if not is_partitioned(*columns):
        if resolution is not None:
            raise InputError("resolution applies to Dask collections only. Leave it out.")
        return None
    return default if resolution is None else as_count("resolution", resolution, 2, _MOST_BINS)


@attrs.frozen(eq=False)
class Partitions:
    """Lazy partitions of outcomes y, predictions z and perhaps weights."""

    _parts: Sequence[Any]
    _largest_weight: float | None = None

    @classmethod
    def of(cls, y: Any, z: Any, weights: Any) -> "Partitions":
        columns = {"y": y, "z": z} | ({} if weights is None else {"weights": weights})
        if all(hasattr(column, "map_partitions") for column in columns.values()):
            return cls(_frame_parts(columns))
        if (
            sum(
                hasattr(type(column), "iloc") or hasattr(column, "divisions")
                for column in columns.values()
            )
            > 1
        ):
            raise InputError(
                "Series can be matched by their index only if all columns are Dask series. "
                "Take them from one Dask data frame, or pass arrays to pair the rows by position."
            )
        return cls(_array_parts(paired(columns)))

    def reduce(self, summarise: Callable[[Rows], S]) -> S:
        """The sum of all partitions' summaries, in one pass. `summarise` gets checked rows."""
        return self._reduced(summarise).summary

    def survey(self, summarise: Callable[[Rows], S]) -> tuple[S, "Partitions"]:
        """As `reduce`, with partitions whose later passes see all weights on one scale."""
        total = self._reduced(summarise)
        return total.summary, Partitions(self._parts, total.largest)

    def _reduced(self, summarise: Callable[[Rows], S]) -> "_Weighted[S]":
        delayed = import_extra("dask", "dask").delayed
        task = delayed(partial(_summarise, summarise, self._largest_weight))
        level = [task(number, part) for number, part in enumerate(self._parts)]
        while len(level) > 1:
            level = [
                delayed(_merge)(*level[k : k + _FAN_IN]) for k in range(0, len(level), _FAN_IN)
            ]
        total: _Weighted[S] | None = level[0].compute()
        if total is None:
            raise InputError("y is empty, or all weights are zero. Pass at least one row.")
        return total

    def mean(self, sums: Callable[[Rows], Array]) -> Array:
        """The weighted mean of anything whose weighted sums over checked rows `sums` gives."""
        totals = self.reduce(partial(_with_weight, sums))
        return totals[1:] / float(totals[0])


@attrs.frozen(eq=False)
class _Weighted(Generic[S]):
    """Each partition rescales its weights: its `largest` became `scaled`."""

    summary: S
    largest: float
    scaled: float

    def __add__(self, other: "_Weighted[S]") -> "_Weighted[S]":
        heavy, light = (self, other) if self.largest >= other.largest else (other, self)
        factor = light.largest / heavy.largest * heavy.scaled / light.scaled
        return attrs.evolve(heavy, summary=heavy.summary + light.summary * factor)


def _summarise(
    summarise: Callable[[Rows], S], largest: float | None, number: int, part: Sequence[Any]
) -> _Weighted[S] | None:
    y, z, weights = part[0], part[1], part[2] if len(part) > 2 else None
    try:
        given = np.ones(len(y[:1])) if weights is None else as_vector("weights", weights)
        if not given.any() and len(as_floats("y", y)) == len(as_vector("z", z)):
            return None
        rows = check_rows(y, {"z": z}, weights=weights)
        if largest is not None and weights is not None:
            common = (given if rows.kept is None else given[rows.kept]) / largest
            common = np.maximum(common, np.finfo(float).tiny)
            return _Weighted(summarise(attrs.evolve(rows, weights=common)), 1.0, 1.0)
        scaled = 1.0 if rows.weights is None else float(rows.weights.max())
        return _Weighted(summarise(rows), float(given.max()), scaled)
    except InputError as error:
        raise InputError(f"In partition {number}: {error}") from None


def _merge(*parts: _Weighted[S] | None) -> _Weighted[S] | None:
    present = [part for part in parts if part is not None]
    return reduce(_Weighted.__add__, present) if present else None


def _with_weight(sums: Callable[[Rows], Array], rows: Rows) -> Array:
    return np.append(rows.total_weight, sums(rows))


def _frame_parts(columns: Mapping[str, Any]) -> list[Any]:
    """One task takes all columns, so that Dask reads each file once, and only these columns."""
    if len({column.npartitions for column in columns.values()}) > 1:
        raise _misaligned(columns)
    first, *others = columns.values()
    options = {"meta": first._meta, "enforce_metadata": False, "transform_divisions": False}
    return _delayed(first.map_partitions(_together, *others, **options))


def _delayed(frame: Any) -> list[Any]:
    # The full optimiser merges small files for some columns only, which breaks their pairing.
    return list(frame.simplify().to_delayed(optimize_graph=False))


def _with_lengths(column: Any) -> Any:
    """A series or array as an array whose chunks have known lengths, at the cost of one pass."""
    array = column.to_dask_array() if hasattr(column, "to_dask_array") else column
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape[0]) else array


def _array_parts(columns: Mapping[str, Any]) -> list[Any]:
    dask, dask_array = import_extra("dask", "dask"), import_extra("dask.array", "dask")
    arrays = {}
    mixed = any(hasattr(column, "to_dask_array") for column in columns.values())
    for name, column in columns.items():
        if mixed and is_partitioned(column):
            column = _with_lengths(column)
        elif not is_partitioned(column):
            as_floats(name, column)  # checked here, and passed on in its own precision
            column = dask_array.from_array(np.asarray(column), name=False)
        several = name == "y" and column.ndim == 2 and column.shape[1] > 1
        if not several and (column.ndim == 0 or column.shape[1:] not in ((), (1,))):
            raise InputError(f"{name} must be one column of values, but has shape {column.shape}.")
        arrays[name] = (
            column.rechunk({1: -1}) if several else column[:, 0] if column.ndim == 2 else column
        )
    finest = max(arrays.values(), key=lambda array: int(array.npartitions))
    if any(np.isnan(array.shape[0]) for array in arrays.values()):
        if any(array.npartitions != finest.npartitions for array in arrays.values()):
            raise _misaligned(arrays)
    else:
        for name, array in arrays.items():
            if len(array) != (length := len(arrays["y"])):
                raise InputError(
                    f"y has {length} rows but {name} has {len(array)}. They must match."
                )
            arrays[name] = array.rechunk({0: finest.chunks[0]})
    blocks = (array.to_delayed(optimize_graph=False).ravel() for array in arrays.values())
    return [dask.delayed(_together)(*part) for part in zip(*blocks, strict=True)]


def _together(*columns: Any) -> tuple[Any, ...]:
    return columns


def _misaligned(columns: Mapping[str, Any]) -> InputError:
    counts = ", ".join(f"{name} has {column.npartitions}" for name, column in columns.items())
    return InputError(
        f"The columns must be partitioned alike, but {counts} partitions. "
        "Take them from one data frame."
    )
