"""scikit-learn estimators and scorers for any functional. `import tcal` does not load this."""

# ruff: noqa: E402
from tcal.core import import_extra

import_extra("sklearn", "sklearn")

import warnings
from collections.abc import Mapping
from contextlib import suppress
from numbers import Integral
from typing import Any, Self

import attrs
import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, RegressorMixin, clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.metrics._scorer import _Scorer
from sklearn.model_selection import KFold, StratifiedKFold, check_cv
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.metaestimators import _safe_split
from sklearn.utils.validation import _check_method_params, check_is_fitted, validate_data

from tcal._data import (
    Clustered,
    OutcomesLike,
    as_vector,
    check_rows,
    group_codes,
    is_numeric,
    is_table,
)
from tcal._engine import Loss, LossLike, as_loss, as_model, check_loss, constant_losses
from tcal._maps import map_for
from tcal._numerics import as_generator
from tcal.calibration import recalibrate
from tcal.core import (
    Array,
    InputError,
    ModelLike,
    OptimizerLike,
    Penalty,
    Seed,
)
from tcal.fitting import fit
from tcal.losses import score

__all__ = ["Recalibrator", "Regressor", "scorer"]

_NUMBERS = {"dtype": np.float64, "accept_sparse": ("csc", "csr")}


class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """`tcal.fit` as an estimator, which takes a frame's factors and sparse matrices too.

    `predictor_` and `params_` are what it learnt. `fit_` is the whole result, with standard errors
    and tests. That holds the training rows, so a pickle or a copy leaves it out.

    Args:
        loss: A name such as "poisson", a `Loss`, or a functional for its default loss.
        model: A model, or a name such as "linear".
        penalty: A `Penalty`: ridge, lasso or elastic net.
        optimizer: As for `fit`.
        tolerance: As for `fit`.
        random_state: The `rng` of `fit`.

    >>> Regressor("median").fit([[0], [1], [2]], [1, 3, 5]).predict([[3]]).round(9)
    array([7.])
    """

    def __init__(
        self,
        loss: LossLike,
        model: ModelLike = "linear",
        *,
        penalty: Penalty | None = None,
        optimizer: OptimizerLike = "auto",
        tolerance: float = 0.0,
        random_state: Seed = None,
    ) -> None:
        self.loss = loss
        self.model = model
        self.penalty = penalty
        self.optimizer = optimizer
        self.tolerance = tolerance
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        self._has_labels = is_table(X) and (
            getattr(as_model(self.model), "formula", None) is not None or not is_numeric(X)
        )
        if self._has_labels:
            outcomes = validate_data(self, y=y, y_numeric=True)
            if not isinstance(X, Mapping):  # which scikit-learn takes for a list of rows
                validate_data(self, X, skip_check_array=True)
            table = X
        else:
            table, outcomes = validate_data(self, X, y, y_numeric=True, **_NUMBERS)
            if hasattr(self, "feature_names_in_"):
                table = X
        self.fit_ = fit(
            self.model,
            table,
            outcomes,
            self.loss,
            self.optimizer,
            weights=_by_position(sample_weight),
            offset=_by_position(offset),
            penalty=self.penalty,
            tolerance=self.tolerance,
            rng=_seed(self.random_state),
        )
        self.params_, self.predictor_ = self.fit_.params, self.fit_.predictor
        if self.fit_.status in ("failed", "diverging"):
            message = f"The fit's status is {self.fit_.status!r}. {self.fit_.message}"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def predict(self, X: Any, offset: ArrayLike | None = None) -> Array:
        check_is_fitted(self)
        if not self._has_labels:
            X = validate_data(self, X, reset=False, **_NUMBERS)
        return self.predictor_.predict(X, offset=_by_position(offset))

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> float:
        """The skill against the best constant under `loss`. For the mean that is R²."""
        return _skill(y, self.predict(X, offset), as_loss(self.loss), sample_weight)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "fit_"}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        with suppress(InputError):  # `fit` reports it
            tags.target_tags.positive_only = as_loss(self.loss).domain.lower >= 0
        return tags


