"""T = max over d of min over k of (−dᵀg_k − √(dᵀQ_k d)) / √(dᵀS_k d).

For t ≥ 0 the directions with every ratio above t form a convex cone. It is not empty exactly when
the origin lies outside the hull of the ellipsoids of radius t around the g_k, and the hull's point
nearest the origin then gives such a direction. Points of the ellipsoids are added where the last
direction failed, so the search is global and needs no starting point.

In many dimensions that takes very many points. But a positive ratio is pseudo-concave, so there a
local ascent from the first direction finds the global maximum too.
"""

from typing import Any

import attrs
import numpy as np

from tcal.core import Array

_ROUNDS = 60
_ASCENT_FROM = 6
_NARROWEST_CONE = 1e-9
_TOLERANCE = 1e-5


@attrs.frozen(eq=False)
class Cone:
    """Each window's gradient g, covariance S and cost of ties Q, and walls a with aᵀd ≤ 0."""

    gradients: Array
    covariances: Array
    ties: Array | None
    walls: Array

    def ratios(self, direction: Array) -> Array:
        """By how many standard errors each window's loss falls along the direction."""
        return self._ratios(direction, *self._support(direction))

    def direction_beyond(self, level: float) -> Array | None:
        """A direction whose ratios all exceed `level`, if there is one."""
        return self._search(level, self._first_cuts())[0]

    def maximise(self) -> tuple[float, Array | None]:
        """T and its direction, or 0 and None where no direction lowers every window's loss."""
        best, cuts = self._search(0.0, self._first_cuts())
        if best is None:
            return 0.0, None
        if len(best) >= _ASCENT_FROM and (found := self._ascend(best)) is not None:
            return float(self.ratios(found).min()), found
        low, high = float(self.ratios(best).min()), self._ceiling()
        while high - low > _TOLERANCE * max(low, 1):
            level = (low + high) / 2
            found, cuts = self._search(level, cuts)
            if found is None:
                high = level
            else:
                low, best = float(self.ratios(found).min()), found
        return low, best

    def _ascend(self, start: Array) -> Array | None:
        """Maximise t with every ratio at least t, or None if that does not converge."""
        from scipy.optimize import minimize

        def slopes(point: Array) -> Array:
            centres, radii = self._support(direction := point[1:])
            pulls = centres + self._ratios(direction, centres, radii)[:, None] * radii
            lengths = np.maximum(radii @ direction, 1e-100)[:, None]
            return -np.hstack([np.ones(lengths.shape), pulls / lengths])

        level, length = np.eye(len(start) + 1)[0], float(self.ratios(start).max())
        # At this length, a unit step changes a ratio by about one, as the solver expects.
        first = np.append(self.ratios(start).min(), length * start)
        above: Any = {"type": "ineq", "fun": lambda v: self.ratios(v[1:]) - v[0], "jac": slopes}
        options: Any = {"maxiter": 40 * len(start), "ftol": _TOLERANCE**2}
        solve: Any = minimize  # its stubs do not know SLSQP's arguments
        found = solve(
            lambda v: -v[0],
            first,
            jac=lambda _: -level,
            method="SLSQP",
            constraints=above,
            options=options,
        )
        return found.x[1:] / np.linalg.norm(found.x[1:]) if found.success else None

    def _ceiling(self) -> float:
        """The best ratio of the last window alone, whose covariance has full rank."""
        gradient = self.gradients[-1]
        return float(np.sqrt(abs(gradient @ np.linalg.lstsq(self.covariances[-1], gradient)[0])))

    def _support(self, direction: Array) -> tuple[Array, Array]:
        """The point of each ellipsoid furthest along the direction: a centre and a unit radius."""
        centres = self.gradients
        if self.ties is not None:
            centres = centres + furthest(self.ties, direction)
        return centres, furthest(self.covariances, direction)

    @staticmethod
    def _ratios(direction: Array, centres: Array, radii: Array) -> Array:
        return -(centres @ direction) / np.maximum(radii @ direction, 1e-100)

    def _first_cuts(self) -> Array:
        return np.stack([self.gradients, np.zeros(self.gradients.shape)], axis=1)

    def _search(self, level: float, cuts: Array) -> tuple[Array | None, Array]:
        """A direction or None, and the cuts, which hold at every level."""
        size = self.gradients.shape[1]
        most = len(self.gradients) + 20 * size
        for _ in range(_ROUNDS + 4 * size if size else 0):
            points = cuts[:, 0] + level * cuts[:, 1]
            direction, margins = _away_from(np.vstack([points, self.walls]))
            if direction is None:
                break
            centres, radii = self._support(direction)
            failing = self._ratios(direction, centres, radii) <= level
            if not failing.any():
                return direction, cuts
            if len(cuts) > most:
                cuts = cuts[np.argpartition(margins[: len(cuts)], most)[:most]]
            cuts = np.vstack([cuts, np.stack([centres[failing], radii[failing]], axis=1)])
        return None, cuts


def furthest(shapes: Array, direction: Array) -> Array:
    """Sd/√(dᵀSd), for each S."""
    images = shapes @ direction
    lengths = np.sqrt(np.maximum(images @ direction, 0))[:, None]
    points: Array = np.divide(images, lengths, out=np.zeros(images.shape), where=lengths > 0)
    return points


def _away_from(points: Array) -> tuple[Array | None, Array]:
    """The unit vector at the widest obtuse angle to all points, and its margin against each."""
    from scipy.optimize import nnls

    lengths = np.sqrt(np.einsum("ij,ij->i", points, points))
    system = np.ones((points.shape[1] + 1, len(points)))
    system[:-1] = points.T / np.maximum(lengths, 1e-300)
    target = np.zeros(len(system))
    target[-1] = 1
    nearest = system[:-1] @ nnls(system, target, maxiter=30 * (len(points) + len(system)))[0]
    if (distance := np.linalg.norm(nearest)) < _NARROWEST_CONE:
        return None, lengths
    margins = nearest @ system[:-1] / distance
    return (-nearest / distance if margins.min() > 0 else None), margins
