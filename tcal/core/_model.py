"""The model m(x; β), its optional capabilities, and their fallbacks."""

from collections.abc import Sequence
from typing import Protocol, TypeAlias, TypeGuard, runtime_checkable

from tcal.core._types import Array, Interval

Bounds: TypeAlias = tuple[Array, Array]
"""The lowest and the highest value of each parameter."""
MOST_PARAMETERS = 10_000
"""A fit holds several dense matrices with a row and a column for each."""


@runtime_checkable
class Model(Protocol):
    """A family of predictors m(x; β), to pass to `fit` or to name in a plugin.

    Each prediction depends on its own row of X alone. `HasJacobian`, `HasDesign`, `HasBounds`
    and `HasParameterNames` are optional, and `tcal.testing.check_model` tests a model.

    >>> import tcal
    >>> class Proportional:
    ...     def predict(self, params, X):
    ...         return params[0] * X
    ...
    ...     def initial(self, X, level):
    ...         return [level / X.mean()]
    >>> tcal.fit(Proportional(), [1, 2, 3], [2, 4, 6], "median").params.round(9)
    array([2.])
    """

    def predict(self, params: Array, X: Array, /) -> Array:
        """One prediction a row of X."""

    def initial(self, X: Array, level: float, /) -> Array:
        """Starting parameters; `level` is the functional of the outcomes."""


ModelLike: TypeAlias = Model | str


@runtime_checkable
class HasJacobian(Protocol):
    """A model that knows its derivatives. Otherwise they are found numerically.

    >>> class Proportional:
    ...     def jacobian(self, params, X):  # of params[0] * X
    ...         return X[:, None]
    >>> isinstance(Proportional(), HasJacobian)
    True
    """

    def jacobian(self, params: Array, X: Array, /) -> Array:
        """∂m/∂β, of shape (rows, parameters)."""


@runtime_checkable
class HasParameterNames(Protocol):
    """A model that names its parameters, given the names of the columns of X.

    >>> from tcal.builtin import Linear
    >>> list(Linear().parameter_names(["age"]))
    ['intercept', 'age']
    """

    def parameter_names(self, columns: Sequence[str], /) -> Sequence[str]:
        """One name a parameter."""


@runtime_checkable
class HasBounds(Protocol):
    """A model whose parameters lie in a box.

    >>> import numpy as np, tcal
    >>> class Share:
    ...     def predict(self, params, X):
    ...         return params[0] * X
    ...
    ...     def initial(self, X, level):
    ...         return [0.5]
    ...
    ...     def bounds(self, X):
    ...         return np.zeros(1), np.ones(1)
    >>> tcal.fit(Share(), [1, 2], [2, 4], "mean").params.round(6)
    array([1.])
    """

    def bounds(self, X: Array, /) -> Bounds:
        """The lowest and highest value of each parameter."""


class InverseLink(Protocol):
    """A smooth, strictly increasing map from the linear predictor to the prediction.

    >>> import numpy as np, tcal
    >>> link = tcal.inverse_link("log")
    >>> link(np.zeros(1)), link.slope(np.array([2.0]))
    (array([1.]), array([2.]))
    """

    def __call__(self, predictor: Array, /) -> Array:
        """The prediction for each value of the linear predictor."""

    def slope(self, prediction: Array, /) -> Array:
        """The map's derivative at the point where it takes this value."""

    @property
    def range(self) -> Interval:
        """The predictions that it approaches at either end."""


@runtime_checkable
class HasPredictor(Protocol):
    """An inverse link that can be undone, which shows what its predictions lose to rounding.

    >>> import numpy as np, tcal
    >>> tcal.inverse_link("logit").predictor(np.array([0.5]))
    array([0.])
    """

    def predictor(self, prediction: Array, /) -> Array:
        """The linear predictor that gives each prediction."""


@runtime_checkable
class HasDesign(Protocol):
    """The model is linear behind a link: m = inverse_link(design(X) @ β).

    >>> import numpy as np
    >>> from tcal.builtin import Linear
    >>> Linear().design(np.array([[5.0]]))
    array([[1., 5.]])
    """

    def design(self, X: Array, /) -> Array:
        """A matrix of shape (rows, parameters), each row from the same row of X."""

    @property
    def inverse_link(self) -> InverseLink | None:
        """None stands for the identity."""


@runtime_checkable
class HasFormula(Protocol):
    """A model whose X is built by a formulaic right-hand side, less the intercept's column.

    >>> from tcal.builtin import Linear
    >>> Linear(formula="age + region").formula
    'age + region'
    """

    @property
    def formula(self) -> str | None:
        """The right-hand side, or None if there is no formula."""


@runtime_checkable
class HasIntercept(Protocol):
    """Whether the first parameter is an intercept, which a penalty spares.

    >>> from tcal.builtin import Linear
    >>> Linear().intercept
    True
    """

    @property
    def intercept(self) -> bool: ...


@runtime_checkable
class TakesSparse(Protocol):
    """A model whose design is X itself, after a column of ones if it `HasIntercept`.

    `fit` then keeps dummies sparse, and shows the model only a few dense rows of X.

    >>> from tcal.builtin import Linear
    >>> Linear().takes_sparse
    True
    """

    @property
    def takes_sparse(self) -> bool: ...


def declares_design(model: object) -> TypeGuard[HasDesign]:
    return hasattr(model, "design") and hasattr(model, "inverse_link")
