"""Ensembles and distributions among the models of a comparison."""

from collections.abc import Mapping
from typing import Any

from tcal._data import laid_out, require_distinct
from tcal.comparison._align import title_of
from tcal.comparison._columns import Columns, Source, with_gaps
from tcal.core import InputError
from tcal.distributional import CRPSLoss, Scored


def named_forecasts(source: Source, predictions: Columns) -> dict[str, Any]:
    """A mapping holds one forecast a model, and anything else is the only forecast."""
    given = predictions if isinstance(predictions, Mapping) else {"model": predictions}
    require_distinct("predictions", [str(name) for name in given])
    return {str(name): source.forecast(forecast) for name, forecast in given.items()}


def scored_forecasts(
    loss: CRPSLoss, y: Any, forecasts: Mapping[str, Any], drop_missing: bool
) -> dict[str, Scored]:
    if len(laid_out(y, {}, None)[0]) > 1:
        raise InputError("y must be one column of values here, as a distribution forecasts one.")
    if drop_missing:  # these rows are left out later, whatever they score
        y = y.fillna(1) if hasattr(y, "fillna") else with_gaps("y", y)[0]
    return {
        name: loss.scored(y, title_of(name), forecast, gaps=drop_missing)
        for name, forecast in forecasts.items()
    }
