"""Groups that share a loss share a working variance, so that a small one can be tested."""

from collections import defaultdict
from collections.abc import Sequence

import attrs
import numpy as np

from tcal._data import Links
from tcal._inference import Pooled, pool
from tcal.comparison._standings import Group
from tcal.core import Array


def with_pools(groups: Sequence[Group]) -> list[Group]:
    members: dict[tuple[int, str], list[int]] = defaultdict(list)
    for number, group in enumerate(groups):
        for model in group.rows.columns:
            members[id(group.loss), model].append(number)
    pooled: list[dict[str, Pooled]] = [{} for _ in groups]
    for (_, model), numbers in members.items():
        if len(numbers) > 1:
            parts = _pool([groups[number] for number in numbers], model)
            for number, part in zip(numbers, parts, strict=True):
                pooled[number][model] = part
    return [attrs.evolve(group, pooled=own) for group, own in zip(groups, pooled, strict=True)]


def _pool(groups: Sequence[Group], model: str) -> list[Pooled]:
    first, largest = groups[0].rows, max(group.largest_weight for group in groups)
    y = np.concatenate([group.rows.y for group in groups])
    z = np.concatenate([group.rows[model] for group in groups])
    weights = np.concatenate([_weights(group, largest) for group in groups])
    rows = attrs.evolve(
        first, y=y, weights=weights if np.ptp(weights) else None, dependence=Links()
    )
    return pool(groups[0].loss.functional, rows, z, [len(group.rows) for group in groups])


def _weights(group: Group, largest: float) -> Array:
    own = np.ones(len(group.rows)) if group.rows.weights is None else group.rows.weights
    # Each group is tested alone, so its scale matters only while its squares do not underflow.
    return own * (max(group.largest_weight / largest, 1e-30) / float(own.max()))
