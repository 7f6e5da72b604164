"""Effects of a binary treatment A, without unmeasured confounding.

With μₐ = E[Y | X, A = a] and e = P(A = 1 | X), the score

    U = μ₁ − μ₀ + A·(Y − μ₁)/e − (1 − A)·(Y − μ₀)/(1 − e)

has the conditional mean CATE(X) if either μ or e is right. Its mean is the AIPW estimate, and its
mean ReLU is E[ReLU(CATE)].
"""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import check_rows
from tcal._results import percent, run_tasks
from tcal.core import Array, Indices, InputError, Mask, Seed, as_number
from tcal.plotting import draw_overlap, draw_regression
from tcal.semiparametric._learner import Learner, Regression
from tcal.semiparametric._mean_relu import MeanRelu, check_options, estimate_from
from tcal.semiparametric._rule import Stage, Weighting
from tcal.semiparametric._splits import Folds, Method, Split, make_splits, shuffled
from tcal.semiparametric._summary import INDEPENDENT_ROWS, TREATMENT_ASSUMPTIONS, summary

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from matplotlib.axes import Axes

Propensity: TypeAlias = Learner | ArrayLike | None

_EXTREME = 0.025
_TOLERATED_SHARE = 0.02
_CLIP = 0.01
_UNCONFOUNDED = "It is causal only if X holds every confounder."


@attrs.frozen(eq=False, repr=False)
class Overlap:
    """Each row's `propensity` before clipping (NaN if it was not scored), and who was `treated`."""

    propensity: Array
    treated: Mask
    clipped: int

    @property
    def extreme_share(self) -> float:
        """The share of rows whose propensity is within 0.025 of zero or one."""
        known = self.propensity[~np.isnan(self.propensity)]
        return float(np.mean(np.minimum(known, 1 - known) < _EXTREME))

    @property
    def poor(self) -> bool:
        """Whether more than 2% of the rows have an extreme propensity."""
        return self.extreme_share > _TOLERATED_SHARE

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Histograms of the propensity in both arms."""
        return draw_overlap(ax, self.propensity, self.treated)

    def __repr__(self) -> str:
        facts = (
            f"{self.extreme_share:.1%} of the propensities are within {percent(_EXTREME)} of zero "
            f"or one, and {self.clipped} were clipped."
        )
        if self.poor:
            return f"Poor overlap: {facts} The estimate extrapolates, and its interval may miss."
        return f"Overlap: {facts}"


@attrs.frozen(eq=False, repr=False)
class AverageEffect:
    """The AIPW estimate. `influence` holds the centred scores, in the order of the rows."""

    estimate: float
    interval: tuple[float, float]
    standard_error: float
    confidence: float
    learner: str
    influence: Array
    overlap: Overlap
    assumptions = TREATMENT_ASSUMPTIONS

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The overlap on which the estimate rests."""
        return self.overlap.plot(ax)

    def __repr__(self) -> str:
        method = f"Method: cross-fitted AIPW. Learner: {self.learner}. {_UNCONFOUNDED}"
        return summary("Average effect", self, [method, repr(self.overlap), INDEPENDENT_ROWS])


@attrs.frozen(eq=False, repr=False)
class PositiveEffect(MeanRelu):
    """The mean ReLU of the conditional effect, whose estimates are in `regression`."""

    overlap: Overlap
    assumptions = TREATMENT_ASSUMPTIONS
    bounds_benefit: bool
    """Whether outcomes are 0 or 1, so that this bounds P(Y(1) = 1, Y(0) = 0) from below."""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """A histogram of the estimated conditional effects."""
        return draw_regression(ax, self.regression, "estimated conditional effect")

    def __repr__(self) -> str:
        meaning = "A lower bound on the probability of benefit. " * self.bounds_benefit
        notes = [meaning + _UNCONFOUNDED, repr(self.overlap), *self._notes()]
        return summary("Mean positive effect", self, notes)


