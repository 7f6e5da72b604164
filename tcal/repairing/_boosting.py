"""Boosting from the mapped predictions, once a fold, until the held-out rows gain no more.

A quick first attempt finds the features that matter. Two more use only those, which spares them the
others' noise: one with the best cuts, for segments, and one with random cuts, for smooth errors.
The held-out rows choose the attempt and its length. Its folds' trees are then averaged, so every
row serves both to learn and to stop.
"""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from tcal._maps import Equation, damped
from tcal._numerics import lone_dot
from tcal.core import Array, Indices, Mask
from tcal.repairing._lightgbm import Binned, Style
from tcal.repairing._trees import Tree

_MOST_ROUNDS = 300
_PATIENCE = 8
_WORTHWHILE = 0.005
"""Boosting ends when so many rounds have added less than this share of the gain."""
_LOOK_AHEAD = 6
_LONGER = 1.3
"""An average of folds is less noisy than each, so it gains for longer."""
_LEAST_GAIN = 2
"""In units of log likelihood. One lucky event can give less."""
_SCOUT = Style(leaves=5, rate=0.5, levels=32)
_REFINED = [
    Style(leaves=4, rate=0.3, levels=16),
    Style(leaves=4, rate=0.4, levels=256, random_cuts=True),
]


@attrs.frozen(eq=False)
class Boosted:
    trees: list[Tree]
    by_fold: list[list[Tree]]
    """Trees that neither learnt from a fold's rows, nor were chosen or stopped by them."""


def boost(equation: Equation, binned: Binned, folds: Indices, starts: Sequence[Array]) -> Boosted:
    """`starts` holds the predictors of all rows by each fold's map."""

    def attempt(style: Style, among: Sequence[Mask | None], rival: float = 0.0) -> _Attempt:
        runs = [
            _Run(equation, binned.booster(style, k, among[k]), folds == k, start)
            for k, start in enumerate(starts)
        ]
        gains = _grow(runs, rival)
        trees = [binned.trees(run.booster, run.unit) for run in runs]
        return _Attempt(gains, trees, [binned.clear_features(run.booster) for run in runs])

    scout = attempt(_SCOUT, [None] * len(starts))
    scores, curvature = equation.derivatives(np.mean(starts, axis=0))
    if scout.best()[1] * curvature.sum() <= _LEAST_GAIN * equation.noise(scores, curvature):
        return Boosted([], [[] for _ in starts])
    among = [clear if clear.any() else None for clear in scout.clear]
    attempts = [scout]
    for style in _REFINED:
        attempts.append(attempt(style, among, max(each.best()[1] for each in attempts)))

    def chosen(without: int | None) -> tuple[_Attempt, int]:
        best = max(attempts, key=lambda each: each.best(without)[1])
        return best, best.best(without)[0]

    best, count = chosen(None)
    averaged = [
        attrs.evolve(tree, values=tree.values / len(starts))
        for trees in best.trees
        for tree in trees[: round(count * _LONGER)]
    ]
    own = enumerate(map(chosen, range(len(starts))))
    return Boosted(averaged, [each.trees[fold][:count] for fold, (each, count) in own])


@attrs.frozen(eq=False)
class _Attempt:
    gains: Array
    """After each number of rounds, from 0, what each fold's held-out rows have gained."""
    trees: list[list[Tree]]
    clear: list[Mask]

    def best(self, without: int | None = None) -> tuple[int, float]:
        """The best number of rounds and its gain, as all folds but one see it."""
        totals = self.gains.sum(axis=1) - (0 if without is None else self.gains[:, without])
        return int(totals.argmax()), float(totals.max())


def _grow(runs: Sequence["_Run"], rival: float) -> Array:
    """Until the gain has slowed to nothing, or to a pace that will not reach a `rival`'s."""
    gains, records = [np.zeros(len(runs))], [0.0]
    for _ in range(_MOST_ROUNDS):
        gains.append(gains[-1] + [run.advance() for run in runs])
        records.append(max(records[-1], gains[-1].sum()))
        if len(records) > _PATIENCE:
            before, now = records[-1 - _PATIENCE], records[-1]
            if now <= (1 + _WORTHWHILE) * before or now + _LOOK_AHEAD * (now - before) < rival:
                break
    return np.array(gains)


class _Run:
    """One fold's booster. It sees all rows, but the held-out ones have no gradient."""

    def __init__(self, equation: Equation, booster: Any, held: Mask, start: Array) -> None:
        self.equation, self.booster, self.start = equation, booster, start
        self.held, self.learnt = np.flatnonzero(held), ~held
        self.knots = None if equation.step is None else equation.step.knots[self.held]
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
        before, self.last = self.last, (predictor[self.held], scores[self.held])
        self.gain = self._fall(*before, *self.last)
        return scores * self.learnt / self.noise, curvature * self.learnt / self.curvature

    def _fall(self, old: Array, old_scores: Array, new: Array, new_scores: Array) -> float:
        """Of the convex loss whose slope the scores are. It is exact for a step."""
        switch = (old + new) / 2
        if self.knots is not None:
            switch = np.clip(self.knots, np.minimum(old, new), np.maximum(old, new))
        return lone_dot(old - switch, old_scores) + lone_dot(switch - new, new_scores)

    def _derivatives(self, predictor: Array) -> tuple[Array, Array]:
        scores, curvature = self.equation.derivatives(predictor)
        return scores, damped(curvature, self.equation.link, scores)
