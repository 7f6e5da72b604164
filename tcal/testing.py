"""Conformance checks for plugin authors: one line a plugin object, in any test runner.

Each takes a spec or an object, and raises an `AssertionError` that says what does not hold.

>>> check_functional(lambda z, y: z - y)
"""

import numpy as np
from numpy.typing import ArrayLike

from tcal._data import (
    as_given,
    as_matrix,
    as_records,
    check_rows,
    first_column,
    has_columns,
    outcome_text,
)
from tcal._engine import (
    Loss,
    LossLike,
    as_loss,
    as_model,
    as_optimizer,
    bind_loss,
    call_unchecked,
    default_loss,
    predictions,
    require_increasing,
)
from tcal._numerics import differences, integrate, turning_points
from tcal.core import (
    Array,
    FunctionalLike,
    HasBounds,
    HasClosedFormLoss,
    HasDesign,
    HasIntegrals,
    HasJacobian,
    HasParameterNames,
    HasPieces,
    HasRightLimit,
    HasRoot,
    HasSlope,
    HasTotalLoss,
    HasValueRange,
    IdentificationFunction,
    InputError,
    Interval,
    Lebesgue,
    Measure,
    Model,
    ModelLike,
    OptimizerLike,
    Problem,
    Solution,
    as_functional,
    domain_of,
    support_of,
    terms_of,
)
from tcal.fitting import fit
from tcal.losses import PointMass, Uniform, evaluate

__all__ = ["check_functional", "check_loss", "check_measure", "check_model", "check_optimizer"]

_OUTCOMES = np.array([-20, -3, -1.25, -0.5, 0, 0.1, 0.5, 0.75, 1, 2, 3.5, 20])
_FURTHER = np.array([1, 0, 2.5, 1, 0.5])


def check_functional(functional: FunctionalLike, y: ArrayLike | None = None) -> None:
    """V is elementwise, increasing and left-continuous, and its capabilities agree with it.

    Continuity is checked at outcomes, knots and whole numbers: elsewhere, floats cannot tell the
    two sides apart.

    Args:
        functional: A name such as "quantile:0.9", or a function V(z, y).
        y: Outcomes to try. Pass them if V admits only some, if its features lie beyond ±20, or if
            it takes several columns and does not declare `outcome_columns`.

    Returns:
        Nothing. A fault raises an `AssertionError` that names it.

    >>> check_functional(lambda z, y: np.tanh(z - y))
    """
    V = as_functional(functional)
    outcomes = _outcomes(y, V, domain_of(V))
    try:
        if has_columns(outcomes):  # their number must suit V before it is probed
            require_increasing(V, outcomes)
        z, paired = (each.ravel() for each in np.meshgrid(_probes(V, outcomes), outcomes))
        values = call_unchecked(V, z, paired)
        _require(not np.isnan(values).any(), "V gives NaN. Pass y, or declare a domain.")
        require_increasing(V, outcomes, z)
    except InputError as error:
        raise AssertionError(str(error)) from None
    some = slice(None, None, 7)
    _agree("V is not elementwise", call_unchecked(V, z[some], paired[some]), values[some], z[some])

    extent = np.ptp(first_column(outcomes)) or 1
    step = 1e-7 * np.maximum(np.abs(z), extent)
    _require_limit("V is not left-continuous", V, values, z, paired, -step)
    if isinstance(V, HasRightLimit):
        declared = call_unchecked(V.right_limit, z, paired)
        _require_limit("right_limit is not V's limit from the right", V, declared, z, paired, step)
    if isinstance(V, HasPieces):
        _agree("pieces disagree with V", V.pieces(as_given(paired)).at(z), values, z)
    if isinstance(V, HasRoot):
        roots = V.root(as_given(outcomes))
        reach = 1e-7 * np.maximum(np.abs(roots), extent)
        below, above = (call_unchecked(V, roots + side * reach, outcomes) for side in (-1, 1))
        _require(not ((below > 0) | (above < 0)).any(), "V does not change sign at root(y).")
    if isinstance(V, HasValueRange):
        low, high = V.value_range(z)
        _require(bool(((low <= values) & (values <= high)).all()), "V leaves its value_range(z).")
    if isinstance(V, HasSlope):
        _check_slope(V, z + 1234.5 * step, paired, step)
    check_measure(default_loss(V).measure)
    if isinstance(V, HasClosedFormLoss):
        own = [term for _, term in terms_of(default_loss(V).measure)]
        for measure in (*own, Lebesgue(), Uniform(0, 1), PointMass(0.5)):
            _check_against_quadrature(Loss(V, measure), z, paired)
    if isinstance(V, HasTotalLoss) and not has_columns(paired):
        for measure in (Lebesgue(), Uniform(0, 1), PointMass(0.5)):
            _check_total(V, Loss(V, measure), z, paired)


