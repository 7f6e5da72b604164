"""Ranking models of which no target need have all."""

from tcal._results import Table
from tcal.comparison._columns import Column, Columns
from tcal.comparison._inputs import Inputs, Losses
from tcal.comparison._pairwise import offers_of, relative_table


def relative_scores(
    y: Column,
    predictions: Columns,
    loss: Losses,
    by: Columns = None,
    *,
    baseline: str | None = None,
    data: object = None,
    model: Column = None,
    target: Columns = None,
    level: Column = None,
    weights: Column = None,
    drop_missing: bool = False,
) -> Table:
    """Each model's loss relative to the others', on all the targets that each pair shares.

    The arguments are those of `compare`. With a model's name as `baseline`, that model scores 1.
    The table has one row a group and model, with the `rows` that it predicts and its
    `relative_score`: the geometric mean of its ratios of total loss. Lower is better.

    >>> models = {"a": [1, 1, None], "b": [None, 2, 9]}
    >>> relative_scores([0, 0, 0], models, "mean", drop_missing=True).columns["relative_score"]
    [0.5, 2.0]
    """
    inputs = Inputs.of(
        y,
        predictions,
        loss,
        by,
        data=data,
        model=model,
        target=target,
        level=level,
        weights=weights,
        dependence=None,
        drop_missing=drop_missing,
    )
    return relative_table(offers_of(inputs), [*inputs.aligned.predictions], baseline)
