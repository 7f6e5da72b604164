"""What results share: tables, wording, progress and the writing of files."""

from tcal._results._estimate import Estimate, table_of
from tcal._results._table import Table, Tabular
from tcal._results._tasks import run_tasks
from tcal._results._text import as_html, printable, printable_lines
from tcal._results._wording import (
    NOTABLE,
    about_the_proviso,
    counted,
    listed,
    p_is,
    p_text,
    percent,
    rounded,
)
from tcal._results._writing import write_text

__all__ = [
    "NOTABLE",
    "Estimate",
    "Table",
    "Tabular",
    "about_the_proviso",
    "as_html",
    "counted",
    "listed",
    "p_is",
    "p_text",
    "percent",
    "printable",
    "printable_lines",
    "rounded",
    "run_tasks",
    "table_of",
    "write_text",
]
