"""`tcal hub`: the leaderboard of a forecast hub's quantile forecasts."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tcal._data import Clustered, Coded
from tcal._results import Table, counted, listed, percent
from tcal.cli._comparisons import finish, summary_of
from tcal.cli._hub_outcomes import DATE
from tcal.cli._hub_table import ROUND, TARGET, Hub
from tcal.cli._options import check_outputs
from tcal.cli._output import records
from tcal.comparison import (
    Comparison,
    Key,
    Part,
    about_the_data,
    combine,
    compare,
    levels_by_group,
    relative_scores,
)
from tcal.core import InputError, Mask, as_number, suggest

_CONFIDENCE = 0.9
_INTERVALS = {"coverage_50": (0.25, 0.75), "coverage_95": (0.025, 0.975)}
_LEGEND = [
    "relative_score: the WIS over that of {unit}, on all the targets that each pair shares.",
    "wis: the weighted interval score on the targets that the models share, with 95% limits.",
    f"may_be_best: in the {percent(_CONFIDENCE)} confidence set. pvalue: a small one refutes "
    "calibration.",
]


def hub(options: Namespace) -> int:
    check_outputs(options)
    if options.min_coverage not in (0, 1):
        as_number("--min-coverage", options.min_coverage, 0, 1)
    data, baseline = Hub.read(options), options.baseline
    if baseline is not None and baseline not in data.names:
        raise InputError(f"The hub has no model {baseline!r}.{suggest(baseline, data.names)}")
    by = list(dict.fromkeys([*_kinds_of_target(data), *(options.by or ())]))
    taking_part, sparse = _taking_part(data, by, options.min_coverage)
    compared = data.take(taking_part)
    dependence, assumed = _dependence(compared, options.cluster)
    result = compare(**_arguments(compared, by), dependence=dependence)
    if sparse:
        relative = relative_scores(**_arguments(data, by), baseline=baseline)
    else:
        relative = result.relative_scores(baseline)
    notes = [*data.notes, *_about_coverage(result, sparse), *relative.notes]
    rows = _rows(result, relative, _target_counts(data, by))
    legend = [line.format(unit=baseline or "the typical model") for line in _LEGEND]
    board = _leaderboard(rows, relative, [*legend, assumed, *notes, *about_the_data(result)])
    if options.html:
        from tcal.reporting import leaderboard_report

        title = f"The hub {Path(options.file).resolve().name}"
        leaderboard_report(result, board, notes, title).save(options.html)

    def summary(failed: list[str]) -> dict[str, Any]:
        own = summary_of(result, rows, failed)
        return own | {"notes": [*notes, *own["notes"]]}

    return finish(options, result, [board], summary)


def _kinds_of_target(data: Hub) -> list[str]:
    """Cases and deaths, say, have different units, so each has its own leaderboard."""
    kinds = {data.labels[k].get(TARGET) for k in np.unique(data.targets).tolist()}
    return [TARGET] * (len(kinds) > 1)


def _arguments(data: Hub, by: Sequence[str]) -> dict[str, Any]:
    return {
        "y": data.outcomes[data.targets],
        "predictions": data.values,
        "loss": "quantile",
        "by": {name: data.column(name) for name in by},
        "model": Coded(data.models, data.names),
        "target": {"task": Coded(data.targets, list(range(len(data.labels))))},
        "level": data.levels,
        "drop_missing": True,
    }


def _scored(data: Hub, by: Sequence[str]) -> tuple[Mask, list[Key]]:
    """Which model, one a row, forecasts which target with an outcome; and the targets' groups."""
    has = np.zeros((len(data.names), len(data.labels)), bool)
    given = ~np.isnan(data.values)
    has[data.models[given], data.targets[given]] = True
    columns = {name: data.of_targets(name) for name in by}
    return has & ~np.isnan(data.outcomes), [Key(n, c.codes, c.distinct) for n, c in columns.items()]


def _target_counts(data: Hub, by: Sequence[str]) -> dict[tuple[Any, ...], int]:
    has, keys = _scored(data, by)
    groups, count = combine(keys, np.arange(has.shape[1]))
    counts: dict[tuple[Any, ...], int] = {}
    for own in (np.flatnonzero(groups == group) for group in range(count)):
        labels = [key.label(own[0]) for key in keys]
        totals = zip(data.names, has[:, own].sum(axis=1).tolist(), strict=True)
        counts |= {(*labels, name): total for name, total in totals}
    return counts


