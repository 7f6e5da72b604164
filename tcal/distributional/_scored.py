"""From a user's forecast to its checked rows, each with its CRPS."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from tcal._data import (
    MEMBER_NAMES,
    as_vector,
    is_data_array,
    paired,
    read_with_gaps,
    repeated,
)
from tcal._engine import Loss
from tcal.core import REAL_LINE, Array, Indices, InputError, Lebesgue, Measure, domain_of
from tcal.distributional._crps_rows import (
    member_counts,
    of_distributions,
    of_ensemble,
    sorted_members,
)
from tcal.distributional._forecasts import (
    Ensemble,
    Forecast,
    check_forecast,
    members_of,
    refuse_sorted_columns,
    require_numbers,
)
from tcal.distributional._scipy import is_scipy, parameters_of


def _measure(measure: Measure | None) -> Measure:
    return Lebesgue() if measure is None else Loss("median", measure).measure


@attrs.frozen
class CRPSLoss:
    """The options of `crps`, as the loss of `compare` and `report`. The name "crps" has none.

    >>> import tcal
    >>> tcal.compare([1, 4], {"a": [[0, 2], [1, 3]]}, CRPSLoss(fair=True), tests=False).score
    array([0.5])
    """

    measure: Measure = attrs.field(default=None, converter=_measure)
    fair: bool = attrs.field(default=False, converter=bool)
    member: Hashable | None = None

    def __str__(self) -> str:
        weighted = "" if isinstance(self.measure, Lebesgue) else "threshold-weighted "
        return f"{'fair ' * self.fair}{weighted}CRPS"

    def outcomes_for(self, y: Any, forecasts: Iterable[Any]) -> Any:
        """y, repeated along the dimensions that the forecasts add to its own."""
        for forecast in forecasts:
            if is_scipy(forecast):
                y = repeated(y, parameters_of(forecast).values())
            elif is_data_array(members := _unwrapped(forecast)):
                y = repeated(y, [members], [self.dimension_of(members, y)])
        return y

    def dimension_of(self, members: Any, y: Any) -> Hashable | None:
        """The dimension of a DataArray that runs over its members. A point forecast has none."""
        own = y.dims if is_data_array(y) else members.dims[:1]
        extra = [dimension for dimension in members.dims if dimension not in own]
        if self.member in members.dims and not (is_data_array(y) and self.member in own):
            return self.member
        if self.member is not None and (extra or self.member in own):
            raise InputError(
                f"member is {self.member!r}, which must be a dimension of the forecast and not of "
                f"y. The forecast has {members.dims}."
            )
        named = [d for d in (extra if is_data_array(y) else members.dims) if d in MEMBER_NAMES]
        if len(found := named or extra) > 1:
            raise InputError(f"Any of {found} may run over the members. Name it with member=.")
        return found[0] if found else None

    def scored(self, y: Any, name: str, forecast: Any, *, gaps: bool = False) -> "Scored":
        """With `gaps`, a row with too few members scores NaN, and is not refused."""
        if is_scipy(forecast):
            rows, checked = check_forecast(y, forecast)
            assert not isinstance(checked, np.ndarray)
            self._require_inside("y", rows.y)
            scores = of_distributions(rows.y, checked, self.measure)
            return Scored(self, rows.y.copy(), checked.take(np.arange(len(rows))), scores)
        outcomes, values = self._ensemble(y, name, forecast)
        members, counts, extremes = sorted_members(values)
        for title, ends in (("y", outcomes), (name, extremes[0]), (name, extremes[1])):
            self._require_inside(title, ends)
        if not gaps and (few := counts <= self.fair).any():
            need = "fair CRPS needs two that are" if self.fair else "CRPS needs one that is"
            raise InputError(
                f"{name} has too few members in row {np.argmax(few)}: the {need} not missing. "
                "Drop such rows first."
            )
        scores = of_ensemble(outcomes, members, counts, self.measure, fair=self.fair)
        return Scored(self, outcomes.copy(), members, scores)

    def _ensemble(self, y: Any, name: str, forecast: Any) -> tuple[Array, Array]:
        given = members_of(forecast, y)
        if is_data_array(given) and (across := self.dimension_of(given, y)) is not None:
            given = given.transpose(..., across)
            if is_data_array(y) and (across in MEMBER_NAMES or across == self.member):
                lacking = {d: size for d, size in y.sizes.items() if d not in given.dims}
                if given.ndim + len(lacking) == y.ndim + 1:
                    given = given.drop_vars(lacking, errors="ignore").expand_dims(lacking)
        columns = paired({"y": y, name: given})
        outcomes, values = as_vector("y", columns["y"]), read_with_gaps(name, columns[name])
        if values.ndim not in (1, 2) or len(values) != len(outcomes) or not values.size:
            raise InputError(
                f"y has {len(outcomes)} rows, so {name} needs as many, with one column a member, "
                f"but has shape {values.shape}."
            )
        values = values.reshape(len(values), -1)
        if self.member is None:
            refuse_sorted_columns(values, forecast, y)
        return outcomes, values

    def _require_inside(self, name: str, values: Array) -> None:
        if (infinite := np.isinf(values)).any():
            raise InputError(f"{name} has an infinite value in row {np.argmax(infinite)}.")
        if (domain := domain_of(self.measure)) is REAL_LINE:
            return
        if (outside := (values < domain.lower) | (values > domain.upper)).any():
            raise InputError(
                f"{name} is {values[outside][0]:g} in row {np.argmax(outside)}, outside the "
                f"measure's domain {domain}. Correct it, or choose another measure."
            )


@attrs.frozen(eq=False, slots=False)
class Scored:
    """Checked forecasts with their outcomes and scores. An ensemble's rows are sorted."""

    loss: CRPSLoss
    y: Array
    forecast: Forecast
    per_row: Array

    def take(self, rows: Indices) -> "Scored":
        whole = self.forecast
        part = whole[rows] if isinstance(whole, np.ndarray) else whole.take(rows)
        return Scored(self.loss, self.y[rows], part, self.per_row[rows])

    def quantiles(self, level: float) -> Array:
        if not isinstance(self.forecast, np.ndarray):
            values = require_numbers(self.forecast.call("ppf", level))
            domain = domain_of(self.loss.measure)
            return np.clip(np.broadcast_to(values, len(self.y)), domain.lower, domain.upper)
        ranks = (level * self._counts).astype(np.intp)
        return self.forecast[np.arange(len(self.y)), ranks]

    @cached_property
    def _counts(self) -> Indices:
        assert isinstance(self.forecast, np.ndarray)
        return member_counts(self.forecast)


def _unwrapped(forecast: Any) -> Any:
    return forecast.members if isinstance(forecast, Ensemble) else forecast
