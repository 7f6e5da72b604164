"""What the defaults give on noisy data."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import tcal
from pareto_laws import LINE
from tcal.plotting._loss_path import draw_loss_path


def test_the_default_path_is_steady_where_the_noise_exceeds_the_signal():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500)
    path = tcal.loss_path("linear", x, x + rng.normal(0, 2, 1500), "mean", mixtures=0, rng=0)
    assert path.params[:, 1] == pytest.approx(1, abs=0.4)
    assert np.isfinite(path.standard_errors).all()


def test_an_outlier_does_not_stretch_the_windows_over_all_predictions():
    x, y = LINE.sample(500, np.random.default_rng(0))
    y[np.argmin(np.abs(x))] = 2000
    path = tcal.loss_path("linear", x, y, "mean", thresholds=[4], mixtures=0, rng=0)
    assert np.ptp(path.windows) < 20


def test_runaway_fits_do_not_set_the_axis():
    fits, errors = np.array([0.5, 0.5, 0.5, 1.9, 1.9, -8e3, 2.1, -2e4]), np.full(8, 0.2)
    band, mixed = (fits - errors, fits + errors), np.array([2, -2e6, 2.1])
    low, high = draw_loss_path(
        Figure().subplots(), np.arange(8.0), fits, band, 0.5, mixed, "x"
    ).get_ylim()
    assert -1 < low < 0.5 < 2.1 < high < 4


def test_the_noise_spread_of_a_high_quantile_is_that_of_repeated_samples():
    rng, law = np.random.default_rng(0), LINE.but(functional="quantile:0.9")
    data = (law.sample(1000, rng) for _ in range(30))
    found = [tcal.misspecification("linear", *each, law.functional, tradeoff=2) for each in data]
    spreads, noise = np.mean([(each.spread, each.noise_spread) for each in found], axis=0)
    assert spreads == pytest.approx(noise, rel=0.17)


def test_errors_are_at_least_those_of_least_squares_on_the_rows_in_focus():
    rng = np.random.default_rng(0)
    for x, y in (LINE.sample(150, rng) for _ in range(5)):
        path = tcal.loss_path("linear", x, y, "mean", thresholds=[-0.6], mixtures=0, rng=0)
        inside = np.abs(np.polyval(np.polyfit(x, y, 1), x) + 0.6) <= np.ptp(path.windows) / 2
        x_in, y_in = x[inside] - x[inside].mean(), y[inside]
        errors = y_in - np.polyval(np.polyfit(x_in, y_in, 1), x_in)
        assert path.standard_errors[0, 1] >= 0.99 * np.linalg.norm(x_in * errors) / (x_in @ x_in)
