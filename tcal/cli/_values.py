"""From a file's cells to numbers and labels. Nothing ambiguous is guessed."""

import re
from collections.abc import Sequence
from typing import Any
from unicodedata import normalize

import numpy as np

from tcal._data import Coded
from tcal.cli._files import Sheet, to_numpy
from tcal.core import Array, InputError, import_extra

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_MISSING = r"^(|na|n/a|#n/a|<na>|nan|null|none|\.|-)$"
_WHOLE_OR_GROUPED = r"^(|0|-?[1-9]\d{0,2}(\.\d{3})?)$"
_FEWEST_SUMMED = 5
_SPELLINGS = {"^true$": "1", "^false$": "0", "−": "-"}


def numbers(
    sheet: Sheet, name: str, *, decimal: str | None, thousands: str | None, gaps: bool
) -> Array:
    """With `gaps`, a missing value is NaN and no error."""
    arrow = import_extra("pyarrow", "frames")
    cells = sheet.columns[name]
    if arrow.types.is_floating(cells.type) or arrow.types.is_integer(cells.type):
        values = to_numpy(cells.cast(arrow.float64(), safe=False))
    elif arrow.types.is_temporal(cells.type) or arrow.types.is_nested(cells.type):
        raise InputError(f"Column {name!r} holds {cells.type}, not numbers.")
    elif arrow.types.is_decimal(cells.type):
        values = _parse(sheet, name, cells.cast(arrow.string()), ".", None)
    else:
        try:
            text = cells.cast(arrow.string())
        except arrow.ArrowException:
            raise InputError(f"Column {name!r} holds {cells.type}, not numbers.") from None
        if not (decimal or thousands) and sheet.separator != ",":
            _refuse_unclear_points(sheet, name, text)
        values = _parse(sheet, name, text, decimal or ".", thousands)
    if (infinite := np.isinf(values)).any():
        raise InputError(f"Column {name!r} is infinite in {sheet.place(int(infinite.argmax()))}.")
    if not gaps and (missing := np.isnan(values)).any():
        raise InputError(
            f"Column {name!r} has no value in {sheet.place(int(missing.argmax()))} "
            f"({missing.sum():,} missing in all). Fill them in, or pass --drop-missing to leave "
            "such rows out for every model."
        )
    return values


def labels(sheet: Sheet, name: str) -> Coded:
    """Text stays as written, so "01" and "NA" are labels. Whole numbers sort as numbers."""
    arrow = import_extra("pyarrow", "frames")
    kind = sheet.columns[name].type  # Parquet keeps categories in a dictionary of their own
    try:
        coded = (
            sheet.columns[name]
            .cast(getattr(kind, "value_type", kind))
            .combine_chunks()
            .dictionary_encode(null_encoding="encode")
        )
    except arrow.ArrowException:
        raise InputError(f"Column {name!r} holds values that cannot serve as labels.") from None
    distinct = [
        normalize("NFC", label) or None if isinstance(label, str) else label
        for label in coded.dictionary.to_pylist()
    ]
    if all(
        re.fullmatch(r"0|-?[1-9][0-9]{0,17}", str(label)) for label in distinct if label is not None
    ):
        distinct = [None if label is None else int(label) for label in distinct]
    return Coded(to_numpy(coded.indices), distinct)


def refuse_totals(sheet: Sheet, columns: Sequence[Array]) -> None:
    """A spreadsheet's last row is often the sum of the others, which would swamp every score."""
    if all(
        np.count_nonzero(values[:-1]) >= _FEWEST_SUMMED
        and np.isclose(values[-1], np.nansum(values[:-1]), rtol=1e-4, atol=0)
        for values in columns
    ):
        raise InputError(
            f"The last row, {sheet.place(-1)}, holds the totals of those above it. Remove it, or "
            "move it up if it is an observation."
        )


def _refuse_unclear_points(sheet: Sheet, name: str, cells: Any) -> None:
    """Beside 950, much of Europe writes 1.234 for a whole number."""
    compute = import_extra("pyarrow.compute", "frames")
    if compute.all(compute.match_substring_regex(cells, _WHOLE_OR_GROUPED)).as_py():
        pointed = compute.match_substring(cells, ".")
        row = compute.index(pointed, True).as_py()
        if row >= 0 and not compute.all(pointed).as_py():
            raise InputError(
                f"Column {name!r} holds {cells[row].as_py()!r} in {sheet.place(row)} among whole "
                "numbers. Pass --decimal . if that is a decimal point, or --decimal , "
                "--thousands . if it marks thousands."
            )


def _parse(sheet: Sheet, name: str, cells: Any, decimal: str, thousands: str | None) -> Array:
    arrow, compute = import_extra("pyarrow", "frames"), import_extra("pyarrow.compute", "frames")
    text = cells
    if thousands:
        mark = r"[ \x{a0}\x{202f}]" if thousands.isspace() else rf"\x{{{ord(thousands):x}}}"
        grouped = rf"^[+−-]?[1-9]\d{{0,2}}({mark}\d{{3}})+([{decimal}]\d*)?$"
        bare = compute.replace_substring_regex(text, mark, "")
        text = compute.if_else(compute.match_substring_regex(text, grouped), bare, text)
    if decimal == ",":
        # A point may now stand for thousands, so it must not pass for the decimal mark.
        text = compute.replace_substring(compute.replace_substring(text, ".", ".."), ",", ".")
    try:
        return to_numpy(text.cast(arrow.float64()))
    except arrow.ArrowInvalid:
        text = compute.utf8_lower(text)
    for spelling, plain in _SPELLINGS.items():
        text = compute.replace_substring_regex(text, spelling, plain)
    missing = compute.match_substring_regex(cells, _MISSING, ignore_case=True)
    text = compute.if_else(missing, None, text)
    row = compute.index(compute.match_substring_regex(text, _NUMBER), False).as_py()
    if row >= 0:
        cell = cells[row].as_py()
        raise InputError(
            f"Column {name!r} holds {cell[:60]!r} in {sheet.place(row)}, which is not a number. "
            + _advice(cell, decimal)
        )
    return to_numpy(text.cast(arrow.float64()))


def _advice(cell: str, decimal: str) -> str:
    if not re.fullmatch(r"[+−-]?[\d.,'’\s]+([eE][+-]?\d+)?", cell):
        return "Correct it, or remove that line."
    other = "," if decimal == "." else "."
    return (
        f"The decimal mark is taken to be {decimal!r}: pass --decimal {other} if that is wrong, "
        "and --thousands with the mark between thousands if there is one."
    )