def _taking_part(data: Hub, by: Sequence[str], least: float) -> tuple[Mask, list[str]]:
    """The rows to compare on shared targets, and the models that are too sparse for that.

    If a group's models share no target, the one with the fewest leaves until the others share half
    of those that the fullest has.
    """
    has, keys = _scored(data, by)
    groups, count = combine(keys, np.arange(has.shape[1]))
    sparse = np.zeros((len(has), count), bool)
    for group in range(count):
        own = has[:, groups == group]
        totals = own.sum(axis=1)
        order = [k for k in np.argsort(-totals, kind="stable").tolist() if totals[k]]
        needed = least * np.count_nonzero(own.any(axis=0))
        kept = [k for k in order if totals[k] >= needed] or order[:1]
        shared = np.logical_and.accumulate(own[kept]).sum(axis=1)
        if kept and not shared[-1]:
            enough = np.count_nonzero(2 * shared >= shared[0])
            kept = kept[: max(enough, np.count_nonzero(shared[:2]))]
        sparse[order[len(kept) :], group] = True
    sparse[~has.any(axis=1) & (np.bincount(data.models, minlength=len(has)) > 0)] = True
    names = [name for name, own in zip(data.names, sparse, strict=True) if own.any()]
    return ~sparse[data.models, groups[data.targets]], names


def _dependence(data: Hub, second: str | None) -> tuple[Clustered, str]:
    """Forecasts of one outcome from different rounds share its surprise."""
    second = second or (DATE if data.reused else None)
    if second is None or len(data.of_targets(second).distinct) < 2:
        return Clustered(data.column(ROUND)), "Forecasts of different rounds count as independent."
    other = data.column(second)
    labels = Coded(other.codes, list(map(str, other.distinct)))
    assumed = f"Forecasts that share neither a round nor a {second} count as independent."
    return Clustered(data.column(ROUND), labels), assumed


def _about_coverage(result: Comparison, sparse: Sequence[str]) -> list[str]:
    notes = [
        f"Too few targets with outcomes to be compared on shared ones, in some group or all: "
        f"{listed(sparse)}."
    ] * bool(sparse)
    shared = sum(len(group.rows) for group, _ in result._parts)
    if (lost := result.left_out - result.omissions.without_outcome) > shared:
        notes.append(
            f"The models share only {percent(round(shared / (shared + lost), 2))} of the "
            "forecasts. --min-coverage 0.75 leaves the sparse ones to the relative score."
        )
    if result.untested:
        notes.append(f"Nothing is tested in {counted(result.untested, 'level')} of one round.")
    return notes


def _rows(
    result: Comparison, relative: Table, counts: dict[tuple[Any, ...], int]
) -> list[dict[str, Any]]:
    """One a group and model: the means over the levels, and what a hub adds to them."""
    keys, across = relative.keys or (), result.across_levels()
    shared = {tuple(row[name] for name in keys): row for row in records(across)}
    added: dict[tuple[Any, ...], dict[str, Any]] = {}
    for labels, parts in levels_by_group(result._parts).items():
        best = result.where(dict(zip(keys, labels, strict=False))).confidence_set(_CONFIDENCE)
        for name in parts[0][0].rows.columns:
            added[(*labels, name)] = {"may_be_best": name in best, **_coverages(parts, name)}
    blank = dict.fromkeys([*across.columns, "wis", "may_be_best", *_INTERVALS])
    rows = []
    for row in records(relative):
        key = tuple(row[name] for name in keys)
        means = shared.get(key, {})
        wis = {"wis": 2 * means["score"]} if means else {}
        del row["rows"]
        rows.append(blank | means | wis | added.get(key, {}) | row | {"targets": counts[key]})
    return rows


def _coverages(parts: Sequence[Part], model: str) -> dict[str, float]:
    """The shares of outcomes inside central intervals, with their ends."""
    levels = {group.labels["level"]: group.rows for group, _ in parts}
    shares = {}
    for name, ends in _INTERVALS.items():
        low, high = (levels.get(end) for end in ends)
        if low is not None and high is not None:
            shares[name] = float(np.mean(high.y <= high[model]) - np.mean(low.y < low[model]))
    return shares


def _leaderboard(rows: Sequence[dict[str, Any]], relative: Table, notes: list[str]) -> Table:
    *groups, model = keys = relative.keys or ("model",)
    places: dict[tuple[Any, ...], int] = {}
    for row in rows:
        places.setdefault(tuple(row[name] for name in groups), len(places))
    ranked = sorted(
        rows,
        key=lambda row: (
            places[tuple(row[name] for name in groups)],
            np.nan_to_num(row["relative_score"], nan=np.inf),
        ),
    )
    columns = {name: [row[name] for row in ranked] for name in (*groups, model, "targets")}
    columns |= {name: [row[name] for row in ranked] for name in ("relative_score", "wis")}
    for name in ("lower", "upper"):
        columns[name] = [row.get(name) and 2 * row[name] for row in ranked]
    for name in (*_INTERVALS, "pvalue", "may_be_best"):
        if any(row.get(name) is not None for row in rows):
            columns[name] = [row.get(name) for row in ranked]
    return Table(columns, "Leaderboard; lower scores are better", notes, keys=keys)
