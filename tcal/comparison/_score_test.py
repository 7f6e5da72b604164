"""Comparing two mean losses: the Diebold–Mariano test."""

import math
from typing import Literal, TypeAlias, get_args

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import GLANCE, Dependence, Rows, check_rows
from tcal._engine import BoundLoss, LossLike, as_loss, check_loss
from tcal._inference import (
    ONE_UNIT,
    Estimates,
    Evidence,
    finite_losses,
    means_of,
    out_of_sample,
)
from tcal._numerics import SQUARABLE, chunks, ratio, typical
from tcal._results import p_is, percent
from tcal.core import EPSILON, Array, InputError, as_number, take

Alternative: TypeAlias = Literal["two-sided", "less", "greater"]

_CLAIMS = {"two-sided": "differ", "less": "favour the first", "greater": "favour the second"}


@attrs.frozen(eq=False, repr=False)
class ScoreTest:
    """`difference` is the first mean loss less the second, so a negative one favours the first.

    `statistic` is the difference over its `standard_error`. The `pvalue` and the two-sided
    `interval` come from Student's t, widened on the side to which the differences are skewed.
    """

    difference: float
    standard_error: float
    statistic: float
    pvalue: float
    interval: tuple[float, float]
    confidence: float
    alternative: Alternative
    assumptions: str
    why_no_errors: str | None = None
    """Why the error is infinite, if it cannot be estimated."""

    def __repr__(self) -> str:
        low, high = self.interval
        if self.why_no_errors:
            return f"No score test: {self.why_no_errors}.\n  first − second = {self.difference:.5g}"
        return (
            f"Score test: {p_is(self.pvalue)} against expected losses that "
            f"{_CLAIMS[self.alternative]} (statistic {self.statistic:.3g})\n"
            f"  first − second = {self.difference:.5g}, "
            f"{percent(self.confidence)} interval [{low:.5g}, {high:.5g}]\n"
            f"  Assumes that {self.assumptions}."
        )


def score_test(
    y: ArrayLike,
    first: ArrayLike,
    second: ArrayLike,
    loss: LossLike,
    *,
    weights: ArrayLike | None = None,
    dependence: Dependence | None = None,
    alternative: Alternative = "two-sided",
    confidence: float = 0.95,
) -> ScoreTest:
    """Test that two forecasts have the same expected loss (Diebold and Mariano).

    Args:
        y: The outcomes.
        first: The first forecast's predictions.
        second: The second forecast's predictions.
        loss: A name such as "poisson", a `Loss`, or a functional for its default loss.
        weights: Case weights.
        dependence: `Serial(...)` or `Clustered(...)`. Without it, rows are independent.
        alternative: "two-sided", "less" (the first has the lower loss) or "greater".
        confidence: The level of the interval.

    Returns:
        The `.difference` of the mean losses, first less second, its `.interval` and the `.pvalue`.

    >>> score_test([0, 1, 2, 3], [0, 1, 2, 4], [1, 3, 1, 1], "squared").difference
    -2.25
    """
    loss = as_loss(loss)
    rows = check_rows(y, {"first": first, "second": second}, weights=weights, dependence=dependence)
    bound = check_loss(loss, rows, "first", "second")
    return score_test_of(
        rows, bound, rows["first"], rows["second"], alternative=alternative, confidence=confidence
    )


def score_test_of(
    rows: Rows,
    bound: BoundLoss,
    first: Array,
    second: Array,
    *,
    alternative: Alternative = "two-sided",
    confidence: float = 0.95,
) -> ScoreTest:
    """The test of two checked forecasts."""
    confidence = as_number("confidence", confidence, 0, 1)
    if alternative not in _CLAIMS:
        raise InputError(f"alternative must be in {get_args(Alternative)}, not {alternative!r}.")
    mean = mean_difference(rows, bound, first, second)
    difference, error = mean.values.item(), mean.errors.item()
    less, greater = mean.tails()
    pvalues = {"less": less, "greater": greater, "two-sided": min(2 * less, 2 * greater, 1.0)}
    return ScoreTest(
        difference,
        error,
        difference / error if error else (math.copysign(np.inf, difference) if difference else 0.0),
        pvalues[alternative],
        mean.interval(confidence),
        confidence,
        alternative,
        out_of_sample(rows, bound.loss.functional, mean.description),
        ONE_UNIT if error == np.inf else None,
    )


def mean_difference(rows: Rows, bound: BoundLoss, first: Array, second: Array) -> Estimates:
    differences = loss_differences(rows, bound, first, second)
    return means_of(rows, differences, _known_skew(rows, differences, bound, first, second))


def loss_differences(rows: Rows, bound: BoundLoss, first: Array, second: Array) -> Array:
    if not np.isfinite(differences := bound.excess(first, second)).all():
        for name, z in (("first", first), ("second", second)):
            finite_losses(name, bound.per_row(z), rows)
    if _differ_by_rounding(first, second):
        differences[:] = 0
    elif _underflowed(differences, first, second):
        raise InputError("The losses are too small for a float. Change the units of y.")
    return differences


def _underflowed(differences: Array, first: Array, second: Array) -> bool:
    def vanish(part: slice) -> bool:
        sizes = np.maximum(np.abs(first[part]), np.abs(second[part]))
        return bool(sizes.max() < 1 / SQUARABLE and np.abs(differences[part]).max() < SQUARABLE**-2)

    return vanish(slice(GLANCE)) and vanish(slice(None))


def _differ_by_rounding(first: Array, second: Array) -> bool:
    """Such forecasts are the same forecast."""
    usual = typical(first[:GLANCE])

    def agree(part: slice) -> bool:
        gaps = np.abs(first[part] - second[part])
        return bool((gaps <= 16 * EPSILON * np.maximum(np.abs(first[part]), usual)).all())

    return agree(slice(GLANCE)) and agree(slice(None))


def _known_skew(
    rows: Rows, differences: Array, bound: BoundLoss, first: Array, second: Array
) -> float:
    """Where V has two values, the rare one sets the skew even if the sample lacks it.

    A difference is about V between the two predictions, times the loss's measure of their gap.
    """

    def between(part: slice) -> Evidence:
        middle = first[part] / 2
        middle += second[part] / 2
        return Evidence.of(bound.loss.functional, rows.y[part], middle, None)

    if between(slice(GLANCE)).pair is None:
        return 0.0
    evidence, roots = between(slice(None)), bound.roots
    if evidence.pair is None:
        return 0.0

    def moments(part: slice) -> tuple[float, float, float]:
        """The largest gap, and the second and third cumulants in units of it."""
        own, one, other, root = evidence.in_order(part), first[part], second[part], roots[part]
        assert own.pair is not None
        low, high = own.pair
        # An outcome between the predictions brings both values of V, and the larger one decides.
        inside = (np.minimum(one, other) <= root) & (root <= np.maximum(one, other))
        sizes = np.where(inside, np.maximum(-low, high), np.abs(own.left))
        gaps = ratio(np.abs(differences[part]), sizes) * take(weights, part)
        unit = float(gaps.max())
        gaps *= np.sign(one - other) / (unit or 1.0)
        variances = -low * high * gaps**2
        return unit, float(variances.sum()), float(variances @ (gaps * (low + high)))

    weights = 1.0 if rows.weights is None else rows.weights
    units, seconds, thirds = np.array([*map(moments, chunks(len(rows)))]).T
    unit = float(units.max()) or 1.0
    units /= unit
    return unit * float(units**3 @ thirds / (units**2 @ seconds or 1)) / rows.total_weight
