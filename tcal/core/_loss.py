"""Consistent losses: L_H(z, y) = ∫ S_η(z, y) dH(η)."""

from collections.abc import Callable
from functools import cached_property
from typing import TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal.core._arrays import chunks, times
from tcal.core._bisection import row_roots
from tcal.core._functional import (
    BoundV,
    FunctionalLike,
    HasClosedFormLoss,
    IdentificationFunction,
    bind,
    call_unchecked,
    domain_of,
    elementary_losses,
    name_of,
)
from tcal.core._input import Rows, check_rows
from tcal.core._measure import HasIntegrals, Lebesgue, Measure, support_of, terms_of
from tcal.core._monotone import require_increasing
from tcal.core._pieces import Pieces, is_zero
from tcal.core._quadrature import integrate, turning_points
from tcal.core._types import REAL_LINE, Array, Indices, InputError, Interval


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
    _require_inside(domain_of(functional), rows, predictions, "functional")
    require_increasing(functional, rows.y, *(rows[name] for name in predictions))


def check_loss(loss: Loss, rows: Rows, *predictions: str) -> "BoundLoss":
    """Check the outcomes and the named columns against the loss, and bind it to the outcomes."""
    check_functional(loss.functional, rows, *predictions)
    bound = BoundLoss(loss, rows.y)
    if (domain := domain_of(loss.measure)) != REAL_LINE:
        _require_inside(domain, rows, predictions, "loss")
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
        total: Array | None = None
        for scale, term in terms_of(self.loss.measure):
            losses = self._under(term, z)
            losses *= scale
            total = losses if total is None else total + losses
        assert total is not None
        return total

    def _under(self, measure: Measure, z: Array) -> Array:
        functional = self.loss.functional
        if isinstance(functional, HasClosedFormLoss):
            closed_form = functional.closed_form_loss
            if closed_form(z[:1], self.y[:1], measure) is not None:
                return _by_chunk(len(z), lambda rows: closed_form(z[rows], self.y[rows], measure))
        losses = self._under_density(measure, z)
        for threshold, mass in measure.atoms:
            losses += mass * elementary_losses(self.bound, z, threshold)
        return losses

    def _under_density(self, measure: Measure, z: Array) -> Array:
        """∫ V(η, y)·h(η) dη from each row's root to its prediction."""
        if (support := support_of(measure)) is None:
            return np.zeros(len(z))
        start, bound = self.roots, self.bound
        if (support := support & domain_of(measure)) != REAL_LINE:
            start, z = (np.clip(end, support.lower, support.upper) for end in (start, z))
        if isinstance(bound, Pieces) and isinstance(measure, HasIntegrals):
            return _by_chunk(len(z), lambda r: _exact(bound.take(r), measure, start[r], z[r]))
        return self._by_quadrature(measure, start, z)

    def _by_quadrature(self, measure: Measure, start: Array, z: Array) -> Array:
        def integrand(eta: Array, rows: Indices) -> Array:
            values = np.abs(call_unchecked(self.loss.functional, eta, self.y[rows]))
            if isinstance(measure, Lebesgue):
                return values
            return values * measure.density(eta.ravel()).reshape(eta.shape)

        breaks = np.empty(0)
        if not isinstance(measure, HasIntegrals):
            breaks = turning_points(measure.density, np.concatenate([start, z]))
        lower, upper = np.minimum(start, z), np.maximum(start, z)
        endless = np.flatnonzero((np.isinf(lower) | np.isinf(upper)) & (lower < upper))
        if not len(endless):
            return integrate(integrand, lower, upper, breaks)
        tails = self._tails(integrand, endless, lower[endless], upper[endless])
        lower[endless] = upper[endless] = 0
        losses = integrate(integrand, lower, upper, breaks)
        losses[endless] = tails
        return losses

    @staticmethod
    def _tails(
        integrand: Callable[[Array, Indices], Array], rows: Indices, lower: Array, upper: Array
    ) -> Array:
        """Integrals over half-lines, for rows whose V never changes sign, by η = z ± (1/t − 1)."""
        direction = np.where(np.isinf(lower), -1.0, 1.0)
        origin = np.nan_to_num(np.where(np.isinf(lower), upper, lower), posinf=0)

        def substituted(t: Array, part: Indices) -> Array:
            return integrand(origin[part] + direction[part] * (1 / t - 1), rows[part]) / t**2

        return integrate(substituted, np.zeros(len(rows)), np.ones(len(rows)), np.empty(0))


def _exact(pieces: Pieces, measure: HasIntegrals, start: Array, z: Array) -> Array:
    """Sum over the pieces, each from its end nearest the root, so that no term is negative."""
    total = np.zeros(len(z))
    with np.errstate(invalid="ignore", over="ignore"):
        for left, right, value, slope in pieces:
            a, b = start, z
            if pieces.knots:
                a, b = (np.minimum(np.maximum(end, left), right) for end in (start, z))
            at_a = value if is_zero(slope) else value + times(slope, a - pieces.anchor)
            if np.any(at_a):
                total += times(at_a, np.where(a == b, 0, measure.mass(a, b)))
            if not is_zero(slope):
                total += times(slope, measure.moment(a, b))
    return np.maximum(total, 0, out=total)


def _by_chunk(length: int, compute: Callable[[slice], Array | None]) -> Array:
    result = np.empty(length)
    for rows in chunks(length):
        result[rows] = compute(rows)
    return result


def _require_inside(domain: Interval, rows: Rows, names: tuple[str, ...], owner: str) -> None:
    for name in names if domain != REAL_LINE else ():
        if (outside := domain.excludes(rows[name])).any():
            raise InputError(
                f"{name} is {rows[name][outside][0]:g} in row {rows.position(outside)}, outside "
                f"the {owner}'s domain {domain}. Correct it, or choose another {owner}."
            )


def _require_scorable(bound: BoundLoss, rows: Rows, domain: Interval) -> None:
    """Refuse outcomes that point outside the domain, or to an edge where no loss is finite."""
    bad = domain.excludes(bound.roots)
    for edge, inwards in ((domain.lower, 1), (domain.upper, -1)):
        if np.isfinite(edge) and (on_edge := bound.roots == edge).any():
            inside = np.array([edge + inwards * min((domain.upper - domain.lower) / 2, 1)])
            first = BoundLoss(bound.loss, rows.y[[np.argmax(on_edge)]])
            if np.isinf(first.per_row(inside)[0]):
                bad |= on_edge
    if (
        bad.any()
        and (bad := bad & (np.isfinite(bound.roots) | (bound.bound.at(rows.y) != 0))).any()
    ):
        raise InputError(
            f"y is {rows.y[bad][0]:g} in row {rows.position(bad)}, outside the domain of this loss "
            f"for {name_of(bound.loss.functional)}: its best prediction must lie in {domain}, at "
            "a finite loss. Correct it, or choose another loss."
        )
