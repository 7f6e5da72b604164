"""The oracle curve: the lowest mean elementary loss that any predictor on X can reach.

At a threshold η, a prediction z matters only through the rule d = 1{η ≤ z}. With U = −V(η, Y) its
elementary loss is max(U, 0) − d·U, so the least expected loss is E[max(U, 0)] − E[ReLU(E[U | X])].
Both terms are estimated from that one score, with a learned rule.
"""

import copy
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from tcal._data import as_floats, as_given, check_rows, library_of
from tcal._engine import bind, check_functional, identify
from tcal._numerics import chunks
from tcal._results import Table, Tabular, percent, run_tasks
from tcal.core import (
    Array,
    FunctionalLike,
    IdentificationFunction,
    Indices,
    InputError,
    Mask,
    Seed,
    as_functional,
    as_number,
    domain_of,
    name_of,
)
from tcal.plotting import draw_gap, draw_oracle
from tcal.semiparametric._default import Covariates
from tcal.semiparametric._learner import Learner, Regression
from tcal.semiparametric._rule import Stage, Weighting, hold_out
from tcal.semiparametric._splits import Folds, Split, make_splits, require_method, shuffled
from tcal.semiparametric._summary import ASSUMPTIONS, INDEPENDENT_ROWS

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from matplotlib.axes import Axes

_MOST_ENTRIES = 1 << 20
"""Thresholds are learned together only as far as rows × thresholds stays below this."""


@attrs.frozen(eq=False, repr=False)
class OracleGap(Tabular):
    """A model's mean elementary loss less the oracle's, with pointwise intervals.

    `model` and `oracle` average over the same held-out rows, so `values` is their difference.
    """

    thresholds: Array
    values: Array
    lower: Array
    upper: Array
    standard_errors: Array
    model: Array
    oracle: Array
    confidence: float
    assumptions = ASSUMPTIONS

    @property
    def improvable(self) -> Mask:
        """The thresholds at which a better model on these covariates is shown to exist."""
        return self.lower > 0

    @property
    def learner_beaten(self) -> Mask:
        """The thresholds at which the model is clearly better than the estimated oracle."""
        return self.upper < 0

    def plot(self, ax: "Axes | None" = None, *, label: str | None = None) -> "Axes":
        """Draw the gap and its intervals. Pass the same axes to compare several models."""
        return draw_gap(ax, self.thresholds, self.values, self.lower, self.upper, label)

    def table(self) -> Table:
        notes = [
            "A weak learner understates the gap: finding none does not prove a model the best."
        ]
        if self.learner_beaten.any():
            notes.append(
                f"The model beats the learner at {self.learner_beaten.sum()} of the thresholds. "
                "Use a stronger learner, unless the model saw these rows or other covariates."
            )
        columns = {"threshold": self.thresholds, "model": self.model, "oracle": self.oracle}
        columns |= {"gap": self.values, "lower": self.lower, "upper": self.upper}
        title = f"Gap to the oracle, with pointwise {percent(self.confidence)} intervals"
        return Table({**columns, "improvable": self.improvable}, title, notes)


@attrs.frozen(eq=False)
class _Rule:
    """What was learned at one threshold: a bit for each held-out row, and how to average them."""

    bits: NDArray[np.uint8]
    weighting: Weighting
    regret: float


