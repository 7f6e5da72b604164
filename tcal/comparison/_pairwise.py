"""The pairwise relative score (Cramer et al. 2022), which ranks models that skip targets.

θᵢⱼ is model i's total loss over model j's, on all the targets that those two share. A model's
relative score is the geometric mean of θᵢⱼ over all models j, itself among them.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from tcal._data import check_rows
from tcal._engine import Loss, check_loss
from tcal._results import Table, counted
from tcal.comparison._align import title_of
from tcal.comparison._inputs import Inputs
from tcal.comparison._keys import LEVEL
from tcal.comparison._standings import Group
from tcal.core import Array, Indices, InputError, suggest


@attrs.frozen(eq=False)
class Offers:
    """All predictions in one group at one level. Each model's are NaN where it has none.

    Without a `loss`, they are losses already. `rows` holds each unit's row in the input.
    """

    labels: Mapping[str, Any]
    loss: Loss | None
    y: Array
    weights: Array
    predictions: Mapping[str, Array]
    rows: Indices | None = None

    @classmethod
    def in_full(cls, group: Group) -> "Offers":
        rows = group.rows
        weights = rows.weighted(np.ones(len(rows)))
        weights = weights * (group.largest_weight / weights.max())
        return cls(
            group.labels, None if group.forecasts else group.loss, rows.y, weights, rows.columns
        )

    def losses(self, model: str) -> Array:
        z = self.predictions.get(model, np.full(len(self.y), np.nan))
        if self.loss is None or not len(own := np.flatnonzero(~np.isnan(z))):
            return z
        kept, title = own if self.rows is None else self.rows[own], title_of(model)
        rows = attrs.evolve(check_rows(z[own]), y=self.y[own], columns={title: z[own]}, kept=kept)
        losses = z.copy()
        losses[own] = check_loss(self.loss, rows, title).per_row(z[own])
        return losses


def offers_of(inputs: Inputs) -> Iterator[Offers]:
    aligned = inputs.aligned.offered()
    for labels, loss, positions in inputs.groups(aligned):
        first = positions.max(axis=0)
        columns = zip(aligned.predictions.items(), positions, strict=True)
        yield Offers(
            labels,
            None if inputs.forecasts else loss,
            aligned.y[first],
            np.ones(len(first)) if aligned.weights is None else aligned.weights[first],
            {name: np.where(own >= 0, z[own], np.nan) for (name, z), own in columns},
            first,
        )


def relative_table(offers: Iterable[Offers], models: Sequence[str], baseline: str | None) -> Table:
    """One row a group and model. A group's levels count together."""
    if baseline is not None and baseline not in models:
        raise InputError(f"There is no model {baseline!r} as baseline.{suggest(baseline, models)}")
    members: dict[tuple[Any, ...], list[Offers]] = {}
    for each in offers:
        names = [name for name in each.labels if name != LEVEL]
        members.setdefault(tuple(each.labels[name] for name in names), []).append(each)
    columns: dict[str, list[Any]] = {n: [] for n in (*names, "model", "rows", "relative_score")}
    strangers = 0
    for labels, own in members.items():
        totals, shared = _pair_totals(own, models)
        present = np.flatnonzero(shared.diagonal())
        strangers += int(np.count_nonzero(shared[np.ix_(present, present)] == 0)) // 2
        scores = _relative(totals)
        if baseline is not None:
            with np.errstate(divide="ignore", invalid="ignore"):
                scores = scores / scores[models.index(baseline)]
        for k in present.tolist():
            row = (*labels, models[k], int(shared[k, k]), float(scores[k]))
            for values, value in zip(columns.values(), row, strict=True):
                values.append(value)
    notes = [f"Left out: {counted(strangers, 'pair')} of models that share no target."]
    title = f"Pairwise relative scores; below 1 is better than {baseline or 'the typical model'}"
    return Table(columns, title, notes * bool(strangers), keys=(*names, "model"))


def _pair_totals(offers: Sequence[Offers], models: Sequence[str]) -> tuple[Array, Array]:
    """Each model's total loss on the units that it shares with each other, and their number."""
    totals, shared = np.zeros((2, len(models), len(models)))
    largest = max(each.weights.max() for each in offers)
    for each in offers:
        losses = np.array([each.losses(model) for model in models])
        present = 1.0 - np.isnan(losses)
        totals += (np.nan_to_num(losses, posinf=0) * (each.weights / largest)) @ present.T
        if (infinite := np.isinf(losses)).any():
            totals[infinite @ present.T > 0] = np.inf
        shared += present @ present.T
    return totals, shared


def _relative(totals: Array) -> Array:
    """A total of zero or infinity gives no ratio. It would swamp those of all other models."""
    usable = (totals > 0) & (totals < np.inf)
    usable &= usable.T
    logs = np.log(np.where(usable, totals, 1))
    rivals = usable.sum(axis=1)
    means = np.exp((logs - logs.T).sum(axis=1) / np.maximum(rivals, 1))
    own, alone = totals.diagonal(), (rivals <= 1) & (np.count_nonzero(usable.diagonal()) > 1)
    # A model that shares nothing cannot be ranked, and a negative loss has no ratios.
    unranked = alone | ~usable.diagonal() | (totals < 0).any()
    perfect = (own == 0) & (totals.T > 0).any(axis=1)
    return np.select([own == np.inf, perfect, unranked], [np.inf, 0.0, np.nan], means)
