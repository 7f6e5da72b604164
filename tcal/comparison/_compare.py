"""Several models side by side: scores, their parts, calibration and dominance."""

from functools import partial
from itertools import compress
from typing import TYPE_CHECKING

import attrs
import numpy as np

from tcal._data import Clustered, Dependence, OutcomesLike, as_given, check_rows
from tcal._engine import Loss, check_loss
from tcal._numerics import as_generator
from tcal._results import run_tasks
from tcal.comparison._align import Aligned, title_of
from tcal.comparison._columns import Column, Columns
from tcal.comparison._inputs import Inputs, Losses
from tcal.comparison._leaderboard import Comparison
from tcal.comparison._pairwise import offers_of
from tcal.comparison._pools import with_pools
from tcal.comparison._standings import Group, Places, judge
from tcal.core import Indices, Seed
from tcal.distributional import CRPSLoss

if TYPE_CHECKING:
    from concurrent.futures import Executor


def compare(
    y: Column,
    predictions: Columns,
    loss: Losses,
    by: Columns = None,
    *,
    data: object = None,
    model: Column = None,
    target: Columns = None,
    level: Column = None,
    weights: Column = None,
    dependence: Dependence | None = None,
    outcomes: OutcomesLike | None = None,
    drop_missing: bool = False,
    tests: bool = True,
    rng: Seed = None,
    executor: "Executor | None" = None,
) -> Comparison:
    """Score, decompose and test each model in each group, on the targets that its models share.

    Under the loss "crps" or a `distributional.CRPSLoss`, `predictions` maps names to ensembles or
    distributions. If y is a DataArray, names may be those of its dimensions and coordinates.

    Args:
        y: The outcomes.
        predictions: A mapping from names to columns, or a data frame with one column a model.
        loss: A loss or a functional. With `level`, a family such as "quantile".
        by: One column or several, whose values form the groups.
        data: A table. Any column may then be given by its name.
        model: In a long table, whose prediction each row holds.
        target: In a long table, the columns that say what each row predicts.
        level: Each row's level, such as a quantile's.
        weights: Case weights.
        dependence: `Serial(...)` or `Clustered(...)`. Without it, rows are independent.
        outcomes: The values that y can take: "binary", "non-negative", "real" or a pair of bounds.
        drop_missing: Whether to leave out and count what has a missing value, which is otherwise
            refused.
        tests: False leaves out p-values and dominance, which take most of the time.
        rng: A seed for the random draws, which are otherwise the same each time.
        executor: A `concurrent.futures` executor that shares out the work.

    Returns:
        One row a group and model, with the score, its parts, p-values and dominance.

    >>> result = compare([0, 1], {"sharp": [0.2, 0.8], "blunt": [0.4, 0.6]}, "mean")
    >>> result.score.round(2), result.dominated_by
    (array([0.04, 0.16]), ((), ('sharp',)))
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
        dependence=dependence,
        drop_missing=drop_missing,
    )
    aligned, omissions = inputs.aligned.shared()
    groups = [_group(inputs, aligned, *each, outcomes) for each in inputs.groups(aligned)]
    generator = as_generator(rng)
    seed = int(generator.integers(2**63)) if isinstance(rng, np.random.Generator) else rng
    pooled = with_pools(groups) if tests and not inputs.forecasts else groups
    standings = run_tasks(partial(judge, tests=tests, seed=seed), pooled, executor, "Comparing")
    return Comparison(
        loss_name=str(loss) if isinstance(loss, str | CRPSLoss) else None,
        omissions=omissions,
        crossed_rows=aligned.crossed_rows(),
        tested=tests,
        has_levels=aligned.level is not None,
        parts=tuple(zip(groups, standings, strict=True)),
        offers=tuple(offers_of(inputs)) if omissions.left_out else None,
    )


def _group(
    inputs: Inputs,
    aligned: Aligned,
    labels: dict[str, object],
    loss: Loss,
    positions: Indices,
    outcomes: OutcomesLike | None,
) -> Group:
    names = list(aligned.predictions)
    if not (taking_part := positions[:, 0] >= 0).all():
        names, positions = [*compress(names, taking_part)], positions[taking_part]
    first = positions[0]
    dependence, testable = _dependence(inputs, [each[first] for each in aligned.clusters])
    weights = None if aligned.weights is None else aligned.weights[first]
    rows = check_rows(as_given(aligned.y[first]), weights=weights, dependence=dependence)
    if rows.kept is not None:  # weights so small beside the others that they round to zero
        positions = positions[:, rows.kept]
    columns, forecasts = {}, {}
    for name, own in zip(names, positions, strict=True):
        columns[name] = aligned.predictions[name][own]
        if inputs.forecasts:
            forecasts[name] = inputs.forecasts[name].take(own)
            continue
        # Numbered by the user's rows, so that a message names the right one.
        numbered = attrs.evolve(rows, columns={title_of(name): columns[name]}, kept=own)
        check_loss(loss, numbered, title_of(name))
    declared = attrs.evolve(rows, kept=positions[0]).declaring(outcomes).declared_outcomes
    rows = attrs.evolve(
        rows, columns=columns, precision=aligned.precision, declared_outcomes=declared
    )
    largest = 1.0 if weights is None else float(weights.max())
    places = None if aligned.level is None else _places(aligned, positions[0].copy())
    return Group(labels, loss, rows, testable, largest, forecasts=forecasts, places=places)


def _dependence(inputs: Inputs, clusters: list[Indices]) -> tuple[Dependence | None, bool]:
    """That within one group, and whether it leaves anything to test."""
    if not clusters:
        return inputs.dependence, True
    if inputs.implied and len(np.unique(clusters[0])) == len(clusters[0]):
        return None, True
    testable = all(each.min() < each.max() for each in clusters)
    return (Clustered(*clusters) if testable else None), testable


def _places(aligned: Aligned, rows: Indices) -> Places:
    targets = None if aligned.targets is None else aligned.targets[rows]
    return Places(rows, targets, [each[rows] for each in aligned.clusters])
