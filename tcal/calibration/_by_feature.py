"""Calibration along a feature: the mean of V in each group, and a test that all are zero."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Dependence, OutcomesLike, Rows, check_rows
from tcal._engine import LossLike, check_functional, functional_of
from tcal._inference import (
    ONE_UNIT,
    OUT_OF_SAMPLE,
    Cells,
    Contrasts,
    Dependent,
    Evidence,
    Totals,
    assumptions_of,
    cell_count,
    even_edges,
    group_spread,
    merged_edges,
    scan,
)
from tcal._results import NOTABLE, Table, Tabular, listed, p_is, percent
from tcal.calibration._failures import Direction
from tcal.calibration._features import BinsLike, Groups, features_in, kept_columns
from tcal.calibration._observed import ABOUT_THE_RATIO, GroupMeans, Observed, observed_in
from tcal.calibration._verdict import blind_directions, without_evidence
from tcal.core import (
    Array,
    IdentificationFunction,
    Indices,
    Seed,
    as_number,
    name_of,
)
from tcal.plotting import draw_by_feature, draw_observed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TESTED = 64


@attrs.frozen(eq=False, repr=False, slots=False)
class CalibrationByFeature(Tabular):
    """One entry a group. A positive `mean` of V says that the predictions there are too high.

    `lower` and `upper` are pointwise limits; `pvalue` tests all groups at once. Where outcomes tie
    with predictions at a jump of V, `mean` is the value between those of V(z) and V(z+) that is
    nearest to zero, and the limits enclose both.

    In units of y, `predicted` is a group's mean prediction, and `observed` is what that would be
    after the shift that brings the group's mean of V to zero. For the mean it is the mean outcome.
    """

    functional: IdentificationFunction
    feature: str
    labels: list[Any]
    """Categories, or the ranges of a numeric feature as text. None stands for missing values.

    For several features, each label is a tuple.
    """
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
    _rows: Rows
    _cells: Cells

    @property
    def predicted(self) -> Array:
        return self._seen.predicted

    @property
    def observed(self) -> Array:
        return self._seen.observed

    @property
    def observed_interval(self) -> tuple[Array, Array]:
        return self._seen.lower, self._seen.upper

    @property
    def ratio(self) -> Array | None:
        """Actual over expected, for the mean of outcomes that are not negative."""
        return self._seen.ratios[0] if self._seen.relative else None

    @property
    def ratio_interval(self) -> tuple[Array, Array] | None:
        _, lower, upper = self._seen.ratios
        return (lower, upper) if self._seen.relative else None

    def table(self) -> Table:
        columns: dict[str, Any] = {
            "group": self._names,
            "rows": self.counts,
            "weight_share": self.weight_shares,
            "mean_V": self.mean,
            "lower": self.lower,
            "upper": self.upper,
            **self._seen.columns(),
        }
        title = f"Calibration for {name_of(self.functional)} by {self.feature}: {p_is(self.pvalue)}"
        notes = [
            f"mean_V > 0 means too high. Approximate {percent(self.confidence)} pointwise limits.",
            *[ABOUT_THE_RATIO] * self._seen.relative,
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

    def plot_observed(self, ax: "Axes | None" = None, outcome: str = "outcome") -> "Axes":
        """Draw what was observed, with its limits, beside what was predicted."""
        seen, title = self._seen, f"Observed and predicted by {self.feature}"
        estimates = (seen.observed, seen.lower, seen.upper)
        weighted = "rows" if self._rows.weights is None else "weight"
        labels = (self.feature, outcome, weighted, title)
        return draw_observed(ax, self._names, self.weight_shares, seen.predicted, estimates, labels)

    @cached_property
    def _seen(self) -> Observed:
        rows = self._rows
        return observed_in(self.functional, rows, rows["z"], self._cells, self.confidence)

    @property
    def _names(self) -> list[str]:
        return [*map(_named, self.labels)]


def _named(label: Any) -> str:
    if isinstance(label, tuple):
        return ", ".join(map(_named, label))
    return "(missing)" if label is None else str(label)


def calibration_by(
    y: ArrayLike,
    z: ArrayLike,
    functional: LossLike,
    feature: Any,
    *,
    bins: BinsLike = 10,
    weights: ArrayLike | None = None,
    dependence: Dependence | None = None,
    outcomes: OutcomesLike | None = None,
    confidence: float = 0.95,
    rng: Seed = None,
) -> CalibrationByFeature:
    """The mean of V(z, y) along a feature, and a test of E[V | feature] = 0.

    Numbers and times are cut into ranges, and the test of one such feature does not depend on
    them. Any other is categorical. Missing values are a group of their own.

    Args:
        y: The outcomes.
        z: The predictions, made without these outcomes.
        functional: A name such as "quantile:0.9", a function V(z, y), or a loss.
        feature: One column, or a table of several, whose combinations are then the groups.
        bins: About so many ranges of equal size, or the values at which a new range starts. For
            several features, a mapping from their names may give each its own.
        weights: Case weights, or the exposures of rates.
        dependence: `Serial(...)` or `Clustered(...)`. Without it, rows are independent.
        outcomes: The values that y can take, as for `calibration_test`.
        confidence: Of each group's limits.
        rng: A seed for the draws of the null law, which are otherwise the same each time.

    Returns:
        The p-value, and for each group its mean of V and what was observed and predicted.

    >>> calibration_by([1, 3, 2, 1], [2, 2, 3, 3], "mean", [20, 24, 25, 60], bins=[25]).ratio
    array([1. , 0.5])
    >>> calibration_by([1, 3, 2, 2], [2, 2, 3, 3], "mean", ["a", "a", None, None]).mean
    array([0., 1.])
    """
    functional = functional_of(functional)
    rows = check_rows(
        y, {"z": z}, untouched={"feature": feature}, weights=weights, dependence=dependence
    ).declaring(outcomes)
    check_functional(functional, rows, "z")
    features = features_in(rows.others["feature"], y, "feature")
    return calibration_by_of(
        functional, rows, rows["z"], features, bins=bins, confidence=confidence, rng=rng
    )


def calibration_by_of(
    functional: IdentificationFunction,
    rows: Rows,
    z: Array,
    features: Mapping[str, Any],
    *,
    bins: BinsLike = 10,
    confidence: float = 0.95,
    rng: Seed = None,
) -> CalibrationByFeature:
    """The result for checked predictions. `features` maps names to columns."""
    confidence = as_number("confidence", confidence, 0, 1)
    groups = Groups.of(kept_columns(features, rows), bins)
    order = groups.cells.order
    evidence = Evidence.of(
        functional, rows.y, z, rows.weights, slack=rows.tie_slack(z), outcomes=rows.outcomes
    ).in_order(order)
    cells, contrasts = _tested(groups)
    totals = Totals.of(evidence, cells)
    spread = group_spread(evidence, z, cells, totals)
    dependent = Dependent.of(rows, evidence, cells)
    found = scan(totals, spread, contrasts, dependent=dependent, rng=rng)
    return CalibrationByFeature(
        functional,
        listed(features),
        groups.labels,
        groups.positions,
        groups.cells.sizes,
        *GroupMeans.of(evidence, groups.cells, rows, confidence)[:-1],
        found.statistic,
        found.pvalue,
        blind_directions(found.blind),
        confidence,
        assumptions_of(rows, dependent, evidence.assumption, OUT_OF_SAMPLE),
        attrs.evolve(rows, columns={"z": z}).detached(),
        groups.cells,
    )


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
