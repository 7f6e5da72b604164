import pickle

import doubleml
import numpy as np
import pytest
from scipy.special import expit
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

import oracle_laws as laws
from oracle_laws import IgnoresX, StratumMeans, draw_trial
from tcal import InputError
from tcal.semiparametric import average_effect, positive_effect

EFFECTS = np.array([0.3, -0.25, 0.3, -0.3])


def draw_confounded(seed, n, strength):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    treated = rng.random(n) < expit(strength * X[:, 0])
    return X, 2 * X[:, 0] + treated * (1 + X[:, 1]) + rng.normal(size=n), treated * 1.0


@pytest.mark.filterwarnings("ignore:Propensity predictions:UserWarning")
@pytest.mark.parametrize("strength", [1, 4], ids=["overlapping", "clipped"])
@pytest.mark.parametrize("learner", [LinearRegression(), RandomForestRegressor(3, random_state=0)])
def test_aipw_agrees_with_doubleml(learner, strength):
    X, y, treated = draw_confounded(0, 601, strength)
    folds = np.random.default_rng(0).integers(3, size=len(y))
    data = doubleml.DoubleMLData.from_arrays(X, y, treated)
    peer = doubleml.DoubleMLIRM(data, learner, LogisticRegression(), draw_sample_splitting=False)
    peer.set_sample_splitting(
        [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(3)]
    ).fit()
    ours = average_effect(
        X, y, treated, learner=learner, propensity=LogisticRegression(), folds=folds
    )
    assert (ours.estimate, ours.standard_error) == pytest.approx((*peer.coef, *peer.se), rel=1e-10)
    assert ours.influence == pytest.approx(peer.psi.ravel(), abs=1e-9)


@pytest.mark.parametrize(
    ("learner", "propensity", "consistent"),
    [
        (StratumMeans(), IgnoresX(), True),
        (IgnoresX(), StratumMeans(), True),
        (IgnoresX(), IgnoresX(), False),
    ],
)
def test_aipw_needs_only_one_model_right(learner, propensity, consistent):
    data = draw_trial(np.random.default_rng(1), EFFECTS, 200_000)
    error = average_effect(*data, learner=learner, propensity=propensity).estimate - EFFECTS.mean()
    assert abs(error) < 0.008 if consistent else abs(error) > 0.1


@pytest.mark.parametrize("effects", [EFFECTS, [0.3, 0, 0, -0.3], [0, 0, 0, 0]])
def test_both_intervals_cover(effects):
    rng, hits = np.random.default_rng(2), []
    options = {"learner": StratumMeans(), "propensity": StratumMeans()}
    for _ in range(200):
        data = draw_trial(rng, effects)
        results = average_effect(*data, **options), positive_effect(*data, **options)
        hits.append(list(map(laws.covers, results, (np.mean(effects), laws.relu_mean(effects)))))
    assert np.mean(hits, axis=0).min() >= 0.91


@pytest.mark.parametrize("method", ["online", "one-step", "smooth", "plugin"])
def test_the_positive_effect_bounds_the_probability_of_benefit(method):
    result = positive_effect(*draw_trial(np.random.default_rng(3), EFFECTS, 20_000), method=method)
    assert result.estimate == pytest.approx(0.15, abs=0.02)
    assert result.bounds_benefit
    assert "probability of benefit" in repr(pickle.loads(pickle.dumps(result)))


def test_the_default_learners_remove_continuous_confounding():
    data = draw_confounded(4, 3000, 1)
    average, positive = average_effect(*data), positive_effect(*data)
    assert average.estimate == pytest.approx(1, abs=0.15)
    assert positive.estimate == pytest.approx(0.8413 + laws.density(1), abs=0.15)
    assert not positive.bounds_benefit
    assert not average.overlap.poor
    assert average.plot().get_xlim() == (0, 1)
    assert "effect" in positive.plot().get_xlabel()


@pytest.mark.parametrize("function", [average_effect, positive_effect])
def test_poor_overlap_is_reported(function):
    result = function(*draw_confounded(5, 1000, 5))
    assert result.overlap.poor
    assert "Poor overlap" in repr(result)


def test_the_online_method_waits_for_a_rare_arm():
    rng = np.random.default_rng(8)
    y, treated = rng.normal(size=200), np.arange(200) < 6
    options = {"learner": IgnoresX(), "propensity": 0.03}
    results = [positive_effect(y, y, treated, rng=seed, **options) for seed in range(20)]
    assert np.isfinite([result.interval for result in results]).all()
    assert max(np.isnan(result.regression).sum() for result in results) > 30


def test_a_stratum_without_treated_rows_is_poor_overlap():
    x, y, treated = draw_trial(np.random.default_rng(6), EFFECTS)
    assert average_effect(x, y, treated & (x > 0)).overlap.poor


@pytest.mark.parametrize("chance", [0.004, np.tile([0.004, 0.5], 200)])
def test_a_known_propensity_is_used_as_it_is(chance):
    class Zero(IgnoresX):
        def predict(self, X):
            return np.zeros(len(X))

    rng = np.random.default_rng(7)
    y, treated = rng.normal(size=400), rng.random(400) < 0.5
    result = average_effect(np.zeros(400), y, treated, learner=Zero(), propensity=chance)
    assert result.estimate == pytest.approx(
        np.mean(np.where(treated, y / chance, y / (chance - 1)))
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"treatment": [0, 2] * 20}, "0 or 1, but is 2 in row 1"),
        ({"treatment": [1] * 40}, "single arm"),
        ({"treatment": [1] + [0] * 39}, "1 are treated"),
        ({"propensity": 1.0}, "propensity must be"),
        ({"propensity": [0.5, 0] * 20}, "propensity must lie.*row 1"),
        ({"propensity": LogisticRegression}, "propensity is the class"),
        ({"clip": 0.5}, "clip must be"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        average_effect(**{"X": [1] * 40, "y": range(40), "treatment": [0, 1] * 20, **change})
