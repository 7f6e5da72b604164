"""From a file's cells to features, which may be numbers, dates or labels."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from tcal._data import TypedColumn, as_column
from tcal.cli import _values
from tcal.cli._sheet import Sheet, arrow
from tcal.core import InputError

_LIKE_A_NUMBER = r"^[+−-]?[\d.,'’\s\x{a0}\x{202f}]*\d([eE][+-]?\d+|\PN?%)?$"
_CODE = r"^0\d"


def features(
    sheet: Sheet,
    names: Sequence[str],
    judged: Sequence[str],
    decimal: str | None,
    thousands: str | None,
) -> dict[str, TypedColumn]:
    """A column of mostly numbers must hold nothing else. The `judged` help to show the mark."""
    found, numeric = {}, []
    for name in names:
        cells = sheet.column(name)
        if str(cells.type) in ("string", "large_string", "string_view"):
            cells = _values.with_gaps(name, cells)
            present = len(cells) - cells.null_count
            numbers = len(_values.matching(cells, _LIKE_A_NUMBER))
            if 2 * numbers > present and not len(_values.matching(cells, _CODE)):
                numeric.append(name)
                continue
            if present and (times := _as_times(cells)) is not None:
                found[name] = as_column(name, times)
                continue
        found[name] = _values.labels(sheet, name)
    # A workbook's own numbers are spelt with a point, whatever mark its text has.
    mark, shown = (decimal, judged) if sheet.separator else (None, ())
    try:
        values = _values.numbers(sheet, [*shown, *numeric], mark, thousands) if numeric else {}
    except InputError as error:
        raise InputError(f"{error} If the column holds labels, name it in --categories.") from None
    found |= {name: as_column(name, values[name]) for name in numeric}
    return {name: found[name] for name in names}


def _as_times(cells: Any) -> Any:
    """Only ISO 8601 is taken, as 01/02/2020 is two different days."""
    for kind in (arrow().date32(), arrow().timestamp("us"), arrow().timestamp("us", "UTC")):
        with suppress(arrow().ArrowInvalid):
            cells.drop_null()[:1].cast(kind)  # a cast that fails on every row is slow
            return cells.cast(kind)
    return None
