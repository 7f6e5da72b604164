"""T(P) = [sup{z: V̄(z) < 0}, inf{z: V̄(z) > 0}], with V̄ the mean of V under P."""

import attrs
from numpy.typing import ArrayLike

from tcal.core._functional import FunctionalLike, bind, domain_of
from tcal.core._input import check_rows
from tcal.core._loss import check_functional
from tcal.core._resolve import as_functional
from tcal.losses._isotonic import functional_value, is_strictly_increasing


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

    >>> evaluate([0, 4], "median")
    T(P) = [0, 4]
    """
    functional = as_functional(functional)
    rows = check_rows(y, weights=weights)
    check_functional(functional, rows)
    bound, domain = bind(functional, rows.y), domain_of(functional)
    lower = functional_value(bound, rows.weights, domain)
    if is_strictly_increasing(bound):
        return FunctionalValue(lower, lower)
    upper = functional_value(bound, rows.weights, domain, upper=True)
    return FunctionalValue(lower, max(lower, upper))
