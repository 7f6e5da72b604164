"""Repair without features."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import norm, poisson

import tcal
from repair_laws import FORECASTS, LAWS, NEW, least_loss, quantile_law


def learnt(law, forecast, rng, n):
    """The repair and the isotonic fit, on new predictions."""
    y, w = law.sample(rng, e := rng.normal(size=n))
    fit, new = tcal.recalibrate(y, law.truth(forecast(e)), law.loss, weights=w), forecast(NEW)
    return fit(law.truth(new)), np.interp(law.truth(new), fit.knots, fit.values)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def e():
    return np.random.default_rng(1).normal(size=2000)


@pytest.mark.parametrize("name", ["Brier", "rates", "gamma", "bare step", "bare expectile"])
def test_it_loses_far_less_on_new_rows_than_the_isotonic_fit(name, rng):
    law, excesses = LAWS[name], []
    for forecast in [*FORECASTS.values()] * 5:
        ours, isotonic = learnt(law, forecast, rng, 1000)
        isotonic = np.maximum(isotonic, 0.01) if name == "rates" else isotonic
        excesses.append([law.excess(NEW, ours), law.excess(NEW, isotonic)])
    ours, isotonic = np.mean(excesses, axis=0)
    assert ours < 0.4 * isotonic
    assert np.mean(excesses[::4], axis=0)[0] < 0.005 * least_loss(law)


@pytest.mark.parametrize("forecast", [FORECASTS["too sharp"], lambda e: e - 0.1])
def test_a_quantile_covers_from_a_hundred_rows(forecast, rng):
    mended = [learnt(quantile_law(0.9), forecast, rng, 100)[0] for _ in range(80)]
    assert norm.cdf(mended - 2 * NEW).mean() == pytest.approx(0.9, abs=0.015)


SCORES = {
    "exact zeros and ones": lambda e: expit(e).round(1),
    "overconfident": lambda e: expit(400 * e),
    "reversed": lambda e: expit(-e),
    "constant": lambda e: 0 * e,
    "linear": lambda e: 0.5 + 0.2 * e,
    "log odds": lambda e: e,
}
EVENTS = {
    "random": lambda rng, e: rng.random(len(e)) < expit(e),
    "separated": lambda rng, e: e > 0,
    "none": lambda rng, e: e > 99,
    "one": lambda rng, e: e == e.max(),
}


@pytest.mark.parametrize("scores", SCORES.values(), ids=SCORES)
@pytest.mark.parametrize("events", EVENTS.values(), ids=EVENTS)
def test_probabilities_rise_and_stay_strictly_inside(scores, events, rng, e):
    y, z = events(rng, e[:300]), scores(e[:300])
    mended = tcal.recalibrate(y, z, "mean")(np.sort([*z, -1e300, 0, 1, 1e300]))
    assert mended[0] > 0
    assert mended[-1] < 1
    assert (np.diff(mended) >= 0).all()


def test_no_events_lower_the_rate_to_about_one_among_all_rows():
    z = np.linspace(0.005, 0.015, 2000)
    assert 0.1 < tcal.repair(0 * z, z, "log")(z).sum() < 2


@pytest.mark.parametrize("score", [lambda e: e, lambda e: 100 * expit(e), lambda e: expit(25 * e)])
def test_scores_on_another_scale_become_probabilities(score, rng, e):
    mended = tcal.repair(rng.random(len(e)) < expit(e), score(e), "brier")(score(e))
    assert np.std(mended - expit(e)) < 0.03


def test_true_zeros_stay_near_zero(rng, e):
    z = np.exp(e) * (e > 0)
    assert 0 < tcal.repair(rng.poisson(z), z, "poisson")(0) < 0.01


@pytest.mark.parametrize("loss", ["mean", "quantile:0.8", "huber:1e200"])
@pytest.mark.parametrize(("unit", "origin"), [(1e-100, 0), (1e100, 0), (1, -1e6)])
def test_units_origin_and_row_order_do_not_matter(loss, unit, origin, rng, e):
    y, z = e + np.tanh(e) + rng.normal(size=len(e)), e
    plain = tcal.repair(y, z, loss)
    moved = tcal.repair(y[::-1] * unit + origin, z[::-1] * unit + origin, loss)
    assert_allclose((moved(z * unit + origin) - origin) / unit, plain(z), atol=0.01)


def test_whole_weights_are_repeated_rows(rng, e):
    y, z, w = rng.gamma(2, np.exp(e)), np.exp(e), rng.integers(0, 4, len(e))
    repeated = tcal.repair(y.repeat(w), z.repeat(w), "gamma")
    assert_allclose(tcal.repair(y, z, "gamma", weights=1e-9 * w)(z), repeated(z))


def test_a_calibrated_quantile_of_counts_is_left_alone(rng, e):
    z = poisson.ppf(0.8, np.exp(e))
    assert_allclose(tcal.repair(rng.poisson(np.exp(e)), z, "quantile:0.8")(z), z, atol=1e-300)


def test_a_quantile_may_be_all_but_zero(rng, e):
    rain, truth = (np.maximum(2 * e + noise, 0) ** 2 for noise in (rng.normal(size=len(e)), 0))
    fit = tcal.recalibrate(rain, np.exp(e), "median")
    assert 0 < fit(0.1) < 1e-3
    assert np.std(fit(np.exp(e)) - truth) < np.std(fit.fitted - truth)


def test_one_wild_prediction_does_not_flatten_the_rest(rng, e):
    mended = tcal.repair(2 * e + rng.normal(size=len(e)), np.append(1e8, e[1:]), "mean")
    assert_allclose(mended([-1, 1]), [-2, 2], atol=0.1)


def test_outcomes_declare_the_range(rng, e):
    y, z = 20 + 2 * e + rng.normal(size=len(e)), 19 + 2 * e
    assert tcal.repair(y, z, "mean")(-30) > 0
    assert tcal.repair(y, z, "mean", outcomes="real")(-30) < -20
    assert tcal.repair(y, z, "mean", outcomes=(0, 40))(1e6) < 40
    with pytest.raises(tcal.InputError, match="outcomes= says"):
        tcal.repair(y, z, "mean", outcomes="binary")


def test_the_range_is_that_of_the_functional(rng, e):
    mended = tcal.repair(e + rng.normal(size=len(e)), expit(e), "exceedance:0")
    assert 0 < mended(-5) < mended(5) < 1
    assert_allclose(mended(expit([-1, 1])), norm.cdf([-1, 1]), atol=0.03)


def test_outcomes_with_two_columns(rng, e):
    exposure = rng.poisson(2, len(e))
    y = np.column_stack([rng.poisson(exposure * np.exp(e)), exposure])
    assert_allclose(tcal.repair(y, np.exp(e) / 2, "ratio")([0.5, 1]), [1, 2], rtol=0.05)


def test_a_loss_without_a_density(rng, e):
    loss = tcal.Loss("mean", tcal.PointMass(1))
    assert_allclose(tcal.repair(2 * e + rng.normal(size=len(e)), e, loss)(0.5), 1, atol=0.1)


def test_the_gain_is_near_the_known_one(rng):
    """With z = e and a mean of 2e, the squared error falls by E[e²] = 1."""
    e = rng.normal(size=20_000)
    gain = tcal.repair(2 * e + rng.normal(size=len(e)), e, "mean", confidence=0.999).gain
    assert gain.interval[0] < 1 < gain.interval[1] < gain.interval[0] + 0.15


def test_an_infinite_gain_has_no_limits():
    mended = tcal.repair([1, 0, 1, 0, 1], [0, 0.2, 0.5, 0.6, 0.9], "log")
    assert mended.gain.value == np.inf
    assert "infinite loss before" in repr(mended)


def test_clusters_weaken_the_evidence(rng):
    """Twenty calibrated clusters, each with its own prediction and its own luck."""
    ids, moves = np.arange(20).repeat(100), []
    for _ in range(10):
        z = rng.normal(size=20)[ids]
        y = z + rng.normal(size=20)[ids] + 0.1 * rng.normal(size=len(ids))
        fits = (tcal.repair(y, z, "mean", dependence=d) for d in (None, tcal.Clustered(ids)))
        moves.append([np.mean((each(z) - z) ** 2) for each in fits])
    independent, clustered = np.mean(moves, axis=0)
    assert clustered < independent / 5


def test_it_says_what_it_changed_and_draws_it(rng):
    z = rng.uniform(1, 3, 20_000)
    mended = tcal.repair(rng.gamma(1000, 2 * z / 1000), z, "gamma")
    pairs = np.array(re.findall(r"([\d.]+) becomes (\d\.?\d*)", repr(mended)), dtype=float)
    assert_allclose(pairs, [[1.2, 2.4], [2, 4], [2.8, 5.6]], rtol=0.02)
    assert "above 0" in repr(mended)
    assert "nearly as they are" in repr(tcal.repair(rng.poisson(z), z, "poisson"))
    figure = pytest.importorskip("matplotlib.figure").Figure()
    x, drawn = mended.plot(figure.subplots()).lines[-1].get_data()
    assert_array_equal(drawn, mended(x))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tcal.repair([1], [1], "mean"), "two rows"),
        (lambda: tcal.repair([1, 2], [1, -1], "poisson"), "domain"),
        (lambda: tcal.repair([1, 2], [1, 3], "mean")([np.nan]), "missing"),
        (lambda: tcal.repair([1, 2], [1, 3], "mean")([1], [[1]]), "without features"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(tcal.InputError, match=message):
        call()
