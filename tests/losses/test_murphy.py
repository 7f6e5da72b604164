import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import tcal
from exact import TWINS


def test_a_threshold_on_an_outcome():
    assert tcal.murphy([1], [0], "quantile:0.9")(1) == pytest.approx(0.9)


@pytest.mark.parametrize("functional", ["mean", lambda z, y: z - y])
def test_the_default_plot_shows_narrow_features(functional):
    ax = tcal.murphy([1.1, 2.1, 1000], [1.9, 2.9, 1000], functional).plot(label="$a$")
    x, values = ax.lines[0].get_data()
    left, right = ax.get_xlim()
    plt.close(ax.figure)
    assert values.max() == pytest.approx(0.8 / 3)
    assert left < x[values.argmax()] < right < 10


def test_an_outlier_in_y_does_not_stretch_the_plot():
    z = np.linspace(0, 1, 200)
    assert tcal.murphy(np.r_[z[1:], 1e6], z, "mean").thresholds.max() < 2


@pytest.mark.parametrize("twin", TWINS.values(), ids=TWINS)
@pytest.mark.parametrize(
    "thresholds",
    [
        np.linspace(-6, 6, 50),
        np.linspace(-6, 6, 200),
        np.geomspace(1e-3, 5, 40),
        np.geomspace(1e-9, 5, 40),
    ],
)
def test_huge_rows_leave_no_rounding_in_the_rest_of_the_curve(twin, thresholds):
    rng = np.random.default_rng(0)
    y, z, w = rng.normal(size=5000), rng.normal(size=5000), rng.lognormal(size=5000)
    y[:2], z[:2] = [-1e6, 1e6], [-2e6, 2e6]
    curves = [tcal.murphy(y, z, each, weights=w) for each in (twin.functional, twin.bare())]
    assert_allclose(*(curve(thresholds) for curve in curves), rtol=1e-11)


@pytest.mark.parametrize("functional", ["mean", lambda z, y: z - y])
def test_the_curve_ignores_later_changes(functional):
    y, z = np.zeros(1), np.full(1, 3.0)
    curve = tcal.murphy(y, z, functional)
    y[:] = z[:] = 9
    assert curve(2) == 2


def test_the_curve_pickles_and_prints():
    curve = pickle.loads(pickle.dumps(tcal.murphy([0], [3], "mean")))
    assert "about 3 at its highest, near η = 3" in repr(curve)


@pytest.mark.parametrize(("scale", "origin"), [(1, 0), (1e-9, 0), (1e9, 0), (0.1, 1e6)])
@pytest.mark.parametrize("functional", ["mean", "quantile:0.7", "expectile:0.3"])
def test_a_verdict_does_not_turn_on_rounding(functional, scale, origin):
    """Recalibration dominates by theory, and touches its rival's curve at many thresholds."""
    rng = np.random.default_rng(1)
    z = rng.normal(size=3000)
    y, w = origin + scale * (z + rng.normal(size=3000)).round(1), rng.integers(1, 9, 3000) / 10
    z = origin + scale * z
    better = tcal.recalibrate(y, z, functional, weights=w).fitted
    constant = np.full(3000, tcal.evaluate(y, functional, weights=w).lower)
    assert tcal.dominance(y, better, z, functional, weights=w).verdict == "first"
    assert tcal.dominance(y, constant, better, functional, weights=w).verdict == "second"
    twice = [np.r_[y, y], np.r_[z, better], np.r_[better, z]]
    assert tcal.dominance(*twice, functional, weights=np.r_[w, w]).verdict == "equal"


def test_one_narrow_loss_among_many_rows_prevents_dominance():
    y = np.linspace(0, 1, 100_000)
    first, second = y.copy(), y.copy()
    second[:50_000] -= 1
    first[-1] += 1e-9
    result = tcal.dominance(y, first, second, "mean")
    assert result.verdict == "neither"
    assert_allclose(result.second_wins, 1 + 1e-9, rtol=1e-15)
    assert "depends on the loss" in repr(result)


@pytest.mark.parametrize("twin", TWINS.values(), ids=TWINS)
def test_curves_that_cross_on_many_rows(twin):
    """Each forecast is perfect on one side of the middle and far off on the other."""
    y = np.random.default_rng(2).normal(size=4000)
    best = twin.functional.pieces(y).anchor
    upper = best > (best.min() + best.max()) / 2
    result = tcal.dominance(y, best + upper, best - ~upper, twin.functional)
    y[:] = 0  # the result must not notice
    assert result.verdict == "neither"
    assert result.first_wins.max() < result.second_wins.min()


def test_an_unproved_verdict_says_so():
    assert "Not proved" in repr(tcal.dominance([0], [1], [2], lambda z, y: z - y))


def test_small_values_beside_large_ones_keep_their_digits():
    tiny = tcal.dominance([0, 1, 1], [1e-15, 0.9, 0.9], [1e-18, 0.8, 0.8], "mean")
    assert tiny.verdict == "neither"
    y, z = [0, 1e12, 1e12], [1e-6, 1e12, 1e12]
    assert tcal.dominance(y, z, [2e-6, 1e12, 1e12], "mean").verdict == "first"
    curve = tcal.murphy(y, z, "mean")
    assert_allclose([curve(5e-7), *curve([5e-7])], 5e-7 / 3)


def test_an_overflow_is_no_verdict():
    with pytest.raises(tcal.InputError, match="overflows"):
        _ = tcal.dominance([1000, 1001], [1, 2], [2, 1], lambda z, y: 1 - np.exp(y - z)).verdict


def test_a_bare_v_is_drawn_within_the_data():
    assert tcal.murphy([1, 2, 9], [0.1, 5, 20], lambda z, y: np.log(z / y)).values.max() > 0
