"""What `tcal check`, `tcal plugins` and `tcal demo` do."""

import io
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from tcal._engine import as_loss, registry
from tcal._results import printable, printable_lines
from tcal.cli._audit import audit_file
from tcal.cli._comparisons import finish, summary_of
from tcal.cli._hub import hub
from tcal.cli._monitor import monitor
from tcal.cli._options import check_outputs, declared_dependence, declared_outcomes, observed_in
from tcal.cli._output import DONE, MISTAKE, check_page, records, tell
from tcal.cli._reading import Reading, read_columns
from tcal.comparison import Comparison, compare
from tcal.core import InputError, default_catalogue


def run(options: Namespace) -> int:
    """The exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for terminals without η
    try:
        return _COMMANDS[options.command](options)
    except BrokenPipeError:
        # The reader has left, as `head` does. Python must not flush to it again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return MISTAKE
    except (InputError, ModuleNotFoundError, OSError) as error:
        tell(f"tcal: {error}")
        return MISTAKE


def _check(options: Namespace) -> int:
    _check_options(options)
    result = _compare_file(options)
    if options.html:
        from tcal.reporting import report  # it brings the fits and the Pareto analysis

        title = None if options.file == "-" else f"Predictions in {Path(options.file).name}"
        report(result, title=title, path=options.html)
    across = [result.across_levels()] if result.has_levels else []
    summary = partial(summary_of, result, records(across[0]) if across else None)
    return finish(options, result, [result.table(), *across], summary)


def _plugins(options: Namespace) -> int:
    default_catalogue(warn=False)  # the list itself shows the failures
    print(printable_lines(str(registry())))
    return DONE


def _demo(options: Namespace) -> int:
    from tcal.reporting import demo_report

    check_page(options.html)
    page = demo_report()
    page.save(options.html)
    print(f"{page}\n\nWrote {printable(options.html)}. Open it in a browser for the evidence.")
    return DONE


_COMMANDS: Mapping[str, Callable[[Namespace], int]] = {
    "check": _check,
    "audit": audit_file,
    "monitor": monitor,
    "hub": hub,
    "plugins": _plugins,
    "demo": _demo,
}


def _check_options(options: Namespace) -> None:
    """Find what can be found before a long read."""
    check_outputs(options)
    if options.level is None:
        as_loss(options.functional)
    if options.model and not options.target:
        raise InputError("--model needs --target: the columns that say what each row predicts.")


def _compare_file(options: Namespace) -> Comparison:
    by, target = options.by or [], options.target or []
    columns = read_columns(
        options.file,
        Reading.of(options),
        judged=[options.observed, *options.predicted],
        weights=options.weights,
        further=options.further,
        others=[options.level],
        labels=[*by, *target, options.model, *options.cluster],
    )
    numbers, labels = columns.numbers, columns.labels
    with columns.naming_lines():
        return compare(
            observed_in(options, columns),
            {name: numbers[name] for name in options.predicted},
            options.functional,
            {name: labels[name] for name in by},
            model=labels.get(options.model),
            target={name: labels[name] for name in target},
            level=numbers.get(options.level),
            weights=numbers.get(options.weights),
            dependence=declared_dependence(options, columns),
            outcomes=declared_outcomes(options),
            drop_missing=options.drop_missing,
        )
