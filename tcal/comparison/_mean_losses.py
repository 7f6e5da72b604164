"""Comparing two mean losses: the Diebold–Mariano test, skill scores and R*."""

from typing import Literal, TypeAlias, get_args

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Dependence, Rows, check_rows
from tcal._engine import LossLike, as_loss, check_loss, constant_losses
from tcal._inference import GLANCE, Evidence, SampleMean, finite_losses, out_of_sample
from tcal._numerics import ratio
from tcal._results import Estimate, percent
from tcal.core import EPSILON, Array, IdentificationFunction, InputError, as_number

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

    def __repr__(self) -> str:
        low, high = self.interval
        return (
            f"Score test: p = {self.pvalue:.3g} against expected losses that "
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

    The alternative "less" is that the first has the lower one.

    >>> score_test([0, 1, 2, 3], [0, 1, 2, 4], [1, 3, 1, 1], "squared").difference
    -2.25
    """
    loss = as_loss(loss)
    rows = check_rows(y, {"first": first, "second": second}, weights=weights, dependence=dependence)
    bound = check_loss(loss, rows, "first", "second")
    pair = rows["first"], rows["second"]
    return score_test_of(
        rows,
        *map(bound.per_row, pair),
        forecasts=(loss.functional, *pair),
        alternative=alternative,
        confidence=confidence,
    )


def score_test_of(
    rows: Rows,
    first: Array,
    second: Array,
    *,
    forecasts: tuple[IdentificationFunction, Array, Array],
    alternative: Alternative = "two-sided",
    confidence: float = 0.95,
) -> ScoreTest:
    """The test of two forecasts' losses, one a checked row. Rare events need the `forecasts`."""
    confidence = as_number("confidence", confidence, 0, 1)
    if alternative not in _CLAIMS:
        raise InputError(f"alternative must be in {get_args(Alternative)}, not {alternative!r}.")
    differences = finite_losses("first", first, rows) - finite_losses("second", second, rows)
    # Forecasts that differ by rounding alone are the same forecast.
    if max(differences.max(), -differences.min()) <= 16 * EPSILON * first.max():
        differences[:] = 0
    mean = SampleMean.of(rows, differences, _known_skew(rows, differences, *forecasts))
    less, greater = mean.tails
    pvalues = {"less": less, "greater": greater, "two-sided": min(2 * less, 2 * greater, 1.0)}
    return ScoreTest(
        mean.value,
        mean.error,
        mean.statistic,
        pvalues[alternative],
        mean.interval(confidence),
        confidence,
        alternative,
        out_of_sample(rows),
    )


def _known_skew(
    rows: Rows, differences: Array, functional: IdentificationFunction, first: Array, second: Array
) -> float:
    """Where V has two values, the rare one sets the skew even if the sample lacks it.

    A difference is about V between the two predictions, times the loss's measure of their gap.
    """

    def between(part: slice) -> Evidence:
        return Evidence.of(functional, rows.y[part], first[part] / 2 + second[part] / 2, None)

    if between(slice(GLANCE)).pair is None:
        return 0.0
    evidence = between(slice(None))
    if evidence.pair is None or evidence.null_variance is None:
        return 0.0
    gaps = ratio(np.abs(rows.weighted(differences)), np.abs(evidence.left))
    unit = float(gaps.max()) or 1.0
    gaps *= np.sign(first - second) / unit
    variances = evidence.null_variance * gaps**2
    third = variances @ (gaps * (evidence.pair[0] + evidence.pair[1]))
    return 2 / 3 * unit * float(third / (variances.sum() or 1))


def skill_score(
    y: ArrayLike,
    z: ArrayLike,
    reference: ArrayLike,
    loss: LossLike,
    *,
    weights: ArrayLike | None = None,
    dependence: Dependence | None = None,
    confidence: float = 0.95,
) -> Estimate:
    """1 − S(z)/S(reference), with S the mean loss: 1 is perfect, and 0 is no better.

    >>> skill_score([0, 2], [1, 2], [1, 1], "squared").value
    0.5
    """
    loss = as_loss(loss)
    rows = check_rows(y, {"z": z, "reference": reference}, weights=weights, dependence=dependence)
    bound = check_loss(loss, rows, "z", "reference")
    losses = bound.per_row(rows["z"]), bound.per_row(rows["reference"])
    return skill_of("skill", rows, *losses, confidence)


def determination(
    y: ArrayLike,
    z: ArrayLike,
    loss: LossLike,
    *,
    weights: ArrayLike | None = None,
    dependence: Dependence | None = None,
    confidence: float = 0.95,
) -> Estimate:
    """R* = (DSC − MCB)/UNC, the skill against the best constant. For squared error it is R².

    >>> determination([0, 2, 4, 6], [1, 2, 4, 5], "squared").value
    0.9
    """
    loss = as_loss(loss)
    rows = check_rows(y, {"z": z}, weights=weights, dependence=dependence)
    bound = check_loss(loss, rows, "z")
    losses = bound.per_row(rows["z"]), constant_losses(bound, rows.weights)
    return skill_of("R*", rows, *losses, confidence)


def skill_of(name: str, rows: Rows, losses: Array, reference: Array, confidence: float) -> Estimate:
    """The interval is the delta method's, on the logarithm of the ratio of the mean losses."""
    confidence = as_number("confidence", confidence, 0, 1)
    own = rows.mean(finite_losses("z", losses, rows))
    other = rows.mean(finite_losses("The reference", reference, rows))
    if not other:
        raise InputError(
            f"{name} is not defined here: the reference (for R*, the best constant) has no loss."
        )
    low = high = 0.0
    if own:
        limits = SampleMean.of(rows, losses / own - reference / other).interval(confidence)
        with np.errstate(over="ignore"):
            low, high = (own / other * np.exp(limits)).tolist()
    return Estimate(name, 1 - own / other, (1 - high, 1 - low), confidence, out_of_sample(rows))
