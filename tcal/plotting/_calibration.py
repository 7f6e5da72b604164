"""Pictures of calibration."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tcal.core import Array, Indices
from tcal.plotting._canvas import COLOURS, GREY, axes, next_style, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_GROUPS = 30
_HISTOGRAM_HEIGHT = 0.15


def draw_cumulative(
    ax: "Axes | None",
    shares: Array,
    predictions: Array,
    curves: tuple[Array, Array],
    marked: Sequence[tuple[float, float, str]],
    title: str,
) -> "Axes":
    """Running sums against the share of rows passed, with the predictions as tick labels."""
    ax = axes(ax)
    from matplotlib.ticker import FixedFormatter

    colour, _ = next_style(ax)
    ax.axhline(0, color=GREY, linewidth=0.8)
    (line,) = ax.plot(shares, curves[0], color=colour)
    if np.abs(curves[1] - curves[0]).max() > 0.01 * np.abs(curves).max():
        line.set_label("V(z, y): only a rise counts")
        ax.plot(shares, curves[1], "--", color=colour, label="V(z+, y): only a fall counts")
    named = set()
    for start, stop, direction in marked:
        label = None if direction in named else f"predictions {direction}"
        shade = COLOURS[1 if direction == "too high" else 2]
        ax.axvspan(start, stop, color=shade, alpha=0.15, linewidth=0, label=label)
        named.add(direction)
    ticks = np.unique(shares.searchsorted([0, 0.2, 0.4, 0.6, 0.8, 1]))
    labels = [f"{float(f'{value:.3g}'):g}" for value in predictions[ticks]]
    ax.set_xticks(shares[ticks])  # given the labels, it would swap the warning filters for a moment
    ax.xaxis.set_major_formatter(FixedFormatter(labels))
    ax.set(xlabel="prediction, spaced by rank", xlim=(0, 1), title=title)
    ax.set_ylabel("cumulative V (rises where too high)")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False)
    return ax


def draw_reliability(
    ax: "Axes | None",
    curve: tuple[Array, Array],
    band: tuple[Array, Array, Array, str] | None,
    histogram: tuple[Array, Array],
    label: str | None,
) -> "Axes":
    """The view is the histogram's range, widened to hold whatever the axes already show."""
    ax = axes(ax)
    colour, dashes = next_style(ax)
    shares, edges = histogram
    view = edges[[0, -1]]
    # An outlying outcome lifts the curve's end and widens the band. Neither may flatten the rest.
    bulk = np.interp([0.25, 0.75], np.append(0, np.cumsum(shares)) / (shares.sum() or 1), edges)
    heights = [*view, *filter(np.isfinite, np.interp(bulk, *curve))]
    heights += [*np.clip(np.interp(view, *curve), *_room(heights, 2))]
    if band is not None:
        points, lower, upper, name = band
        seen = (points >= view[0]) & (points <= view[1])
        bounds = _room(heights, 0.5)
        for limit in (lower, upper):
            heights += [*np.clip([*limit[seen], *np.interp(view, points, limit)], *bounds)]
        name = "" if name in ax.get_legend_handles_labels()[1] else name
        if len(points) > _MOST_GROUPS:
            ax.fill_between(points, lower, upper, color=colour, alpha=0.2, linewidth=0, label=name)
        else:
            ax.vlines(points, lower, upper, color=colour, alpha=0.3, linewidth=6, label=name)
    low, high = min(filter(np.isfinite, heights)), max(filter(np.isfinite, heights))
    low, high = low - _HISTOGRAM_HEIGHT * (high - low), high + 0.03 * (high - low)
    if ax.lines:
        view = np.array([min(view[0], ax.get_xlim()[0]), max(view[1], ax.get_xlim()[1])])
        low, high = min(low, ax.get_ylim()[0]), max(high, ax.get_ylim()[1])
    bars = _HISTOGRAM_HEIGHT * shares / (shares.max() or 1)
    ax.stairs(bars, edges, fill=True, color=colour, alpha=0.3, transform=ax.get_xaxis_transform())
    ax.plot(view, view, color=GREY, linewidth=0.8)
    few = len(curve[0]) == 1 or (band is not None and len(band[0]) <= _MOST_GROUPS)
    name = "" if label is None else plain(label)
    ax.plot(*curve, color=colour, linestyle=dashes, marker="o" if few else "", label=name)
    ax.set(xlim=view, ylim=(low, high), ylabel="recalibrated prediction")
    ax.set_xlabel("prediction (bars show their distribution)")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False, loc="upper left")
    return ax


def _room(heights: list[float], times: float) -> tuple[float, float]:
    low, high = np.nanmin(heights), np.nanmax(heights)
    return low - times * (high - low), high + times * (high - low)


