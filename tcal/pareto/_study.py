"""A model, data and a functional, checked once for every function of this package."""

from collections.abc import Iterator
from functools import cached_property

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import (
    Coding,
    Dependence,
    Rows,
    as_floats,
    code_rows,
    columns_by_name,
    entries_by_name,
    first_column,
)
from tcal._engine import (
    BoundV,
    Loss,
    LossLike,
    as_loss,
    as_model,
    bind,
    check_functional,
    functional_of,
    functional_value,
    predictions,
    require_increasing,
)
from tcal._numerics import chunks, spread_sample
from tcal.core import (
    Array,
    Bounds,
    HasBounds,
    IdentificationFunction,
    InputError,
    Lebesgue,
    Model,
    ModelLike,
)
from tcal.fitting import Fit, fit_rows, parameter_names

_MOST_TASKS = 32


@attrs.frozen(eq=False)
class Study:
    """`level` is the functional of all outcomes, and `coding` turns a table into `X`.

    The plain fit's `loss` counts all thresholds alike, unless a family of tilts starts from it.
    """

    model: Model
    rows: Rows
    loss: Loss
    level: float
    bounds: Bounds
    coding: Coding

    @property
    def functional(self) -> IdentificationFunction:
        return self.loss.functional

    @property
    def bound(self) -> BoundV:
        return bind(self.functional, self.rows.y)

    @cached_property
    def jumps(self) -> bool:
        return bind(self.functional, spread_sample(self.rows.y, 257)).jumps

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self.coding.columns

    @property
    def X(self) -> Array:
        return self.rows["X"]

    @property
    def size(self) -> int:
        """The number of parameters."""
        return len(self.bounds[0])

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(parameter_names(self.model, self.X, self.columns, self.size))

    @cached_property
    def spread(self) -> float:
        """How far the rows' best predictions typically lie from `level`: the scale of things."""
        sample = bind(self.functional, spread_sample(self.rows.y, 257))
        roots = sample.roots
        distances = np.abs(roots[np.isfinite(roots)] - self.level)
        return float(distances.sum() / max(len(distances), 1)) or abs(self.level) or 1.0

    def predict(self, params: Array) -> Array:
        return predictions(self.model, params, self.X)

    def fit(self, rng: "np.random.Generator") -> Fit:
        fitted = fit_rows(self.model, self.rows, self.loss, rng=rng, columns=self.columns)
        if fitted.status == "failed":
            raise InputError(f"The model could not be fitted: {fitted.message}")
        return fitted

    def admits(self, lowest: float, highest: float) -> bool:
        """Whether predictions with these extremes are finite and in the functional's domain."""
        extremes = np.array([lowest, highest])
        outside = self.loss.domain.excludes(extremes)
        return bool(np.isfinite(extremes).all() and not outside.any())

    def require_admitted(self, name: str, params: Array) -> Array:
        """The predictions of parameters that the user gave."""
        z = self.predict(params)
        if not self.admits(z.min(), z.max()):
            domain = self.loss.domain
            bad = ~np.isfinite(z) | domain.excludes(z)
            raise InputError(
                f"{name}, {params.tolist()}, predicts {z[bad][0]:g} in row "
                f"{self.rows.position(bad)}. Predictions must be finite and lie in the "
                f"functional's domain {domain}. Choose other parameters."
            )
        return z

    def check_params(self, name: str, params: ArrayLike) -> Array:
        """One parameter vector."""
        values = np.atleast_1d(as_floats(name, entries_by_name(name, params, self.names)))
        if values.shape != (self.size,):
            raise InputError(
                f"{name} must hold the model's {self.size} parameters, "
                f"but has shape {values.shape}."
            )
        return self._check_table(name, values[None]).ravel()

    def check_candidates(self, candidates: ArrayLike) -> Array:
        """One parameter vector a row. With a single parameter, a flat list will do."""
        values = as_floats("candidates", columns_by_name("candidates", candidates, self.names))
        if values.ndim == 1 and self.size == 1:
            values = values[:, None]
        if values.ndim != 2 or values.shape[1] != self.size or not len(values):
            raise InputError(
                f"candidates must have at least one row and {self.size} columns, one for each of "
                f"the model's parameters, but has shape {values.shape}."
            )
        return self._check_table("candidates", values)

    def _check_table(self, name: str, values: Array) -> Array:
        lower, upper = self.bounds
        if (outside := ((values < lower) | (values > upper)).any(axis=1)).any():
            row = int(np.argmax(outside))
            raise InputError(
                f"{name} holds {values[row].tolist()} in row {row}, outside the model's bounds "
                f"{lower.tolist()} to {upper.tolist()}. Leave it out."
            )
        ends = (
            self.require_admitted(f"Row {r} of {name}", values[r]) for r in {0, len(values) - 1}
        )
        require_increasing(self.functional, self.rows.y, *ends)
        return values.copy()


def check_study(
    model: ModelLike,
    X: ArrayLike,
    y: ArrayLike,
    functional: LossLike,
    weights: ArrayLike | None,
    dependence: Dependence | None = None,
    *,
    tilted: bool = False,
) -> Study:
    loss = as_loss(functional) if tilted else Loss(functional_of(functional), Lebesgue())
    model, functional = as_model(model), loss.functional
    coded = code_rows(model, X, y, weights=weights, dependence=dependence)
    rows = coded.rows
    check_functional(functional, rows)
    level = functional_value(bind(functional, rows.y), rows.weights)
    level = level if np.isfinite(level) else float(np.median(first_column(rows.y)))
    size = np.size(model.initial(rows["X"], level))
    ends = model.bounds(rows["X"]) if isinstance(model, HasBounds) else (-np.inf, np.inf)
    lower, upper = (np.full(size, end, dtype=float) for end in ends)
    return Study(model, rows, loss, level, (lower, upper), coded.coding)


def batches(count: int, least: int = 8) -> Iterator[slice]:
    """Shares of the candidates: few, since each task carries the data to its worker."""
    return chunks(count, max(-(-count // _MOST_TASKS), least))


def position_of(param: int | str, names: tuple[str, ...]) -> int:
    """A parameter that the user gave by name or position."""
    if param not in (*names, *range(-len(names), len(names))):
        raise InputError(f"param must be one of {names} or a position, but is {param!r}.")
    return names.index(param) if isinstance(param, str) else param
