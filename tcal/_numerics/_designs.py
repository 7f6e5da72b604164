"""The two ways to store a `Design`: all dense, or a few dense columns beside sparse ones."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from tcal._numerics._arrays import chunks, ranges
from tcal._numerics._linear import gram, null_space
from tcal._numerics._symmetric import factorise
from tcal.core import Array, Design, Indices, Matrix

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_DENSE_FROM = 0.6
"""The share of its entries that a column must fill to be stored dense."""
_CELLS_AT_ONCE = 1 << 21
_MOST_PAIRS = 1 << 16
"""Beyond so many, SciPy's sparse product is worth its fixed cost."""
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
            return SparseDesign.of(self.matrix()).with_axes(columns, values)
        axes = np.zeros((len(self.columns), len(columns)))
        axes[columns, np.arange(len(columns))] = values
        return DenseDesign(np.hstack([self.columns, axes]))

    def matrix(self) -> Array:
        return self.columns.T

    dense = matrix


@attrs.frozen(eq=False, slots=False)
class SparseDesign:
    """X = [numbers, patterns[cells]], the first part dense and the second sparse.

    Rows with the same levels of all factors form a cell and share one pattern of dummies, so a
    product needs one pass over the rows. Without `cells`, each row has its own pattern.
    """

    numbers: DenseDesign
    patterns: "csr_array"
    cells: Indices | None = None
    is_sparse = True

    @classmethod
    def of(cls, matrix: Matrix) -> "SparseDesign":
        """With all columns sparse."""
        from scipy.sparse import csr_array

        return cls(DenseDesign(np.empty((0, matrix.shape[0]))), csr_array(matrix))

    @property
    def shape(self) -> tuple[int, int]:
        return self.numbers.shape[0], self._width + self.patterns.shape[1]

    def times(self, params: Array, /) -> Array:
        product = self._by_row(self.patterns @ params[self._width :])
        product += self.numbers.times(params[: self._width])
        return product

    def sums(self, values: Array, /) -> Array:
        return np.concatenate([self.numbers.sums(values), self._flipped @ self._by_cell(values)])

    def gram(self, weights: Array | None = None, /) -> Array:
        # A fit asks twice with equal weights: for the rank, and for the Hessian at its start.
        if self.shape[1] ** 2 > self.numbers.columns.size:
            return self._gram(weights)
        if weights is None or weights[0] == weights[-1] == weights.min() == weights.max():
            return self._plain_gram * (1 if weights is None else weights[0])
        return self._gram(weights)

    def squares(self, axis: int, /) -> Array:
        if axis:
            return self.numbers.squares(1) + self._by_row(self.patterns.power(2).sum(axis=1))
        return np.append(self.numbers.squares(0), self.sparse_squares(np.ones(self.shape[0])))

    def sparse_squares(self, weights: Array) -> Array:
        """The weighted sums of squares of the sparse columns."""
        patterns, sizes = self.patterns, np.diff(self.patterns.indptr)
        entries = patterns.data**2 * np.repeat(self._by_cell(weights), sizes)
        return np.bincount(patterns.indices, entries, patterns.shape[1]).astype(float)

    def take(self, rows: Indices | slice, /) -> "SparseDesign":
        numbers = self.numbers.take(rows)
        if self.cells is None:
            return SparseDesign(numbers, self.patterns[rows])
        if len(cells := self.cells[rows]) < self.patterns.shape[0]:
            return SparseDesign(numbers, self.patterns[cells])
        return SparseDesign(numbers, self.patterns, cells)

    def with_axes(self, columns: Indices, values: Array, /) -> "SparseDesign":
        from scipy.sparse import csr_array, vstack

        added = np.arange(len(columns))
        axes = csr_array((values, (added, columns)), shape=(len(columns), self.shape[1]))
        numbers = np.hstack([self.numbers.columns, axes[:, : self._width].toarray().T])
        patterns: Any = vstack([self.patterns, axes[:, self._width :]], format="csr")
        cells = (
            None if self.cells is None else np.append(self.cells, self.patterns.shape[0] + added)
        )
        return SparseDesign(DenseDesign(numbers), patterns, cells)

    def matrix(self) -> "csr_array":
        from scipy.sparse import csr_array, hstack

        dummies = self.patterns if self.cells is None else self.patterns[self.cells]
        return csr_array(hstack([csr_array(self.numbers.matrix()), dummies], format="csr"))

    def dense(self) -> Array:
        return np.hstack([self.numbers.dense(), self._by_row(self.patterns.toarray())])

    @property
    def _width(self) -> int:
        return self.numbers.shape[1]

    def _by_row(self, values: Array) -> Array:
        return values if self.cells is None else values.take(self.cells, axis=0)

    def _by_cell(self, values: Array) -> Array:
        return values if self.cells is None else self._membership @ values

    def _gram(self, weights: Array | None) -> Array:
        width, products = self._width, np.zeros((self.shape[1], self.shape[1]))
        each = np.ones(self.shape[0]) if weights is None else weights
        products[:width, :width] = self.numbers.gram(weights)
        weighted = self._weighted_members(each)
        for index, column in enumerate(self.numbers.columns):
            totals = column * each if weighted is None else weighted @ column
            products[index, width:] = self._flipped @ totals
        products[width:, :width] = products[:width, width:].T
        totals = self._by_cell(each)
        if self._pairs is not None:
            owners, places, entries = self._pairs
            np.add.at(products.ravel(), places, entries * totals.take(owners))
            return products
        scaled, patterns = self._transposed.copy(), self.patterns
        scaled.data *= totals.take(scaled.indices)
        full = np.diff(patterns.indptr) > _DENSE_FROM * patterns.shape[1]
        if full.any():  # as where a lasso's axes follow a dense design
            products[width:, width:] = gram(patterns[full].toarray().T, totals[full])
            scaled, patterns = scaled[:, ~full], patterns[~full]
        own = (scaled @ patterns).tocoo()
        products[own.row + width, own.col + width] += own.data
        return products

    def _weighted_members(self, weights: Array) -> Any:
        """One row a cell, with the weights of the rows in it; None without cells."""
        if self.cells is None:
            return None
        known = self._membership
        stored = np.ascontiguousarray(weights), known.indices, known.indptr
        return type(known)(stored, shape=known.shape)

    @cached_property
    def _plain_gram(self) -> Array:
        return self._gram(None)

    @cached_property
    def _pairs(self) -> tuple[Indices, Indices, Array] | None:
        """For each two entries of a pattern: it, their place in XᵀX and their product, if few."""
        patterns, sizes = self.patterns, np.diff(self.patterns.indptr).astype(np.intp)
        if sizes @ sizes > _MOST_PAIRS:
            return None
        owners = np.repeat(np.arange(len(sizes)), sizes)
        first = np.repeat(np.arange(len(owners)), sizes[owners])
        second = ranges(patterns.indptr[owners].astype(np.intp), sizes[owners])
        columns = patterns.indices.astype(np.intp) + self._width
        places = columns[first] * self.shape[1] + columns[second]
        return owners[first], places, patterns.data[first] * patterns.data[second]

    @cached_property
    def _membership(self) -> Any:
        from scipy.sparse import csc_array

        assert self.cells is not None
        rows = len(self.cells)
        stored = np.ones(rows), self.cells.astype(np.int32), np.arange(rows + 1, dtype=np.int32)
        return csc_array(stored, shape=(self.patterns.shape[0], rows))

    @cached_property
    def _flipped(self) -> Any:
        return self.patterns.T

    @cached_property
    def _transposed(self) -> "csr_array":
        return self.patterns.T.tocsr()


