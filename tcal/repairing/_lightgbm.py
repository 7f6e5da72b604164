"""LightGBM as a grower of trees: it gets binned features and gradients, and returns `Tree`s."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from tcal._numerics import spread_sample
from tcal.core import Array, import_extra
from tcal.repairing._features import LEAST_ROWS, Feature
from tcal.repairing._trees import Columns, Split, Tree

_BINS = 254
_SAMPLE = 1 << 17
_SETTINGS = {
    "objective": "none",
    "verbosity": -1,
    "deterministic": True,
    "force_col_wise": True,
    "feature_pre_filter": False,
    "min_data_in_bin": 1,
    "min_data_in_leaf": LEAST_ROWS,
    "min_data_per_group": LEAST_ROWS,
    "max_cat_threshold": 128,
    "num_leaves": 5,
    "learning_rate": 0.2,
    "lambda_l2": 100,
    "cat_smooth": 30,
}


@attrs.frozen(eq=False)
class Binned:
    """LightGBM sees each number as its bin among `edges`, so units and extremes do not matter."""

    features: Sequence[Feature]
    edges: Sequence[Array | None]
    counts: Sequence[Any]
    """For levels, the rows at each; for numbers, whether any is missing."""
    unordered: Sequence[int]
    data: Any

    @classmethod
    def of(cls, features: Sequence[Feature], ordered: Sequence[bool], columns: Columns) -> "Binned":
        lightgbm = import_extra("lightgbm", "boosting")
        matrix = np.empty((len(columns[-1]), len(columns)), np.float32, order="F")
        edges: list[Array | None] = []
        counts: list[Any] = []
        for place, (feature, values) in enumerate(zip(features, columns, strict=True)):
            if feature.kind == "level":
                edges.append(None)
                counts.append(np.bincount(values, minlength=feature.other + 1))
                gaps = (values >= feature.missing) & ordered[place]
                matrix[:, place] = values
            else:
                gaps = np.isnan(values)
                edges.append(own := _edges(values[~gaps]))
                counts.append(gaps.any())
                matrix[:, place] = np.searchsorted(own, values)
            matrix[gaps, place] = np.nan
        unordered = [place for place, each in enumerate(ordered) if not each]
        data = lightgbm.Dataset(matrix, categorical_feature=unordered, params=_SETTINGS)
        return cls(features, edges, counts, unordered, data.construct())

    def booster(self) -> Any:
        return import_extra("lightgbm", "boosting").Booster(_SETTINGS, self.data)

    def trees(self, booster: Any, count: int, unit: float) -> list[Tree]:
        """The first trees, with their values multiplied by `unit`."""
        grown = booster.dump_model(num_iteration=count)["tree_info"] if count else []
        return [self._tree(each["tree_structure"], unit) for each in grown]

    def _tree(self, root: Mapping[str, Any], unit: float) -> Tree:
        splits: list[Split] = []
        nodes = [root]
        for leaf, _ in enumerate(nodes):  # which grow meanwhile
            while "split_feature" in (node := nodes[leaf]):
                splits.append(self._split(leaf, node))
                nodes[leaf] = node["left_child"]
                nodes.append(node["right_child"])
        return Tree(splits, unit * np.array([node["leaf_value"] for node in nodes]))

    def _split(self, leaf: int, node: Mapping[str, Any]) -> Split:
        """A kind of value that no training row had goes with the larger side."""
        place, threshold = node["split_feature"], node["threshold"]
        larger = _rows(node["right_child"]) > _rows(node["left_child"])
        if (edges := self.edges[place]) is not None:
            above = float(np.append(edges, np.inf)[int(np.clip(threshold, 0, len(edges)))])
            missing = not node["default_left"] if self.counts[place] else larger
            return Split(leaf, place, above, missing)
        every = np.arange(len(counts := self.counts[place]))
        if place in self.unordered:
            moved = ~np.isin(every, [int(each) for each in str(threshold).split("||")])
        else:
            moved = np.where(every < len(every) - 2, every > threshold, not node["default_left"])
        return Split(leaf, place, levels=np.where(counts > 0, moved, larger))


def _rows(node: Mapping[str, Any]) -> int:
    return int(node.get("internal_count", node.get("leaf_count", 0)))


def _edges(values: Array) -> Array:
    """Between distinct values, at about even ranks."""
    sample = np.sort(np.clip(values, -1e300, 1e300))[:: len(values) // _SAMPLE + 1]
    distinct = np.unique(sample)
    below = distinct if len(distinct) <= _BINS else np.unique(spread_sample(sample, _BINS))
    below = below[:-1]
    above = distinct[np.searchsorted(distinct, below, "right")]
    return np.asarray(np.where((middle := (below + above) / 2) < above, middle, below))
