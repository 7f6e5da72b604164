"""How far an isotonic fit strays from the curve that it estimates.

Near the curve g, V(η, y) ≈ V(g, y) + V′·(η − g). So the fit behaves as the least-squares isotonic
regression of g − V/V′ with weights w·V′, for every functional. A resample draws the noise Σ w·V
of each of many narrow cells and fits those, so it costs little whatever the number of rows.
"""

from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import attrs
import numpy as np

from tcal._data import Rows
from tcal._engine import SortedRows, bind
from tcal._inference import Cells, Evidence, dependence_of, even_edges, slopes_of_mean
from tcal._numerics import as_generator, chunks, ratio
from tcal._results import run_tasks
from tcal.calibration._noise import DependentNoise, IndependentNoise, Neighbourhoods, local_noise
from tcal.core import Array, IdentificationFunction, Indices, Seed

if TYPE_CHECKING:
    from concurrent.futures import Executor

_TASKS = 8
_MOST_RUNS = 64
_VALUES_AT_ONCE = 1 << 17


def deviations(
    functional: IdentificationFunction,
    rows: SortedRows,
    fit: Array,
    cells: Cells,
    shown: Indices,
    in_time: Rows,
    *,
    calibrated: bool,
    resamples: int,
    rng: Seed,
    executor: "Executor | None",
) -> tuple[Array, Array]:
    """The fit less the true curve in the `shown` cells, one row a resample.

    The true curve is the diagonal if `calibrated`, and else the smoothed fit. Also returns the
    share by which each cell's estimated variance would grow were the curve one unit higher.
    """
    wide = Cells(rows.order, even_edges(rows.z, round(1.5 * len(rows.z) ** 0.25)))
    estimate = _smoothed(rows, fit, wide)
    curve = rows.z if calibrated else estimate
    evidence = Evidence.of(functional, rows.y, estimate, rows.weights)
    assumed = evidence
    if evidence.pair is not None and calibrated:
        assumed = Evidence.of(functional, rows.y, curve, rows.weights)
    near = Neighbourhoods.of(cells, len(wide), rows.weights)
    scores = evidence.balanced(wide) * (evidence.unit / assumed.unit)
    own = local_noise(near, scores, assumed, known=calibrated)
    slopes = _mean_slopes(functional, attrs.evolve(rows, z=estimate), wide, evidence.step)
    pulls = near.pooled(slopes * near.weights, 1) / assumed.unit
    noise: IndependentNoise | DependentNoise = own
    if not in_time.dependence.independent:
        dependence = dependence_of(in_time, cells.unsorted(scores))
        runs = min(max(len(np.unique(fit[cells.middles])) // 4, len(wide)), _MOST_RUNS)
        noise = DependentNoise.of(own, scores, cells, runs, dependence)
    model = _Linearised(near.means(curve), pulls, noise)
    # Noise that moves the curve by less than the smallest floats is none.
    spreads = own.spreads * (own.spreads > 1e-290 * pulls)
    growth = -ratio(own.skewness * pulls, spreads) * (assumed.pair is None or not calibrated)

    seeds = as_generator(rng).integers(2**63, size=_TASKS).tolist()
    counts = [len(part) for part in np.array_split(range(resamples), _TASKS)]
    tasks = [task for task in zip(seeds, counts, strict=True) if task[1]]
    draws = run_tasks(partial(model.resample, shown), tasks, executor, "Resampling")
    return np.concatenate(list(draws)), growth[shown]


@attrs.frozen(eq=False)
class _Linearised:
    """Each cell's part of the curve, its weight Σ w·V′, and the law of its noise."""

    curve: Array
    pulls: Array
    noise: IndependentNoise | DependentNoise

    def resample(self, shown: Indices, task: tuple[int, int]) -> Array:
        from scipy.optimize import isotonic_regression

        rng, fits = np.random.default_rng(task[0]), []
        for part in chunks(task[1], _VALUES_AT_ONCE // len(self.noise)):
            means = self.curve - self.noise.draw(rng, part.stop - part.start) / self.pulls
            fits += [isotonic_regression(each, weights=self.pulls).x[shown] for each in means]
        return np.asarray(np.array(fits) - self.curve[shown])


def _smoothed(rows: SortedRows, fit: Array, wide: Cells) -> Array:
    """The fit as a broken line through its means. Resampling around steps would not be valid."""
    if not np.isfinite(fit[[0, -1]]).all():
        fit = np.clip(fit, rows.z[0], rows.z[-1])
    firsts, lasts = wide.edges[:-1], wide.edges[1:] - 1
    knots, values = (
        np.clip(wide.sums(each) / wide.sizes, each[firsts], each[lasts]) for each in (rows.z, fit)
    )
    if len(wide) == 1:
        return np.full(len(fit), values[0])
    rises = ratio(np.diff(values), np.diff(knots))
    ends = values[[0, -1]] + rises[[0, -1]] * (rows.z[[0, -1]] - knots[[0, -1]])
    ends = np.clip(ends, fit[0], fit[-1])
    knots, values = np.r_[rows.z[0], knots, rows.z[-1]], np.r_[ends[0], values, ends[1]]
    return np.asarray(np.interp(rows.z, knots, values))


def _mean_slopes(
    functional: IdentificationFunction,
    rows: SortedRows,
    wide: Cells,
    step: tuple[float, float] | None,
) -> Array:
    """The slope of E V at each row's `z`, kept above zero."""
    parts = [attrs.evolve(rows, y=rows.y[a:b], z=rows.z[a:b]) for a, b in pairwise(wide.edges)]
    slopes = np.concatenate([_slopes(functional, part, step) for part in parts])
    least = 1e-3 * (np.median(wide.sums(slopes) / wide.sizes) or slopes.mean() or 1)
    return np.asarray(np.maximum(slopes, least))


def _slopes(
    functional: IdentificationFunction, rows: SortedRows, step: tuple[float, float] | None
) -> Array:
    """For a step V, from the spacing of the residuals' quantiles.

    A cell may hold only a row or two beyond a quantile, too few for boxes around it. Far into a
    tail, quantiles are nearly linear in the log-odds of their level, so a wide spacing serves.
    """
    from scipy.special import expit, logit

    bound = bind(functional, rows.y)
    if step is None:
        return slopes_of_mean(bound, rows.z)
    (low, high), residuals = step, bound.roots - rows.z
    count, level = len(residuals), low / (low - high)
    width = 2.5 * (count * level * (1 - level)) ** -0.2
    farthest = np.log(2 * count - 1)
    centre = np.clip(logit(level), -farthest, farthest)
    odds = np.clip([centre - width, centre + width], -farthest, farthest)
    with np.errstate(invalid="ignore"):
        spacing = float(np.ptp(np.quantile(residuals, expit(odds), method="hazen")))
    if not 0 < spacing < np.inf:
        return slopes_of_mean(bound, rows.z)
    return np.full(count, (high - low) * level * (1 - level) * np.ptp(odds) / spacing)
