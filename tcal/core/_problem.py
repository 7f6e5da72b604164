"""What an optimizer is given, its optional capabilities, and what the optimizer returns."""

from collections.abc import Callable, Sequence
from typing import Literal, Protocol, TypeAlias, get_args, runtime_checkable

import attrs
import numpy as np

from tcal.core._capability import Capability, has
from tcal.core._design import Design
from tcal.core._model import Bounds
from tcal.core._penalty import PenaltyWeights
from tcal.core._types import Array, InputError

Status: TypeAlias = Literal["optimal", "local", "approximate", "diverging", "failed"]


@attrs.frozen(eq=False)
class Kinks:
    """A convex, piecewise-linear objective in the predictor t = design @ params.

    Up to a constant it is tilt·t + Σₖ jumps[k]·max(t − knots[k], 0), summed over the rows.
    `knots` and `jumps` have one row a kink and one column a row of data.
    """

    tilt: Array
    knots: Array
    jumps: Array


@attrs.frozen(eq=False)
class LinearStructure:
    """The objective is a sum of terms, each a function of one entry of X @ params.

    `X` is a `Design`, and `design` the same as an array. `kinks` describes the objective in full
    where it is a linear programme; X then has one more row for each parameter under a lasso.
    `steps` does so where it is piecewise constant: term i rises by `steps[1][k, i]` as its entry
    reaches `steps[0][k]`, which is one number or one a row. Otherwise a penalty comes on top.
    """

    X: Design
    kinks: Kinks | None = None
    steps: tuple[Array, Array] | None = None
    kinks_beside_ridge: Kinks | None = None
    """In place of `kinks` where a ridge comes on top of them."""

    @property
    def design(self) -> Array:
        return self.X.dense()


@attrs.frozen(eq=False, kw_only=True)
class Problem:
    """Minimise `objective`, a mean loss, within `bounds`.

    The objective is never negative, and is infinite where a prediction leaves the loss's domain.
    An optimizer may stop within `tolerance` of the infimum, and draws from `rng` alone.
    Anything more is a capability: see `offers`.
    """

    objective: Callable[[Array], float]
    start: Array
    bounds: Bounds = attrs.field()
    tolerance: float = 0.0
    rng: "np.random.Generator" = attrs.field(factory=lambda: np.random.default_rng(0))

    @bounds.default
    def _unbounded(self) -> Bounds:
        return np.full(len(self.start), -np.inf), np.full(len(self.start), np.inf)

    def offers(self, capability: Callable[..., Capability], /) -> Capability | None:
        """This problem as the given protocol, or None if a member of that is missing or None.

        >>> print(Problem(objective=np.linalg.norm, start=np.ones(2)).offers(HasGradient))
        None
        """
        return self if has(self, capability) else None


class HasGradient(Protocol):
    """A problem whose objective does not jump.

    >>> import tcal
    >>> class Inspector:
    ...     def supports(self, problem):
    ...         return True
    ...
    ...     def minimize(self, problem):
    ...         print(problem.offers(HasGradient).gradient(np.zeros(1)))
    ...         return tcal.Solution(problem.start, "approximate")
    >>> _ = tcal.fit("constant", [0, 0], [1, 3], "mean", Inspector())
    [-4.]
    """

    def gradient(self, params: Array, /) -> Array:
        """A subgradient at a kink, and NaN outside the domain."""


class HasHessian(Protocol):
    """A problem whose gradient does not jump, except where a lasso holds a parameter at zero.

    >>> import tcal
    >>> class Inspector:
    ...     def supports(self, problem):
    ...         return True
    ...
    ...     def minimize(self, problem):
    ...         print(problem.offers(HasHessian).hessian(np.zeros(1)))
    ...         return tcal.Solution(problem.start, "approximate")
    >>> _ = tcal.fit("constant", [0, 0], [1, 3], "mean", Inspector())
    [[2.]]
    """

    def hessian(self, params: Array, /) -> Array:
        """The objective's second derivatives at `params`, as a square matrix."""


class HasMetric(Protocol):
    """A problem that can say how steeply its objective curves, even at kinks.

    >>> import tcal
    >>> class Inspector:
    ...     def supports(self, problem):
    ...         return True
    ...
    ...     def minimize(self, problem):
    ...         print(problem.offers(HasMetric).metric(np.zeros(1)))
    ...         return tcal.Solution(problem.start, "approximate")
    >>> _ = tcal.fit("constant", [0, 0], [1, 3], "mean", Inspector())
    [[2.]]
    """

    def metric(self, params: Array, /) -> Array:
        """A positive semi-definite stand-in for the Hessian, as in reweighted least squares."""


class HasScale(Protocol):
    """A problem that knows the units of its parameters and of its objective.

    >>> import tcal
    >>> class Inspector:
    ...     def supports(self, problem):
    ...         return True
    ...
    ...     def minimize(self, problem):
    ...         print(problem.offers(HasScale).scale(problem.start).shape)
    ...         return tcal.Solution(problem.start, "approximate")
    >>> _ = tcal.fit("constant", [0, 0], [1, 3], "mean", Inspector())
    (1,)
    """

    def scale(self, params: Array, /) -> Array:
        """For each parameter, the change that moves predictions by about the outcomes' spread."""

    @property
    def negligible(self) -> float:
        """A change in the objective too small to matter: rounding, or the error of smoothing."""


