"""T(P) = [sup{z: V̄(z) < 0}, inf{z: V̄(z) > 0}], with V̄ the mean of V under P."""

import attrs
from numpy.typing import ArrayLike

from tcal._data import check_rows
from tcal._engine import bind, check_functional, functional_value
from tcal.core import FunctionalLike, as_functional


@attrs.frozen(repr=False)
class FunctionalValue:
    """The set T(P): every value from `lower` to `upper`."""

    lower: float
    upper: float

    def __repr__(self) -> str:
        lower, upper = f"{self.lower:.8g}", f"{self.upper:.8g}"
        return f"T(P) = {lower}" if lower == upper else f"T(P) = [{lower}, {upper}]"


def evaluate(
    y: ArrayLike, functional: FunctionalLike, *, weights: ArrayLike | None = None
) -> FunctionalValue:
    """The functional of a sample.

    Args:
        y: The sample.
        functional: A name such as "quantile:0.9", or a function V(z, y).
        weights: Case weights.

    Returns:
        The interval of solutions, from `.lower` to `.upper`. They are equal if it is unique.

    >>> evaluate([0, 4], "median")
    T(P) = [0, 4]
    """
    functional = as_functional(functional)
    rows = check_rows(y, weights=weights)
    check_functional(functional, rows)
    bound = bind(functional, rows.y)
    lower = functional_value(bound, rows.weights)
    if bound.is_strictly_increasing:
        return FunctionalValue(lower, lower)
    upper = functional_value(bound, rows.weights, upper=True)
    return FunctionalValue(lower, max(lower, upper))
