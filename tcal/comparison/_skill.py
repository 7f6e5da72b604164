"""Skill scores and R*: ratios of two mean losses, with Fieller's interval.

The skill is s where the mean of L(z) − (1 − s)·L(reference) is zero. The interval holds the values
around the estimate for which that mean's own interval holds zero.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Dependence, Rows, check_rows
from tcal._engine import (
    BoundLoss,
    Loss,
    LossLike,
    as_loss,
    bind_loss,
    check_loss,
    functional_value,
    on_one_column,
)
from tcal._inference import ONE_UNIT, Averaging, Estimates, finite_losses, out_of_sample
from tcal._results import Estimate
from tcal.core import Array, InputError, as_number

_NEARLY_LINEAR = 0.01
"""A secant step below this share of the distance leaves an error of about its square."""
_DOUBLINGS = 12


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

    Args:
        y: The outcomes.
        z: The predictions.
        reference: The predictions to beat.
        loss: A name such as "poisson", a `Loss`, or a functional for its default loss.
        weights: Case weights.
        dependence: `Serial(...)` or `Clustered(...)`. Without it, rows are independent.
        confidence: The level of the interval.

    Returns:
        The skill's `.value`, and its `.interval`.

    >>> skill_score([0, 2], [1, 2], [1, 1], "squared").value
    0.5
    """
    loss = as_loss(loss)
    rows = check_rows(y, {"z": z, "reference": reference}, weights=weights, dependence=dependence)
    bound = check_loss(loss, rows, "z", "reference")
    return _skill("skill", rows, bound, rows["z"], rows["reference"], confidence)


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

    Args:
        y: The outcomes.
        z: The predictions.
        loss: A name such as "poisson", a `Loss`, or a functional for its default loss.
        weights: Case weights.
        dependence: `Serial(...)` or `Clustered(...)`. Without it, rows are independent.
        confidence: The level of the interval.

    Returns:
        The `.value` of R*, and its `.interval`.

    >>> determination([0, 2, 4, 6], [1, 2, 4, 5], "squared").value
    0.9
    """
    loss = as_loss(loss)
    rows = check_rows(y, {"z": z}, weights=weights, dependence=dependence)
    bound = check_loss(loss, rows, "z")
    constant = np.full(len(rows), functional_value(bound.bound, rows.weights))
    return _skill("R*", rows, bound, rows["z"], constant, confidence)


def _skill(
    name: str, rows: Rows, bound: BoundLoss, z: Array, reference: Array, confidence: float
) -> Estimate:
    confidence = as_number("confidence", confidence, 0, 1)
    base = finite_losses("The reference", bound.per_row(reference), rows)
    excess = finite_losses("z", bound.excess(z, reference), rows)
    if not (unit := rows.mean(base)):
        raise InputError(
            f"{name} is not defined here: the reference (for R*, the best constant) has no loss."
        )
    if unit < 0:
        raise InputError(
            f"{name} is not defined here: rows without a best prediction, such as those with a "
            "denominator of zero, make the reference's loss negative. Use score_test."
        )
    skill = 0.0 - rows.mean(excess) / unit
    base /= unit
    excess /= unit
    averaging, balanced = Averaging.of(rows), np.empty(len(rows))
    known_skew = _skew_of_events(rows, bound, z, reference, unit)

    def balanced_at(shift: float) -> Array:
        return np.add(np.multiply(base, skill + shift, out=balanced), excess, out=balanced)

    @cache
    def balance(shift: float) -> Estimates:
        return averaging.means(balanced_at(shift), known_skew(skill + shift))

    assumed = out_of_sample(rows, bound.loss.functional)
    if balance(0.0).errors.item() == np.inf:
        return Estimate(name, skill, (-np.inf, 1.0), confidence, assumed, ONE_UNIT)

    @cache
    def surest() -> float:
        """Without skew the test is surest at this shift, and may accept again beyond it."""
        centred = rows.weighted(balanced_at(0.0))
        return float(centred @ centred) / -(float(centred @ rows.weighted(base - 1)) or np.inf)

    def distance(side: int) -> float:
        def room(step: float) -> float:
            return float(balance(side * step).margins(confidence)[int(side < 0), 0]) - step

        return _first_root(room, lambda: side * surest())

    interval = skill - distance(-1), min(skill + distance(1), 1.0)
    return Estimate(name, skill, interval, confidence, assumed)


def _first_root(room: Callable[[float], float], likely: Callable[[], float]) -> float:
    """Where `room`, which falls at a slope of about one, first turns negative."""
    from scipy.optimize import brentq

    if not (start := room(0.0)):
        return 0.0
    if abs(left := room(start)) < _NEARLY_LINEAR * start:
        return start * (start / (start - left))
    low = 0.0
    for high in sorted([max(likely(), 0.0), *(start * 2.0**k for k in range(_DOUBLINGS))]):
        if room(high) < 0:
            return float(brentq(room, low, high, xtol=1e-7 * high))
        low = high
    return np.inf


def _skew_of_events(
    rows: Rows, bound: BoundLoss, z: Array, reference: Array, unit: float
) -> Callable[[float], float]:
    """For binary outcomes, the mean's skew at each skill, from what an event would do to a row."""
    plain = on_one_column(bound.bound)
    if plain is None or (y := plain[1])[0] not in (0, 1) or not ((y == 0) | (y == 1)).all():
        return lambda _: 0.0
    with np.errstate(all="ignore"):
        other = bind_loss(Loss(plain[0], bound.loss.measure), 1 - y)
        own, base = (
            rows.weighted((other.per_row(each) - bound.per_row(each)) * (1 - 2 * y)) / unit
            for each in (z, reference)
        )
        possible = np.isfinite(own + base)
    own, base = own[possible], base[possible]
    factor = (1 - 2 * rows.mean(y)) / rows.total_weight

    def at(skill: float) -> float:
        jumps = own - (1 - skill) * base
        return factor * float(jumps**2 @ jumps / (jumps @ jumps or 1))

    return at
