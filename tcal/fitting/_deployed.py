"""What is left of a fit once its rows are gone."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Coding, as_vector, require_same_labels
from tcal._engine import predictions
from tcal._numerics import SparseColumns
from tcal.core import Array, InputError, Model, declares_design


@attrs.frozen(eq=False)
class Predictor:
    """A fitted model to deploy: its parameters, and how a table becomes its columns.

    It pickles if the model does, and holds no training rows. It does hold the levels of each
    factor, and a formula's constants, such as a spline's knots.

    >>> import pickle, tcal
    >>> fitted = tcal.fit("linear", {"shift": ["day", "day", "night"]}, [1, 3, 7], "mean")
    >>> pickle.loads(pickle.dumps(fitted.predictor)).predict({"shift": ["night"]}).round(9)
    array([7.])
    """

    model: Model
    params: Array
    names: tuple[str, ...]
    _coding: Coding = attrs.field(repr=False)

    def predict(self, X: Any, *, offset: ArrayLike | None = None) -> Array:
        """m(X; β), one prediction a row. A table's columns are matched by name.

        `offset` joins the linear predictor. Without it the offset is zero, so a model of counts
        with log exposures as offsets gives the rate for one unit of exposure.
        """
        return predicted(self.model, self.params, *self._inputs(X, offset))

    __call__ = predict

    def _inputs(
        self, X: Any, offset: ArrayLike | None, *, dense: bool = False
    ) -> tuple[Array, Array | None]:
        matrix, shifts = self._coding.matrix(X, sparse=not dense and takes_sparse(self.model)), None
        if offset is not None:
            require_same_labels({"X": X, "offset": offset})
            if len(shifts := as_vector("offset", offset)) != matrix.shape[0]:
                raise InputError(
                    f"X has {matrix.shape[0]} rows but offset has {len(shifts)}. They must match."
                )
        return matrix, shifts


def predicted(model: Model, params: Array, X: Array | SparseColumns, offset: Array | None) -> Array:
    link = model.inverse_link if declares_design(model) else None
    if isinstance(X, SparseColumns):
        first = len(params) - X.shape[1]
        predictors = X.times(params[first:]) + params[:first].sum()
    elif offset is None:
        return predictions(model, params, X)
    elif link is not None and declares_design(model):
        predictors = model.design(X) @ params
    else:
        predictors = predictions(model, params, X)
    predictors = predictors if offset is None else predictors + offset
    with np.errstate(all="ignore"):
        return predictors if link is None else link(predictors)


def takes_sparse(model: Model) -> bool:
    return declares_design(model) and bool(getattr(model, "takes_sparse", False))
