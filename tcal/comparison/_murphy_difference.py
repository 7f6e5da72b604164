"""The difference of two Murphy curves, with bands and a test of dominance.

The differences at many thresholds are nearly normal, and their covariance gives the largest's law.
"""

from typing import TYPE_CHECKING

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Dependence, Rows, check_rows
from tcal._engine import check_functional
from tcal._inference import (
    Estimates,
    by_side,
    maxima,
    maximum_pvalue,
    out_of_sample,
    variances_of,
)
from tcal._numerics import ratio
from tcal._results import p_is, percent
from tcal.comparison._threshold_sums import DifferenceSums
from tcal.core import Array, FunctionalLike, IdentificationFunction, Seed, as_functional, as_number
from tcal.plotting import draw_difference

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FLOOR = 0.1
"""The share of the largest variance added to each, as thresholds with few rows are not normal."""


@attrs.frozen(eq=False, repr=False)
class MurphyDifference:
    """The first Murphy curve less the second: negative where the first is better.

    Each band is a pair of limits. The `simultaneous` one holds at all `thresholds` at once.
    """

    thresholds: Array
    difference: Array
    standard_errors: Array
    pointwise: tuple[Array, Array]
    simultaneous: tuple[Array, Array]
    confidence: float
    assumptions: str

    @property
    def first_wins(self) -> Array:
        """The thresholds at which the simultaneous band lies below zero."""
        return self.thresholds[self.simultaneous[1] < 0]

    @property
    def second_wins(self) -> Array:
        return self.thresholds[self.simultaneous[0] > 0]

    def plot(
        self, ax: "Axes | None" = None, *, labels: tuple[str, str] = ("first", "second")
    ) -> "Axes":
        """Draw the difference inside both bands."""
        level = percent(self.confidence)
        bands = {f"{level} simultaneous": self.simultaneous, f"{level} pointwise": self.pointwise}
        return draw_difference(ax, self.thresholds, self.difference, bands, labels)

    def __repr__(self) -> str:
        lines = [
            f"Difference of Murphy curves at {len(self.thresholds)} thresholds. "
            f"By the approximate {percent(self.confidence)} simultaneous band,"
        ]
        for name, wins in (("first", self.first_wins), ("second", self.second_wins)):
            span = f", between {wins.min():.5g} and {wins.max():.5g}" if len(wins) else ""
            lines.append(f"the {name} is better at {len(wins) or 'none'}{span}")
        return "\n  ".join([*lines, f"Assumes that {self.assumptions}."])


@attrs.frozen(eq=False, repr=False)
class DominanceTest:
    """A small `pvalue` shows that some consistent loss prefers the second forecast.

    `threshold` is where the second leads by the most standard errors, or None if it never leads.
    """

    statistic: float
    pvalue: float
    threshold: float | None
    curve: MurphyDifference

    @property
    def assumptions(self) -> str:
        return self.curve.assumptions

    def plot(
        self, ax: "Axes | None" = None, *, labels: tuple[str, str] = ("first", "second")
    ) -> "Axes":
        """Draw the difference of the Murphy curves with its bands."""
        return self.curve.plot(ax, labels=labels)

    def __repr__(self) -> str:
        lead = "The second leads at none of them."
        if self.threshold is not None:
            lead = f"The second's clearest lead is at η = {self.threshold:.5g}."
        return (
            f"Test that the first forecast dominates: {p_is(self.pvalue)} "
            f"(statistic {self.statistic:.3g})\n"
            f"  Compared at {len(self.curve.thresholds)} thresholds. {lead}\n"
            f"  Assumes that {self.assumptions}."
        )


def murphy_difference(
    y: ArrayLike,
    first: ArrayLike,
    second: ArrayLike,
    functional: FunctionalLike,
    *,
    thresholds: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    dependence: Dependence | None = None,
    confidence: float = 0.9,
    rng: Seed = None,
) -> MurphyDifference:
    """The mean of S_η(first, y) − S_η(second, y), with pointwise and simultaneous bands.

    Args:
        y: The outcomes.
        first: The first forecast's predictions.
        second: The second forecast's predictions.
        functional: A name such as "quantile:0.9", or a function V(z, y).
        thresholds: Where to compare. By default about a hundred, where the two forecasts disagree.
        weights: Case weights.
        dependence: `Serial(...)` or `Clustered(...)`. Without it, rows are independent.
        confidence: The level of the bands.
        rng: A seed for the random draws, which are otherwise the same each time.

    Returns:
        The `.difference` at the `.thresholds`, and the `.pointwise` and `.simultaneous` bands.

    >>> murphy_difference([0, 1], [0.2, 0.8], [0.4, 0.6], "mean", thresholds=[0.3]).difference
    array([-0.15])
    """
    functional = as_functional(functional)
    rows = check_rows(y, {"first": first, "second": second}, weights=weights, dependence=dependence)
    check_functional(functional, rows, "first", "second")
    return murphy_difference_of(
        functional,
        rows,
        rows["first"],
        rows["second"],
        thresholds=thresholds,
        confidence=confidence,
        rng=rng,
    )