def check_measure(measure: Measure) -> None:
    """The density and the atoms are not negative, and declared integrals and support agree.

    Args:
        measure: The measure on thresholds.

    Returns:
        Nothing. A fault raises an `AssertionError` that names it.

    >>> import tcal
    >>> check_measure(tcal.Uniform(0, 1) + tcal.PointMass(2))
    """
    _require(isinstance(measure, Measure), "A measure needs density(eta) and atoms.")
    valid = all(np.isfinite(eta) and 0 < mass < np.inf for eta, mass in measure.atoms)
    _require(valid, "Each atom must be a finite threshold with a positive mass.")
    for _, term in terms_of(measure):
        support, domain = support_of(term), domain_of(term)
        ends = [domain.lower, domain.upper, *((support.lower, support.upper) if support else ())]
        eta = _inside(_around(np.array([*_OUTCOMES, *ends, *_landmarks(domain)])), domain)
        density = term.density(eta)
        _require(np.shape(density) == eta.shape, "The density must work elementwise.")
        _require(bool(np.all(density >= 0)), "The density must not be negative or NaN.")
        outside = density if support is None else density[support.excludes(eta)]
        _require(not outside.any(), "The density is not zero outside the declared support.")
        if isinstance(term, HasIntegrals):
            _check_integrals(term, *(each.ravel() for each in np.meshgrid(eta, eta)))


def check_loss(loss: LossLike, y: ArrayLike | None = None) -> None:
    """Its parts conform, it equals its defining integral, and the functional minimises it.

    Args:
        loss: A name such as "poisson", a `Loss`, or a functional for its default loss.
        y: Outcomes to try, as for `check_functional`.

    Returns:
        Nothing. A fault raises an `AssertionError` that names it.

    >>> check_loss("quantile:0.9")
    """
    loss = as_loss(loss)
    domain = loss.domain
    outcomes = _outcomes(y, loss.functional, domain)
    check_functional(loss.functional, as_given(outcomes))
    check_measure(loss.measure)
    probes = _inside(_probes(loss.functional, outcomes), domain)
    _check_against_quadrature(loss, *(each.ravel() for each in np.meshgrid(probes, outcomes)))
    rivals = [evaluate(as_given(outcomes), loss.functional).lower, *probes]
    bound = bind_loss(loss, outcomes)
    best, *others = (bound.mean(np.full(len(outcomes), z), None) for z in rivals)
    _require(
        best <= min(others) + 1e-9 * abs(best), "The functional does not minimise the mean loss."
    )


