"""LightGBM as a grower of trees: it gets binned features and gradients, and returns `Tree`s."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from tcal._numerics import spread_sample
from tcal.core import Array, Mask, import_extra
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
    "bin_construct_sample_cnt": 50_000,
    "cat_smooth": 30,
}


_RIDGE, _MOST_RIDGE = 0.01, 500
"""Rows without an error that are imagined in each leaf: a share of all rows, up to a number."""
_CLEAR = 14
"""A split's gain is about χ²₁, and the best of all cuts in a feature of noise is mostly below."""


@attrs.frozen
class Style:
    leaves: int
    rate: float
    levels: int
    """The most levels of a category that one split sets apart."""
    random_cuts: bool = False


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

    def booster(self, style: Style, seed: int, among: Mask | None) -> Any:
        """One that splits only `among` some features, if they are given."""
        settings = _SETTINGS | {
            "num_leaves": style.leaves,
            "learning_rate": style.rate,
            "max_cat_threshold": style.levels,
            "extra_trees": style.random_cuts,
            "extra_seed": seed,
            "lambda_l2": min(_RIDGE * self.data.num_data(), _MOST_RIDGE),
        }
        # Sorting levels by their errors gains much from noise, and would crowd out the rest.
        levels = np.zeros(len(self.features))
        levels[list(self.unordered)] = [np.count_nonzero(self.counts[k]) for k in self.unordered]
        settings["feature_contri"] = (1 / np.maximum(1, 0.5 + levels / _CLEAR)).tolist()
        if among is not None:
            settings["interaction_constraints"] = [np.flatnonzero(among).tolist()]
        return import_extra("lightgbm", "boosting").Booster(settings, self.data)

    def clear_features(self, booster: Any) -> Mask:
        """Those on the way to any split that noise would hardly give."""
        clear = np.zeros(len(self.features), bool)
        grown = booster.dump_model()["tree_info"]
        paths: list[tuple[Any, list[int]]] = [(each["tree_structure"], []) for each in grown]
        for node, path in paths:  # which grow meanwhile
            if "split_feature" in node:
                path = [*path, node["split_feature"]]
                clear[path] |= node["split_gain"] >= _CLEAR
                paths += [(node[side], path) for side in ("left_child", "right_child")]
        return clear

    def trees(self, booster: Any, unit: float) -> list[Tree]:
        """With their values multiplied by `unit`."""
        grown = booster.dump_model()["tree_info"]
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
