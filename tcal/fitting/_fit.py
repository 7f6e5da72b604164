"""Minimise the mean of any consistent loss over any model."""

from collections.abc import Sequence
from numbers import Real

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Dependence, Rows, check_rows, column_names
from tcal._engine import Loss, LossLike, as_loss, as_model, as_optimizer
from tcal._numerics import as_generator
from tcal.core import Array, InputError, Model, ModelLike, Optimizer, OptimizerLike, Seed, Solution
from tcal.fitting._posed import pose
from tcal.fitting._predictor import as_given
from tcal.fitting._referee import refereed
from tcal.fitting._result import Fit
from tcal.fitting._risk import Risk
from tcal.fitting._setup import BoundsLike, design_of, set_up
from tcal.fitting._solve import is_own, judged, minimize_automatically, minimize_with


def fit(
    model: ModelLike,
    X: ArrayLike,
    y: ArrayLike,
    loss: LossLike,
    optimizer: OptimizerLike = "auto",
    *,
    weights: ArrayLike | None = None,
    dependence: Dependence | None = None,
    start: ArrayLike | None = None,
    bounds: BoundsLike | None = None,
    tolerance: float = 0.0,
    rng: Seed = None,
    small_sample: bool = True,
) -> Fit:
    """The parameters β that minimise the weighted mean of L(m(x; β), y).

    `bounds` is a tuple (lower, upper), a list with one pair (low, high) a parameter, or a mapping
    from names to pairs. With a `tolerance`, any β whose mean loss is that close to the infimum
    will do. `dependence` affects only standard errors and tests. The errors are corrected for
    leverage; `small_sample=False` gives the plain ones of HC0, Newey–West or G/(G − 1).

    >>> line = fit("linear", [0, 1, 2, 3], [1, 3, 5, 7], "huber:1")
    >>> line.params.round(9), line.status
    (array([1., 2.]), 'optimal')
    """
    model, loss = as_model(model), as_loss(loss)
    rows = check_rows(y, matrices={"X": X}, weights=weights, dependence=dependence)
    return fit_rows(
        model,
        rows,
        loss,
        optimizer=optimizer,
        start=start,
        bounds=bounds,
        tolerance=tolerance,
        rng=rng,
        small_sample=small_sample,
        columns=column_names(X, y),
    )


def fit_rows(
    model: Model,
    rows: Rows,
    loss: Loss,
    *,
    optimizer: OptimizerLike = "auto",
    start: ArrayLike | None = None,
    bounds: BoundsLike | None = None,
    tolerance: float = 0.0,
    rng: Seed = None,
    columns: Sequence[str] | None = None,
    small_sample: bool = True,
) -> Fit:
    """`fit` for checked rows, whose matrix is named "X"."""
    chosen = None if isinstance(optimizer, str) and optimizer == "auto" else as_optimizer(optimizer)
    tolerance, generator = check_tolerance(tolerance), as_generator(rng)
    risk, first, box, names = set_up(model, rows, loss, start, bounds, columns)
    predictor = risk.predictor

    def to_theta(params: Array) -> Array:
        return (predictor.from_params @ params).clip(*predictor.bounds)

    origin = to_theta(first)
    problem = pose(risk, origin, tolerance, generator)
    params: Array | None = None
    if not len(problem.start):
        solution = Solution(problem.start, "optimal", 0.0, "No parameter moves a prediction.")
    elif chosen is None:
        chosen, solution = minimize_automatically(problem)
    elif (
        getattr(chosen, "standard_units", False)
        or (design := design_of(model, rows["X"], box)) is None
    ):
        solution = minimize_with(chosen, problem)
    else:
        plain = as_given(design, predictor.link, box)
        plain_problem = pose(Risk(plain, risk.terms, risk.shares), first, tolerance, generator)
        solution = minimize_with(chosen, plain_problem)
        params, solution = solution.params, attrs.evolve(solution, params=to_theta(solution.params))
    if chosen is not None and len(problem.start) and not is_own(chosen):
        solution = refereed(risk, solution, problem)
    solution = judged(risk, solution, origin, tolerance)
    if params is None:
        params = (predictor.to_params @ solution.params).clip(*box)

    return Fit(
        params=params,
        names=names,
        objective=risk.objective(solution.params),
        status=solution.status,
        message=solution.message,
        optimizer=_name(chosen),
        model=model,
        loss=loss,
        risk=risk.afresh(),
        solution=solution,
        rows=attrs.evolve(
            rows,
            y=risk.terms.loss.y,
            columns={"x": rows["X"].flatten()} if rows["X"].size == len(rows) else {},
        ),
        columns=None if columns is None else tuple(columns),
        row_shape=rows["X"].shape[1:],
        small_sample=small_sample,
    )


def check_tolerance(tolerance: object) -> float:
    if not isinstance(tolerance, Real) or not 0 <= float(tolerance) < np.inf:
        raise InputError(f"tolerance must be a finite number of at least 0, but is {tolerance!r}.")
    return float(tolerance)


def _name(optimizer: Optimizer | None) -> str:
    return "none" if optimizer is None else type(optimizer).__name__