def check_model(model: ModelLike, X: ArrayLike | None = None, level: float = 0.5) -> None:
    """Predictions are finite and row by row, and every declared capability agrees with them.

    Args:
        model: A model, or a name such as "linear".
        X: Covariates to try, if the model needs others than two positive columns.
        level: The value that its `initial` gets as the functional of the outcomes.

    Returns:
        Nothing. A fault raises an `AssertionError` that names it.

    >>> check_model("linear")
    """
    model, rng = as_model(model), np.random.default_rng(0)
    X = rng.uniform(0.5, 2, (20, 2)) if X is None else as_matrix("X", X)
    start = np.asarray(model.initial(X, level), dtype=float)
    _require(start.ndim == 1 and bool(np.isfinite(start).all()), "initial must be a finite vector.")
    bounds = model.bounds(X) if isinstance(model, HasBounds) else None
    lower, upper = bounds or (start - np.inf, start + np.inf)
    _require(np.shape(lower) == np.shape(upper) == start.shape, "bounds must match the parameters.")
    _require(bool(np.all((lower <= start) & (start <= upper))), "initial lies outside the bounds.")
    if isinstance(model, HasParameterNames):
        names = model.parameter_names([f"x{k}" for k in range(X[0].size)])
        _require(len(names) == len(start), "parameter_names must give one name a parameter.")
    moved = start + 0.1 * (np.abs(start) + 1 / np.abs(X).max()) * rng.normal(size=len(start))
    for params in (start, np.clip(moved, lower, upper)):
        _check_model_at(model, params, X, lower, upper)


def check_optimizer(optimizer: OptimizerLike) -> None:
    """On each standard problem that it supports, it finds the minimum or admits that it did not.

    Args:
        optimizer: An optimizer, or its name.

    Returns:
        Nothing. A fault raises an `AssertionError` that names it.

    >>> check_optimizer("simplex")
    """
    optimizer = as_optimizer(optimizer)
    supported = [case for case in _standard_problems() if optimizer.supports(case[1])]
    _require(bool(supported), "It supports none of the standard problems.")
    solved = 0
    for name, problem, least in supported:
        start = problem.start.copy()
        solution = optimizer.minimize(problem)
        params, (lower, upper) = np.asarray(solution.params), problem.bounds
        _require(np.array_equal(start, problem.start), f"It changed the start of the {name}.")
        _require(params.shape == start.shape, f"Its params have the wrong shape on the {name}.")
        inside = bool(np.all((params >= lower) & (params <= upper)))
        _require(inside, f"It leaves the bounds of the {name}.")
        excess = problem.objective(params) - least
        claim = f"On the {name} it is {excess:.3g} above the minimum, but claims"
        if solution.status in ("optimal", "local"):
            _require(excess <= 1e-5, f"{claim} the status {solution.status!r}.")
        if solution.gap is not None:
            _require(excess <= solution.gap + 1e-9, f"{claim} a gap of {solution.gap:.3g}.")
        solved += excess <= 1e-3
    _require(solved > 0, "It solves none of the standard problems that it supports.")


def _standard_problems() -> list[tuple[str, Problem, float]]:
    """Problems without false minima, each with its least value."""
    # Least squares gives the line 1 − 2x, which misses each point by 1.
    variance = 7 / 16
    x = 0.25 + np.sqrt(variance) * np.array([-1, -1, 1, 1])
    y = 1 - 2 * x + [-1, 1, -1, 1]
    # The median line passes through the four points with y = x and misses the fifth by 7.
    absolute = _posed(np.arange(5), [0, 1, 9, 3, 4], Loss("median", 2 * Lebesgue()), [3, 0])
    return [
        ("quadratic", _posed(x, y, "mean", [0, 0]), 1.0),
        ("bounded quadratic", _posed(x, y, "mean", [0, 0], least_slope=-1), 1 + variance),
        ("median regression", absolute, 7 / 5),
    ]


def _posed(
    x: ArrayLike, y: ArrayLike, loss: LossLike, start: ArrayLike, least_slope: float | None = None
) -> Problem:
    """The very problem that `fit` hands to an optimizer for this line."""
    problems: list[Problem] = []

    class Recorder:
        def supports(self, problem: Problem, /) -> bool:
            return True

        def minimize(self, problem: Problem, /) -> Solution:
            problems.append(problem)
            return Solution(problem.start, "failed")

    fit("linear", x, y, loss, Recorder(), start=start, bounds={"x": (least_slope, None)})
    return problems[0]


