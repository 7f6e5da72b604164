"""Grouping columns: labels of any type become integer codes."""

from numbers import Real
from typing import Any

import numpy as np

from tcal.core import Indices, InputError


def group_codes(name: str, values: Any) -> tuple[Indices, list[Any]]:
    """Each row's position among the sorted distinct labels (−1 if missing), and those labels.

    Ordered categories of pandas and polars sort in their own order.
    """
    array = np.array(values, dtype=object) if isinstance(values, list) else np.asarray(values)
    dtype: Any = getattr(values, "dtype", None)
    if array.dtype.kind == "f" and str(dtype).lower().startswith(("int", "uint")):
        # A gap has turned the integers into floats, which would merge long identifiers.
        array = np.array(list(values), dtype=object)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{name} must be one column of labels, but has shape {array.shape}.")
    if isinstance(values, np.ma.MaskedArray):
        array = np.where(np.ma.getmaskarray(values).ravel(), np.array(None), array)
    if getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum":
        return _object_codes(list(values), dtype.categories.to_list())
    if array.dtype.kind == "O":
        return _object_codes(array.tolist())
    present = array == array
    labels, inverse = np.unique(array[present], return_inverse=True)
    codes = np.full(len(array), -1)
    codes[present] = inverse
    return codes, list(labels) if array.dtype.kind in "mM" else labels.tolist()


def _object_codes(values: list[Any], order: list[Any] | None = None) -> tuple[Indices, list[Any]]:
    codes = dict.fromkeys(values, -1)
    labels = [label for label in codes if not _is_missing(label)]
    if order is not None:
        labels = [label for label in order if label in codes]
    else:
        kinds = {type(label) for label in labels}
        comparable = len(kinds) == 1 or all(issubclass(kind, Real) for kind in kinds)
        labels.sort(key=None if comparable else str)
    codes.update(zip(labels, range(len(labels)), strict=True))
    return np.fromiter(map(codes.__getitem__, values), np.intp, len(values)), labels


def _is_missing(label: Any) -> bool:
    return label is None or type(label).__name__ == "NAType" or label != label
