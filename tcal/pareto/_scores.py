"""The two factors of a row's score V(m, y)·∇m, in units that are safe to square and sum."""

import attrs
import numpy as np

from tcal._engine import BoundV, bind, jacobian
from tcal.core import (
    EPSILON,
    REAL_LINE,
    Array,
    HasJacobian,
    InputError,
    Interval,
    Pieces,
    domain_of,
    is_zero,
)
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
        scaled = np.asfortranarray(raw[:, free])
        sizes = np.abs(scaled).max(axis=0)
        sizes[sizes == 0] = 1
        scaled /= sizes
        shares = np.full(len(X), 1 / len(X)) if weights is None else weights / weights.sum()
        _, found, axes = np.linalg.svd(np.linalg.qr(scaled * np.sqrt(shares)[:, None], mode="r"))
        spread = np.pad(found, (0, len(axes) - len(found)))
        least = _FLAT if isinstance(study.model, HasJacobian) else _FLAT_BY_DIFFERENCES
        kept = spread > least * spread.max(initial=0)
        whitening = axes.T / np.where(kept, spread, 1)
        frame = np.zeros((len(params), len(axes)))
        frame[free] = whitening / sizes[:, None]
        values = whitening[:, kept].T @ scaled.T
        return cls(values, frame[:, kept], frame[:, ~kept], bool(values.any(axis=0).all()))


def identify_across(
    study: Study, bound: BoundV, z: Array, tolerance: float
) -> tuple[Array, Array | None]:
    """V at the middle of any jump within `tolerance` of z, and the jumps, or None for none."""
    if (slope := bound.linear_slope) is not None:
        values = bound.at(z)
        rounding = slope * tolerance
        values[(values <= rounding) & (values >= -rounding)] = 0
        return values, None
    if bound.pieces is not None and _turns_at_anchor_only(bound.pieces):
        distances = z - bound.anchor
        if np.abs(distances, out=distances).min() > 2 * tolerance:
            return bound.at(z), None
    domain = domain_of(study.functional)
    below = bound.at(_moved(z, -tolerance, domain))
    above = bound.at(_moved(z, tolerance, domain), right=True)
    jumps = above - below
    if not jumps.max() > 1e-7 * max(below.max(), -below.min()):
        return np.minimum(np.maximum(below, 0, out=jumps), above, out=jumps), None
    return below + jumps / 2, jumps


def _turns_at_anchor_only(bound: Pieces) -> bool:
    """Whether V can neither jump nor cross zero anywhere else."""
    return all(knot is bound.anchor for knot in bound.knots) and (
        bound.is_step or all(map(is_zero, bound.values))
    )


def _moved(z: Array, step: float, domain: Interval) -> Array:
    moved = z + step
    return moved if domain is REAL_LINE else np.clip(moved, domain.lower, domain.upper, out=moved)


def fewest_rows(study: Study) -> int:
    """Rows enough for a sum of V to be near normal: more for skewed V and uneven weights."""
    rows = study.rows
    values, _ = identify_across(study, bind(study.functional, rows.y), np.array([study.level]), 0)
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
