"""Sums of scores w·V: their variance under a dependence, and the laws of their statistics."""

from tcal._inference._cells import (
    CELLS,
    Cells,
    edges_of_ties,
    even_edges,
    merged_edges,
    ordered_contrasts,
)
from tcal._inference._covariance import RowDependence
from tcal._inference._dependence import dependence_of
from tcal._inference._evidence import GLANCE, Evidence
from tcal._inference._maxima import maxima, maximum_pvalue, variances_of
from tcal._inference._mean import (
    NO_FREEDOM,
    OUT_OF_SAMPLE,
    SampleMean,
    critical_value,
    finite_losses,
    jackknife_weights,
    out_of_sample,
)
from tcal._inference._skew import Powers, reach, unit_skew_size

__all__ = [
    "CELLS",
    "GLANCE",
    "NO_FREEDOM",
    "OUT_OF_SAMPLE",
    "Cells",
    "Evidence",
    "Powers",
    "RowDependence",
    "SampleMean",
    "critical_value",
    "dependence_of",
    "edges_of_ties",
    "even_edges",
    "finite_losses",
    "jackknife_weights",
    "maxima",
    "maximum_pvalue",
    "merged_edges",
    "ordered_contrasts",
    "out_of_sample",
    "reach",
    "unit_skew_size",
    "variances_of",
]