def _check_model_at(model: Model, params: Array, X: Array, lower: Array, upper: Array) -> None:
    values = np.asarray(model.predict(params, X))
    rows = np.arange(len(X), dtype=float)
    _require(values.shape == rows.shape, "predict must give a vector with one value a row.")
    _require(bool(np.isfinite(values).all()), "predict must be finite near the initial parameters.")
    _agree(
        "predict depends on other rows", model.predict(params, X[1::2]), values[1::2], rows[1::2]
    )
    if isinstance(model, HasJacobian):
        declared = np.asarray(model.jacobian(params, X))
        numerical = differences(lambda p: predictions(model, p, X), params, (lower, upper))
        _require(declared.shape == numerical.shape, "jacobian must have one column a parameter.")
        for index, (ours, theirs) in enumerate(zip(declared.T, numerical.T, strict=True)):
            fault = f"jacobian disagrees with predict for parameter {index}"
            _agree(fault, ours, theirs, rows, slack=1e-5 * np.abs(theirs).max())
    if isinstance(model, HasDesign):
        predictor, link = model.design(X) @ params, model.inverse_link
        linked = predictor if link is None else link(predictor)
        _agree("design and inverse_link disagree with predict", linked, values, rows)
        if link is not None:
            slope = (link(predictor + 1e-5) - link(predictor - 1e-5)) / 2e-5
            _agree("The link's slope is wrong", link.slope(linked), slope, rows, slack=1e-9)


