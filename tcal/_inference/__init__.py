"""Sums of scores w·V: their variance under a dependence, and the laws of their statistics."""

from tcal._inference._cells import (
    CELLS,
    Cells,
    around_ties,
    cell_count,
    edges_of_ties,
    even_edges,
    merged_edges,
)
from tcal._inference._coefficients import Linearised, coefficients_of, plain_coefficients
from tcal._inference._contrasts import Contrasts
from tcal._inference._covariance import RowDependence, sum_by
from tcal._inference._dependence import dependence_of
from tcal._inference._evidence import Evidence
from tcal._inference._intervals import (
    OUT_OF_SAMPLE,
    Estimates,
    by_side,
    critical_value,
    finite_losses,
    out_of_sample,
    reach,
)
from tcal._inference._joint import Dependent, Fitted, assumptions_of
from tcal._inference._maxima import drawn_pvalue, maxima, maximum_pvalue, normal_draws, variances_of
from tcal._inference._means import ONE_UNIT, Averaging, means_of
from tcal._inference._normal_scores import from_student
from tcal._inference._pooled import Pooled, pool
from tcal._inference._projection import Projection, SparseGradient, projection_of
from tcal._inference._quadratic import quadratic_test
from tcal._inference._residuals import PooledSkew
from tcal._inference._scan import Scan, scan
from tcal._inference._slopes import meets_all, slopes_of_mean, tie_slack, whitened
from tcal._inference._spread import cell_spread, group_levels, group_spread, moments_of, row_spread
from tcal._inference._subsets import Subsets
from tcal._inference._totals import Totals
from tcal._inference._working import Moments, Spread

__all__ = [
    "CELLS",
    "ONE_UNIT",
    "OUT_OF_SAMPLE",
    "Averaging",
    "Cells",
    "Contrasts",
    "Dependent",
    "Estimates",
    "Evidence",
    "Fitted",
    "Linearised",
    "Moments",
    "Pooled",
    "PooledSkew",
    "Projection",
    "RowDependence",
    "Scan",
    "SparseGradient",
    "Spread",
    "Subsets",
    "Totals",
    "around_ties",
    "assumptions_of",
    "by_side",
    "cell_count",
    "cell_spread",
    "coefficients_of",
    "critical_value",
    "dependence_of",
    "drawn_pvalue",
    "edges_of_ties",
    "even_edges",
    "finite_losses",
    "from_student",
    "group_levels",
    "group_spread",
    "maxima",
    "maximum_pvalue",
    "means_of",
    "meets_all",
    "merged_edges",
    "moments_of",
    "normal_draws",
    "out_of_sample",
    "plain_coefficients",
    "pool",
    "projection_of",
    "quadratic_test",
    "reach",
    "row_spread",
    "scan",
    "slopes_of_mean",
    "sum_by",
    "tie_slack",
    "variances_of",
    "whitened",
]