def average_effect(
    X: Any,
    y: ArrayLike,
    treatment: ArrayLike,
    *,
    learner: Learner | None = None,
    propensity: Propensity = None,
    clip: float | None = None,
    confidence: float = 0.95,
    folds: Folds = None,
    rng: Seed = None,
    executor: "Executor | None" = None,
) -> AverageEffect:
    """The cross-fitted AIPW estimate of E[Y(1) − Y(0)], from independent, unweighted rows.

    Args:
        X: The covariates, in a form that the learner takes.
        y: The outcomes.
        treatment: Whether each row was treated.
        learner: Is fitted to y in each arm. By default it suits the data.
        propensity: A learner for the treatment, or its known probability: one number, or one a row.
        clip: Propensities are kept this far from zero and one. By default learned ones are kept
            0.01 away, or a fifth of the smaller arm's share if that is less.
        confidence: The level of the interval.
        folds: A count (5), or one label a row.
        rng: A seed for the shuffle of the rows.
        executor: A `concurrent.futures` executor that runs the fits.

    Returns:
        The `.estimate`, its `.interval`, and the `.overlap` of the two arms.

    >>> group, treated = ["a", "a", "b", "b"] * 50, [0, 1] * 100
    >>> y = [0, 3, 1, 0] * 50  # the treatment adds 3 in one group and takes 1 in the other
    >>> round(average_effect(group, y, treated, propensity=0.5).estimate, 9)
    1.0
    """
    confidence = as_number("confidence", confidence, 0, 1)
    study, splits = _prepare(X, y, treatment, learner, propensity, clip, rng, "one-step", folds)
    stages, overlap = _fit(study, splits, executor)
    scores = np.empty(len(study.y))
    for stage in stages:
        scores[study.order[stage.split.test]] = stage.outcome
    estimate, error = float(scores.mean()), float(scores.std() / len(scores) ** 0.5)
    interval = Weighting.equal(len(scores)).estimates(scores).interval(confidence)
    name = study.outcome.name
    return AverageEffect(estimate, interval, error, confidence, name, scores - estimate, overlap)


def positive_effect(
    X: Any,
    y: ArrayLike,
    treatment: ArrayLike,
    *,
    method: Method = "online",
    learner: Learner | None = None,
    propensity: Propensity = None,
    clip: float | None = None,
    confidence: float = 0.95,
    folds: Folds = None,
    bandwidth: float | None = None,
    rng: Seed = None,
    executor: "Executor | None" = None,
) -> PositiveEffect:
    """E[max(0, CATE(X))]: the gain from treating just those whom X shows to benefit on average.

    For outcomes 0 and 1 it is a lower bound on the probability of benefit. Rows are independent and
    unweighted.

    Args:
        X: The covariates, in a form that the learner takes.
        y: The outcomes.
        treatment: Whether each row was treated.
        method: As for `mean_relu`.
        learner: Is fitted to y in each arm. By default it suits the data.
        propensity: A learner for the treatment, or its known probability: one number, or one a row.
        clip: As for `average_effect`.
        confidence: The level of the interval.
        folds: The number of batches (8) or folds (5). Folds may also be one label a row.
        bandwidth: That of the method "smooth"; see `mean_relu`.
        rng: A seed for the shuffle of the rows.
        executor: A `concurrent.futures` executor that runs the fits.

    Returns:
        The `.estimate`, its `.interval`, and the `.overlap` of the two arms.

    >>> group, treated = ["a", "a", "b", "b"] * 50, [0, 1] * 100
    >>> y = [0, 3, 1, 0] * 50  # the treatment adds 3 in one group and takes 1 in the other
    >>> round(positive_effect(group, y, treated, method="one-step", propensity=0.5).estimate, 9)
    1.5
    """
    check_options(method, confidence, bandwidth)
    study, splits = _prepare(X, y, treatment, learner, propensity, clip, rng, method, folds)
    stages, overlap = _fit(study, splits, executor)
    result = estimate_from(stages, study.order, method, study.outcome.name, confidence, bandwidth)
    binary = bool(((study.y == 0) | (study.y == 1)).all())
    fields = attrs.asdict(result, recurse=False)
    return PositiveEffect(**fields, overlap=overlap, bounds_benefit=binary)


