"""What the report says and shows about a comparison."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import attrs
import numpy as np

from tcal._results import NOTABLE, listed, p_is, rounded
from tcal.calibration import Band, Reliability, reliability_of, without_evidence
from tcal.comparison import (
    Comparison,
    Group,
    Standing,
    about_serial_correlation,
    about_the_columns,
    about_the_data,
    about_the_failure,
    describe,
    groups_in,
    murphy_difference_of,
)
from tcal.core import Seed
from tcal.plotting import short
from tcal.reporting._page import Draft, figure, section
from tcal.reporting._rankings import about_the_ranking, ranking, ranking_tables

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_GROUPS = 4
_MOST_CURVES = 12
"""Reliability curves on the whole page."""

_PLANE = (
    "Miscalibration and discrimination. Miscalibration is the part of the score that recalibrating "
    "would remove; discrimination is what the predictions can gain over the best constant. The "
    "best models lie top left."
)
_MURPHY = (
    "Murphy curves. Each threshold stands for one decision, and every consistent loss is a "
    "weighted area under the curve. Where curves cross, the ranking depends on the loss."
)
CHANCE = "Findings use the 5% level, and p-values and bands are large-sample approximations."
NO_PROOF = "A large p-value is a lack of evidence, and no proof of calibration."


def draft_for(result: Comparison, rng: Seed) -> Draft:
    parts = result._parts
    if len(parts) == 1:
        findings = [
            *about_the_ranking(result, rng),
            *_calibration(parts[0][1]),
            *_dominance(result),
        ]
    else:
        findings = [*about_the_ranking(result, rng), *_calibration_in_groups(result)]
    # It casts doubt on every p-value, so it comes before the first.
    findings[1:1] = about_serial_correlation(result.serial_correlation)
    findings += about_the_data(result)
    tables = [attrs.evolve(result.table(), notes=about_the_columns(result))]
    tables += ranking_tables(result)
    evidence = [section("Scores", tables=tables, figures=_overview(result)), *_details(result, rng)]
    assumptions = [f"The tests assume that {result.assumptions}.", CHANCE, NO_PROOF]
    if parts[0][0].rows.weights is not None:
        assumptions.append("Weights are case weights; for the tests, a row is one observation.")
    assumptions.append(
        "Recalibration is fitted on these rows, so miscalibration and discrimination are both "
        "somewhat overstated, most of all in small groups."
    )
    return Draft(findings, evidence, assumptions)


def _calibration(standings: Sequence[Standing]) -> Iterator[str]:
    for each in standings:
        if each.pvalue <= NOTABLE:
            failure = about_the_failure(each.direction, each.range)
            gain = ""
            if 0 < each.score < np.inf:
                share = rounded(100 * each.miscalibration / each.score)
                gain = f" Recalibrating would remove {share}% of its score on these rows."
            yield f"{each.model} is miscalibrated ({p_is(each.pvalue)}){failure}{gain}"
        elif each.blind_to:
            yield f"{each.model} ({p_is(each.pvalue)}). {without_evidence(each.blind_to)}"
    yield from _passed({each.model: each.pvalue for each in standings if not each.blind_to})


def _passed(pvalues: dict[str, float]) -> Iterator[str]:
    if passed := [f"{name} ({p_is(p)})" for name, p in pvalues.items() if p > NOTABLE]:
        yield f"There is no evidence of miscalibration for {listed(passed)}."


def _dominance(result: Comparison) -> Iterator[str]:
    if len(result.models) == 1 or not result.tested:
        return
    if not any(result.dominated_by):
        if np.ptp(np.nan_to_num(result.excess)):
            yield (
                "No model dominates another on these rows: some consistent loss would change the "
                "ranking, if perhaps only by chance."
            )
        return
    doubt = "" if result.exact else ", as far as a grid of thresholds shows"
    for name, better in zip(result.models, result.dominated_by, strict=True):
        if better:
            yield (
                f"{name} is dominated by {listed(better)}: no consistent loss prefers it on these "
                f"rows{doubt}."
            )


def _calibration_in_groups(result: Comparison) -> Iterator[str]:
    pvalues, groups = result._grid("pvalue"), result.groups
    for k, (name, pvalue) in enumerate(result.model_pvalues.items()):
        if pvalue <= NOTABLE:
            worst = int(np.nanargmin(pvalues[:, k]))
            standing = next(each for each in result._parts[worst][1] if each.model == name)
            clear = np.count_nonzero(pvalues[:, k] * np.isfinite(pvalues[:, k]).sum() <= NOTABLE)
            if not clear:
                yield f"{name} is miscalibrated in its small groups together ({p_is(pvalue)})."
                continue
            yield (
                f"{name} is miscalibrated in {clear:,} of {len(groups):,} {groups_in(result)} "
                f"({p_is(pvalue)}, allowing for their number), most clearly where "
                f"{describe(groups[worst])}" + about_the_failure(standing.direction, standing.range)
            )
    yield from _passed(result.model_pvalues)


def _overview(result: Comparison) -> Iterator[str]:
    if len(result.groups) > 1:
        yield figure(result.plot, f"{_PLANE} Each point is a model in a group whose outcomes vary.")
    else:
        yield figure(result.plot, _PLANE)
        yield figure(result.plot_murphy, _MURPHY)


def _details(result: Comparison, rng: Seed) -> Iterator[str]:
    parts = result._parts
    if len(parts) == 1:
        yield section("In detail", figures=_figures(*parts[0], _MOST_CURVES, rng))
        return
    lowest = np.nan_to_num(result._grid("pvalue"), nan=1).min(axis=1)
    chosen = np.sort(np.argsort(lowest, kind="stable")[:_MOST_GROUPS])
    if len(chosen) < len(parts):
        why = f"Pictures follow for the {len(chosen)} groups with the smallest p-values."
        yield section("Single groups", why)
    for group, standings in (parts[k] for k in chosen):
        curves = figure(attrs.evolve(result, parts=((group, standings),)).plot_murphy, _MURPHY)
        figures = [curves, *_figures(group, standings, _MOST_CURVES // len(chosen), rng)]
        yield section(describe(group.labels), " ".join(ranking(standings)), figures=figures)


def _figures(group: Group, standings: Sequence[Standing], most: int, rng: Seed) -> Iterator[str]:
    functional, rows = group.loss.functional, group.rows
    names = [each.model for each in sorted(standings, key=lambda each: each.excess)]
    testable = group.testable and len(rows) > 1
    if testable and len(names) > 1 and (rows[names[0]] != rows[names[1]]).any():
        gap = murphy_difference_of(
            functional, rows, rows[names[0]], rows[names[1]], confidence=1 - NOTABLE, rng=rng
        )
        yield figure(
            partial(gap.plot, labels=("leader", "runner-up")),
            f"The leader, {names[0]}, against the runner-up, {names[1]}. Where the wider band "
            "leaves zero, the difference is beyond chance.",
        )
    for name in names[:most]:
        band: Band | None = "consistency" if testable else None
        curve = reliability_of(functional, rows, rows[name], band=band, rng=rng)
        rest = f" Only the {most} best models are drawn." * (name == names[:most][-1] != names[-1])
        yield figure(
            partial(_draw_reliability, curve, name),
            f"Reliability of {name}. Above the diagonal, predictions are too low; below it, too "
            f"high. A calibrated model stays mostly inside the band.{rest}",
        )


def _draw_reliability(curve: Reliability, name: str, ax: "Axes") -> None:
    curve.plot(ax).set_title(short(name))
