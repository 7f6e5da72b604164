"""Whether a law looks exceptional: E[U | X] = 0 with positive probability.

A regression that merely crosses zero is about as often just outside a narrow band around zero as
inside it. An atom at zero shows as an excess inside. This is a diagnostic, not a test: no sample
can tell a mean of zero from a very small one.
"""

import numpy as np

from tcal.core import Array, PerRow
from tcal.semiparametric._rule import resolution

_LEAST_EXCESS = 0.03


def crowds_zero(regression: Array, band: PerRow) -> bool:
    distance = np.abs(regression)
    reach = band + 1e-12 * distance.max()
    inside = np.count_nonzero(distance <= reach)
    around = np.count_nonzero(distance <= 2 * reach) - inside
    return bool(inside - around - 2 * (inside + around) ** 0.5 > _LEAST_EXCESS * len(distance))


def looks_exceptional(regression: Array, outcome: Array, rows: int) -> bool:
    """Judge from held-out predictions, with a band of twice their error."""
    residuals = outcome - regression
    # If a prediction is the truth plus noise, these products average to the noise's variance.
    products = -regression * residuals
    noise = max(products.mean() - 2 * products.std() / len(products) ** 0.5, 0) ** 0.5
    return crowds_zero(regression, 2 * max(resolution(residuals, rows), noise))
