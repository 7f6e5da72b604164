"""The two factors of a row's score V(m, y)·∇m, in units that are safe to square and sum."""

import attrs
import numpy as np

from tcal._engine import BoundV, jacobian
from tcal._inference import whitened
from tcal.core import EPSILON, Array, HasJacobian, InputError, declares_design, has
from tcal.pareto._study import Study

TIE = 32 * EPSILON
"""Predictions this close, relative to the largest, differ by rounding only."""
SAFE_SIZES = (1e-30, 1e30)
"""Values of V between these can be squared and summed as they are."""
_FEWEST_ROWS = 20
_ROWS_PER_SQUARED_SKEW = 8
_FLAT = 1e-12
_FLAT_BY_DIFFERENCES = 1e-7


@attrs.frozen(eq=False)
class Slopes:
    """∇m in coordinates that make it orthonormal: `values` is (∇m @ basis)ᵀ.

    The columns of `flat` are the directions in which the predictions do not move.
    """

    values: Array
    basis: Array
    flat: Array
    moves_all_rows: bool

    @classmethod
    def of(cls, study: Study, params: Array, X: Array, weights: Array | None) -> "Slopes":
        raw = jacobian(study.model, params, X, study.bounds)
        if not np.isfinite(raw).all():
            raise InputError(
                f"The model has no finite derivative at the parameters {params.tolist()}. "
                "Choose others, or give the model bounds that keep it smooth."
            )
        free = study.bounds[0] < study.bounds[1]
        shares = 1 / len(X) if weights is None else weights / weights.sum()
        noise = _FLAT if has(study.model, HasJacobian) else _FLAT_BY_DIFFERENCES
        found = whitened(np.ascontiguousarray(raw.T[free]), shares, noise)
        basis, flat = (np.eye(len(params))[:, free] @ e for e in (found.transform, found.flat))
        values = found.basis / np.sqrt(shares)
        return cls(values, basis, flat, bool(values.any(axis=0).all()))

    @classmethod
    def if_constant(cls, study: Study) -> "Slopes | None":
        """Those of all parameters at once, for a linear model."""
        if declares_design(study.model) and study.model.inverse_link is None:
            return cls.of(study, np.zeros(study.size), study.X, study.rows.weights)
        return None


def values_and_jumps(
    study: Study, bound: BoundV, z: Array, tolerance: float
) -> tuple[Array, Array | None]:
    """V at the middle of any jump within `tolerance` of z, and the jumps, or None for none."""
    if study.jumps:
        left, right = bound.limits(z, tolerance)
        return rescaled(left, None) if right is left else rescaled((left + right) / 2, right - left)
    # The test has no unit, so the rounding errors of a perfect forecast would count as evidence.
    values, distances = bound.at(z), z - bound.anchor
    if len(near := np.flatnonzero(np.abs(distances, out=distances) <= tolerance)):
        ends = (bound.take(near).at(bound.inside(z[near] + e)) for e in (-tolerance, tolerance))
        values = values.copy()
        values[near] = np.clip(0, *ends)
    return rescaled(values, None)


def fewest_rows(study: Study) -> int:
    """Rows enough for a sum of V to be near normal: more for skewed V and uneven weights."""
    rows = study.rows
    values, _ = values_and_jumps(study, study.bound, np.full(len(rows), study.level), 0)
    values, _ = rescaled(values - rows.mean(values), None)
    variance = rows.mean(values * values)
    skew = rows.mean(values * values * values) / variance**1.5 if variance > 0 else 0.0
    uneven = 1 if rows.weights is None else rows.mean(rows.weights) * len(rows) / rows.total_weight
    wanted = (_FEWEST_ROWS + _ROWS_PER_SQUARED_SKEW * skew**2) * uneven
    # A few outliers can make the skew as large as √n, which must not merge all windows.
    return int(min(wanted, max(len(rows) / 6, _FEWEST_ROWS)))


def rescaled(values: Array, jumps: Array | None) -> tuple[Array, Array | None]:
    """V in units that keep its squares in range."""
    size = max(values.max(), -values.min(), 0 if jumps is None else jumps.max())
    if not np.isfinite(size):
        raise InputError("The functional's V overflows at these predictions. Rescale the outcomes.")
    if size == 0 or SAFE_SIZES[0] < size < SAFE_SIZES[1]:
        return values, jumps
    return values / size, None if jumps is None else jumps / size
