"""Consistent losses: L_H(z, y) = ∫ S_η(z, y) dH(η)."""

from collections.abc import Iterator
from functools import cached_property
from typing import TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal.core._arrays import chunks
from tcal.core._bisection import row_roots
from tcal.core._capability import has
from tcal.core._functional import (
    BoundV,
    FunctionalLike,
    HasClosedFormLoss,
    IdentificationFunction,
    bind,
    domain_of,
    elementary_losses,
    name_of,
)
from tcal.core._input import Rows, check_rows
from tcal.core._integration import loss_under_density
from tcal.core._measure import Lebesgue, Measure, support_of, terms_of
from tcal.core._monotone import require_increasing
from tcal.core._pieces import Pieces
from tcal.core._types import REAL_LINE, Array, InputError, Interval


def _resolve(functional: FunctionalLike) -> IdentificationFunction:
    from tcal.core._resolve import as_functional  # the registry, in turn, builds losses

    return as_functional(functional)


@attrs.frozen
class Loss:
    """The mixture of a functional's elementary losses under a measure on thresholds.

    >>> import tcal
    >>> tcal.Loss("mean", 2 * tcal.Lebesgue()).per_row([1, 2], [0, 5])
    array([1., 9.])
    """

    functional: IdentificationFunction = attrs.field(converter=_resolve)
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


def check_functional(functional: IdentificationFunction, rows: Rows, *predictions: str) -> None:
    """Check that the named columns lie in the functional's domain, and that V increases."""
    if (domain := domain_of(functional)) is not REAL_LINE:
        for name in predictions:
            _require_inside(domain, rows, name, "functional")
    require_increasing(functional, rows.y, *(rows[name] for name in predictions))


def check_loss(loss: Loss, rows: Rows, *predictions: str) -> "BoundLoss":
    """Check the outcomes and the named columns against the loss, and bind it to the outcomes."""
    check_functional(loss.functional, rows, *predictions)
    bound = BoundLoss(loss, rows.y)
    if (domain := domain_of(loss.measure)) is not REAL_LINE:
        for name in predictions:
            _require_inside(domain, rows, name, "loss")
        _require_scorable(bound, rows, domain)
    return bound


@attrs.frozen(eq=False)
class BoundLoss:
    """A loss with checked outcomes filled in, to be evaluated at many predictions."""

    loss: Loss
    y: Array

    @cached_property
    def bound(self) -> BoundV:
        return bind(self.loss.functional, self.y)

    @cached_property
    def roots(self) -> Array:
        """Each row's best prediction, where its loss is zero."""
        return row_roots(self.bound, domain_of(self.loss.functional))

    def per_row(self, z: Array) -> Array:
        losses = np.zeros(len(z))
        for rows, scale, part in self._parts(z):
            losses[rows] += scale * part
        return losses

    def mean(self, z: Array, weights: Array | None) -> float:
        total = 0.0
        for rows, scale, part in self._parts(z):
            total += scale * float(np.add.reduce(part if weights is None else part * weights[rows]))
        return total / (len(z) if weights is None else float(np.add.reduce(weights)))

    def _parts(self, z: Array) -> Iterator[tuple[slice, float, Array]]:
        """The losses under each term of the measure, in chunks that stay in the cache."""
        for rows in chunks(len(z)):
            for scale, term in terms_of(self.loss.measure):
                yield rows, scale, self._under(term, z[rows], rows)

    def _under(self, measure: Measure, z: Array, rows: slice) -> Array:
        functional, y = self.loss.functional, self.y[rows]
        if has(functional, HasClosedFormLoss):
            losses = functional.closed_form_loss(z, y, measure)
            if losses is not None:
                return losses
        bound = self.bound.take(rows)
        if support_of(measure) is None:
            losses = np.zeros(len(z))
        else:
            at_anchor = isinstance(self.bound, Pieces) and self.roots is self.bound.anchor
            roots = bound.anchor if at_anchor else self.roots[rows]
            losses = loss_under_density(self.loss.functional, measure, y, bound, roots, z)
        for threshold, mass in measure.atoms:
            losses += mass * elementary_losses(bound, z, threshold)
        return losses


def _require_inside(domain: Interval, rows: Rows, name: str, owner: str) -> None:
    values = rows[name]
    if values.min() < domain.lower or values.max() > domain.upper:
        outside = domain.excludes(values)
        raise InputError(
            f"{name} is {values[outside][0]:g} in row {rows.position(outside)}, outside "
            f"the {owner}'s domain {domain}. Correct it, or choose another {owner}."
        )


def _require_scorable(bound: BoundLoss, rows: Rows, domain: Interval) -> None:
    """Refuse outcomes that point outside the domain, or to an edge where no loss is finite."""
    roots, step = bound.roots, min((domain.upper - domain.lower) / 2, 1)
    for row, edge, inwards in (
        (roots.argmin(), domain.lower, 1),
        (roots.argmax(), domain.upper, -1),
    ):
        if np.isinf(edge) or inwards * (roots[row] - edge) > 0:
            continue
        inside = edge + inwards * step
        if roots[row] != edge:
            # Where V vanishes, every prediction is best.
            bad = domain.excludes(roots) & (bound.bound.at(inside) != 0)
        elif BoundLoss(bound.loss, rows.y[[row]]).mean(np.array([inside]), None) == np.inf:
            bad = roots == edge
        else:
            continue
        if bad.any():
            raise InputError(
                f"y is {rows.y[bad][0]:g} in row {rows.position(bad)}, outside the domain of this "
                f"loss for {name_of(bound.loss.functional)}: its best prediction must lie in "
                f"{domain}, at a finite loss. Correct it, or choose another loss."
            )
