"""The Pareto test and region over the losses of `sensitivity`."""

import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure

import tcal
from pareto_laws import CUBIC, LINE, bare_tanh, counts
from sensitivity_laws import corner_fits
from tcal.builtin import Linear


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("functional", "knots"), [("mean", 5), ("median", 5), (bare_tanh, 12)])
def test_tilted_fits_are_kept_and_a_far_tangent_is_not(functional, knots, rng):
    data = "linear", *CUBIC.sample(3000, rng), functional
    lines = np.vstack([[-2, 3], tcal.sensitivity(*data, knots=knots).fits])
    assert tcal.pareto_region(*data, lines[:1]).retained.all()
    kept = tcal.pareto_region(*data, lines, tradeoff=4, knots=knots).retained
    assert kept.tolist() == [False] + [True] * (len(lines) - 1)


def test_the_population_s_fits_are_kept_although_the_knots_are_estimates(rng):
    x, law = np.linspace(-1.5, 1.5, 4000), CUBIC.but(noise=0.05)
    fits = corner_fits(np.column_stack([np.ones(4000), x]), lambda z: z - x**3, [0, 1], 4)
    data = (("linear", *law.sample(1000, rng), "mean") for _ in range(40))
    kept = np.mean([tcal.pareto_region(*d, fits, tradeoff=4).retained for d in data], axis=0)
    assert 0.89 < kept.min() < 1


def test_without_a_trade_off_it_is_the_score_test(rng):
    x, y = LINE.sample(500, rng)
    scores = np.array([np.ones(500), x]) * (1.1 + 2 * x - y)
    total = scores.sum(axis=1)
    test = tcal.pareto_test("linear", x, y, "mean", [1.1, 2], tradeoff=1)
    assert test.statistic**2 == pytest.approx(
        total @ np.linalg.solve(scores @ scores.T, total), 1e-3
    )


def test_the_better_parameter_wins_under_every_tilt(rng):
    x = rng.uniform(0, 2, 800)
    data = Linear(link="log"), x, rng.poisson(np.exp(x)), "poisson"
    test = pickle.loads(pickle.dumps(tcal.pareto_test(*data, [0.3, 1], tradeoff=3)))
    knots, measure = tcal.sensitivity(*data, 1).knots, tcal.Power(1)
    for heights in rng.choice([1, 3], (3, 5)):
        tilt = tcal.Density(lambda e, t=heights: np.interp(e, knots, t) / e, measure.domain)
        after, before = (
            tcal.score(data[2], np.exp(a + b * x), tcal.Loss("mean", tilt))
            for a, b in (test.better, test.params)
        )
        assert after < before
    assert "trade-off of up to 3" in repr(test)
    assert test.plot(Figure().subplots()).has_data()


def test_the_region_is_about_as_wide_as_the_limits(rng):
    data = "linear", *CUBIC.sample(2000, rng), "mean"
    region, found = tcal.pareto_region(*data, tradeoff=4, points=225), tcal.sensitivity(*data)
    assert region.ranges == pytest.approx(np.column_stack([found.lower, found.upper]), abs=0.06)
    assert not region.touches_box


def test_a_true_median_of_counts_is_kept(rng):
    lines = [[1, 2], [2.5, 2]]
    region = tcal.pareto_region("linear", *counts(1000, rng), "median", lines, tradeoff=4)
    assert region.retained.tolist() == [True, False]
