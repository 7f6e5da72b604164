"""PIT histograms, quantile calibration curves and the coverage of quantile sets."""

from typing import TYPE_CHECKING

import numpy as np

from tcal.core import Array
from tcal.plotting._canvas import COLOURS, GREY, axes, next_style, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_STEPS = 2000


def draw_pit_histogram(ax: "Axes | None", density: Array) -> "Axes":
    ax = axes(ax)
    width = 1 / len(density)
    left = np.arange(len(density)) * width
    ax.bar(left, density, width, align="edge", color=COLOURS[0], edgecolor="white")
    ax.axhline(1, color="black", linestyle="--", linewidth=1)
    ax.set(xlabel="PIT value", ylabel="density (1 if calibrated)", xlim=(0, 1))
    return ax


def draw_quantile_calibration(
    ax: "Axes | None",
    levels: Array,
    coverage: Array,
    half_width: float,
    confidence: float,
    label: str | None,
) -> "Axes":
    ax = _unit_square(ax)
    if not ax.collections:
        ends = np.array([0.0, 1.0])
        name = f"{100 * confidence:g}% band if calibrated"
        band = ends - half_width, ends + half_width
        ax.fill_between(ends, *band, color=GREY, alpha=0.25, linewidth=0, label=name)
    if len(levels) > _MOST_STEPS:
        grid = np.linspace(0, 1, _MOST_STEPS)
        shown = np.unique(np.maximum(np.searchsorted(levels, grid, side="right") - 1, 0))
        levels, coverage = levels[shown], coverage[shown]
    colour, dashes = next_style(ax)
    name = plain("forecast" if label is None else label)
    steps = np.r_[0, levels, 1], np.r_[0, coverage, 1]
    ax.step(*steps, where="post", color=colour, linestyle=dashes, label=name)
    ax.legend(frameon=False, loc="upper left")
    return ax


def draw_coverage(
    ax: "Axes | None", levels: Array, lower: Array, upper: Array, label: str | None
) -> "Axes":
    """Each level's coverage. Ties stretch it to a bar, which should reach the diagonal."""
    ax = _unit_square(ax)
    colour, dashes = next_style(ax)
    name = None if label is None else plain(label)
    nearest = np.clip(levels, lower, upper)
    ax.plot(levels, nearest, "o", color=colour, linestyle=dashes, markersize=4, label=name)
    ax.vlines(levels, lower, upper, color=colour, linewidth=4, alpha=0.4)
    if label is not None:
        ax.legend(frameon=False, loc="upper left")
    return ax


def draw_parts(ax: "Axes | None", levels: Array, parts: dict[str, Array]) -> "Axes":
    ax = axes(ax)
    for name, values in parts.items():
        colour, dashes = next_style(ax)
        ax.plot(levels, values, "o", color=colour, linestyle=dashes, markersize=3, label=name)
    ax.set(xlabel="quantile level", ylabel="mean pinball loss", xlim=(0, 1), ylim=(0, None))
    ax.legend(frameon=False)
    return ax


def _unit_square(ax: "Axes | None") -> "Axes":
    ax = axes(ax)
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=1, zorder=1)
    ax.set(xlabel="quantile level", ylabel="share of outcomes below the quantile", aspect="equal")
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
    return ax
