"""tcal's own work beside the learner's, whole calls beside DoubleML, and the default learner."""

from functools import partial
from itertools import cycle

import numpy as np
import pandas as pd
from doubleml import DoubleMLData, DoubleMLIRM
from harness import Case
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

from tcal import semiparametric as sp

THRESHOLDS = [-1.0, 0.0, 1.0]


def own_work(name, call, model=HistGradientBoostingRegressor):
    """`call(learner)` with the learner's answers played back, beside its fits and predictions.

    The goal, a tenth of the learner's time, could not be read off two whole runs for their noise.
    """
    fits = []

    class Recorder(model):
        def fit(self, X, y):
            fits.append([X, y])
            return super().fit(X, y)

        def predict(self, X):
            fits[-1] += [X, super().predict(X)]
            return fits[-1][-1]

    call(Recorder())
    answers = cycle([fit[-1] for fit in fits])

    class Playback(model):
        def fit(self, X, y):
            return self

        def predict(self, X):
            return next(answers)

    def learner_alone():
        for X, y, unseen, _ in fits:
            model().fit(X, y).predict(unseen)

    played_back = partial(call, Playback())
    return Case(f"{name}, own work", played_back, {model.__name__: learner_alone}, goal=10)


def same_estimate(ours, theirs):
    np.testing.assert_allclose(ours.estimate, theirs.coef[0], rtol=1e-8)


def cases(n):
    if n not in (100, 10_000, 1_000_000):
        return
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 5))
    treated = (rng.random(n) < expit(X[:, 0])) * 1.0
    y = X[:, 0] + X[:, 1] * X[:, 2] + treated * X[:, 3] + rng.standard_t(3, n)
    strata, folds = rng.integers(8, size=n), rng.permutation(n) % 5

    if n <= 10_000:
        order = np.argsort(y)
        frame = (
            pd.DataFrame(X[order]).assign(kind=pd.Categorical(strata[order])).rename(columns=str)
        )
        yield own_work(
            "mean_relu, sorted frame",
            lambda learner: sp.mean_relu(frame, y[order], learner=learner),
        )
        yield own_work(
            "oracle_curve, bare V",
            lambda learner: sp.oracle_curve(
                X, y, lambda z, y: z - y, [0.0], learner=learner, folds=3
            ),
        )
        yield own_work(
            "oracle_curve, mean at 21 thresholds",
            lambda learner: sp.oracle_curve(X, y, "mean", np.linspace(-2, 2, 21), learner=learner),
        )
        yield own_work(
            "positive_effect",
            lambda learner: sp.positive_effect(
                X, y, treated, learner=learner, propensity=learner, folds=3
            ),
        )
        yield Case("mean_relu, default learner, frame", partial(sp.mean_relu, frame, y[order]))
        draws = rng.normal(X[:, 0], 0.1, (1000, n))
        yield Case("posterior_mean_relu, 1000 draws", partial(sp.posterior_mean_relu, draws))
    else:
        yield own_work(
            "mean_relu", lambda learner: sp.mean_relu(X, y, learner=learner), LinearRegression
        )

    def doubleml():
        data = DoubleMLData.from_arrays(X, y, treated)
        model = DoubleMLIRM(
            data, LinearRegression(), LogisticRegression(), draw_sample_splitting=False
        )
        splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(5)]
        return model.set_sample_splitting(splits).fit()

    learners = {"learner": LinearRegression(), "propensity": LogisticRegression()}
    aipw = partial(sp.average_effect, X, y, treated, folds=folds, **learners)
    # On a million rows DoubleML alone would take longer than all other cases together.
    peers = {"DoubleML": doubleml} if n <= 10_000 else {}
    yield Case("average_effect, linear models", aipw, peers, check=same_estimate)

    yield Case("mean_relu, default learner, 8 strata", partial(sp.mean_relu, strata, y))
    curve = partial(sp.oracle_curve, strata, np.round(y), "median", THRESHOLDS)
    yield Case("oracle_curve, default learner, ties", curve)
    yield Case("OracleCurve.gap", partial(curve().gap, X[:, 0]))
