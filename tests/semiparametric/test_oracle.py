import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

import oracle_laws as laws
import tcal
from oracle_laws import StratumMeans, draw_gaussian, gaussian_loss
from tcal.semiparametric import _oracle, oracle_curve

GRID = np.linspace(-2, 2, 5)


@pytest.mark.parametrize("level", [None, 0.9], ids=["mean", "quantile"])
def test_the_curve_and_the_gap_match_the_gaussian_closed_form(level):
    x, y = draw_gaussian(np.random.default_rng(0), 12_000)
    spec, shift = ("mean", 0) if level is None else (f"quantile:{level}", ndtri(level))
    oracle, shrunk = (
        np.array([gaussian_loss(eta, level, slope) for eta in GRID + shift]) for slope in (1, 0.5)
    )
    curve = oracle_curve(x, y, spec, GRID + shift)
    gap = curve.gap(0.5 * x + shift)
    assert (np.abs(curve.values - oracle) < 3.5 * curve.standard_errors).all()
    assert curve.standard_errors.max() < 0.03 * oracle.max()
    assert gap.values == pytest.approx(shrunk - oracle, abs=3.5 * gap.standard_errors.max())
    assert gap.improvable[[1, 2, 3]].tolist() == [True, False, True]
    assert not curve.gap(x + shift).improvable.any()


@pytest.mark.parametrize(
    "functional",
    ["mean", "quantile:0.3", "expectile:0.8", "moment:2", lambda z, y: np.tanh(z - y)],
)
@pytest.mark.parametrize("method", ["online", "one-step"])
def test_any_functional_matches_the_best_prediction_for_each_stratum(functional, method):
    rng = np.random.default_rng(1)
    x = rng.integers(4, size=20_000)
    y, thresholds = rng.poisson(1 + 2 * x), [4, 1, 2.5, 9]
    best = np.array([tcal.evaluate(y[x == s], functional).lower for s in range(4)])[x]
    curve = oracle_curve(x, y, functional, thresholds, method=method)
    errors = np.abs(curve.values - tcal.murphy(y, best, functional)(thresholds))
    assert (errors <= curve.upper - curve.lower).all()
    constant = np.full(len(y), tcal.evaluate(y, functional).lower)
    assert curve.constant == pytest.approx(tcal.murphy(y, constant, functional)(thresholds))


def test_the_model_in_a_cross_fitted_gap_is_its_murphy_curve():
    x, y = laws.draw_strata(np.random.default_rng(2), laws.REGULAR)
    z, y = np.round(x / 4 - 1), np.round(y)
    gap = oracle_curve(x, y, "median", GRID, method="one-step").gap(z)
    assert gap.model == pytest.approx(tcal.murphy(y, z, "median")(GRID))
    assert gap.values == pytest.approx(gap.model - gap.oracle)


def test_intervals_cover_where_most_strata_sit_on_the_threshold():
    rng, means = np.random.default_rng(3), laws.SIX_ZERO
    truth = np.mean(laws.density(means) + means * laws.ndtr(means)) - laws.relu_mean(means)
    hits = []
    for _ in range(300):
        x, y = laws.draw_strata(rng, means)
        curve = oracle_curve(x, y, "mean", 0, learner=StratumMeans())
        gap = curve.gap(np.full(len(y), -1))
        hits.append([curve.lower <= truth, truth <= curve.upper])
        hits[-1] += [gap.lower <= 0.125, gap.upper >= 0.125]
    assert np.mean(hits, axis=0).min() >= 0.95


def test_the_gap_is_covered_where_few_rows_make_it():
    # One stratum in a hundred exceeds 0.5 with chance 0.2, which a 0.9-quantile of 0 ignores.
    rng, hits = np.random.default_rng(8), []

    class FindsTheStratum(laws.IgnoresX):
        def predict(self, X):
            return X - 0.5

    for _ in range(400):
        x = (rng.random(1000) < 0.01) * 1.0
        y = rng.random(1000) < 0.2 * x + 0.05 * (1 - x)
        curve = oracle_curve(x, y, "quantile:0.9", 0.5, learner=FindsTheStratum())
        gap = curve.gap(np.zeros(1000))
        hits.append(gap.lower <= 0.01 * (0.2 - 0.1) <= gap.upper)
    assert np.mean(hits) >= 0.93


def test_no_loss_in_the_sample_still_leaves_an_interval():
    curve = oracle_curve(*laws.draw_strata(np.random.default_rng(4), laws.REGULAR), "median", 9)
    assert curve.values == curve.lower == 0
    assert 0 < curve.upper < 0.002


def test_a_weak_learner_makes_the_oracle_look_worse_and_the_result_says_so():
    x, y = draw_gaussian(np.random.default_rng(5), 2000)
    curve = oracle_curve(x, y, "mean", [0], learner=laws.IgnoresX())
    assert curve.lower > gaussian_loss(0)
    assert "weak learner" in repr(curve)
    assert curve.gap(x).learner_beaten.all()
    assert "beats the learner" in repr(curve.gap(x))


def test_a_bare_function_gives_the_built_ins_curve_in_any_units(monkeypatch):
    x, y = draw_gaussian(np.random.default_rng(6), 500)
    expected = oracle_curve(x, y, "mean", GRID)
    monkeypatch.setattr(_oracle, "_MOST_ENTRIES", 1000)
    curve = oracle_curve(x, (y + 100) * 1e-9, lambda z, y: z - y, (GRID + 100) * 1e-9)
    assert curve.lower * 1e9 == pytest.approx(expected.lower)
    assert curve.upper * 1e9 == pytest.approx(expected.upper)


def test_nothing_is_lost_outside_the_domain():
    class GeometricMean:
        domain = tcal.Interval(0, np.inf)

        def __call__(self, z, y):
            return np.log(z / y)

    curve = oracle_curve(np.arange(100) % 2, np.arange(1, 101), GeometricMean(), [-1, 40])
    assert curve.upper[0] == 0 < curve.lower[1]


def test_a_curve_keeps_its_own_data_pickles_and_plots():
    x, y = laws.draw_strata(np.random.default_rng(7), laws.REGULAR, 200)
    thresholds = GRID[::-1].copy()
    curve = oracle_curve(x, y, "mean", thresholds)
    expected = curve.gap(x).values
    y[:], thresholds[:] = 0, 0
    gap = pickle.loads(pickle.dumps(curve)).gap(x)
    assert gap.values == pytest.approx(expected)
    assert gap.to_frame()["gap"].to_numpy() == pytest.approx(expected)
    assert curve.plot().lines[0].get_ydata() == pytest.approx(curve.values[::-1])
    assert gap.plot(label="$5").lines[0].get_ydata() == pytest.approx(expected[::-1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"thresholds": []}, "one or more numbers"),
        ({"thresholds": [np.nan]}, "thresholds has a missing"),
        ({"method": "smooth"}, "method must be one of"),
        ({"functional": lambda z, y: y - z}, "increas"),
        ({"functional": lambda z, y: np.expm1(z - y), "thresholds": 1e4}, "infinite"),
    ],
)
def test_bad_input_is_named(change, message):
    arguments = {"X": range(20), "y": range(20), "functional": "mean", "thresholds": 1}
    with pytest.raises(tcal.InputError, match=message):
        oracle_curve(**{**arguments, **change})


def test_the_predictions_must_match_the_rows():
    y = pd.Series(np.arange(20.0))
    curve = oracle_curve(y, y, "mean", 1)
    with pytest.raises(tcal.InputError, match="z has 19"):
        curve.gap(np.zeros(19))
    with pytest.raises(tcal.InputError, match="indexes"):
        curve.gap(y[::-1])
