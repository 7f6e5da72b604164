"""A map from predictions to mended ones."""

from typing import TYPE_CHECKING

from tcal.core import Array
from tcal.plotting._canvas import GREY, axes, next_style

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_map(
    ax: "Axes | None", z: Array, mended: Array, reach: tuple[Array, Array] | None
) -> "Axes":
    ax = axes(ax)
    colour, dashes = next_style(ax)
    ax.plot(z, z, color=GREY, linewidth=0.8)
    ax.plot(z, mended, color=colour, linestyle=dashes)
    if reach is not None:
        label = "98% of the features' changes"
        ax.fill_between(z, *reach, color=colour, alpha=0.2, linewidth=0, label=label)
        ax.legend(frameon=False, loc="upper left")
    ax.set(xlabel="prediction", ylabel="mended prediction")
    return ax
