"""What `tcal audit` does."""

import sys
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from tcal._data import TypedColumn
from tcal._engine import functional_of
from tcal._results import counted, listed, printable
from tcal.calibration import Audit, audit
from tcal.cli._options import check_outputs, declared_dependence, declared_outcomes, observed_in
from tcal.cli._output import DONE, FAILED, print_json, records, tell
from tcal.cli._reading import FileColumns, Reading, read_columns
from tcal.core import InputError


def audit_file(options: Namespace) -> int:
    check_outputs(options)
    functional_of(options.functional)
    categories = options.categories or []
    columns = read_columns(
        options.file,
        Reading.of(options),
        judged=[options.observed, *options.predicted],
        further=options.further,
        weights=options.weights,
        labels=[*options.cluster, *categories],
        features=options.features,
    )
    features = columns.features | {name: columns.labels[name].as_category() for name in categories}
    audits, left_out = _audits(options, columns, features)
    notes = [f"Features: {', '.join(map(_kind_of, features, features.values())) or 'none'}."]
    notes += [f"Left out: {counted(left_out, 'row')} with a missing number."] * (left_out > 0)
    if options.html:
        from tcal.reporting import audit_report  # it brings the fits and the Pareto analysis

        source = "" if options.file == "-" else f" in {Path(options.file).name}"
        audit_report(audits, f"Audit of {listed(audits)}{source}", notes).save(options.html)
    limit = options.fail_below
    failed = [name for name, each in audits.items() if limit is not None and each.pvalue < limit]
    if options.json:
        results = [{"model": name, **_summary(each)} for name, each in audits.items()]
        print_json(
            {
                "loss": options.functional,
                "features": [*features],
                "results": results,
                "failed": failed,
                "left_out": left_out,
                "notes": notes,
            }
        )
    else:
        blocks = [f"{printable(name)}: {each}" for name, each in audits.items()]
        print("\n\n".join(blocks), *map(printable, notes), sep="\n")
    sys.stdout.flush()
    if options.html:
        tell(f"Wrote {options.html}")
    if failed:
        tell(f"tcal: audit p-value below {limit:g} for {printable(listed(failed))}")
    return FAILED if failed else DONE


def _audits(
    options: Namespace, columns: FileColumns, features: Mapping[str, TypedColumn]
) -> tuple[dict[str, Audit], int]:
    """One for each model, and the number of rows that lack a number."""
    if options.observed in features:
        raise InputError(f"{options.observed!r} holds the outcomes, so it cannot be a feature.")
    complete = ~np.any([np.isnan(values) for values in columns.numbers.values()], axis=0)
    if not complete.any():
        raise InputError("Every row lacks a number, so nothing is left to audit.")
    # Rows of weight zero are as if absent, and the others keep their lines for messages.
    numbers = {
        name: np.where(complete, values, values[complete.argmax()])
        for name, values in columns.numbers.items()
    }
    with columns.naming_lines():
        audits = {
            name: audit(
                observed_in(options, attrs.evolve(columns, numbers=numbers)),
                numbers[name],
                features,
                options.functional,
                weights=complete * numbers.get(options.weights, 1.0),
                dependence=declared_dependence(options, columns),
                outcomes=declared_outcomes(options),
            )
            for name in options.predicted
        }
    named = {name: attrs.evolve(each, outcome=options.observed) for name, each in audits.items()}
    return named, int(np.count_nonzero(~complete))


def _kind_of(name: str, column: TypedColumn) -> str:
    if column.kind in ("number", "time"):
        return f"{name} ({column.kind}s)"
    return f"{name} ({counted(len(column.labels), 'label')})"


def _summary(found: Audit) -> dict[str, Any]:
    return {
        "rows": found.rows,
        "pvalue": found.pvalue,
        "segments": records(found.table()),
        "assumptions": found.assumptions,
    }
