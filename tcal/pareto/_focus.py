"""Quick Pareto-optimal fits, under losses that stress a range of ranks of the predictions."""

from functools import partial
from typing import TYPE_CHECKING

import attrs
import numpy as np

from tcal._engine import Loss
from tcal._results import run_tasks
from tcal.core import Array, Lebesgue
from tcal.fitting import fit_rows
from tcal.pareto._scores import TIE
from tcal.pareto._study import Study

if TYPE_CHECKING:
    from concurrent.futures import Executor

_FOCI = 5
_REFITS = 3


@attrs.frozen
class Focus:
    """The predictions whose ranks, as shares, lie from `start` to `start + share`."""

    start: float
    share: float

    def stress(self, z: Array) -> Array:
        """The loss's density at each prediction. A trace elsewhere keeps the fit unique."""
        low, high = np.quantile(z, [self.start, min(self.start + self.share, 1)], method="nearest")
        rounding = TIE * np.abs(z).max()
        inside = (z >= low - rounding) & (z <= high + rounding)
        return np.where(inside, 1.0, self.share**4 / 4)


def foci(share: float) -> list[Focus]:
    return [Focus(start, share) for start in np.linspace(0, 1 - share, _FOCI).tolist()]


def focused_fits(
    study: Study,
    params: Array,
    share: float,
    rng: "np.random.Generator",
    executor: "Executor | None",
) -> Array:
    """One fit a row, from the lowest predictions of the overall fit `params` to the highest."""
    tasks = list(zip(foci(share), rng.integers(2**32, size=_FOCI).tolist(), strict=True))
    fits = run_tasks(partial(_fit, study, params), tasks, executor, "Fitting with a focus")
    return np.array(list(fits))


def _fit(study: Study, params: Array, task: tuple[Focus, int]) -> Array:
    """Seek Σ w·h(m)·V·∇m = 0 by refitting with h as weights, so that no row can escape the loss."""
    focus, seed = task
    rows, loss = study.rows, Loss(study.functional, Lebesgue())
    first = study.predict(params)
    stress = focus.stress(first)
    for _ in range(_REFITS):
        weighted = attrs.evolve(rows, weights=rows.weighted(stress))
        params = fit_rows(study.model, weighted, loss, start=params, rng=seed).params
        z = study.predict(params)
        # A fit that turns the order round must keep its rows.
        turned = (z - z.mean()) @ np.sign(first - first.mean()) < 0
        last, stress = stress, focus.stress(-z if turned else z)
        if np.mean(stress != last) < 0.01:
            break
    return params