@attrs.frozen(eq=False, repr=False)
class OracleCurve(Tabular):
    """The oracle's `values` at `thresholds`, with pointwise intervals from `lower` to `upper`.

    `constant` is the least loss in the sample without covariates. The online method's `lower` is
    extended by `allowances`, its estimate of what learning the rule has cost.
    """

    functional: IdentificationFunction
    thresholds: Array
    values: Array
    lower: Array
    upper: Array
    standard_errors: Array
    allowances: Array
    constant: Array
    confidence: float
    method: str
    learner: str
    _y: ArrayLike
    _held_out: Indices
    _rules: tuple[_Rule, ...]
    assumptions = ASSUMPTIONS

    def gap(self, z: ArrayLike) -> OracleGap:
        """How much better than the predictions `z` any model on X could be, at each threshold.

        `z` has one value for each row of X, from a model that was not fitted to these rows.
        """
        rows = check_rows(self._y, {"z": z})
        check_functional(self.functional, rows, "z")
        y, predictions = rows.y[self._held_out], rows["z"][self._held_out]
        gaps, errors, below, above = np.empty((4, len(self.thresholds)))
        for place, (threshold, rule) in enumerate(zip(self.thresholds, self._rules, strict=True)):
            change = np.unpackbits(rule.bits, count=len(y)) - (threshold <= predictions) * 1.0
            gains = _gains(self.functional, threshold, y)
            scores = change * gains
            gaps[place] = rule.weighting.mean(scores)
            errors[place] = rule.weighting.standard_error(scores)
            below[place], above[place] = _margins(rule.weighting, scores, gains, self.confidence)
        lower, upper = gaps - below, gaps + above + self.allowances
        model = np.maximum(self.values + gaps, 0)
        return OracleGap(
            self.thresholds, gaps, lower, upper, errors, model, self.values, self.confidence
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the curve, its intervals and `constant`. Murphy curves can share the axes."""
        return draw_oracle(ax, self.thresholds, self.values, self.lower, self.upper, self.constant)

    def table(self) -> Table:
        columns = {"threshold": self.thresholds, "oracle": self.values, "lower": self.lower}
        columns |= {"upper": self.upper, "constant": self.constant}
        title = (
            f"Oracle curve for {name_of(self.functional)}, "
            f"with pointwise {percent(self.confidence)} intervals"
        )
        notes = [
            f"Method: {self.method}. Learner: {self.learner}.",
            "A weak learner makes the oracle look worse than it is: the true curve may lie lower.",
            INDEPENDENT_ROWS,
        ]
        return Table(columns, title, notes)


def oracle_curve(
    X: Any,
    y: ArrayLike,
    functional: FunctionalLike,
    thresholds: ArrayLike,
    *,
    method: Literal["online", "one-step"] = "online",
    learner: Learner | None = None,
    confidence: float = 0.95,
    folds: Folds = None,
    rng: Seed = None,
    executor: "Executor | None" = None,
) -> OracleCurve:
    """The lowest Murphy curve that any model on X can reach, from independent, unweighted rows.

    The learner estimates conditional means, whatever the functional: that of −V(η, y) at each
    threshold η. A weak learner makes the oracle look worse than it is.

    Args:
        X: The covariates, in a form that the learner takes.
        y: The outcomes.
        functional: A name such as "quantile:0.9", or a function V(z, y).
        thresholds: Where to estimate the curve.
        method: "online" or "one-step", as for `mean_relu`.
        learner: Estimates conditional means, by `fit` and `predict`. By default it suits the data.
        confidence: The level of the limits.
        folds: The number of batches (8) or folds (5). Folds may also be one label a row.
        rng: A seed for the shuffle of the rows.
        executor: A `concurrent.futures` executor that runs the fits.

    Returns:
        The curve's `.values` with pointwise limits. `.gap(z)` compares a model with it.

    >>> oracle_curve(["a", "b"] * 50, [0, 4] * 50, "median", [1, 3]).values
    array([0., 0.])
    """
    functional = as_functional(functional)
    require_method(method, ("online", "one-step"))
    confidence = as_number("confidence", confidence, 0, 1)
    etas = np.array(as_floats("thresholds", thresholds), ndmin=1)
    if etas.ndim != 1 or not len(etas):
        raise InputError(f"thresholds must be one or more numbers, but has shape {etas.shape}.")
    rows = check_rows(y, untouched={"X": X})
    check_functional(functional, rows)
    covariates = shuffled(rows, rng)
    order, splits = make_splits(method, covariates.order, folds, y)
    name, all_stages = _learn(
        functional, etas, rows.y, covariates, learner, order, splits, executor
    )

    values, errors, below, above, constant = np.empty((5, len(etas)))
    rules = []
    for place, (gains, stages) in enumerate(all_stages):
        held = hold_out(stages, _elementary_losses)
        losses = _elementary_losses(held.rule, held.outcome)
        values[place] = held.weighting.mean(losses)
        errors[place] = held.weighting.standard_error(losses)
        below[place] = held.weighting.estimates(losses).margins(confidence)[0, 0]
        above[place] = _margins(held.weighting, losses, held.outcome, confidence)[1]
        constant[place] = min(_elementary_losses(rule, gains).mean() for rule in (False, True))
        rules.append(_Rule(np.packbits(held.rule), held.weighting, held.regret))
    allowances = np.array([rule.regret for rule in rules])
    return OracleCurve(
        functional=functional,
        thresholds=etas,
        values=values,
        lower=np.maximum(values - below - allowances, 0),
        upper=values + above,
        standard_errors=errors,
        allowances=allowances,
        constant=constant,
        confidence=confidence,
        method=method,
        learner=name,
        # Labels are kept, for `gap` to pair the predictions with.
        y=copy.deepcopy(y) if library_of(y) in ("pandas", "xarray") else as_given(rows.y).copy(),
        held_out=order[np.concatenate([split.test for split in splits])],
        rules=tuple(rules),
    )


def _learn(
    functional: IdentificationFunction,
    thresholds: Array,
    y: Array,
    covariates: Covariates,
    learner: Learner | None,
    order: Indices,
    splits: list[Split],
    executor: "Executor | None",
) -> tuple[str, Iterator[tuple[Array, list[Stage]]]]:
    """The learner's name, and for one threshold after another, U and its stages."""
    bound, ordered = bind(functional, y), y[order]
    rows = [split.predicted for split in splits]

    def fit(regression: Regression, targets: Array) -> list[Array]:
        return list(run_tasks(partial(_predict, regression, targets), splits, executor))

    def staged(gains: Array, fits: list[Array]) -> tuple[Array, list[Stage]]:
        return gains, list(map(Stage, splits, fits, map(gains.take, rows)))

    if (slope := bound.linear_slope) is not None and not isinstance(slope, np.ndarray):
        # U = slope·(root − η), so one regression of the roots serves every threshold.
        roots = bound.roots
        shared = covariates.regression(learner, roots).in_order(order)
        fits, domain = fit(shared, roots[None, order]), domain_of(functional)
        factors = slope * ~domain.excludes(thresholds)
        return shared.name, (
            staged(_gains(functional, eta, ordered), [factor * (each[0] - eta) for each in fits])
            for eta, factor in zip(thresholds, factors, strict=True)
        )

    telling = max(thresholds, key=lambda eta: _balance(_gains(functional, eta, y)))
    regression = covariates.regression(learner, _gains(functional, telling, y)).in_order(order)

    def separately() -> Iterator[tuple[Array, list[Stage]]]:
        for part in chunks(len(thresholds), _MOST_ENTRIES // len(y)):
            targets = np.array([_gains(functional, eta, ordered) for eta in thresholds[part]])
            for gains, *fits in zip(targets, *fit(regression, targets), strict=True):
                yield staged(gains, fits)

    return regression.name, separately()


def _predict(regression: Regression, targets: Array, split: Split) -> Array:
    return regression.predict(targets, split.train, split.predicted)


def _balance(gains: Array) -> int:
    """Highest where U takes both signs equally often: the threshold to choose a learner on."""
    return int(min(np.count_nonzero(gains > 0), np.count_nonzero(gains < 0)))


def _gains(functional: IdentificationFunction, threshold: float, y: Array) -> Array:
    """U = −V(η, y), the gain from predicting η or more. Outside the domain nothing is at stake."""
    domain = domain_of(functional)
    if not domain.lower <= threshold <= domain.upper:
        return np.zeros(len(y))
    gains = -identify(functional, threshold, y)
    if np.isinf(gains).any():
        raise InputError(
            f"The functional {name_of(functional)} is infinite at the threshold {threshold:g}. "
            "Choose thresholds nearer to the outcomes."
        )
    return gains


def _elementary_losses(rule: Mask | bool, gains: Array) -> Array:
    return np.maximum(gains, 0) - rule * gains


def _margins(weighting: Weighting, scores: Array, gains: Array, confidence: float) -> Array:
    """How far the true mean score may lie below and above the sample's.

    In the tails few rows score at all, so the variance grows on each side as a count's does: by the
    size of the scores of that sign, or of the largest gain if the sample has none.
    """

    def one_row(part: Array) -> float:
        return float(part @ part / part.sum() if part.any() else np.abs(gains).max()) / len(scores)

    growth = np.array([[one_row(np.maximum(side * scores, 0))] for side in (-1, 1)])
    return attrs.evolve(weighting.estimates(scores), growth=growth).margins(confidence).ravel()