class Recalibrator(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Any estimator, followed by `tcal.repair`'s map, learnt from its out-of-fold predictions.

    `recalibration_` is the exact isotonic fit; it holds rows, so pickles and copies leave it out.

    Args:
        functional: A name such as "quantile:0.9", a function V(z, y), or a loss.
        estimator: By default `Regressor(functional)`. Wrap one that is already fitted in
            `FrozenEstimator`. A classifier contributes its probabilities.
        cv: A number gives shuffled folds; for time series pass a splitter.
        outcomes: The values that y can take: "binary", "non-negative", "real" or a pair of bounds.
        random_state: A seed for the shuffle of the folds.

    >>> X = np.random.default_rng(0).uniform(0, 1, (2000, 1))
    >>> y = X[:, 0] + np.random.default_rng(1).normal(size=2000)
    >>> upper = Recalibrator("quantile:0.9", Regressor("mean")).fit(X, y)
    >>> print(np.mean(y <= upper.predict(X)).round(1))
    0.9
    """

    def __init__(
        self,
        functional: LossLike,
        estimator: Any = None,
        *,
        cv: Any = 5,
        outcomes: OutcomesLike | None = None,
        random_state: Seed = None,
    ) -> None:
        self.functional = functional
        self.estimator = estimator
        self.cv = cv
        self.outcomes = outcomes
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """X and `params` go to the estimator, and `groups` to the splitter."""
        loss = as_loss(self.functional)
        outcomes = as_vector("y", validate_data(self, y=y, y_numeric=True))
        X = indexable(X, outcomes)[0]
        weights = None if sample_weight is None else as_vector("sample_weight", sample_weight)
        check_rows(outcomes, weights=weights).declaring(self.outcomes)

        base, params = self._base(), self._routed(weights, groups, params)
        self.estimator_ = clone(base).fit(X, outcomes, **params)
        held, predicted = [], []
        for train, test in self._folds(X, outcomes, weights, groups):
            if isinstance(base, FrozenEstimator):
                fitted, unseen = base, _safe_indexing(X, test)
            else:
                # Of a precomputed kernel, these keep only the columns of the training rows.
                seen, unseen = (
                    _safe_split(base, X, None, part, train)[0] for part in (train, test)
                )
                own = _check_method_params(X, params, train)
                fitted = clone(base).fit(seen, outcomes[train], **own)
            held.append(test)
            predicted.append(_response(fitted, unseen))
        rows = np.concatenate(held)
        y, z = outcomes[rows], np.concatenate(predicted)
        weights = None if weights is None else weights[rows]
        self.recalibration_ = recalibrate(y, z, loss, weights=weights)
        ids = None if groups is None else group_codes("groups", groups)[0][rows]
        dependence = Clustered(ids) if ids is not None and np.ptp(ids) else None
        checked = check_rows(y, {"z": z}, weights=weights, dependence=dependence)
        self._map = map_for(checked.declaring(self.outcomes), loss)
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(self.estimator_, name):
                setattr(self, name, getattr(self.estimator_, name))
        return self

    def predict(self, X: Any) -> Array:
        check_is_fitted(self, "_map")
        return np.asarray(self._map.applied(_response(self.estimator_, X)))

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        state.pop("recalibration_", None)
        return state

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The skill against the best constant under the functional's default loss."""
        return _skill(y, self.predict(X), as_loss(self.functional), sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self._base())
        tags.input_tags = inner.input_tags
        tags.target_tags.positive_only = inner.target_tags.positive_only
        return tags

    def get_metadata_routing(self) -> Any:
        """The recalibration uses `sample_weight`, and the estimator gets what it requests."""
        inner = get_routing_for_object(self._base())
        if _leaves_weights_open(inner):
            inner.fit.add_request(param="sample_weight", alias=False)
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(
            estimator=inner, method_mapping=MethodMapping().add(caller="fit", callee="fit")
        )

    def _routed(self, weights: Array | None, groups: Any, params: dict[str, Any]) -> dict[str, Any]:
        """The arguments of the estimator's `fit`. One that says nothing of weights gets ours."""
        ours = {} if weights is None else {"sample_weight": weights}
        if not get_config()["enable_metadata_routing"]:
            return ours | params
        given = ours | params | ({} if groups is None else {"groups": groups})
        routed = dict(process_routing(self, "fit", **given)["estimator"]["fit"])
        return (
            ours | routed if _leaves_weights_open(get_routing_for_object(self._base())) else routed
        )

    def _base(self) -> Any:
        return Regressor(self.functional) if self.estimator is None else self.estimator

    def _folds(self, X: Any, y: Array, weights: Array | None, groups: ArrayLike | None) -> Any:
        classifies = is_classifier(self._base())
        if not isinstance(self.cv, Integral):
            return check_cv(self.cv, y, classifier=classifies).split(X, y, groups)
        if groups is not None:
            raise InputError("groups needs a splitter that uses them, such as cv=GroupKFold(5).")
        counted = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
        seed = int(as_generator(_seed(self.random_state), y[counted]).integers(2**32))
        splitter = StratifiedKFold if classifies else KFold
        folds = splitter(self.cv, shuffle=True, random_state=seed).split(counted, y[counted])
        return [(counted[train], counted[test]) for train, test in folds]


def _leaves_weights_open(routing: Any) -> bool:
    requests = routing.fit.requests if isinstance(routing, MetadataRequest) else {}
    return requests.get("sample_weight", False) is None


def _response(estimator: Any, X: Any) -> Array:
    """What is recalibrated. A classifier's hard labels would lose the order of the rows."""
    if is_classifier(estimator):
        classes = np.asarray(estimator.classes_)
        if hasattr(estimator, "predict_proba"):
            # Numbers give the expected outcome. Of two other labels, the second counts as 1.
            named = classes.dtype.kind not in "biuf" and len(classes) == 2
            values = np.arange(2.0) if named else as_vector("The classifier's classes", classes)
            return np.asarray(estimator.predict_proba(X) @ values)
        if hasattr(estimator, "decision_function") and len(classes) == 2:
            return np.asarray(estimator.decision_function(X))
    return np.asarray(estimator.predict(X))


def scorer(loss: LossLike) -> Any:
    """Minus the mean loss, for `scoring=`. A binary classifier is judged by its probability.

    Args:
        loss: A name such as "poisson", a `Loss`, or a functional for its default loss.

    Returns:
        A scikit-learn scorer, which takes an estimator, X, y and `sample_weight`.

    >>> median = Regressor("median", "constant").fit([[0]] * 3, [1, 2, 6])
    >>> scorer("median")(median, [[0], [0]], [2, 6], sample_weight=[3, 1])
    -0.5
    """
    return _LossScorer(_MeanLoss(as_loss(loss)), -1, {})


class _LossScorer(_Scorer):  # type: ignore[misc]
    """A metric from `make_scorer` never sees the classes, so it cannot tell which one is 1."""

    def _score(self, caller: Any, estimator: Any, X: Any, y_true: Any, **options: Any) -> Any:
        if not is_classifier(estimator):
            return super()._score(caller, estimator, X, y_true, **options)
        classes, labels = np.asarray(estimator.classes_), np.asarray(y_true)
        if classes.shape != (2,) or not np.isin(labels, classes).all():
            raise InputError(
                "A classifier is scored by its probability of the second of two classes, but it "
                f"knows {classes.tolist()} and y holds {list(set(labels.ravel().tolist()))}."
            )
        if hasattr(estimator, "predict_proba"):
            z = estimator.predict_proba(X)[:, 1]
        else:
            z = estimator.predict(X) == classes[1]
        return -self._score_func(labels == classes[1], z, **options)


@attrs.frozen
class _MeanLoss:
    """A metric that pickles, for searches on several processes."""

    loss: Loss

    @property
    def __name__(self) -> str:
        return "tcal.score"

    def __call__(
        self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        # scikit-learn pairs rows by position, whatever their index.
        weights = None if sample_weight is None else np.asarray(sample_weight)
        return score(np.asarray(y_true), y_pred, self.loss, weights=weights)


def _skill(y: ArrayLike, z: Array, loss: Loss, weights: ArrayLike | None) -> float:
    rows = check_rows(y, {"z": z}, weights=weights)
    bound = check_loss(loss, rows, "z")
    own = bound.mean(rows["z"], rows.weights)
    reference = rows.mean(constant_losses(bound, rows.weights))
    # Constant outcomes score as in `r2_score`.
    return 1 - own / reference if reference else float(own == 0)


def _by_position(values: ArrayLike | None) -> ArrayLike | None:
    return values.to_numpy() if hasattr(values, "iloc") else values  # type: ignore[union-attr]


def _seed(random_state: Any) -> Any:
    legacy = isinstance(random_state, np.random.RandomState)
    return int(random_state.randint(2**31)) if legacy else random_state
