"""The two ways to store a `Design`: all dense, or a few dense columns beside sparse ones."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from tcal._numerics._linear import gram, null_space
from tcal._numerics._symmetric import factorise
from tcal.core import Array, Design, Indices, Matrix

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_DENSE_FROM = 0.6
"""A column with this share of its entries filled is quicker to use dense."""
_COLLINEAR = 1e-11
"""Inner products of unit columns cannot tell an eigenvalue below this from zero."""


@attrs.frozen(eq=False)
class DenseDesign:
    """`columns` is Xᵀ, so that each column of X is contiguous."""

    columns: Array
    is_sparse = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.columns.shape[1], len(self.columns)

    def times(self, params: Array, /) -> Array:
        return params @ self.columns if params.ndim == 1 else (params.T @ self.columns).T

    def sums(self, values: Array, /) -> Array:
        return self.columns @ values

    def gram(self, weights: Array | None = None, /) -> Array:
        return gram(self.columns, weights)

    def squares(self, axis: int, /) -> Array:
        return np.asarray(np.einsum("ij,ij->" + "ij"[axis], self.columns, self.columns))

    def take(self, rows: Indices | slice, /) -> "DenseDesign":
        whole = self.columns
        return DenseDesign(whole[:, rows] if isinstance(rows, slice) else whole.take(rows, axis=1))

    def with_axes(self, columns: Indices, values: Array, /) -> Design:
        if len(columns) > self.shape[0]:
            return SparseDesign.of(self.matrix(), dense_from=np.inf).with_axes(columns, values)
        axes = np.zeros((len(self.columns), len(columns)))
        axes[columns, np.arange(len(columns))] = values
        return DenseDesign(np.hstack([self.columns, axes]))

    def matrix(self) -> Array:
        return self.columns.T

    dense = matrix


@attrs.frozen(eq=False, slots=False)
class SparseDesign:
    """X = [numbers, dummies], the first dense and the second sparse. Either may have no columns."""

    numbers: DenseDesign
    dummies: "csr_array"
    is_sparse = True

    @classmethod
    def of(cls, matrix: Matrix, dense_from: float = _DENSE_FROM) -> "SparseDesign":
        """With the columns in their order, so only those that lead can be dense."""
        from scipy.sparse import csc_array

        whole = csc_array(matrix)
        full = np.diff(whole.indptr) >= dense_from * whole.shape[0]
        return split(whole, np.logical_and.accumulate(full))

    @property
    def shape(self) -> tuple[int, int]:
        return self.dummies.shape[0], self._width + self.dummies.shape[1]

    def times(self, params: Array, /) -> Array:
        product: Array = self.dummies @ params[self._width :]
        product += self.numbers.times(params[: self._width])
        return product

    def sums(self, values: Array, /) -> Array:
        return np.concatenate([self.numbers.sums(values), self.dummies.T @ values])

    def gram(self, weights: Array | None = None, /) -> Array:
        width, scaled = self._width, self._transposed
        if weights is not None:
            entries = scaled.data * weights.take(scaled.indices)
            scaled = type(scaled)((entries, scaled.indices, scaled.indptr), shape=scaled.shape)
        products = np.zeros((self.shape[1], self.shape[1]))
        products[:width, :width] = self.numbers.gram(weights)
        products[width:, :width] = scaled @ self._numbers_by_row
        products[:width, width:] = products[width:, :width].T
        own = (scaled @ self.dummies).tocoo()
        products[own.row + width, own.col + width] = own.data
        return products

    def squares(self, axis: int, /) -> Array:
        own, other = self.numbers.squares(axis), np.ravel((self.dummies**2).sum(axis=axis))
        return own + other if axis else np.concatenate([own, other])

    def take(self, rows: Indices | slice, /) -> "SparseDesign":
        return SparseDesign(self.numbers.take(rows), self.dummies[rows])

    def with_axes(self, columns: Indices, values: Array, /) -> "SparseDesign":
        from scipy.sparse import csr_array, vstack

        places = np.arange(len(columns)), columns
        axes = csr_array((values, places), shape=(len(columns), self.shape[1]))
        numbers = np.hstack([self.numbers.columns, axes[:, : self._width].toarray().T])
        dummies: Any = vstack([self.dummies, axes[:, self._width :]], format="csr")
        return SparseDesign(DenseDesign(numbers), dummies)

    def matrix(self) -> Matrix:
        from scipy.sparse import csr_array, hstack

        return csr_array(hstack([csr_array(self.numbers.matrix()), self.dummies], format="csr"))

    def dense(self) -> Array:
        return np.hstack([self.numbers.dense(), self.dummies.toarray()])

    @property
    def _width(self) -> int:
        return self.numbers.shape[1]

    @cached_property
    def _transposed(self) -> "csr_array":
        return self.dummies.T.tocsr()

    @cached_property
    def _numbers_by_row(self) -> Array:
        return np.ascontiguousarray(self.numbers.matrix())


def is_sparse(values: object) -> bool:
    """Whether this is one of SciPy's sparse matrices, without importing SciPy."""
    return hasattr(values, "tocsc")


def full_columns(matrix: Any) -> Any:
    """Which columns of a CSC matrix are better stored dense."""
    return np.diff(matrix.indptr) >= _DENSE_FROM * matrix.shape[0]


def split(matrix: Any, full: Any) -> SparseDesign:
    """The `full` columns of a CSC matrix, and then the others."""
    numbers = np.zeros((np.count_nonzero(full), matrix.shape[0]))
    for column, index in zip(numbers, np.flatnonzero(full), strict=True):
        held = slice(*matrix.indptr[index : index + 2])
        whole = held.stop - held.start == len(column) and matrix.has_sorted_indices
        column[slice(None) if whole else matrix.indices[held]] = matrix.data[held]
    return SparseDesign(DenseDesign(numbers), matrix[:, np.flatnonzero(~full)].tocsr())


def scaled_rows(design: Design, factors: Array) -> Design:
    """diag(factors)·X."""
    if not isinstance(design, SparseDesign):
        return DenseDesign(design.dense().T * factors)
    dummies = design.dummies.copy()
    dummies.data *= np.repeat(factors, np.diff(dummies.indptr))
    return SparseDesign(DenseDesign(design.numbers.columns * factors), dummies)


def unseen_by(design: Design, tolerance: float, noise: float = 0.0) -> Array:
    """Rows d with X·d = 0. Entries below `noise` count as zero; whitening leaves some."""
    if isinstance(design, SparseDesign):
        numbers = design.numbers.columns
        cleared = SparseDesign(DenseDesign(numbers * (np.abs(numbers) > noise)), design.dummies)
        return factorise(cleared.gram(), _COLLINEAR).null_space()
    columns = design.dense().T
    return null_space(np.where(np.abs(columns) > noise, columns, 0), tolerance)
