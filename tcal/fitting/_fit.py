"""Minimise the mean of any consistent loss over any model."""

import warnings
from collections.abc import Sequence
from numbers import Real
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import CodedRows, Coding, Dependence, Rows, code_rows
from tcal._engine import Loss, LossLike, as_loss, as_model, as_optimizer
from tcal._numerics import as_generator
from tcal._results import listed, printable
from tcal.core import (
    Array,
    DivergenceWarning,
    InputError,
    Model,
    ModelLike,
    Optimizer,
    OptimizerLike,
    Penalty,
    Seed,
    Solution,
)
from tcal.fitting._deployed import takes_sparse
from tcal.fitting._divergence import diverging_levels
from tcal.fitting._penalties import (
    check_penalty,
    penalised_parameters,
    weights_for,
    with_exact_zeros,
)
from tcal.fitting._posed import pose
from tcal.fitting._referee import refereed
from tcal.fitting._result import Fit
from tcal.fitting._risk import Risk
from tcal.fitting._setup import BoundsLike, as_given, set_up
from tcal.fitting._solve import is_own, judged, minimize_automatically, minimize_with


def fit(
    model: ModelLike,
    X: Any,
    y: ArrayLike,
    loss: LossLike,
    optimizer: OptimizerLike = "auto",
    *,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    penalty: Penalty | None = None,
    dependence: Dependence | None = None,
    start: ArrayLike | None = None,
    bounds: BoundsLike | None = None,
    tolerance: float = 0.0,
    rng: Seed = None,
    small_sample: bool = True,
) -> Fit:
    """The parameters β that minimise the weighted mean of L(m(x; β), y), plus any `penalty`.

    Args:
        model: A model, or a name such as "linear".
        X: An array, a SciPy sparse matrix or a table, whose text and categorical columns become
            dummies.
        y: The outcomes.
        loss: A name such as "poisson", a `Loss`, or a functional for its default loss.
        optimizer: An optimizer or its name. "auto" takes the first built-in one that suits.
        weights: Case weights.
        offset: One number a row, which joins the linear predictor.
        penalty: A `Penalty`: ridge, lasso or elastic net.
        dependence: `Serial(...)` or `Clustered(...)`. It affects only standard errors and tests.
        start: Starting parameters, in place of the model's own.
        bounds: A tuple (lower, upper), a list with one pair (low, high) a parameter, or a mapping
            from names to pairs.
        tolerance: Any β whose mean loss is this close to the infimum will do.
        rng: A seed for sampling rows and for the global search. Results repeat by default.
        small_sample: Whether errors are corrected for leverage. False gives the plain ones of HC0,
            Newey–West or G/(G − 1).

    Returns:
        The `.params` with their `.status` and standard errors. It can `.predict(X)`.

    >>> line = fit("linear", [0, 1, 2, 3], [1, 3, 5, 7], "huber:1")
    >>> line.params.round(9), line.status
    (array([1., 2.]), 'optimal')
    """
    model, spec, loss = as_model(model), loss, as_loss(loss)
    coded = code_rows(
        model,
        X,
        y,
        weights=weights,
        dependence=dependence,
        offset=offset,
        sparse=takes_sparse(model),
    )
    return fit_rows(
        model,
        coded.rows,
        loss,
        optimizer=optimizer,
        start=start,
        bounds=bounds,
        tolerance=tolerance,
        rng=rng,
        small_sample=small_sample,
        penalty=penalty,
        coded=coded,
        loss_name=spec if isinstance(spec, str) else None,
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
    penalty: Penalty | None = None,
    coded: CodedRows | None = None,
    loss_name: str | None = None,
) -> Fit:
    """`fit` for checked rows, with the columns "X" and perhaps "offset".

    `coded` tells how X came from a table. Without it, `columns` may name those of X.
    """
    X, penalty = rows["X"], check_penalty(penalty)
    if coded is None:
        named = None if columns is None else tuple(columns)
        coded = CodedRows(rows, Coding(named, named, X.shape[1:]))
    chosen = None if isinstance(optimizer, str) and optimizer == "auto" else as_optimizer(optimizer)
    tolerance, generator = check_tolerance(tolerance), as_generator(rng)
    risk, first, box, names = set_up(
        model, rows, loss, start, bounds, coded.coding.columns, penalty
    )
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
    elif getattr(chosen, "standard_units", False) or (given := as_given(model, X, box)) is None:
        solution = minimize_with(chosen, problem)
    else:
        given = attrs.evolve(given, offset=predictor.offset)
        weights = None
        if penalty is not None:
            weights = weights_for(penalty, penalised_parameters(model, names), given)
        plain = Risk(given, risk.terms, risk.shares, weights)
        plain_problem = pose(plain, first, tolerance, generator)
        solution = minimize_with(chosen, plain_problem)
        params, solution = solution.params, attrs.evolve(solution, params=to_theta(solution.params))
    if penalty is not None:
        params = None
        solution = attrs.evolve(solution, params=with_exact_zeros(risk, solution.params))
    if chosen is not None and len(problem.start) and not is_own(chosen):
        solution = refereed(risk, solution, problem)
    solution = judged(risk, solution, origin, tolerance)
    if params is None:
        params = (predictor.to_params @ solution.params).clip(*box)
    if solution.status == "diverging":
        solution = _warn_of_levels(
            diverging_levels(risk, solution.params, origin, coded.terms), solution
        )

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
            columns={"x": X.flatten()} if X.shape[1:] in ((), (1,)) else {},
        ),
        coding=coded.coding,
        loss_name=loss_name,
        penalty=penalty,
        small_sample=small_sample,
    )


def check_tolerance(tolerance: object) -> float:
    if not isinstance(tolerance, Real) or not 0 <= float(tolerance) < np.inf:
        raise InputError(f"tolerance must be a finite number of at least 0, but is {tolerance!r}.")
    return float(tolerance)


def _warn_of_levels(levels: list[str], solution: Solution) -> Solution:
    if not levels:
        return solution
    message = (
        f"The fit diverges for {listed(levels)}: all outcomes there lie at one end of the link's "
        "range, as where a level has no events. Predictions are near their limit, but the "
        "parameters mean nothing. Merge such levels with others, or pass a penalty."
    )
    warnings.warn(printable(message), DivergenceWarning, stacklevel=4)
    return attrs.evolve(solution, message=message)


def _name(optimizer: Optimizer | None) -> str:
    return "none" if optimizer is None else type(optimizer).__name__
