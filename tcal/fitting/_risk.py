"""The mean loss as a function of the coordinates θ, and the `Problem` that poses it."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import attrs
import numpy as np

from tcal.core._measure import Lebesgue, support_of, terms_of
from tcal.core._pieces import Pieces
from tcal.core._problem import Kinks, LinearStructure, Problem
from tcal.core._types import EPSILON, REAL_LINE, Array, Indices, PerRow
from tcal.fitting._predictor import LinearPredictor, Predictor, gram
from tcal.fitting._probes import jumps_of
from tcal.fitting._terms import Terms

_Result = TypeVar("_Result")


@attrs.frozen(eq=False)
class Risk:
    """`shares` are the weights, summing to one, or None if all are equal."""

    predictor: Predictor
    terms: Terms
    shares: Array | None
    _latest: dict[str, tuple[bytes, Any]] = attrs.field(factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.terms.loss.y)

    @property
    def convex(self) -> bool:
        return isinstance(self.predictor, LinearPredictor) and self.terms.convex

    def weighted(self, values: Array) -> Array:
        return values * (1 / len(self) if self.shares is None else self.shares)

    def predictors(self, theta: Array) -> Array:
        return self._cached("predictors", theta, lambda: self.predictor.at(theta))

    def predictions(self, theta: Array) -> Array:
        return self._cached(
            "predictions", theta, lambda: self.terms.predict(self.predictors(theta))
        )

    def rates(self, theta: Array) -> Array:
        return self._cached("rates", theta, lambda: self.predictor.rates(theta))

    def slopes(self, theta: Array) -> Array:
        """Each row's share of the derivative, in its predictor."""
        return self._cached(
            "slopes",
            theta,
            lambda: self._shared(self.terms.slopes(self.predictions(theta)), theta, 1),
        )

    def objective(self, theta: Array) -> float:
        theta = np.asarray(theta, dtype=float)

        def compute() -> float:
            if not self.terms.admits(predicted := self.predictions(theta)):
                return np.inf
            value = self.terms.loss.mean(predicted, self.shares)
            return np.inf if np.isnan(value) else value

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
        if not self.terms.admits(self.predictions(theta)):
            return np.full(len(theta), np.nan)
        with np.errstate(all="ignore"):
            return self.rates(theta) @ self.slopes(theta)

    def hessian(self, theta: Array) -> Array:
        theta = np.asarray(theta, dtype=float)
        if not self.terms.rounding and self.touches_wall(theta):
            return np.full((len(theta), len(theta)), np.nan)
        with np.errstate(all="ignore"):
            curvatures = self.terms.curvatures(self.predictors(theta), self.predictions(theta))
            own = gram(self.rates(theta), self._shared(curvatures, theta, 2))
            return own + self.bending(theta, self.slopes(theta))

    def touches_wall(self, theta: Array) -> bool:
        """Whether a prediction that the parameters can move is on the edge of the domain."""
        if (walls := self.terms.walls) == REAL_LINE:
            return False
        predicted, roots = self.predictions(theta), self.terms.loss.roots
        room, wanted = (np.minimum(v - walls.lower, walls.upper - v) for v in (predicted, roots))
        pressed = room <= 1e-7 * np.where(wanted > 0, wanted, self.terms.spread)
        return bool(self.rates(theta)[:, pressed].any())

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
            return gram(self.rates(theta), self._shared(secants, theta, 2))

    def scale(self, theta: Array) -> Array:
        def compute() -> Array:
            rates = self.rates(theta)[:, :: 1 if len(self) < 1 << 14 else len(self) >> 13]
            scale = self.terms.unit / np.sqrt((rates**2).mean(axis=1))
            fallback = np.maximum(np.abs(theta), 1)
            return np.where((scale > 0) & (scale < np.inf), scale, fallback)

        fixed = isinstance(self.predictor, LinearPredictor)
        return self._cached("scale", theta[:0] if fixed else theta, compute)

    def take(self, rows: Indices, shares: Array | None) -> "Risk":
        return Risk(self.predictor.take(rows), self.terms.take(rows), shares)

    def afresh(self, terms: Terms | None = None) -> "Risk":
        """The same risk, or that of other terms, with nothing remembered."""
        return Risk(self.predictor, terms or self.terms, self.shares)

    def _shared(self, derivatives: Array, theta: Array, order: int) -> Array:
        """Weighted derivatives and any barrier, which must hold light rows as firmly as heavy."""
        shared = self.weighted(derivatives)
        if self.terms.rounding and self.terms.walls != REAL_LINE:
            shared += self.terms.barrier(self.predictions(theta), order) / len(self)
        return shared

    def _cached(self, name: str, theta: Array, compute: Callable[[], _Result]) -> _Result:
        """Optimizers ask several things about one point, so keep the latest answer to each."""
        key, latest = theta.tobytes(), self._latest.get(name)
        if latest is None or latest[0] != key:
            with np.errstate(all="ignore"):
                latest = self._latest[name] = key, compute()
        return cast("_Result", latest[1])


