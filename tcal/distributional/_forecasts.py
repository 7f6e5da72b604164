"""The three kinds of forecast, and their checking at the boundary."""

import math
import re
from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import (
    MEMBER_NAMES,
    Dependence,
    Rows,
    are_positions,
    as_floats,
    check_rows,
    column_names,
    is_data_array,
    library_of,
    require_same_labels,
)
from tcal._numerics import as_generator
from tcal.core import Array, InputError, Seed
from tcal.distributional._scipy import Distributions, from_scipy, is_scipy, on_cells

_QUANTILES = (
    "a set of quantiles, which does not determine a distribution. Use quantile_set(y, quantiles, "
    "levels), or Ensemble(...) if the columns are random draws."
)
_ONE_NUMBER = "a distribution forecasts one number"
_CHANCE = 1e-6
"""Draws may happen to keep one order in a few rows. Below this chance, that is no accident."""


@attrs.frozen(eq=False)
class Ensemble:
    """Draws from each row's forecast, one column a member. A bare matrix means the same."""

    members: ArrayLike = attrs.field(repr=False)


@attrs.frozen(eq=False)
class Quantiles:
    """Each row's quantiles, one column a level."""

    values: ArrayLike = attrs.field(repr=False)
    levels: ArrayLike


class SciPyDistribution(Protocol):
    """A frozen SciPy distribution, or one of the kind of `scipy.stats.Normal`."""

    @property
    def cdf(self) -> Any: ...


DistributionLike: TypeAlias = SciPyDistribution | Ensemble | ArrayLike
Forecast: TypeAlias = Distributions | Array
"""Checked distributions, or an ensemble's members."""


def check_forecast(
    y: ArrayLike,
    distribution: DistributionLike,
    *,
    weights: ArrayLike | None = None,
    dependence: Dependence | None = None,
) -> tuple[Rows, Forecast]:
    if not is_scipy(distribution):
        matrices = {"distribution": members_of(distribution, y)}
        rows = check_rows(y, matrices=matrices, weights=weights, dependence=dependence)
        rows.require_one_outcome(_ONE_NUMBER)
        return rows, require_members(rows["distribution"], distribution, y)
    on_grid = is_data_array(y) and np.ndim(y) > 1
    forecast, count, raw = from_scipy(on_cells(distribution, y) if on_grid else distribution)
    aligned = {f"distribution's parameter {k}": v for k, v in raw.items() if np.size(v) > 1}
    # The distribution has taken its parameters by position, so their rows cannot be moved.
    require_same_labels({"y": y, **aligned})
    if count is not None:
        aligned = {"distribution": range(count)} | aligned
    rows = check_rows(y, untouched=aligned if count else {}, weights=weights, dependence=dependence)
    rows.require_one_outcome(_ONE_NUMBER)
    if count == 0:
        raise InputError(f"y has {rows.given} rows but distribution has 0. They must match.")
    return rows, forecast if rows.kept is None else forecast.take(rows.kept)


def members_of(distribution: Any, y: object = None) -> Any:
    """The members of an ensemble. Whatever looks like a set of quantiles is refused."""
    if isinstance(distribution, Ensemble):
        return _members_last(distribution.members)
    by_level = isinstance(distribution, Mapping) and library_of(distribution) is None
    if by_level or isinstance(distribution, Quantiles) or _named_as_quantiles(distribution, y):
        raise InputError(f"distribution is {_QUANTILES}")
    if isinstance(distribution, list | tuple) and distribution and is_scipy(distribution[0]):
        raise InputError(
            "distribution is a list of distributions. Pass one distribution with array "
            "parameters, such as scipy.stats.norm(means, sds)."
        )
    return _members_last(distribution)


def _members_last(members: Any) -> Any:
    """Without labelled outcomes, only its name tells a DataArray's dimension of members."""
    if library_of(members) == "xarray" and not isinstance(members, Mapping):
        return members.transpose(..., *(name for name in members.dims if name in MEMBER_NAMES))
    return members


def require_members(members: Array, distribution: object, y: object = None) -> Array:
    """The numbers that `distribution` holds, if they can be an ensemble."""
    if members.ndim != 2 or members.shape[1] < 2:
        raise InputError(
            "distribution must be a SciPy distribution or an ensemble with a row an outcome and "
            f"at least two members, but has shape {members.shape}. For point forecasts, use "
            "tcal.calibration_test."
        )
    refuse_sorted_columns(members, distribution, y)
    return members


def refuse_sorted_columns(members: Array, distribution: object, y: object) -> None:
    names = column_names(_members_last(distribution), y)
    if names and not are_positions(names) and _keep_one_order(members):
        raise InputError(
            f"distribution has named columns that are sorted in every row, like {_QUANTILES}"
        )


def _keep_one_order(members: Array) -> bool:
    """Whether all rows rise or all fall, or all follow another order as in median, lower, upper."""

    def rise(rows: Array) -> bool:
        return bool((rows[:, 1:] >= rows[:, :-1]).all())

    head, size = members[:64], members.shape[1]
    orders = [np.arange(size), np.arange(size)[::-1]]
    if rise(head[:, np.argsort(head.sum(axis=0))]):
        varied = np.count_nonzero(members.min(axis=1) < members.max(axis=1))
        if (varied - 1) * math.lgamma(size + 1) > -math.log(_CHANCE):
            orders.append(np.argsort(members.sum(axis=0)))
    in_order = any(rise(head[:, order]) and rise(members[:, order]) for order in orders)
    return in_order and bool((members != members[:, :1]).any())


def levels_in_names(table: object, y: object = None) -> Array | None:
    """The levels that a data frame's columns are named after, as in 0.1, "q0.1" or "10%"."""
    numbers = [name.lower().lstrip("quantile_p") for name in column_names(table, y) or ()]
    try:
        names = [float(text.replace("%", "e-2")) for text in numbers]
    except ValueError:
        return None
    return as_floats("levels", names) if names and all(0 < name < 1 for name in names) else None


def _named_as_quantiles(table: object, y: object) -> bool:
    """Names such as "q10" or "p90" mark quantiles too, but leave their levels open to doubt."""
    names = column_names(table, y) or ("",)
    numbered = all(
        re.fullmatch(r"(.*[_ -])?(q|quantile|percentile)_?[\d.]+|p\d?[05]", n, re.I) for n in names
    )
    return numbered or levels_in_names(table, y) is not None


def private_generator(rng: Seed, y: Array) -> np.random.Generator:
    """A stream that the user's own simulation cannot share, whatever seed it had.

    The default seed follows where y rises and falls, which no change of units alters.
    """
    pattern = (y[1:] > y[:-1]).view(np.int8) - (y[1:] < y[:-1]).view(np.int8)
    return np.random.default_rng(as_generator(rng, pattern).integers(2**63, size=2))  # type: ignore[arg-type]


def require_numbers(values: Array) -> Array:
    """Values that SciPy computed, with the rows along the last axis."""
    if not (finite := np.isfinite(values)).all():
        row = np.argwhere(np.atleast_1d(~finite))[0, -1]
        raise InputError(
            f"distribution gives a missing or infinite value in row {row}. Check its parameters."
        )
    return values
