"""The design of a linear model, as solvers see it, whether it is stored dense or sparse."""

from typing import TYPE_CHECKING, Protocol, TypeAlias

from tcal.core._types import Array, Indices

if TYPE_CHECKING:
    from scipy.sparse import csc_array, csr_array

Matrix: TypeAlias = "Array | csr_array | csc_array"


class Design(Protocol):
    """A matrix X with one row an observation and one column a parameter.

    Logic that uses only these members never makes dummies dense.

    >>> import tcal
    >>> class Inspector:
    ...     def supports(self, problem):
    ...         return True
    ...
    ...     def minimize(self, problem):
    ...         print(problem.linear.X.gram())
    ...         return tcal.Solution(problem.start, "approximate")
    >>> _ = tcal.fit("constant", [0, 0], [1, 3], "mean", Inspector())
    [[2.]]
    """

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of parameters."""

    @property
    def is_sparse(self) -> bool: ...

    def times(self, params: Array, /) -> Array:
        """X·params, for a vector or a matrix."""

    def sums(self, values: Array, /) -> Array:
        """Xᵀ·values, for a vector or a matrix."""

    def gram(self, weights: Array | None = None, /) -> Array:
        """Xᵀ·diag(weights)·X."""

    def squares(self, axis: int, /) -> Array:
        """The sums of squares of each column (axis 0) or of each row (axis 1)."""

    def take(self, rows: Indices | slice, /) -> "Design":
        """The design of these rows."""

    def with_axes(self, columns: Indices, values: Array, /) -> "Design":
        """With one more row for each of `columns`, which holds its value there and zeros else."""

    def matrix(self) -> Matrix:
        """X for SciPy, which is sparse if the design is."""

    def dense(self) -> Array:
        """X as an array, however large."""
