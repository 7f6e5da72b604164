"""Calibration along a feature: the mean of V in each group, and a test that all are zero."""

from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Dependence, Rows, check_rows, column_names
from tcal._engine import LossLike, check_functional, functional_of
from tcal._inference import (
    CELLS,
    ONE_UNIT,
    Cells,
    Evidence,
    even_edges,
    means_of,
    merged_edges,
    ordered_contrasts,
    out_of_sample,
)
from tcal._numerics import ratio
from tcal._results import Table, Tabular, percent
from tcal.calibration._features import Groups
from tcal.calibration._scan import balanced, scan
from tcal.calibration._verdict import ORDERED_FLOOR
from tcal.core import (
    Array,
    IdentificationFunction,
    Indices,
    Seed,
    as_count,
    as_number,
    name_of,
)
from tcal.plotting import draw_by_feature

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TESTED = 64
_CATEGORY_FLOOR = 0.005


@attrs.frozen(eq=False, repr=False)
class CalibrationByFeature(Tabular):
    """One entry a group. A positive `mean` of V says that the predictions there are too high.

    `lower` and `upper` are pointwise limits; `pvalue` tests all groups at once. Where outcomes tie
    with predictions at a jump of V, `mean` is the value between those of V(z) and V(z+) that is
    nearest to zero, and the limits enclose both.
    """

    functional: IdentificationFunction
    feature: str
    labels: list[Any]
    """Categories, or the ranges of a numeric feature as text. None stands for missing values."""
    positions: Array | None
    """A numeric feature's median in each group, and NaN for the missing."""
    counts: Indices
    weight_shares: Array
    mean: Array
    standard_errors: Array
    lower: Array
    upper: Array
    statistic: float
    pvalue: float
    confidence: float
    assumptions: str

    def table(self) -> Table:
        columns: dict[str, Any] = {
            "group": self._names,
            "rows": self.counts,
            "weight_share": self.weight_shares,
            "mean_V": self.mean,
            "lower": self.lower,
            "upper": self.upper,
        }
        title = (
            f"Calibration for {name_of(self.functional)} by {self.feature}: p = {self.pvalue:.3g}"
        )
        notes = [
            f"Positive means too high. Approximate {percent(self.confidence)} pointwise limits.",
            f"Assumes that {self.assumptions}.",
        ]
        if np.isinf(self.standard_errors).any():
            notes.append(f"A group has no limits where {ONE_UNIT}.")
        return Table(columns, title, notes)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each group's mean of V with its limits; of many categories, the largest."""
        title = f"Calibration by {self.feature}: p = {self.pvalue:.2g}"
        estimates = (self.mean, self.lower, self.upper)
        return draw_by_feature(
            ax, self._names, self.positions, self.counts, estimates, self.feature, title
        )

    @property
    def _names(self) -> list[str]:
        return ["(missing)" if label is None else str(label) for label in self.labels]


def calibration_by(
    y: ArrayLike,
    z: ArrayLike,
    functional: LossLike,
    feature: Any,
    *,
    bins: int = 10,
    weights: ArrayLike | None = None,
    dependence: Dependence | None = None,
    confidence: float = 0.95,
    rng: Seed = None,
) -> CalibrationByFeature:
    """The mean of V(z, y) along a feature, and a test of E[V | feature] = 0.

    A numeric feature is cut into about `bins` groups of equal size; its test does not depend on
    them. Any other is categorical. Missing values are a group of their own.

    >>> calibration_by([1, 3, 2, 2], [2, 2, 3, 3], "mean", ["a", "a", None, None]).mean
    array([0., 1.])
    """
    functional = functional_of(functional)
    rows = check_rows(
        y, {"z": z}, untouched={"feature": feature}, weights=weights, dependence=dependence
    )
    check_functional(functional, rows, "z")
    result = calibration_by_of(
        functional,
        rows,
        rows["z"],
        rows.others["feature"],
        bins=bins,
        confidence=confidence,
        rng=rng,
    )
    return attrs.evolve(result, feature=(column_names(feature, y) or ("feature",))[0])


def calibration_by_of(
    functional: IdentificationFunction,
    rows: Rows,
    z: Array,
    feature: Any,
    *,
    bins: int = 10,
    confidence: float = 0.95,
    rng: Seed = None,
) -> CalibrationByFeature:
    """The result for checked predictions. `feature` still holds the rows of weight zero."""
    confidence = as_number("confidence", confidence, 0, 1)
    groups = Groups.of(feature, rows.kept, as_count("bins", bins))
    order = groups.cells.order
    evidence = Evidence.of(functional, rows.y, z, rows.weights).in_order(order)
    if groups.values is None:
        tested, floor = _categories(groups.cells), _CATEGORY_FLOOR
    else:
        tested, floor = _stretches(order, groups.values), ORDERED_FLOOR
    found = scan(evidence, *tested, rows, least_floor=floor, rng=rng)
    return CalibrationByFeature(
        functional,
        (column_names(feature) or ("feature",))[0],
        groups.labels,
        groups.positions,
        groups.cells.sizes,
        *_group_means(evidence, groups.cells, rows, confidence),
        found.statistic,
        found.pvalue,
        confidence,
        out_of_sample(rows),
    )


def _stretches(order: Indices, values: Array) -> tuple[Cells, Array, Array]:
    """Windows and shapes along the sorted values, and the missing ones by themselves."""
    edges = even_edges(values, CELLS)
    windows, shapes = ordered_contrasts(np.diff(edges))
    if len(values) < len(order):
        edges = np.append(edges, len(order))
        windows, shapes = (np.pad(each, ((0, 0), (0, 1))) for each in (windows, shapes))
        windows = np.vstack([np.ones(len(edges) - 1), windows, np.eye(len(edges) - 1)[-1]])
    return Cells(order, edges), windows, shapes


def _categories(cells: Cells) -> tuple[Cells, Array, Array]:
    """All rows, and each category. Of very many, the small ones join their neighbours."""
    if len(cells) > 2 * _MOST_TESTED:
        cells = Cells(cells.order, merged_edges(cells.edges, _MOST_TESTED))
    return cells, np.vstack([np.ones(len(cells)), np.eye(len(cells))]), np.empty((0, len(cells)))


def _group_means(
    evidence: Evidence, cells: Cells, rows: Rows, confidence: float
) -> tuple[Array, Array, Array, Array, Array]:
    """Each group's share of the weight, mean, standard error and limits."""
    weights, scores = evidence.weights, balanced(evidence, cells)
    totals = cells.sizes.astype(float) if weights is None else cells.sums(weights)
    known_skew = np.zeros(len(cells))
    if evidence.pair is not None and evidence.null_variance is not None:
        third = cells.sums(evidence.null_variance * (evidence.pair[0] + evidence.pair[1]))
        known_skew = ratio(third, cells.sums(evidence.null_variance)) / totals
    values = scores if weights is None else scores / weights
    means = means_of(rows, cells.unsorted(values), cells.unsorted(cells.codes()), known_skew)
    below, above = means.margins(confidence)
    lower, upper = (
        cells.sums(evidence.left) / totals - below,
        cells.sums(evidence.right) / totals + above,
    )
    unit = evidence.unit
    return (
        totals / totals.sum(),
        means.values * unit,
        means.errors * unit,
        lower * unit,
        upper * unit,
    )
