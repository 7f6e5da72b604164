"""From a file's cells to numbers and labels. Nothing ambiguous is guessed."""

import re
from collections.abc import Mapping, Sequence
from typing import Any
from unicodedata import normalize

import numpy as np

from tcal._data import Coded, TypedColumn, as_column
from tcal.cli._sheet import Sheet, arrow, holds_byte, is_text, rows_where, to_numpy
from tcal.core import Array, InputError

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_MISSING = r"^(|na|n/a|#n/a|<na>|nan|null|none|\.|-)$"
_PERCENT = r"[ \x{a0}\x{202f}]?%$"
_SPELLINGS = {"^true$": "1", "^false$": "0", "−": "-", _PERCENT: "e-2"}
_SAMPLE = 1000


def numbers(
    sheet: Sheet, names: Sequence[str], decimal: str | None, thousands: str | None
) -> dict[str, Array]:
    """NaN where a value is missing. Without `decimal`, the columns together must show the mark."""
    types, found, texts = arrow().types, {}, {}
    for name in names:
        cells = sheet.column(name)
        if types.is_floating(cells.type) or types.is_integer(cells.type):
            found[name] = to_numpy(cells.cast("float64", safe=False))
        elif types.is_decimal(cells.type):
            found[name] = _parse(sheet, name, _as_text(name, cells), ".", None)
        else:
            texts[name] = _as_text(name, cells)
    decimal = decimal or _decimal_mark(sheet, texts)
    found |= {name: _parse(sheet, name, text, decimal, thousands) for name, text in texts.items()}
    for name, values in found.items():
        if (infinite := np.isinf(values)).any():
            place = sheet.place(int(infinite.argmax()))
            raise InputError(f"Column {name!r} is infinite in {place}.")
    return found


def refuse_gaps(sheet: Sheet, name: str, values: Array) -> None:
    if (missing := np.isnan(values)).any():
        raise InputError(
            f"Column {name!r} has no value in {sheet.place(int(missing.argmax()))} "
            f"({missing.sum():,} missing in all). Fill them in, or pass --drop-missing to leave "
            "such rows out for every model."
        )


def labels(sheet: Sheet, name: str) -> TypedColumn:
    """Text stays as written, so "01" and "NA" are labels. Whole numbers sort as numbers."""
    cells = sheet.column(name)
    if not is_text(cells.type) or getattr(cells.type, "ordered", False):
        return as_column(f"Column {name!r}", sheet.table.select([sheet.places[name]]))
    coded = cells.cast("string").combine_chunks().dictionary_encode(null_encoding="encode")
    distinct: list[Any] = [
        normalize("NFC", (label or "").strip()) or None for label in coded.dictionary.to_pylist()
    ]
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in distinct if label):
        distinct = [label and int(label) for label in distinct]
    return as_column(name, Coded(to_numpy(coded.indices), distinct))


def with_gaps(name: str, cells: Any) -> Any:
    """Trimmed text, with nulls for the spellings of a missing number."""
    text, compute = _as_text(name, cells), arrow("compute")
    missing = compute.match_substring_regex(text, _MISSING, ignore_case=True)
    return compute.if_else(missing, None, text)


def _as_text(name: str, cells: Any) -> Any:
    refusal = InputError(f"Column {name!r} holds {cells.type}, not numbers.")
    if arrow().types.is_temporal(cells.type):
        raise refusal
    try:
        return arrow("compute").utf8_trim_whitespace(cells.cast("string"))
    except arrow().ArrowException:
        raise refusal from None


def _decimal_mark(sheet: Sheet, texts: Mapping[str, Any]) -> str:
    """1,5 and 0.250 show their mark. 3.030 does not: much of Europe writes 3030 so."""
    unclear = []
    for most in (_SAMPLE, None):  # the first rows nearly always settle it
        for name, cells in texts.items():
            for mark in ".,":
                if not holds_byte(cells[:most], ord(mark), ord(mark)):
                    continue
                marked = matching(cells[:most], rf"^[+−-]?\d*[{mark}]\d+([eE][+-]?\d+|\PN?%)?$")
                grouped = matching(cells[:most], rf"^[+−-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$")
                if len(marked) > len(grouped):
                    return mark
                # Where commas part the columns, or cells have types, a point is a decimal point.
                if len(grouped) and (mark == "," or sheet.separator not in (",", " ", None)):
                    unclear.append((name, int(grouped[0]), mark))
    if unclear:
        name, row, mark = unclear[0]
        raise InputError(
            f"Column {name!r} holds {texts[name][row].as_py()!r} in {sheet.place(row)}, which is "
            f"ambiguous. Pass --decimal {mark} if that is the decimal mark, or --thousands {mark} "
            "if it marks thousands."
        )
    return "."


def matching(cells: Any, pattern: str) -> Any:
    return rows_where(arrow("compute").match_substring_regex(cells, pattern))


def _parse(sheet: Sheet, name: str, cells: Any, decimal: str, thousands: str | None) -> Array:
    compute, text = arrow("compute"), cells
    if thousands:
        mark = r"[ \x{a0}\x{202f}]" if thousands.isspace() else rf"\x{{{ord(thousands):x}}}"
        grouped = rf"^[+−-]?[1-9]\d{{0,2}}({mark}\d{{3}})+([{decimal}]\d*)?$"
        bare = compute.replace_substring_regex(text, mark, "")
        text = compute.if_else(compute.match_substring_regex(text, grouped), bare, text)
    if decimal == ",":
        # A point may now stand for thousands, so it must not pass for the decimal mark.
        text = compute.replace_substring(compute.replace_substring(text, ".", ".."), ",", ".")
    try:
        return to_numpy(text.cast("float64"))
    except arrow().ArrowInvalid:
        text = compute.utf8_lower(text)
    for spelling, plain in _SPELLINGS.items():
        text = compute.replace_substring_regex(text, spelling, plain)
    missing = compute.match_substring_regex(cells, _MISSING, ignore_case=True)
    text = compute.if_else(missing, None, text)
    if len(wrong := rows_where(compute.invert(compute.match_substring_regex(text, _NUMBER)))):
        cell = cells[wrong[0]].as_py()
        raise InputError(
            f"Column {name!r} holds {cell[:60]!r} in {sheet.place(wrong[0])}, which is not a "
            f"number. {_advice(cell, decimal)}"
        )
    values = to_numpy(text.cast("float64"))
    _refuse_unmarked_percent(sheet, name, cells, values)
    return values


def _refuse_unmarked_percent(sheet: Sheet, name: str, cells: Any, values: Array) -> None:
    """Beside 80%, 0.75 is a share, but 75 may have lost its sign."""
    if holds_byte(cells, ord("%"), ord("%")):
        unmarked = np.abs(values) > 1
        unmarked[matching(cells, _PERCENT)] = False
        if unmarked.any():
            row = int(unmarked.argmax())
            raise InputError(
                f"Column {name!r} holds {cells[row].as_py()!r} in {sheet.place(row)} among "
                "percentages, which is ambiguous. Give every value a % sign, or none."
            )


def _advice(cell: str, decimal: str) -> str:
    if not re.fullmatch(r"[+−-]?[\d.,'’\s]+([eE][+-]?\d+|%)?", cell):
        return "Correct it, or remove that line."
    other = "," if decimal == "." else "."
    return (
        f"The decimal mark is taken to be {decimal!r}: pass --decimal {other} if that is wrong, "
        "and --thousands with the mark between thousands if there is one."
    )
