"""Allowing for skew in a standardised sum.

A skewed sample that lacks its rare large values has a wrong mean and too small a variance at
once. If the true sum is δ above the observed one, the variance is about κ·δ above the estimate,
with κ the third cumulant over the second. Two thirds of that remove the first error term of the
normal limit (as in Hall's transformation). Variances are only ever raised.
"""

import attrs
import numpy as np

from tcal._inference._covariance import RowDependence
from tcal._numerics import chunks
from tcal.core import Array


@attrs.frozen(eq=False)
class Powers:
    """Sums of powers 0 to 4 of the scores w·v, of v and of w: one row each. They add up."""

    sums: Array

    @classmethod
    def of(cls, scores: Array, weights: Array | None) -> "Powers":
        own = _power_sums(scores)
        if weights is None:
            return cls(np.array([own, own, np.full(5, float(len(scores)))]))
        return cls(np.array([own, _power_sums(scores / weights), _power_sums(weights)]))

    def __add__(self, other: "Powers") -> "Powers":
        return Powers(self.sums + other.sums)

    def scaled(self, values: float, weights: float) -> "Powers":
        factors = np.array([[values * weights], [values], [weights]])
        return Powers(self.sums * factors ** np.arange(5))

    @property
    def skew_size(self) -> float:
        """⅔·κ. The rare values may so far have missed the heavy rows, so v has a say too."""
        scores, values, weights = self.sums
        pooled = _cumulant_ratio(values) * float(weights[2] / weights[1])
        return 2 / 3 * max(_cumulant_ratio(scores), pooled, key=abs)


def skew_size(scores: Array, weights: Array | None = None) -> float:
    """⅔·κ for scores that already carry their weights."""
    return Powers.of(scores, weights).skew_size


def unit_skew_size(units: Array, dependence: RowDependence) -> float:
    """⅔·κ for the gathered sums of dependent rows, such as clusters."""
    if dependence.independent:
        return 0.0
    return skew_size(units) * float(np.sqrt(dependence.window))


def _power_sums(values: Array) -> Array:
    sums = np.zeros(5)
    for rows in chunks(len(values)):
        part = values[rows]
        squares = part * part
        sums += np.array([len(part), part.sum(), part @ part, squares @ part, squares @ squares])
    return sums


def _cumulant_ratio(sums: Array) -> float:
    """Enlarged where a few values carry it, as it is then most often too small."""
    count, *raw = sums.tolist()
    mean, square, cube, fourth = (each / count for each in raw)
    variance = square - mean**2
    if variance <= 1e-6 * square or not (variance**2):
        return 0.0
    third = cube - 3 * mean * square + 2 * mean**3
    fourth += -4 * mean * cube + 6 * mean**2 * square - 3 * mean**4
    return float(third / variance * (1 + 2 * min(fourth / variance**2 / count, 1)))