def _outcomes(y: ArrayLike | None, V: IdentificationFunction, domain: Interval) -> Array:
    if y is not None:
        given = check_rows(y).y
        given = given[np.unique(as_given(given), axis=0, return_index=True)[1]]
        return given[:: len(given) // 50 + 1]
    inside = _inside(_OUTCOMES, domain)
    first = inside if len(inside) > 2 else _landmarks(domain)
    # Further columns are most often scales, counts or flags, so they are not negative.
    others = range(1, getattr(V, "outcome_columns", 1))
    return as_records([first, *(np.resize(np.roll(_FURTHER, k), len(first)) for k in others)])


def _landmarks(domain: Interval) -> Array:
    """Some points of a domain, wherever it lies."""
    steps = min(domain.upper - domain.lower, 20) * np.array([0.1, 0.25, 0.4])
    return _inside(np.union1d(domain.lower + steps, domain.upper - steps), domain)


def _inside(values: Array, domain: Interval) -> Array:
    return values[(values > domain.lower) & (values < domain.upper)]


def _probes(V: IdentificationFunction, outcomes: Array) -> Array:
    """Predictions at and around the places where V is likely to jump or bend."""
    values = as_given(outcomes).ravel()
    marks = [values, _landmarks(domain_of(V)), np.arange(-3.0, 4) * (np.ptp(values) >= 6)]
    if isinstance(V, HasPieces):
        marks += [np.ravel(knot) for knot in V.pieces(as_given(outcomes)).knots]
    z, domain = _around(np.concatenate([np.zeros(0), *marks])), domain_of(V)
    if values.min() > 0:  # V may well need positive predictions too
        z = z[z > 0]
    return _inside(z, domain)


def _around(marks: Array) -> Array:
    marks = np.unique(marks[np.isfinite(marks)])
    return np.union1d(marks, marks[:-1] + 0.382 * np.diff(marks))


def _require_limit(
    fault: str, V: IdentificationFunction, limit: Array, z: Array, y: Array, step: Array
) -> None:
    """Towards a limit the gap shrinks with the step, however slowly; at a jump it stays."""
    with np.errstate(invalid="ignore"):
        far, near = (np.abs(call_unchecked(V, z + h, y) - limit) for h in (step, step * 1e-6))
        stays = (near > 0.999 * far) & (near > 1e-9 * np.abs(limit)) & (near > 0)
    if stays.any():
        raise AssertionError(f"{fault} at z = {z[stays][0]:g}, y = {outcome_text(y[stays][0])}.")


def _check_slope(V: IdentificationFunction, z: Array, y: Array, step: Array) -> None:
    assert isinstance(V, HasSlope)
    above, below = call_unchecked(V, z + step, y), call_unchecked(V, z - step, y)
    with np.errstate(invalid="ignore"):
        numerical = (above - below) / (2 * step)
        slack = 1e-4 * np.abs(numerical) + 1e-14 * np.abs(above) / step
    _agree("slope disagrees with V", call_unchecked(V.slope, z, y), numerical, z, slack)


def _check_against_quadrature(loss: Loss, z: Array, y: Array) -> None:
    def bare(z: Array, y: Array) -> Array:
        return loss.functional(z, y)

    bare.domain = domain_of(loss.functional)  # type: ignore[attr-defined]
    inside = ~loss.domain.excludes(z)
    z, y = z[inside], y[inside]
    declared, integral = (
        bind_loss(each, y).per_row(z) for each in (loss, Loss(bare, loss.measure))
    )
    fault = f"The loss under {loss.measure!r} is not the integral of its elementary losses"
    _agree(fault, declared, integral, z)


@np.errstate(all="ignore")
def _check_total(V: HasTotalLoss, loss: Loss, z: Array, y: Array) -> None:
    inside = ~loss.domain.excludes(z)
    z, y = z[inside], y[inside]
    losses, weights = bind_loss(loss, y).per_row(z), (np.arange(len(z)) % 3).astype(float)
    for given, expected in ((None, losses.sum()), (weights, losses @ weights)):
        total = V.total_loss(z.copy(), y.copy(), given, loss.measure)
        agrees = not total < np.inf or bool(np.isclose(total, expected, rtol=1e-9, atol=0))
        _require(agrees, f"total_loss under {loss.measure!r} is not the sum of the losses.")
        for bad in (np.nan, np.inf, -np.inf):
            spoilt = np.append(bad, z[1:]), np.append(bad, y[1:])
            for columns in ((spoilt[0], y), (z, spoilt[1]), spoilt):
                total = V.total_loss(columns[0], columns[1], given, loss.measure)
                _require(not total < np.inf, f"total_loss hides a value of {bad}.")


def _check_integrals(measure: Measure, a: Array, b: Array) -> None:
    assert isinstance(measure, HasIntegrals)
    low, high = np.minimum(a, b), np.maximum(a, b)
    breaks = turning_points(measure.density, a)

    mass = integrate(lambda eta, _: np.ones(eta.shape), low, high, breaks, measure.density)
    moment = integrate(lambda eta, rows: np.abs(eta - a[rows]), low, high, breaks, measure.density)
    _agree("mass is not ∫ₐᵇ h", measure.mass(a, b), np.sign(b - a) * mass, a)
    _agree("moment is not ∫ₐᵇ (η − a)·h", measure.moment(a, b), moment, a)


def _agree(fault: str, got: Array, expected: Array, at: Array, slack: Array | float = 0.0) -> None:
    _require(np.shape(got) == np.shape(expected), f"{fault}: it has shape {np.shape(got)}.")
    typical = np.median(np.abs(np.append(expected[np.isfinite(expected)], 0)))
    with np.errstate(invalid="ignore"):
        close = np.abs(got - expected) <= 1e-7 * np.abs(expected) + 1e-10 * typical + slack
    if (wrong := ~close & np.isfinite(expected)).any():
        raise AssertionError(
            f"{fault}: at {at[wrong][0]:g} it gives {got[wrong][0]:.10g}, "
            f"not {expected[wrong][0]:.10g}."
        )


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)