def draw_segments(
    ax: "Axes | None", names: Sequence[str], estimates: Array, relative: bool, title: str
) -> "Axes":
    """One line a segment. The `estimates` are three rows: the values and their limits."""
    ax = axes(ax)
    places, centre = -np.arange(len(names)), float(relative)
    ax.axvline(centre, color=GREY, linewidth=0.8)
    values, lower, upper = estimates
    colours = [COLOURS[1 if value < centre else 2] for value in values]
    bounded = np.isfinite(upper - lower)
    ax.hlines(places, np.where(bounded, lower, values), np.where(bounded, upper, values), colours)
    ax.scatter(values, places, color=colours)
    for place, name in zip(places, names, strict=True):
        ax.text(0.01, place + 0.15, plain(_cut(name, 80)), transform=ax.get_yaxis_transform())
    if not names:
        ax.text(0.5, 0.5, "no segment stands out", ha="center", transform=ax.transAxes)
    label = "actual over expected (above 1" if relative else "observed less predicted (above 0"
    ax.set(yticks=[], ylim=(0.5 - max(len(names), 1), 0.6), title=title)
    ax.set_xlabel(f"{label}: predictions too low)")
    ax.spines["left"].set_visible(False)
    return ax


def draw_by_feature(
    ax: "Axes | None",
    names: Sequence[str],
    positions: Array | None,
    counts: Indices,
    estimates: tuple[Array, Array, Array],
    feature: str,
    title: str,
) -> "Axes":
    """Means with limits, along a numeric axis if all groups have a position on one."""
    ax = axes(ax)
    colour, _ = next_style(ax)
    shown = np.arange(len(names))
    if positions is None or np.isnan(positions).any():
        shown, feature = _name_groups(ax, names, counts, feature)
        positions = np.arange(len(shown), dtype=float)
    mean, lower, upper = (each[shown] for each in estimates)
    bounded = np.isfinite(upper - lower)
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.vlines(positions[bounded], lower[bounded], upper[bounded], color=colour)
    ax.plot(positions[bounded], mean[bounded], "o", color=colour)
    if not bounded.all():
        lone = positions[~bounded], mean[~bounded]
        ax.plot(*lone, "x", color=colour, label="too few rows for limits")
        ax.legend(frameon=False)
    ax.set(xlabel=plain(feature), ylabel="mean V (above zero: too high)", title=plain(title))
    return ax


def draw_observed(
    ax: "Axes | None",
    names: Sequence[str],
    shares: Array,
    predicted: Array,
    estimates: tuple[Array, Array, Array],
    labels: tuple[str, str, str, str],
) -> "Axes":
    """`labels` name the feature, the outcome, what the `shares` are of, and the picture."""
    ax = axes(ax)
    feature, outcome, weight, title = labels
    shown, feature = _name_groups(ax, names, shares, feature)
    places, (observed, lower, upper) = np.arange(len(shown)), (each[shown] for each in estimates)
    bars = _HISTOGRAM_HEIGHT * shares[shown] / shares[shown].max()
    across = ax.get_xaxis_transform()
    ax.bar(places, bars, 0.7, color="#dddddd", transform=across, label=f"share of the {weight}")
    ax.plot(places, predicted[shown], "_", color=COLOURS[1], ms=16, mew=2, label="predicted")
    ax.plot(places, observed, "o", color=COLOURS[0], label="observed, with its limits")
    # One tiny group's limits may not flatten the rest.
    points = np.append(observed, predicted[shown])
    points = points[np.isfinite(points)]
    widths = (upper - lower)[np.isfinite(upper - lower)]
    room = max(np.ptp(points) / 2, np.median(widths) if len(widths) else 0) or abs(points[0]) or 1
    ends = np.clip([lower, upper], points.min() - room, points.max() + room)
    low, high = min(np.nanmin(ends), points.min()), max(np.nanmax(ends), points.max())
    span = high - low or room
    view = low - 1.4 * _HISTOGRAM_HEIGHT * span, high + 0.04 * span
    ax.vlines(places, np.clip(lower, *view), np.clip(upper, *view), color=COLOURS[0])
    ax.set(ylim=view, xlabel=plain(feature), ylabel=plain(outcome))
    if low >= 0 > view[0]:  # the room for the bars is no part of the scale
        ax.set_yticks([tick for tick in ax.get_yticks() if 0 <= tick <= view[1]])
    ax.set_title(plain(title), pad=24)
    ax.legend(frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 0.98), fontsize=9)
    return ax


def _name_groups(
    ax: "Axes", names: Sequence[str], sizes: Array | Indices, feature: str
) -> tuple[Indices, str]:
    """Label the largest groups at 0, 1, … along the axis. Returns them, and the axis' label."""
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_GROUPS])
    ticks = [plain(_cut(names[group], 32)) for group in shown.tolist()]
    ax.set_xticks(range(len(shown)), ticks)
    if max(map(len, ticks)) * len(ticks) > 50:
        ax.set_xticks(range(len(shown)), ticks, rotation=40, ha="right", rotation_mode="anchor")
    if len(shown) < len(names):
        feature += f" (the {len(shown)} largest of {len(names)} groups)"
    return shown, feature


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"
