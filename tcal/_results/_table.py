"""Tables in results: as text, in a notebook and as a data frame."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, Literal

import attrs
import numpy as np

from tcal._results._text import as_html, printable
from tcal._results._wording import p_text
from tcal.core import import_extra

_MOST_ROWS = 60


@attrs.frozen(eq=False, repr=False)
class Table:
    """Named columns of equal length, under an optional title and above optional notes."""

    columns: Mapping[str, Sequence[Any] | np.typing.NDArray[Any]]
    title: str = ""
    notes: Sequence[str] = ()
    keys: Sequence[str] | None = attrs.field(default=None, kw_only=True)
    """The columns that tell the rows apart. By default the first, if its labels are distinct."""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __repr__(self) -> str:
        return self.text()

    def text(self, most_rows: int | None = _MOST_ROWS) -> str:
        columns = []
        for name, values in self.columns.items():
            cells = [printable(cell) for cell in (name, *self._cells(name, most_rows))]
            pad = str.ljust if len(values) and isinstance(values[0], str) else str.rjust
            width = max(map(len, cells))
            columns.append([pad(cell, width) for cell in cells])
        lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
        notes = map(printable, self._notes(most_rows))
        return "\n".join(filter(None, [printable(self.title), *lines, *notes]))

    def html(self, most_rows: int | None = _MOST_ROWS) -> str:
        head = "".join(f"<th>{as_html(name)}</th>" for name in self.columns)
        rows = zip(*(self._cells(name, most_rows) for name in self.columns), strict=True)
        body = "".join(
            "<tr>" + "".join(f"<td>{as_html(cell)}</td>" for cell in row) + "</tr>" for row in rows
        )
        caption = f"<caption>{as_html(self.title)}</caption>" if self.title else ""
        notes = "".join(f"<p>{as_html(note)}</p>" for note in self._notes(most_rows))
        return f"<table>{caption}<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{notes}"

    def to_frame(self, backend: Literal["pandas", "polars"] = "pandas") -> Any:
        narwhals = import_extra("narwhals", "frames")
        return narwhals.from_dict(dict(self.columns), backend=backend).to_native()

    def to_xarray(self) -> Any:
        """A Dataset with one dimension for each of the `keys`, and NaN where a row is absent."""
        import_extra("xarray", "xarray")
        pandas = import_extra("pandas", "xarray")
        frame = pandas.DataFrame({name: _typed(values) for name, values in self.columns.items()})
        if (keys := self.keys) is None:
            first = frame.iloc[:, 0]
            keys = [first.name] if first.is_unique and first.dtype.kind != "f" else []
        if keys:
            return frame.set_index(list(keys)).to_xarray()
        rows = frame.rename_axis("row").to_xarray()
        return rows.squeeze("row", drop=True) if len(frame) == 1 else rows

    def _repr_html_(self) -> str:
        return self.html()

    def _cells(self, name: str, most_rows: int | None) -> list[str]:
        of_pvalues = name.startswith("pvalue")
        return [
            p_text(value) if of_pvalues and isinstance(value, float) else format_cell(value)
            for value in self.columns[name][:most_rows]
        ]

    def _notes(self, most_rows: int | None) -> list[str]:
        hidden = 0 if most_rows is None else len(self) - most_rows
        return [f"… and {hidden} more rows; .to_frame() has all."] * (hidden > 0) + [*self.notes]


class Tabular(ABC):
    """A result that prints as its table, shows it in a notebook and converts to a data frame."""

    __slots__ = ()

    @abstractmethod
    def table(self) -> Table: ...

    def to_frame(self, backend: Literal["pandas", "polars"] = "pandas") -> Any:
        return self.table().to_frame(backend)

    def to_xarray(self) -> Any:
        return self.table().to_xarray()

    def __repr__(self) -> str:
        return self.table().text()

    def _repr_html_(self) -> str:
        return self.table().html()


def _typed(values: Sequence[Any] | np.typing.NDArray[Any]) -> list[Any]:
    """With days as times, by which xarray can select, and gaps as NaN."""
    days = (np.datetime64(each, "s") if type(each) is date else each for each in values)
    return [np.nan if each is None else each for each in days]


def format_cell(value: object) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.5g}"
    return "" if value is None else str(value)
