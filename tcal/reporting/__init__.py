"""The HTML report."""

from tcal.reporting._audit_page import audit_report
from tcal.reporting._demo import demo_report
from tcal.reporting._monitor_page import monitor_report
from tcal.reporting._page import Report
from tcal.reporting._report import leaderboard_report, report

__all__ = [
    "Report",
    "audit_report",
    "demo_report",
    "leaderboard_report",
    "monitor_report",
    "report",
]
