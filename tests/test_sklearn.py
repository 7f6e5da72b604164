import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn import linear_model, metrics
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.isotonic import IsotonicRegression
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

import tcal
from tcal.builtin import Linear
from tcal.sklearn import Recalibrator, Regressor, scorer


def bare(z, y):
    return np.tanh(z - y)


def sample(n=200, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n, 2))
    return X, rng.gamma(2, 1 + X[:, 0]), rng.uniform(0.1, 2, n)


@pytest.mark.parametrize(
    "estimator",
    [
        Regressor("mean"),
        Regressor("quantile:0.9"),
        Regressor(bare),
        Regressor("poisson", Linear(link="log")),
        Recalibrator("mean"),
        Recalibrator("median", linear_model.Ridge()),
    ],
    ids=["mean", "quantile", "bare", "poisson", "recalibrated mean", "recalibrated ridge"],
)
def test_check_estimator(estimator):
    results = check_estimator(estimator, on_skip=None)
    passed = {each["check_name"] for each in results if each["status"] == "passed"}
    assert {"check_regressors_train", "check_sample_weight_equivalence_on_dense_data"} <= passed


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (Regressor("mean"), linear_model.LinearRegression()),
        (Regressor("quantile:0.8"), linear_model.QuantileRegressor(quantile=0.8, alpha=0)),
        (Regressor("gamma", Linear(link="log")), linear_model.GammaRegressor(alpha=0, tol=1e-10)),
    ],
)
def test_the_regressor_matches_scikit_learn_s_own(ours, theirs):
    X, y, w = sample()
    ours.fit(X, y, sample_weight=w), theirs.fit(X, y, sample_weight=w)
    assert_allclose(ours.params_, [theirs.intercept_, *theirs.coef_], atol=1e-5)


def test_score_is_the_skill_under_the_regressor_s_own_loss():
    X, y, w = sample()
    mean, tail = Regressor("mean").fit(X, y), Regressor("quantile:0.9").fit(X, y)
    assert_allclose(mean.score(X, y, w), metrics.r2_score(y, mean.predict(X), sample_weight=w))
    assert_allclose(tail.score(X, y), metrics.d2_pinball_score(y, tail.predict(X), alpha=0.9), 1e-3)


def test_a_diverging_fit_warns():
    with pytest.warns(ConvergenceWarning, match="diverging"):
        Regressor("log", Linear(link="logit")).fit([[0], [1], [2], [3]], [0, 0, 1, 1])


def test_a_frozen_estimator_is_recalibrated_on_all_rows():
    X, y, w = sample()
    base = linear_model.LinearRegression().fit(*sample(seed=1))
    ours = Recalibrator("mean", FrozenEstimator(base)).fit(X, y, w)
    expected = IsotonicRegression().fit_transform(base.predict(X), y, sample_weight=w)
    assert_allclose(np.sort(ours.recalibration_.fitted), np.sort(expected))
    assert_allclose(
        ours.predict(X), tcal.repair(y, base.predict(X), "mean", weights=w)(base.predict(X))
    )


def test_a_pickled_recalibrator_holds_no_rows():
    X, y, w = sample(5000)
    model = Recalibrator("poisson", linear_model.Ridge()).fit(X, y, w)
    stored = pickle.dumps(model)
    assert len(stored) < 3000
    assert_allclose(pickle.loads(stored).predict(X), model.predict(X), rtol=0)
    assert hasattr(model, "recalibration_")


def test_a_recalibrator_keeps_to_the_outcomes_unless_told_otherwise():
    X, y, _ = sample(5000)
    far = [[-50, 0]]
    assert Recalibrator("mean").fit(X, y).predict(far) > 0
    assert Recalibrator("mean", outcomes="real").fit(X, y).predict(far) < 0


@pytest.mark.parametrize("cv", [5, TimeSeriesSplit(4)])
def test_an_overfitted_tree_becomes_a_calibrated_quantile(cv):
    (X, y, _), (new_X, new_y, _) = sample(3000), sample(3000, seed=1)
    model = Recalibrator("quantile:0.9", DecisionTreeRegressor(random_state=0), cv=cv).fit(X, y)
    assert np.mean(new_y <= model.predict(new_X)) == pytest.approx(0.9, abs=0.025)


def test_a_frame_of_text_reaches_the_estimator():
    X, y = pd.DataFrame({"zone": ["a", "b"] * 20}), [1, 3] * 20
    base = make_pipeline(make_column_transformer((OneHotEncoder(), ["zone"])), Regressor("mean"))
    assert_allclose(Recalibrator("mean", base).fit(X, y).predict(X), y, atol=0.1)


def test_the_scorer_matches_scikit_learn_s_with_routed_weights():
    X, y, w = sample()
    with sklearn.config_context(enable_metadata_routing=True):
        ours, theirs = scorer("poisson"), metrics.get_scorer("neg_mean_poisson_deviance")
        scoring = {
            name: each.set_score_request(sample_weight=True)
            for name, each in {"ours": ours, "theirs": theirs}.items()
        }
        model = Regressor("mean").set_fit_request(sample_weight=True)
        found = cross_validate(model, X, y, scoring=scoring, params={"sample_weight": w})
    assert_allclose(found["test_ours"], found["test_theirs"])


