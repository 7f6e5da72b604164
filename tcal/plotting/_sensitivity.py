"""A parameter's range over a growing family of losses."""

from typing import TYPE_CHECKING

import numpy as np

from tcal.core import Array
from tcal.plotting._canvas import COLOURS, GREY, axes, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_sensitivity(
    ax: "Axes | None",
    tradeoffs: Array,
    ranges: Array,
    limits: Array,
    knots: Array,
    pulls: Array,
    name: str,
) -> "Axes":
    """`ranges` and `limits` have a low and a high end a trade-off. The pulls stand beside them."""
    ax = axes(ax)
    ax.fill_between(tradeoffs, *limits.T, color=COLOURS[0], alpha=0.2, lw=0, label="its limits")
    ax.fill_between(tradeoffs, *ranges.T, color=COLOURS[0], alpha=0.6, lw=0, label="range")
    ax.plot([1, 1], limits[0], color="black", lw=2, label="plain interval")
    ax.plot(tradeoffs[[0, -1]], ranges[0], color=GREY, linestyle="--", lw=0.8)
    ax.set(xscale="log", xlabel="trade-off Γ", ylabel=plain(name))
    ticks = np.unique(np.geomspace(1, tradeoffs[-1], 5).round(1))
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.minorticks_off()
    ax.legend(
        frameon=False,
        ncols=3,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        columnspacing=1,
        handlelength=1,
        borderaxespad=0,
    )

    # The pulls take the right part of the same axes, so that they fit any layout.
    ax.set_xlim(tradeoffs[-1] ** -0.04, tradeoffs[-1] ** 1.85)
    ax.spines["bottom"].set_bounds(ax.get_xlim()[0], tradeoffs[-1])
    ax.xaxis.label.set_x(0.28)
    beside = ax.inset_axes((0.74, 0, 0.26, 1))
    beside.spines[["top", "right"]].set_visible(False)
    beside.tick_params(labelsize="small")
    beside.bar(range(len(knots)), pulls, color=[COLOURS[1 + (pull > 0)] for pull in pulls])
    beside.axhline(0, color=GREY, lw=0.6)
    shown = range(0, len(knots), len(knots) // 8 + 1)
    beside.set_xticks(shown, [f"{knots[k]:.3g}" for k in shown], rotation=90)
    beside.set(xlabel="threshold η")
    beside.set_title("pull of more\nweight there", fontsize="medium")
    return ax
