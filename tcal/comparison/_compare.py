"""Several models side by side: scores, their parts, calibration and dominance."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING

import attrs
import numpy as np

from tcal._data import Clustered, Dependence, OutcomesLike, check_rows
from tcal._engine import Loss, LossLike, as_loss, check_loss
from tcal._numerics import as_generator
from tcal._results import run_tasks
from tcal.comparison._align import Aligned, align, title_of
from tcal.comparison._columns import Column, Columns, Source
from tcal.comparison._keys import combine, loss_at, split
from tcal.comparison._leaderboard import RESERVED, Comparison
from tcal.comparison._pools import with_pools
from tcal.comparison._standings import Group, judge
from tcal.core import Indices, Seed

if TYPE_CHECKING:
    from concurrent.futures import Executor


def compare(
    y: Column,
    predictions: Columns,
    loss: LossLike | Callable[[float], LossLike],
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

    `predictions` is a mapping from names to columns, or a data frame with one column a model.
    With a table as `data`, any column may be given by its name. In a long table, `model` says
    whose prediction a row holds and `target` what it predicts. With a column of levels as `level`,
    `loss` is a family such as "quantile". `tests=False` leaves out p-values and dominance.

    >>> result = compare([0, 1], {"sharp": [0.2, 0.8], "blunt": [0.4, 0.6]}, "mean")
    >>> result.score.round(2), result.dominated_by
    (array([0.04, 0.16]), ((), ('sharp',)))
    """
    source = Source.of(data)
    dependence = source.dependence(dependence)
    y = source.one("y", y)
    aligned = align(
        y,
        source.several("predictions", predictions, "model", y),
        by=source.several("by", by, "group", y),
        model=source.one("model", model),
        target=source.several("target", target, "target", y),
        level=source.one("level", level),
        weights=source.one("weights", weights),
        dependence=dependence,
        drop_missing=drop_missing,
    )
    if aligned.level is None:
        losses = [as_loss(loss)]  # type: ignore[arg-type]
    else:
        losses = [loss_at(loss, each) for each in aligned.level.labels if each is not None]
    groups = list(_groups(aligned, losses, dependence, outcomes))
    generator = as_generator(rng)
    seed = int(generator.integers(2**63)) if isinstance(rng, np.random.Generator) else rng
    task = partial(judge, tests=tests, seed=seed)
    return Comparison(
        loss_name=loss if isinstance(loss, str) else None,
        omissions=aligned.omissions,
        crossed_rows=aligned.crossed_rows,
        tested=tests,
        has_levels=aligned.level is not None,
        parts=tuple(
            zip(
                groups,
                run_tasks(task, with_pools(groups) if tests else groups, executor, "Comparing"),
                strict=True,
            )
        ),
    )


def _groups(
    aligned: Aligned,
    losses: list[Loss],
    dependence: Dependence | None,
    outcomes: OutcomesLike | None,
) -> Iterator[Group]:
    level, taken = aligned.level, RESERVED - ({"level"} if aligned.level is None else set())
    keys = {f"{key.name}_group" if key.name in taken else key.name: key for key in aligned.by}
    keys |= {} if level is None else {level.name: level}
    for units in split(*combine(keys.values(), aligned.first)):
        positions = aligned.positions.take(units, axis=1) if keys else aligned.positions
        row = aligned.first[units[0]]
        labels = {name: key.label(row) for name, key in keys.items()}
        loss = losses[0 if level is None else level.codes[row]]
        yield _group(aligned, positions, labels, loss, dependence, outcomes)


def _group(
    aligned: Aligned,
    positions: Indices,
    labels: dict[str, object],
    loss: Loss,
    dependence: Dependence | None,
    outcomes: OutcomesLike | None,
) -> Group:
    taking_part = positions[:, 0] >= 0
    names, positions = [*compress(aligned.predictions, taking_part)], positions[taking_part]
    first, testable = positions[0], True
    if aligned.clusters:
        clusters = [each[first] for each in aligned.clusters]
        testable = all(each.min() < each.max() for each in clusters)
        dependence = Clustered(*clusters) if testable else None
    weights = None if aligned.weights is None else aligned.weights[first]
    rows = check_rows(aligned.y[first], weights=weights, dependence=dependence)
    if rows.kept is not None:  # weights so small beside the others that they round to zero
        positions = positions[:, rows.kept]
    columns = {}
    for name, own in zip(names, positions, strict=True):
        columns[name] = aligned.predictions[name][own]
        # Numbered by the user's rows, so that a message names the right one.
        numbered = attrs.evolve(rows, columns={title_of(name): columns[name]}, kept=own)
        check_loss(loss, numbered, title_of(name))
    declared = attrs.evolve(rows, kept=positions[0]).declaring(outcomes).declared_outcomes
    rows = attrs.evolve(
        rows, columns=columns, precision=aligned.precision, declared_outcomes=declared
    )
    return Group(labels, loss, rows, testable, 1.0 if weights is None else float(weights.max()))
