"""The squared kernel calibration error and its test.

SKCE = E h(i, j) for independent rows i and j, and is zero exactly when each outcome follows its
forecast (Widmann, Lindsten and Zachariah, "Calibration tests beyond classification").

The null distribution of Σ h(i, j) is that of Σ sᵢ·sⱼ·h(i, j) for random signs s. Signs alone would
reject a forecast of rare events whenever none occurred. So the draws are shared between the
observed h and replicas of it, whose outcomes are drawn from the forecasts, and the replicas' own
sums set a floor under the p-value.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._inference import drawn_pvalue
from tcal._numerics import chunks
from tcal._results import p_is, run_tasks
from tcal.core import Array, InputError, Seed, as_count, as_number
from tcal.distributional._forecasts import (
    DistributionLike,
    Forecast,
    check_forecast,
    private_generator,
)
from tcal.distributional._kernel import Terms, member_noise, terms_of
from tcal.distributional._scipy import Normals

if TYPE_CHECKING:
    from concurrent.futures import Executor

Estimator: TypeAlias = Literal["auto", "unbiased", "biased", "block"]

LARGEST_BLOCK = 2000
"""The most rows whose pairs are all formed."""
_SMALLEST_BLOCK = 16
_DRAWS_A_TASK = 2**17
_TASKS_AT_ONCE = 64
_ROUNDING = 1e-13
"""Terms are differences of numbers up to 1, so those of this size are noise."""
_NO_SUBNORMALS = 1e-19
"""Adding this lifts terms out of the range in which single precision is very slow."""
_SIGNS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1) * np.float32(2) - 1
"""The eight signs that each byte stands for."""


@attrs.frozen(eq=False, repr=False)
class KernelTest:
    """`statistic` estimates the squared kernel calibration error. Only "biased" cannot be negative.

    `draws` is 0 for the block estimator, whose p-value comes from the bootstrap's moments.
    """

    statistic: float
    pvalue: float
    estimator: Literal["unbiased", "biased", "block"]
    block_size: int
    prediction_scale: float
    outcome_scale: float
    draws: int
    rows: int
    assumptions = "rows are independent"

    def __repr__(self) -> str:
        method = f"{self.estimator} estimator, {self.draws:,} bootstrap draws"
        if self.estimator == "block":
            method = f"block estimator, random blocks of {self.block_size:,}, approximate p-value"
            if self.rows > LARGEST_BLOCK:
                method += f" (all pairs are used only up to {LARGEST_BLOCK:,} rows)"
        return (
            f"Kernel calibration test: SKCE = {self.statistic:.4g}, {p_is(self.pvalue)}\n"
            f"{self.rows:,} rows, taken as independent and unweighted; {method}\n"
            f"Length scales: {self.prediction_scale:.4g} between forecasts, "
            f"{self.outcome_scale:.4g} between outcomes"
        )


def kernel_test(
    y: ArrayLike,
    distribution: DistributionLike,
    *,
    estimator: Estimator = "auto",
    prediction_scale: float | None = None,
    outcome_scale: float | None = None,
    block_size: int | None = None,
    draws: int = 1999,
    rng: Seed = None,
    executor: "Executor | None" = None,
) -> KernelTest:
    """Test that each outcome follows its forecast, for independent, unweighted rows.

    The kernel is exp(−W₂(p, p′)/prediction_scale)·exp(−(y − y′)²/(2·outcome_scale²)). Normal
    forecasts have closed forms; other families are integrated numerically.

    Args:
        y: The outcomes.
        distribution: A SciPy distribution, or an ensemble with one column a member.
        estimator: "unbiased", "biased" or "block". "auto" is the unbiased one up to 2,000 rows, and
            the block estimator beyond.
        prediction_scale: In the units of y. By default, the median W₂ between forecasts that
            differ.
        outcome_scale: In the units of y. By default, the median distance between outcomes that
            differ.
        block_size: The rows in a block of the block estimator. By default it follows from n.
        draws: The number of bootstrap draws.
        rng: A seed for the random draws, which are otherwise the same each time.
        executor: A `concurrent.futures` executor that shares out the work.

    Returns:
        The `.pvalue`, the squared kernel calibration error as `.statistic`, and the scales used.

    >>> from scipy import stats
    >>> x = np.linspace(0, 1, 50)
    >>> kernel_test(x + 1, stats.norm(x, 0.5)).pvalue < 0.01
    True
    """
    rows, forecast = check_forecast(y, distribution)
    n, draws = len(rows), as_count("draws", draws, most=10**7)
    chosen, size = _choose(estimator, block_size, n)
    scales = _length("prediction_scale", prediction_scale), _length("outcome_scale", outcome_scale)
    generator = private_generator(rng, rows.y)
    replicas = min(_replicas(rows.y, forecast, size), draws)
    terms, *used = terms_of(rows.y, forecast, scales, replicas, generator)
    if chosen == "block":
        statistic, pvalue, size = _block_test(terms, size, generator, executor)
        return KernelTest(statistic, pvalue, chosen, size, used[0], used[1], 0, n)

    whole = terms.take(np.arange(n)[None])
    counts = [part.stop - part.start for part in chunks(draws, _DRAWS_A_TASK)]
    tasks = [(whole, count, generator.spawn(1)[0]) for count in counts]
    answers = list(run_tasks(_bootstrap, tasks, executor))
    totals, diagonal, _ = answers[0]
    statistic = float(totals[0]) / (n * (n - 1))
    if chosen == "biased":
        statistic = max(float(totals[0]) + diagonal, 0) / n**2
        if isinstance(forecast, np.ndarray):
            statistic = max(statistic - member_noise(forecast, used[1]) / n, 0.0)
    reached = sum(answer[2] for answer in answers)
    pvalue = max(drawn_pvalue(reached, draws), _floor(totals, n * n))
    return KernelTest(statistic, pvalue, chosen, n, used[0], used[1], draws, n)


def _choose(
    estimator: Estimator, block_size: int | None, n: int
) -> tuple[Literal["unbiased", "biased", "block"], int]:
    if estimator not in get_args(Estimator):
        raise InputError(f"estimator must be one of {get_args(Estimator)}, but is {estimator!r}.")
    if n < 2:
        raise InputError("y has one row, but the kernel test compares pairs. Pass at least two.")
    if estimator == "auto":
        estimator = "block" if n > LARGEST_BLOCK or block_size is not None else "unbiased"
    if estimator != "block":
        if block_size is not None:
            raise InputError(f"block_size is for the block estimator, not the {estimator} one.")
        size = n
    elif block_size is None:
        # As many pairs as the largest whole sample has, so that power does not drop at the limit.
        size = max(LARGEST_BLOCK**2 // n, _SMALLEST_BLOCK) if n > LARGEST_BLOCK else n**0.5 + 1
    else:
        size = as_count("block_size", block_size, 2, most=np.inf)
    if min(size, n) > LARGEST_BLOCK:
        raise InputError(
            f"All pairs are formed among at most {LARGEST_BLOCK:,} rows, but this asks for "
            f"{min(size, n):,}. Use estimator='block', with a block_size within that limit."
        )
    return estimator, int(min(size, n))


def _length(name: str, value: float | None) -> float | None:
    return None if value is None else as_number(name, value, 0)


def _replicas(y: Array, forecast: Forecast, size: int) -> int:
    """How many sets of outcomes to use. The fewer rows carry the variance, the more are needed."""
    varying: float = len(y)
    if isinstance(forecast, Normals):
        return int(np.clip(2**16 // (len(y) * size), 1, 64))
    if isinstance(forecast, np.ndarray):
        varying = np.count_nonzero(forecast != y[:, None]) / forecast.shape[1]
    elif forecast.is_discrete:
        varying -= forecast.call("pmf", y).sum()
    most = 64 if len(y) * size <= 2**16 else 32
    return int(np.clip(2**15 // max(varying, 1), 2, most))


def _floor(totals: Array, pairs: int) -> float:
    """A low estimate of the share of replicas whose Σ h reaches the observed one, the first."""
    reached = np.count_nonzero(totals[1:] >= _less_rounding(totals[0], pairs))
    return float(reached - 1.5 * np.sqrt(reached)) / len(totals)


def _less_rounding(total: float, pairs: int) -> float:
    """What a sum must reach to count as a tie, if it was formed in single precision."""
    return float(total - 1e-5 * abs(total) - _ROUNDING * pairs)


def _bootstrap(task: tuple[Terms, int, np.random.Generator]) -> tuple[Array, float, int]:
    """Each replica's Σ h, the observed trace, and how many draws reach the observed Σ h."""
    terms, draws, generator = task
    n, replicas = terms.outcomes.shape[1:]
    totals, diagonals, reached = np.empty(replicas), np.empty(replicas), 0
    for replica, (h,) in enumerate(terms.matrices()):
        diagonals[replica] = np.trace(h)
        np.fill_diagonal(h, 0)
        totals[replica] = h.sum()
        for sums in _signed_sums(h, (draws + replica) // replicas, generator):
            reached += int(np.count_nonzero(sums >= _less_rounding(totals[0], n * n)))
    return totals, float(diagonals[0]), reached


def _signed_sums(h: Array, draws: int, generator: np.random.Generator) -> Iterable[Array]:
    """Draws of sᵀ·h·s, a batch at a time."""
    n = len(h)
    single = (h + _NO_SUBNORMALS).astype(np.float32)
    for part in chunks(draws, max(2**16 // n, 256)):
        count = part.stop - part.start
        words = generator.bit_generator.random_raw(count * n // 64 + 1)
        signs = _SIGNS.take(words.view(np.uint8), axis=0).ravel()[: count * n].reshape(n, count)
        yield np.einsum("ij,ij->j", single @ signs, signs)


def _block_test(
    terms: Terms, size: int, generator: np.random.Generator, executor: "Executor | None"
) -> tuple[float, float, int]:
    """The mean of h within random blocks, its p-value, and the size of the largest block."""
    n = len(terms.outcomes)
    count = min(-(-n // size), n // 2)
    small, extra = divmod(n, count)
    larger, smaller = np.split(generator.permutation(n), [extra * (small + 1)])
    parts = [
        blocks[part]
        for blocks in (larger.reshape(-1, small + 1), smaller.reshape(-1, small))
        for part in chunks(len(blocks), min(2**17 // small**2, 2048 // small))
    ]
    sums = np.zeros(2 + terms.outcomes.shape[1])
    for batch in chunks(len(parts), _TASKS_AT_ONCE):
        sums = sum(run_tasks(_block_sums, list(map(terms.take, parts[batch])), executor), sums)
    variance, third, totals = sums[0], sums[1], sums[2:]
    pairs = count * small * (small - 1) + 2 * extra * small
    pvalue = 1.0
    if variance > _ROUNDING**2 * pairs:
        pvalue = max(_tail(totals[0], variance, third), _floor(totals, pairs))
    return float(totals[0] / pairs), pvalue, small + (extra > 0)


def _block_sums(terms: Terms) -> Array:
    """The second and third cumulants of the null distribution, then each replica's Σ h."""
    size, replicas = terms.outcomes.shape[1:]
    # The third costs a matrix product and matters less, so large blocks take it from fewer.
    cubed = min(replicas, 1 + 1024 // size)
    sums = np.zeros(2 + replicas)
    for replica, h in enumerate(terms.matrices()):
        h.reshape(len(h), -1)[:, :: size + 1] = 0
        sums[0] += 2 * np.vdot(h, h) / replicas
        if replica < cubed:
            sums[1] += np.vdot(8 * (h @ h) + 4 * h * h, h) / cubed
        sums[2 + replica] = h.sum()
    return sums


def _tail(total: float, variance: float, third: float) -> float:
    """The upper tail of the shifted gamma distribution with mean zero and these cumulants."""
    from scipy.special import gammaincc

    sd = np.sqrt(variance)
    shape = 4 / np.clip(third / sd**3, 1e-3, np.sqrt(8)) ** 2
    return float(gammaincc(shape, max(shape + total / sd * np.sqrt(shape), 0)))
