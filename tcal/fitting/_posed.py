"""A risk as the `Problem` that an optimizer receives."""

from collections.abc import Callable
from functools import cached_property

import attrs
import numpy as np

from tcal.core import (
    Array,
    Design,
    Kinks,
    Lebesgue,
    LinearStructure,
    PenaltyWeights,
    Problem,
    support_of,
    terms_of,
)
from tcal.fitting._predictor import LinearPredictor
from tcal.fitting._risk import Risk


def pose(risk: Risk, start: Array, tolerance: float, rng: "np.random.Generator") -> Problem:
    lower, upper = risk.predictor.bounds
    return _Posed(
        objective=risk.objective,
        start=start.copy(),
        bounds=(lower.copy(), upper.copy()),
        tolerance=tolerance,
        rng=rng,
        risk=risk,
    )


@attrs.frozen(eq=False, kw_only=True, slots=False)
class _Posed(Problem):
    """It has a member for every capability, which is None where this risk lacks it."""

    _risk: Risk

    @cached_property
    def gradient(self) -> Callable[[Array], Array] | None:
        return self._risk.gradient if self._continuous else None

    @cached_property
    def hessian(self) -> Callable[[Array], Array] | None:
        terms = self._risk.terms
        smooth = self._continuous and (terms.rounding or not (terms.jumps or terms.density_jumps))
        return self._risk.hessian if smooth else None

    @property
    def metric(self) -> Callable[[Array], Array] | None:
        return self._risk.metric if self._continuous else None

    def scale(self, params: Array, /) -> Array:
        return self._risk.scale(params)

    @cached_property
    def negligible(self) -> float:
        return max(self._risk.terms.rounding, 1e-15) * self._risk.terms.loss_unit

    @cached_property
    def convex(self) -> bool:
        return self._risk.convex

    @cached_property
    def plateaus(self) -> bool:
        return self._risk.terms.plateaus

    @cached_property
    def linear(self) -> LinearStructure | None:
        return None if self._risk.terms.rounding else _linear_structure(self._risk)

    @property
    def penalty(self) -> PenaltyWeights | None:
        return self._risk.penalty

    @property
    def smoothed(self) -> Callable[[float], Problem] | None:
        return self._smoothed if self._continuous else None

    def sampled(self, rows: int, /) -> Problem | None:
        risk = self._risk
        # A sample would miss the rare levels of a factor.
        sparse = isinstance(risk.predictor, LinearPredictor) and risk.predictor.design.is_sparse
        if len(risk) < 3 * rows or risk.curvature or sparse:
            return None
        chosen = np.sort(self.rng.choice(len(risk), rows, p=risk.shares))
        return self._of(risk.take(chosen, None))

    @property
    def relaxed(self) -> Callable[[], Problem] | None:
        return self._relaxed if self.plateaus else None

    @property
    def _continuous(self) -> bool:
        return not self._risk.terms.measure.atoms

    def _smoothed(self, rounding: float) -> Problem:
        return self._of(self._risk.afresh(attrs.evolve(self._risk.terms, rounding=rounding)))

    def _relaxed(self) -> Problem:
        return self._of(self._risk.afresh(self._risk.terms.under(Lebesgue())))

    def _of(self, risk: Risk) -> Problem:
        return pose(risk, self.start, self.tolerance, self.rng)


def _linear_structure(risk: Risk) -> LinearStructure | None:
    if not isinstance(risk.predictor, LinearPredictor):
        return None
    terms, bound, penalty = risk.terms, risk.terms.loss.bound, risk.penalty
    design, offset = risk.predictor.design, risk.predictor.offset
    if penalty is None and all(support_of(term) is None for _, term in terms_of(terms.measure)):
        atoms = terms.measure.atoms
        rises = np.array([mass * risk.weighted(bound.at(eta)) for eta, mass in atoms])
        thresholds = np.array([terms.predictor_at(eta) for eta, _ in atoms])
        if offset is not None:
            thresholds = thresholds[:, None] - offset
        return LinearStructure(design, steps=(thresholds, rises))
    straight = terms.link is None and not terms.walled
    if straight and terms.constant_rate and (pieces := bound.pieces) is not None and bound.is_step:
        entries = pieces.values[0], *pieces.jumps(), *bound.knots
        buffer = np.array([np.broadcast_to(entry, len(risk)) for entry in entries], dtype=float)
        slopes, knots = np.split(buffer, [1 + len(bound.knots)])
        if len(knots) and np.isfinite(knots).all():
            slopes *= terms.constant_rate * (1 / len(risk) if risk.shares is None else risk.shares)
            kinks = Kinks(slopes[0], knots if offset is None else knots - offset, slopes[1:])
            if penalty is not None:
                design, kinks = _with_lasso(design, kinks, penalty.l1, terms.unit)
            if penalty is not None and penalty.l2.any():
                return LinearStructure(design, kinks_beside_ridge=kinks)
            return LinearStructure(design, kinks)
    return LinearStructure(design)


def _with_lasso(design: Design, kinks: Kinks, l1: Array, unit: float) -> tuple[Design, Kinks]:
    """l1·|θ| is the loss of one more row, which has its kink at zero."""
    held = np.flatnonzero(l1)
    slopes, count = l1[held] / unit, len(kinks.knots)
    longer = Kinks(
        np.append(kinks.tilt, -slopes),
        np.hstack([kinks.knots, np.zeros((count, len(held)))]),
        np.hstack([kinks.jumps, np.tile(2 * slopes / count, (count, 1))]),
    )
    return design.with_axes(held, np.full(len(held), unit)), longer
