"""Example 4.3 of "T-calibration in semi-parametric models", with bounded trade-offs.

The lines that are best under a tilted loss lie in the paper's Pareto set, and fill more of it as
the trade-off and the knots grow. The data have no noise. Writes tradeoffs.png.
"""

import numpy as np
from matplotlib.figure import Figure

import tcal

# The regression function, the range of X, and the intercepts and slopes to draw.
PANELS = {
    "logistic": (lambda x: 1 / (1 + np.exp(-x)), 4, (0.2, 0.8), (0.01, 0.28)),
    "cubic": (lambda x: x**3, 1.5, (-3, 3), (0, 4.5)),
}
FAMILIES = {(1024, 15): "#009E73", (32, 5): "#0072B2", (4, 5): "#D55E00"}


def meets_twice(curve, x, intercept, slope):
    """The true Pareto set: lines that meet the regression function at least twice."""
    return np.diff(intercept[..., None] + slope[..., None] * x > curve(x)).sum(axis=-1) >= 2


figure = Figure(figsize=(9, 4), layout="constrained")
for ax, (name, (curve, reach, *ranges)) in zip(figure.subplots(1, 2), PANELS.items(), strict=True):
    x = np.linspace(-reach, reach, 600)
    plane = np.meshgrid(*(np.linspace(*ends, 200) for ends in ranges))
    ax.contourf(*plane, meets_twice(curve, x[::3], *plane), [0.5, 1.5], colors="#F5D08A")
    for (tradeoff, knots), colour in FAMILIES.items():
        fits = tcal.sensitivity("linear", x, curve(x), "mean", tradeoff, knots).fits
        ax.scatter(*fits.T, s=7, c=colour, lw=0, label=f"Γ = {tradeoff:,}, {knots} knots")
        print(
            f"{name}, Γ = {tradeoff}, {knots} knots: slopes from {fits[:, 1].min():.2f} to "
            f"{fits[:, 1].max():.2f}, {meets_twice(curve, x, *fits.T).mean():.0%} in the set"
        )
    ax.set(ylabel="slope", xlabel=f"intercept ({name}; the paper's set is shaded)")
figure.legend(*ax.get_legend_handles_labels(), frameon=False, ncols=3, loc="outside upper center")
figure.savefig("tradeoffs.png", dpi=90)
