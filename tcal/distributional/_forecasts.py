"""The three kinds of forecast, and their checking at the boundary."""

import re
from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Dependence, Rows, as_floats, check_rows, column_names
from tcal._numerics import as_generator
from tcal.core import Array, InputError, Seed
from tcal.distributional._scipy import Distributions, from_scipy, is_scipy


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
        matrices = {"distribution": members_of(distribution)}
        rows = check_rows(y, matrices=matrices, weights=weights, dependence=dependence)
        return rows, require_members(rows["distribution"])
    forecast, count, raw = from_scipy(distribution)
    aligned = {f"distribution's parameter {k}": v for k, v in raw.items() if np.size(v) > 1}
    if count is not None:
        aligned = {"distribution": range(count)} | aligned
    rows = check_rows(y, untouched=aligned if count else {}, weights=weights, dependence=dependence)
    if count == 0:
        raise InputError(f"y has {rows.given} rows but distribution has 0. They must match.")
    return rows, forecast if rows.kept is None else forecast.take(rows.kept)


def members_of(distribution: Any) -> ArrayLike:
    """The members of an ensemble. Whatever looks like a set of quantiles is refused."""
    if isinstance(distribution, Ensemble):
        return distribution.members
    if isinstance(distribution, Quantiles | Mapping) or _named_as_quantiles(distribution):
        raise InputError(
            "distribution is a set of quantiles, which does not determine a distribution. Use "
            "quantile_set(y, quantiles, levels), or Ensemble(...) if the columns are random draws."
        )
    if isinstance(distribution, list | tuple) and distribution and is_scipy(distribution[0]):
        raise InputError(
            "distribution is a list of distributions. Pass one distribution with array "
            "parameters, such as scipy.stats.norm(means, sds)."
        )
    members: ArrayLike = distribution
    return members


def require_members(members: Array) -> Array:
    if members.ndim != 2 or members.shape[1] < 2:
        raise InputError(
            "distribution must be a SciPy distribution or an ensemble with a row an outcome and "
            f"at least two members, but has shape {members.shape}. For point forecasts, use "
            "tcal.calibration_test."
        )
    return members


def levels_in_names(table: object) -> Array | None:
    """The levels that a data frame's columns are named after, as in 0.1, "q0.1" or "10%"."""
    numbers = [name.lower().lstrip("quantile_p") for name in column_names(table) or ()]
    try:
        names = [float(text.replace("%", "e-2")) for text in numbers]
    except ValueError:
        return None
    return as_floats("levels", names) if names and all(0 < name < 1 for name in names) else None


def _named_as_quantiles(table: object) -> bool:
    """Names such as "q10" or "p90" mark quantiles too, but leave their levels open to doubt."""
    names = column_names(table) or ("",)
    numbered = all(
        re.fullmatch(r"(q|quantile|percentile)_?[\d.]+|p\d?[05]", n, re.I) for n in names
    )
    return numbered or levels_in_names(table) is not None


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
