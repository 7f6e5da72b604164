"""The oracle curve, a model's gap to it, and the diagnostics of a mean ReLU."""

from typing import TYPE_CHECKING

import numpy as np

from tcal.core import Array, Mask
from tcal.plotting._canvas import COLOURS, GREY, axes, limits, next_style, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BINS = 60


def draw_oracle(
    ax: "Axes | None", thresholds: Array, values: Array, lower: Array, upper: Array, constant: Array
) -> "Axes":
    ax = axes(ax)
    order = np.argsort(thresholds)
    _draw_band(ax, thresholds, values, lower, upper, "oracle (estimated)")
    ax.plot(
        thresholds[order], constant[order], ".:", color=GREY, markersize=3, label="no covariates"
    )
    ax.update_datalim([(thresholds[0], 0)])
    ax.lines[-1].sticky_edges.y.append(0)
    ax.set(xlabel="threshold η", ylabel="mean elementary loss")
    ax.legend(frameon=False)
    return ax


def draw_gap(
    ax: "Axes | None",
    thresholds: Array,
    values: Array,
    lower: Array,
    upper: Array,
    label: str | None,
) -> "Axes":
    ax = axes(ax)
    _draw_band(ax, thresholds, values, lower, upper, None if label is None else plain(label))
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.set(xlabel="threshold η", ylabel="loss above the oracle's")
    if label is not None:
        ax.legend(frameon=False)
    return ax


def draw_regression(ax: "Axes | None", regression: Array, name: str) -> "Axes":
    ax = axes(ax)
    known = regression[~np.isnan(regression)]
    low, high = limits(known)
    _draw_histogram(ax, known, (min(low, 0), max(high, 0)), COLOURS[0], None)
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set(xlabel=name, ylabel="rows")
    return ax


def draw_posterior(
    ax: "Axes | None", draws: Array, estimate: float, interval: tuple[float, float]
) -> "Axes":
    ax = axes(ax)
    ax.axvspan(*interval, color=GREY, alpha=0.15, linewidth=0, label="credible interval")
    _draw_histogram(ax, draws, limits(draws), COLOURS[0], None)
    ax.axvline(estimate, color=COLOURS[1], label="posterior mean")
    ax.set(xlabel="mean ReLU", ylabel="draws")
    ax.legend(frameon=False)
    return ax


def draw_overlap(ax: "Axes | None", propensity: Array, treated: Mask) -> "Axes":
    ax = axes(ax)
    known = ~np.isnan(propensity)
    _draw_histogram(ax, propensity[known & ~treated], (0, 1), COLOURS[0], "untreated")
    _draw_histogram(ax, propensity[known & treated], (0, 1), COLOURS[1], "treated")
    ax.set(xlabel="probability of treatment", ylabel="rows", xlim=(0, 1))
    ax.legend(frameon=False)
    return ax


def _draw_band(
    ax: "Axes", thresholds: Array, values: Array, lower: Array, upper: Array, label: str | None
) -> None:
    order = np.argsort(thresholds)
    at = thresholds[order]
    colour, dashes = next_style(ax)
    ax.fill_between(at, lower[order], upper[order], color=colour, alpha=0.15, linewidth=0)
    # The intervals hold at the thresholds only, and a single one would leave no band.
    ax.vlines(at, lower[order], upper[order], color=colour, alpha=0.4, linewidth=0.8)
    ax.plot(at, values[order], color=colour, linestyle=dashes, marker=".", label=label)


def _draw_histogram(
    ax: "Axes", values: Array, span: tuple[float, float], colour: str, label: str | None
) -> None:
    counts, edges = np.histogram(values, _BINS, span)
    ax.stairs(counts, edges, fill=True, color=colour, alpha=0.55, label=label)
