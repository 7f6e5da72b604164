"""`tcal monitor`: give a file's new rows to the monitors in a state file."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from tcal._data import Outcomes, as_outcomes
from tcal._results import counted, listed, printable
from tcal.cli._feeds import Feed, feeds_of, label_columns
from tcal.cli._options import check_outputs, declared_outcomes, observed_in
from tcal.cli._output import DONE, FAILED, check_page, print_json, tell
from tcal.cli._reading import FileColumns, Reading, read_columns
from tcal.cli._times import Times
from tcal.core import Array, InputError, as_number, import_extra
from tcal.monitoring import Labels, Monitor, Watch, Watchlist
from tcal.saving import load, save

_LONGEST_WAIT = 600


@attrs.frozen
class _Intake:
    """What this run did to one monitor."""

    new_rows: int = 0
    seen_before: int = 0
    new_alarm: bool = False
    restarted: bool = False
    started: bool = False
    shared_times: bool = False


def monitor(options: Namespace) -> int:
    outcomes = _checked(options)
    columns = read_columns(
        options.file,
        Reading.of(options),
        judged=[options.observed, *options.predicted],
        weights=options.weights,
        further=options.further,
        others=[options.level],
        labels=[*options.by, options.model, options.time],
    )
    with columns.naming_lines():
        clock = options.time
        times = (
            None if clock is None else Times.of(clock, columns.labels[clock], options.time_format)
        )
        feeds, lacking = feeds_of(options, columns, times)
    y = observed_in(options, columns)
    # From reading the state to replacing it, so that no job overwrites another's rows.
    with _locked(options.state):
        watchlist = _opened(options, outcomes)
        _admit(watchlist, feeds, options, outcomes)
        intakes = {
            labels: _take(watch, feeds.get(labels), y, columns, times, options)
            for labels, watch in watchlist.watches.items()
        }
        save(watchlist, options.state)
    return _report(watchlist, intakes, lacking, options)


def _checked(options: Namespace) -> Outcomes:
    """Find what can be found before a long read."""
    options.by = list(dict.fromkeys(options.by or []))
    options.predicted = list(dict.fromkeys(options.predicted))
    as_number("--confidence", options.confidence, 0, 1)
    outcomes = declared_outcomes(options) or as_outcomes("real")
    if options.level and ":" in options.functional:
        raise InputError("With --level, name a family such as 'quantile' as the functional.")
    spec = f"{options.functional}:0.5" if options.level else options.functional
    Monitor(spec, horizon=options.horizon, outcomes=outcomes)
    if options.model and len(options.predicted) > 1:
        raise InputError("With --model, a table has one column of predictions.")
    if options.time_format and not options.time:
        raise InputError("--time-format needs --time: the column that it describes.")
    check_page(options.state, "--state")
    check_outputs(options)
    if options.html and os.path.realpath(options.html) == os.path.realpath(options.state):
        raise InputError("--html names the state. Choose another path.")
    return outcomes


@contextmanager
def _locked(path: str) -> Iterator[None]:
    """The system releases the lock of a job that dies."""
    filelock = import_extra("filelock", "frames")
    try:
        with filelock.FileLock(f"{os.path.realpath(path)}.lock", timeout=_LONGEST_WAIT):
            yield
    except filelock.Timeout:
        raise InputError(
            f"Another job has held {path} for {_LONGEST_WAIT} seconds. Nothing was counted; run "
            "this again when it has ended."
        ) from None


def _opened(options: Namespace, outcomes: Outcomes) -> Watchlist:
    settings = {
        "--functional": options.functional,
        "--confidence": str(options.confidence),
        "--horizon": str(options.horizon),
        "--outcomes": str(outcomes),
        "--by": ", ".join(options.by),
        **{f"--{name}": getattr(options, name) or "" for name in ("model", "level")},
        **{f"--{name}": "given" * bool(getattr(options, name)) for name in ("time", "weights")},
    }
    try:
        watchlist = load(options.state)
    except FileNotFoundError:
        grows = bool(options.by or options.model or options.level)
        return Watchlist.empty(options.confidence, label_columns(options), settings, grows=grows)
    if not isinstance(watchlist, Watchlist):
        raise InputError(f"{options.state} is from tcal.save, not from tcal monitor.")
    for name, now in settings.items():
        if (then := watchlist.settings.get(name, "")) != now:
            raise InputError(
                f"{name} was {then or 'not given'} when {options.state} was begun, and is "
                f"{now or 'not given'} now. Keep it as it was, or choose a new --state."
            )
    return watchlist


def _admit(
    watchlist: Watchlist, feeds: Mapping[Labels, Feed], options: Namespace, outcomes: Outcomes
) -> None:
    newcomers = {key: feed.spec for key, feed in feeds.items() if key not in watchlist.watches}
    if newcomers and watchlist.founders and not watchlist.reserve:
        known, new = (
            listed(repr(key[0]) for key in each) for each in (watchlist.watches, newcomers)
        )
        raise InputError(
            f"{options.state} has spent its level on {known}. Give {new} a --state of its own."
        )
    watchlist.admit(newcomers, options.horizon, outcomes)


def _take(
    watch: Watch,
    feed: Feed | None,
    y: Array,
    columns: FileColumns,
    times: Times | None,
    options: Namespace,
) -> _Intake:
    if restarted := options.restart and watch.monitor.alarm is not None:
        watch.monitor, watch.alarm_time = watch.monitor.restarted(), None
    if feed is None:
        return _Intake(restarted=restarted)
    rows, before, calm = feed.rows, watch.monitor.rows, watch.monitor.alarm is None
    started, shared_times = not before and watch.last_time is None, False
    if times is not None:
        rows = rows[np.searchsorted(times.ranks[rows], times.first_after(watch.last_time)) :]
        watch.last_time = times.text(rows[-1]) if len(rows) else watch.last_time
        shared_times = not np.diff(times.ranks[rows]).all()
    numbers = columns.numbers
    weights = None if options.weights is None else numbers[options.weights][rows]
    with columns.naming_lines(rows):
        watch.monitor.update(y[rows], numbers[feed.column][rows], weights)
    new_alarm = calm and watch.monitor.alarm is not None
    if new_alarm and times is not None:
        counted_rows = rows if weights is None else rows[weights > 0]
        watch.alarm_time = times.text(counted_rows[(watch.monitor.alarm or 0) - before - 1])
    new, old = watch.monitor.rows - before, len(feed.rows) - len(rows)
    return _Intake(new, old, new_alarm, restarted, started and not restarted, shared_times)


def _report(
    watchlist: Watchlist, intakes: Mapping[Labels, _Intake], lacking: int, options: Namespace
) -> int:
    table = watchlist.table()
    notes = [*table.notes, *_notes(intakes, lacking, options)]
    alarms = watchlist.alarms
    if options.json:
        results = [_result(watchlist, key, intake) for key, intake in intakes.items()]
        print_json({"alarm": bool(alarms), "results": results, "lacking": lacking, "notes": notes})
    else:
        new = {"new rows": [intake.new_rows for intake in intakes.values()]}
        print(attrs.evolve(table, columns={**table.columns, **new}, notes=notes).text(None))
    sys.stdout.flush()
    for key, alarm in alarms.items():
        tell(printable(f"tcal: {'new' if intakes[key].new_alarm else 'standing'} {alarm}"))
    if options.html:
        from tcal.reporting import monitor_report  # it brings the fits and the Pareto analysis

        monitor_report(watchlist, f"Monitors in {Path(options.state).name}").save(options.html)
        tell(f"Wrote {options.html}")
    return FAILED if alarms else DONE


def _notes(intakes: Mapping[Labels, _Intake], lacking: int, options: Namespace) -> Iterator[str]:
    if old := sum(intake.seen_before for intake in intakes.values()) // len(options.predicted):
        yield f"Left out {counted(old, 'row')} at or before the last time seen."
    if lacking:
        yield f"Left out {counted(lacking, 'row')} with a missing value."
    if started := sum(intake.started for intake in intakes.values()):
        yield f"Started {counted(started, 'monitor')}."
    if any(intake.shared_times for intake in intakes.values()):
        yield (
            "Rows that share a time count in the file's order, so an error that they share can "
            "raise an alarm. If that is expected, part them with --by, or average them."
        )
    if restarted := sum(intake.restarted for intake in intakes.values()):
        yield f"Restarted {counted(restarted, 'monitor')}."
    if options.time is None:
        yield "Without --time, rows count in the file's order, and again if it is given again."


def _result(watchlist: Watchlist, labels: Labels, intake: _Intake) -> dict[str, Any]:
    watch = watchlist.watches[labels]
    own, (model, *group) = watch.monitor, labels
    unfound = dict.fromkeys(["alarm", "cause", "direction", "since", "error", "mean"])
    return {
        "model": model,
        "group": dict(zip(watchlist.columns[1:], group, strict=True)),
        "rows": own.rows,
        "pvalue": watch.pvalue,
        **(unfound if own.finding is None else attrs.asdict(own.finding)),
        "alarm_time": watch.alarm_time,
        "last_time": watch.last_time,
        "share": watch.share,
        "exact": own.exact,
        **attrs.asdict(intake),
    }
