"""The value of a learned rule.

E[ReLU(E[U | X])] is the highest value E[d(X)·U] of any rule d with values 0 and 1. It is estimated
by the mean score d(X)·U of the rule d = 1{Ê[U | X] > 0} on rows that the rule did not learn from.

The online form (Luedtke and van der Laan, 2016) learns from earlier rows only, and weights each
batch by the inverse of a standard deviation estimated from them. The weighted errors are then a
martingale of steady variance, which is asymptotically normal even if the rule never settles.
"""

from collections.abc import Callable, Sequence

import attrs
import numpy as np

from tcal._data import check_rows
from tcal._inference import Estimates, means_of
from tcal.core import Array, Indices, Mask
from tcal.semiparametric._splits import Split


@attrs.frozen(eq=False)
class Stage:
    """Ê[U | X] and U at the rows `split.predicted`."""

    split: Split
    regression: Array
    outcome: Array


@attrs.frozen(eq=False)
class Weighting:
    """For each batch: its size, the weight of each of its rows, and their least variance."""

    sizes: Indices
    weights: Array
    least_variances: Array

    @classmethod
    def equal(cls, rows: int) -> "Weighting":
        return cls(np.array([rows]), np.array([1 / rows]), np.zeros(1))

    def per_row(self) -> Array:
        return np.repeat(self.weights, self.sizes)

    def mean(self, scores: Array) -> float:
        return float(self._sums(scores) @ self.weights)

    def standard_error(self, scores: Array) -> float:
        squares = self._sums((scores - self.mean(scores)) ** 2)
        return float(
            np.sqrt(np.maximum(squares, self.sizes * self.least_variances) @ self.weights**2)
        )

    def estimates(self, scores: Array) -> Estimates:
        """The mean with its interval. Undecided rows may raise the error above the sample's."""
        found = means_of(check_rows(scores, weights=self.per_row()), scores)
        return attrs.evolve(found, errors=np.maximum(found.errors, self.standard_error(scores)))

    def _sums(self, values: Array) -> Array:
        return np.add.reduceat(values, np.cumsum(self.sizes) - self.sizes)


@attrs.frozen(eq=False)
class HeldOut:
    """The scored rows, batch after batch. `regret` is the value that learning the rule cost."""

    places: Indices
    regression: Array
    outcome: Array
    weighting: Weighting
    regret: float

    @property
    def rule(self) -> Mask:
        return self.regression > 0


def value_scores(rule: Mask, outcome: Array) -> Array:
    return rule * outcome


def hold_out(
    stages: Sequence[Stage], score: Callable[[Mask, Array], Array] = value_scores
) -> HeldOut:
    """Gather the stages' test rows, and weight them for the given score of a rule."""
    places = np.concatenate([stage.split.test for stage in stages])
    regression = np.concatenate([stage.split.parts(stage.regression)[0] for stage in stages])
    outcome = np.concatenate([stage.split.parts(stage.outcome)[0] for stage in stages])
    if not len(stages[0].split.past):
        return HeldOut(places, regression, outcome, Weighting.equal(len(places)), 0.0)
    sizes = np.array([len(stage.split.test) for stage in stages])
    # Without a floor, a batch whose rule is still zero everywhere would outweigh all others.
    floor = outcome.std() / 3 or 1.0
    weights = floor / np.maximum([_past_deviation(stage, score) for stage in stages], floor)
    least = np.array([_undecided_variance(stage) for stage in stages])
    weighting = Weighting(sizes, weights / (weights @ sizes), least)
    return HeldOut(places, regression, outcome, weighting, _regret(stages, weighting))


def resolution(residuals: Array, rows: int) -> float:
    """How near zero a conditional mean can be before so many rows stop showing its sign."""
    return float(np.sqrt(residuals @ residuals / len(residuals)) * rows ** (-1 / 3))


def _past_deviation(stage: Stage, score: Callable[[Mask, Array], Array]) -> float:
    regression, outcome = (stage.split.parts(a)[1] for a in (stage.regression, stage.outcome))
    return float(score(regression > 0, outcome).std())


def _undecided_variance(stage: Stage) -> float:
    """The score's variance if a coin set the rule wherever the fit is barely negative.

    A rule that is zero everywhere has scores without variance, but is no less uncertain for that.
    """
    regression, outcome = (stage.split.parts(a)[0] for a in (stage.regression, stage.outcome))
    margin = resolution(outcome - regression, len(stage.split.train))
    undecided = outcome * ((regression <= 0) & (regression > -margin))
    return float(undecided @ undecided) / (2 * len(outcome))


def _regret(stages: Sequence[Stage], weighting: Weighting) -> float:
    """Estimate how far the rules fall short, from how much they still change.

    A rule learned from m rows loses about c/m, so against the last one, learned from M rows and
    taken as true, it loses about c·(1/m − 1/M). That gives c. A bias shared by all fits is unseen.
    """
    fits = np.array([stage.split.parts(stage.regression)[2] for stage in stages])
    losses = ((fits > 0) != (fits[-1] > 0)) @ np.abs(fits[-1]) / fits.shape[1]
    inverse = 1 / np.array([len(stage.split.train) for stage in stages])
    shares = weighting.weights * weighting.sizes
    return float((shares @ losses) / (shares @ (inverse - inverse[-1])) * (shares @ inverse))
