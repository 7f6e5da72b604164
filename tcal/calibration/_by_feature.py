"""Calibration along a feature: the mean of V in each group, and a test that all are zero."""

from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Dependence, OutcomesLike, Rows, check_rows, column_names
from tcal._engine import LossLike, check_functional, functional_of
from tcal._inference import (
    ONE_UNIT,
    OUT_OF_SAMPLE,
    Cells,
    Contrasts,
    Dependent,
    Evidence,
    Spread,
    Totals,
    assumptions_of,
    cell_count,
    even_edges,
    group_levels,
    means_of,
    merged_edges,
    row_spread,
    scan,
)
from tcal._numerics import ratio
from tcal._results import NOTABLE, Table, Tabular, p_is, percent
from tcal.calibration._failures import Direction
from tcal.calibration._features import Groups
from tcal.calibration._verdict import blind_directions, without_evidence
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
    blind_to: tuple[Direction, ...]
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
        title = f"Calibration for {name_of(self.functional)} by {self.feature}: {p_is(self.pvalue)}"
        notes = [
            f"Positive means too high. Approximate {percent(self.confidence)} pointwise limits.",
            f"Assumes that {self.assumptions}.",
        ]
        if self.blind_to and self.pvalue > NOTABLE:
            notes.append(without_evidence(self.blind_to))
        if np.isinf(self.standard_errors).any():
            notes.append(f"A group has no limits where {ONE_UNIT}.")
        return Table(columns, title, notes)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each group's mean of V with its limits; of many categories, the largest."""
        title = f"Calibration by {self.feature}: {p_is(self.pvalue)}"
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
    outcomes: OutcomesLike | None = None,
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
    ).declaring(outcomes)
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
    evidence = Evidence.of(
        functional, rows.y, z, rows.weights, slack=rows.tie_slack(z), outcomes=rows.outcomes
    ).in_order(order)
    cells, contrasts = _tested(groups)
    totals = Totals.of(evidence, cells)
    spread = _spread(evidence, z.take(order), cells, totals)
    dependent = Dependent.of(rows, evidence, cells)
    found = scan(totals, spread, contrasts, dependent=dependent, rng=rng)
    return CalibrationByFeature(
        functional,
        (column_names(feature) or ("feature",))[0],
        groups.labels,
        groups.positions,
        groups.cells.sizes,
        *_group_means(evidence, groups.cells, rows, confidence),
        found.statistic,
        found.pvalue,
        blind_directions(found.blind),
        confidence,
        assumptions_of(rows, dependent, evidence.assumption, OUT_OF_SAMPLE),
    )


def _spread(evidence: Evidence, z: Array, cells: Cells, totals: Totals) -> Spread:
    # Calibration along a feature leaves z free to be wrong, and with it a variance that z implies.
    each = row_spread(evidence, z, cells, totals, trust_z=False).summed(cells)
    return each.scaled(group_levels(each, totals)[0])


def _tested(groups: Groups) -> tuple[Cells, Contrasts]:
    """Stretches of a feature with an order, and its missing values. Otherwise its categories."""
    order, edges = groups.cells.order, groups.cells.edges
    if (values := groups.values) is not None:
        cells = Cells(order, np.union1d(even_edges(values, cell_count(len(values))), len(order)))
        return cells, Contrasts.along(
            cells.sizes.astype(float), apart=int(len(values) < len(order))
        )
    if len(groups.cells) > 2 * _MOST_TESTED:  # the small ones join their neighbours
        edges = merged_edges(edges, _MOST_TESTED)
    return Cells(order, edges), Contrasts.among(len(edges) - 1)


def _group_means(
    evidence: Evidence, cells: Cells, rows: Rows, confidence: float
) -> tuple[Array, Array, Array, Array, Array]:
    """Each group's share of the weight, mean, standard error and limits."""
    weights, scores = evidence.weights, evidence.balanced(cells)
    totals = cells.sizes.astype(float) if weights is None else cells.sums(weights)
    known_skew = np.zeros(len(cells))
    if evidence.pair is not None and evidence.null_variance is not None:
        third = cells.sums(evidence.null_variance * (evidence.pair[0] + evidence.pair[1]))
        # Only a group that lacks one of the two values cannot show its own skew.
        rises = cells.sums((scores > 0).astype(float))
        lacking = (rises == 0) | (rises == cells.sizes)
        known_skew = lacking * ratio(third, cells.sums(evidence.null_variance)) / totals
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
