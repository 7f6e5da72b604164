"""Reading named columns from CSV and Parquet files."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any
from unicodedata import normalize

import attrs
import numpy as np

from tcal.core import Indices, InputError, import_extra, suggest

_SEPARATORS = "\t;|,"
"""In order of preference, since a name is likeliest to hold a comma."""
_HEADER_WITHIN = 200
_PARQUET = (".parquet", ".parq", ".pq")


@attrs.frozen(eq=False)
class Sheet:
    """Arrow columns under the names that were asked for, and each row's number in the file."""

    columns: dict[str, Any]
    numbers: Indices
    unit: str
    separator: str | None = None

    def place(self, row: int) -> str:
        return f"{self.unit} {self.numbers[row]}"


def read_sheet(path: str, names: Sequence[str], separator: str | None, encoding: str) -> Sheet:
    arrow = import_extra("pyarrow", "frames")
    if path != "-" and (Path(path).is_dir() or not Path(path).exists()):
        raise InputError(f"There is no file {path!r}.")
    names = list(dict.fromkeys(names))
    try:
        if Path(path).suffix.lower() in _PARQUET:
            sheet = _read_parquet(path, names)
        else:
            sheet = _read_csv(_text(path, encoding), names, separator)
    except arrow.ArrowException as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    if not len(sheet.numbers):
        raise InputError(f"{path} has a header but no rows.")
    return sheet


def to_numpy(column: Any) -> np.typing.NDArray[Any]:
    """Arrow's own conversion first imports pandas, which doubles the time for a small file."""
    whole = column.combine_chunks() if hasattr(column, "chunks") else column
    return np.asarray(whole) if whole.null_count else np.from_dlpack(whole)


def _read_parquet(path: str, names: Sequence[str]) -> Sheet:
    file = import_extra("pyarrow.parquet", "frames").ParquetFile(path)
    header = file.schema_arrow.names
    if (places := _places(header, names)) is None:
        raise _absent(header, names)
    table = file.read([header[place] for place in set(places)])
    columns = {name: table[header[place]] for name, place in zip(names, places, strict=True)}
    return Sheet(columns, np.arange(len(table)) + 1, "row")


def _text(path: str, encoding: str) -> str:
    try:
        with open(0 if path == "-" else path, encoding=encoding, closefd=path != "-") as file:
            return file.read().removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Try utf-8 or cp1252.") from None
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding} text ({error}). Name its encoding, as in --encoding cp1252 "
            "or --encoding utf-16. Save a workbook as CSV first; Parquet files end in .parquet."
        ) from None


def _read_csv(text: str, names: Sequence[str], separator: str | None) -> Sheet:
    arrow, parser, compute = (
        import_extra(f"pyarrow{part}", "frames") for part in ("", ".csv", ".compute")
    )
    lines = [line[1] for line in islice(re.finditer(r"(.*)\n?", text), _HEADER_WITHIN)]
    above, separator, header, places = _header(lines, names, separator)
    body = arrow.py_buffer(text.encode())
    body = body.slice(min(sum(len(line.encode()) + 1 for line in lines[:above]), len(body)))
    blank, ragged = [], []

    def on_ragged(row: Any) -> str:
        if row.text.replace(separator, "").strip():
            ragged.append(row)
            return "error"
        blank.append(row.number - 1)
        return "skip"

    labels = [str(place) for place in range(len(header))]
    try:
        table = parser.read_csv(
            body if len(body) else arrow.py_buffer(b"\n"),
            # A single thread knows the number of each row.
            parser.ReadOptions(column_names=labels, use_threads=False, block_size=1 << 24),
            parser.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            parser.ConvertOptions(column_types=dict.fromkeys(labels, arrow.string())),
        )
    except arrow.ArrowInvalid:
        if not ragged:
            raise
        raise InputError(
            f"Line {above + ragged[0].number} does not have the {len(header)} cells of the header:"
            f" {ragged[0].text[:80]!r}. Mend or remove that line; a value that "
            f"holds {separator!r} needs quotes."
        ) from None
    cells = [compute.utf8_trim_whitespace(column) for column in table.columns]
    filled = compute.max_element_wise(*map(compute.binary_length, cells)).cast(arrow.bool_())
    numbers = np.delete(np.arange(len(table) + len(blank)), blank) + above + 1
    if '"' in text:
        numbers += _line_breaks(table, numbers, separator)
    columns = {name: cells[k] for name, k in zip(names, places, strict=True)}
    if not compute.all(filled).as_py():
        columns = {name: column.filter(filled) for name, column in columns.items()}
        numbers = numbers[to_numpy(compute.indices_nonzero(filled))]
    return Sheet(columns, numbers, "line", separator)