def dominance_test(
    y: ArrayLike,
    first: ArrayLike,
    second: ArrayLike,
    functional: FunctionalLike,
    *,
    thresholds: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    dependence: Dependence | None = None,
    rng: Seed = None,
) -> DominanceTest:
    """Test the null that `first` has an expected loss no higher under every consistent loss.

    A large p-value does not prove dominance: test the other order too.

    Args:
        y: The outcomes.
        first: The first forecast's predictions.
        second: The second forecast's predictions.
        functional: A name such as "quantile:0.9", or a function V(z, y).
        thresholds: Where to compare. By default about a hundred, where the two forecasts disagree.
        weights: Case weights.
        dependence: `Serial(...)` or `Clustered(...)`. Without it, rows are independent.
        rng: A seed for the random draws, which are otherwise the same each time.

    Returns:
        The `.pvalue`, and the `.threshold` at which the evidence against `first` is strongest.

    >>> dominance_test([0, 1] * 20, [0.2, 0.8] * 20, [0.4, 0.6] * 20, "mean").pvalue
    1.0
    """
    functional = as_functional(functional)
    rows = check_rows(y, {"first": first, "second": second}, weights=weights, dependence=dependence)
    check_functional(functional, rows, "first", "second")
    return dominance_test_of(
        functional, rows, rows["first"], rows["second"], thresholds=thresholds, rng=rng
    )


def murphy_difference_of(
    functional: IdentificationFunction,
    rows: Rows,
    first: Array,
    second: Array,
    *,
    thresholds: ArrayLike | None = None,
    confidence: float = 0.9,
    rng: Seed = None,
) -> MurphyDifference:
    """The difference for checked predictions."""
    confidence = as_number("confidence", confidence, 0, 1)
    sums = DifferenceSums.of(functional, rows, first, second, thresholds)
    return _bands(sums, functional, rows, confidence, rng)


def dominance_test_of(
    functional: IdentificationFunction,
    rows: Rows,
    first: Array,
    second: Array,
    *,
    thresholds: ArrayLike | None = None,
    rng: Seed = None,
) -> DominanceTest:
    """The test for checked predictions, at the null's least favourable point: equal curves."""
    sums = DifferenceSums.of(functional, rows, first, second, thresholds)
    count = len(sums.thresholds)
    # The mean over the thresholds finds a small lead that is spread wide.
    contrasts = np.vstack([np.eye(count), np.full(count, 1 / count)])
    leads = contrasts @ sums.totals
    variances = _floored(variances_of(contrasts, sums.second_moments))
    standardised = ratio(leads, np.sqrt(variances + 2 / 3 * sums.rare * np.abs(leads)))
    statistic = max(float(standardised.max()), 0.0)
    loadings = ratio(contrasts, np.sqrt(variances)[:, None])
    pvalue = maximum_pvalue(statistic, loadings, sums.second_moments, rng, two_sided=False)
    threshold = float(sums.thresholds[np.argmax(standardised[:-1])]) if statistic else None
    return DominanceTest(statistic, pvalue, threshold, _bands(sums, functional, rows, 0.9, rng))


def _bands(
    sums: DifferenceSums,
    functional: IdentificationFunction,
    rows: Rows,
    confidence: float,
    rng: Seed,
) -> MurphyDifference:
    from scipy.special import ndtr

    factor, variances = sums.unit / rows.total_weight, np.maximum(np.diag(sums.covariance), 0)
    errors, floored = np.sqrt(variances), np.sqrt(_floored(variances))
    draws = maxima(np.diag(ratio(np.ones(1), floored)), sums.covariance, rng)
    each = float(np.clip(2 * ndtr(np.quantile(draws, confidence)) - 1, confidence, 1 - 1e-15))
    if (freedom := sums.dependence.degrees_of_freedom) <= 0:
        errors = floored = np.full(len(errors), np.inf)
    growth = by_side(sums.skews, 0.0) * factor
    pointwise = Estimates(
        sums.totals * factor, errors * factor, np.full(1, max(freedom, 1.0)), growth
    )
    lower, upper = pointwise.limits(confidence)
    low, high = attrs.evolve(pointwise, errors=floored * factor).limits(each)
    return MurphyDifference(
        sums.thresholds,
        pointwise.values,
        pointwise.errors,
        (lower, upper),
        (np.minimum(low, lower), np.maximum(high, upper)),
        confidence,
        out_of_sample(rows, functional, sums.dependence.description),
    )


def _floored(variances: Array) -> Array:
    return np.asarray((variances + _FLOOR * variances.max()) / (1 + _FLOOR))
