"""The default learner: whichever of three scikit-learn models suits the data.

Few distinct rows get their stratum means, from a fully grown tree. Other data get ridge regression
on splines and a Gaussian kernel, which learns smooth effects from few rows, unless boosted trees
predict held-out rows clearly better or the ridge's features would not fit in memory.
"""

import operator
from functools import cached_property, partial
from typing import Any

import attrs
import numpy as np

from tcal.core import Array, Indices, import_extra
from tcal.semiparametric._encoding import Column, encode, strata
from tcal.semiparametric._learner import Learner, Regression, users_regression

_LANDMARKS = 100
_KNOTS = np.linspace(-2.5, 2.5, 11)
_MOST_DUMMIES = 100
_MOST_CATEGORIES = 255
_MOST_FEATURES = 600
_MOST_ENTRIES = 6 * 10**6
_LEAST_ROWS_TO_BOOST = 200
_MOST_TRIAL_ROWS = 20_000


@attrs.frozen(eq=False, slots=False)
class Covariates:
    """The user's X, from which regressions are made. `order` is a shuffle of the rows."""

    X: Any
    order: Indices
    seed: int

    def regression(
        self, learner: Learner | None, target: Array, *, chance: bool = False
    ) -> Regression:
        """The user's learner, or the default for `target`; with `chance`, for a probability."""
        if learner is not None:
            argument = "propensity" if chance else "learner"
            return users_regression(argument, learner, self.X, self.seed)
        import_extra("sklearn", "sklearn")
        cells = strata(self._columns, most=max(16, int(len(target) ** 0.5 / 2)))
        if cells is not None:
            return _by_stratum(cells, chance)
        if self._basis is None:
            return self._boosted(chance)
        smooth = _penalised(self._basis, chance)
        if len(target) < _LEAST_ROWS_TO_BOOST:
            return smooth
        boosted = self._boosted(chance)
        return boosted if self._clearly_better(boosted, smooth, target) else smooth

    @cached_property
    def _columns(self) -> list[Column]:
        return encode(self.X)

    @cached_property
    def _basis(self) -> Array | None:
        width = _LANDMARKS + sum(
            _has_splines(c) * (len(_KNOTS) + 3) + _has_dummies(c) * min(c.levels + 1, _MOST_DUMMIES)
            for c in self._columns
        )
        if width > _MOST_FEATURES or width * len(self.order) > _MOST_ENTRIES:
            return None
        return _smooth_basis(self._columns, self.seed)

    def _boosted(self, chance: bool) -> Regression:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        features = np.empty((len(self.order), len(self._columns)))
        for place, column in enumerate(self._columns):
            if column.ordered:
                features[:, place] = column.codes
            else:
                features[:, place] = column.frequency_ranks(_MOST_CATEGORIES)
        boosting = HistGradientBoostingClassifier if chance else HistGradientBoostingRegressor
        learner = boosting(
            learning_rate=0.15,
            max_iter=int(np.clip(len(features) ** 0.5, 30, 200)),
            max_leaf_nodes=int(np.clip(len(features) ** 0.5 / 5, 8, 31)),
            # A classifier's stopping split fails on a rare class, and its chances need no finesse.
            early_stopping=not chance and len(features) >= 5000,
            l2_regularization=10.0,
            categorical_features=[not column.ordered for column in self._columns],
            random_state=self.seed,
        )
        return Regression(learner, features, "boosted trees", standardise=True)

    def _clearly_better(self, first: Regression, second: Regression, target: Array) -> bool:
        rows = self.order[:_MOST_TRIAL_ROWS]
        train, test = np.split(rows, [2 * len(rows) // 3])
        errors = [r.predict(target[None], train, test)[0] - target[test] for r in (first, second)]
        gain = errors[1] ** 2 - errors[0] ** 2
        return bool(gain.mean() > 2 * gain.std() / len(gain) ** 0.5)


def _by_stratum(cells: Indices, chance: bool) -> Regression:
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
    from sklearn.tree import DecisionTreeRegressor

    if chance:
        # The penalty keeps a small stratum from a probability of exactly zero or one. The
        # features' scale sets its strength, since scikit-learn's versions name that differently.
        dummies = OneHotEncoder(handle_unknown="ignore")
        doubled = FunctionTransformer(partial(operator.mul, 2.0), accept_sparse=True)
        logistic = make_pipeline(dummies, doubled, LogisticRegression())
        return Regression(logistic, cells[:, None], "stratum frequencies")
    tree = DecisionTreeRegressor(random_state=0)
    features = cells[:, None].astype(np.float32)
    return Regression(tree, features, "stratum means", standardise=True, multi_output=True)


def _penalised(basis: Array, chance: bool) -> Regression:
    from sklearn.linear_model import LogisticRegression, RidgeCV

    if chance:
        logistic = LogisticRegression(solver="newton-cholesky")
        return Regression(logistic, 0.3**0.5 * basis, "logistic regression on splines and a kernel")
    ridge = RidgeCV(alphas=np.logspace(-2, 4, 10), alpha_per_target=True)
    name = "ridge on splines and a kernel"
    return Regression(ridge, basis, name, standardise=True, multi_output=True)


def _smooth_basis(columns: list[Column], seed: int) -> Array:
    """Lines, curves and interactions, scaled so that one penalty frees them in that order."""
    from sklearn.kernel_approximation import Nystroem
    from sklearn.preprocessing import SplineTransformer

    lines, curves = [], []
    for column in columns:
        if not column.ordered or column.levels <= 2:
            lines.append(_dummies(column))
            continue
        scores = column.normal_scores()[:, None]
        lines.append(scores)
        if column.codes.min() < 0:
            lines.append((column.codes[:, None] < 0).astype(float))
        if _has_dummies(column):
            curves.append(_dummies(column))
        if _has_splines(column):
            curves.append(SplineTransformer(knots=_KNOTS[:, None]).fit_transform(scores))
    plain = np.hstack(lines)
    kernel = Nystroem(
        gamma=0.5 / max(plain.var(axis=0).sum(), 1),
        n_components=min(_LANDMARKS, len(plain)),
        random_state=seed,
    )
    return np.hstack([plain, *(0.3 * curve for curve in curves), 2 * kernel.fit_transform(plain)])


def _has_splines(column: Column) -> bool:
    return column.ordered and column.levels > len(_KNOTS)


def _has_dummies(column: Column) -> bool:
    """Numbers that repeat often may be codes, whose order means nothing."""
    repeated = column.levels <= min(len(column.codes) // 20, _MOST_DUMMIES)
    return repeated or not _has_splines(column)


def _dummies(column: Column) -> Array:
    ranks = column.frequency_ranks(_MOST_DUMMIES)
    return np.eye(ranks.max() + 1).take(ranks, axis=0)
