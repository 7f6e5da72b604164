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

    Args:
        y: The outcomes.
        predictions: A mapping from names to columns, or a data frame with one column a model.
        loss: A loss or a functional. With `level`, a family such as "quantile".
        by: One column or several, whose values form the groups.
        baseline: The name of a model, which then scores 1.
        data: A table. Any column may then be given by its name.
        model: In a long table, whose prediction each row holds.
        target: In a long table, the columns that say what each row predicts.
        level: Each row's level, such as a quantile's.
        weights: Case weights.
        drop_missing: Whether to leave out and count what has a missing value, which is otherwise
            refused.

    Returns:
        One row a group and model, with the `rows` that it predicts and its `relative_score`: the
        geometric mean of its ratios of total loss. Lower is better.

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
