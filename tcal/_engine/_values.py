"""The values that V(z, ·) can take as the outcome varies."""

import numpy as np

from tcal._data import GLANCE, Outcomes, has_columns
from tcal._engine._bound import BoundV, bind
from tcal._engine._calling import call_unchecked
from tcal._numerics import pair_in_chunks
from tcal.core import Array, HasValueRange, IdentificationFunction, Interval, PerRow, has

_FAR = 1e300


def value_range(
    functional: IdentificationFunction, z: Array, outcomes: Interval
) -> tuple[PerRow, PerRow]:
    """The least and the greatest V(z, y) for y among `outcomes`. They may be infinite.

    Without a declaration these are V's values at the two ends, which is right if V is monotone
    in y. Callers check them against the values that they see.
    """
    if has(functional, HasValueRange) and outcomes == Interval():
        return functional.value_range(z)

    def at_ends(part: slice) -> tuple[Array, Array]:
        ends = [_at_end(functional, z[part], end) for end in (outcomes.lower, outcomes.upper)]
        least, greatest = np.minimum(*ends), np.maximum(*ends)
        low: PerRow = -np.inf
        high: PerRow = np.inf
        if has(functional, HasValueRange):
            low, high = functional.value_range(z[part])
        elif not np.isnan(least).any():
            return least, greatest
        return np.fmax(least, low), np.fmin(greatest, high)

    return pair_in_chunks(len(z), at_ends)


def two_values(
    bound: BoundV,
    plain: IdentificationFunction | None,
    z: Array,
    left: Array,
    right: Array,
    outcomes: Outcomes,
) -> tuple[tuple[PerRow, PerRow] | None, bool]:
    """V's negative and positive value in each row if it takes no others, as for a quantile.

    `left` and `right` are its limits at z. The flag says whether this rests on the `outcomes`.
    `plain` is V as a function of one column, if it is one.
    """

    def over_all_outcomes(z: Array) -> tuple[PerRow, PerRow]:
        declared = has(bound.functional, HasValueRange)
        V = bound.functional if declared else plain
        return (-np.inf, np.inf) if V is None else value_range(V, z, Interval())

    glance = slice(GLANCE)
    pair = over_all_outcomes(z[glance])
    if _takes_only(pair, left[glance], right[glance]):
        pair = over_all_outcomes(z)
        if _takes_only(pair, left, right):
            return (_shared(pair[0]), _shared(pair[1])), False
    if len(set(left[glance].tolist())) <= 2:
        steps = bound.take(glance).probed.steps or ()
        pair = (_shared(steps[0]), _shared(steps[-1])) if steps else pair
        if not (np.ndim(pair[0]) or np.ndim(pair[1])) and _takes_only(pair, left, right):
            return pair, False
    if outcomes.two_valued and plain is not None:
        low, high = value_range(plain, z, outcomes.range)
        if _straddles(low, high):
            return (low, high), True
    return None, False


def mirrored(functional: IdentificationFunction, z: Array, y: Array) -> Array:
    """V at each outcome's mirror image in its prediction, and NaN where that is refused.

    An outcome with several columns has no mirror image, so z is mirrored in its root instead.
    """
    if has_columns(y):
        return call_or_nan(functional, 2 * bind(functional, y).roots - z, y)
    return call_or_nan(functional, z, 2 * z - y)


def _at_end(functional: IdentificationFunction, z: Array, end: float) -> Array:
    if np.isfinite(end):
        return call_or_nan(functional, z, np.full(len(z), end))
    ends = np.copysign([_FAR, _FAR**0.5], end).repeat(len(z))
    far, nearer = call_or_nan(functional, np.concatenate([z, z]), ends).reshape(2, -1)
    with np.errstate(invalid="ignore", over="ignore"):
        return np.where(far == nearer, far, (far - nearer) * np.inf)


def call_or_nan(functional: IdentificationFunction, z: Array, y: Array) -> Array:
    try:
        return call_unchecked(functional, z, y)
    except (ValueError, ArithmeticError, LookupError):  # outcomes that cannot occur may be refused
        return np.full(len(z), np.nan)


def _straddles(low: PerRow, high: PerRow) -> bool:
    return bool(
        -np.inf < np.min(low) and np.max(low) <= 0 <= np.min(high) and np.max(high) < np.inf
    )


def _takes_only(pair: tuple[PerRow, PerRow], left: Array, right: Array) -> bool:
    low, high = pair
    if not _straddles(low, high):
        return False
    sides = (left,) if right is left else (left, right)
    return all(((values == low) | (values == high)).all() for values in sides)


def _shared(values: PerRow) -> PerRow:
    return values if np.ptp(values) else float(np.max(values))
