"""The engine's guard against a V that decreases, for which no result would mean anything."""

from itertools import pairwise

import numpy as np

from tcal._data import as_given, first_column, has_columns, outcome_text
from tcal._engine._calling import call_unchecked
from tcal._numerics import spread_sample
from tcal.core import (
    EPSILON,
    FAR_LEFT,
    Array,
    HasPieces,
    IdentificationFunction,
    InputError,
    Pieces,
    anywhere,
    domain_of,
    has,
    name_of,
)

_OUTCOMES = 24
_GRID = 48
# Features of V may be far narrower than the data's range, so probe at every scale around y.
_OFFSETS = np.concatenate([sign * 0.5 ** np.arange(48) for sign in (-1, 1)])


def require_increasing(functional: IdentificationFunction, y: Array, *predictions: Array) -> None:
    """Raise if V visibly falls in z within the range of the outcomes and predictions."""
    if y.dtype.names or hasattr(functional, "outcome_columns"):
        require_columns(functional, y)
    if has(functional, HasPieces):
        sample = y[:: len(y) // _OUTCOMES + 1]
        pieces = functional.pieces(as_given(sample))
        if getattr(pieces.anchor, "shape", None) != sample.shape:
            raise InputError(
                f"The pieces of {name_of(functional)} need an anchor with one value an outcome."
            )
        if not _pieces_rise(pieces):
            raise InputError(
                f"The functional {name_of(functional)} must be increasing in z, but its pieces "
                "have a negative slope, a downward jump or knots out of order."
            )
        return
    outcomes = spread_sample(y, _OUTCOMES)[:, None]
    z = _probes(functional, first_column(outcomes), np.concatenate([first_column(y), *predictions]))
    try:
        values = call_unchecked(functional, z, outcomes)
    except IndexError as error:
        raise _wrong_columns(functional, y, f"fails on them ({error})") from error
    size = np.where(np.isfinite(values), np.abs(values), 0).max(axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):
        falls = np.fmax.accumulate(values, axis=1) - values > 1e-9 * size + _noise(z, values)
    if falls.any():
        row, late = np.argwhere(falls)[0]
        early = np.nanargmax(values[row, :late])
        raise InputError(
            f"The functional {name_of(functional)} must be increasing in z, but at "
            f"y = {outcome_text(outcomes[row, 0])} it decreases from {values[row, early]:g} at "
            f"z = {z[row, early]:g} to {values[row, late]:g} at z = {z[row, late]:g}. "
            "Check the order of its arguments, V(z, y); a redescending V identifies no functional."
        )


def require_columns(functional: IdentificationFunction, y: Array) -> None:
    """Refuse outcomes with more or fewer columns than V declares, or than it proves to take."""
    count = as_given(y).shape[1] if has_columns(y) else 1
    if (declared := getattr(functional, "outcome_columns", None)) is not None:
        if declared != count:
            raise _wrong_columns(functional, y, f"takes {declared} columns")
    elif count > 1:
        try:
            call_unchecked(functional, first_column(y[:1]), y[:1])
        except IndexError as error:
            raise _wrong_columns(functional, y, f"fails on them ({error})") from error
        except (ValueError, TypeError) as error:
            raise InputError(
                f"y must be one column of values, but has shape {as_given(y).shape}, on which the "
                f"functional {name_of(functional)} does not give one value a row."
            ) from error


def _wrong_columns(functional: IdentificationFunction, y: Array, fault: str) -> InputError:
    return InputError(
        f"The outcomes have shape {as_given(y).shape}, and the functional {name_of(functional)} "
        f"{fault}. Pass several columns as a matrix, a table, a tuple of arrays or an xarray "
        "Dataset."
    )


def _probes(functional: IdentificationFunction, outcomes: Array, data: Array) -> Array:
    sample = spread_sample(data, _GRID)
    lowest, highest = sample[0], sample[-1]
    shared = np.concatenate([sample, np.linspace(lowest, highest, _GRID)])
    nearby = np.clip(outcomes + (highest - lowest) * _OFFSETS, lowest, highest)
    probes = np.hstack([nearby, np.broadcast_to(shared, (len(outcomes), len(shared)))])
    domain = domain_of(functional)
    ordered: Array = np.sort(np.clip(probes, domain.lower, domain.upper), axis=1)
    return ordered


def _noise(z: Array, values: Array) -> Array:
    """What rounding z can do to V, judged by V's average slope."""
    with np.errstate(all="ignore"):
        slope = np.abs(values[:, -1:] - values[:, :1]) / (z[:, -1:] - z[:, :1])
        noise: Array = np.nan_to_num(4 * EPSILON * np.abs(z) * slope, posinf=0)
    return noise


def _pieces_rise(pieces: Pieces) -> bool:
    if any(anywhere(slope < 0) for slope in pieces.slopes):
        return False
    for (left, knot, value, slope), (*_, next_value, next_slope) in pairwise(pieces):
        run = 0.0 if knot is pieces.anchor else knot - pieces.anchor
        jump = next_value - value + (next_slope - slope) * run
        if left is not FAR_LEFT and anywhere(knot < left):
            return False
        if anywhere(jump < 0):
            size = np.abs(value) + np.abs(next_value) + (slope + next_slope) * np.hypot(knot, run)
            if anywhere(jump < -8 * EPSILON * size):
                return False
    return True
