"""Pictures of calibration."""

from typing import TYPE_CHECKING

from tcal.core._types import Array
from tcal.plotting._canvas import COLOURS, GREY, axes, next_style

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_cumulative(
    ax: "Axes | None",
    shares: Array,
    predictions: Array,
    curves: tuple[Array, Array],
    marked: tuple[float, float, str] | None,
    title: str,
) -> "Axes":
    """Running sums against the share of rows passed, with the predictions as tick labels."""
    ax = axes(ax)
    colour, _ = next_style(ax)
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.plot(shares, curves[0], color=colour)
    if (curves[0] != curves[1]).any():
        ax.plot(shares, curves[1], color=colour, linestyle="--", label="ties counted as below z")
    if marked is not None:
        ax.axvspan(*marked[:2], color=COLOURS[1], alpha=0.15, linewidth=0, label=marked[2])
    ticks = shares.searchsorted([0, 0.2, 0.4, 0.6, 0.8, 1]).clip(max=len(shares) - 1)
    ax.set_xticks(shares[ticks], [f"{value:.3g}" for value in predictions[ticks]])
    ax.set(xlabel="prediction, spaced by rank", xlim=(0, 1), title=title)
    ax.set_ylabel("cumulative mean of V (rises where too high)")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False)
    return ax
