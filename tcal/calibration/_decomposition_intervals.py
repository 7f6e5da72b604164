"""The decomposition's parts with intervals.

MCB and DSC credit the isotonic fit with the noise it has fitted, so near zero they are biased
upwards and far from normal. Half as many rows multiply that bias by between 2^(2/3) (a rising
curve) and 2 (a flat one, or few distinct predictions), so random halves of the sample bound it.
With little noise, most rows are a level of the fit by themselves, and the factor falls towards one.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Dependence, Rows, check_rows, first_column
from tcal._engine import (
    Loss,
    LossLike,
    SortedRows,
    as_loss,
    bind_loss,
    check_loss,
    constant_losses,
)
from tcal._inference import (
    ONE_UNIT,
    Estimates,
    critical_value,
    dependence_of,
    finite_losses,
    means_of,
    out_of_sample,
)
from tcal._numerics import as_generator, ends_of_ties
from tcal._results import Estimate, Table, Tabular, run_tasks, table_of
from tcal.core import (
    Array,
    Indices,
    InputError,
    Seed,
    as_count,
    as_number,
)

if TYPE_CHECKING:
    from concurrent.futures import Executor


_Limits: TypeAlias = Callable[[Estimates, Array, float], tuple[float, float]]

_TASKS = 8
_MOST_BIAS = 2.0
"""In units of the gap to the halves: 1/(2^(2/3) − 1), and a little more for small samples."""
_MARGIN = _MOST_BIAS * (2 ** (2 / 3) - 1)


@attrs.frozen(eq=False, repr=False)
class DecompositionIntervals(Tabular):
    """Each part's `.value`, as `decompose` gives it, and an `.interval` for the population's.

    The intervals of `miscalibration` and `discrimination` allow for the upward bias of those
    values, and may lie below them.
    """

    score: Estimate
    miscalibration: Estimate
    discrimination: Estimate
    uncertainty: Estimate

    def table(self) -> Table:
        return table_of([self.score, self.miscalibration, self.discrimination, self.uncertainty])


def decomposition_intervals(
    y: ArrayLike,
    z: ArrayLike,
    loss: LossLike,
    *,
    confidence: float = 0.95,
    resamples: int = 16,
    weights: ArrayLike | None = None,
    dependence: Dependence | None = None,
    rng: Seed = None,
    executor: "Executor | None" = None,
) -> DecompositionIntervals:
    """Confidence intervals for the score, MCB, DSC and UNC that hold near zero too.

    Args:
        y: The outcomes.
        z: The predictions.
        loss: A name such as "poisson", a `Loss`, or a functional for its default loss.
        confidence: The level of the intervals.
        resamples: How often the rows are split in two. Each costs about one decomposition.
        weights: Case weights.
        dependence: `Serial(...)` or `Clustered(...)`. Without it, rows are independent.
        rng: A seed for the random draws, which are otherwise the same each time.
        executor: A `concurrent.futures` executor that shares out the work.

    Returns:
        The score and each of its parts, with a `.value` and an `.interval`.

    >>> decomposition_intervals([0, 1] * 50, [0.5] * 100, "squared").miscalibration.interval[0]
    0.0
    """
    loss = as_loss(loss)
    rows = check_rows(y, {"z": z}, weights=weights, dependence=dependence)
    check_loss(loss, rows, "z")
    return decomposition_intervals_of(
        loss,
        rows,
        rows["z"],
        confidence=confidence,
        resamples=resamples,
        rng=rng,
        executor=executor,
    )


def decomposition_intervals_of(
    loss: Loss,
    rows: Rows,
    z: Array,
    *,
    confidence: float = 0.95,
    resamples: int = 16,
    rng: Seed = None,
    executor: "Executor | None" = None,
) -> DecompositionIntervals:
    """The intervals for checked predictions."""
    confidence = as_number("confidence", confidence, 0, 1)
    resamples = as_count("resamples", resamples, 2, 10**5)
    if len(rows) < 2:
        raise InputError("Intervals need at least two rows. `decompose` takes a single one.")
    ordered = SortedRows.of(rows, z)
    losses, levels = _losses(loss, ordered)
    own, recalibrated, constant = map(ordered.unsorted, losses)
    finite_losses("z", own, rows)
    finite_losses("The best constant", constant, rows)

    seeds = as_generator(rng, first_column(rows.y), z).integers(2**63, size=resamples)
    blocks = dependence_of(rows, own - recalibrated).blocks()[ordered.order]
    work = partial(_halves, loss, ordered, blocks)
    tasks = np.array_split(seeds, min(_TASKS, resamples))
    halves = np.concatenate(list(run_tasks(work, tasks, executor, "Resampling")))

    # The bias grows as the levels a row do, and more slowly once few rows are left to share one.
    growth = 2 * float(halves[:, :, -1].mean()) / levels - 1
    gain = partial(_gain, growth * (1 - levels / len(rows)))

    def estimate(name: str, losses: Array, limits: _Limits, part: int) -> Estimate:
        mean = means_of(rows, losses)
        low, high = limits(mean, halves[:, :, part], confidence)
        interval = (max(low, 0.0), max(high, 0.0))
        value, reason = max(mean.values.item(), 0.0), None
        if mean.errors.item() == np.inf:
            reason = ONE_UNIT
        return Estimate(
            name, value, interval, confidence, out_of_sample(rows, loss.functional), reason
        )

    return DecompositionIntervals(
        estimate("score", own, _minimum, 0),
        estimate("miscalibration", own - recalibrated, gain, 1),
        estimate("discrimination", constant - recalibrated, gain, 2),
        estimate("uncertainty", constant, _minimum, 3),
    )


def _losses(loss: Loss, rows: SortedRows) -> tuple[tuple[Array, Array, Array], int]:
    """Each row's loss under z, its recalibration and the best constant; and the fit's levels."""
    bound = bind_loss(loss, rows.y)
    fit = rows.recalibrated(loss.functional)
    losses = bound.per_row(rows.z), bound.per_row(fit), constant_losses(bound, rows.weights)
    return losses, int(np.count_nonzero(ends_of_ties(fit)))


def _halves(loss: Loss, rows: SortedRows, blocks: Indices, seeds: Indices) -> Array:
    """The four parts of each half, in proportion to its weight, and its levels: seed × half × 5."""
    parts = np.empty((len(seeds), 2, 5))
    total = len(rows.z) if rows.weights is None else rows.weights.sum()
    for split, seed in enumerate(seeds):
        first = np.random.default_rng(seed).permutation(np.arange(blocks.max() + 1) % 2 == 0)[
            blocks
        ]
        for side, chosen in enumerate(map(np.flatnonzero, (first, ~first))):
            z, weights = rows.z[chosen], None if rows.weights is None else rows.weights[chosen]
            half = SortedRows(rows.y[chosen], z, weights, chosen, ends_of_ties(z))
            losses, levels = _losses(loss, half)
            own, recalibrated, constant = map(half.mean, losses)
            share = (len(z) if weights is None else weights.sum()) / total
            parts[split, side] = own, own - recalibrated, constant - recalibrated, constant, levels
            parts[split, side, :-1] *= 2 * share
    return np.maximum(parts, 0)


def _minimum(mean: Estimates, halves: Array, confidence: float) -> tuple[float, float]:
    """For a mean loss that a fitted constant lowers by bias·χ²₁. The score has no such bias.

    The fitted constant also stands in for the true one in the variance, which can vanish by chance,
    as for events of frequency one half. So that term joins the margins on both sides.
    """
    value, (low, high) = mean.values.item(), mean.interval(confidence)
    bias = max(value - float(halves.mean()), 0.0)
    fitted = bias * float(critical_value(confidence, mean.freedom[0])) ** 2
    below, above = np.hypot([value - low, high - value], fitted).tolist()
    return value - below, value + above + bias


def _gain(growth: float, mean: Estimates, halves: Array, confidence: float) -> tuple[float, float]:
    """The gains g that the estimate fits, if it has mean g + bias and variance rate·(g + bias/2).

    That is the law of a non-central χ², as for the explained sum of squares in a regression.
    Halving the rows raises the bias by the share `growth`.
    """
    value, error = mean.values.item(), mean.errors.item()
    if error == np.inf:
        return 0.0, np.inf
    if not (typical := float(halves.mean())):
        return 0.0, 0.0
    gap = max(typical - value, 0.0)
    rate = float(np.mean((np.diff(halves) / typical) ** 2)) * typical / 4
    if value > 1e-9 * typical:
        rate = error / value * error
    spread = float(critical_value(confidence, mean.freedom[0])) ** 2 * rate

    def limit(bias: float, side: int) -> float:
        # With t = g + bias/2, this solves (excess − t)² = spread·t.
        excess = max(value - bias / 2, 0.0)
        root = excess + spread / 2 + side * np.sqrt(spread) * np.sqrt(excess + spread / 4)
        return float(root - min(bias / 2, value))

    # A heavy row is fitted in any half too, so its bias, about `rate`, leaves no gap.
    most = max(gap * max(_MOST_BIAS, _MARGIN / growth), rate) if growth > 0 else np.inf
    return limit(most, -1), limit(gap, 1)
