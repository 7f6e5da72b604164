"""Which library holds the user's data. None is imported to find out."""

from functools import lru_cache
from typing import Any

from tcal.core import InputError

_LIBRARIES = ("pandas", "polars", "pyarrow", "xarray")


def library_of(values: object) -> str | None:
    """One of pandas, polars, pyarrow and xarray, also for a subclass; and otherwise None."""
    kind: type = type(values)
    return _library(kind)


def is_partitioned(*columns: Any) -> bool:
    """Whether any of these is a Dask collection, or an xarray object that holds one."""
    for column in columns:
        if hasattr(type(column), "__dask_graph__") and (
            library_of(column) != "xarray" or column.chunks
        ):
            return True
    return False


def require_in_memory(name: str, values: object) -> None:
    if is_partitioned(values):
        raise InputError(
            f"{name} is a Dask collection, and this function needs all rows in memory. "
            "Call .compute() on it if it fits."
        )
    if hasattr(type(values), "collect"):
        raise InputError(f"{name} is lazy. Call .collect() on it first.")


@lru_cache(maxsize=128)
def _library(kind: type) -> str | None:
    homes = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return next((home for home in homes if home in _LIBRARIES), None)
