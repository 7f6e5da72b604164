"""Fitting copies of a learner on some rows and predicting others."""

import copy
from collections.abc import Mapping
from typing import Any, Protocol

import attrs
import numpy as np

from tcal.core import Array, Indices, InputError, import_extra


class Learner(Protocol):
    """Anything with scikit-learn's `fit` and `predict`. Only copies of it are ever fitted.

    >>> from sklearn.linear_model import LinearRegression
    >>> from tcal.semiparametric import mean_relu
    >>> x = [0, 1] * 10
    >>> round(mean_relu(x, [3, -1] * 10, "one-step", LinearRegression()).estimate, 9)
    1.5
    """

    def fit(self, X: Any, y: Any, /) -> object:
        """Learn from covariates X and one target a row. The result is ignored."""

    def predict(self, X: Any, /) -> Any:
        """The estimated conditional mean for each row of X."""


@attrs.frozen(eq=False)
class Regression:
    """A learner with its covariates, which estimates E[target | X]."""

    learner: Any
    X: Any
    name: str
    standardise: bool = False
    multi_output: bool = False
    order: Indices | None = None

    def in_order(self, order: Indices) -> "Regression":
        """The same regression, for targets and splits whose rows are in `order`."""
        return attrs.evolve(self, X=_take_rows(self.X, order), order=order)

    def predict(self, targets: Array, train: Indices, test: Indices) -> Array:
        """Learn each row of `targets` from the columns `train`, and predict it at `test`."""
        known = targets.take(train, axis=1)
        low, high = known.min(axis=1, keepdims=True), known.max(axis=1, keepdims=True)
        # Many learners refuse a constant target, and none is needed for one.
        varying = np.flatnonzero(low < high)
        predictions = np.repeat(low, len(test), axis=1)
        for group in [varying] if self.multi_output and len(varying) else varying[:, None]:
            predictions[group] = self._learn(known[group], low[group], high[group], train, test)
        return predictions

    def _learn(self, known: Array, low: Array, high: Array, train: Indices, test: Indices) -> Array:
        learner = _fresh_copy(self.learner)
        seen, unseen = _take_rows(self.X, train), _take_rows(self.X, test)
        if hasattr(learner, "predict_proba"):
            # A classifier's `predict` gives the likelier label, which is not the conditional mean.
            if ((known != low) & (known != high)).any():
                raise InputError(
                    f"The learner {self.name} is a classifier, but its target takes more than "
                    "two values. Pass a regressor."
                )
            learner.fit(seen, (known == high)[0].astype(int))
            chances = np.asarray(learner.predict_proba(unseen))
            return low + (high - low) * self._checked(chances.reshape(len(test), -1)[:, -1], test)
        if not self.standardise:
            learner.fit(seen, known[0])
            return self._checked(learner.predict(unseen), test)
        unit_free = (known - low) / (high - low)
        learner.fit(seen, unit_free.T if len(known) > 1 else unit_free[0])
        fitted: Array = learner.predict(unseen).reshape(len(test), -1).T
        return low + (high - low) * fitted

    def _checked(self, predictions: Any, test: Indices) -> Array:
        values = np.asarray(predictions, dtype=float)
        if values.shape not in ((len(test),), (len(test), 1)):
            raise InputError(
                f"The learner {self.name} must predict one number a row, but gave shape "
                f"{values.shape} for {len(test)} rows."
            )
        if not (finite := np.isfinite(values)).all():
            rows = test if self.order is None else self.order[test]
            raise InputError(
                f"The learner {self.name} predicts {values[~finite][0]} for row "
                f"{rows[np.argmin(finite)]}. It must give a finite number for any row, "
                "even one unlike those it was fitted on."
            )
        return values.reshape(-1)


def users_regression(argument: str, learner: Any, X: Any, seed: int) -> Regression:
    """The user's learner on X as it was given."""
    if isinstance(learner, type):
        raise InputError(
            f"{argument} is the class {learner.__name__}. Call it: {learner.__name__}()."
        )
    if not all(callable(getattr(learner, method, None)) for method in ("fit", "predict")):
        raise InputError(f"{argument} must have fit and predict methods, but is {learner!r:.80}.")
    X = _indexable(X)
    if _is_scikit_learn(learner):
        from sklearn.base import is_classifier

        if is_classifier(learner) and not hasattr(learner, "predict_proba"):
            raise InputError(
                f"{argument} is a classifier without predict_proba, and its labels are no "
                "conditional means. Wrap it in CalibratedClassifierCV, or pass a regressor."
            )
        learner = _fresh_copy(learner)
        parameters = learner.get_params().items()
        unseeded = [k for k, value in parameters if k.endswith("random_state") and value is None]
        learner.set_params(**dict.fromkeys(unseeded, seed))
        # scikit-learn wants numbers in two dimensions, but documents in one.
        if len(getattr(X, "shape", ())) == 1 and np.asarray(X).dtype.kind in "fiub":
            X = X.to_frame() if hasattr(X, "to_frame") else X[:, None]
    return Regression(learner, X, type(learner).__name__)


def _is_scikit_learn(learner: Any) -> bool:
    return hasattr(learner, "__sklearn_clone__")


def _fresh_copy(learner: Any) -> Any:
    # A clone forgets earlier fits, through which a warm start would see the held-out rows.
    return learner.__sklearn_clone__() if _is_scikit_learn(learner) else copy.deepcopy(learner)


def _indexable(X: Any) -> Any:
    if hasattr(X, "tocsr"):
        return X.tocsr()
    if isinstance(X, Mapping):
        return import_extra("pandas", "frames").DataFrame(X)
    if hasattr(X, "shape"):
        return X
    cells = np.array(X, dtype=object)
    numeric = all(isinstance(cell, int | float | np.number | np.bool_) for cell in cells.flat)
    return np.array(X) if numeric else cells


def _take_rows(X: Any, rows: Indices) -> Any:
    if isinstance(X, np.ndarray) or hasattr(X, "iloc"):
        return X.take(rows, axis=0)
    return X.take(rows) if hasattr(X, "num_rows") else X[rows]  # Arrow; polars and sparse
