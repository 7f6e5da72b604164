"""A coefficient as the loss moves its focus."""

from typing import TYPE_CHECKING

import numpy as np

from tcal.core._types import Array
from tcal.plotting._canvas import COLOURS, GREY, axes, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_loss_path(
    ax: "Axes | None",
    thresholds: Array,
    estimates: Array,
    band: tuple[Array, Array],
    overall: float,
    mixtures: Array,
    name: str,
) -> "Axes":
    """The path with its band, the overall fit, and ticks on the right for the random mixtures."""
    ax, order = axes(ax), np.argsort(thresholds)
    places = thresholds[order]
    ax.fill_between(places, band[0][order], band[1][order], color=COLOURS[0], alpha=0.2, lw=0)
    ax.plot(places, estimates[order], "o-", color=COLOURS[0], label="focused loss")
    ax.axhline(overall, color=GREY, linestyle="--", label="all thresholds alike")
    if len(mixtures):
        ticks = np.full(len(mixtures), 0.985)
        side = ax.get_yaxis_transform()
        ax.plot(ticks, mixtures, "_", color=COLOURS[1], transform=side, label="random mixtures")
    ax.set(xlabel="threshold η in focus", ylabel=plain(name))
    ax.legend(frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax
