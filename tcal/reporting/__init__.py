"""Comparison tables, the HTML report and the command line."""

from tcal.reporting._compare import compare
from tcal.reporting._comparison import Comparison
from tcal.reporting._page import Report
from tcal.reporting._report import report

__all__ = ["Comparison", "Report", "compare", "report"]
