"""What results share: tables, wording, progress and the writing of files."""

from tcal._results._estimate import Estimate, table_of
from tcal._results._table import Table, Tabular
from tcal._results._tasks import run_tasks
from tcal._results._wording import NOTABLE, counted, listed, p_is, percent, rounded

__all__ = [
    "NOTABLE",
    "Estimate",
    "Table",
    "Tabular",
    "counted",
    "listed",
    "p_is",
    "percent",
    "rounded",
    "run_tasks",
    "table_of",
]
