"""The gradients of all losses with a bounded trade-off, at one parameter after another.

The loss with the tilt t has the gradient Σ t_k·g_k, with g_k the sum of w·h·V·∇m under knot k's hat
function. Every tilt mixes the corners of the box [1, Γ]^K, so a direction that lowers the corners'
losses lowers all, and the bound that holds for windows holds for the corners. The knots are
estimates, so their errors join those of the sums.
"""

from functools import cached_property

import attrs
import numpy as np

from tcal._engine import Loss, bind_loss
from tcal._inference import dependence_of
from tcal._numerics import as_generator, ratio
from tcal.core import Array, Indices, InputError, Seed
from tcal.fitting import Knots, Tilted, Tilting
from tcal.pareto._assembly import Windows, walls_at
from tcal.pareto._cone import Cone, furthest
from tcal.pareto._family import first_corners
from tcal.pareto._scores import TIE, Slopes, values_and_jumps
from tcal.pareto._study import Study


@attrs.frozen(eq=False)
class CornerCone(Cone):
    """The fields of `Cone` are the knots' own, and `joint` is the covariance of all their sums."""

    joint: Array
    corners: Array
    tradeoff: float

    def _ceiling(self) -> float:
        gradient, covariance = self.gradients.sum(axis=0), self.joint.sum(axis=(0, 1))
        return float(np.sqrt(abs(gradient @ np.linalg.lstsq(covariance, gradient)[0])))

    def _first_cuts(self) -> Array:
        centres = self.corners @ self.gradients
        return np.stack([centres, np.zeros(centres.shape)], axis=1)

    def _support(self, direction: Array) -> tuple[Array, Array]:
        """With many knots the corners are too many, but the worst stresses the knots whose losses
        fall least for their variance. So each number of those joins the list.
        """
        centres, images = self.gradients, self.joint @ direction
        if self.ties is not None:
            centres = centres + furthest(self.ties, direction)
        ranks = np.argsort(
            np.argsort(-ratio(centres @ direction, np.abs(images.sum(1) @ direction)))
        )
        worst = np.where(ranks < np.arange(1, len(ranks))[:, None], self.tradeoff, 1.0)
        corners = np.vstack([self.corners, worst])
        images = np.einsum("ck,cki->ci", corners, np.tensordot(corners, images, 1))
        lengths = np.sqrt(np.maximum(images @ direction, 0))
        return corners @ centres, ratio(images, lengths[:, None])


@attrs.frozen(eq=False, slots=False)
class TiltScanner:
    """It stands in for a `Scanner`. The knots are those of the plain fit."""

    study: Study
    tradeoff: float
    tilting: Tilting

    @classmethod
    def of(cls, study: Study, tradeoff: float, knots: int, rng: Seed) -> "TiltScanner":
        if study.loss.measure.atoms:
            raise InputError(
                "The loss's measure has a point mass, so it has no gradient to test. Spread the "
                "mass over a window, as in Uniform(a, b)."
            )
        return cls(study, tradeoff, Tilting.of(study.fit(as_generator(rng)), knots))

    @property
    def knots(self) -> Knots:
        return self.tilting.knots

    def prepare(self, params: Array, candidates: int) -> None:
        """Candidates share no work."""

    def scan(self, table: Array, *, strict: bool) -> dict[int, Windows]:
        """As `Scanner.scan`."""
        found = {}
        for row, params in enumerate(table):
            z = self.study.predict(params)
            try:
                if self.study.admits(z.min(), z.max()):
                    found[row] = self._windows(params, z)
            except InputError:
                if strict:
                    raise
        return found

    def changes_if_all_fall(self, z: Array, moved: Array) -> Array | None:
        """The change of each hat's mean loss and of their sum, unless some tilt's loss rises."""
        loss, rows = self.study.loss, self.study.rows
        hats = (Tilted(loss.measure, self.knots, hat) for hat in np.eye(len(self.knots)))
        bound = (bind_loss(Loss(loss.functional, hat), rows.y) for hat in hats)
        changes = np.array([rows.mean(each.excess(moved, z)) for each in bound])
        if not np.maximum(changes, self.tradeoff * changes).sum() < 0:
            return None
        return np.append(changes, changes.sum())[-len(self._spans) :]

    def _windows(self, params: Array, z: Array) -> Windows:
        study, rows = self.study, self.study.rows
        slopes = self._constant_slopes or Slopes.of(study, params, study.X, rows.weights)
        tolerance = TIE * max(float(np.abs(z).max()), study.spread)
        values, jumps = values_and_jumps(study, study.bound, z, tolerance)
        density = np.nan_to_num(study.loss.measure.density(z), posinf=0)
        weights = rows.weighted(density / (density.max() or 1))
        hats = self.knots.hats(z) * weights
        gradients, ties, sizes = (hats * values) @ slopes.values.T, None, values
        if jumps is not None:
            tied, sizes = np.flatnonzero(jumps), values + np.copysign(jumps / 2, values)
            halves, own = hats[:, tied] * jumps[tied] / 2, slopes.values[:, tied]
            ties = np.array([(own * half) @ own.T * half.sum() for half in halves])
        scores = slopes.values * sizes
        errors = self.tilting.knot_errors
        by_knots = self.knots.derivatives(z, slopes.values * (weights * values))

        def scores_of(some: Indices) -> Array:
            own = hats.take(some, 1)[:, None] * scores.take(some, 1)
            return (own + by_knots @ errors.take(some, 1)).reshape(-1, len(some)).T

        joint = np.zeros(gradients.shape * 2)
        if gradients.size:
            dependence = dependence_of(rows, rows.weighted(scores.T))
            joint = dependence.covariance_in_parts(scores_of, gradients.size).reshape(joint.shape)
        joint, walls = joint.swapaxes(1, 2), walls_at(params, study.bounds, slopes.basis)
        own = np.einsum("kkij->kij", joint)
        cone = CornerCone(gradients, own, ties, walls, joint, self._corners, self.tradeoff)
        shares = np.append(np.full(len(self._spans) - 1, 1 / (self.tradeoff - 1 or 1)), 0)
        return Windows(cone, slopes.basis, self._spans[:, 0], self._spans[:, 1], shares)

    @cached_property
    def _spans(self) -> Array:
        """Each hat's, and last the whole line. Without a trade-off only that is left."""
        edges = np.concatenate([[-np.inf], self.knots.places, [np.inf]])
        hats = np.column_stack([edges[:-2], edges[2:]])
        return np.vstack([hats[: len(hats) * (self.tradeoff > 1)], edges[[0, -1]]])

    @cached_property
    def _corners(self) -> Array:
        """First those that stress one knot, and the plain loss, as in `_spans`."""
        count = len(self.knots)
        stressed = np.vstack(
            [np.eye(len(self._spans) - 1, count), np.zeros(count), *first_corners(count)]
        )
        return np.where(stressed, self.tradeoff, 1.0)

    @cached_property
    def _constant_slopes(self) -> Slopes | None:
        return Slopes.if_constant(self.study)
