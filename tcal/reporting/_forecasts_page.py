"""What the report says and shows about ensembles and distributions that the CRPS compares."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import attrs

from tcal._results import NOTABLE, p_is
from tcal.comparison import (
    Comparison,
    Group,
    Standing,
    about_the_columns,
    about_the_data,
    describe,
)
from tcal.core import Seed
from tcal.distributional import QuantileCalibration, quantile_calibration_of
from tcal.plotting import short
from tcal.reporting._page import Draft, figure, section
from tcal.reporting._predictions_page import CHANCE, NO_PROOF
from tcal.reporting._rankings import about_the_ranking, ranking, ranking_tables

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_HISTOGRAMS = 12


def draft_for(result: Comparison, rng: Seed) -> Draft:
    findings = [*about_the_ranking(result, rng), *_calibration(result), *about_the_data(result)]
    tables = [attrs.evolve(result.table(), notes=about_the_columns(result))]
    plane = figure(result.plot, "Miscalibration and discrimination. The best models lie top left.")
    evidence = [section("Scores", tables=[*tables, *ranking_tables(result)], figures=[plane])]
    for group, standings in result._parts[: max(_MOST_HISTOGRAMS // len(result.models), 1)]:
        text = " ".join(ranking(standings)) if group.labels else ""
        heading = describe(group.labels) or "In detail"
        evidence.append(section(heading, text, figures=_histograms(group, standings, rng)))
    assumptions = [
        f"The tests assume that {result.assumptions}.",
        CHANCE,
        NO_PROOF,
        "The best constant is the distribution of all these outcomes. Recalibration is fitted on "
        "these rows, so miscalibration and discrimination are both somewhat overstated.",
    ]
    return Draft(findings, evidence, assumptions)


def _calibration(result: Comparison) -> Iterator[str]:
    for name, pvalue in result.model_pvalues.items():
        if pvalue <= NOTABLE:
            yield f"{name} is miscalibrated ({p_is(pvalue)}): its quantiles miss their levels."
        elif pvalue > NOTABLE:
            yield f"There is no evidence that the quantiles of {name} miss their levels."


def _histograms(group: Group, standings: Sequence[Standing], rng: Seed) -> Iterator[str]:
    for each in sorted(standings, key=lambda each: each.excess)[:_MOST_HISTOGRAMS]:
        forecast = group.forecasts[each.model].forecast
        curve = quantile_calibration_of(group.rows, forecast, 1 - NOTABLE, rng)
        yield figure(
            partial(_draw, curve, each.model),
            f"Where the outcomes fell in the forecasts of {each.model}. A flat histogram is "
            "calibrated; a U shows forecasts that are too narrow, a hump too wide, a slope a bias.",
        )


def _draw(curve: QuantileCalibration, name: str, ax: "Axes") -> None:
    curve.plot_histogram(ax).set_title(short(name))
