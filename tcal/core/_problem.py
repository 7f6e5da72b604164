"""What an optimizer is given, and what it returns."""

from collections.abc import Callable
from typing import Literal, Protocol, TypeAlias, runtime_checkable

import attrs

from tcal.core._types import Array

Status: TypeAlias = Literal["optimal", "local", "approximate", "diverging", "failed"]


@attrs.frozen(eq=False)
class Problem:
    objective: Callable[[Array], float]
    start: Array


@attrs.frozen(eq=False)
class Solution:
    params: Array
    status: Status
    gap: float | None = None
    message: str = ""


@runtime_checkable
class Optimizer(Protocol):
    def supports(self, problem: Problem, /) -> bool: ...

    def minimize(self, problem: Problem, /) -> Solution: ...


OptimizerLike: TypeAlias = Optimizer | str
