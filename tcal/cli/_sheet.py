"""What every format is read into, and how columns are found by name."""

import re
from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import Any, TypeVar
from unicodedata import normalize

import attrs
import numpy as np

from tcal.core import Indices, InputError, import_extra, suggest

HEADER_WITHIN = 200
_NO_TITLE = r"|Unnamed: \d+|__index_level_\d+__"
"""How programs head the numbers of their rows."""
Where = TypeVar("Where")


@attrs.frozen(eq=False)
class Sheet:
    """An Arrow table, the places in it of the names asked for, and each row's number in the file.

    The table also has the columns of text that nobody asked for, where "Total" may stand.
    `titles` holds the heading of each of its columns.
    """

    table: Any
    places: dict[str, int]
    numbers: Indices
    unit: str
    titles: Sequence[str]
    separator: str | None = None

    def column(self, name: str) -> Any:
        return self.table.column(self.places[name])

    def with_the_rest(self) -> "Sheet":
        """With a place for each other column that has a heading."""
        taken = set(self.places.values())
        titles = ["" if k in taken else title.strip() for k, title in enumerate(self.titles)]
        rest = _places(titles, [title for title in titles if not re.fullmatch(_NO_TITLE, title)])
        return attrs.evolve(self, places=(rest or {}) | self.places)

    def place(self, row: int) -> str:
        return f"{self.unit} {self.numbers[row]}"


class NoHeader(InputError):
    """No row has all the names. `found` is how many the nearest has."""

    found = -1


def arrow(part: str = "") -> ModuleType:
    return import_extra(f"pyarrow.{part}" if part else "pyarrow", "frames")


def is_text(kind: Any) -> bool:
    """Whether an Arrow type is text, or categories of text."""
    kind = kind.value_type if arrow().types.is_dictionary(kind) else kind
    return str(kind) in ("string", "large_string", "string_view")


def to_numpy(column: Any) -> np.typing.NDArray[Any]:
    """Arrow's own conversion first imports pandas, which doubles the time for a small file."""
    whole = column.combine_chunks() if hasattr(column, "chunks") else column
    return np.asarray(whole) if whole.null_count else np.from_dlpack(whole)


def rows_where(mask: Any) -> Indices:
    return to_numpy(arrow("compute").indices_nonzero(mask.combine_chunks())).astype(np.intp)


def holds_byte(text: Any, low: int, high: int) -> bool:
    """False if no cell has a byte in this range: far quicker than a search cell by cell."""
    buffers = (chunk.buffers()[2] for chunk in text.chunks)
    contents = (np.frombuffer(buffer, np.uint8) for buffer in buffers if buffer)
    return any(((each >= low) & (each <= high)).any() for each in contents)


def find_header(
    rows: Iterable[tuple[Where, Sequence[str]]], names: Sequence[str], advice: str = ""
) -> tuple[Where, Sequence[str], dict[str, int]]:
    """The first of the rows that holds all the names: where it is, its cells and their places."""
    nearest: Sequence[str] = []
    most = (-1, 0)
    for where, cells in rows:
        if (places := _places(cells, names)) is not None:
            return where, cells, places
        found = len({*map(folded, cells)} & {*map(folded, names)})
        if any(map(str.strip, cells)) and (found, min(len(cells), 2)) > most:
            nearest, most = cells, (found, min(len(cells), 2))
    if not nearest:
        raise NoHeader("The file is empty.")
    name = next(name for name in names if folded(name) not in map(folded, nearest))
    known = [cell.strip()[:80] for cell in nearest[:50]]
    error = NoHeader(f"The file has no column {name!r}.{suggest(name, known)}{advice}")
    error.found = most[0]
    raise error


def folded(name: str) -> str:
    return re.sub(r"\s+", " ", normalize("NFKC", name)).strip().casefold()


def _places(header: Sequence[str], names: Sequence[str]) -> dict[str, int] | None:
    """Where each name stands. Its exact spelling comes before other letter cases."""
    matches = {
        name: [k for k, cell in enumerate(header) if cell.strip() == name]
        or [k for k, cell in enumerate(header) if folded(cell) == folded(name)]
        for name in names
    }
    if not all(matches.values()):
        return None
    for name, found in matches.items():
        if len(found) > 1:
            raise InputError(
                f"Columns {found[0] + 1} and {found[1] + 1} are both called {name!r}. Rename one."
            )
    return {name: found[0] for name, found in matches.items()}
