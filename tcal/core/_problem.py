"""What an optimizer is given, and what it returns."""

from collections.abc import Callable, Sequence
from typing import Literal, Protocol, TypeAlias, get_args, runtime_checkable

import attrs
import numpy as np

from tcal.core._model import Bounds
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
    """The objective is a sum of terms, each a function of one entry of design @ params.

    `kinks` describes it in full where it is a linear programme. `steps` does so where it is
    piecewise constant: term i rises by steps[1][k, i] as its entry reaches steps[0][k].
    """

    design: Array
    kinks: Kinks | None = None
    steps: tuple[Array, Array] | None = None


@attrs.frozen(eq=False, kw_only=True)
class Problem:
    """Minimise `objective`, a mean loss, within `bounds`.

    The objective is never negative, and is infinite where a prediction leaves the loss's domain.
    An optimizer may stop within `tolerance` of the infimum. The first five fields always exist;
    the others are None where they do not, and an optimizer may ignore them.
    """

    objective: Callable[[Array], float]
    start: Array
    bounds: Bounds = attrs.field()
    tolerance: float = 0.0
    rng: "np.random.Generator" = attrs.field(factory=lambda: np.random.default_rng(0))

    gradient: Callable[[Array], Array] | None = None
    """A subgradient at a kink, and NaN outside the domain. None if the objective jumps."""
    hessian: Callable[[Array], Array] | None = None
    """None if the gradient jumps."""
    metric: Callable[[Array], Array] | None = None
    """A positive semi-definite stand-in for the Hessian, as in reweighted least squares."""
    scale: Callable[[Array], Array] | None = None
    """For each parameter, the change that moves predictions by about the outcomes' spread."""
    negligible: float = 0.0
    """A change in the objective too small to matter: rounding, or the error of smoothing."""
    convex: bool = False
    plateaus: bool = False
    """Whether the measure ignores some thresholds, so that the objective has flat stretches."""
    linear: LinearStructure | None = None
    smoothed: "Callable[[float], Problem] | None" = None
    """The problem with derivatives whose kinks are rounded over this share of the spread."""
    sampled: "Callable[[int], Problem | None] | None" = None
    """The problem on about so many random rows, or None if that would save little."""
    relaxed: "Callable[[], Problem] | None" = None
    """The problem under Lebesgue measure, whose solution is a good place to search from."""

    @bounds.default
    def _unbounded(self) -> Bounds:
        return np.full(len(self.start), -np.inf), np.full(len(self.start), np.inf)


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
    def supports(self, problem: Problem, /) -> bool: ...

    def minimize(self, problem: Problem, /) -> Solution: ...


OptimizerLike: TypeAlias = Optimizer | str


@runtime_checkable
class PrefersStandardUnits(Protocol):
    """An optimizer that takes a linear model in coordinates where its design is orthonormal.

    Bounds stay a box. Any other optimizer sees the model's own parameters.
    """

    @property
    def standard_units(self) -> bool: ...


@runtime_checkable
class IsLocal(Protocol):
    """An optimizer that only descends from the start, which "auto" keeps to convex problems."""

    @property
    def local(self) -> bool: ...
