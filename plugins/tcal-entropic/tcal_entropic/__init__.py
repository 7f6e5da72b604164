"""A tcal plugin that adds the functional `entropic:γ` and the optimizer `nelder-mead`."""

from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np

import tcal


@attrs.frozen
class Entropic:
    """Entropic risk, log E[exp(γY)] / γ, with V = 1 − exp(γ(y − z)).

    Only `__call__` is required. The other two methods make fits and scores faster.
    """

    gamma: float

    def __attrs_post_init__(self) -> None:
        tcal.as_number("gamma", self.gamma, lower=0)

    def __call__(self, z: tcal.Array, y: tcal.Array, /) -> tcal.Array:
        return -np.expm1(self.gamma * (y - z))

    def slope(self, z: tcal.Array, y: tcal.Array, /) -> tcal.Array:
        return self.gamma * np.exp(self.gamma * (y - z))

    def closed_form_loss(
        self, z: tcal.Array, y: tcal.Array, measure: tcal.Measure, /
    ) -> tcal.Array | None:
        if not isinstance(measure, tcal.Lebesgue):
            return None
        with np.errstate(over="ignore"):
            x = self.gamma * (z - y)
            # For small x the two terms cancel, and their series takes over.
            series = x * x * (1 / 2 - x / 6 + x * x / 24)
            return np.where(np.abs(x) < 1e-4, series, x + np.expm1(-x)) / self.gamma


@attrs.frozen
class NelderMead:
    """SciPy's simplex search, restarted until it stops improving. It needs no derivatives."""

    restarts: int = 20

    def supports(self, problem: tcal.Problem, /) -> bool:
        shape = problem.offers(tcal.HasShape)
        return not (shape and shape.plateaus)

    def minimize(self, problem: tcal.Problem, /) -> tcal.Solution:
        params, value = problem.start, problem.objective(problem.start)
        for _ in range(self.restarts):
            found = _search(problem, params)
            if (lower := problem.objective(found)) >= value * (1 - 1e-13) - problem.tolerance:
                return tcal.Solution(params, "local", message="A restart found nothing better.")
            params, value = found, lower
        return tcal.Solution(params, "failed", message="It was still improving; raise restarts.")


def _search(problem: tcal.Problem, origin: tcal.Array) -> tcal.Array:
    """One search, in steps of the parameters' own scale so that units do not matter."""
    from scipy.optimize import minimize

    units = problem.offers(tcal.HasScale)
    unit = units.scale(origin) if units else np.ones(len(origin))

    def place(steps: tcal.Array) -> tcal.Array:
        return np.clip(origin + unit * steps, *problem.bounds)

    def objective(steps: tcal.Array) -> float:
        return problem.objective(place(steps))

    simplex = np.vstack([np.zeros(len(origin)), np.diag(problem.rng.normal(size=len(origin)))])
    options: Any = {"initial_simplex": simplex, "xatol": 1e-9, "fatol": np.inf}
    return place(minimize(objective, simplex[0], method="Nelder-Mead", options=options).x)


@tcal.hookimpl
def tcal_functionals() -> Mapping[str, Callable[..., tcal.IdentificationFunction]]:
    return {"entropic": Entropic}


@tcal.hookimpl
def tcal_optimizers() -> Mapping[str, Callable[..., tcal.Optimizer]]:
    return {"nelder-mead": NelderMead}
