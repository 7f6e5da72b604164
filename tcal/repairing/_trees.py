"""Small trees whose leaves add to the predictor. They need no library to be applied."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

from tcal._numerics import chunks
from tcal._storage import Record
from tcal.core import Array, Indices, Mask
from tcal.repairing._features import Feature

Columns: TypeAlias = Sequence[NDArray[Any]]
"""Each feature's values, and last the predictions."""


@attrs.frozen(eq=False)
class Split:
    """Moves rows out of `leaf`: those `above` a number, or else those at the marked `levels`."""

    leaf: int
    feature: int
    above: float = np.inf
    missing: bool = False
    levels: Mask | None = None

    def moves(self, values: NDArray[Any]) -> Mask:
        if self.levels is not None:
            return self.levels.take(values)
        return ~(values <= self.above) if self.missing else values > self.above

    def content(self) -> Mapping[str, object]:
        place = {"leaf": self.leaf, "feature": self.feature}
        if self.levels is not None:
            return place | {"levels": np.flatnonzero(self.levels)}
        return place | {"above": self.above, "missing": self.missing}

    @classmethod
    def restored(cls, stored: Record, leaves: int, features: Sequence[Feature]) -> "Split":
        leaf, place = stored.integer("leaf"), stored.integer("feature")
        stored.require(leaf < leaves, "leaf", "is not in the tree")
        stored.require(place <= len(features), "feature", "is not among the features")
        if place == len(features) or features[place].kind != "level":
            return cls(leaf, place, stored.number("above"), stored.flag("missing"))
        moved, every = stored.integers("levels"), np.arange(features[place].other + 1)
        stored.require(np.isin(moved, every).all(), "levels", "are not the feature's")
        return cls(leaf, place, levels=np.isin(every, moved))


@attrs.frozen(eq=False)
class Tree:
    """All rows start in leaf 0, and the k-th split, from 1, moves some to the new leaf k."""

    splits: Sequence[Split]
    values: Array

    def leaves(self, columns: Columns) -> NDArray[np.uint8]:
        leaves = np.zeros(len(columns[-1]), np.uint8)
        for new, split in enumerate(self.splits, 1):
            moved = split.moves(columns[split.feature]) & (leaves == split.leaf)
            leaves += moved.view(np.uint8) * np.uint8(new - split.leaf)
        return leaves

    def content(self) -> Mapping[str, object]:
        return {"splits": [split.content() for split in self.splits], "values": self.values}

    @classmethod
    def restored(cls, stored: Record, features: Sequence[Feature]) -> "Tree":
        own = stored.records("splits")
        stored.require(len(own) < 256, "splits", "are too many")
        splits = [Split.restored(each, count, features) for count, each in enumerate(own, 1)]
        return cls(splits, stored.numbers("values", (len(splits) + 1,), finite=True))


def sum_of(trees: Sequence[Tree], columns: Columns, rows: Indices | None = None) -> Array:
    """What the trees add for each row, or for some `rows`."""
    total = np.zeros(len(columns[-1]) if rows is None else len(rows))
    for part in chunks(len(total) if trees else 0):
        own = [np.ascontiguousarray(each[part if rows is None else rows[part]]) for each in columns]
        for tree in trees:
            total[part] += tree.values.take(tree.leaves(own))
    return total
