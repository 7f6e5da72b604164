"""What the report says and shows about a fit, with its Pareto analysis."""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from tcal._data import check_rows
from tcal._results import NOTABLE, p_is, rounded
from tcal.comparison import (
    SERIAL_LEVEL,
    about_serial_correlation,
    about_the_failure,
    serial_correlation,
)
from tcal.core import InputError, Seed
from tcal.fitting import Fit
from tcal.pareto import Misspecification, loss_path, misspecification, pareto_region, pareto_test
from tcal.reporting._page import Draft, figure, section
from tcal.reporting._predictions_page import CHANCE, NO_PROOF

if TYPE_CHECKING:
    from concurrent.futures import Executor

_MOST_PATHS = 4
_CLEAR_MOVE = 4
"""Standard errors, enough to stand out among the many estimates of a path."""
_STATUSES = {
    "optimal": "The fit reached a certified minimum",
    "local": "The fit reached a local minimum, and a lower one may exist",
    "approximate": "The fit is only approximate",
    "diverging": "The fit diverges, so its parameters are no estimate",
    "failed": "The fit failed, so its parameters are no estimate",
}
_PARETO = (
    "A parameter is Pareto-optimal if no other is better under every consistent loss. The analysis "
    "is first-order and local, resolves losses only down to windows of thresholds within the range "
    "of the data, and keeps to the model's own bounds only."
)


def draft_for(
    fit: Fit, X: ArrayLike, y: ArrayLike, rng: Seed, executor: "Executor | None"
) -> Draft:
    shared = _as_fitted(fit, X, y)
    draft = _estimate(fit)
    if fit.status in ("failed", "diverging"):
        return draft
    problem = (fit.model, X, y, fit.loss.functional)
    spread = {**shared, "rng": rng, "executor": executor}
    found = cache(partial(misspecification, *problem, **spread))
    steps: dict[str, Callable[[], Draft]] = {
        "The calibration test": partial(_calibration, fit, rng),
        "The search for misspecification": lambda: _misspecification(found()),
        "The loss path": lambda: _path(problem, spread, matters=found().pvalue <= NOTABLE),
        "The Pareto region": partial(_region, problem, spread),
        "The Pareto test": partial(_dominated, problem, fit, shared),
    }
    if fit.penalty is not None or fit.offset is not None:
        steps = dict(list(steps.items())[:1])
        draft += Draft(["Pareto analysis takes no offset and no penalty, and is left out."], [], [])
    for name, step in steps.items():
        try:
            draft += step()
        except InputError as reason:
            draft += Draft([f"{name} could not be made. {reason}"], [], [])
    return draft


def _as_fitted(fit: Fit, X: ArrayLike, y: ArrayLike) -> dict[str, Any]:
    """The fit's weights and dependence, for the rows as given."""
    rows, given = fit._rows, check_rows(y)
    kept = np.arange(rows.given) if rows.kept is None else rows.kept
    weights = np.zeros(rows.given)
    weights[kept] = 1 if rows.weights is None else rows.weights
    same = len(given) == rows.given and np.array_equal(given.y[kept], rows.y)
    if same and fit.status not in ("failed", "diverging"):
        same = fit._was_fitted_to(X, y, weights)
    if not same:
        raise InputError(
            "X and y are not those that the model was fitted to. To judge it on other rows, use "
            "report(y, fit.predict(X), fit.loss)."
        )
    return {"weights": weights, "dependence": rows.dependence.as_declared(kept, rows.given)}


def _estimate(fit: Fit) -> Draft:
    findings = [f"{_STATUSES[fit.status]}. Its mean loss is {fit.objective:.5g}."]
    if fit.status != "optimal" and fit.message:
        findings[0] += f" {fit.message}"
    if fit.unique is False:
        findings.append("Other parameters fit just as well, so the estimate is not unique.")
    drawn = np.isfinite(fit.fitted).all()
    figures = [figure(fit.plot, "The outcomes and the fit.")] if drawn else []
    assumptions = [f"The tests assume that {fit._rows.dependence.description}.", CHANCE]
    return Draft(findings, [section("The fit", tables=[fit.table()], figures=figures)], assumptions)


