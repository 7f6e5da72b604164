"""A coefficient as the loss moves its focus."""

from typing import TYPE_CHECKING

import numpy as np

from tcal.core import Array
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
    low, high = _view(overall, np.append(estimates, mixtures), band[1] - band[0])
    if high > low:
        ax.set_ylim(low, high)
        for beyond, edge, marker in ((estimates > high, high, "^"), (estimates < low, low, "v")):
            for place in thresholds[beyond]:
                ax.plot(place, edge, marker, color=COLOURS[0], clip_on=False)
    ax.set(xlabel="threshold η in focus", ylabel=plain(name))
    ax.legend(frameon=False)
    return ax


def _view(overall: float, fits: Array, band_widths: Array) -> tuple[float, float]:
    """Limits that a minority of runaway fits or huge bands cannot set."""
    known = band_widths[np.isfinite(band_widths)]
    band = float(np.quantile(known, 0.5, method="lower")) if len(known) else 0.0
    fits = np.append(fits[np.isfinite(fits)], overall)
    distances = np.abs(fits - np.quantile(fits, 0.5, method="lower"))
    near = np.append(fits[distances <= 10 * np.median(distances) + 5 * band], overall)
    margin = 0.6 * band + 0.08 * np.ptp(near)
    return float(near.min() - margin), float(near.max() + margin)
