"""A loss with its outcomes filled in, and the checks of data against it."""

from collections.abc import Iterator
from functools import reduce

import attrs
import numpy as np

from tcal._data import Rows, as_given, outcome_text
from tcal._engine._bound import BoundV, bind, elementary_losses
from tcal._engine._integration import loss_under_density
from tcal._engine._isotonic import functional_value
from tcal._engine._monotone import require_increasing
from tcal._numerics import chunks
from tcal.core import (
    REAL_LINE,
    Array,
    HasClosedFormLoss,
    IdentificationFunction,
    Indices,
    InputError,
    Interval,
    LossParts,
    Measure,
    domain_of,
    has,
    name_of,
    support_of,
    terms_of,
)

DROWNED = 1e-6
"""A difference below this share of the losses has lost too many digits."""


def check_functional(functional: IdentificationFunction, rows: Rows, *predictions: str) -> None:
    """Check that the named columns lie in the functional's domain, and that V increases."""
    if (domain := domain_of(functional)) is not REAL_LINE:
        for name in predictions:
            _require_inside(domain, rows, name, "functional")
    require_increasing(functional, rows.y, *(rows[name] for name in predictions))


def check_loss(loss: LossParts, rows: Rows, *predictions: str) -> "BoundLoss":
    """Check the outcomes and the named columns against the loss, and bind it to the outcomes."""
    check_functional(loss.functional, rows, *predictions)
    bound = bind_loss(loss, rows.y)
    if (domain := domain_of(loss.measure)) is not REAL_LINE:
        for name in predictions:
            _require_inside(domain, rows, name, "loss")
        _require_scorable(bound, rows, domain)
    return bound


def bind_loss(loss: LossParts, y: Array) -> "BoundLoss":
    return BoundLoss(loss, bind(loss.functional, y))


@attrs.frozen(eq=False)
class BoundLoss:
    """A loss with checked outcomes filled in, to be evaluated at many predictions."""

    loss: LossParts
    bound: BoundV

    @property
    def y(self) -> Array:
        return self.bound.y

    @property
    def roots(self) -> Array:
        """Each row's best prediction, where its loss is zero."""
        return self.bound.roots

    def take(self, rows: Indices | slice) -> "BoundLoss":
        return BoundLoss(self.loss, self.bound.take(rows))

    def per_row(self, z: Array) -> Array:
        losses = np.empty(len(z))
        for rows in chunks(len(z)):
            np.add(self._in_chunk(z[rows], rows), 0.0, out=losses[rows])  # which leaves no −0.0
        return losses

    def mean(self, z: Array, weights: Array | None) -> float:
        total = 0.0
        for rows, scale, part in self._parts(z):
            total += scale * float(np.add.reduce(part if weights is None else part * weights[rows]))
        return total / (len(z) if weights is None else float(np.add.reduce(weights)))

    def excess(self, z: Array, other: Array) -> Array:
        """L(z, y) − L(other, y), with all its digits even where a far outcome makes both huge."""
        excess, lost = np.empty(len(z)), np.empty(len(z), bool)
        with np.errstate(invalid="ignore"):
            for rows in chunks(len(z)):
                own, theirs = (self._in_chunk(each[rows], rows) for each in (z, other))
                np.subtract(own, theirs, out=excess[rows])
                np.less(np.abs(excess[rows]), DROWNED * own, out=lost[rows])
        drowned = np.flatnonzero(lost)
        drowned = drowned[z[drowned] != other[drowned]]
        if len(drowned):
            excess[drowned] = self.take(drowned)._between(z[drowned], other[drowned])
        return excess

    def _between(self, z: Array, other: Array) -> Array:
        """The excess, from the thresholds between the two predictions: the rest cancels."""
        start = np.clip(self.roots, np.minimum(z, other), np.maximum(z, other))
        excess = np.zeros(len(z))
        for scale, term in terms_of(self.loss.measure):
            first, second = (_from(self.bound, term, start, end) for end in (z, other))
            excess += scale * (first - second)
        return excess

    def _parts(self, z: Array) -> Iterator[tuple[slice, float, Array]]:
        """The losses under each term of the measure, in chunks that stay in the cache."""
        for rows in chunks(len(z)):
            for scale, term in terms_of(self.loss.measure):
                yield rows, scale, self._under(term, z[rows], rows)

    def _in_chunk(self, z: Array, rows: slice) -> Array:
        parts = (scale * self._under(term, z, rows) for scale, term in terms_of(self.loss.measure))
        return reduce(np.add, parts)

    def _under(self, measure: Measure, z: Array, rows: slice) -> Array:
        if has(functional := self.loss.functional, HasClosedFormLoss):
            losses = functional.closed_form_loss(z, as_given(self.y[rows]), measure)
            if losses is not None:
                return losses
        if support_of(measure) is None:
            return _from(self.bound.take(rows), measure, z, z)
        roots, part = self.roots, self.bound.take(rows)
        return _from(part, measure, part.anchor if roots is self.bound.anchor else roots[rows], z)


def _from(bound: BoundV, measure: Measure, start: Array, z: Array) -> Array:
    """The loss under one measure, with its density's part taken from `start` on."""
    no_density = support_of(measure) is None
    losses = np.zeros(len(z)) if no_density else loss_under_density(bound, measure, start, z)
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
        elif bound.take(np.array([row])).mean(np.array([inside]), None) == np.inf:
            bad = roots == edge
        else:
            continue
        if bad.any():
            raise InputError(
                f"y is {outcome_text(rows.y[bad][0])} in row {rows.position(bad)}, outside the "
                f"domain of this loss for {name_of(bound.loss.functional)}: its best prediction "
                f"must lie in {domain}, at a finite loss. "
                "Correct it, or choose another loss."
            )


def constant_losses(bound: BoundLoss, weights: Array | None) -> Array:
    """Each row's loss under the best constant prediction."""
    level = functional_value(bound.bound, weights)
    return bound.per_row(np.broadcast_to(level, len(bound.y)))
