"""Array work that several algorithms share: sorting, tie groups, chunks and exact sums."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tcal.core import (
    Array,
    Indices,
    Mask,
    PerRow,
)

Scalar = TypeVar("Scalar", bound=np.generic)

CACHE_ROWS = 1 << 15
"""Rows whose temporaries stay in the processor's cache."""
_PACKED_SORT_FROM = 2048
_ONES = np.ones(CACHE_ROWS)
SQUARABLE = 1e150
"""Numbers between this and its inverse have squares that a float holds."""


def chunks(length: int, size: int = CACHE_ROWS) -> Iterator[slice]:
    size = max(size, 1)
    for start in range(0, length, size):
        yield slice(start, min(start + size, length))


def chunk_sum(values: Array) -> float:
    """For up to `CACHE_ROWS` values. A product with ones takes half the time of NumPy's sum."""
    return float(values.dot(_ONES[: len(values)]))


def pair_in_chunks(
    length: int, pair_of: Callable[[slice], tuple[Array, Array]]
) -> tuple[Array, Array]:
    """Two arrays found chunk by chunk, or one twice if every chunk gives one twice."""
    if length <= CACHE_ROWS:
        return pair_of(slice(None))
    first = second = np.empty(length)
    for part in chunks(length):
        own, other = pair_of(part)
        if other is not own and second is first:
            second = np.empty(length)
            second[: part.start] = first[: part.start]
        first[part] = own
        if second is not first:
            second[part] = other
    return first, second


def lone_dot(first: Array, second: Array) -> float:
    """A dot product that wakes no BLAS threads, whose spinning would stall a booster's own."""
    return float(np.einsum("i,i", first, second))


def times(first: PerRow, second: PerRow) -> Array:
    """The product under the convention of measure theory, 0·∞ = 0."""
    if isinstance(first, float) and isinstance(second, np.ndarray) and 0 < abs(first) < np.inf:
        return second if first == 1 else first * second
    with np.errstate(invalid="ignore"):
        product: Array = np.asarray(first * second)
    if np.isnan(product).any():
        return np.where((first == 0) | (second == 0), 0.0, product)
    return product


def sort_with_order(values: Array, buffer: Array | None = None) -> tuple[Array, Indices]:
    """The sorted values and the stable order that sorts them.

    NumPy sorts integers several times faster than it finds an order. So each row number rides in
    the low bits of its value's key, and the few neighbours that this confuses are mended after.
    The two results may lie in the two rows of `buffer`.
    """
    if len(values) < _PACKED_SORT_FROM:
        order = np.argsort(values, kind="stable")
        return values[order], order
    row_mask = np.uint64((1 << (len(values) - 1).bit_length()) - 1)
    ordered, spare = (np.empty(len(values)), np.empty(len(values))) if buffer is None else buffer
    keys = spare.view(np.uint64)
    _pack_keys(values, row_mask, keys)
    keys.sort()
    for part in chunks(len(values)):
        values.take((keys[part] & row_mask).view(np.intp), out=ordered[part], mode="clip")
    inversions = np.flatnonzero(ordered[1:] < ordered[:-1])
    if len(inversions):
        confused = keys[inversions] & ~row_mask
        confused = confused[ends_of_ties(confused)]
        starts = np.searchsorted(keys, confused)
        rows = ranges(starts, np.searchsorted(keys, confused | row_mask, side="right") - starts)
        mended = rows[np.argsort(ordered[rows], kind="stable")]
        ordered[rows], keys[rows] = ordered[mended], keys[mended]
    keys &= row_mask
    return ordered, keys.view(np.intp)


def _pack_keys(values: Array, row_mask: np.uint64, keys: NDArray[np.uint64]) -> None:
    """Write integers that rise with the values, with the row's number in `row_mask`'s bits."""
    lowest, highest = _rising_bits(np.array([values.min(), values.max()]))
    unused = np.uint64(64 - max((int(highest) - int(lowest)).bit_length(), 1))
    for part in chunks(len(values)):
        bits = _rising_bits(values[part])
        bits -= lowest
        leading = bits.view(np.uint64)
        leading <<= unused
        leading &= ~row_mask
        np.bitwise_or(leading, np.arange(part.start, part.stop, dtype=np.uint64), out=keys[part])


def _rising_bits(values: Array) -> NDArray[np.int64]:
    bits = (values + 0.0).view(np.int64)  # adding zero turns −0.0 into 0.0
    bits ^= (bits >> 63) & np.int64(2**63 - 1)
    return bits


def unsorted(values: NDArray[Scalar], order: Indices) -> NDArray[Scalar]:
    """Values that were sorted by `order`, back in row order."""
    result = np.empty(values.shape, values.dtype)
    result[order] = values
    return result


def ranges(starts: Indices, sizes: Indices) -> Indices:
    """The ranges start, …, start + size − 1, one after another."""
    offsets = starts - (np.cumsum(sizes) - sizes)
    rows: Indices = np.repeat(offsets, sizes) + np.arange(sizes.sum())
    return rows


def ends_of_ties(ordered: NDArray[Any]) -> Mask:
    """True at the last row of each run of equal values."""
    ends = np.ones(len(ordered), dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=ends[:-1])
    return ends


def starts_from_ends(ends: Mask) -> Indices:
    return np.concatenate(([0], np.flatnonzero(ends[:-1]) + 1))


def spread_sample(values: Array, size: int) -> Array:
    """Up to `size` values at even ranks, the extremes included. Records rank by their first."""
    if values.dtype.names is None:
        ordered = np.sort(values)
    else:
        ordered = values[
            np.argsort(np.ascontiguousarray(values).view((float, values.itemsize // 8))[:, 0])
        ]
    if len(values) <= size:
        return ordered
    return ordered[np.arange(size) * (len(values) - 1) // (size - 1)]


def nearest_to_zero(*columns: Array) -> float:
    """The point of the columns' range nearest zero. Measured from it, no value loses digits."""
    lowest, highest = min(c.min() for c in columns), max(c.max() for c in columns)
    return float(min(max(0.0, lowest), highest))


def typical(values: Array) -> float:
    """The middle size among the finite values that are not zero, or zero if there is none."""
    sizes = np.abs(values).ravel()
    sizes.sort()
    first, last = sizes.searchsorted((5e-324, np.inf))
    return float(sizes[(first + last) // 2]) if first < last else 0.0


def ratio(numerator: Array, denominator: Array) -> Array:
    """The quotient, or zero where the denominator is not positive."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.inf))


def bulk_range(values: Array) -> tuple[float, float]:
    """The range of the values, less a few far outliers."""
    lowest, low, high, highest = np.quantile(values, [0, 0.005, 0.995, 1], method="nearest")
    reach = high - low or highest - lowest
    return float(max(lowest, low - reach / 2)), float(min(highest, high + reach / 2))
