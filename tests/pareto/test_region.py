from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import tcal
from pareto_laws import CUBIC, EXPONENTIAL, LINE, LOGISTIC


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("law", [LOGISTIC, CUBIC, EXPONENTIAL.but(functional="quantile:0.9")])
def test_the_region_estimates_the_lines_that_meet_the_curve_twice(law, rng):
    region = tcal.pareto_region("linear", *law.sample(10_000, rng), law.functional, law.grid())
    optimal = law.optimal(law.grid())
    assert region.retained[optimal].mean() >= 0.97
    assert region.retained[~optimal].mean() <= 0.07


def test_the_region_of_a_correct_model_holds_the_truth_and_shrinks(rng):
    lines = np.vstack([[1, 2], LINE.grid(13)])
    kept = [
        tcal.pareto_region("linear", *LINE.sample(n, rng), "mean", lines).retained
        for n in (300, 3000, 30_000)
    ]
    assert all(each[0] for each in kept)
    assert kept[0].sum() > 2 * kept[1].sum() > 4 * kept[2].sum()


@pytest.mark.parametrize("origin", [0, 1e6])
def test_the_search_finds_the_whole_region(origin, rng):
    x, y = CUBIC.sample(3000, rng)
    region = tcal.pareto_region("linear", x + origin, y, "mean", points=225)
    lower, upper = region.envelope([origin])
    # The tangents at x = ±1.3 have the slope 5.07 and the intercepts ∓4.39; the set ends at 6.75.
    assert -13.5 < lower[0] < -4.39 < 4.39 < upper[0] < 13.5
    assert region.ranges[1, 0] < 0.3 < 5.07 < region.ranges[1, 1] < 13.5
    assert (region.box[:, 0] <= region.ranges[:, 0]).all()


def test_a_box_that_cuts_the_region_is_reported(rng):
    x, y = CUBIC.sample(1000, rng)
    region = tcal.pareto_region("linear", x, y, "mean", box=[[-1, 1], [1, 2]], points=49)
    assert region.touches_box
    assert "unbounded" in repr(region)
    assert region.box.ravel() == pytest.approx([-1, 1, 1, 2], abs=0.3)
    with pytest.raises(tcal.InputError, match="box must hold"):
        tcal.pareto_region("linear", x, y, "mean", box=[[1, -1], [1, 2]])


def test_a_constant_has_the_usual_confidence_interval(rng):
    y = rng.normal(size=2000)
    region = tcal.pareto_region("constant", y, y, "mean")
    half = 1.96 * y.std() / np.sqrt(2000)
    assert region.ranges[0] == pytest.approx([y.mean() - half, y.mean() + half], abs=half / 30)
    assert not region.touches_box


def test_more_parameters_get_ranges_and_an_envelope(rng):
    X, truth = pd.DataFrame(rng.uniform(-1, 1, (1500, 3)), columns=[*"abc"]), [1, 2, -1, 0]
    mean = truth[0] + X.to_numpy() @ truth[1:]
    region = tcal.pareto_region("linear", X, mean + rng.normal(0, 0.3, 1500), "mean", points=600)
    assert region.names == ("intercept", "a", "b", "c")
    assert ((region.ranges[:, 0] < truth) & (truth < region.ranges[:, 1])).all()
    lower, upper = region.envelope(X)
    assert ((lower < mean) & (mean < upper)).all()
    assert np.mean(upper - lower) < np.ptp(mean) / 2
    assert region.plot(Figure().subplots(), params=(1, 3)).get_ylabel() == "c"
    assert region.plot_envelope(Figure().subplots()).collections


def test_workers_change_nothing(rng):
    x, y = CUBIC.sample(300, rng)
    lines = rng.normal([0, 1], 2, (60, 2))
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        shared = tcal.pareto_region("linear", x, y, "mean", lines, executor=pool)
    expected = [tcal.pareto_test("linear", x, y, "mean", line).pvalue > 0.05 for line in lines]
    assert shared.retained.tolist() == expected


def test_every_result_plots_on_labelled_axes(rng):
    data = ("linear", *CUBIC.sample(200, rng), "mean")
    for result in (
        tcal.pareto_front(*data, CUBIC.grid(3)),
        tcal.pareto_region(*data, CUBIC.grid(3)),
        tcal.pareto_region("constant", *data[1:], [0, 1]),
        tcal.pareto_test(*data, [3, 1]),
        tcal.universal_optimum_test(*data),
        tcal.misspecification(*data),
        tcal.loss_path(*data, thresholds=[1], mixtures=1),
    ):
        ax = result.plot(Figure().subplots())
        assert ax.get_xlabel()
        assert ax.has_data()
