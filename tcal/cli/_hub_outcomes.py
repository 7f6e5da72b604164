"""A hub's target data: the outcome of each task."""

from collections.abc import Collection, Sequence
from pathlib import Path

import attrs
import numpy as np

from tcal._results import listed
from tcal.cli._hub_files import TYPE, Task, naming, plain_label, quantile_rows, tasks_in
from tcal.cli._reading import Reading, read_columns, titles_of
from tcal.comparison import describe
from tcal.core import InputError

DATE = "target_end_date"
_FILES = [
    name + end for name in ("oracle-output", "time-series") for end in (".csv", ".parquet", "")
]
_OBSERVED = ("oracle_value", "observation", "value")
_VERSION = "as_of"


@attrs.frozen(eq=False)
class Observations:
    """The outcomes, by the labels of the task columns that the target data has too."""

    path: Path
    names: Sequence[str]
    values: dict[tuple[object, ...], float]

    def key(self, task: Task) -> tuple[object, ...]:
        labels = dict(task)
        return tuple(labels.get(name) for name in self.names)


def read_observations(
    hub: Path, given: str | None, observed: str | None, tasks: Collection[str], reading: Reading
) -> Observations:
    """From the `given` file, or else the hub's oracle output or its time series."""
    folder = hub / "target-data"
    paths = [Path(given)] if given else [folder / n for n in _FILES if (folder / n).exists()]
    if not paths:
        raise InputError(
            f"{folder} has no oracle-output or time-series. Name the file with --target-data."
        )
    for path in paths:
        with naming(path):
            if (found := _read(path, observed, tasks, reading)).values:
                return found
    raise InputError(f"{paths[-1]} holds no outcomes for quantile forecasts.")


def _read(
    path: Path, observed: str | None, tasks: Collection[str], reading: Reading
) -> Observations:
    header = titles_of(str(path), reading)
    value = observed or next((name for name in _OBSERVED if name in header), None)
    if value is None:
        raise InputError(f"No column is {' or '.join(_OBSERVED)}. Name one with --observed.")
    sources = {name: name for name in sorted(tasks) if name in header}
    if DATE in tasks and DATE not in header and "date" in header:
        sources[DATE] = "date"
    if not sources:
        raise InputError(
            f"It has none of the forecasts' columns, which are {listed(sorted(tasks))}."
        )
    more = [name for name in (TYPE, _VERSION) if name in header]
    file = read_columns(
        str(path), reading, judged=[], others=[value], labels=[*sources.values(), *more]
    )
    with file.naming_lines():
        values = file.numbers[value]
        rows = np.arange(len(values))
        if TYPE in file.labels and not file.labels[TYPE].missing.all():
            rows = quantile_rows(file.labels[TYPE])[0]
        codes, keys = tasks_in(file, [*sources.values()], rows)
        if _VERSION in file.labels:
            column = file.labels[_VERSION]
            labels = [str(plain_label(label) or "") for label in (*column.labels, None)]
            versions = np.unique(labels, return_inverse=True)[1][column.codes[rows]]
            latest = np.zeros(len(keys), np.intp)
            np.maximum.at(latest, codes, versions)
            rows, codes = (each[versions == latest[codes]] for each in (rows, codes))
        rows, codes = (each[~np.isnan(values[rows])] for each in (rows, codes))
        chosen = np.full(len(keys), -1)
        chosen[codes] = rows
        if (differ := values[rows] != values[chosen[codes]]).any():
            code = codes[differ][0]
            raise InputError(
                f"({describe(dict(keys[code]))}) has two outcomes, in row {rows[differ][0]} and in "
                f"row {chosen[code]}. Correct one. If a column that the forecasts lack tells them "
                "apart, give the hub an oracle-output with the forecasts' own columns."
            )
    found = {
        tuple(label for _, label in key): float(values[row])
        for key, row in zip(keys, chosen.tolist(), strict=True)
        if row >= 0
    }
    return Observations(path, [*sources], found)
