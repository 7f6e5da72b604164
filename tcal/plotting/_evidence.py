"""A monitor's evidence over time."""

from typing import TYPE_CHECKING

from tcal.core import Array, Indices
from tcal.plotting._canvas import COLOURS, GREY, axes, next_style

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_evidence(
    ax: "Axes | None",
    rows: Indices,
    evidence: Array,
    threshold: float,
    found: tuple[int, int] | None,
) -> "Axes":
    """`found` holds the row at which the fault seems to begin, and that of the alarm."""
    ax = axes(ax)
    colour, dashes = next_style(ax)
    ax.plot(rows, evidence, color=colour, linestyle=dashes)
    ax.axhline(threshold, color=GREY, linestyle="--", label=f"threshold, {threshold:,.4g}")
    if found is not None:
        since, alarm = found
        label = f"alarm at {alarm:,}"
        ax.axvspan(since - 1, alarm, color=COLOURS[1], alpha=0.2, linewidth=0, label=label)
    ax.set(xlabel="rows", ylabel="evidence against calibration", yscale="log")
    ax.margins(x=0)
    ax.legend(frameon=False)
    return ax
