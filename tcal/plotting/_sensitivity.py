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
    ax.axhline(ranges[0, 0], color=GREY, linestyle="--", lw=0.8)
    ax.set(xscale="log", xlabel="trade-off Γ", ylabel=plain(name))
    ticks = np.unique(np.geomspace(1, tradeoffs[-1], 5).round(1))
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.minorticks_off()
    ax.legend(frameon=False, ncols=3, loc="lower left", bbox_to_anchor=(0, 1), columnspacing=1)

    beside = ax.inset_axes((1.06, 0, 0.4, 1))
    beside.spines[["top", "left"]].set_visible(False)
    beside.bar(range(len(knots)), pulls, color=[COLOURS[1 + (pull > 0)] for pull in pulls])
    beside.axhline(0, color=GREY, lw=0.6)
    shown = range(0, len(knots), len(knots) // 8 + 1)
    beside.set_xticks(shown, [f"{knots[k]:.3g}" for k in shown], rotation=90)
    beside.yaxis.tick_right()
    beside.yaxis.set_label_position("right")
    beside.set(xlabel="threshold η", ylabel="pull of more weight there")
    return ax
