"""Scores averaged over the levels, with their tests and intervals."""

from collections.abc import Sequence
from math import comb
from typing import Any

import numpy as np

from tcal._inference import means_of
from tcal._results import percent
from tcal.comparison._contest import Contest, Part
from tcal.comparison._keys import LEVEL, PARTS

_OF_THE_SCORE = ("lower", "upper")
_OF_THE_GAP = ("excess", "excess_lower", "excess_upper", "pvalue_vs_best")
NO_ORDER = (
    "under Serial the levels can be tested together only where target= says which rows predict "
    "the same thing"
)


def levels_by_group(parts: Sequence[Part]) -> dict[tuple[Any, ...], list[Part]]:
    """For each group's labels, the levels at which all its models take part."""
    members: dict[tuple[Any, ...], list[Part]] = {}
    for part in parts:
        labels = tuple(label for name, label in part[0].labels.items() if name != LEVEL)
        members.setdefault(labels, []).append(part)
    complete = {}
    for labels, own in members.items():
        models = {each.model for _, standings in own for each in standings}
        if full := [part for part in own if len(part[1]) == len(models)]:
            complete[labels] = full
    return complete


def mean_rows(parts: Sequence[Part], confidence: float | None) -> list[dict[str, Any]]:
    """One row a model. Without a `confidence`, it has the means alone."""
    by_model = list(zip(*(standings for _, standings in parts), strict=True))
    rows = [
        {"model": own[0].model} | {p: np.mean([getattr(each, p) for each in own]) for p in PARTS}
        for own in by_model
    ]
    if confidence is None:
        return rows
    contest = Contest.across(parts)
    for k, (row, own) in enumerate(zip(rows, by_model, strict=True)):
        pvalues = [each.pvalue for each in own if each.pvalue >= 0]
        row |= dict(zip(_OF_THE_SCORE, _interval(contest, k, confidence), strict=True))
        row["pvalue"] = min(min(pvalues) * len(pvalues), 1.0) if pvalues else None
        if len(rows) > 1:
            row |= dict(zip(_OF_THE_GAP, _against_best(contest, k, confidence), strict=True))
    return rows


def lacks_order(parts: Sequence[Part]) -> bool:
    group = parts[0][0]
    return bool(group.rows.dependence.serial and group.places and group.places.targets is None)


def about_the_tests(parts: Sequence[Part], confidence: float) -> list[str]:
    notes = [
        f"lower, upper: {percent(confidence)} limits for the score. pvalue: a small one refutes "
        "calibration at some level."
    ]
    if any(len(standings) > 1 for _, standings in parts):
        notes.append(
            "excess: the score less the best. Its limits and pvalue_vs_best allow for every pair "
            "of models."
        )
    if lacks_order(parts):
        notes.append(f"No limits: {NO_ORDER}.")
    elif (places := parts[0][0].places) and places.targets is None:
        notes.append("As no target columns were named, rows with equal outcomes count as one.")
    return notes


def _interval(contest: Contest, model: int, confidence: float) -> tuple[float | None, ...]:
    if contest.rows is None or contest.excess[model] == np.inf:
        return None, None
    losses = contest.losses(model)
    lower, upper = means_of(contest.rows, losses).interval(confidence)
    return max(lower, 0.0) if losses.min() >= 0 else lower, upper


def _against_best(contest: Contest, model: int, confidence: float) -> tuple[float | None, ...]:
    """The sample picks the best, so the results allow for every pair that it might have picked."""
    best, excess = int(contest.excess.argmin()), float(contest.excess[model])
    if contest.rows is None or model == best or excess == np.inf:
        return excess, None, None, None
    pairs, gap = comb(len(contest.models), 2), contest.difference(model, best)
    pvalue = min(2 * min(gap.tails()) * pairs, 1.0) if excess else 1.0
    return excess, *gap.interval(1 - (1 - confidence) / pairs), pvalue
