"""How the commands that compare models print their result, and end."""

import math
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from typing import Any

from tcal._results import Table, listed, printable
from tcal.cli._output import DONE, FAILED, print_json, records, tell
from tcal.comparison import Comparison
from tcal.core import InputError


def finish(
    options: Namespace,
    result: Comparison,
    tables: Sequence[Table],
    summary: Callable[[list[str]], dict[str, Any]],
) -> int:
    """Print the tables or the `summary` for the models that failed, and give the exit status."""
    limit, pvalues = options.fail_below, result.model_pvalues
    failed = [name for name, pvalue in pvalues.items() if limit is not None and pvalue < limit]
    if options.json:
        print_json(summary(failed))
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


def summary_of(
    result: Comparison, across: list[dict[str, Any]] | None, failed: list[str]
) -> dict[str, Any]:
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
        "across_levels": across,
        "model_pvalues": result.model_pvalues,
        "failed": failed,
        "left_out": result.left_out,
        "lacking": result.lacking,
        "zero_weights": result.zero_weights,
        "crossings": result.crossings,
        "serial_correlation": result.serial_correlation,
        "notes": table.notes,
    }
