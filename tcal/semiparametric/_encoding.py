"""Covariates of any type as numbers, for the default learner. No outcome is consulted."""

from collections.abc import Iterator
from numbers import Number
from typing import Any

import attrs
import numpy as np

from tcal._data import group_codes
from tcal.core import Array, Indices, InputError


@attrs.frozen(eq=False)
class Column:
    """Each row's position among the column's distinct values, or −1 where it is missing.

    Only order is kept, so that units, origin, skew and outliers have no effect.
    """

    codes: Indices
    levels: int
    ordered: bool

    def normal_scores(self) -> Array:
        """Φ⁻¹ of the mid-ranks, with missing values in the middle."""
        from scipy.special import ndtri

        counts = np.bincount(self.codes + 1, minlength=self.levels + 1)[1:]
        scores = ndtri((np.cumsum(counts) - counts / 2) / max(int(counts.sum()), 1))
        return np.append(scores, 0.0).take(self.codes)

    def frequency_ranks(self, most: int) -> Indices:
        """0 for the commonest value, 1 for the next and so on; the rarest share `most` − 1."""
        counts = np.bincount(self.codes + 1)
        ranks = np.argsort(np.argsort(-counts, kind="stable"))
        return np.minimum(ranks, most - 1).take(self.codes + 1)


def encode(X: Any) -> list[Column]:
    """One `Column` for each column of an array, a list of rows, a series or a data frame."""
    columns = [_encode_column(values) for values in _columns_of(X)]
    if not columns:
        raise InputError("X has no columns. Pass at least one covariate.")
    return columns


def strata(columns: list[Column], most: int) -> Indices | None:
    """A number for each distinct row, or None if there are more than `most` of them."""
    cells = np.zeros(len(columns[0].codes), dtype=np.intp)
    for column in columns:
        if column.levels > most:
            return None
        cells = cells * (column.levels + 1) + column.codes + 1
        occupied = np.cumsum(np.bincount(cells) > 0)
        if occupied[-1] > most:
            return None
        cells = occupied.take(cells) - 1
    return cells


def _columns_of(X: Any) -> Iterator[Any]:
    if hasattr(X, "tocsr"):
        raise InputError("The default learner needs a dense X. Call .toarray(), or pass a learner.")
    if hasattr(X, "columns"):
        yield from (values for _, values in X.items()) if hasattr(X, "iloc") else _arrow_like(X)
    elif len(getattr(X, "shape", ())) == 1:
        yield X
    else:
        array = np.asanyarray(X) if hasattr(X, "shape") else np.array(X, dtype=object)
        if array.ndim > 2:
            raise InputError(f"X must have rows and columns, but has shape {array.shape}.")
        yield from array.reshape(len(array), -1).T


def _arrow_like(table: Any) -> Iterator[Any]:
    return (table[column] if isinstance(column, str) else column for column in table.columns)


def _encode_column(values: Any) -> Column:
    try:
        codes, labels = group_codes("X", values)
    except TypeError as error:
        raise InputError(f"X must be a table of numbers, labels or dates: {error}.") from None
    dtype = getattr(values, "dtype", None)
    if str(dtype) == "category":
        return Column(codes, len(labels), ordered=False)
    if getattr(dtype, "kind", None) in tuple("fiubmM"):
        return Column(codes, len(labels), ordered=True)
    if all(isinstance(label, Number) for label in labels):
        # A mixture of integers and floats is sorted as text.
        ranks = np.argsort(np.argsort(np.array(labels, dtype=float)))
        return Column(np.append(ranks, -1).take(codes), len(labels), ordered=True)
    dated = isinstance(labels[0], np.datetime64 | np.timedelta64) or hasattr(labels[0], "isoformat")
    return Column(codes, len(labels), ordered=dated)
