"""The built-in models."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal import Array, InputError, InverseLink, has_intercept, inverse_link


@attrs.frozen
class Linear:
    """link(m) = β₀ + x·β. The intercept is the first parameter, and a 1-D X is one column.

    `link` is "identity", "log" or "logit". `formula` is a formulaic right-hand side over the
    columns of X. Without one, text and categorical columns become dummies.

    >>> import tcal
    >>> X = {"shift": ["day", "day", "night", "night"], "hours": [1, 2, 1, 2]}
    >>> tcal.fit(Linear(formula="shift * hours"), X, [1, 2, 3, 6], "mean").names
    ('intercept', 'shift[T.night]', 'hours', 'shift[T.night]:hours')
    """

    intercept: bool = True
    link: Literal["identity", "log", "logit"] = "identity"
    formula: str | None = None

    def __attrs_post_init__(self) -> None:
        inverse_link(self.link)
        if self.intercept not in (True, False):
            raise InputError(f"intercept must be True or False, but is {self.intercept!r}.")
        if self.formula is not None and not has_intercept(self.formula):
            object.__setattr__(self, "intercept", False)

    @property
    def takes_sparse(self) -> bool:
        return type(self).design is Linear.design

    @property
    def inverse_link(self) -> InverseLink | None:
        return inverse_link(self.link)

    def design(self, X: Array, /) -> Array:
        columns = _columns(X)
        if not self.intercept:
            return columns
        design = np.empty((len(columns), columns.shape[1] + 1), order="F")
        design[:, 0], design[:, 1:] = 1, columns
        return design

    def predict(self, params: Array, X: Array, /) -> Array:
        columns, params = _columns(X), np.asarray(params, dtype=float)
        if len(params) != columns.shape[1] + self.intercept:
            raise InputError(
                f"X has {columns.shape[1]} columns, so {self} needs "
                f"{columns.shape[1] + self.intercept} parameters, but got {len(params)}."
            )
        predictor = columns.dot(params[1:]) + params[0] if self.intercept else columns @ params
        return np.asarray(predictor) if self.inverse_link is None else self.inverse_link(predictor)

    def jacobian(self, params: Array, X: Array, /) -> Array:
        if self.inverse_link is None:
            return self.design(X)
        return self.design(X) * self.inverse_link.slope(self.predict(params, X))[:, None]

    def initial(self, X: Array, level: float, /) -> Array:
        params = np.zeros(_columns(X).shape[1] + self.intercept)
        if self.intercept:
            link = inverse_link(self.link)
            if link is None:
                params[0] = level
            elif link.range.lower < level < link.range.upper:
                params[0] = link.predictor(np.asarray(level))
        return params

    def parameter_names(self, columns: Sequence[str], /) -> Sequence[str]:
        return ["intercept", *columns] if self.intercept else columns


@attrs.frozen
class Constant:
    """m = β, whatever X holds."""

    intercept = True

    @property
    def inverse_link(self) -> InverseLink | None:
        return None

    def design(self, X: Array, /) -> Array:
        return np.ones((len(X), 1))

    def predict(self, params: Array, X: Array, /) -> Array:
        if len(params) != 1:
            raise InputError(f"Constant() has one parameter, but got {len(params)}.")
        return np.full(len(X), float(params[0]))

    def jacobian(self, params: Array, X: Array, /) -> Array:
        return self.design(X)

    def initial(self, X: Array, level: float, /) -> Array:
        return np.array([float(level)])

    def parameter_names(self, columns: Sequence[str], /) -> Sequence[str]:
        return ["constant"]


def _start(start: ArrayLike) -> tuple[float, ...]:
    try:
        values = np.atleast_1d(np.asarray(start, dtype=float))
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.ndim != 1 or not len(values) or not np.isfinite(values).all():
        raise InputError(f"start must hold one finite number a parameter, but is {start!r}.")
    return tuple(values.tolist())


@attrs.frozen(init=False)
class Parametric:
    """m = function(params, X), fitted from `start`. X keeps the shape in which it was passed.

    A mapping or a Series as `start` is paired with `names` by label, or else gives the names.
    """

    function: Callable[[Array, Array], ArrayLike]
    start: tuple[float, ...] = attrs.field(converter=_start)
    names: Sequence[str] | None = attrs.field(default=None, kw_only=True)

    def __init__(
        self,
        function: Callable[[Array, Array], ArrayLike],
        start: ArrayLike | Mapping[str, float],
        *,
        names: Sequence[str] | None = None,
    ) -> None:
        given: Any = start
        if getattr(given, "dims", None):
            given = given.to_series()
        labels = list(given.keys()) if hasattr(given, "keys") else []
        if labels and all(isinstance(label, str) for label in labels):
            names = tuple(labels) if names is None else names
            if sorted(names) != sorted(labels):
                raise InputError(f"start has the labels {labels}, but names is {list(names)}.")
            given = [given[name] for name in names]
        self.__attrs_init__(function, given, names=names)

    def __attrs_post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"function must be a function(params, X), but is {self.function!r}.")
        if self.names is not None and len(self.names) != len(self.start):
            raise InputError(f"start has {len(self.start)} values but names has {len(self.names)}.")

    def predict(self, params: Array, X: Array, /) -> Array:
        if len(params) != len(self.start):
            raise InputError(f"The model has {len(self.start)} parameters, but got {len(params)}.")
        values = np.asarray(self.function(params, X), dtype=float)
        return np.full(len(X), values) if values.ndim == 0 else values

    def initial(self, X: Array, level: float, /) -> Array:
        return np.array(self.start)

    def parameter_names(self, columns: Sequence[str], /) -> Sequence[str]:
        return self.names or [f"b{index}" for index in range(len(self.start))]


def _columns(X: Array) -> Array:
    X = np.asarray(X, dtype=float)
    return X[:, None] if X.ndim == 1 else X
