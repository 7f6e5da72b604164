"""The page of `tcal monitor`: its alarms, and each monitor's evidence over time."""

import attrs

from tcal.monitoring import Watchlist
from tcal.reporting._page import Draft, Report, figure, section

_MOST_FIGURES = 12


def monitor_report(watchlist: Watchlist, title: str) -> Report:
    table, watches = watchlist.table(), watchlist.watches
    findings = [f"{alarm[0].upper()}{alarm[1:]}." for alarm in watchlist.alarms.values()]
    shown = sorted(watches, key=lambda labels: watches[labels].pvalue)[:_MOST_FIGURES]
    figures = [figure(watches[key].monitor.plot, watchlist.name_of(key)) for key in shown]
    text = "An alarm is raised when a monitor's evidence first reaches its threshold."
    text += f" The {len(shown)} with the most are drawn." * (len(shown) < len(watches))
    evidence = section("Monitors", text, tables=[attrs.evolve(table, notes=())], figures=figures)
    return Draft(findings or ["No alarm."], [evidence], table.notes).finished(title)
