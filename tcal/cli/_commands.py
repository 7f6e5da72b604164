"""What `tcal check`, `tcal plugins` and `tcal demo` do."""

import io
import math
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tcal._engine import as_loss, registry
from tcal._results import listed, printable, printable_lines
from tcal.cli._audit import audit_file
from tcal.cli._monitor import monitor
from tcal.cli._options import check_outputs, declared_dependence, declared_outcomes
from tcal.cli._output import DONE, FAILED, MISTAKE, check_page, print_json, records, tell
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
    limit, pvalues = options.fail_below, result.model_pvalues
    failed = [name for name, pvalue in pvalues.items() if limit is not None and pvalue < limit]
    tables = [result.table(), *([result.across_levels()] if result.has_levels else [])]
    if options.json:
        print_json(_summary(result, failed))
    else:
        print("\n\n".join(table.text(most_rows=None) for table in tables))
    sys.stdout.flush()
    if options.html:
        tell(f"Wrote {options.html}")
    if limit is not None and any(map(math.isnan, pvalues.values())):
        raise InputError("--fail-below has no p-value to judge: each group is a single cluster.")
    if failed:
        tell(f"tcal: calibration p-value below {limit:g} for {printable(listed(failed))}")
    return FAILED if failed else DONE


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
        others=[options.level],
        labels=[*by, *target, options.model, *options.cluster],
    )
    numbers, labels = columns.numbers, columns.labels
    with columns.naming_lines():
        return compare(
            numbers[options.observed],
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


def _summary(result: Comparison, failed: list[str]) -> dict[str, Any]:
    table = result.table()
    rows = records(table)
    for row, names, blind in zip(rows, result.dominated_by, result.blind_to, strict=True):
        row |= {
            "pvalue_vs_best": row.get("pvalue_vs_best"),
            "dominated_by": names,
            "blind_to": blind,
        }
    return {
        "loss": result.loss_name,
        "results": rows,
        "across_levels": records(result.across_levels()) if result.has_levels else None,
        "model_pvalues": result.model_pvalues,
        "failed": failed,
        "left_out": result.left_out,
        "lacking": result.lacking,
        "zero_weights": result.zero_weights,
        "crossings": result.crossings,
        "serial_correlation": result.serial_correlation,
        "notes": table.notes,
    }
