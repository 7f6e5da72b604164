"""A small programme solved exactly by HiGHS, with the lowest of several minimisers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcal import Array
from tcal_builtin.programme import WIDE, Programme, Vertex

_HIGHS = {
    "presolve": False,
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
}


def pivot(programme: Programme, start: Array) -> Vertex | None:
    """HiGHS has absolute tolerances, so solve for the change from `start` in the residuals' units,
    and again from the answer if a gap remains."""
    vertex = None
    for _ in range(4):
        if (better := _highs(programme, start)) is None:
            break
        vertex, start = better, better.params
        distances = np.abs(programme.residuals(start))
        allowed = 1e-12 * np.minimum(distances, np.median(distances)) + programme.rounding(start)
        if programme.gap(vertex) <= programme.jumps @ allowed:
            break
    return vertex


def _highs(programme: Programme, start: Array) -> Vertex | None:
    """The dual programme has one constraint a parameter, whose multipliers are the solution."""
    from scipy.optimize import linprog

    residuals, size = programme.residuals(start), programme.size
    unit = _middle(np.abs(residuals), programme.rounding(start)) or size
    # HiGHS takes 1e20 for infinity.
    mass = max(_middle(programme.jumps, 0.0), 1e-18 * programme.jumps.max()) or 1.0
    lower, upper = ((end - start) * size / unit for end in programme.bounds)
    limits = np.append(-lower, upper)
    held = np.flatnonzero(finite := np.isfinite(limits))
    X = programme.X
    if len(held):
        X = X.with_axes(held % len(start), np.where(held < len(start), -size, size))
    matrix = X.matrix().T / size
    costs = np.append(np.clip(-residuals / unit, -1e15, 1e15), limits[finite])
    lows = np.append(programme.lows / mass, np.zeros(finite.sum()))
    caps = np.append(programme.jumps / mass, np.full(finite.sum(), np.inf))
    result = linprog(
        costs,
        A_eq=matrix,
        b_eq=-programme.tilt / (size * mass),
        bounds=np.column_stack([lows, lows + caps]),  # type: ignore[call-overload]
        method="highs-ds",
        options=_HIGHS,
    )
    if result.status != 0:
        return None
    change, margin = result.eqlin.marginals, 1e-9 * np.minimum(caps, 1)
    empty, full = result.x <= lows + margin, result.x >= lows + caps - margin
    if (~empty & ~full).sum() < len(start):
        change = _lowest(matrix, costs, empty, full, change)
    duals = np.fmin(np.fmax((result.x - lows) / caps, 0), 1)[: len(programme)]
    params = start + change * (unit / size)
    for end, reached in zip(
        programme.bounds, (change <= lower + 1e-12, change >= upper - 1e-12), strict=True
    ):
        params = np.where(reached, end, params)
    return Vertex(params, duals)


def _lowest(
    matrix: Any, costs: Array, empty: NDArray[np.bool_], full: NDArray[np.bool_], known: Array
) -> Array:
    """The optimal point with the lowest predictions, so that row order decides nothing."""
    from scipy import sparse
    from scipy.optimize import linprog

    rows, order = sparse.csr_array(matrix.T), 0.03 ** np.sqrt(np.arange(len(known)))
    reach = np.inf
    if len(known) >= WIDE:
        # Each level of a factor must count. One that lacks the row which stops its fall must pass
        # that row, so that it is added, and not leave all the others without an answer.
        order, reach = order + rows.sum(axis=0), 8 * float(np.abs(costs).max())
    result = linprog(
        order,
        A_ub=sparse.vstack([rows[np.flatnonzero(~full)], -rows[np.flatnonzero(~empty)]]),
        b_ub=np.append(costs[~full], -costs[~empty]),
        bounds=np.add.outer(known, [-reach, reach]),
        method="highs-ds",
        options=_HIGHS,  # type: ignore[call-overload]
    )
    return np.asarray(result.x) if result.status == 0 else known


def _middle(values: Array, above: float) -> float:
    values = np.sort(values[values > above])
    return float(values[len(values) // 2]) if len(values) else 0.0