class HasShape(Protocol):
    """A problem that knows whether it is convex, and whether it has flat stretches.

    >>> import tcal
    >>> class Inspector:
    ...     def supports(self, problem):
    ...         return True
    ...
    ...     def minimize(self, problem):
    ...         print(problem.offers(HasShape).convex)
    ...         return tcal.Solution(problem.start, "approximate")
    >>> _ = tcal.fit("constant", [0, 0], [1, 3], "mean", Inspector())
    True
    """

    @property
    def convex(self) -> bool:
        """Whether the objective is known to be convex."""

    @property
    def plateaus(self) -> bool:
        """Whether the measure ignores some thresholds, so that the objective has flat stretches."""


class HasLinearStructure(Protocol):
    """A problem whose model is linear behind a link.

    >>> import tcal
    >>> class Inspector:
    ...     def supports(self, problem):
    ...         return True
    ...
    ...     def minimize(self, problem):
    ...         print(problem.offers(HasLinearStructure).linear.X.shape)
    ...         return tcal.Solution(problem.start, "approximate")
    >>> _ = tcal.fit("constant", [0, 0], [1, 3], "mean", Inspector())
    (2, 1)
    """

    @property
    def linear(self) -> LinearStructure:
        """The design, and the linear programme if there is one."""


class HasPenalty(Protocol):
    """A problem whose objective and derivatives include a penalty. Its kinks are never smoothed.

    >>> import tcal
    >>> class Inspector:
    ...     def supports(self, problem):
    ...         return True
    ...
    ...     def minimize(self, problem):
    ...         print(problem.offers(HasPenalty))
    ...         return tcal.Solution(problem.start, "approximate")
    >>> _ = tcal.fit("constant", [0, 0], [1, 3], "mean", Inspector())  # without penalty=
    None
    """

    @property
    def penalty(self) -> PenaltyWeights:
        """The weights `l1` and `l2` of each parameter."""


class HasSmoothing(Protocol):
    """A problem whose kinks can be rounded, for methods that need a Hessian.

    >>> import tcal
    >>> class Inspector:
    ...     def supports(self, problem):
    ...         return True
    ...
    ...     def minimize(self, problem):
    ...         print(problem.offers(HasSmoothing).smoothed(0.1).gradient(np.array([2.0])).round(9))
    ...         return tcal.Solution(problem.start, "approximate")
    >>> _ = tcal.fit("constant", [0, 0], [1, 3], "median", Inspector())
    [0.]
    """

    def smoothed(self, rounding: float, /) -> Problem:
        """The problem with derivatives whose kinks are rounded over this share of the spread."""


class HasSampling(Protocol):
    """A problem that can be posed on fewer rows, for a cheap first search.

    >>> import tcal
    >>> class Inspector:
    ...     def supports(self, problem):
    ...         return True
    ...
    ...     def minimize(self, problem):
    ...         print(problem.offers(HasSampling).sampled(1000))
    ...         return tcal.Solution(problem.start, "approximate")
    >>> _ = tcal.fit("constant", [0, 0], [1, 3], "mean", Inspector())
    None
    """

    def sampled(self, rows: int, /) -> Problem | None:
        """The problem on about so many random rows, or None if that would save little."""


class HasRelaxation(Protocol):
    """A problem with flat stretches that has an easier relative.

    >>> import tcal
    >>> class Inspector:
    ...     def supports(self, problem):
    ...         return True
    ...
    ...     def minimize(self, problem):
    ...         print(problem.offers(HasRelaxation).relaxed().convex)
    ...         return tcal.Solution(problem.start, "approximate")
    >>> loss = tcal.Loss("mean", tcal.Uniform(0, 2))
    >>> _ = tcal.fit("constant", [0, 0], [1, 3], loss, Inspector())
    True
    """

    def relaxed(self) -> Problem:
        """The problem under Lebesgue measure, whose solution is a good place to search from."""


@attrs.frozen(eq=False)
class Solution:
    """Where an optimizer stopped.

    `gap` bounds the objective's excess over its infimum, if a bound is known. `alternatives` are
    other minima that it met, equally good or not.
    """

    params: Array
    status: Status = attrs.field()
    gap: float | None = None
    message: str = ""
    alternatives: Sequence[Array] = ()

    @status.validator
    def _check(self, _: object, status: object) -> None:
        if status not in get_args(Status):
            raise InputError(f"status must be one of {get_args(Status)}, but is {status!r}.")


@runtime_checkable
class Optimizer(Protocol):
    """A method of minimising a `Problem`, to pass to `fit` or to name in a plugin.

    `fit` keeps the parameters that it returns, and checks its status without solving again.
    `PrefersStandardUnits` is optional, and `tcal.testing.check_optimizer` tests an optimizer.

    >>> import tcal
    >>> class Idle:
    ...     def supports(self, problem):
    ...         return True
    ...
    ...     def minimize(self, problem):
    ...         return tcal.Solution(problem.start, "optimal")
    >>> tcal.fit("linear", [0, 1, 2], [1, 3, 5], "mean", Idle()).status
    'approximate'
    """

    def supports(self, problem: Problem, /) -> bool:
        """Whether it can take this problem. If not, `fit` refuses and says what is lacking."""

    def minimize(self, problem: Problem, /) -> Solution:
        """The best parameters found within the bounds. Leave the problem's arrays unchanged."""


OptimizerLike: TypeAlias = Optimizer | str


@runtime_checkable
class PrefersStandardUnits(Protocol):
    """An optimizer that takes a linear model in coordinates where its design is orthonormal.

    Bounds stay a box. Any other optimizer sees the model's own parameters.

    >>> from tcal.builtin import Newton
    >>> Newton().standard_units
    True
    """

    @property
    def standard_units(self) -> bool: ...


@runtime_checkable
class IsLocal(Protocol):
    """An optimizer that only descends from the start, which "auto" keeps to convex problems.

    >>> from tcal.builtin import Newton
    >>> Newton().local
    True
    """

    @property
    def local(self) -> bool: ...
