"""From a file's cells to features, which may be numbers, dates or labels."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from tcal._data import TypedColumn, as_column
from tcal.cli import _values
from tcal.cli._sheet import Sheet, arrow, rows_where
from tcal.core import InputError

_LIKE_A_NUMBER = r"^[+−-]?[\d.,'’\s\x{a0}\x{202f}]*\d([eE][+-]?\d+|\PN?%)?$"
_CODE = r"^0\d"
_LIKE_A_DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|\pL{3})[-/. ](\d\d){1,2})([T ]|$)"
_ISO = r"^\d{4}-\d\d-\d\d([T ]\d|$)"
_SAMPLE = 1000
_OR_LABELS = "If the column holds labels, name it in --categories."


def features(
    sheet: Sheet,
    names: Sequence[str],
    judged: Sequence[str],
    decimal: str | None,
    thousands: str | None,
) -> dict[str, TypedColumn]:
    """Mostly numbers or dates must be nothing else. The `judged` help to show the decimal mark."""
    found, numeric = {}, []
    for name in names:
        cells = sheet.column(name)
        if str(cells.type) in ("string", "large_string", "string_view"):
            cells = _values.with_gaps(name, cells)
            if _mostly(cells, _LIKE_A_DATE):
                found[name] = as_column(name, _times(sheet, name, cells))
                continue
            if _mostly(cells, _LIKE_A_NUMBER) and not len(_values.matching(cells, _CODE)):
                numeric.append(name)
                continue
        found[name] = _values.labels(sheet, name)
    # A workbook's own numbers are spelt with a point, whatever mark its text has.
    mark, shown = (decimal, judged) if sheet.separator else (None, ())
    try:
        values = _values.numbers(sheet, [*shown, *numeric], mark, thousands) if numeric else {}
    except InputError as error:
        raise InputError(f"{error} {_OR_LABELS}") from None
    found |= {name: as_column(name, values[name]) for name in numeric}
    return {name: found[name] for name in names}


def _mostly(cells: Any, pattern: str) -> bool:
    sample = cells.drop_null()[:_SAMPLE]
    return len(sample) > 0 and 2 * len(_values.matching(sample, pattern)) > len(sample)


def _times(sheet: Sheet, name: str, cells: Any) -> Any:
    """The year must come first, as 01/02/2020 is two different days."""
    compute = arrow("compute")
    text = compute.replace_substring_regex(cells, r"^(\d{4})[/.](\d\d)[/.]", r"\1-\2-")
    for kind in (arrow().date32(), arrow().timestamp("us"), arrow().timestamp("us", "UTC")):
        with suppress(arrow().ArrowInvalid):
            text.drop_null()[:1].cast(kind)  # a cast that fails on every row is slow
            return text.cast(kind)
    others = rows_where(compute.invert(compute.match_substring_regex(text, _ISO)))
    held = "dates that are invalid or differ in form"
    if len(others):
        held = f"{cells[others[0]].as_py()[:60]!r} in {sheet.place(others[0])}"
    raise InputError(f"Column {name!r} holds {held}. Write dates as 2024-01-31. {_OR_LABELS}")
