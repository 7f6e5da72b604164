"""A functional or a loss in a file: its spec if it has one, and its values at a few points.

Code is never stored. Without a spec the user passes it again, and the values tell if it is another.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from numbers import Real

import numpy as np

from tcal._data import as_records
from tcal._engine import Loss, LossLike, as_loss, call_unchecked, default_loss, registry
from tcal._results import printable
from tcal._storage._record import Record
from tcal.core import Array, Entry, InputError, name_of

# Chances, counts and amounts of either sign, above and below their outcomes. None is from data.
_Z = np.array([0.03, 0.3, 0.3, 0.9, 0.6, 1.7, 2.5, 7.5, 12, 90, 450, 2e3, 3e4, 7e5, 2e6, -0.4, -30])
_Y = np.array([0, 1, 0, 1, 0.55, 2, 1, 20, 5, 300, 70, 9e3, 4e3, 5e6, 8e4, -2, -0.01])


def describe_target(target: LossLike, *, measure: bool, columns: int = 0) -> dict[str, object]:
    """What to store of `target`: V, and the loss's `measure` too where that matters.

    `columns` is k for outcomes of shape (n, k).
    """
    loss = as_loss(target)
    y = np.column_stack([np.roll(_Y, -j) for j in range(columns)]) if columns else _Y
    return {
        "spec": target if isinstance(target, str) else _spec_of(loss, measure),
        # Not a repr, which may show an address or whatever the object holds.
        "name": getattr(loss.functional, "__name__", type(loss.functional).__name__),
        "columns": columns,
        "z": _Z,
        "y": y,
        **_values(loss, _Z, y, measure),
    }


def restore_target(stored: Record, given: LossLike | None) -> LossLike:
    """The stored spec, or else `given`, once it is seen to have the stored values."""
    spec = stored.text("spec") if stored.has("spec") else None
    of_loss = stored.has("density")
    noun, name = "loss" if of_loss else "functional", printable(spec or stored.text("name"))
    if given is None:
        if spec is None:
            raise InputError(
                f"{stored.source} was saved with the {noun} {name}, which has no spec, and files "
                "hold no code. Pass it again: load(path, functional=...)."
            )
        try:
            as_loss(spec)
        except InputError as error:
            raise InputError(
                f"{stored.source} needs the {noun} '{name}'. Install its plugin, or pass it: "
                f"load(path, functional=...). {printable(str(error))}"
            ) from None
        return spec
    loss, z = as_loss(given), stored.numbers("z")
    columns = stored.integer("columns")
    y = stored.numbers("y", (len(z), columns) if columns else (len(z),))
    for key, found in _values(loss, z, y, of_loss).items():
        expected = stored.numbers(key)
        if len(found) != len(expected) or not np.all(
            np.isnan(expected) | np.isclose(found, expected, rtol=1e-7, atol=0)
        ):
            part = "V" if key == "V" else "measure"
            raise InputError(
                f"{stored.source} was saved with the {noun} {name}, but the {part} of "
                f"{given if isinstance(given, str) else name_of(given)} takes other values. "
                "Pass the one that it was saved with."
            )
    return given


def _values(loss: Loss, z: Array, y: Array, measure: bool) -> dict[str, Array]:
    def V(row: slice) -> Array:
        return call_unchecked(loss.functional, z[row], as_records(list(np.atleast_2d(y[row].T))))

    values = {"V": _where_defined(V, len(z))}
    if measure:
        values["density"] = _where_defined(lambda row: loss.measure.density(z[row]), len(z))
        values["atoms"] = np.array(sorted(loss.measure.atoms), dtype=float).ravel()
    return values


def _where_defined(function: Callable[[slice], Array], count: int) -> Array:
    values = np.full(count, np.nan)
    for row in range(count):
        # A plugin may refuse, in any way, a point that its data could not hold.
        with suppress(Exception), np.errstate(all="ignore"):
            values[row : row + 1] = function(slice(row, row + 1))
    return values


def _spec_of(loss: Loss, measure: bool) -> str | None:
    """A spec that builds an equal object, as "quantile:0.9" does for `Quantile(0.9)`."""
    for entry in registry().entries:
        for spec in _candidates(entry, loss):
            with suppress(InputError):
                built = registry().loss(spec)
                if built == (loss if measure else default_loss(loss.functional)):
                    return spec
    return None


def _candidates(entry: Entry, loss: Loss) -> Iterator[str]:
    if entry.kind == "loss":
        yield entry.name
    elif entry.kind == "functional" and entry.factory is type(loss.functional):
        names = inspect.signature(entry.factory).parameters
        values = (getattr(loss.functional, name, None) for name in names)
        numbers = ",".join(repr(float(each)) for each in values if isinstance(each, Real))
        yield f"{entry.name}:{numbers}" if numbers else entry.name
