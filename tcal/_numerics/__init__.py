"""Array work that knows nothing of functionals: sorting, roots, quadrature, linear algebra."""

from tcal._numerics._arrays import (
    CACHE_ROWS,
    SQUARABLE,
    Scalar,
    bulk_range,
    chunk_sum,
    chunks,
    ends_of_ties,
    lone_dot,
    nearest_to_zero,
    pair_in_chunks,
    ranges,
    ratio,
    sort_with_order,
    spread_sample,
    starts_from_ends,
    times,
    typical,
    unsorted,
)
from tcal._numerics._bins import Bins, Sketch
from tcal._numerics._bisection import bisect, converge, row_roots
from tcal._numerics._blocks import ROUNDING, Blocks
from tcal._numerics._designs import (
    DenseDesign,
    Product,
    SparseColumns,
    SparseDesign,
    quadratic_forms,
    unseen_by,
)
from tcal._numerics._differences import differences, has_jump
from tcal._numerics._linear import gram, null_space, symmetric_root
from tcal._numerics._pooling import isotonic_mean
from tcal._numerics._quadrature import (
    Integrand,
    integrate,
    require_density,
    turning_points,
    weighted,
)
from tcal._numerics._random import as_generator
from tcal._numerics._symmetric import Factorised, factorise

__all__ = [
    "CACHE_ROWS",
    "ROUNDING",
    "SQUARABLE",
    "Bins",
    "Blocks",
    "DenseDesign",
    "Factorised",
    "Integrand",
    "Product",
    "Scalar",
    "Sketch",
    "SparseColumns",
    "SparseDesign",
    "as_generator",
    "bisect",
    "bulk_range",
    "chunk_sum",
    "chunks",
    "converge",
    "differences",
    "ends_of_ties",
    "factorise",
    "gram",
    "has_jump",
    "integrate",
    "isotonic_mean",
    "lone_dot",
    "nearest_to_zero",
    "null_space",
    "pair_in_chunks",
    "quadratic_forms",
    "ranges",
    "ratio",
    "require_density",
    "row_roots",
    "sort_with_order",
    "spread_sample",
    "starts_from_ends",
    "symmetric_root",
    "times",
    "turning_points",
    "typical",
    "unseen_by",
    "unsorted",
    "weighted",
]
