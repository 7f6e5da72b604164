"""Murphy curves."""

from typing import TYPE_CHECKING

from tcal.core import Array
from tcal.plotting._canvas import axes, next_style, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_murphy(ax: "Axes | None", thresholds: Array, values: Array, label: str | None) -> "Axes":
    ax = axes(ax)
    colour, dashes = next_style(ax)
    (line,) = ax.plot(thresholds, values, color=colour, linestyle=dashes)
    line.sticky_edges.y.append(0)
    ax.update_datalim([(thresholds[0], 0)])
    ax.margins(x=0)
    ax.set(xlabel="threshold η", ylabel="mean elementary loss")
    if label is not None:
        line.set_label(plain(label))
        ax.legend(frameon=False)
    return ax
