"""Text with a separator between its columns, plain or compressed."""

import codecs
import csv
import re
import sys
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from tcal.cli._sheet import (
    HEADER_WITHIN,
    Sheet,
    arrow,
    find_header,
    holds_byte,
    rows_where,
    to_numpy,
)
from tcal.core import Indices, InputError, import_extra

_SEPARATORS = ",\t;|"
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_LINE_END = r"\r\n|\r|\n"
_LINE = rf"[^\r\n]*(?:{_LINE_END}|\Z)"
_NUMBER_OR_GAP = r"\s*([-+−]?[\d.,]+(e[-+]?\d+)?%?|na|nan|)\s*"


@attrs.frozen
class _Layout:
    """`above` counts the lines down to the end of the header, and `width` the cells of a row."""

    above: int
    separator: str
    width: int
    places: dict[str, int]
    titles: list[str]


def read_delimited(
    path: str,
    names: Sequence[str],
    numeric: Sequence[str],
    separator: str | None,
    encoding: str,
    *,
    plain: bool,
) -> Sheet:
    """With `plain`, the `numeric` columns become numbers at once if spelt as programs do."""
    text = _text(path, encoding)
    lines = [line[0] for line in islice(re.finditer(_LINE, text), 2 * HEADER_WITHIN)]
    layout = _layout(lines, names, separator)
    body = arrow().py_buffer(text.encode()).slice(len("".join(lines[: layout.above]).encode()))
    body = body if len(body) else arrow().py_buffer(b"\n")
    quoted = '"' in text
    del text  # which makes room for the table
    # Between other separators, the spelling of a number must show what its point means.
    numbers = [layout.places[name] for name in numeric]
    table, skipped = _table(body, layout, numbers * (plain and layout.separator == ","), quoted)
    rows = np.arange(len(table) + len(skipped)) + layout.above + 1
    rows = np.delete(rows, skipped) if skipped else rows
    if quoted:
        rows += _line_breaks(table, rows, layout, numbers)
    if (filled := _filled(table)) is not None:
        table, rows = table.filter(filled), rows[rows_where(filled)]
    return Sheet(table, layout.places, rows, "line", layout.titles, layout.separator)


def _text(path: str, encoding: str) -> str:
    web = import_extra("webencodings", "frames")
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Try utf-8 or cp1252.") from None
    content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    try:
        if compression := _COMPRESSIONS.get(Path(path).suffix.lower()):
            content = arrow().input_stream(arrow().py_buffer(content), compression).read()
        return str(
            web.decode(content, web.Encoding(encoding, codecs.lookup(encoding)), "strict")[0]
        )
    except OSError as error:
        raise InputError(f"Cannot unpack {path}: {error}") from None
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding} text ({error}). Name its encoding, as in --encoding cp1252. "
            "The name of a file in another format must end in .xlsx, .parquet, .gz or the like."
        ) from None


def _layout(lines: Sequence[str], names: Sequence[str], separator: str | None) -> _Layout:
    advice = " If the columns are split or spelt wrongly, pass --separator or --encoding."
    (above, mark), header, places = find_header(_readings(lines, separator), names, advice)
    shift = 0
    rows = [row for row in _rows(lines[above:], mark) if any(map(str.strip, row))]
    rows = rows[:-1] if lines[-1] else rows  # the last may be cut short
    width = len(header)
    if rows and all(len(row) == width + 1 for row in rows):
        quoted = lines[above].startswith('"')
        firsts = [row[0] for row in rows]
        counting = firsts == [str(k + 1) for k in range(len(rows))]
        if not any(row[-1].strip() for row in rows):
            width += not (quoted and counting)  # a separator ends each row, unless R may be at work
        elif len(set(firsts)) == len(rows) and (
            quoted or (counting and len(rows) > 1) or all(map(_has_letters, firsts))
        ):
            width, shift = width + 1, 1  # R gives its row names no heading
    places = {name: k + shift for name, k in places.items()}
    return _Layout(above, mark, width, places, [""] * shift + [*header])


def _has_letters(cell: str) -> bool:
    return not re.fullmatch(_NUMBER_OR_GAP, cell, re.IGNORECASE)


def _readings(
    lines: Sequence[str], separator: str | None
) -> Iterator[tuple[tuple[int, str], list[str]]]:
    """Each way to split the row that starts on each line, under its last line and its separator.

    Spaces come last of all, since they also split a title.
    """
    for marks in [separator] if separator else [_SEPARATORS, " "]:
        for above, line in enumerate(lines[:HEADER_WITHIN]):
            for mark in sorted(marks, key=line.count, reverse=True):
                # A quoted name may run over several lines.
                rows = csv.reader(lines[above:], delimiter=mark, skipinitialspace=mark != " ")
                try:
                    cells = next(rows, [])
                except csv.Error:  # a title with a stray quote
                    continue
                yield (above + rows.line_num, mark), cells


def _rows(lines: Sequence[str], separator: str) -> list[list[str]]:
    try:
        return list(csv.reader(lines, delimiter=separator))
    except csv.Error:  # a cell too long for this look at the first rows
        return []


def _table(body: Any, layout: _Layout, numbers: list[int], quoted: bool) -> tuple[Any, list[int]]:
    """The cells, and which rows were skipped as blank. A tidy file is read once, in threads."""
    parser, blank, ragged = arrow("csv"), [], []
    texts = {str(place): arrow().string() for place in range(layout.width)}

    def on_ragged(row: Any) -> str:
        if row.text.replace(layout.separator, "").strip():
            ragged.append(row)
            return "error"
        blank.append(row.number - 1)
        return "skip"

    def read(types: dict[str, Any], tidy: bool) -> Any:
        return parser.read_csv(
            body,
            # A single thread knows the number of each row.
            parser.ReadOptions(
                column_names=list(types), use_threads=tidy, block_size=1 << (22 if tidy else 26)
            ),
            parser.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
                invalid_row_handler=None if tidy else on_ragged,
            ),
            parser.ConvertOptions(column_types=types, null_values=[""], check_utf8=False),
        )

    try:
        return read(texts | {str(place): arrow().float64() for place in numbers}, tidy=True), []
    except arrow().ArrowInvalid:
        pass
    try:
        return read(texts, tidy=False), blank
    except arrow().ArrowInvalid:
        if not ragged:
            raise
    raise InputError(
        f"Line {layout.above + ragged[0].number} does not have the {layout.width} cells of the "
        f"header: {ragged[0].text[:80]!r}. Mend or remove that line; a value that holds "
        f"{layout.separator!r} needs quotes."
    )


def _filled(table: Any) -> Any:
    """Which rows hold anything, or None if all do."""
    compute, filled = arrow("compute"), None
    for column in sorted(table.columns, key=lambda column: column.type == "string"):
        if column.type == "string":
            own = compute.binary_length(compute.utf8_trim_whitespace(column)).cast("bool")
        else:
            own = column.is_valid()
        filled = own if filled is None else compute.or_(filled, own)
        if compute.all(filled).as_py():
            return None
    return filled


def _line_breaks(table: Any, rows: Indices, layout: _Layout, numbers: list[int]) -> Indices:
    """How many quoted line breaks precede each row. A stray quote must not swallow rows."""
    compute = arrow("compute")
    breaks, suspect = np.zeros(len(table), np.intp), np.zeros(len(table), bool)
    for column in table.columns:
        if column.type == "string" and holds_byte(column, 10, 13):
            own = to_numpy(compute.count_substring_regex(column, _LINE_END))
            marks = to_numpy(compute.count_substring(column, layout.separator))
            suspect |= (own > 0) & (marks >= layout.width - 1)
            breaks += own
    before: Indices = np.cumsum(breaks) - breaks
    for row in np.flatnonzero(suspect):
        if _is_several_rows([column[row].as_py() for column in table.columns], layout, numbers):
            raise InputError(
                f"A quote opens in line {rows[row] + before[row]} and takes in what looks like "
                "another row. Close the quote, or take the line break out of that cell."
            )
    return before


def _is_several_rows(cells: list[Any], layout: _Layout, numbers: list[int]) -> bool:
    """Whether, without the quotes, more than one of the row's lines would pass for a row."""
    mark = layout.separator
    texts = ["" if cell is None else str(cell) for cell in cells]
    whole = mark.join(t if re.search(_LINE_END, t) else t.replace(mark, "") for t in texts)
    lines = [line.split(mark) for line in re.split(_LINE_END, whole)]
    full = [line for line in lines if len(line) == layout.width]
    return sum(not any(_has_letters(line[k]) for k in numbers) for line in full) > 1
