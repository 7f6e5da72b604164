"""The one interval: Student's t, with the variance that the tested value would bring.

A skewed sample that lacks its rare large values has a wrong mean and too small a variance at once.
Tilting a law exponentially until its mean is δ higher raises its variance by g·δ, with g the third
cumulant over the second. So the limit δ solves δ² = t²·error² + z²·g·δ. For counts and proportions
that is Wilson's score interval. A sample's skew is noisy, so it lowers the variance on the
other side only as far as it is beyond doubt.
"""

from collections.abc import Sequence

import attrs
import numpy as np

from tcal._data import Rows
from tcal.core import Array, InputError, PerRow, proviso_of

OUT_OF_SAMPLE = "the predictions were made without these outcomes"
_FARTHEST = 37.0
"""The normal tail beyond this is below the smallest floats."""


def out_of_sample(rows: Rows, functional: object, dependence: str = "") -> str:
    """The assumptions in words, with the `dependence` as an estimator describes it."""
    stated = dependence or rows.dependence.description, proviso_of(functional)
    return ", ".join([*filter(None, stated), f"and {OUT_OF_SAMPLE}"])


@attrs.frozen(eq=False)
class Estimates:
    """Any number of estimates. An error that cannot be estimated is infinite."""

    values: Array
    errors: Array
    freedom: Array
    growth: Array
    """Two rows: how fast the variance grows with the distance below each value, and above."""
    description: str = ""
    """The dependence that the errors allow for."""

    def margins(self, confidence: PerRow) -> Array:
        """Two rows: the distances to the lower and to the upper limits."""
        normal, student = (critical_value(confidence, each) for each in (np.inf, self.freedom))
        return reach(student * self.errors, normal**2 * self.growth)

    def limits(self, confidence: PerRow) -> tuple[Array, Array]:
        below, above = self.margins(confidence)
        return self.values - below, self.values + above

    def interval(self, confidence: float) -> tuple[float, float]:
        """The `limits` of a single estimate."""
        lower, upper = self.limits(confidence)
        return lower.item(), upper.item()

    def tails(self) -> tuple[float, float]:
        """For a single estimate, the p-values of zero against a negative and a positive truth.

        Twice the smaller is the level at which the interval ends at zero.
        """
        from scipy.optimize import brentq
        from scipy.special import ndtr, stdtr

        value, error, freedom = self.values.item(), self.errors.item(), self.freedom.item()
        if not value:
            return (0.5, 0.5) if error or self.growth.any() else (1.0, 1.0)
        error, growth = error / abs(value), self.growth[int(value < 0)].item() / abs(value)

        def excess(z: float) -> float:
            """The normal tail at z, less Student's at the t that puts a limit on zero."""
            return float(ndtr(-z) - stdtr(freedom, -(max(1 - z * z * growth, 0) ** 0.5) / error))

        # Just past the root, where rounding beside a tiny error cannot keep t from being zero.
        end = min((1 + 1e-12) * growth**-0.5, _FARTHEST) if growth > 0 else _FARTHEST
        if error == np.inf:
            tail = 0.5
        elif not error:
            tail = float(ndtr(-end)) if growth > 0 else 0.0
        elif growth and excess(end) < 0:
            tail = float(ndtr(-brentq(excess, 0, end)))
        else:
            tail = float(min(stdtr(freedom, -1 / error), ndtr(-end) if growth else 1))
        return (tail, 1 - tail) if value < 0 else (1 - tail, tail)


def reach(margin: PerRow, growth: PerRow) -> Array:
    """The distance δ ≥ 0 at which δ² = margin² + growth·δ."""
    half = growth / 2
    return np.asarray(half + np.hypot(half, margin))


def by_side(skews: Sequence[PerRow], sure: float) -> Array:
    """The `growth` from several estimates of g: on each side, the one that gives the wider limit.

    Of a growth that narrows, only the share `sure` counts, and two thirds of that: the leading term
    in the Edgeworth expansion of a studentised mean. Wilson's short side is too short.
    """
    stacked = np.array(np.broadcast_arrays(*map(np.atleast_1d, skews)))
    growth = np.array([-stacked.min(axis=0), stacked.max(axis=0)])
    return np.where(growth > 0, growth, 2 / 3 * sure * growth)


def critical_value(confidence: PerRow, freedom: PerRow = np.inf) -> Array:
    """The two-sided quantile of Student's t, or of the normal law."""
    from scipy.special import ndtri, stdtrit

    tail = (1 + confidence) / 2
    return np.where(np.isinf(freedom), ndtri(tail), stdtrit(np.minimum(freedom, 1e15), tail))


def finite_losses(name: str, losses: Array, rows: Rows) -> Array:
    if not (finite := np.isfinite(losses)).all():
        raise InputError(
            f"{name} has an infinite loss in row {rows.position(~finite)}, so its mean loss has no "
            "standard error. Choose a bounded loss, or keep predictions off the domain's edge."
        )
    return losses
