"""Murphy curves set against each other: differences with bands, and the decomposition."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from tcal.core import Array
from tcal.plotting._canvas import GREY, axes, next_style, plain
from tcal.plotting._murphy import draw_murphy

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FEW_THRESHOLDS = 40


def draw_difference(
    ax: "Axes | None",
    thresholds: Array,
    difference: Array,
    bands: Mapping[str, tuple[Array, Array]],
    labels: tuple[str, str],
) -> "Axes":
    """The bands come widest first."""
    ax = axes(ax)
    colour, dashes = next_style(ax)
    for depth, (name, band) in enumerate(bands.items(), start=1):
        ax.fill_between(
            thresholds, *band, color=colour, alpha=0.15 * depth, linewidth=0, label=name
        )
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.plot(thresholds, difference, color=colour, linestyle=dashes)
    first, second = map(plain, labels)
    ax.margins(x=0)
    if len(thresholds) > _FEW_THRESHOLDS:
        # The outermost thresholds are single predictions, which may lie far out.
        low, high = thresholds[[2, -3]]
        room = (high - low) / 4
        ax.set_xlim(max(thresholds[0], low - room), min(thresholds[-1], high + room))
    ax.set_xlabel("threshold η")
    ax.set_ylabel(f"elementary loss, {first} − {second}\n(below zero, {first} is better)")
    ax.legend(frameon=False)
    return ax


def draw_parts(ax: "Axes | None", thresholds: Array, parts: Mapping[str, Array]) -> "Axes":
    ax = axes(ax)
    for name, values in parts.items():
        draw_murphy(ax, thresholds, values, name)
    return ax
