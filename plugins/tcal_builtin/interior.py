"""Mehrotra's interior-point method for a programme with many parameters.

The programme minimises tilt·θ + Σ jumpᵢ·max(rᵢ, 0) with r = Xθ − knots. Its dual has 0 ≤ a ≤ jump
and Xᵀa = −tilt. With r = above − below, the optimum has a·below = (jump − a)·above = 0, and each
step aims at an ever smaller common value for these products. A step costs one XᵀQX, however many
parameters change places, where the simplex method takes a pivot for each.
"""

import numpy as np

from tcal import Array, Design, factorise

_MOST_STEPS = 80
_PRECISION = 1e-7
"""The products that are left, as a share of a typical first one. HiGHS does the rest."""
_FINAL_PRECISION = 1e-14
"""So that what a lasso removes is within rounding of zero."""
_TO_EDGE = 0.9995
_RUNAWAY = 1e12
_FLOOR = 1e-13
"""Keeps a direction that no row bears on from making the matrix singular."""


def interior_point(
    X: Design,
    knots: Array,
    jumps: Array,
    tilt: Array,
    start: Array,
    shares: Array,
    ridge: Array | None = None,
) -> tuple[Array, Array] | None:
    """Nearly optimal parameters and each row's share of its jump, from guesses at both.

    None if the programme has no minimum. A `ridge` adds Σ ridge·θ². The minimum is then no vertex,
    so the method runs on to the last digits.
    """
    params, residuals = start, X.times(start) - knots
    taken = jumps * shares
    left = jumps - taken
    margin = float(np.abs(residuals) @ jumps / jumps.sum()) or 1.0
    above, below = residuals.clip(min=0) + margin / 4, (-residuals).clip(min=0) + margin / 4
    first = float(np.median(jumps) * (np.median(np.abs(residuals)) or margin))
    unmet, precision = 1.0, _PRECISION if ridge is None else _FINAL_PRECISION
    bends = np.zeros(len(start)) if ridge is None else 2 * ridge
    for _ in range(_MOST_STEPS):
        mean = float(taken @ below + left @ above) / (2 * len(knots))
        if not mean < _RUNAWAY * first:
            return None
        if mean < precision * first and unmet < precision:
            return params, taken / jumps
        low_rate, high_rate = below / taken, above / left
        weights = 1 / (low_rate + high_rate)
        if not np.isfinite((matrix := X.gram(weights)).trace()):
            return None
        matrix[np.diag_indices(len(matrix))] *= 1 + _FLOOR
        matrix[np.diag_indices(len(matrix))] += bends
        solve, pull = factorise(matrix, 0).solve, -tilt - bends * params

        # The prediction aims at products of zero, and shows how far they can fall.
        residuals = above - below
        change = solve(pull - X.sums(taken + weights * residuals))
        d_taken = weights * (X.times(change) + residuals)
        d_below, d_above = -below - low_rate * d_taken, high_rate * d_taken - above
        primal = _longest(d_taken / taken, -d_taken / left)
        dual = _longest(d_below / below, d_above / above)
        reached = (taken + primal * d_taken) @ (below + dual * d_below)
        reached += (left - primal * d_taken) @ (above + dual * d_above)
        aim = mean * (reached / (2 * len(knots)) / mean) ** 3

        low_aim, high_aim = (aim - d_taken * d_below) / taken, (aim + d_taken * d_above) / left
        residuals += low_aim - high_aim
        change = solve(pull - X.sums(taken + weights * residuals))
        d_taken = weights * (X.times(change) + residuals)
        d_below = low_aim - below - low_rate * d_taken
        d_above = high_aim - above + high_rate * d_taken
        primal = _TO_EDGE * _longest(d_taken / taken, -d_taken / left)
        dual = _TO_EDGE * _longest(d_below / below, d_above / above)
        if ridge is not None:
            primal = dual = min(primal, dual)
        taken, left = taken + primal * d_taken, left - primal * d_taken
        params, below, above = (
            params + dual * change,
            below + dual * d_below,
            above + dual * d_above,
        )
        unmet *= 1 - primal
    return (params, taken / jumps) if ridge is None and unmet < precision else None


def _longest(*rates: Array) -> float:
    """The step, up to one, after which something that changes at these relative rates is zero."""
    return 1 / max(1.0, *(-float(each.min()) for each in rates))
