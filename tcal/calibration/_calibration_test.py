"""The test of calibration: E[V(z−, Y) | z] ≤ 0 ≤ E[V(z+, Y) | z]."""

import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Dependence, OutcomesLike, Partitions, Rows, check_rows, resolution_for
from tcal._engine import LossLike, SortedRows, bind, check_functional, functional_of
from tcal._inference import (
    OUT_OF_SAMPLE,
    Cells,
    Contrasts,
    Dependent,
    Evidence,
    Fitted,
    Pooled,
    SparseGradient,
    Totals,
    assumptions_of,
    cell_count,
    cell_spread,
    even_edges,
    moments_of,
    projection_of,
    row_spread,
    scan,
    tie_slack,
)
from tcal.calibration._failures import Curve, failing_spans
from tcal.calibration._partitioned_test import partitioned_test
from tcal.calibration._verdict import CalibrationTest, blind_directions
from tcal.core import Array, IdentificationFunction, InputError, PerRow, Seed

_CURVE_POINTS = 512


def calibration_test(
    y: ArrayLike,
    z: ArrayLike,
    functional: LossLike,
    *,
    weights: ArrayLike | None = None,
    dependence: Dependence | None = None,
    outcomes: OutcomesLike | None = None,
    rng: Seed = None,
    resolution: int | None = None,
) -> CalibrationTest:
    """Test that z is the functional of Y given z, for predictions made without these outcomes.

    It allows for any heteroscedasticity, for skew and for discrete outcomes. For a model fitted
    to the same rows, use `Fit.calibration_test()`.

    Args:
        y: The outcomes.
        z: The predictions.
        functional: A name such as "quantile:0.9", a function V(z, y), or a loss.
        weights: Case weights, or the exposures of rates.
        dependence: `Serial(...)` or `Clustered(...)`. Without it, rows are independent.
        outcomes: The values that y can take: "binary", "non-negative", "real" or a pair of
            bounds. Without it, a y with just two values is taken to have no others.
        rng: A seed for the draws of the null law, which are otherwise the same each time.
        resolution: The number of bins for the predictions of a Dask collection.

    Returns:
        The p-value, and the ranges of predictions that fail.

    >>> calibration_test([0] * 80 + [1] * 20, [0] * 100, "median").pvalue
    1.0
    >>> print(*calibration_test([0] * 80 + [1] * 20, [0.5] * 100, "mean").failures)
    predictions of 0.5 are too high by about 0.3 (100 rows)
    """
    functional = functional_of(functional)
    if bins := resolution_for(resolution, y, z, weights, default=_CURVE_POINTS):
        if dependence is not None:
            raise InputError("dependence= needs all rows in memory. Call .compute() on y and z.")
        return partitioned_test(functional, Partitions.of(y, z, weights), outcomes, bins, rng)
    rows = check_rows(y, {"z": z}, weights=weights, dependence=dependence).declaring(outcomes)
    check_functional(functional, rows, "z")
    return calibration_test_of(functional, rows, rows["z"], rng=rng)


def calibration_test_of(
    functional: IdentificationFunction,
    rows: Rows,
    z: Array,
    *,
    jacobian: Array | SparseGradient | None = None,
    density: Array | None = None,
    pooled: Pooled | None = None,
    rng: Seed = None,
) -> CalibrationTest:
    """The test of checked predictions.

    If their parameters were estimated on these rows, pass the `jacobian` ∇m, one row each, and
    the `density` h(m) of the loss's measure (None for a constant one). If the rows are one group
    of several, pass their part of the groups' `pooled` scores.
    """
    ordered = SortedRows.of(rows, z)
    cells = Cells(ordered.order, even_edges(ordered.z, cell_count(len(z))))
    slack: PerRow = rows.tie_slack(ordered.z)
    projection, origin = None, OUT_OF_SAMPLE
    if jacobian is not None:
        bound = bind(functional, ordered.y)
        whole = projection_of(bound, ordered.z, ordered.weights, jacobian, density, cells.order)
        projection = whole.for_cells(cells)
        slack = slack + tie_slack(bound, ordered.z)
        origin = f"{projection.parameters} parameters were estimated on these rows"
    if pooled is not None:
        evidence = pooled.evidence.in_order(cells.order)
    else:
        evidence = Evidence.of(
            functional, ordered.y, ordered.z, ordered.weights, slack=slack, outcomes=rows.outcomes
        )
    tested = evidence if projection is None else whole.settled(evidence)
    totals, fitted = Totals.of(tested, cells), None
    if projection is not None:
        each = row_spread(tested, ordered.z, cells, totals)
        spread, fitted = each.summed(cells), Fitted.of(projection, tested, cells, each)
    elif pooled is not None:
        spread = pooled.spread.take(cells.order).summed(cells)
    else:
        spread = cell_spread(totals, lambda: moments_of(evidence, cells, totals))
    dependent = Dependent.of(rows, tested, cells, projection)
    contrasts = Contrasts.along(totals.rows)
    found = scan(totals, spread, contrasts, fitted=fitted, dependent=dependent, rng=rng)
    curve = _curve(ordered, evidence, cells)
    return CalibrationTest(
        functional,
        found.statistic,
        found.pvalue,
        blind_directions(found.blind),
        assumptions_of(rows, dependent, evidence.assumption, origin),
        evidence.assumption,
        None,
        curve,
        failing_spans(found, cells.edges, curve),
        ordered,
    )


def _curve(ordered: SortedRows, evidence: Evidence, cells: Cells) -> Curve:
    fine = Cells(ordered.order, np.union1d(even_edges(ordered.z, _CURVE_POINTS), cells.edges))
    total = len(ordered.z) if evidence.weights is None else float(evidence.weights.sum())
    left = right = fine.sums(evidence.left) * (evidence.unit / total)
    if evidence.right is not evidence.left:
        right = fine.sums(evidence.right) * (evidence.unit / total)
    return Curve(fine.edges, ordered.z[fine.edges[:-1]], ordered.z[fine.edges[1:] - 1], left, right)
