"""Calling a plugin's V: on flat, read-only vectors, and with a clear error where it fails."""

import numpy as np

from tcal._data import as_given, has_columns, outcome_text
from tcal.core import (
    REAL_LINE,
    Array,
    HasRightLimit,
    IdentificationFunction,
    InputError,
    PerRow,
    domain_of,
    has,
    name_of,
)


def identify(functional: IdentificationFunction, z: PerRow, y: Array) -> Array:
    """V(z, y), checked. V always receives two read-only arrays with one entry a row."""
    values = call_unchecked(functional, z, y)
    if np.isnan(values).any() and (domain := domain_of(functional)) is not REAL_LINE:
        # On the domain's edge, as for 1 − y/z at zero, V stands for its limit from inside.
        inner = np.nextafter([domain.lower, domain.upper], [domain.upper, domain.lower])
        values = np.where(
            np.isnan(values), call_unchecked(functional, np.clip(z, *inner), y), values
        )
    if np.isnan(values).any():
        where = np.unravel_index(np.argmax(np.isnan(values)), values.shape)
        bad_z, bad_y = (np.broadcast_to(each, values.shape)[where] for each in (z, y))
        raise InputError(
            f"The functional {name_of(functional)} gives NaN at z = {bad_z:g}, "
            f"y = {outcome_text(bad_y)}. "
            "Check the outcomes, or give it a `domain` if it admits only some predictions."
        )
    return values


def identify_right(functional: IdentificationFunction, z: PerRow, y: Array) -> Array:
    """V(z+, y): the declared right limit, or else V at the next float."""
    if has(functional, HasRightLimit):
        return identify(functional.right_limit, z, y)
    return identify(functional, np.nextafter(z, np.inf), y)


def call_unchecked(functional: IdentificationFunction, z: PerRow, y: Array) -> Array:
    shape = np.broadcast(z, y).shape
    arguments = _flat_and_read_only(z, shape), _flat_and_read_only(y, shape)
    # Searches probe far from the data, where an overflow to ±∞ still has the right sign.
    with np.errstate(all="ignore"):
        values = np.asarray(functional(arguments[0], as_given(arguments[1])), dtype=np.float64)
    if values.shape != arguments[0].shape:
        raise InputError(
            f"The functional {name_of(functional)} must work elementwise, but gave shape "
            f"{values.shape} for arguments of shape {arguments[0].shape}."
        )
    return values.reshape(shape)


def _flat_and_read_only(values: PerRow, shape: tuple[int, ...]) -> Array:
    kind = values.dtype if isinstance(values, np.ndarray) and has_columns(values) else float
    fits = isinstance(values, np.ndarray) and values.shape == shape
    flat = (np.asarray(values) if fits else np.full(shape, values, dtype=kind)).reshape(-1)
    flat.flags.writeable = False
    return flat
