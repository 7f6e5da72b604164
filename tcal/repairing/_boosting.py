"""Boosting from the mapped predictions, once a fold, until the held-out rows gain no more.

The folds grow in step and stop together. Their trees are then averaged, which takes the noise of
each down, and uses every row both to learn and to stop.
"""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from tcal._maps import Equation, damped
from tcal.core import Array, Indices, Mask
from tcal.repairing._lightgbm import Binned
from tcal.repairing._trees import Tree

_MOST_ROUNDS = 400
_PATIENCE = 8
_LONGER = 1.2
"""An average of folds is less noisy than each, so it gains for longer."""


@attrs.frozen(eq=False)
class Boosted:
    trees: list[Tree]
    by_fold: list[list[Tree]]
    """Trees that neither learnt from a fold's rows, nor were stopped by them."""


def boost(equation: Equation, binned: Binned, folds: Indices, starts: Sequence[Array]) -> Boosted:
    """`starts` holds the predictors of all rows by each fold's map."""
    runs = [_Run(equation, binned.booster(), folds == k, start) for k, start in enumerate(starts)]
    gains = [np.zeros(len(runs))]
    for count in range(1, _MOST_ROUNDS + 1):
        gains.append(np.array([run.advance() for run in runs]))
        best = _best(np.sum(gains, axis=1))
        if count >= max(best + _PATIENCE, best * _LONGER):
            break
    table = np.array(gains)
    own = [_best(table.sum(axis=1) - column) for column in table.T]
    kept = round(best * _LONGER)
    grown = [binned.trees(run.booster, max(kept, *own), run.unit) for run in runs]
    averaged = [
        attrs.evolve(tree, values=tree.values / len(runs))
        for trees in grown
        for tree in trees[:kept]
    ]
    return Boosted(averaged, [trees[:count] for trees, count in zip(grown, own, strict=True)])


def _best(gains: Array) -> int:
    return int(np.argmax(np.cumsum(gains)))


class _Run:
    """One fold's booster. It sees all rows, but the held-out ones have no gradient."""

    def __init__(self, equation: Equation, booster: Any, held: Mask, start: Array) -> None:
        self.equation, self.booster, self.start = equation, booster, start
        self.held, self.learnt = np.flatnonzero(held), ~held
        scores, curvature = self._derivatives(start)
        # In these units a row's noise and curvature are about 1, whatever those of y.
        self.noise = float(np.sqrt(np.mean(scores[self.learnt] ** 2))) or 1.0
        self.curvature = float(curvature[self.learnt].mean()) or 1.0
        self.unit = self.noise / self.curvature
        self.last = start[self.held], scores[self.held]
        self.gain = 0.0
        self.booster.update(fobj=self._objective)

    def advance(self) -> float:
        """Grow a tree, and give what the held-out rows gained by the one before."""
        self.booster.update(fobj=self._objective)
        return self.gain

    def _objective(self, raw: Array, _: object) -> tuple[Array, Array]:
        predictor = self.start + self.unit * raw
        scores, curvature = self._derivatives(predictor)
        # The fall of the convex loss whose slope the scores are, by the trapezoid rule.
        before, self.last = self.last, (predictor[self.held], scores[self.held])
        self.gain = float((before[0] - self.last[0]) @ (before[1] + self.last[1])) / 2
        return scores * self.learnt / self.noise, curvature * self.learnt / self.curvature

    def _derivatives(self, predictor: Array) -> tuple[Array, Array]:
        scores, curvature = self.equation.derivatives(predictor)
        return scores, damped(curvature, self.equation.link, scores)
