"""The scale on which predictions are changed, so that they stay strictly inside their range."""

import attrs
import numpy as np

from tcal._data import Outcomes, Rows, has_columns
from tcal._engine import BoundLoss
from tcal.core import REAL_LINE, Array, Interval

_FARTHEST = 340.0
"""Predictions stay within e^±340 of an edge, so that their squares and ratios are finite."""


@attrs.frozen
class Link:
    """t = log(z − lower) − log(upper − z), less the term of an infinite end; or else t = z."""

    range: Interval = REAL_LINE
    limits: Interval = attrs.Factory(lambda self: self.range, takes_self=True)
    """Predictions are `kept` strictly within these, which may be narrower than the range."""

    @property
    def edges(self) -> list[tuple[float, int]]:
        """Each finite end, with the sign of the way inwards."""
        ends = (self.range.lower, 1), (self.range.upper, -1)
        return [end for end in ends if np.isfinite(end[0])]

    def __call__(self, predictor: Array, /) -> Array:
        """The prediction for each t."""
        if not (edges := self.edges):
            return predictor
        (edge, inwards), lower, upper = edges[0], self.range.lower, self.range.upper
        held = np.clip(predictor if inwards > 0 else -predictor, -_FARTHEST, _FARTHEST)
        distance = np.exp(held) if len(edges) == 1 else (upper - lower) / (1 + np.exp(-held))
        inside = np.nextafter([lower, upper], [upper, lower])
        return np.asarray(np.clip(edge + inwards * distance, *inside))

    def kept(self, prediction: Array, /) -> Array:
        lower, upper = self.limits.lower, self.limits.upper
        return np.asarray(np.clip(prediction, *np.nextafter([lower, upper], [upper, lower])))

    def slope(self, prediction: Array, /) -> Array:
        """∂z/∂t."""
        distances = [inwards * (prediction - edge) for edge, inwards in self.edges]
        if len(distances) == 2:
            return distances[0] * distances[1] / (self.range.upper - self.range.lower)
        return distances[0] if distances else np.ones(np.shape(prediction))

    def predictor(self, prediction: Array, /, margins: tuple[float, float] = (0.0, 0.0)) -> Array:
        """t, which is infinite on and beyond an edge, unless that edge has a margin.

        A distance d below the margin ε counts as ε²/(2ε − d), which is smooth, rises with d and is
        positive for every d.
        """
        if not self.edges:
            return prediction
        predictor = np.zeros(np.shape(prediction))
        for edge, inwards in self.edges:
            distance, margin = inwards * (prediction - edge), margins[inwards < 0]
            with np.errstate(all="ignore"):
                softened = margin / (2 - distance / margin) if margin else 0.0
                distance = np.where(distance < margin, np.maximum(softened, 0), distance)
                predictor += inwards * np.log(np.maximum(distance, 5e-324 * bool(margin)))
        return predictor


def link_for(rows: Rows, bound: BoundLoss) -> Link:
    """Onto the predictions that both the loss and the outcomes allow."""
    roots = bound.roots
    if roots is rows.y or (not has_columns(rows.y) and np.allclose(roots, rows.y, 1e-9, 1e-300)):
        allowed = (rows.declared_outcomes or Outcomes.signed(rows.y)).range
    else:
        # As for an exceedance, predictions have other units than y. A search leaves rounding.
        whole = np.rint(roots := roots[np.isfinite(roots)])
        roots = np.where(np.isclose(roots, whole, 1e-12, 1e-300), whole, roots)
        unsigned = (declared := rows.declared_outcomes) is not None and declared.range.lower < 0
        infer = Outcomes.inferred if unsigned else Outcomes.signed
        allowed = infer(roots).range if len(roots) else REAL_LINE
    domain = bound.loss.domain
    lower, upper = max(domain.lower, allowed.lower), min(domain.upper, allowed.upper)
    link = Link(Interval(lower, upper) if lower < upper else domain)
    if not (link.edges and bound.bound.jumps and bound.bound.domain == REAL_LINE):
        return link
    # A quantile of outcomes with many zeros is itself zero in places, which no logarithm reaches.
    ends = [link.range.lower, link.range.upper]
    for edge, inwards in link.edges:
        if (distances := inwards * (bound.roots - edge)).min() <= 0:
            counted = rows.weighted(np.where((distances > 0) & (distances < np.inf), 1.0, 0.0))
            usual = counted @ np.log(np.where(counted > 0, distances, 1)) / (counted.sum() or 1)
            ends[inwards < 0] -= inwards * rough(float(np.exp(usual)))
    return Link(Interval(*ends), link.range)


def rough(size: float) -> float:
    """The nearest power of two: a scale that is no row's value."""
    return float(2.0 ** np.rint(np.log2(size))) if size else 0.0
