"""What all plots share: axes, colours, limits and labels."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from tcal._numerics import bulk_range
from tcal._results import printable
from tcal.core import Array, import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#777777"
_DASHES = ("-", "--", "-.", ":")


def axes(ax: "Axes | None") -> "Axes":
    """The user's axes, or new ones."""
    if ax is None:
        pyplot = import_extra("matplotlib.pyplot", "plot")
        ax = pyplot.subplots(figsize=(6.4, 4.2), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def as_svg(draw: Callable[["Axes"], object]) -> str:
    """A picture of what `draw` puts on new axes. Without pyplot, no window opens."""
    import_extra("matplotlib", "plot")
    from tcal.plotting._svg import render

    return render(draw)


def next_style(ax: "Axes") -> tuple[str, str]:
    """A colour and a dash pattern that differ from those of the series already drawn."""
    drawn = len({line.get_color() for line in ax.lines} & set(COLOURS))
    return COLOURS[drawn % len(COLOURS)], _DASHES[drawn % len(_DASHES)]


def plain(text: object) -> str:
    """Users' text, kept from being read as mathematics or hidden from a legend."""
    escaped = printable(str(text)).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def limits(predictions: Array) -> tuple[float, float]:
    """A padded range around the predictions, less a few far outliers."""
    low, high = bulk_range(predictions)
    margin = 0.05 * (high - low) or 0.5 * abs(low) or 0.5
    return float(low - margin), float(high + margin)
