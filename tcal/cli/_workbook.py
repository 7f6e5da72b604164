"""A sheet of an Excel or OpenDocument workbook."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tcal._results import listed
from tcal.cli._sheet import HEADER_WITHIN, NoHeader, Sheet, arrow, find_header
from tcal.core import InputError, import_extra, suggest

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_workbook(
    path: str, names: Sequence[str], numeric: Sequence[str], title: str | None, decimal: str
) -> Sheet:
    """The sheet with this `title`, or else the one visible sheet that has all the names."""
    calamine = import_extra("python_calamine", "frames")
    try:
        with open(path, "rb") as file:
            book = calamine.load_workbook(file)
        if title is not None and title not in book.sheet_names:
            raise InputError(f"There is no sheet {title!r}.{suggest(title, book.sheet_names)}")
        visible = calamine.SheetVisibleEnum.Visible
        titles = [each.name for each in book.sheets_metadata if each.visible == visible]
        merges = not path.lower().endswith(".ods")  # the library cannot tell them there
        load = partial(book.get_sheet_by_name, load_merged_cells=merges)
        pages = [*map(load, [title] if title else titles)]
    except calamine.CalamineError as error:
        raise InputError(f"Cannot read {path} as a workbook: {error}") from None
    page, above, places = _choose(pages, names)
    rows = page.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in page.merged_cell_ranges if merges else ():
        if above <= top < len(rows) and left not in (places[name] for name in numeric):
            for row in rows[top : bottom + 1]:  # a merged label belongs to every row that it spans
                row[left : left + 1] = rows[top][left : left + 1]
    kept = [k for k in range(above, len(rows)) if any(map(_written, rows[k]))]
    numbers = {places[name] for name in numeric}
    columns = {
        str(place): _column([rows[k][place] for k in kept], place in numbers, decimal)
        for place in range(len(rows[0]))
    }
    titles = [*map(_written, rows[above - 1])]
    return Sheet(arrow().table(columns), places, np.array(kept, np.intp) + 1, "row", titles)


def _choose(pages: Sequence[Any], names: Sequence[str]) -> tuple[Any, int, dict[str, int]]:
    found, misses = [], [NoHeader("The file is empty.")]
    for page in pages:
        top = page.to_python(skip_empty_area=False, nrows=HEADER_WITHIN) if page.height else []
        try:
            above, _, places = find_header(enumerate(([*map(_written, r)] for r in top), 1), names)
        except NoHeader as miss:
            misses.append(miss)
        else:
            found.append((page, above, places))
    if not found:
        raise max(misses, key=lambda miss: miss.found)
    if len(found) > 1:
        titles = listed(repr(page.name) for page, *_ in found)
        raise InputError(f"The sheets {titles} each have these columns. Choose one with --sheet.")
    return found[0]


def _column(cells: list[Any], numeric: bool, decimal: str) -> Any:
    """Where some numbers are stored as text, the others are spelt like them."""
    if numeric and all(type(cell) in (float, int) for cell in cells):
        return arrow().array(np.array(cells, dtype=float))
    mark = decimal if numeric else "."
    return arrow().array([_written(cell, mark) for cell in cells], "string")


def _written(cell: Any, decimal: str = ".") -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return str(cell).strip()
