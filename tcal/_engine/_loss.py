"""Consistent losses: L_H(z, y) = ∫ S_η(z, y) dH(η)."""

from typing import TypeAlias

import attrs
from numpy.typing import ArrayLike

from tcal._data import check_rows
from tcal._engine._bound_loss import check_loss
from tcal.core import (
    Array,
    IdentificationFunction,
    InputError,
    Interval,
    Lebesgue,
    Measure,
    as_functional,
    domain_of,
)


@attrs.frozen
class Loss:
    """The mixture of a functional's elementary losses under a measure on thresholds.

    >>> import tcal
    >>> tcal.Loss("mean", 2 * tcal.Lebesgue()).per_row([1, 2], [0, 5])
    array([1., 9.])
    """

    functional: IdentificationFunction = attrs.field(converter=as_functional)
    measure: Measure = attrs.field()

    @measure.validator
    def _check(self, _: object, measure: object) -> None:
        if not (hasattr(measure, "density") and hasattr(measure, "atoms")) or (
            isinstance(measure, type)
        ):
            raise InputError(f"measure must be a measure such as Lebesgue(), but is {measure!r}.")

    @property
    def domain(self) -> Interval:
        """The predictions that the loss admits. One on the edge may score infinity."""
        return domain_of(self.functional) & domain_of(self.measure)

    def per_row(self, y: ArrayLike, z: ArrayLike) -> Array:
        """The loss of each prediction z against its outcome y."""
        rows = check_rows(y, {"z": z})
        return check_loss(self, rows, "z").per_row(rows["z"])


LossLike: TypeAlias = Loss | IdentificationFunction | str


def default_loss(functional: IdentificationFunction) -> Loss:
    return Loss(functional, getattr(functional, "default_measure", None) or Lebesgue())
