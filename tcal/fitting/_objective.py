"""Any loss as an objective for boosted trees.

With z = link⁻¹(t) and h the measure's density, ∂L/∂t = h(z)·z′·V(z, y). The Hessian is h·z′ times
a positive stand-in for ∂V/∂t, as in Fisher scoring.
"""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Rows, as_floats, check_rows
from tcal._engine import BoundLoss, Loss, LossLike, as_loss, check_loss, functional_value
from tcal._maps import Link, curvatures, damped
from tcal.core import Array, InputError, Interval, name_of, support_of

_LINKS = {"identity": Link(), "log": Link(Interval(0.0)), "logit": Link(Interval(0.0, 1.0))}
_OFF_SUPPORT = 0.05
"""The weight of a row where the density is zero, beside the others'. With none it is stuck."""


class Objective:
    """What `tcal.objective` returns. It holds no rows once it is pickled or copied."""

    def __init__(self, loss: Loss, link: str) -> None:
        self.loss, self.link = loss, link
        self._link = _LINKS[link]
        self._last: BoundLoss | None = None

    def __call__(
        self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> tuple[Array, Array]:
        """Each row's gradient and Hessian at the raw scores `y_pred`, times its weight."""
        rows, z = self._rows(y_true, y_pred, None)
        # Libraries pass the same outcomes in each round, and a bare V's roots take a search.
        if (last := self._last) is None or not np.array_equal(last.y, rows.y):
            last = self._last = check_loss(self.loss, rows.detached())
        bound, link = last.bound.probed, self._link
        values = bound.at(z)
        curvature = damped(curvatures(bound, link, z, values), link, values)
        pull = self.loss.measure.density(z) * link.slope(z)
        if not pull.all():
            pull = np.where(
                pull > 0, pull, _OFF_SUPPORT * pull[pull > 0].mean() if pull.any() else 1
            )
        if bound.jumps:
            # Its Hessian has the units of 1/y, but the libraries' limits on leaves count rows.
            pull = pull / (np.mean(pull * curvature) or 1.0)
        if sample_weight is not None and np.size(sample_weight):
            pull = pull * as_floats("sample_weight", sample_weight)
        return pull * values, pull * curvature

    def start(self, y: ArrayLike, weights: ArrayLike | None = None) -> float:
        """The best constant raw score: LightGBM's `init_score`, or XGBoost's `base_score`."""
        rows = check_rows(y, weights=weights)
        level = functional_value(check_loss(self.loss, rows).bound, rows.weights)
        if (support := support_of(self.loss.measure)) is not None:
            level = min(max(level, support.lower), support.upper)
        if not np.isfinite(start := float(self._link.predictor(np.asarray(level)))):
            raise InputError(
                f"The best constant is {level:g}, which the {self.link} link cannot reach. "
                "Choose another link."
            )
        return start

    def inverse_link(self, raw: ArrayLike) -> Array:
        """The predictions for raw scores. LightGBM's `predict` leaves out the `start`: add it."""
        return self._link(as_floats("raw", raw))

    def score(
        self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """The mean loss of raw scores, as XGBoost's `eval_metric`."""
        given = sample_weight is not None and np.size(sample_weight)
        rows, z = self._rows(y_true, y_pred, sample_weight if given else None)
        return check_loss(self.loss, rows).mean(z, rows.weights)

    def metric(
        self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> tuple[str, float, bool]:
        """`score`, as LightGBM's `eval_metric`."""
        return "loss", self.score(y_true, y_pred, sample_weight), False

    def _rows(self, y: ArrayLike, raw: ArrayLike, weights: ArrayLike | None) -> tuple[Rows, Array]:
        rows = check_rows(y, {"y_pred": raw}, weights=weights)
        return rows, self.inverse_link(rows["y_pred"])

    def __reduce__(self) -> tuple[Any, ...]:
        return Objective, (self.loss, self.link)

    def __repr__(self) -> str:
        return f"Objective for {name_of(self.loss.functional)} with the {self.link} link"


def objective(loss: LossLike, link: Literal["identity", "log", "logit"] = "identity") -> Objective:
    """`loss` as the `objective=` of LightGBM's and XGBoost's scikit-learn regressors.

    The trees add up to a raw score, which `link` ties to the prediction. The result also has the
    best constant `.start(y)`, `.inverse_link(raw)`, and the mean loss as `.metric` for LightGBM and
    `.score` for XGBoost.

    >>> gradient, hessian = objective("poisson", "log")([0, 3], [0.0, 0.0])
    >>> gradient, hessian
    (array([ 2., -4.]), array([2., 2.]))
    """
    if not isinstance(link, str) or link not in _LINKS:
        raise InputError(f"link must be one of {', '.join(_LINKS)}, but is {link!r}.")
    loss = as_loss(loss)
    domain, reach = loss.domain, _LINKS[link].range
    if reach.lower < domain.lower or reach.upper > domain.upper:
        fitting = [name for name, each in _LINKS.items() if each.range == domain]
        remedy = f"Pass link={fitting[0]!r}." if fitting else "Choose another link or loss."
        raise InputError(f"The {link} link can leave this loss's domain {domain}. {remedy}")
    return Objective(loss, link)
