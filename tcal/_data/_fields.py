"""Outcomes on a grid: naming their coordinates, repeating them, and the way back to xarray."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import attrs
import numpy as np

from tcal._data._containers import library_of
from tcal.core import Array, InputError, import_extra, suggest

MEMBER_NAMES = ("member", "realization", "number", "ensemble", "draw")
"""The usual names of the dimension that runs over an ensemble's members."""


def is_data_array(values: object) -> bool:
    return library_of(values) == "xarray" and not isinstance(values, Mapping)


def coordinate(y: Any, name: str) -> Any:
    """The dimension or coordinate of this name. A part of a date, as in "time.month", counts."""
    try:
        return y[name]
    except (KeyError, AttributeError, TypeError):
        known = list(map(str, dict.fromkeys([*y.dims, *y.coords])))
        raise InputError(
            f"y has no dimension or coordinate {name!r}.{suggest(name, known)}"
        ) from None


def repeated(y: Any, predictions: Iterable[Any], across: Iterable[Hashable] = ()) -> Any:
    """y, repeated along the dimensions that the predictions add to its own, such as lead times.

    The dimensions `across` run over columns, so y is not repeated along them. A prediction that
    lacks one of y's dimensions has more likely misnamed it, and adds none.
    """
    if library_of(y) != "xarray":
        return y
    own, spared = set(y.dims), set(across)
    for z in filter(is_data_array, predictions):
        added = [d for d in z.dims if d not in y.dims and d not in spared and z.sizes[d] > 1]
        if not added or not own <= set(z.dims):
            continue
        if members := [dimension for dimension in added if dimension in MEMBER_NAMES]:
            raise InputError(
                f"The predictions have the dimension {members[0]!r} of an ensemble. Score it with "
                "distributional.crps, or reduce it with distributional.point_forecast."
            )
        labels = {
            name: each.variable
            for name, each in z.coords.items()
            if set(each.dims) & set(added) and not set(each.dims) & spared
        }
        order = [*y.dims, *added]
        y = y.expand_dims({d: z.sizes[d] for d in added}).transpose(*order).assign_coords(labels)
    return y


def cells_of(y: Any) -> Any:
    """Each cell's number. It follows y where that is `repeated`, and so marks the copies."""
    xarray = import_extra("xarray", "xarray")
    shape = tuple(y.sizes[dimension] for dimension in y.dims)
    return xarray.DataArray(np.arange(np.prod(shape)).reshape(shape), dims=tuple(y.dims))


@attrs.frozen(eq=False)
class Grid:
    """The dimensions and coordinates of the outcomes. Plain rows have the one dimension "row"."""

    sizes: Mapping[Hashable, int]
    coordinates: Any = None

    @classmethod
    def of(cls, y: Any, rows: int) -> "Grid":
        if not is_data_array(y):
            return cls({"row": rows})
        return cls(dict(y.sizes), y.coords.to_dataset().copy(deep=True).coords)

    def holding(self, name: str, values: Array) -> Any:
        """One value a row, as a DataArray."""
        cells = values.reshape(tuple(self.sizes.values())).copy()
        xarray = import_extra("xarray", "xarray")
        return xarray.DataArray(cells, self.coordinates, tuple(self.sizes), name)