def test_the_scorer_pickles_searches_and_reads_probabilities():
    X, y, w = sample()
    median = pickle.loads(pickle.dumps(scorer("median")))
    grid = {"loss": ["quantile:0.1", "median", "quantile:0.9"]}
    search = GridSearchCV(Regressor("mean"), grid, scoring=median).fit(X, y, sample_weight=w)
    assert search.best_params_ == {"loss": "median"}
    classifier = linear_model.LogisticRegression().fit(X, y > 3)
    expected = -metrics.log_loss(y > 3, classifier.predict_proba(X))
    assert_allclose(scorer("log")(classifier, X, y > 3), expected)


@pytest.mark.parametrize("classes", [(1, 2), (-1, 1), ("claim", "none")])
def test_the_scorer_takes_any_two_classes(classes):
    X, y, w = sample()
    second = y > 3
    labels = np.take(classes, second.astype(int))
    classifier = linear_model.LogisticRegression().fit(X, labels)
    errors = (classifier.predict_proba(X)[:, 1] - second) ** 2
    for rows in (slice(None), second, ~second):
        found = scorer("mean")(classifier, X[rows], labels[rows], sample_weight=w[rows])
        assert_allclose(found, -np.average(errors[rows], weights=w[rows]))
    hard = linear_model.RidgeClassifier().fit(X, labels)
    assert_allclose(scorer("mean")(hard, X, labels), hard.score(X, labels) - 1)


def test_the_scorer_refuses_more_classes():
    X, labels = sample(30)[0], np.arange(30) % 3
    for known in (labels, labels % 2):
        with pytest.raises(ValueError, match="two classes"):
            scorer("mean")(linear_model.LogisticRegression().fit(X, known), X, labels)


def events(n=600):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 2))
    return X, (rng.uniform(size=n) < 1 / (1 + np.exp(2 - 3 * X[:, 0]))) * 1


@pytest.mark.parametrize("labels", [(0, 1), (False, True), (-1, 1), (0, 100)])
@pytest.mark.parametrize(
    "classifier",
    [
        linear_model.LogisticRegression(),
        make_pipeline(linear_model.LogisticRegression()),
        linear_model.RidgeClassifier(),
    ],
    ids=["probabilities", "pipeline", "decision function"],
)
def test_a_classifier_keeps_its_ranking(classifier, labels):
    X, event = events()
    y = np.take(labels, event)
    z = Recalibrator("mean", classifier).fit(X, y).predict(X)
    assert metrics.roc_auc_score(event, z) > metrics.roc_auc_score(event, X[:, 0]) - 0.01
    assert z.mean() == pytest.approx(y.mean(), abs=0.01 * np.ptp(y * 1.0))


def test_a_frozen_classifier_may_have_named_classes():
    X, y = events()
    fitted = linear_model.LogisticRegression().fit(X, np.take(["no", "yes"], y))
    chances = fitted.predict_proba(X)[:, 1]
    found = Recalibrator("mean", FrozenEstimator(fitted)).fit(X, y).predict(X)
    assert_allclose(found, tcal.repair(y, chances, "mean")(chances))


def test_several_classes_give_their_expectation():
    X, _ = events()
    y = np.take([0, 1, 10], np.digitize(X[:, 0], [-1, 1]))
    tree = DecisionTreeClassifier(max_depth=2)
    assert np.mean(Recalibrator("mean", tree).fit(X, y).predict(X) - y) == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize("frozen", [False, True])
def test_a_precomputed_kernel_gives_what_the_features_give(frozen):
    X, y, w = sample()
    new = sample(30, seed=1)[0]
    basis = X[:50] if frozen else X

    def predictions(kernel, features):
        inner = KernelRidge(kernel=kernel)
        inner = FrozenEstimator(inner.fit(features(basis), y[:50])) if frozen else inner
        return Recalibrator("mean", inner).fit(features(X), y, w).predict(features(new))

    expected = predictions("linear", lambda rows: rows)
    assert_allclose(predictions("precomputed", lambda rows: rows @ basis.T), expected)


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("asked", [True, False, "other"])
def test_the_estimator_gets_the_weights_that_it_requests(asked, piped):
    X, y, w = sample()
    other = {"other": w[::-1]} if asked == "other" else {}
    expected = linear_model.Ridge().fit(X, y, {True: w, False: None, "other": w[::-1]}[asked])
    with sklearn.config_context(enable_metadata_routing=True):
        inner = linear_model.Ridge().set_fit_request(sample_weight=asked)
        model = Recalibrator("mean", make_pipeline(inner) if piped else inner)
        outer = make_pipeline(model.set_fit_request(sample_weight=True))
        outer.fit(X, y, sample_weight=w, **other)
    assert_allclose(model.estimator_.predict(X), expected.predict(X))


@pytest.mark.parametrize("asked", [True, False])
def test_an_estimator_without_a_request_follows_the_recalibrator(asked):
    X, y, w = sample()
    with sklearn.config_context(enable_metadata_routing=True):
        model = Recalibrator("mean", linear_model.Ridge()).set_fit_request(sample_weight=asked)
        scaler = StandardScaler(with_mean=False, with_std=False).set_fit_request(sample_weight=True)
        make_pipeline(scaler, model).fit(X, y, sample_weight=w)
    assert_allclose(
        model.estimator_.coef_, linear_model.Ridge().fit(X, y, w if asked else None).coef_
    )


def test_without_scikit_learn_the_import_names_the_extra():
    code = "import sys; sys.modules['sklearn'] = None; import tcal.sklearn"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "[sklearn]" in error.splitlines()[-1]
