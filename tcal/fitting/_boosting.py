"""Any loss as the objective of LightGBM or XGBoost."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Rows, check_rows
from tcal._engine import Loss, LossLike, as_loss, check_loss, functional_value
from tcal.core import Array, InputError, inverse_link
from tcal.fitting._leaves import leaf_derivatives
from tcal.fitting._terms import Terms


def objective(loss: LossLike, link: str = "identity") -> "Objective":
    """An `objective=` for the scikit-learn interfaces of LightGBM and XGBoost.

    `loss` is a spec, a `Loss` or a bare V, and `link` is "identity", "log" or "logit". The trees
    add up to a raw score, which `inverse_link` turns into a prediction. The result also has the
    raw score to `start` from, and a `metric` and a `lightgbm_metric` for early stopping.

    >>> poisson = objective("poisson", link="log")
    >>> raw = np.full(3, poisson.start([1, 2, 6]))
    >>> poisson.inverse_link(raw).round(9), np.sign(poisson([1, 2, 6], raw)[0])
    (array([3., 3., 3.]), array([ 1.,  1., -1.]))
    """
    inverse_link(link)
    return Objective(as_loss(loss), link)


@attrs.frozen
class Objective:
    """A loss of the raw score, with the members that boosting needs. It pickles without rows."""

    loss: Loss
    link: str
    _latest: list[Terms] = attrs.field(factory=list, init=False, eq=False, repr=False)

    def __call__(
        self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> tuple[Array, Array]:
        """Each row's slope and curvature at the raw scores `y_pred`, times its weight.

        Both carry one common factor, so that the libraries' regularisation means the same in all
        units: a row's mean curvature is one, or under a link its information if that is less.
        """
        rows = self._rows(y_true, y_pred, sample_weight)
        with np.errstate(all="ignore"):
            slopes, curvatures = leaf_derivatives(self._terms(rows), rows)
            size = rows.mean(curvatures) or 1.0
            if self.link != "identity":
                size = max(size, rows.mean(slopes * slopes) / size)
        factors = (1.0 if sample_weight is None else np.ravel(sample_weight)) / size
        whole = np.zeros((2, rows.given))
        whole[:, slice(None) if rows.kept is None else rows.kept] = slopes, curvatures
        whole *= factors
        return whole[0], whole[1]

    def __reduce__(self) -> tuple[Any, ...]:
        return Objective, (self.loss, self.link)

    def start(self, y: ArrayLike, weights: ArrayLike | None = None) -> float:
        """The best constant raw score."""
        rows, link = check_rows(y, weights=weights), inverse_link(self.link)
        level = functional_value(check_loss(self.loss, rows).bound, rows.weights)
        if link is None:
            return level
        if link.range.lower < level < link.range.upper:
            return float(link.predictor(np.asarray(level)))
        raise InputError(
            f"The best constant prediction, {level:g}, is beyond the reach of the {self.link} "
            "link. Choose another link."
        )

    def inverse_link(self, raw: ArrayLike) -> Array:
        """The predictions for these raw scores, held to the loss's domain."""
        link, scores = inverse_link(self.link), np.asarray(raw, dtype=float)
        with np.errstate(over="ignore"):
            predicted = scores if link is None else link(scores)
        return predicted.clip(self.loss.domain.lower, self.loss.domain.upper)

    def metric(
        self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """The mean loss of raw scores, for XGBoost's `eval_metric`."""
        rows = self._rows(y_true, y_pred, sample_weight)
        return check_loss(self.loss, rows).mean(self.inverse_link(rows["y_pred"]), rows.weights)

    def lightgbm_metric(
        self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> tuple[str, float, bool]:
        """The same for LightGBM's `eval_metric`, with its name and that lower is better."""
        return "loss", self.metric(y_true, y_pred, sample_weight), False

    @staticmethod
    def _rows(y: ArrayLike, raw: ArrayLike, weights: ArrayLike | None) -> Rows:
        return check_rows(y, {"y_pred": raw}, weights=weights)

    def _terms(self, rows: Rows) -> Terms:
        """Every round brings the same outcomes, and a bare V's roots take a search."""
        for known in self._latest[:]:
            if np.array_equal(known.loss.y, rows.y):
                return known
        own = attrs.evolve(rows, y=rows.y.copy())
        terms = Terms.of(check_loss(self.loss, own), rows.weights, inverse_link(self.link), 1)
        self._latest[:] = [terms]
        return terms