def _calibration(fit: Fit, rng: Seed) -> Draft:
    test = fit.calibration_test(rng=rng)
    findings = [f"There is no evidence that the fit is miscalibrated ({p_is(test.pvalue)})."]
    if test.pvalue <= NOTABLE:
        failure = about_the_failure(test.direction, test.range)
        findings = [f"The fit is miscalibrated ({p_is(test.pvalue)}){failure}"]
    if not fit._rows.dependence.declared:
        value, pvalue = serial_correlation(fit.loss.functional, fit._rows, fit.fitted)
        if pvalue < SERIAL_LEVEL:
            findings += about_serial_correlation({"the fit": value})
    caption = "Accumulated errors. For a calibrated fit the curve stays near zero."
    return Draft(
        findings, [section("Calibration", figures=[figure(test.plot, caption)])], [NO_PROOF]
    )


def _misspecification(found: Misspecification) -> Draft:
    along, evidence = found.worst_covariate, p_is(found.pvalue)
    finding = f"The data do not show that the choice of loss matters to this model ({evidence})."
    if found.pvalue <= NOTABLE:
        finding = f"The best parameters depend on the loss ({evidence}): the model is misspecified."
        if found.spread > found.noise_limit:
            finding += (
                f" Fits that stress low, middle or high values predict {rounded(found.spread)} "
                f"apart on average, where noise alone gives about {rounded(found.noise_spread)}."
            )
        if along is not None:
            finding += f" The errors are clearest along {along}."
    figures = [figure(found.plot, "Errors along the predictions.")]
    if along is not None:
        figures.append(figure(partial(found.plot, along=along), f"Errors along {along}."))
    shown = section("Where the model errs", tables=[found.table()], figures=figures)
    return Draft([finding], [shown], [_PARETO])


def _path(problem: tuple[Any, ...], options: dict[str, Any], *, matters: bool) -> Draft:
    """A path wanders by chance too, so it gives findings only if the loss is shown to matter."""
    path = loss_path(*problem, mixtures=0, **options)
    errors = np.where(
        path.standard_errors > 1e-9 * np.abs(path.params), path.standard_errors, np.inf
    )
    moves = np.nan_to_num(np.abs(path.params - path.overall) / errors)
    shown = np.argsort(-moves.max(axis=0), kind="stable")[:_MOST_PATHS].tolist()

    def clearest(k: int) -> str:
        at = moves[:, k].argmax()
        there, overall = path.params[at, k], path.overall[k]
        return (
            f"The estimate for {path.names[k]} is {rounded(overall, errors[at, k])} when all "
            f"predictions count alike, but {rounded(there, errors[at, k])} (standard error "
            f"{rounded(errors[at, k])}) when the loss stresses those near "
            f"{rounded(path.thresholds[at], float(np.ptp(path.thresholds)))}."
        )

    findings = [clearest(k) for k in shown if matters and moves[:, k].max() > _CLEAR_MOVE]
    caption = "The estimate of {} as the loss moves its focus. In a correct model it stays level."
    figures = [figure(partial(path.plot, param=k), caption.format(path.names[k])) for k in shown]
    return Draft(findings, [section("Loss path", tables=[path.table()], figures=figures)], [])


def _region(problem: tuple[Any, ...], options: dict[str, Any]) -> Draft:
    region = pareto_region(*problem, **options)
    figures = [figure(region.plot, "Parameters that the data do not show to be dominated.")]
    if region.retained.any():
        caption = (
            "The range of those parameters' predictions. Parameters that suit one narrow range of "
            "outcomes can be far off elsewhere."
        )
        figures.append(figure(region.plot_envelope, caption))
    return Draft(
        [], [section("Pareto region", tables=[region.table()], figures=figures)], [_PARETO]
    )


def _dominated(problem: tuple[Any, ...], fit: Fit, options: dict[str, Any]) -> Draft:
    """A minimiser is rarely dominated, unless its loss is narrow or the search stopped early."""
    model, X, y, functional = problem
    test = pareto_test(model, X, y, functional, fit.params, **options)
    if test.pvalue > NOTABLE:
        return Draft([], [], [])
    finding = f"Other parameters are better under the losses of all windows ({p_is(test.pvalue)})."
    return Draft([finding], [section("Pareto test", tables=[test.table()])], [_PARETO])
