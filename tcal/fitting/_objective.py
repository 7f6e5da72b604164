"""Any loss as an objective for boosted trees."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Rows, as_floats, as_vector, check_rows
from tcal._engine import Loss, LossLike, as_loss, check_loss, functional_value
from tcal.core import REAL_LINE, Array, InputError, inverse_link, name_of, support_of
from tcal.fitting._leaves import leaf_derivatives
from tcal.fitting._terms import Terms

_LEAST_CURVATURE = 0.05
"""A typical row's. The libraries' limits on leaves are absolute, and would stop all learning."""


class Objective:
    """What `tcal.objective` returns. It holds no rows once it is pickled or copied."""

    def __init__(self, loss: Loss, link: str) -> None:
        self.loss, self.link = loss, link
        self._link = inverse_link(link)
        self._last: Terms | None = None

    def __call__(
        self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> tuple[Array, Array]:
        """Each row's gradient and curvature at the raw scores `y_pred`, times its weight."""
        rows = self._rows(y_true, y_pred, sample_weight)
        # Libraries pass the same outcomes in each round, and a bare V's roots take a search.
        if (terms := self._last) is None or not np.array_equal(terms.loss.y, rows.y):
            bound = check_loss(self.loss, rows.detached())
            terms = self._last = Terms.of(bound, rows.weights, self._link, 1)
        with np.errstate(all="ignore"):
            slopes, curvatures = leaf_derivatives(terms, rows)
        size = rows.mean(curvatures) or 1.0
        if self._link is not None:  # rare events have little curvature in any units
            size = max(size, rows.mean(slopes * slopes) / size)
        both = np.zeros((2, rows.given))
        both[:, slice(None) if rows.kept is None else rows.kept] = slopes, curvatures
        both /= size if terms.jumps else min(size / _LEAST_CURVATURE, 1)
        if sample_weight is not None and np.size(sample_weight):
            both *= as_vector("sample_weight", sample_weight)
        return both[0], both[1]

    def start(self, y: ArrayLike, weights: ArrayLike | None = None) -> float:
        """The best constant raw score: LightGBM's `init_score`, or XGBoost's `base_score`."""
        rows = check_rows(y, weights=weights)
        level = functional_value(check_loss(self.loss, rows).bound, rows.weights)
        if (support := support_of(self.loss.measure)) is not None:
            level = min(max(level, support.lower), support.upper)
        if (link := self._link) is None:
            return level
        if not link.range.lower < level < link.range.upper:
            raise InputError(
                f"The best constant is {level:g}, which the {self.link} link cannot reach. "
                "Choose another link."
            )
        return float(link.predictor(np.asarray(level)))

    def inverse_link(self, raw: ArrayLike) -> Array:
        """The predictions for raw scores. LightGBM's `predict` leaves out the `start`: add it."""
        with np.errstate(over="ignore"):
            scores = as_floats("raw", raw)
            return scores.copy() if self._link is None else self._link(scores)

    def score(
        self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """The mean loss of raw scores, as XGBoost's `eval_metric`."""
        rows = self._rows(y_true, y_pred, sample_weight)
        return check_loss(self.loss, rows).mean(self.inverse_link(rows["y_pred"]), rows.weights)

    def metric(
        self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> tuple[str, float, bool]:
        """`score`, as LightGBM's `eval_metric`."""
        return "loss", self.score(y_true, y_pred, sample_weight), False

    def _rows(self, y: ArrayLike, raw: ArrayLike, weights: ArrayLike | None) -> Rows:
        given = weights is not None and np.size(weights)
        return check_rows(y, {"y_pred": raw}, weights=weights if given else None)

    def __reduce__(self) -> tuple[Any, ...]:
        return Objective, (self.loss, self.link)

    def __repr__(self) -> str:
        return f"Objective for {name_of(self.loss.functional)} with the {self.link} link"


def objective(loss: LossLike, link: Literal["identity", "log", "logit"] = "identity") -> Objective:
    """`loss` as the `objective=` of LightGBM's and XGBoost's scikit-learn regressors.

    Args:
        loss: A name such as "poisson", a `Loss`, or a functional for its default loss.
        link: Ties the raw score, to which the trees add up, to the prediction.

    Returns:
        A function from the outcomes and raw scores to gradients and curvatures. It also has the
        best constant `.start(y)`, `.inverse_link(raw)`, and the mean loss as `.metric` for LightGBM
        and `.score` for XGBoost.

    >>> gradient, curvature = objective("poisson", "log")([0, 3], [0.0, 0.0])
    >>> gradient
    array([ 2., -4.])
    """
    loss = as_loss(loss)
    domain, reach = loss.domain, getattr(inverse_link(link), "range", REAL_LINE)
    if reach.lower < domain.lower or reach.upper > domain.upper:
        fitting = [n for n in ("log", "logit") if getattr(inverse_link(n), "range", None) == domain]
        remedy = f"Pass link={fitting[0]!r}." if fitting else "Choose another link or loss."
        raise InputError(f"The {link} link can leave this loss's domain {domain}. {remedy}")
    return Objective(loss, link)
