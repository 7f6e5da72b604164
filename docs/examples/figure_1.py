"""Redraw Figure 1 of "T-calibration in semi-parametric models", with the estimate on top.

Writes figure_1.png to the current folder. An argument sets the number of rows.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import tcal

ROWS = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
# The regression function, the range of X, the noise, and the intercepts and slopes to try.
PANELS = {
    "logistic": (lambda x: 1 / (1 + np.exp(-x)), 4, 0.1, (0.2, 0.8), (0.01, 0.32)),
    "cubic": (lambda x: x**3, 1.5, 0.5, (-3, 3), (0.1, 6)),
}


def grid(intercepts, slopes, side):
    return np.meshgrid(np.linspace(*intercepts, side), np.linspace(*slopes, side))


def meets_twice(curve, reach, intercept, slope):
    """The true Pareto set: lines that meet the regression function at least twice."""
    x = np.linspace(-reach, reach, 200)
    above = intercept[..., None] + slope[..., None] * x > curve(x)
    return np.diff(above).sum(axis=-1) >= 2


rng = np.random.default_rng(0)
figure = Figure(figsize=(9, 4), layout="constrained")
for ax, (name, (curve, reach, noise, *ranges)) in zip(
    figure.subplots(1, 2), PANELS.items(), strict=True
):
    x = rng.uniform(-reach, reach, ROWS)
    y = curve(x) + noise * rng.normal(size=ROWS)
    lines = np.reshape(grid(*ranges, 31), (2, -1)).T
    region = tcal.pareto_region("linear", x, y, "mean", lines)

    fine = grid(*ranges, 250)
    ax.contourf(*fine, meets_twice(curve, reach, *fine), [0.5, 1.5], colors="#F5D08A")
    region.plot(ax).legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    ax.set(ylabel="slope", xlabel=f"intercept ({name}, n = {ROWS:,}; the true set is shaded)")

    optimal = meets_twice(curve, reach, *lines.T)
    kept, excluded = region.retained[optimal].mean(), 1 - region.retained[~optimal].mean()
    print(f"{name}: {kept:.1%} of the optimal lines kept, {excluded:.1%} of the dominated excluded")
figure.savefig("figure_1.png", dpi=90)
