"""Array work that several algorithms share: sorting, tie groups, chunks and exact sums."""

from collections.abc import Iterator

import numpy as np

from tcal.core._types import Array, Indices, Mask, PerRow

CACHE_ROWS = 1 << 15
"""Rows whose temporaries stay in the processor's cache."""
_PACKED_SORT_FROM = 2048


def chunks(length: int, size: int = CACHE_ROWS) -> Iterator[slice]:
    size = max(size, 1)
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


def take(values: PerRow, index: Indices | slice) -> PerRow:
    return values[index] if isinstance(values, np.ndarray) else values


def times(first: PerRow, second: PerRow) -> Array:
    """The product under the convention of measure theory, 0·∞ = 0."""
    with np.errstate(invalid="ignore"):
        product: Array = np.asarray(first * second)
    if np.isnan(product).any():
        return np.where((first == 0) | (second == 0), 0.0, product)
    return product


def sort_with_order(values: Array) -> tuple[Array, Indices]:
    """The sorted values and the stable order that sorts them.

    NumPy sorts integers several times faster than it finds an order. So each row number rides in
    the low bits of its value's key, and the few neighbours that this confuses are mended after.
    """
    if len(values) < _PACKED_SORT_FROM:
        order = np.argsort(values, kind="stable")
        return values[order], order
    row_bits = (len(values) - 1).bit_length()
    keys = _ordered_keys(values, row_bits)
    keys |= np.arange(len(values), dtype=np.uint64)
    keys.sort()
    order = (keys & np.uint64((1 << row_bits) - 1)).view(np.intp)
    ordered = values.take(order)
    inversions = np.flatnonzero(ordered[1:] < ordered[:-1])
    if len(inversions):
        keys >>= np.uint64(row_bits)
        confused = np.unique(keys[inversions])
        starts = np.searchsorted(keys, confused)
        rows = ranges(starts, np.searchsorted(keys, confused, side="right") - starts)
        mended = rows[np.argsort(ordered[rows], kind="stable")]
        ordered[rows], order[rows] = ordered[mended], order[mended]
    return ordered, order


def _ordered_keys(values: Array, free_bits: int) -> np.typing.NDArray[np.uint64]:
    """Integers that rise with the values, with the lowest `free_bits` left at zero."""
    bits = (values + 0.0).view(np.int64)  # adding zero turns −0.0 into 0.0
    if bits.min() < 0:
        for part in chunks(len(bits)):
            bits[part] ^= (bits[part] >> 63) & np.int64(2**63 - 1)
    lowest, highest = bits.min(), bits.max()
    bits -= lowest
    keys = bits.view(np.uint64)
    keys <<= np.uint64(64 - max((int(highest) - int(lowest)).bit_length(), 1))
    keys &= ~np.uint64((1 << free_bits) - 1)
    return keys


def ranges(starts: Indices, sizes: Indices) -> Indices:
    """The ranges start, …, start + size − 1, one after another."""
    offsets = starts - (np.cumsum(sizes) - sizes)
    return np.repeat(offsets, sizes) + np.arange(int(sizes.sum()))


def ends_of_ties(ordered: Array) -> Mask:
    """True at the last row of each run of equal values."""
    ends = np.ones(len(ordered), dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=ends[:-1])
    return ends


def starts_from_ends(ends: Mask) -> Indices:
    return np.concatenate(([0], np.flatnonzero(ends[:-1]) + 1))


def spread_sample(values: Array, size: int) -> Array:
    """Up to `size` values at even ranks, the extremes included."""
    ordered = np.sort(values)
    if len(values) <= size:
        return ordered
    return ordered[np.arange(size) * (len(values) - 1) // (size - 1)]
