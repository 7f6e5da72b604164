"""The mean loss, with any penalty, as a function of the coordinates θ."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar, cast

import attrs
import numpy as np

from tcal._numerics import DenseDesign
from tcal.core import (
    EPSILON,
    Array,
    Design,
    HasPredictor,
    Indices,
    PenaltyWeights,
    PerRow,
    has,
)
from tcal.fitting._predictor import LinearPredictor, Predictor
from tcal.fitting._terms import Terms

_Result = TypeVar("_Result")
_SATURATED = 10


@attrs.frozen(eq=False, slots=False)
class Risk:
    """`shares` are the weights, summing to one, or None if all are equal."""

    predictor: Predictor
    terms: Terms
    shares: Array | None
    penalty: PenaltyWeights | None = None
    _latest: dict[str, tuple[bytes, Any]] = attrs.field(factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.terms.loss.y)

    @cached_property
    def convex(self) -> bool:
        return isinstance(self.predictor, LinearPredictor) and self.terms.convex

    @property
    def provably_convex(self) -> bool:
        """Whether convexity follows from V's increase, and was not merely found on a grid."""
        return self.convex and self.terms.constant_rate is not None

    @cached_property
    def curvature(self) -> float | None:
        """The second derivative of every row's loss, if it is one constant as in least squares."""
        terms, slope = self.terms, self.terms.loss.bound.linear_slope
        if terms.link or terms.walled or slope is None or not terms.constant_rate:
            return None
        shared = self.convex and not isinstance(slope, np.ndarray)
        return terms.constant_rate * float(slope) if shared else None

    def weighted(self, values: Array) -> Array:
        return values * (1 / len(self) if self.shares is None else self.shares)

    def predictors(self, theta: Array) -> Array:
        return self._cached("predictors", theta, lambda: self.predictor.at(theta))

    def predictions(self, theta: Array) -> Array:
        return self._cached(
            "predictions", theta, lambda: self.terms.predict(self.predictors(theta))
        )

    def design(self, theta: Array) -> Design:
        """∂t/∂θ."""
        if isinstance(self.predictor, LinearPredictor):
            return self.predictor.design
        return self._cached("design", theta, lambda: DenseDesign(self.predictor.rates(theta)))

    def rates(self, theta: Array) -> Array:
        """The same as an array with one row a coordinate, which makes dummies dense."""
        return self.design(theta).dense().T

    def slopes(self, theta: Array) -> Array:
        """Each row's share of the derivative, in its predictor."""
        with np.errstate(all="ignore"):
            return self._shared(self.terms.slopes(self.predictions(theta)), theta, 1)

    def objective(self, theta: Array) -> float:
        theta = np.asarray(theta, dtype=float)

        def compute() -> float:
            if not self.terms.admits(predicted := self.predictions(theta)):
                return np.inf
            value = self.terms.loss.mean(predicted, self.shares) + self._rounded_off(theta)
            value += 0 if self.penalty is None else self.penalty(theta)
            return np.inf if math.isnan(value) else value

        return self._cached("objective", theta, compute)

    def noise(self, theta: Array) -> float:
        """How far rounding may move the objective."""
        with np.errstate(all="ignore"):
            t = self.predictors(theta)
            errors = 8 * EPSILON * (np.abs(t) + self.terms.unit)
            slopes = sum(
                np.abs(self.terms.slopes(self.terms.predict(t + e))) for e in (-errors, errors)
            )
            moved = float(np.nan_to_num(self.weighted(slopes * errors), posinf=0).sum())
        return moved + 1e-13 * self.objective(theta)

    def gradient(self, theta: Array) -> Array:
        theta = np.asarray(theta, dtype=float)

        def compute() -> Array:
            if not self.terms.admits(predicted := self.predictions(theta)):
                return np.full(len(theta), np.nan)
            own = self.design(theta).sums(self._shared(self.terms.slopes(predicted), theta, 1))
            return own if self.penalty is None else own + self.penalty.gradient(theta)

        return self._cached("gradient", theta, compute).copy()

    def hessian(self, theta: Array) -> Array:
        theta = np.asarray(theta, dtype=float)
        if not self.terms.rounding and self.touches_wall(theta):
            return np.full((len(theta), len(theta)), np.nan)
        with np.errstate(all="ignore"):
            if self.shares is None and (curvature := self.curvature):
                return self._with_ridge(self.design(theta).gram() * (curvature / len(self)))
            curvatures = self.terms.curvatures(self.predictors(theta), self.predictions(theta))
            own = self._with_ridge(self.design(theta).gram(self._shared(curvatures, theta, 2)))
            if isinstance(self.predictor, LinearPredictor):
                return own
            return own + self.bending(theta, self.slopes(theta))

    def touches_wall(self, theta: Array) -> bool:
        """Whether a prediction that the parameters can move is on the edge of the domain."""
        if not self.terms.walled:
            return False
        walls, predicted, roots = self.terms.walls, self.predictions(theta), self.terms.loss.roots
        room, wanted = (np.minimum(v - walls.lower, walls.upper - v) for v in (predicted, roots))
        pressed = room <= 1e-7 * np.where(wanted > 0, wanted, self.terms.spread)
        return bool(
            pressed.any() and self.design(theta).take(np.flatnonzero(pressed)).squares(1).any()
        )

    def bending(self, theta: Array, slopes: Array) -> PerRow:
        """The part of the Hessian that the model's own curvature adds."""
        if isinstance(self.predictor, LinearPredictor):
            return 0.0
        columns = []
        lower, upper = self.predictor.bounds
        # The inner derivative has lost digits, so the outer one takes a longer step.
        steps = 1e-4 * np.minimum(self.scale(theta), np.where(theta == 0, np.inf, 100 * abs(theta)))
        for step in np.diag(np.maximum(steps, 1e-12 * np.abs(theta))):
            ends = [np.clip(theta + side * step, lower, upper) for side in (-1, 1)]
            below, above = (self.predictor.rates(end) @ slopes for end in ends)
            columns.append((above - below) / ((ends[1] - ends[0]).sum() or 1.0))
        bending: Array = np.array(columns)
        return (bending + bending.T) / 2

    def metric(self, theta: Array) -> Array:
        with np.errstate(all="ignore"):
            secants = self.terms.secants(self.predictions(theta))
            return self._with_ridge(self.design(theta).gram(self._shared(secants, theta, 2)))

    def scale(self, theta: Array) -> Array:
        if self.predictor.scale is not None:
            return self.predictor.scale

        def compute() -> Array:
            design = self.design(theta)
            if len(self) >= 1 << 14 and not design.is_sparse:
                design = design.take(slice(None, None, len(self) >> 13))
            scale = self.terms.unit * np.sqrt(design.shape[0] / design.squares(0))
            fallback = np.maximum(np.abs(theta), 1)
            return np.where((scale > 0) & (scale < np.inf), scale, fallback)

        fixed = isinstance(self.predictor, LinearPredictor)
        return self._cached("scale", theta[:0] if fixed else theta, compute)

    def take(self, rows: Indices, shares: Array | None) -> "Risk":
        return Risk(self.predictor.take(rows), self.terms.take(rows), shares, self.penalty)

    def afresh(self, terms: Terms | None = None) -> "Risk":
        """The same risk, or that of other terms, with nothing remembered."""
        return Risk(self.predictor, terms or self.terms, self.shares, self.penalty)

    def _with_ridge(self, matrix: Array) -> Array:
        if self.penalty is not None:
            matrix[np.diag_indices(len(matrix))] += 2 * self.penalty.l2
        return matrix

    def _rounded_off(self, theta: Array) -> float:
        """The loss that predictions hide where floats cannot follow the link, as next to 1.

        Under a canonical link, the loss of a row that is far from its root rises on in a line.
        """
        link, t = self.terms.link, self.predictors(theta)
        if (
            not (self.terms.constant_rate and has(link, HasPredictor))
            or max(t.max(), -t.min()) < _SATURATED
        ):
            return 0.0
        predicted = self.predictions(theta)
        lost = t - link.predictor(predicted)
        rows = np.flatnonzero(np.abs(lost) > 1e-12)
        rows = rows[~np.isin(self.terms.loss.roots[rows], np.round(predicted[rows]))]
        rises = self.terms.loss.bound.take(rows).at(predicted[rows]) * lost[rows]
        return self.terms.constant_rate * float(rises @ self.weighted(np.ones(len(t)))[rows])

    def _shared(self, derivatives: Array, theta: Array, order: int) -> Array:
        """Weight fresh derivatives in place. A barrier must hold light rows as firmly as heavy."""
        derivatives *= 1 / len(self) if self.shares is None else self.shares
        if self.terms.rounding and self.terms.walled:
            derivatives += self.terms.barrier(self.predictions(theta), order) / len(self)
        return derivatives

    def _cached(self, name: str, theta: Array, compute: Callable[[], _Result]) -> _Result:
        """Optimizers ask several things about one point, so keep the latest answer to each."""
        key, latest = theta.tobytes(), self._latest.get(name)
        if latest is None or latest[0] != key:
            with np.errstate(all="ignore"):
                latest = self._latest[name] = key, compute()
        return cast("_Result", latest[1])