def _line_breaks(table: Any, numbers: Indices, separator: str) -> Indices:
    """How many quoted line breaks precede each row. A stray quote must not swallow rows."""
    compute = import_extra("pyarrow.compute", "frames")
    breaks, swallows = np.zeros(len(table), np.intp), np.zeros(len(table), bool)
    for column in table.columns:
        if (own := to_numpy(compute.count_substring(column, "\n"))).any():
            marks = to_numpy(compute.count_substring(column, separator))
            swallows |= (own > 0) & (marks >= table.num_columns - 1)
            breaks += own
    before: Indices = np.cumsum(breaks) - breaks
    if swallows.any():
        raise InputError(
            f"A quote opens in line {(numbers + before)[swallows][0]} and takes in what looks like "
            "another row. Close the quote, or take the line break out of that cell."
        )
    return before


def _header(
    lines: Sequence[str], names: Sequence[str], separator: str | None
) -> tuple[int, str, list[str], list[int]]:
    """The first line that holds all the names: its number, separator, cells and their places."""
    nearest, most = [], (-1, 0)
    for number, mark, cells in _readings(lines, separator):
        if (places := _places(cells, names)) is not None:
            return number, mark, cells, places
        found = len({*map(_folded, cells)} & {*map(_folded, names)})
        if (found, min(len(cells), 2)) > most:
            nearest, most = cells, (found, min(len(cells), 2))
    if not nearest:
        raise InputError("The file is empty.")
    advice = " If the columns are split or spelt wrongly, pass --separator or --encoding."
    raise _absent(nearest, names, advice)


def _readings(lines: Sequence[str], separator: str | None) -> Iterator[tuple[int, str, list[str]]]:
    """The row that starts on each line: its last line's number, its separator and its cells."""
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    for above, line in enumerate(lines):
        try:
            mark = separator or sniffer.sniff(line[:2000], _SEPARATORS).delimiter
            # A quoted name may run over several lines.
            rows = csv.reader(lines[above:], delimiter=mark, skipinitialspace=True)
            cells = next(rows)
        except csv.Error:  # a title or an empty line
            yield above + 1, ",", [line] if line.strip() else []
        else:
            yield above + rows.line_num, mark, cells


def _places(header: Sequence[str], names: Sequence[str]) -> list[int] | None:
    """Where each name stands. Its exact spelling comes before other letter cases."""
    matches = [
        [k for k, cell in enumerate(header) if cell.strip() == name]
        or [k for k, cell in enumerate(header) if _folded(cell) == _folded(name)]
        for name in names
    ]
    if not all(matches):
        return None
    for name, found in zip(names, matches, strict=True):
        if len(found) > 1:
            raise InputError(
                f"Columns {found[0] + 1} and {found[1] + 1} are both called {name!r}. Rename one."
            )
    return [found[0] for found in matches]


def _folded(name: str) -> str:
    return re.sub(r"\s+", " ", normalize("NFKC", name)).strip().casefold()


def _absent(header: Sequence[str], names: Sequence[str], advice: str = "") -> InputError:
    name = next(name for name in names if _folded(name) not in map(_folded, header))
    known = [cell.strip()[:80] for cell in header[:50]]
    return InputError(f"The file has no column {name!r}.{suggest(name, known)}{advice}")
