"""The mean ReLU, Ψ = E[max(0, E[Y | X])].

Where E[Y | X] is almost never zero, Ψ has the influence function 1{E[Y | X] > 0}·Y − Ψ. Otherwise
the law is exceptional: Ψ is not differentiable, and the usual intervals are too short.
"""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, get_args

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import check_rows
from tcal._results import run_tasks
from tcal.core import Array, Indices, InputError, Seed, as_number
from tcal.plotting import draw_regression
from tcal.semiparametric._exceptional import looks_exceptional
from tcal.semiparametric._learner import Learner, Regression
from tcal.semiparametric._rule import Stage, hold_out, value_scores
from tcal.semiparametric._splits import Folds, Method, Split, make_splits, require_method, shuffled
from tcal.semiparametric._summary import ASSUMPTIONS, INDEPENDENT_ROWS, summary

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from matplotlib.axes import Axes

_GELU_GAP = 0.16998
"""The maximum of t·Φ(−t), rounded up: ReLU(x) − GELU_h(x) lies between 0 and h times this."""


@attrs.frozen(eq=False, repr=False)
class MeanRelu:
    """An estimate of a mean ReLU. Arrays are in the order of the user's rows.

    `interval` is that of the scores' mean, with its upper end raised by `allowance` for what the
    method is known to miss: the estimated regret of the online rule, or `bias_bound`.

    `influence` holds the centred scores, weighted so that their mean is the estimate's error to
    first order. `regression` holds each row's Ê[Y | X]. Rows that only start the online method off
    have influence zero and regression NaN.
    """

    estimate: float
    interval: tuple[float, float]
    standard_error: float
    allowance: float
    confidence: float
    method: Method
    learner: str
    exceptional: bool
    influence: Array
    regression: Array
    bandwidth: float | None
    assumptions = ASSUMPTIONS

    @property
    def bias_bound(self) -> float | None:
        """For "smooth", the most by which the mean ReLU can exceed its GELU surrogate."""
        return None if self.bandwidth is None else _GELU_GAP * self.bandwidth

    @property
    def is_confidence_interval(self) -> bool:
        """False where the method's interval is known not to hold its level."""
        return self.method != "plugin" and not (self.method == "one-step" and self.exceptional)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """A histogram of `regression`, in which an exceptional law piles up at zero."""
        return draw_regression(ax, self.regression, "estimated E[Y | X]")

    def __repr__(self) -> str:
        return summary("Mean ReLU", self, self._notes())

    def _notes(self) -> list[str]:
        notes = [
            f"Method: {self.method}. Learner: {self.learner}; a weak one gives too low a value."
        ]
        if self.bandwidth is not None:
            notes.append(
                f"The estimate is of the GELU surrogate with bandwidth {self.bandwidth:.3g}, which "
                f"is at most {self.bias_bound:.3g} lower. The interval allows for that."
            )
        if self.exceptional:
            notes.append("The law looks exceptional: many rows have a conditional mean near zero.")
        if not self.is_confidence_interval:
            notes.append("This is no confidence interval. The method 'online' gives one.")
        return [*notes, INDEPENDENT_ROWS]


def mean_relu(
    X: Any,
    y: ArrayLike,
    method: Method = "online",
    learner: Learner | None = None,
    *,
    confidence: float = 0.95,
    folds: Folds = None,
    bandwidth: float | None = None,
    rng: Seed = None,
    executor: "Executor | None" = None,
) -> MeanRelu:
    """Estimate E[max(0, E[Y | X])] from independent, unweighted rows.

    - "online" scores each batch with a rule learned from the rows before it. Its interval holds
      under exceptional laws too.
    - "one-step" cross-fits.
    - "smooth" does so for E[GELU(E[Y | X])], with GELU(x) = x·Φ(x/`bandwidth`).
    - "plugin" averages the ReLU of one fit to all rows, and keeps that fit's bias.

    Args:
        X: The covariates, in a form that the learner takes.
        y: The outcomes.
        method: One of these four.
        learner: Estimates conditional means, by `fit` and `predict`. By default it suits the data.
        confidence: The level of the interval.
        folds: The number of batches (8) or folds (5). Folds may also be one label a row.
        bandwidth: For "smooth". By default, the residuals' standard deviation times n^(−1/4).
        rng: A seed for the shuffle of the rows.
        executor: A `concurrent.futures` executor that runs the fits.

    Returns:
        The `.estimate`, its `.interval`, and whether the law looks `.exceptional`.

    >>> mean_relu(["a", "b"] * 10, [3, -1] * 10, "one-step").estimate
    1.5
    """
    check_options(method, confidence, bandwidth)
    rows = check_rows(y, untouched={"X": X})
    rows.require_one_outcome("it is their regression on X that is estimated")
    outcome, covariates = rows.y, shuffled(rows, rng)
    order, splits = make_splits(method, covariates.order, folds, y)
    regression = covariates.regression(learner, outcome).in_order(order)
    stages = list(run_tasks(partial(_regress, regression, outcome[order]), splits, executor))
    return estimate_from(stages, order, method, regression.name, confidence, bandwidth)


def check_options(method: Method, confidence: float, bandwidth: float | None) -> None:
    require_method(method, get_args(Method))
    as_number("confidence", confidence, 0, 1)
    if bandwidth is not None:
        as_number("bandwidth", bandwidth, 0)
        if method != "smooth":
            raise InputError(f"bandwidth belongs to the method 'smooth', not to {method!r}.")


def estimate_from(
    stages: Sequence[Stage],
    order: Indices,
    method: Method,
    learner: str,
    confidence: float,
    bandwidth: float | None,
) -> MeanRelu:
    held, rows = hold_out(stages), len(order)
    fit, outcome, weighting = held.regression, held.outcome, held.weighting
    if method == "smooth":
        bandwidth = float(bandwidth or (outcome - fit).std() * rows**-0.25)
        allowance = _GELU_GAP * bandwidth
    else:
        allowance = held.regret
    scores = (
        _gelu_scores(fit, outcome, bandwidth) if bandwidth else value_scores(held.rule, outcome)
    )
    centre, error = weighting.mean(scores), weighting.standard_error(scores)
    estimate = float(np.maximum(fit, 0).mean()) if method == "plugin" else centre
    below, above = weighting.estimates(scores).margins(confidence).ravel().tolist()

    influence, regression = np.zeros(rows), np.full(rows, np.nan)
    scored = order[held.places]
    influence[scored] = rows * weighting.per_row() * (scores - centre)
    regression[scored] = fit
    # The early online fits are too rough to show where the regression is zero.
    settled = slice(len(fit) // 2 if method == "online" else 0, None)
    return MeanRelu(
        estimate=estimate,
        interval=(estimate - below, estimate + above + allowance),
        standard_error=error,
        allowance=allowance,
        confidence=confidence,
        method=method,
        learner=learner,
        exceptional=looks_exceptional(fit[settled], outcome[settled], rows),
        influence=influence,
        regression=regression,
        bandwidth=bandwidth,
    )


def _regress(regression: Regression, y: Array, split: Split) -> Stage:
    rows = split.predicted
    return Stage(split, regression.predict(y[None], split.train, rows)[0], y[rows])


def _gelu_scores(fit: Array, outcome: Array, bandwidth: float) -> Array:
    """GELU(fit) + GELU′(fit)·(outcome − fit)."""
    from scipy.special import ndtr

    t = np.clip(fit, -40 * bandwidth, 40 * bandwidth) / bandwidth
    density: Array = np.exp(-t * t / 2) / np.sqrt(2 * np.pi)
    return ndtr(t) * outcome + t * density * (outcome - fit)
