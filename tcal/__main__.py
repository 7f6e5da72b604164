"""The command line. This file only parses, so that `tcal --help` need not import NumPy."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial

_EXAMPLE = """\
example:
  tcal check forecasts.csv --observed y --predicted a b --functional quantile:0.9

exit status: 0 done, 1 a p-value below --fail-below, 2 a mistake in the command or the file"""
_MONITOR_EXAMPLE = """\
example:
  tcal monitor risk.csv --state risk.json --time date --observed loss --predicted var \\
      --functional quantile:0.99

exit status: 0 no alarm, 1 an alarm, new or standing, 2 a mistake in the command or a file"""
_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        options = _parser().parse_args(arguments)
        from tcal.cli import run

        return run(options)
    except KeyboardInterrupt:
        print("tcal: interrupted", file=sys.stderr)
        return _INTERRUPTED


def _parser() -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        prog="tcal",
        description="Judge predictions of a mean, a quantile or any identifiable functional.",
        epilog=_EXAMPLE,
        formatter_class=layout,
    )
    commands = parser.add_subparsers(dest="command", required=True)
    about = "compare the predictions in a CSV file, a workbook or Parquet"
    _add_check(
        commands.add_parser(
            "check", help=about, description=about, epilog=_EXAMPLE, formatter_class=layout
        )
    )
    about = "find the segments of a file in which predictions are wrong"
    _add_audit(commands.add_parser("audit", help=about, description=about))
    about = "give a file's new rows to monitors that keep their state between runs"
    _add_monitor(
        commands.add_parser(
            "monitor",
            help=about,
            description=about,
            epilog=_MONITOR_EXAMPLE,
            formatter_class=layout,
        )
    )
    about = "rank the quantile forecasts of a forecast hub in the hubverse layout"
    _add_hub(commands.add_parser("hub", help=about, description=about))
    commands.add_parser("plugins", help="list what is registered, by whom, and what failed to load")
    demo = commands.add_parser("demo", help="write the full report on simulated data")
    demo.add_argument(
        "--html", metavar="PATH", default="tcal-demo.html", help="default: %(default)s"
    )
    return parser


def _add_predictions(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    columns = partial(add, metavar="COLUMN", nargs="+", action="extend")
    add(
        "file",
        metavar="FILE",
        help="CSV, .csv.gz, .xlsx, .parquet or a folder of it; - reads standard input",
    )
    add("--observed", metavar="COLUMN", required=True, help="the outcomes")
    add(
        "--with",
        dest="further",
        metavar="COLUMN",
        action="append",
        default=[],
        help="a further column of the outcomes: a ratio's denominator, a shortfall's quantile",
    )
    columns("--predicted", help="one column a model", required=True)
    add(
        "--functional",
        "--loss",
        metavar="SPEC",
        required=True,
        help="what was predicted, or a loss: mean, quantile:0.9, poisson, ... (see tcal plugins)",
    )
    add("--weights", metavar="COLUMN", help="case weights, such as exposure")


def _add_audit(audit: argparse.ArgumentParser) -> None:
    _add_predictions(audit)
    columns = partial(audit.add_argument, metavar="COLUMN", nargs="+", action="extend")
    columns("--features", "--by", help="where to search (default: all other columns)")
    columns("--categories", help="further features, taken as labels even if they are numbers")
    _add_dependence(audit)
    _add_outcomes(audit)
    _add_reading(audit)
    _add_output(audit, "a model's audit p-value")


def _add_check(check: argparse.ArgumentParser) -> None:
    _add_predictions(check)
    columns = partial(check.add_argument, metavar="COLUMN", nargs="+", action="extend")
    columns("--by", help="compare within each group")

    add = check.add_argument_group("long tables and levels").add_argument
    columns = partial(add, **columns.keywords)
    add("--model", metavar="COLUMN", help="says whose prediction a row holds")
    columns("--target", help="say what a row predicts, such as a date and a place")
    add("--level", metavar="COLUMN", help="levels, for --functional quantile")

    _add_dependence(check)
    _add_outcomes(check)
    _add_reading(check)
    _add_output(check, "a model's calibration p-value, over all its groups,")


def _add_hub(hub: argparse.ArgumentParser) -> None:
    add = hub.add_argument
    add("file", metavar="DIRECTORY", help="the folder with model-output and target-data")
    several = partial(add, nargs="+", action="extend", default=[])
    several("--models", metavar="MODEL", help="read only these")
    several("--where", metavar="COLUMN=LABEL", help="use only such forecasts, as in location=US")
    several("--by", metavar="COLUMN", help="one leaderboard for each label, such as each horizon")
    add("--baseline", metavar="MODEL", help="the model whose relative score is 1")
    add(
        "--min-coverage",
        metavar="SHARE",
        type=float,
        default=0.0,
        help="models that forecast a smaller share of the targets get a relative score only",
    )
    add("--cluster", metavar="COLUMN", help="a second way in which forecasts depend, beside rounds")
    add("--target-data", metavar="FILE", help="the outcomes (default: found in target-data)")
    add("--observed", metavar="COLUMN", help="their column in that file (default: found)")
    add("--skip-malformed", action="store_true", help="leave out and name files that are faulty")
    _add_reading(hub)
    _add_output(hub, "a model's calibration p-value, over all its levels and groups,")


def _add_output(command: argparse.ArgumentParser, pvalue: str | None = None) -> None:
    add = command.add_argument_group("output").add_argument
    add("--html", metavar="PATH", help="also write the report")
    add("--json", action="store_true", help="print JSON in place of the table")
    if pvalue is None:
        command.set_defaults(fail_below=None)
    else:
        add("--fail-below", metavar="P", type=float, help=f"exit with 1 if {pvalue} is below P")


def _add_monitor(monitor: argparse.ArgumentParser) -> None:
    _add_predictions(monitor)
    _add_outcomes(monitor, default="real")
    add = monitor.add_argument
    add("--by", metavar="COLUMN", nargs="+", action="extend", help="one monitor for each group")
    add("--model", metavar="COLUMN", help="says whose prediction a row holds")
    add("--level", metavar="COLUMN", help="levels, for --functional quantile")

    add = monitor.add_argument_group("monitoring").add_argument
    add("--state", metavar="PATH", required=True, help="the monitors' file; made on the first run")
    add("--time", metavar="COLUMN", help="orders the rows, and leaves out those seen before")
    add("--time-format", metavar="FORMAT", help="such as %%d/%%m/%%Y (default: ISO or numbers)")
    add(
        "--confidence",
        metavar="C",
        type=float,
        default=0.95,
        help="the chance that no monitor ever raises a false alarm (default: 0.95)",
    )
    add("--horizon", metavar="H", type=int, default=1, help="forecasts are made H rows ahead")
    add("--restart", action="store_true", help="monitors that have alarmed begin afresh")
    _add_reading(monitor)
    _add_output(monitor)


def _add_dependence(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("dependent rows").add_mutually_exclusive_group().add_argument
    add("--horizon", metavar="H", type=int, help="rows are in time order, forecast H rows ahead")
    add("--serial", metavar="LAGS", nargs="?", type=int, const=True, help="rows are in time order")
    add(
        "--cluster",
        metavar="COLUMN",
        action="append",
        default=[],
        help="rows that share a value depend on each other; give it twice for two ways",
    )


def _add_outcomes(command: argparse.ArgumentParser, default: str = "inferred") -> None:
    command.add_argument(
        "--outcomes",
        metavar="VALUES",
        help=f"what outcomes can be: binary, non-negative, real or LOW:HIGH (default: {default})",
    )


def _add_reading(command: argparse.ArgumentParser) -> None:
    """The options of every command that reads files: the fields of `Reading`."""
    add = command.add_argument_group("reading the file").add_argument
    add("--decimal", metavar="MARK", choices=(".", ","), help=". or , (default: found)")
    add("--thousands", metavar="MARK", help="the mark between thousands (default: none)")
    add("--separator", metavar="MARK", help="between columns; 'tab' for a tab (default: found)")
    add("--encoding", metavar="NAME", default="utf-8", help="default: utf-8")
    add("--sheet", metavar="NAME", help="of a workbook (default: the one with the columns)")
    add("--drop-missing", action="store_true", help="leave out and count rows that lack a number")
    add("--keep-summaries", action="store_true", help="rows that look like totals are observations")


if __name__ == "__main__":
    sys.exit(main())
