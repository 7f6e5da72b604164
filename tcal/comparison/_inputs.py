"""From the arguments of `compare` to aligned columns, with a loss for each group."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import attrs

from tcal._data import Dependence, is_data_array, laid_out, repeated
from tcal._engine import Loss, LossLike, as_loss
from tcal.comparison._align import Aligned, align
from tcal.comparison._columns import Column, Columns, Source
from tcal.comparison._forecasts import named_forecasts, scored_forecasts
from tcal.comparison._keys import LEVEL, PARTS, combine, loss_at, split
from tcal.core import Indices, InputError
from tcal.distributional import CRPSLoss, Scored

Losses: TypeAlias = LossLike | Callable[[float], LossLike] | CRPSLoss
"""A loss, a family of them by level, or the CRPS."""

_RESERVED = {
    *(LEVEL, "model", "rows", *PARTS, "pvalue", "pvalue_vs_best", "dominated_by", "targets"),
    *("lower", "upper", "excess", "excess_lower", "excess_upper", "relative_score"),
    *("predicted", "observed", "ratio", "ratio_lower", "ratio_upper"),
}
"""The tables' own columns. A grouping column with one of these names gets a suffix."""


@attrs.frozen(eq=False)
class Inputs:
    """Under the CRPS, `forecasts` holds each model's, and the aligned columns are their scores."""

    aligned: Aligned
    losses: list[Loss]
    forecasts: Mapping[str, Scored]
    dependence: Dependence | None
    implied: bool
    """Whether the clusters are only the copies of a repeated outcome."""

    @classmethod
    def of(
        cls,
        y: Column,
        predictions: Columns,
        loss: Losses,
        by: Columns,
        *,
        data: object,
        model: Column,
        target: Columns,
        level: Column,
        weights: Column,
        dependence: Dependence | None,
        drop_missing: bool,
    ) -> "Inputs":
        source = Source.of(data)
        y = source.outcomes(y)
        crps = CRPSLoss() if isinstance(loss, str) and loss == "crps" else loss
        named = [each for each in (by, target, level) for each in _names(each)]
        columns, model = _by_model(y, predictions, model, named)
        scored: dict[str, Scored] = {}
        if isinstance(crps, CRPSLoss):
            if level is not None:
                raise InputError("The CRPS covers all levels. Leave level= out.")
            forecasts = named_forecasts(source, columns or predictions)
            field = crps.outcomes_for(y, forecasts.values())
            scored = scored_forecasts(crps, field, forecasts, drop_missing)
            parts, linked = laid_out(y, {"forecast": field}, dependence)
            columns = {name: each.per_row for name, each in scored.items()}
        else:
            if not columns:
                beside = repeated(_first(y), [predictions], _unnamed(predictions, named))
                columns = source.several("predictions", predictions, "model", beside)
            parts, linked = laid_out(y, columns, dependence)
        source = source.on(field := parts["y"])
        aligned = align(
            parts,
            columns,
            by=source.several("by", by, "group", field),
            model=source.one("model", model),
            target=source.several("target", target, "target", field),
            level=source.one("level", level),
            weights=source.one("weights", weights),
            dependence=source.dependence(linked),
            drop_missing=drop_missing,
        )
        if isinstance(crps, CRPSLoss):
            losses = [Loss("median", crps.measure)]
            if model is not None:
                scored = dict.fromkeys(aligned.predictions, *scored.values())
        elif aligned.level is None:
            losses = [as_loss(crps)]  # type: ignore[arg-type]
        else:
            losses = [loss_at(crps, each) for each in aligned.level.labels if each is not None]
        return cls(aligned, losses, scored, linked, linked is not dependence)

    def groups(self, aligned: Aligned) -> Iterator[tuple[dict[str, Any], Loss, Indices]]:
        """Each group's labels, its loss, and the `positions` of its units."""
        level = aligned.level
        taken = _RESERVED - ({LEVEL} if level is None else set())
        keys = {f"{key.name}_group" if key.name in taken else key.name: key for key in aligned.by}
        keys |= {} if level is None else {level.name: level}
        if not keys:
            yield {}, self.losses[0], aligned.positions
            return
        for units in split(*combine(keys.values(), aligned.first)):
            row = aligned.first[units[0]]
            labels = {name: key.label(row) for name, key in keys.items()}
            loss = self.losses[0 if level is None else level.codes[row]]
            yield labels, loss, aligned.positions.take(units, axis=1)


def _first(y: Any) -> Any:
    """What holds the labels of the outcomes' rows."""
    return laid_out(y, {}, None)[0]["y"] if isinstance(y, Mapping | tuple) else y


def _names(value: Columns) -> list[str]:
    values = value if isinstance(value, list | tuple) and len(value) < 32 else [value]
    return [each for each in values if isinstance(each, str)]


def _unnamed(predictions: Any, named: list[str]) -> list[Any]:
    """The dimensions that no other argument names. One that y lacks runs over the models."""
    if not is_data_array(predictions):
        return []
    coordinates = (predictions.coords.get(name.partition(".")[0]) for name in named)
    spanned = {dimension for each in coordinates if each is not None for dimension in each.dims}
    return [each for each in predictions.dims if each not in named and each not in spanned]


def _by_model(y: Any, predictions: Any, model: Column, named: list[str]) -> tuple[Any, Column]:
    """A DataArray split along the dimension that is called "model" or that `model` names."""
    name = "model" if model is None else model
    if not (isinstance(name, str) and is_data_array(predictions) and name in predictions.dims):
        return None, model
    if name in named or name in getattr(_first(y), "dims", ()):
        return None, model
    labels = predictions[name].values.tolist()
    if len(set(map(str, labels))) < len(labels):
        raise InputError(f"The dimension {name!r} names a model twice. Give each once.")
    columns = {str(each): predictions.isel({name: k}, drop=True) for k, each in enumerate(labels)}
    return columns, None
