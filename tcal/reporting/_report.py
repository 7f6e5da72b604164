"""One self-contained HTML page that leads with its findings."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, Unpack, overload

from numpy.typing import ArrayLike

from tcal._data import Dependence
from tcal._engine import LossLike
from tcal.comparison import Column, Columns, Comparison, compare
from tcal.core import InputError, Seed, import_extra
from tcal.fitting import Fit
from tcal.reporting import _fit_page, _predictions_page
from tcal.reporting._page import Report

if TYPE_CHECKING:
    from concurrent.futures import Executor

_Path: TypeAlias = str | os.PathLike[str] | None


class _Common(TypedDict, total=False):
    path: _Path
    title: str | None
    rng: Seed
    executor: "Executor | None"


@overload
def report(comparison: Comparison, /, **options: Unpack[_Common]) -> Report: ...
@overload
def report(fit: Fit, /, X: ArrayLike, y: ArrayLike, **options: Unpack[_Common]) -> Report: ...
@overload
def report(
    y: Column,
    predictions: Columns,
    loss: LossLike | Callable[[float], LossLike],
    by: Columns = None,
    *,
    data: object = None,
    model: Column = None,
    target: Columns = None,
    level: Column = None,
    weights: Column = None,
    dependence: Dependence | None = None,
    drop_missing: bool = False,
    **options: Unpack[_Common],
) -> Report: ...
def report(
    *arguments: Any,
    path: _Path = None,
    title: str | None = None,
    rng: Seed = None,
    executor: "Executor | None" = None,
    **options: Any,
) -> Report:
    """Findings in plain words, then the evidence and the assumptions. With `path`, it is saved.

    For predictions, pass the arguments of `compare`, or its result. For a fit with its Pareto
    analysis, pass the fit and the X and y it was fitted to; its weights and dependence carry over.
    """
    import_extra("matplotlib", "plot")
    subject, rest = (arguments[0], arguments[1:]) if arguments else (None, ())
    if isinstance(subject, Fit):
        given = dict(zip(("X", "y"), rest, strict=False)) | options
        if len(rest) + len(options) != 2 or set(given) != {"X", "y"}:
            raise InputError(
                "Call report(fit, X, y), with the data that the model was fitted to. The fit "
                "brings its loss, weights and dependence."
            )
        draft = _fit_page.draft_for(subject, given["X"], given["y"], rng, executor)
    elif isinstance(subject, Comparison):
        if rest or options:
            raise InputError("A comparison brings its data. Pass other options to compare.")
        draft = _predictions_page.draft_for(subject, rng)
    else:
        result = compare(*arguments, rng=rng, executor=executor, **options)
        draft = _predictions_page.draft_for(result, rng)
    page = draft.finished(
        title or f"Report on {'a fit' if isinstance(subject, Fit) else 'predictions'}"
    )
    if path is not None:
        page.save(path)
    return page
