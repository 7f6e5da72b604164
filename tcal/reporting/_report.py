"""One self-contained HTML page that leads with its findings."""

import os
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, Unpack, overload

from numpy.typing import ArrayLike

from tcal._data import Dependence, OutcomesLike
from tcal._results import Table
from tcal.calibration import Audit
from tcal.comparison import Column, Columns, Comparison, Losses, compare
from tcal.core import InputError, Seed, import_extra
from tcal.fitting import Fit
from tcal.reporting import _audit_page, _fit_page, _forecasts_page, _predictions_page
from tcal.reporting._page import Draft, Report, section

if TYPE_CHECKING:
    from concurrent.futures import Executor

_Path: TypeAlias = str | os.PathLike[str] | None


class _Common(TypedDict, total=False):
    path: _Path
    title: str | None
    rng: Seed
    executor: "Executor | None"


@overload
def report(result: Comparison | Audit, /, **options: Unpack[_Common]) -> Report: ...
@overload
def report(fit: Fit, /, X: ArrayLike, y: ArrayLike, **options: Unpack[_Common]) -> Report: ...
@overload
def report(
    y: Column,
    predictions: Columns,
    loss: Losses,
    by: Columns = None,
    *,
    data: object = None,
    model: Column = None,
    target: Columns = None,
    level: Column = None,
    weights: Column = None,
    dependence: Dependence | None = None,
    outcomes: OutcomesLike | None = None,
    drop_missing: bool = False,
    tests: bool = True,
    **options: Unpack[_Common],
) -> Report: ...
def report(  # type: ignore[misc]
    subject: Comparison | Audit | Fit | Column = None,
    /,
    predictions: Columns = None,
    loss: Losses | ArrayLike | None = None,
    by: Columns = None,
    *,
    X: ArrayLike | None = None,
    y: Column = None,
    data: object = None,
    model: Column = None,
    target: Columns = None,
    level: Column = None,
    weights: Column = None,
    dependence: Dependence | None = None,
    outcomes: OutcomesLike | None = None,
    drop_missing: bool = False,
    tests: bool = True,
    path: _Path = None,
    title: str | None = None,
    rng: Seed = None,
    executor: "Executor | None" = None,
) -> Report:
    """A page with findings in plain words, then the evidence and the assumptions.

    - `report(y, predictions, loss, by, ...)` takes the arguments of `compare`.
    - `report(comparison)` takes its result.
    - `report(audit)` shows an audit's segments, and observed against predicted by each feature.
    - `report(fit, X, y)` takes a fit and the data it was fitted to, and adds the Pareto analysis.
      The fit's loss, weights and dependence carry over.

    Args:
        subject: The outcomes, a `Comparison`, an `Audit` or a `Fit`.
        predictions: A mapping from names to columns, or a data frame with one column a model.
        loss: A loss or a functional. With `level`, a family such as "quantile".
        by: One column or several, whose values form the groups.
        X: A fit's covariates, if they are passed by name.
        y: The outcomes, if they are passed by name.
        data: A table. Any column may then be given by its name.
        model: In a long table, whose prediction each row holds.
        target: In a long table, the columns that say what each row predicts.
        level: Each row's level, such as a quantile's.
        weights: Case weights.
        dependence: `Serial(...)` or `Clustered(...)`. Without it, rows are independent.
        outcomes: The values that y can take: "binary", "non-negative", "real" or a pair of bounds.
        drop_missing: Whether to leave out and count what has a missing value, which is otherwise
            refused.
        tests: False leaves out p-values and dominance, which take most of the time.
        path: Where to save the page. Without it, nothing is written.
        title: The page's heading.
        rng: A seed for the bands.
        executor: A `concurrent.futures` executor that shares out the work.

    Returns:
        The page, with its `.findings` and its `.html`.

    >>> report([0, 1], {"sharp": [0.2, 0.8]}, "mean").findings[0]
    'sharp scores 0.04, which is 84% better than the best constant.'
    """
    import_extra("matplotlib", "plot")
    for_compare = _given(by, data, model, target, level, weights, dependence, outcomes)
    has_options = bool(for_compare) or drop_missing or not tests
    if isinstance(subject, Fit):
        features, observed = _given(predictions, X), _given(loss, y)
        if has_options or len(features) != 1 or len(observed) != 1:
            raise InputError(
                "Call report(fit, X, y), with the data that the model was fitted to. The fit "
                "brings its loss, weights and dependence."
            )
        draft = _fit_page.draft_for(subject, features[0], observed[0], rng, executor)
    elif isinstance(subject, Audit):
        if has_options or _given(predictions, loss, X, y):
            raise InputError("An audit brings its data. Pass other options to audit.")
        draft, title = _audit_page.draft_for(subject), title or "Audit of predictions"
    elif isinstance(subject, Comparison):
        if has_options or _given(predictions, loss, X, y):
            raise InputError("A comparison brings its data. Pass other options to compare.")
        draft = _draft_for(subject, rng)
    else:
        observed, needed = _given(subject, y), _given(predictions, loss)
        if len(observed) != 1 or len(needed) != 2 or X is not None:
            raise InputError(
                "Call report(y, predictions, loss), report(comparison) or report(fit, X, y)."
            )
        result = compare(
            observed[0],
            needed[0],
            needed[1],
            by,
            data=data,
            model=model,
            target=target,
            level=level,
            weights=weights,
            dependence=dependence,
            outcomes=outcomes,
            drop_missing=drop_missing,
            tests=tests,
            rng=rng,
            executor=executor,
        )
        draft = _draft_for(result, rng)
    page = draft.finished(
        title or f"Report on {'a fit' if isinstance(subject, Fit) else 'predictions'}"
    )
    if path is not None:
        page.save(path)
    return page


def leaderboard_report(result: Comparison, board: Table, notes: list[str], title: str) -> Report:
    """The page of a comparison, with a leaderboard before its evidence and further findings."""
    import_extra("matplotlib", "plot")
    draft = _draft_for(result, None)
    evidence = [section("Leaderboard", tables=[board]), *draft.evidence]
    return Draft([*draft.findings, *notes], evidence, draft.assumptions).finished(title)


def _draft_for(result: Comparison, rng: Seed) -> Draft:
    page = _forecasts_page if result.of_forecasts else _predictions_page
    draft: Draft = page.draft_for(result, rng)
    return draft


def _given(*arguments: object) -> list[Any]:
    return [each for each in arguments if each is not None]