@attrs.frozen(eq=False)
class _Study:
    """The data, with the user's rows put in `order`."""

    order: Indices
    y: Array
    treated: Mask
    outcome: Regression
    propensity: Regression | Array
    clip: float


def _prepare(
    X: Any,
    y: ArrayLike,
    treatment: ArrayLike,
    learner: Learner | None,
    propensity: Propensity,
    clip: float | None,
    rng: Seed,
    method: Method,
    folds: Folds,
) -> tuple[_Study, list[Split]]:
    learned = propensity is None or hasattr(propensity, "fit")
    given = cast("ArrayLike", propensity)
    per_row = {} if learned or np.ndim(given) == 0 else {"propensity": given}
    rows = check_rows(y, {"treatment": treatment, **per_row}, untouched={"X": X})
    rows.require_one_outcome("an effect is a difference of their means")
    arm = rows["treatment"]
    _require_all("treatment must be 0 or 1", arm, (arm == 0) | (arm == 1))
    if clip is None:
        clip = min(_CLIP, arm.mean() / 5, (1 - arm.mean()) / 5) if learned else 0.0
    else:
        clip = as_number("clip", clip, 0, 0.5)
    covariates = shuffled(rows, rng)
    order, splits = make_splits(method, covariates.order, folds, y)
    treated = (arm == 1)[order]
    splits = _with_both_arms(splits, treated, method)

    chance: Regression | Array
    if learned:
        model = cast("Learner | None", propensity)
        chance = covariates.regression(model, arm, chance=True).in_order(order)
    elif per_row:
        known = rows["propensity"]
        _require_all("propensity must lie in (0, 1)", known, (known > 0) & (known < 1))
        chance = known[order]
    else:
        chance = np.full(len(rows), as_number("propensity", propensity, 0, 1))
    outcome = covariates.regression(learner, rows.y).in_order(order)
    return _Study(order, rows.y[order], treated, outcome, chance, clip), splits


def _fit(
    study: _Study, splits: list[Split], executor: "Executor | None"
) -> tuple[Sequence[Stage], Overlap]:
    stages, propensity = [], np.full(len(study.y), np.nan)
    for stage, chances in run_tasks(partial(_score, study), splits, executor):
        stages.append(stage)
        propensity[study.order[stage.split.test]] = stage.split.parts(chances)[0]
    clipped = np.count_nonzero(np.minimum(propensity, 1 - propensity) < study.clip)
    treated = np.empty_like(study.treated)
    treated[study.order] = study.treated
    return stages, Overlap(propensity, treated, int(clipped))


def _score(study: _Study, split: Split) -> tuple[Stage, Array]:
    train, rows = split.train, split.predicted
    control, treatment = (
        study.outcome.predict(study.y[None], train[study.treated[train] == arm], rows)[0]
        for arm in (False, True)
    )
    if isinstance(study.propensity, Regression):
        arms = study.treated[None].astype(float)
        chances = np.clip(study.propensity.predict(arms, train, rows)[0], 0, 1)
    else:
        chances = study.propensity[rows]
    y, treated = study.y[rows], study.treated[rows]
    residuals = np.where(treated, y - treatment, control - y)
    own_chance = np.clip(np.where(treated, chances, 1 - chances), study.clip, 1 - study.clip)
    effect = treatment - control
    return Stage(split, effect, effect + residuals / own_chance), chances


def _require_all(demand: str, values: Array, good: Mask) -> None:
    if not good.all():
        row = int(np.argmin(good))
        raise InputError(f"{demand}, but is {values[row]:g} in row {row}.")


def _with_both_arms(splits: list[Split], treated: Mask, method: Method) -> list[Split]:
    """The online method can wait until it has seen both arms; the others need every split."""
    usable = [split for split in splits if 0 < treated[split.train].sum() < len(split.train)]
    if len(usable) < (2 if method == "online" else len(splits)):
        raise InputError(
            "Every fit needs treated and untreated rows, but one would see a single arm. "
            f"Of all {len(treated)} rows, {treated.sum()} are treated."
        )
    return usable
