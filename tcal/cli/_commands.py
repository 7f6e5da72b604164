"""What `tcal check`, `tcal plugins` and `tcal demo` do."""

import io
import json
import math
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tcal._data import Clustered, Dependence, Serial
from tcal._engine import as_loss, registry
from tcal._results import Table, listed, printable, printable_lines
from tcal.cli._reading import FileColumns, Reading, read_columns
from tcal.comparison import Comparison, compare
from tcal.core import InputError, as_number, default_catalogue

_DONE, _FAILED, _MISTAKE = 0, 1, 2


def run(options: Namespace) -> int:
    """The exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for terminals without η
    try:
        return _COMMANDS[options.command](options)
    except BrokenPipeError:
        # The reader has left, as `head` does. Python must not flush to it again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _MISTAKE
    except (InputError, ModuleNotFoundError, OSError) as error:
        _tell(f"tcal: {error}")
        return _MISTAKE


def _tell(message: str) -> None:
    print(printable_lines(message), file=sys.stderr)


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
        print(json.dumps(_as_json(_summary(result, failed)), indent=2, allow_nan=False))
    else:
        print("\n\n".join(table.text(most_rows=None) for table in tables))
    sys.stdout.flush()
    if options.html:
        _tell(f"Wrote {options.html}")
    if limit is not None and any(map(math.isnan, pvalues.values())):
        raise InputError("--fail-below has no p-value to judge: each group is a single cluster.")
    if failed:
        _tell(f"tcal: calibration p-value below {limit:g} for {printable(listed(failed))}")
    return _FAILED if failed else _DONE


def _plugins(options: Namespace) -> int:
    default_catalogue(warn=False)  # the list itself shows the failures
    print(printable_lines(str(registry())))
    return _DONE


def _demo(options: Namespace) -> int:
    from tcal.reporting import demo_report

    _check_page(options.html)
    page = demo_report()
    page.save(options.html)
    print(f"{page}\n\nWrote {printable(options.html)}. Open it in a browser for the evidence.")
    return _DONE


_COMMANDS: Mapping[str, Callable[[Namespace], int]] = {
    "check": _check,
    "plugins": _plugins,
    "demo": _demo,
}


def _check_options(options: Namespace) -> None:
    """Find what can be found before a long read."""
    if options.fail_below not in (None, 0, 1):
        as_number("--fail-below", options.fail_below, 0, 1)
    if options.level is None:
        as_loss(options.functional)
    if options.model and not options.target:
        raise InputError("--model needs --target: the columns that say what each row predicts.")
    if options.html is not None:
        _check_page(options.html)
        with suppress(FileNotFoundError):
            if Path(options.html).samefile(options.file):
                raise InputError("--html names the file that is being read. Choose another path.")


def _check_page(path: str) -> None:
    if Path(path).is_dir() or not Path(path).parent.is_dir():
        raise InputError(f"--html must name a file in a folder that exists, not {path!r}.")


def _compare_file(options: Namespace) -> Comparison:
    by, target = options.by or [], options.target or []
    columns = read_columns(
        options.file,
        Reading.of(options),
        judged=[options.observed, *options.predicted],
        weights=options.weights,
        others=[options.level],
        labels=[*by, *target, options.model, options.cluster],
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
            dependence=_dependence(options, columns),
            drop_missing=options.drop_missing,
        )


def _dependence(options: Namespace, columns: FileColumns) -> Dependence | None:
    if options.cluster is not None:
        return Clustered(columns.labels[options.cluster])
    if options.serial is not None:
        return Serial(None if options.serial is True else options.serial)
    return None


def _summary(result: Comparison, failed: list[str]) -> dict[str, Any]:
    table = result.table()
    rows = _records(table)
    for row, names in zip(rows, result.dominated_by, strict=True):
        row |= {"pvalue_vs_best": row.get("pvalue_vs_best"), "dominated_by": names}
    return {
        "loss": result.loss_name,
        "results": rows,
        "across_levels": _records(result.across_levels()) if result.has_levels else None,
        "model_pvalues": result.model_pvalues,
        "failed": failed,
        "left_out": result.left_out,
        "lacking": result.lacking,
        "zero_weights": result.zero_weights,
        "crossings": result.crossings,
        "serial_correlation": result.serial_correlation,
        "notes": table.notes,
    }


def _records(table: Table) -> list[dict[str, Any]]:
    rows = zip(*table.columns.values(), strict=True)
    return [dict(zip(table.columns, row, strict=True)) for row in rows]


def _as_json(value: Any) -> Any:
    """JSON has no NaN and no infinity: they become null and the text "Infinity"."""
    if isinstance(value, Mapping):
        return {key: _as_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)
    return value if isinstance(value, str | int | float | None) else str(value)
