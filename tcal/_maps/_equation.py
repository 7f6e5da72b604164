"""The estimating equation Σ w·V(link(t), y)·∂t/∂θ = 0, for a predictor t that is linear in θ."""

from functools import cached_property

import attrs
import numpy as np

from tcal._data import Rows
from tcal._engine import BoundLoss, BoundV, bind
from tcal._inference import slopes_of_mean
from tcal._maps._coverage import Step
from tcal._maps._derivatives import curvatures
from tcal._maps._link import Link
from tcal._numerics import lone_dot, typical
from tcal.core import Array, Indices, InputError, name_of

_SAMPLE = 1 << 14
_FARTHEST = 5.0
_ROWS_A_CELL, _MOST_CELLS = 50, 16


@attrs.frozen(eq=False, slots=False)
class Equation:
    """Rows with their `weights` in the equation. Its root minimises a convex, consistent loss."""

    bound: BoundV
    link: Link
    weights: Array

    @classmethod
    def of(cls, rows: Rows, loss: BoundLoss, link: Link, guess: Array) -> "Equation":
        """With weights for predictors near `guess`.

        Equal weights on V are efficient where the variance is as the link's slope, as for counts
        and binary outcomes. A density that falls faster than that, as the gamma deviance's does,
        says that large predictions are noisier, and the weights follow it. A flat one says nothing.
        """
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        if len(link.edges) == 1 and (spread := float(guess.std())):
            inwards, middle = link.edges[0][1], float(guess.mean())
            ends = link(middle + inwards * np.array([-spread, spread]))
            with np.errstate(all="ignore"):
                pulls = np.log(loss.loss.measure.density(ends) * link.slope(ends))
                power = float(pulls[1] - pulls[0]) / (2 * spread)
            if -np.inf < power < -1e-6:
                away = np.clip(inwards * (guess - middle), -_FARTHEST, _FARTHEST)
                weights = weights * np.exp(max(power, -1) * away)
        return cls(loss.bound.probed, link, weights)

    def take(self, rows: Indices | slice) -> "Equation":
        return Equation(self.bound.take(rows), self.link, self.weights[rows])

    @cached_property
    def step(self) -> Step | None:
        return Step.of(self.bound, self.link)

    @cached_property
    def has_outcomes_on_edge(self) -> bool:
        """As rows without an event have."""
        return (
            bool(self.link.edges) and not np.isfinite(self.link.predictor(self.bound.roots)).all()
        )

    def scores(self, predictor: Array) -> Array:
        """w·V."""
        return self.weights * self.bound.at(self.link(predictor))

    def derivatives(self, predictor: Array) -> tuple[Array, Array]:
        """w·V, and w times a stand-in for its slope that is safe for Newton's method."""
        values = self.bound.at(z := self.link(predictor))
        if not np.isfinite(values).all():
            raise InputError(
                f"The functional {name_of(self.bound.functional)} is infinite at the prediction "
                f"{z[~np.isfinite(values)][0]:g}. Rescale the outcomes."
            )
        curvature = curvatures(self.bound, self.link, z, values)
        return self.weights * values, self.weights * curvature

    @property
    def is_two_valued(self) -> bool:
        return self.step is not None or self._binary_jumps is not None

    def noise(self, scores: Array, curvature: Array) -> float:
        """The variance of the scores' sum, which is known where V takes only two values."""
        if self.step is not None:
            return -float(np.sum(self.weights**2 * self.step.below * self.step.above))
        if (jumps := self._binary_jumps) is not None:
            return lone_dot(curvature, jumps)
        return lone_dot(scores, scores)

    @cached_property
    def _binary_jumps(self) -> Array | None:
        """For a linear V and outcomes on the link's two edges, the difference that they make."""
        lower, upper, roots = self.link.range.lower, self.link.range.upper, self.bound.roots
        if (slope := self.bound.linear_slope) is None or len(self.link.edges) < 2:
            return None
        binary = np.all((roots == lower) | (roots == upper))
        return self.weights * slope * (upper - lower) if binary else None

    def expected(self, predictor: Array, curvature: Array) -> Array:
        """The stand-ins, scaled to the slope of w·E[V] on which the errors depend.

        The rows must be in the order of their predictions.
        """
        if self.bound.is_linear:
            return curvature
        some = slice(None, None, len(predictor) // _SAMPLE + 1)
        if (slopes := self.take(some)._slopes(predictor[some])) is None:
            return curvature
        total, given = lone_dot(self.weights[some], slopes), curvature[some].sum()
        return curvature * (total / given) if 0 < total < np.inf and given > 0 else curvature

    def _slopes(self, predictor: Array) -> Array | None:
        if (step := self.step) is None:
            z = self.link(predictor)
            return slopes_of_mean(self.bound, z, self.weights) * self.link.slope(z)
        residuals = step.knots - predictor
        if not (usual := typical(residuals)):
            return None
        # One window would be too wide for the quiet rows, and too narrow for the noisy ones.
        cells = np.array_split(residuals, np.clip(len(residuals) // _ROWS_A_CELL, 1, _MOST_CELLS))
        scales = np.concatenate([np.full(len(cell), typical(cell) or usual) for cell in cells])
        standard = bind(_exceeds, np.clip(residuals / scales, -1e6, 1e6))
        density = slopes_of_mean(standard, np.zeros(len(scales)), self.weights)
        return np.asarray(density * (step.above - step.below) / scales)


def _exceeds(z: Array, y: Array) -> Array:
    return np.where(y < z, 0.5, -0.5)
