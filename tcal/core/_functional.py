"""The identification function, its optional capabilities, and their fallbacks."""

from typing import Protocol, TypeAlias, runtime_checkable

from tcal.core._measure import Measure
from tcal.core._pieces import Pieces
from tcal.core._types import REAL_LINE, Array, InputError, Interval, PerRow


class IdentificationFunction(Protocol):
    """V(z, y): row by row on float arrays, increasing and left-continuous in z.

    z has shape (n,). y has that shape too, or (n, k) if the outcomes have k columns.

    >>> import tcal
    >>> tcal.evaluate([1, 2, 6], lambda z, y: z - y).lower
    3.0
    """

    def __call__(self, z: Array, y: Array, /) -> Array:
        """V of each row's prediction z and outcome y, of shape (n,)."""


FunctionalLike: TypeAlias = IdentificationFunction | str


@runtime_checkable
class HasPieces(Protocol):
    """V is piecewise linear in z, which makes curves, losses and dominance exact.

    >>> import tcal
    >>> class DeadZone(tcal.PiecewiseLinearFunctional):
    ...     def pieces(self, y):
    ...         return Pieces(anchor=y, knots=[y - 1, y + 1], values=[1, 0, -1], slopes=[1, 0, 1])
    >>> tcal.score([0], [3], DeadZone())
    2.0
    """

    def pieces(self, y: Array, /) -> Pieces:
        """The knots, values and slopes of V(·, y) for each outcome in y."""


@runtime_checkable
class HasRightLimit(Protocol):
    """A functional that knows V just above z. Otherwise V is taken at the next float.

    >>> import numpy as np
    >>> from tcal.builtin import Quantile
    >>> Quantile(0.75).right_limit(np.ones(1), np.ones(1))
    array([0.25])
    """

    def right_limit(self, z: Array, y: Array, /) -> Array:
        """V(z+, y)."""


@runtime_checkable
class HasRoot(Protocol):
    """A functional that knows where V changes sign. Otherwise a search finds that.

    >>> import tcal
    >>> class SecondMoment:
    ...     def __call__(self, z, y):
    ...         return z - y**2
    ...
    ...     def root(self, y):
    ...         return y**2
    >>> tcal.score([3], [9], SecondMoment())
    0.0
    """

    def root(self, y: Array, /) -> Array:
        """The z at which V(z, y) changes sign: each outcome's own best prediction."""


@runtime_checkable
class HasValueRange(Protocol):
    """A functional that knows the bounds of V, for exact variances and monitors.

    >>> import numpy as np
    >>> from tcal.builtin import Quantile
    >>> Quantile(0.75).value_range(np.zeros(1))
    (-0.75, 0.25)
    """

    def value_range(self, z: Array, /) -> tuple[PerRow, PerRow]:
        """The least and the greatest value of V(z, y) over all outcomes y. They may be infinite."""


@runtime_checkable
class HasSlope(Protocol):
    """A functional that knows its derivative, for fits and standard errors.

    >>> import numpy as np
    >>> from tcal.builtin import LogCosh
    >>> LogCosh(1).slope(np.ones(1), np.ones(1))
    array([1.])
    """

    def slope(self, z: Array, y: Array, /) -> Array:
        """∂V/∂z away from jumps."""


@runtime_checkable
class HasDefaultMeasure(Protocol):
    """A functional that names the loss it stands for. Otherwise the measure is `Lebesgue()`.

    >>> import tcal
    >>> class Upper:
    ...     default_measure = tcal.Uniform(2, 4)
    ...
    ...     def __call__(self, z, y):
    ...         return z - y
    >>> tcal.score([0], [1], Upper())  # no threshold from 2 to 4 lies between them
    0.0
    """

    @property
    def default_measure(self) -> Measure:
        """The measure of the loss that is used where only the functional is given."""


@runtime_checkable
class HasClosedFormLoss(Protocol):
    """A functional with a formula for some of its losses, which saves quadrature.

    >>> import numpy as np, tcal
    >>> from tcal.builtin import Mean
    >>> Mean().closed_form_loss(np.array([3.0]), np.array([1.0]), tcal.Lebesgue())
    array([2.])
    """

    def closed_form_loss(self, z: Array, y: Array, measure: Measure, /) -> Array | None:
        """∫ S_η(z, y) dH(η), or None for a measure without one. Sums arrive term by term."""


@runtime_checkable
class HasTotalLoss(Protocol):
    """A functional that can sum some of its losses in one pass.

    >>> import numpy as np, tcal
    >>> from tcal.builtin import Mean
    >>> Mean().total_loss(np.array([3.0, 1.0]), np.ones(2), None, tcal.Lebesgue())
    2.0
    """

    def total_loss(self, z: Array, y: Array, weights: Array | None, measure: Measure, /) -> float:
        """Σ w·L(z, y) for one column of outcomes, which lets `score` skip its checks.

        It gets the user's own arrays, and must not change them. It must give NaN or infinity for
        a measure without a formula, and if any z or y is not finite or outside the loss's domain,
        also in a row of weight zero. The usual checks and formulas then take over.
        """


@runtime_checkable
class HasOutcomeColumns(Protocol):
    """A functional whose outcomes have several columns.

    >>> from tcal.builtin import RatioOfMeans
    >>> RatioOfMeans().outcome_columns
    2
    """

    @property
    def outcome_columns(self) -> int:
        """The k of outcomes with shape (n, k). Others are refused."""


@runtime_checkable
class HasProviso(Protocol):
    """A functional that V identifies only under a condition.

    >>> class Trimmed:
    ...     proviso = "the outcomes are continuous"
    >>> isinstance(Trimmed(), HasProviso)
    True
    """

    @property
    def proviso(self) -> str:
        """What must hold for V to identify the functional, as a clause that results repeat."""


@runtime_checkable
class HasDomain(Protocol):
    """A functional or a measure that admits only some predictions.

    >>> import tcal
    >>> tcal.Power(1).domain.lower
    0
    """

    @property
    def domain(self) -> Interval:
        """The predictions that it admits."""


def domain_of(owner: object) -> Interval:
    domain = getattr(owner, "domain", REAL_LINE)
    if not isinstance(domain, Interval):
        raise InputError(f"A domain must be a tcal.Interval, but {name_of(owner)} has {domain!r}.")
    return domain


def proviso_of(functional: object) -> str:
    return getattr(functional, "proviso", "")


def name_of(functional: object) -> str:
    name: str = getattr(functional, "__name__", None) or repr(functional)
    return name
