"""Sums of scores w·V: their variance under a dependence, and the laws of their statistics."""

from tcal._inference._cells import (
    CELLS,
    Cells,
    edges_of_ties,
    even_edges,
    merged_edges,
    ordered_contrasts,
)
from tcal._inference._coefficients import Linearised, coefficients_of, plain_coefficients
from tcal._inference._covariance import RowDependence
from tcal._inference._dependence import dependence_of
from tcal._inference._evidence import GLANCE, Evidence
from tcal._inference._intervals import (
    OUT_OF_SAMPLE,
    Estimates,
    by_side,
    critical_value,
    finite_losses,
    out_of_sample,
    reach,
)
from tcal._inference._maxima import maxima, maximum_pvalue, variances_of
from tcal._inference._means import ONE_UNIT, means_of
from tcal._inference._residuals import PooledSkew
from tcal._inference._skew import Powers, unit_skew_size
from tcal._inference._slopes import slopes_of_mean, tie_slack, whitened

__all__ = [
    "CELLS",
    "GLANCE",
    "ONE_UNIT",
    "OUT_OF_SAMPLE",
    "Cells",
    "Estimates",
    "Evidence",
    "Linearised",
    "PooledSkew",
    "Powers",
    "RowDependence",
    "by_side",
    "coefficients_of",
    "critical_value",
    "dependence_of",
    "edges_of_ties",
    "even_edges",
    "finite_losses",
    "maxima",
    "maximum_pvalue",
    "means_of",
    "merged_edges",
    "ordered_contrasts",
    "out_of_sample",
    "plain_coefficients",
    "reach",
    "slopes_of_mean",
    "tie_slack",
    "unit_skew_size",
    "variances_of",
    "whitened",
]
