"""Several models in one picture: the MCB–DSC plane and their Murphy curves."""

from collections.abc import Mapping, Sequence
from textwrap import shorten
from typing import TYPE_CHECKING

import numpy as np

from tcal.core import Array
from tcal.plotting._canvas import COLOURS, GREY, axes, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Their numbers share no factor with that of the colours, so many models stay distinct.
_MARKERS = ("o", "s", "^", "D", "v", "P")
_DASHES = ("-", "--", "-.", ":")
_LONGEST_NAME = 32
_MOST_INSIDE = 4


def draw_plane(
    ax: "Axes | None",
    names: Sequence[str],
    miscalibration: Array,
    discrimination: Array,
    uncertainties: Array,
) -> "Axes":
    """The arrays have one row a group and one column a model, with NaN where it skips the group.

    Groups differ in scale, so several are drawn relative to their uncertainty, if they have any.
    """
    ax, unit, uncertainty = axes(ax), "", float(np.nanmax(uncertainties[0]))
    if len(uncertainties) > 1 and (shown := np.nanmax(uncertainties, axis=1) > 0).any():
        miscalibration = miscalibration[shown] / uncertainties[shown]
        discrimination = discrimination[shown] / uncertainties[shown]
        unit, uncertainty = " / uncertainty", 1.0
    finite = np.isfinite(miscalibration)
    low, top = float(np.nanmin(discrimination)), float(np.nanmax(discrimination))
    right = 1.15 * float(miscalibration[finite].max(initial=0)) or 0.1 * top or 1.0
    margin = max(0.2 * (top - low), 0.3 * right)
    bottom, top = max(low - margin, 0.0), top + margin
    ax.set(xlim=(0, right), ylim=(bottom, top))
    ax.set_xlabel(f"miscalibration{unit} (lower is better)")
    ax.set_ylabel(f"discrimination{unit} (higher is better)")
    _draw_equal_scores(ax, uncertainty, right, bottom, top)
    if bottom < right:
        ax.plot([0, right], [0, right], color=GREY, linewidth=1, label="the best constant's score")
    for k, name in enumerate(names):
        infinite = " (∞, at the edge)" if np.isinf(miscalibration[:, k]).any() else ""
        ax.plot(
            np.minimum(miscalibration[:, k], right),
            discrimination[:, k],
            linestyle="",
            marker=_MARKERS[k % len(_MARKERS)],
            markersize=8 if len(finite) < 10 else 4,
            markeredgecolor="white",
            markeredgewidth=0.5,
            color=COLOURS[k % len(COLOURS)],
            clip_on=False,
            label=short(name) + infinite,
        )
    _legend(ax, len(names))
    return ax


def draw_curves(ax: "Axes | None", curves: Mapping[str, tuple[Array, Array]]) -> "Axes":
    ax = axes(ax)
    for k, (name, curve) in enumerate(curves.items()):
        colour, dashes = COLOURS[k % len(COLOURS)], _DASHES[k % len(_DASHES)]
        ax.plot(*curve, color=colour, linestyle=dashes, linewidth=1.3, label=short(name))
    ax.margins(x=0)
    ax.set_ylim(bottom=0)
    ax.set(xlabel="threshold η", ylabel="mean elementary loss (lower is better)")
    _legend(ax, len(curves))
    return ax


def short(name: str) -> str:
    """A name that leaves room for the picture."""
    name = shorten(name, 1000)
    half = _LONGEST_NAME // 2
    return plain(name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}")


def _draw_equal_scores(
    ax: "Axes", uncertainty: float, right: float, bottom: float, top: float
) -> None:
    from matplotlib.ticker import MaxNLocator

    scores = MaxNLocator(7).tick_values(uncertainty - top, uncertainty - bottom + right)
    label: str | None = "equal score"
    for score in scores:
        start = uncertainty - score
        if score < 0 or not bottom - right < start < top:
            continue
        ax.plot([0, right], [start, start + right], ":", color=GREY, linewidth=0.7, label=label)
        end, label = min(right, top - start), None
        sideways = end == right
        ax.annotate(
            f"{score:.6g}",
            (end, start + end),
            xytext=(3, 0) if sideways else (4, -4),
            textcoords="offset points",
            ha="left",
            va="center" if sideways else "top",
            fontsize="x-small",
            color=GREY,
            annotation_clip=False,
        )


def _legend(ax: "Axes", models: int) -> None:
    if models <= _MOST_INSIDE:
        ax.legend(fontsize="small", edgecolor=GREY)
    else:
        ax.legend(
            fontsize="x-small",
            frameon=False,
            loc="upper left",
            bbox_to_anchor=(1.1, 1),
            ncols=1 + models // 24,
        )
