"""The sentences that stand under a comparison's table, and again in its report."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from tcal.reporting._comparison import Comparison

NOTABLE = 0.05
SERIAL_LEVEL = 0.01
_MOST_LISTED = 8


def listed(items: Iterable[str]) -> str:
    words = list(items)
    if len(words) > _MOST_LISTED:
        words[_MOST_LISTED - 1 :] = [f"{len(words) - _MOST_LISTED + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def groups_in(result: "Comparison") -> str:
    """What to call the groups."""
    only_levels = result.has_levels and len(result.groups[0]) == 1
    return "levels" if only_levels else "groups"


def p_is(pvalue: float) -> str:
    return "p < 0.0001" if pvalue < 1e-4 else f"p = {pvalue:.2g}"


def assumptions(stated: Sequence[str]) -> str:
    """Groups differ in their numbers of lags or clusters, so the first stands for all."""
    first = stated[0] if stated else "the clusters are independent"
    others = " (in the first group, and likewise in the others)" * (len(set(stated)) > 1)
    return f"{first}{others}, and the predictions were made without these outcomes"


def about_the_data(result: "Comparison") -> list[str]:
    notes = []
    if result.left_out:
        noun = "target-and-level pair" if result.has_levels else "target"
        who = listed(f"{name} lacks {count:,}" for name, count in result.lacking.items() if count)
        notes.append(
            f"Compared on shared targets, with {counted(result.left_out, noun)} left out: {who}."
        )
    if result.zero_weights:
        notes.append(f"Left out: {counted(result.zero_weights, 'row')} of weight zero.")
    if any(label is None for labels in result.groups for label in labels.values()):
        notes.append("Rows without a label form a group of their own.")
    if result.has_levels and result.crossings is None:
        notes.append("Crossing levels were not looked for, as no target columns were named.")
    if crossed := {name: count for name, count in (result.crossings or {}).items() if count}:
        who = listed(f"{counted(count, 'target')} for {name}" for name, count in crossed.items())
        notes.append(f"Levels cross at {who}. They are scored as given.")
    return notes


def about_the_columns(result: "Comparison") -> list[str]:
    if not result.tested:
        return []
    notes = ["pvalue: a small one refutes calibration."]
    if len(result.models) > 1:
        notes[0] += " pvalue_vs_best: a small one shows a score above the best."
        proof = "" if result.exact else " (not proved: compared at finitely many thresholds)"
        notes.append(f"dominated_by: no consistent loss prefers this model on these rows{proof}.")
    tested = int(np.isfinite(result.pvalue).sum()) // len(result.models)
    if tested > 1:
        each = listed(f"{name} ({p_is(p)})" for name, p in result.model_pvalues.items())
        notes.append(f"Calibration in all {tested:,} {groups_in(result)} at once: {each}.")
    if untested := len(result.groups) - tested:
        notes.append(f"No p-values in {counted(untested, 'group')} with one cluster only.")
    return notes


def about_serial_correlation(correlations: Mapping[str, float]) -> list[str]:
    if not correlations:
        return []
    who = listed(f"{value:.2f} for {name}" for name, value in correlations.items())
    effect = "small" if max(correlations.values()) > 0 else "large"
    return [
        f"The errors V show serial correlation between neighbouring rows ({who}), but no "
        f"dependence was declared. If the rows are in time order, the p-values are too {effect}: "
        "use dependence=Serial() or --serial, or Clustered(ids) or --cluster for related rows."
    ]


def about_the_failure(direction: str | None, span: tuple[float, float] | None) -> str:
    """The end of a sentence that says a model is miscalibrated."""
    if direction is None or span is None:
        return "."
    low, high = (rounded(end, span[1] - span[0]) for end in span)
    place = f"of {low}" if low == high else f"from {low} to {high}"
    return f": its predictions {place} are {direction}."


def rounded(value: float, resolution: float = 0.0) -> str:
    """Three digits, or as many more as show a change of `resolution`."""
    digits = 3
    if 0 < resolution < abs(value) < np.inf:
        digits = int(np.clip(2 + np.log10(abs(value) / resolution), 3, 15))
    return f"{float(f'{value:.{digits}g}'):,.15g}"
