"""Boosting under tcal's losses, beside the libraries' own objectives."""

import pickle

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose
from xgboost import XGBRegressor

import tcal

SETTINGS = {"n_estimators": 100, "learning_rate": 0.1, "max_depth": 3, "n_jobs": 1}
OWN = {
    "poisson": ("log", {"objective": "poisson"}, {"objective": "count:poisson"}),
    "gamma": ("log", {"objective": "gamma"}, {"objective": "reg:gamma"}),
    "quantile:0.9": (
        "identity",
        {"objective": "quantile", "alpha": 0.9},
        {"objective": "reg:quantileerror", "quantile_alpha": 0.9},
    ),
}


def sample(loss, seed, n=8000):
    rng = np.random.default_rng(seed)
    X, w = rng.normal(size=(n, 4)), rng.uniform(0.5, 2, n)
    mean = np.exp(0.5 * X[:, 0] + 0.5 * (X[:, 1] > 0))
    return X, rng.poisson(mean * w) / w if loss == "poisson" else rng.gamma(2, 500 * mean), w


def boosted(objective, X, y, w, new):
    start = objective.start(y, w)
    model = LGBMRegressor(objective=objective, verbose=-1, **SETTINGS)
    model.fit(X, y, sample_weight=w, init_score=np.full(len(y), start))
    return objective.inverse_link(start + model.booster_.predict(new))


@pytest.mark.parametrize("loss", OWN)
def test_within_a_percent_of_the_libraries_own(loss):
    (X, y, w), (new, truth, weights) = sample(loss, 0), sample(loss, 1, 20_000)
    link, lightgbm, xgboost = OWN[loss]
    objective = tcal.objective(loss, link)
    ours = XGBRegressor(objective=objective, base_score=objective.start(y, w), **SETTINGS)
    pairs = [
        (boosted(objective, X, y, w, new), LGBMRegressor(verbose=-1, **lightgbm, **SETTINGS)),
        (
            objective.inverse_link(ours.fit(X, y, sample_weight=w).predict(new)),
            XGBRegressor(**xgboost, **SETTINGS),
        ),
    ]
    for z, peer in pairs:
        theirs = peer.fit(X, y, sample_weight=w).predict(new)
        scores = [tcal.score(truth, each, loss, weights=weights) for each in (z, theirs)]
        assert scores[0] < 1.01 * scores[1]


@pytest.mark.parametrize(
    ("loss", "link"),
    [("gamma", "log"), ("log", "logit"), ("mean", "log"), ("huber:0.2", "identity")],
)
def test_the_gradient_is_the_derivative_of_the_loss(loss, link):
    rng = np.random.default_rng(0)
    y, raw, w = rng.uniform(0.1, 0.9, 20), rng.normal(size=20), rng.uniform(size=20)
    objective = tcal.objective(loss, link)
    up, down = (objective.loss.per_row(y, objective.inverse_link(raw + h)) for h in (1e-6, -1e-6))
    gradient, hessian = objective(y, raw, w)
    assert_allclose(gradient, w * (up - down) / 2e-6, rtol=1e-5)
    assert (hessian > 0).all()


def test_a_bare_step_trains_as_its_declared_twin():
    X, y, w = sample("gamma", 0, 1000)
    twins = ("quantile:0.9", lambda z, y: (y < z) - 0.9)
    assert_allclose(*(boosted(tcal.objective(V), X, y, w, X) for V in twins), rtol=1e-6)


def test_a_loss_on_high_thresholds_comes_near_the_truth():
    (X, y, w), (new, truth, _) = sample("gamma", 0), sample("gamma", 1)
    loss = tcal.Loss("mean", tcal.Uniform(2000, np.inf))
    best = 1000 * np.exp(0.5 * new[:, 0] + 0.5 * (new[:, 1] > 0))
    found, least, constant = (
        tcal.score(truth, z, loss)
        for z in (boosted(tcal.objective(loss, "log"), X, y, w, new), best, 0 * best + y.mean())
    )
    assert found - least < 0.25 * (constant - least)


def test_the_metrics_serve_both_libraries_and_no_rows_are_kept():
    X, y, w = sample("poisson", 0, 500)
    objective = tcal.objective("poisson", "log")
    light = LGBMRegressor(objective=objective, n_estimators=3, verbose=-1, n_jobs=1)
    light.fit(X, y, sample_weight=w, eval_X=X, eval_y=y, eval_metric=objective.metric)
    other = XGBRegressor(objective=objective, n_estimators=3, eval_metric=objective.score, n_jobs=1)
    other.fit(X, y, eval_set=[(X, y)], sample_weight_eval_set=[w], verbose=False)
    for model, found in (
        (light, light.evals_result_["training"]["loss"]),
        (other, other.evals_result()["validation_0"]["score"]),
    ):
        expected = tcal.score(y, np.exp(model.predict(X)), "poisson", weights=w)
        assert found[-1] == pytest.approx(expected, rel=1e-5)
    objective(y, 0 * y)
    assert len(pickle.dumps(objective)) < 1000


def test_a_link_that_leaves_the_domain_is_refused():
    with pytest.raises(tcal.InputError, match="link='log'"):
        tcal.objective("poisson")
