"""Fitted models and excess risks."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tcal.core import Array, Mask
from tcal.plotting._canvas import COLOURS, GREY, axes, limits, next_style, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 3000


def draw_fit(ax: "Axes | None", x: Array, y: Array, fitted: Array, name: str, label: str) -> "Axes":
    ax = axes(ax)
    shown = np.argsort(x)[np.linspace(0, len(x) - 1, min(len(x), _MOST_POINTS)).astype(int)]
    low, high = np.quantile(y, [0.02, 0.98], method="nearest")
    ordinary = np.clip(y[shown], 2 * low - high, 2 * high - low) if low < high else y[shown]
    across, (bottom, top) = limits(x), limits(np.append(ordinary, fitted[shown]))
    if ax.collections:
        bottom, top = min(bottom, ax.get_ylim()[0]), max(top, ax.get_ylim()[1])
    else:
        beyond = np.count_nonzero((y < bottom) | (y > top) | (x < across[0]) | (x > across[1]))
        note = f"rows ({beyond:,} off scale)" if beyond else "rows"
        ax.scatter(x[shown], y[shown], s=9, color=GREY, alpha=0.4, linewidths=0, label=note)
    colour, dashes = next_style(ax)
    ax.plot(x[shown], fitted[shown], color=colour, linestyle=dashes, label=plain(label))
    ax.set(xlabel=plain(name), ylabel="outcome", xlim=across, ylim=(bottom, top))
    ax.legend(frameon=False)
    return ax


def draw_risks(
    ax: "Axes | None", names: Sequence[object], excess: Array, retained: Mask, tolerance: float
) -> "Axes":
    ax = axes(ax)
    places, finite = np.arange(len(names)), np.isfinite(excess)
    for rows, colour, marker, label in (
        (retained, COLOURS[0], "o", "selected"),
        (~retained & finite, GREY, "x", "not selected"),
    ):
        ax.scatter(excess[rows], places[rows], color=colour, marker=marker, label=label)
    ax.axvline(tolerance, color=GREY, linestyle=":", label="tolerance")
    labels = [
        plain(name) + " (infinite)" * (not ok) for name, ok in zip(names, finite, strict=True)
    ]
    ax.set_yticks(places, labels)
    ax.set(xlabel="excess risk", ylim=(len(names) - 0.5, -0.5))
    ax.legend(frameon=False)
    return ax
