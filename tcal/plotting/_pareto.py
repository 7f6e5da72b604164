"""Sets of parameters: a Pareto front or region, and the envelope of its predictions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tcal.core import Array, InputError, Mask
from tcal.plotting._canvas import COLOURS, GREY, axes, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_candidates(
    ax: "Axes | None",
    candidates: Array,
    kept: Mask,
    names: Sequence[str],
    pair: tuple[int, int],
    label: str,
    estimate: Array | None = None,
) -> "Axes":
    """Kept and dominated candidates in the plane of two parameters, or along the only one."""
    if len(names) > 1 and not all(0 <= index < len(names) for index in pair):
        raise InputError(f"params must be two positions below {len(names)}, but is {pair!r}.")
    ax = axes(ax)
    if len(names) == 1:
        points = np.column_stack([candidates, kept])
        ax.set(xlabel=plain(names[0]), ylim=(-0.5, 1.9))
        ax.set_yticks([0, 1], ["dominated", label])
    else:
        points = candidates[:, list(pair)]
        ax.set(xlabel=plain(names[pair[0]]), ylabel=plain(names[pair[1]]))
    x, y = points.T
    size = float(np.clip(20_000 / len(points), 6, 40))
    ax.scatter(x[~kept], y[~kept], s=size / 3, c=GREY, marker="x", lw=0.5, label="dominated")
    ax.scatter(x[kept], y[kept], s=size, c=COLOURS[0], lw=0, label=label)
    if estimate is not None:
        place = (estimate[0], 1) if len(names) == 1 else estimate[list(pair)]
        ax.scatter(
            place[0], place[1], s=90, c=COLOURS[1], marker="*", label="fit, all thresholds alike"
        )
    ax.legend(loc="upper right", framealpha=0.9, edgecolor="none")
    return ax


def draw_envelope(
    ax: "Axes | None", places: Array, lower: Array, upper: Array, label: str, *, joined: bool
) -> "Axes":
    """The range of the retained parameters' predictions, as a band or as one bar a row."""
    ax, order = axes(ax), np.argsort(places)
    if joined:
        ax.fill_between(places[order], lower[order], upper[order], color=COLOURS[0], alpha=0.35)
    else:
        ax.vlines(places, lower, upper, color=COLOURS[0], alpha=0.35)
    ax.set(xlabel=plain(label), ylabel="predictions of the retained parameters")
    return ax


def draw_window_gains(ax: "Axes | None", spans: Array, gains: Array, critical: float) -> "Axes":
    """One bar a window of thresholds, at the height of its evidence."""
    ax = axes(ax)
    ax.hlines(gains, *spans.T, color=COLOURS[0], label="window")
    ax.plot(spans.mean(axis=1), gains, ".", color=COLOURS[0])
    ax.axhline(critical, color=COLOURS[1], linestyle="--", label="dominated if all lie above")
    ax.axhline(0, color=GREY, linewidth=0.6)
    ax.set(xlabel="threshold η", ylabel="fall of the loss, in standard errors")
    ax.legend(frameon=False)
    return ax


def draw_errors(
    ax: "Axes | None", spans: Array, errors: Array, significant: Mask, label: str
) -> "Axes":
    """The model's error over ranges of its predictions or of a covariate."""
    ax = axes(ax)
    ax.axhline(0, color=GREY, linewidth=0.6)
    kinds = (
        (significant, COLOURS[1], "o", "beyond noise"),
        (~significant, GREY, "x", "within noise"),
    )
    for rows, colour, marker, name in kinds:
        ax.hlines(errors[rows], *spans[rows].T, color=colour)
        ax.plot(spans[rows].mean(axis=1), errors[rows], marker, color=colour, label=name)
    ax.set(xlabel=plain(label), ylabel="prediction too high by")
    ax.legend(frameon=False)
    return ax


def draw_departures(ax: "Axes | None", spans: Array, departures: Array) -> "Axes":
    """The length of the loss's gradient over ranges of predictions, in units of noise."""
    ax = axes(ax)
    ax.hlines(departures, *spans.T, color=COLOURS[0])
    ax.plot(spans.mean(axis=1), departures, "o", color=COLOURS[0])
    top = 1.1 * max(departures.max(), 1)
    ax.axhline(1, color=GREY, linestyle="--", label="typical of noise")
    ax.set(xlabel="prediction", ylabel="gradient of the loss, in units of noise", ylim=(0, top))
    ax.legend(frameon=False)
    return ax
