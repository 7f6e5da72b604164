"""A straight line with constant variance, fitted to a sine with growing noise: is it calibrated?

The problem is the least-squares example of Widmann, Lindsten and Zachariah, "Calibration tests
beyond classification". The script writes two pictures to the current folder.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from tcal.distributional import kernel_test, quantile_calibration


def truth(x):
    return stats.Normal(mu=np.sin(np.pi * x), sigma=0.15 * np.abs(1 + x))


def sample(n, rng):
    x = rng.uniform(-1, 1, n)
    return x, truth(x).sample(rng=rng)


def least_squares(x, y):
    line = np.polynomial.Polynomial.fit(x, y, 1)
    sd = np.std(y - line(x), ddof=1)
    return lambda new: stats.Normal(mu=line(new), sigma=sd)


def draw_densities(x, y, forecasters):
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    across, up = np.linspace(-0.995, 1, 200), np.linspace(-2, 2, 200)
    for ax, (name, forecaster) in zip(figure.subplots(1, 2), forecasters.items(), strict=True):
        density = forecaster(across).pdf(up[:, None])
        image = ax.pcolormesh(across, up, density, vmin=0, vmax=1, cmap="Blues")
        ax.scatter(x, y, s=8, color="#E69F00")
        ax.set(title=name, xlabel="X", ylabel="Y")
    figure.colorbar(image, label="density", extend="max")
    figure.savefig("least_squares_densities.png", dpi=80)


def draw_calibration(curve):
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    curve.plot(left, label="least squares")
    curve.plot_histogram(right)
    figure.savefig("least_squares_quantiles.png", dpi=80)


def rejection_rates(n, samples, rng):
    """Of the true distribution and of least squares, with new training data each time."""
    rejected = []
    for _ in range(samples):
        model, (x, y) = least_squares(*sample(100, rng)), sample(n, rng)
        rejected.append([kernel_test(y, f(x), draws=399).pvalue <= 0.05 for f in (truth, model)])
    return np.mean(rejected, axis=0)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--samples", type=int, default=40, help="samples for each rejection rate")
samples = parser.parse_args().samples

rng = np.random.default_rng(1234)
training = sample(100, rng)
model = least_squares(*training)
draw_densities(*training, {"true distribution": truth, "least squares": model})

x, y = sample(50, rng)
curve = quantile_calibration(y, model(x))
draw_calibration(curve)
print(curve, end="\n\n")
print(kernel_test(y, model(x), prediction_scale=1, outcome_scale=1, draws=100_000), end="\n\n")
print(kernel_test(y, model(x), draws=100_000), end="\n\n")

for n in (50, 500):
    size, power = rejection_rates(n, samples, rng)
    print(f"n = {n}, {samples} samples: truth rejected in {size:.1%}, least squares in {power:.1%}")
