"""Applying a repair to Dask collections, one partition at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tcal._data import is_partitioned, library_of
from tcal.core import Array, InputError, import_extra


def by_partition(mend: Callable[..., Array], z: Any, X: Any) -> Any:
    """A lazy collection of z's own kind."""
    given = [z] if X is None else [z, X]
    if all(hasattr(each, "map_partitions") for each in given):
        if z.ndim != 1 or z.npartitions != given[-1].npartitions:
            raise InputError(
                "z must be one series, partitioned as X is. Take them from one data frame."
            )
        apply = partial(_as_series, mend)
        return z.map_partitions(apply, *given[1:], meta=(z.name, "f8"), enforce_metadata=False)
    if library_of(z) == "xarray" and X is None:
        return z.copy(data=by_partition(mend, z.data, None))
    if not all(is_partitioned(each) and hasattr(each, "map_blocks") for each in given) or any(
        map(library_of, given)
    ):
        raise InputError(
            "z and X must both be Dask arrays, or a series and a data frame of Dask. "
            "Convert one, or call .compute() on both."
        )
    meta = np.empty(0)
    z = z[:, 0] if z.shape[1:] == (1,) else z
    if X is None:
        return z.map_blocks(mend, dtype=float, meta=meta)
    known = not np.isnan(z.shape[0] + X.shape[0])
    if (
        z.ndim != 1
        or X.ndim > 2
        or (len(z) != len(X) if known else z.numblocks[0] != X.numblocks[0])
    ):
        raise InputError(f"z has shape {z.shape} and X {X.shape}. Their rows must match.")
    X = X.rechunk({0: z.chunks[0]}) if known else X
    options = {"concatenate": True, "align_arrays": False, "dtype": float, "meta": meta}
    return import_extra("dask.array", "dask").blockwise(
        mend, "i", z, "i", X, "ij"[: X.ndim], **options
    )


def _as_series(mend: Callable[..., Array], z: Any, *X: Any) -> Any:
    return type(z)(mend(z, *X), index=z.index, name=z.name)
