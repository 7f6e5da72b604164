import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier

import oracle_laws as laws
from tcal import InputError
from tcal.semiparametric import mean_relu


def lost_value(result, truth):
    """How much of the mean ReLU the learned rule misses, as a share."""
    scored = ~np.isnan(result.regression)
    truth = truth[scored]
    return 1 - np.sum(truth * (result.regression[scored] > 0)) / np.maximum(truth, 0).sum()


@pytest.mark.parametrize(
    "regression",
    [
        lambda X: X[:, 0] - X[:, 1],
        lambda X: np.sin(3 * X[:, 0]),
        lambda X: X[:, 0] * X[:, 1],
        lambda X: np.sign(X[:, 0] * X[:, 1]),
    ],
    ids=["line", "wave", "product", "checkerboard"],
)
def test_the_default_learns_continuous_covariates(regression):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    truth = regression(X)
    assert lost_value(mean_relu(X, truth + rng.normal(size=2000)), truth) < 0.1


@pytest.mark.parametrize("label", [int, str])
def test_the_default_learns_many_strata(label):
    rng = np.random.default_rng(1)
    means = rng.choice([-1.0, 1.0], 40)
    x, y = laws.draw_strata(rng, means)
    assert lost_value(mean_relu(x.astype(label), y), means[x]) < 0.03


def test_the_default_learns_more_columns_than_its_ridge_can_hold():
    rng = np.random.default_rng(2)
    X = pd.DataFrame(rng.normal(size=(400, 40))).assign(kind=rng.choice(["a", "b"], 400), none=None)
    X["rare"] = [1, 2] + [np.nan] * 398
    truth = np.where(X["kind"] == "a", 1.0, -1.0)
    result = mean_relu(X, truth + rng.normal(size=400), "one-step", folds=2)
    assert result.learner == "boosted trees"
    assert lost_value(result, truth) < 0.1


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns).convert_dtypes(),
        lambda columns: pd.DataFrame(columns).astype({"town": "category"}),
        lambda columns: pl.DataFrame(columns, strict=False),
        pa.table,
        lambda columns: list(zip(*columns.values(), strict=True)),
    ],
    ids=["pandas", "nullable", "categorical", "polars", "arrow", "lists"],
)
def test_the_default_takes_text_dates_and_missing_values(convert):
    rng = np.random.default_rng(3)
    town, age = rng.choice(["north", "south", None], 400), rng.normal(size=400)
    truth = np.where(town == "north", 1.0, -1.0) + age
    columns = {
        "town": town.tolist(),
        "age": [None, 0, *age[2:].tolist()],
        "day": (np.datetime64("2020-01-01") + rng.integers(900, size=400)).tolist(),
        "flag": (rng.random(400) < 0.5).tolist(),
    }
    y = truth + 0.5 * rng.normal(size=400)
    assert lost_value(mean_relu(convert(columns), y, "one-step", folds=3), truth) < 0.05


def test_the_default_ignores_the_scale_of_a_covariate():
    x, y = laws.draw_gaussian(np.random.default_rng(4), 300)
    assert mean_relu(np.exp(5 * x), y).interval == pytest.approx(mean_relu(x, y).interval)


@pytest.mark.parametrize(
    "convert",
    [
        np.ravel,
        np.ndarray.tolist,
        pd.DataFrame,
        pl.DataFrame,
        sparse.coo_array,
        lambda X: pd.Series(X[:, 0]),
        lambda X: pl.Series("x", X[:, 0]),
    ],
)
def test_any_container_reaches_a_scikit_learn_model(convert):
    x, y = laws.draw_gaussian(np.random.default_rng(5), 100)
    expected = mean_relu(x[:, None], y, learner=LinearRegression())
    result = mean_relu(convert(x[:, None]), y, learner=LinearRegression())
    assert result.estimate == pytest.approx(expected.estimate)


def test_a_users_learner_receives_the_frame_as_it_is():
    class ByTown:
        def fit(self, X, y):
            self.means = X.assign(y=y).groupby("town")["y"].mean()

        def predict(self, X):
            return X["town"].map(self.means)

    X = pd.DataFrame({"town": ["a", "b"] * 20}, index=np.arange(40)[::-1])
    assert mean_relu(X, [3, -1] * 20, "one-step", ByTown()).estimate == 1.5


@pytest.mark.parametrize("learner", [laws.StratumMeans(), RandomForestRegressor(2)])
def test_a_learner_is_never_mutated_and_results_repeat(learner):
    x, y = laws.draw_strata(np.random.default_rng(6), laws.REGULAR, 200)
    before = pickle.dumps(learner)
    assert mean_relu(x, y, learner=learner).interval == mean_relu(x, y, learner=learner).interval
    assert pickle.dumps(learner) == before


def test_a_fitted_learner_starts_afresh():
    x, y = laws.draw_gaussian(np.random.default_rng(7), 100)
    forest = RandomForestRegressor(2, warm_start=True, random_state=0)
    expected = mean_relu(x, y, learner=forest).interval
    assert mean_relu(x, y, learner=forest.fit(x[:, None], y)).interval == expected


def test_a_classifier_gives_means_and_not_labels():
    # The likelier outcome is −1, but the mean is +0.5.
    result = mean_relu(np.zeros(400), [5, -1, -1, -1] * 100, "plugin", LogisticRegression())
    assert result.estimate == pytest.approx(0.5, abs=1e-3)


class Predicts(laws.IgnoresX):
    def __init__(self, answer):
        self.predict = answer


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (LinearRegression, "Call it"),
        ("forest", "fit and predict"),
        (LogisticRegression(), "Pass a regressor"),
        (RidgeClassifier(), "classifier without predict_proba"),
        (Predicts(lambda X: np.where(X == 17, np.nan, 0)), "predicts nan for row 17"),
        (Predicts(lambda X: np.zeros((len(X), 2))), "one number a row"),
        (Predicts(lambda X: np.zeros(1)), r"shape \(1,\)"),
    ],
)
def test_a_bad_learner_is_named(learner, message):
    with pytest.raises(InputError, match=message):
        mean_relu(np.arange(40), np.arange(40), learner=learner)