@attrs.frozen(eq=False)
class SparseColumns:
    """A model's X, stored with its dense columns first. The k-th stored is X's `places[k]`."""

    stored: SparseDesign
    places: Indices
    ndim = 2

    @classmethod
    def of(cls, matrix: Any) -> "SparseColumns":
        """From a CSC array, whose well-filled columns are quicker to use dense."""
        full = np.diff(matrix.indptr) >= _DENSE_FROM * matrix.shape[0]
        dense, rest = np.flatnonzero(full), np.flatnonzero(~full)
        numbers = DenseDesign(matrix[:, dense].toarray(order="F").T)
        return cls(SparseDesign(numbers, matrix[:, rest].tocsr()), np.append(dense, rest))

    @property
    def shape(self) -> tuple[int, int]:
        return self.stored.shape

    def times(self, params: Array) -> Array:
        return self.stored.times(params[self.places])

    def in_order(self, ones: int) -> SparseDesign:
        """With X's own order of columns, after so many of ones."""
        from scipy.sparse import csr_array, hstack

        own = self.stored.matrix()[:, np.argsort(self.places)]
        return SparseDesign.of(csr_array(hstack([csr_array(np.ones((self.shape[0], ones))), own])))

    def dense(self, rows: slice = slice(None)) -> Array:
        return self.stored.take(rows).dense()[:, np.argsort(self.places)]


@attrs.frozen(eq=False)
class Product:
    """design·matrix, built a few rows or columns at a time."""

    design: Design
    matrix: Array

    @property
    def width(self) -> int:
        return int(self.matrix.shape[1])

    def parts(self) -> Iterator[slice]:
        """Sets of columns that are together no larger than the design, or than a few columns."""
        most = _CELLS_AT_ONCE // self.design.shape[0] if self.design.is_sparse else self.width
        return chunks(self.width, most)

    def columns(self, part: slice = slice(None)) -> Array:
        return self.design.times(self.matrix[:, part])

    def rows(self, rows: Indices) -> Array:
        """For row numbers of any shape."""
        some = Product(self.design.take(rows.ravel()), self.matrix)
        return some.columns().reshape(*rows.shape, self.width)


def quadratic_forms(design: Design, matrix: Array) -> Array:
    """xᵀ·matrix·x for each row x, and a symmetric matrix."""
    if not isinstance(design, SparseDesign):
        columns = design.dense().T
        return np.asarray(np.einsum("kn,kn->n", matrix @ columns, columns))
    width, patterns = design.numbers.shape[1], design.patterns
    own, corner = np.empty(patterns.shape[0]), np.ascontiguousarray(matrix[width:, width:])
    for part in chunks(len(own), _CELLS_AT_ONCE // len(matrix)):
        own[part] = patterns[part].multiply(patterns[part] @ corner).sum(axis=1)
    mixed = design.times(np.vstack([matrix[:width, :width], 2 * matrix[width:, :width]]))
    return np.asarray(design._by_row(own) + np.einsum("nk,kn->n", mixed, design.numbers.columns))


def unseen_by(design: Design, tolerance: float, noise: float = 0.0) -> Array:
    """Rows d with X·d = 0. Entries below `noise` count as zero; whitening leaves some."""
    if isinstance(design, SparseDesign):
        if noise:
            numbers = design.numbers.columns
            design = attrs.evolve(design, numbers=DenseDesign(numbers * (np.abs(numbers) > noise)))
        return factorise(design.gram(), _COLLINEAR).null_space()
    columns = design.dense().T
    return null_space(np.where(np.abs(columns) > noise, columns, 0), tolerance)
