"""What the report says and shows about a fit, with its Pareto analysis."""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from tcal._data import check_rows
from tcal._numerics import ratio
from tcal._results import NOTABLE, listed, p_is, percent, rounded
from tcal.comparison import (
    SERIAL_LEVEL,
    about_serial_correlation,
    about_the_failure,
    serial_correlation,
)
from tcal.core import InputError, Seed
from tcal.fitting import Fit
from tcal.pareto import (
    Misspecification,
    Sensitivity,
    loss_path,
    misspecification_of,
    sensitivity_of,
)
from tcal.reporting._page import Draft, figure, section
from tcal.reporting._predictions_page import CHANCE, NO_PROOF

if TYPE_CHECKING:
    from concurrent.futures import Executor

_MOST_SHOWN = 4
_STATUSES = {
    "optimal": "The fit reached a certified minimum",
    "local": "The fit reached a local minimum, and a lower one may exist",
    "approximate": "The fit is only approximate",
    "diverging": "The fit diverges, so its parameters are no estimate",
    "failed": "The fit failed, so its parameters are no estimate",
}
_PARETO = (
    "The ranges are those of the Pareto region with bounded trade-offs: the fits under this loss "
    "with its weights on thresholds tilted, linearly between five ranks of the predictions. Losses "
    "with a larger trade-off, or a narrower focus, can move the fit further."
)


def draft_for(
    fit: Fit, X: ArrayLike, y: ArrayLike, rng: Seed, executor: "Executor | None"
) -> Draft:
    shared = _as_fitted(fit, X, y)
    if fit.status in ("failed", "diverging"):
        return _estimate(fit)
    problem = (fit.model, X, y, fit.loss.functional)
    ranges = cache(partial(sensitivity_of, fit, rng=rng))
    errors = cache(lambda: misspecification_of(ranges(), X, y))
    steps: dict[str, Callable[[], Draft]] = {}
    if fit.penalty is None:
        steps["The sensitivity analysis"] = lambda: _sensitivity(ranges())
        steps["The search for misspecification"] = lambda: _misspecification(errors())
    steps["The estimate"] = partial(_estimate, fit)
    steps["The calibration test"] = partial(_calibration, fit, rng)
    if fit.penalty is None and fit.offset is None:
        options = {**shared, "rng": rng, "executor": executor}
        steps["The loss path"] = lambda: _path(problem, options, _most_moved(ranges()))
    draft = Draft([], [], [])
    for name, step in steps.items():
        try:
            draft += step()
        except InputError as reason:
            draft += Draft([f"{name} could not be made. {reason}"], [], [])
    if fit.penalty is not None:
        draft += Draft(["Pareto analysis takes no penalty, and is left out."], [], [])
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


def _most_moved(found: Sensitivity) -> list[int]:
    """The parameters with the widest ranges for their errors. An intercept is of least interest."""
    moves = np.nan_to_num(ratio(found.highest - found.lowest, found.fit.standard_errors))
    moves[np.array(found.names) == "intercept"] = -1
    return [int(k) for k in np.argsort(-moves, kind="stable")[:_MOST_SHOWN]]


def _sensitivity(found: Sensitivity) -> Draft:
    names, shown, errors = np.array(found.names), _most_moved(found), found.fit.standard_errors
    family = f"every loss that weighs no threshold more than {found.tradeoff:g} times another"
    holds = (found.lower > 0) | (found.upper < 0)
    findings = []
    if holds.any():
        findings.append(f"The sign of {listed(names[holds])} holds under {family}.")
    if (fragile := ~holds & (found.breakdown > 1)).any():
        doubts = (
            f"{name} (from a trade-off of {tradeoff:.2g})"
            for name, tradeoff in zip(names[fragile], found.breakdown[fragile], strict=True)
        )
        findings.append(f"The choice of loss puts in doubt the sign of {listed(doubts)}.")
    if (unclear := found.breakdown == 1).any():
        findings.append(f"The sign of {listed(names[unclear])} is unclear even under this loss.")
    if found.why_no_limits and np.isnan(errors).all():
        findings.append(f"The parameters' ranges have no limits. {found.why_no_limits}")
    for k in shown:
        if max(found.pvalue, found.pvalues[k] * len(names)) <= NOTABLE:  # all were looked at
            ends = found.params, found.lowest, found.highest, found.lower, found.upper
            plain, lowest, highest, lower, upper = (rounded(each[k], errors[k]) for each in ends)
            findings.append(
                f"The estimate of {plain} for {names[k]} depends on the loss "
                f"({p_is(found.pvalues[k])}): it ranges from {lowest} to {highest}, with "
                f"{percent(found.confidence)} limits of {lower} and {upper}."
            )
    caption = "The range of {} as the trade-off grows. Beside it, which thresholds pull on it."
    figures = [figure(partial(found.plot, param=k), caption.format(names[k])) for k in shown]
    evidence = section("What holds under every loss", tables=[found.table()], figures=figures)
    return Draft(findings, [evidence], [_PARETO])


def _misspecification(found: Misspecification) -> Draft:
    along, evidence = found.worst_covariate, p_is(found.loss_pvalue)
    findings = [f"The data do not show that the choice of loss matters to this model ({evidence})."]
    if found.loss_pvalue <= NOTABLE:
        findings = [
            f"The best parameters depend on the loss ({evidence}): the model is misspecified."
        ]
        if found.spread > found.noise_limit:
            findings[0] += (
                f" A prediction ranges over {rounded(found.spread)} on average, where noise alone "
                f"gives about {rounded(found.noise_spread)}."
            )
    if found.pvalue <= NOTABLE and found.segments:
        first, clearest = (
            found.segments[0],
            f" Its errors are clearest along {along}." * bool(along),
        )
        findings.append(
            f"The model errs for {first.rule}, with {first.finding} ({p_is(first.pvalue)})."
            f"{clearest} To improve it, try {'; '.join(found.suggestions[:_MOST_SHOWN])}."
        )
    figures = [figure(found.plot, "Errors along the predictions.")]
    if along in [each.name for each in found.by_covariate]:
        figures.append(figure(partial(found.plot, along=along), f"Errors along {along}."))
    shown = section("Where the model errs", tables=[found.table()], figures=figures)
    return Draft(findings, [shown], [_PARETO])


def _path(problem: tuple[Any, ...], options: dict[str, Any], shown: list[int]) -> Draft:
    path = loss_path(*problem, mixtures=0, **options)
    caption = "The estimate of {} as the loss moves its focus. In a correct model it stays level."
    figures = [figure(partial(path.plot, param=k), caption.format(path.names[k])) for k in shown]
    return Draft([], [section("Loss path", tables=[path.table()], figures=figures)], [])
