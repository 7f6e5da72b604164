"""A forecast hub in the hubverse layout: model-output/MODEL/ROUND-MODEL.csv or .parquet."""

import datetime
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from tcal._data import TypedColumn, round_levels
from tcal.cli._parquet import SUFFIXES
from tcal.cli._reading import FileColumns, Reading, read_columns
from tcal.comparison import Key, combine
from tcal.core import Array, Indices, InputError

TYPE, LEVEL, VALUE = "output_type", "output_type_id", "value"
_DAY = r"\d{4}-\d\d-\d\d"
_FORMAT = re.compile(rf"(\.csv(\.\w+)?|{'|'.join(map(re.escape, SUFFIXES))})$", re.IGNORECASE)

Task = tuple[tuple[str, Any], ...]
"""What one forecast is of: the task columns' names and labels, in the order of the names."""


@attrs.frozen
class Submission:
    path: Path
    model: str


@attrs.frozen(eq=False)
class Forecasts:
    """The quantile rows of one file. `codes` holds each one's place among the `tasks`."""

    source: Submission
    round: str
    tasks: list[Task]
    codes: Indices
    levels: Array
    values: Array
    other_types: Mapping[str, int]


def submissions_in(hub: Path) -> tuple[list[Submission], list[Path]]:
    """The files of model output, and the others that lie among them."""
    folder = hub / _output_folder(hub)
    if not folder.is_dir():
        raise InputError(f"{hub} is no hub: it has no folder {folder.name}.")
    found, others = [], []
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        parts = path.relative_to(folder).parts
        if len(parts) > 1 and _FORMAT.search(path.name) and not _is_aside(parts):
            found.append(Submission(path, parts[0]))
        elif not _is_aside(parts):
            others.append(path)
    if not found:
        raise InputError(f"{folder} holds no CSV or Parquet files in a folder a model.")
    return found, others


def read_forecasts(source: Submission, reading: Reading) -> Forecasts:
    """An `InputError` names the file."""
    with naming(source.path):
        round_ = _round_of(source)
        path = str(source.path)
        file = read_columns(
            path, reading, judged=[], others=[VALUE], labels=[TYPE, LEVEL], all_labels=True
        )
        if not (names := sorted(set(file.labels) - {TYPE, LEVEL, "model_id"})):
            raise InputError("No column says what is forecast, such as a date or a location.")
        with file.naming_lines():
            rows, other_types = quantile_rows(file.labels[TYPE])
            levels, values = _levels(file.labels[LEVEL], rows), file.numbers[VALUE][rows]
            codes, tasks = tasks_in(file, names, rows)
            _require_distinct(codes, levels, rows)
            if not reading.drop_missing and (gaps := np.isnan(values)).any():
                raise InputError(
                    f"The quantile in row {rows[gaps][0]} has no value. Fill it in, or pass "
                    "--drop-missing."
                )
    return Forecasts(source, round_, tasks, codes, levels, values, other_types)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def quantile_rows(types: TypedColumn) -> tuple[Indices, Counter[str]]:
    """The rows whose output type is "quantile", and the number of each other type."""
    if types.missing.any():
        raise InputError(f"{TYPE} is missing in row {np.argmax(types.missing)}.")
    kinds = [str(label).casefold() for label in types.labels]
    counts: Counter[str] = Counter()
    for kind, count in zip(kinds, np.bincount(types.codes).tolist(), strict=True):
        counts[kind] += count
    del counts["quantile"]
    return np.flatnonzero(np.equal(kinds, "quantile")[types.codes]), counts


def tasks_in(file: FileColumns, names: Sequence[str], rows: Indices) -> tuple[Indices, list[Task]]:
    """Each of the rows' place among the distinct tasks, and those."""
    if not len(rows):
        return rows, []
    keys = []
    for name in names:
        column = file.labels[name]
        labels = [*map(plain_label, column.labels), None]
        if name.endswith("date"):
            _require_dates(name, labels, column.codes, rows)
        places = {label: k for k, label in enumerate(dict.fromkeys(labels))}
        keys.append(Key(name, np.array([*map(places.get, labels)])[column.codes], [*places]))
    codes, count = combine(keys, rows)
    examples = np.empty(count, np.intp)
    examples[codes] = rows
    columns = [[(k.name, k.labels[code]) for code in k.codes[examples].tolist()] for k in keys]
    return codes, list(zip(*columns, strict=True))


def plain_label(label: Any) -> Any:
    """The same for a label however a file typed it: "06" and 6, or a date and its text."""
    if isinstance(label, np.datetime64):
        label = label.astype("datetime64[us]").item()
    if isinstance(label, datetime.date):
        label = label.isoformat()
    text = re.sub(r"[ T]00:00(:00(\.0+)?)?(Z|\+00:00)?$", "", str(label).strip())
    if label is None or text in ("", "NA", "NaN", "nan"):
        return None
    return int(whole[1]) if (whole := re.fullmatch(r"(-?\d{1,18})(\.0*)?", text)) else text


def _require_dates(name: str, labels: Sequence[Any], codes: Indices, rows: Indices) -> None:
    """A spreadsheet's 1/6/24 is ambiguous, and would silently match no other file's date."""
    odd = np.array([bool(each) and not re.match(_DAY, str(each)) for each in labels])
    if odd.any() and len(bad := rows[odd[codes[rows]]]):
        raise InputError(
            f"{name} is {str(labels[int(codes[bad[0]])])[:40]!r} in row {bad[0]}. A hub's dates "
            "must look like 2025-01-04."
        )


def _output_folder(hub: Path) -> str:
    if not (settings := hub / "hub-config" / "admin.json").is_file():
        return "model-output"
    try:
        return str(json.loads(settings.read_bytes()).get("model_output_dir", "model-output"))
    except (ValueError, AttributeError) as error:
        raise InputError(f"{settings} is no JSON object: {error}") from None


def _is_aside(parts: Sequence[str]) -> bool:
    hidden = any(part.startswith(".") for part in parts)
    return hidden or parts[-1].lower().startswith(("readme", "license"))


def _round_of(source: Submission) -> str:
    name = source.path.name
    found = re.match(rf"(.+)-{re.escape(source.model)}\.", name, re.IGNORECASE)
    if not (found := found or re.match(rf"({_DAY})\D", name)):
        raise InputError(
            f"The name must start with the round, as in 2025-01-04-{source.model}.csv."
        )
    return found[1]


def _levels(column: TypedColumn, rows: Indices) -> Array:
    """The column also holds the other output types' labels, so it is read as text."""
    meant = np.full(len(column.labels) + 1, np.nan)
    for k in np.unique(codes := column.codes[rows]).tolist():
        text = "" if k < 0 else str(column.labels[k])
        try:
            meant[k] = float(text.replace(",", "."))
        except ValueError:
            meant[k] = np.nan
        if not 0 < meant[k] < 1:
            raise InputError(
                f"{LEVEL} is {text[:40]!r} in row {rows[codes == k][0]}. A quantile's level must "
                "lie strictly between 0 and 1."
            )
    if (used := ~np.isnan(meant)).any():
        meant[used] = round_levels(meant[used])
    return meant[codes]


def _require_distinct(codes: Indices, levels: Array, rows: Indices) -> None:
    order = np.lexsort((levels, codes))
    twice = np.flatnonzero((np.diff(codes[order]) == 0) & (np.diff(levels[order]) == 0))
    if len(twice):
        first, second = rows[order[twice[0] : twice[0] + 2]]
        raise InputError(f"The quantile in row {first} is given again in row {second}. Drop one.")
