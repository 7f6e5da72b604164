"""Groups that share a loss share a working variance, so that a small one can be tested."""

from collections import defaultdict
from collections.abc import Sequence

import attrs
import numpy as np

from tcal._data import Links, Rows
from tcal._inference import Pooled, pool
from tcal.calibration import calibration_test_of
from tcal.comparison._standings import Group
from tcal.core import Array

_SMALL = 30
"""Fewer signs than this may prove nothing among many groups, however far off a model is."""


def with_pools(groups: Sequence[Group]) -> list[Group]:
    pooled: list[dict[str, Pooled]] = [{} for _ in groups]
    for model, numbers in _sharing_a_loss(groups):
        members = [groups[number] for number in numbers]
        rows, sizes = _joined(members, model), [len(group.rows) for group in members]
        parts = pool(members[0].loss.functional, rows, rows[model], sizes)
        for number, part in zip(numbers, parts, strict=True):
            pooled[number][model] = part
    return [attrs.evolve(group, pooled=own) for group, own in zip(groups, pooled, strict=True)]


def small_groups_together(groups: Sequence[Group]) -> dict[str, list[float]]:
    """For each model and loss, the p-value of the small groups' rows taken as one group.

    Larger groups stay apart, so that what they share, such as a market's shocks, does no harm.
    """
    small = [
        group
        for group in groups
        if len(group.rows) < _SMALL and group.testable and group.rows.dependence.independent
    ]
    pvalues = defaultdict(list)
    for model, numbers in _sharing_a_loss(small):
        rows = _joined([small[number] for number in numbers], model)
        functional = small[numbers[0]].loss.functional
        pvalues[model].append(calibration_test_of(functional, rows, rows[model]).pvalue)
    return pvalues


def _sharing_a_loss(groups: Sequence[Group]) -> list[tuple[str, list[int]]]:
    """A model, and the numbers of several groups that judge it by one loss."""
    members: dict[tuple[int, str], list[int]] = defaultdict(list)
    for number, group in enumerate(groups):
        for model in group.rows.columns:
            members[id(group.loss), model].append(number)
    return [(model, numbers) for (_, model), numbers in members.items() if len(numbers) > 1]


def _joined(groups: Sequence[Group], model: str) -> Rows:
    largest = max(group.largest_weight for group in groups)
    weights = np.concatenate([_weights(group, largest) for group in groups])
    return attrs.evolve(
        groups[0].rows,
        y=np.concatenate([group.rows.y for group in groups]),
        columns={model: np.concatenate([group.rows[model] for group in groups])},
        weights=weights if np.ptp(weights) else None,
        dependence=Links(),
    )


def _weights(group: Group, largest: float) -> Array:
    own = np.ones(len(group.rows)) if group.rows.weights is None else group.rows.weights
    # The floor keeps a light group's squares from underflowing.
    return own * (max(group.largest_weight / largest, 1e-30) / float(own.max()))