def pose(risk: Risk, start: Array, tolerance: float, rng: "np.random.Generator") -> Problem:
    terms = risk.terms
    continuous = not terms.measure.atoms
    smooth = continuous and bool(terms.rounding or not (terms.shape.jumps or terms.density_jumps))

    def variant(other: Risk) -> Problem:
        return pose(other, start, tolerance, rng)

    def smoothed(rounding: float) -> Problem:
        return variant(risk.afresh(attrs.evolve(terms, rounding=rounding)))

    def sampled(count: int) -> Problem | None:
        if len(risk) < 3 * count:
            return None
        rows = np.sort(rng.choice(len(risk), count, p=risk.shares))
        return variant(risk.take(rows, None))

    def relaxed() -> Problem:
        return variant(risk.afresh(terms.under(Lebesgue())))

    return Problem(
        objective=risk.objective,
        start=start.copy(),
        bounds=(risk.predictor.bounds[0].copy(), risk.predictor.bounds[1].copy()),
        tolerance=tolerance,
        rng=rng,
        gradient=risk.gradient if continuous else None,
        hessian=risk.hessian if smooth else None,
        metric=risk.metric if continuous else None,
        scale=risk.scale,
        negligible=max(terms.rounding, 1e-15) * terms.loss_unit,
        convex=risk.convex,
        plateaus=terms.plateaus,
        linear=None if terms.rounding else _linear_structure(risk),
        smoothed=smoothed if continuous else None,
        sampled=sampled,
        relaxed=relaxed if terms.plateaus else None,
    )


def _linear_structure(risk: Risk) -> LinearStructure | None:
    if not isinstance(risk.predictor, LinearPredictor):
        return None
    terms, bound, design = risk.terms, risk.terms.loss.bound, risk.predictor.columns.T
    if all(support_of(term) is None for _, term in terms_of(terms.measure)):
        atoms = terms.measure.atoms
        rises = np.array([mass * risk.weighted(bound.at(eta)) for eta, mass in atoms])
        thresholds = np.array([predictor_at(terms, eta) for eta, _ in atoms])
        return LinearStructure(design, steps=(thresholds, rises))
    straight = terms.link is None and terms.walls == REAL_LINE
    if straight and terms.constant_rate and isinstance(bound, Pieces) and bound.is_step:
        shares = risk.weighted(np.full(len(risk), terms.constant_rate))
        knots = np.array([np.broadcast_to(knot, len(risk)) for knot in bound.knots])
        jumps = np.array([shares * jump for jump in jumps_of(bound)])
        if len(knots) and np.isfinite(knots).all():
            return LinearStructure(design, kinks=Kinks(shares * bound.values[0], knots, jumps))
    return LinearStructure(design)


def predictor_at(terms: Terms, prediction: float) -> float:
    """The least predictor whose prediction reaches this one."""
    if terms.link is None:
        return prediction
    low, high = -1024.0, 1024.0
    with np.errstate(over="ignore"):
        for _ in range(64):
            middle = (low + high) / 2
            reached = terms.link(np.array([middle]))[0] >= prediction
            low, high = (low, middle) if reached else (middle, high)
    return high
