"""A penalty on the size of a fit's parameters."""

from numbers import Real

import attrs
import numpy as np

from tcal.core._types import Array, InputError


@attrs.frozen
class Penalty:
    """l1·Σ|β| + l2·Σβ², added to a fit's mean loss. The intercept is spared.

    `l1` alone is the lasso, `l2` alone ridge, and both the elastic net. β is in the units of X.

    >>> import tcal
    >>> X, y = [[-1, 1], [0, -2], [1, 1]], [0, 3, 6.1]
    >>> tcal.fit("linear", X, y, "mean", penalty=Penalty(l1=1)).params.round(3)
    array([3.033, 2.3  , 0.   ])
    """

    l1: float = 0.0
    l2: float = 0.0

    def __attrs_post_init__(self) -> None:
        for name, value in (("l1", self.l1), ("l2", self.l2)):
            if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
                raise InputError(f"{name} must be a finite number of at least 0, but is {value!r}.")


@attrs.frozen(eq=False)
class PenaltyWeights:
    """Σ l1·|θ| + l2·θ², with one pair of weights for each of a problem's parameters."""

    l1: Array
    l2: Array

    def __call__(self, params: Array, /) -> float:
        return float(self.l1 @ np.abs(params) + (self.l2 * params) @ params)

    def gradient(self, params: Array, /) -> Array:
        """Zero where a parameter is."""
        return np.asarray(self.l1 * np.sign(params) + 2 * self.l2 * params)
