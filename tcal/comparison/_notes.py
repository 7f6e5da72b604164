"""The sentences that stand under a comparison's table, and again in its report."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol
from unicodedata import normalize

from tcal._inference import OUT_OF_SAMPLE
from tcal._results import counted, listed, p_is, rounded
from tcal.calibration import ABOUT_THE_RATIO
from tcal.comparison._coverage import Omissions
from tcal.comparison._keys import describe

SERIAL_LEVEL = 0.01
_MOST_NAMED = 3


class Compared(Protocol):
    """What the sentences read from a `Comparison`."""

    @property
    def groups(self) -> Sequence[Mapping[str, Any]]: ...
    @property
    def models(self) -> Sequence[str]: ...
    @property
    def has_levels(self) -> bool: ...
    @property
    def omissions(self) -> Omissions: ...
    @property
    def skipped(self) -> Mapping[str, Sequence[Mapping[str, Any]]]: ...
    @property
    def crossings(self) -> Mapping[str, int] | None: ...
    @property
    def blind_to(self) -> Sequence[Sequence[str]]: ...
    @property
    def tested(self) -> bool: ...
    @property
    def of_forecasts(self) -> bool: ...
    @property
    def exact(self) -> bool: ...
    @property
    def ratio(self) -> object: ...
    @property
    def untested(self) -> int: ...
    @property
    def model_pvalues(self) -> Mapping[str, float]: ...


def groups_in(result: Compared) -> str:
    """What to call the groups."""
    only_levels = result.has_levels and len(result.groups[0]) == 1
    return "levels" if only_levels else "groups"


def shared_assumptions(stated: Sequence[str], outcomes: Sequence[str]) -> str:
    """Groups differ in their numbers of lags or clusters, so the first stands for all."""
    first = stated[0] if stated else "the clusters are independent"
    others = " (in the first group, and likewise in the others)" * (len(set(stated)) > 1)
    return ", ".join([f"{first}{others}", *outcomes[:1], f"and {OUT_OF_SAMPLE}"])


def about_the_left_out(result: Compared) -> list[str]:
    notes, counts = [], result.omissions
    if counts.left_out:
        noun = "target-and-level pair" if result.has_levels else "target"
        why = [f"{name} lacks {n:,}" for name, n in counts.lacking_where_compared.items() if n]
        blanks = {"outcome or weight": counts.without_outcome, "label": counts.without_label}
        why += [f"{n:,} {'has' if n == 1 else 'have'} no {what}" for what, n in blanks.items() if n]
        left_out = counted(counts.left_out, noun)
        notes.append(f"Compared on shared targets, with {left_out} left out: {listed(why)}.")
    if counts.lost_groups:
        notes.append(f"That leaves nothing of {counted(counts.lost_groups, 'group')}.")
    if counts.unlabelled_rows:
        rows = counted(counts.unlabelled_rows, "row")
        notes.append(f"Left out: {rows} without a model, level, target or cluster.")
    return notes


def about_the_data(result: Compared) -> list[str]:
    notes = about_the_left_out(result)
    for name, groups in result.skipped.items():
        places = [f"({describe(labels)})" for labels in groups[:_MOST_NAMED]]
        places += [f"{len(groups) - len(places):,} more"] * (len(groups) > len(places))
        notes.append(f"{name} predicts nothing in {listed(places)}, and is not compared there.")
    if weightless := result.omissions.zero_weights:
        notes.append(f"Left out: {counted(weightless, 'row')} of weight zero.")
    if any(label is None for labels in result.groups for label in labels.values()):
        notes.append("Rows without a label form a group of their own.")
    notes += _about_near_twins(result)
    if result.has_levels and result.crossings is None:
        notes.append("Crossing levels were not looked for, as no target columns were named.")
    if crossed := {name: count for name, count in (result.crossings or {}).items() if count}:
        who = listed(f"{counted(count, 'target')} for {name}" for name, count in crossed.items())
        notes.append(f"Levels cross at {who}. They are scored as given.")
    return notes


def _about_near_twins(result: Compared) -> list[str]:
    """Labels such as South and SOUTH are more often a slip than two groups."""
    spellings: dict[tuple[str | None, str], dict[str, None]] = {}
    labelled = (pair for labels in result.groups for pair in labels.items())
    for column, label in (*labelled, *((None, model) for model in result.models)):
        if isinstance(label, str):
            plain = " ".join(normalize("NFKC", label).casefold().split()).rstrip(".")
            spellings.setdefault((column, plain), {})[label] = None
    twins = listed(" / ".join(map(repr, each)) for each in spellings.values() if len(each) > 1)
    return [
        f"Labels that differ only in case, spacing or a full stop are kept apart: {twins}."
    ] * bool(twins)


def about_the_columns(result: Compared) -> list[str]:
    if not result.tested:
        return []
    notes = ["pvalue: a small one refutes calibration."]
    if len(result.models) > 1:
        notes[0] += " pvalue_vs_best: a small one shows a score above the best."
    if len(result.models) > 1 and not result.of_forecasts:
        proof = "" if result.exact else " (not proved: compared at finitely many thresholds)"
        notes.append(f"dominated_by: no consistent loss prefers this model on these rows{proof}.")
    if not result.of_forecasts and result.ratio is not None:
        notes.append(f"{ABOUT_THE_RATIO} Its limits are at 95%.")
    tested = len(result.groups) - result.untested
    if tested > 1:
        each = listed(f"{name} ({p_is(p)})" for name, p in result.model_pvalues.items())
        notes.append(f"Calibration in all {tested:,} {groups_in(result)} at once: {each}.")
    if result.untested:
        notes.append(f"No p-values in {counted(result.untested, 'group')} with one cluster only.")
    for direction in ("too high", "too low"):
        if blind := sum(direction in each for each in result.blind_to):
            notes.append(
                f"{blind:,} of the p-values rest on too few rows or events to show predictions "
                f"that are {direction}, so a large one does not clear them."
            )
    return notes


def about_serial_correlation(correlations: Mapping[str, float]) -> list[str]:
    if not correlations:
        return []
    who = listed(f"{value:.2f} for {name}" for name, value in correlations.items())
    effect = "small" if max(correlations.values()) > 0 else "large"
    return [
        f"The errors V show serial correlation between neighbouring rows ({who}), but no "
        "dependence was declared. If the rows are forecasts one step ahead in time order, errors "
        "that cluster are themselves a failure of the forecast: keep these p-values. For forecasts "
        f"h steps ahead they are too {effect}: use dependence=Serial(horizon=h) or --horizon h. "
        "For other related rows, use Serial() or --serial, or Clustered(ids) or --cluster."
    ]


def about_the_failure(direction: str | None, span: tuple[float, float] | None) -> str:
    """The end of a sentence that says a model is miscalibrated."""
    if direction is None or span is None:
        return "."
    low, high = (rounded(end, span[1] - span[0]) for end in span)
    place = f"of {low}" if low == high else f"from {low} to {high}"
    return f": its predictions {place} are {direction}."
