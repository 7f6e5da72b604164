"""Inner products of residuals under the Gaussian kernel k(y, y′) = exp(−(y − y′)²/2).

A row's residual is k(y, ·) − E k(Z, ·), with Z drawn from its forecast. The product of two is
k(y, y′) − E k(Z, y′) − E k(y, Z′) + E k(Z, Z′). Outcomes are in units of the length scale, and rows
come in blocks: arrays of shape (blocks, size) give products of shape (blocks, size, size).
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeAlias

import attrs
import numpy as np

from tcal._numerics import chunks
from tcal.core import Array, Indices, Mask, PerRow

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# k(y, y′) = √(2/π)·∫ exp(−(y − t)²)·exp(−(y′ − t)²) dt. The trapezoidal rule with this step and
# this many points around y reproduces it to 3e-9, which makes a residual a finite vector.
_STEP = 0.49
_WIDTH = 19
_MOST_DENSE = 256
_FAR = 1e15


@attrs.frozen(eq=False)
class NormalResiduals:
    """Closed forms, from E k(Z, c) = exp(−(μ − c)²/(2(1 + σ²)))/√(1 + σ²)."""

    mean: Array
    sd: Array

    def take(self, rows: Indices) -> "NormalResiduals":
        return NormalResiduals(self.mean[rows], self.sd[rows])

    def products(self, outcomes: Array) -> Iterator[Array]:
        """One array of products for each set of outcomes along the last axis."""
        mean, variance = self.mean[:, :, None], self.sd[:, :, None] ** 2
        between = _expected_kernel(mean, mean.mT, variance + variance.mT)
        for y in np.moveaxis(outcomes, -1, 0)[..., None]:
            mixed = _expected_kernel(mean, y.mT, variance)
            products = _expected_kernel(y, y.mT, 0.0)
            products += between
            products -= mixed
            products -= mixed.mT
            yield products


@attrs.frozen(eq=False)
class AtomResiduals:
    """Forecasts that put `masses` (equal ones if None) on `atoms`, along the last axis."""

    atoms: Array
    masses: Array | None

    def take(self, rows: Indices) -> "AtomResiduals":
        return AtomResiduals(self.atoms[rows], None if self.masses is None else self.masses[rows])

    def products(self, outcomes: Array) -> Iterator[Array]:
        """One array of products for each set of outcomes along the last axis."""
        blocks, size, count = self.atoms.shape
        atoms, outcomes = self.atoms.reshape(-1, count), outcomes.reshape(blocks * size, -1)
        grid = _Grid.around(np.hstack([atoms, outcomes]))
        masses = None if self.masses is None else self.masses.reshape(-1, count)
        expected, tails = grid.embed(atoms, masses)
        if tails is not None:
            tails_by_column = tails.T.tocsr()
            between_tails = np.zeros((blocks, size, size))
            _add_within_blocks(between_tails, tails @ tails_by_column)
        for y in outcomes.T:
            dense, outlying = grid.embed(y[:, None], None)
            dense -= expected
            dense = dense.reshape(blocks, size, -1)
            products = dense @ dense.mT
            if outlying is not None:
                mixed = outlying @ tails_by_column
                products += between_tails
                _add_within_blocks(products, outlying @ outlying.T - mixed - mixed.T)
            yield products


Residuals: TypeAlias = NormalResiduals | AtomResiduals


def _expected_kernel(first: Array, second: Array, variance: PerRow) -> Array:
    values = first - second
    with np.errstate(over="ignore"):
        np.square(values, out=values)
    values *= -0.5 / (1 + variance)
    # An exponential that underflows takes many times as long.
    np.maximum(values, -100, out=values)
    np.exp(values, out=values)
    if isinstance(variance, np.ndarray):
        values *= 1 / np.sqrt(1 + variance)
    return values


@attrs.frozen(eq=False)
class _Grid:
    """The grid points near any value, as columns. Heavy tails leave most columns nearly empty."""

    cells: Array
    first_column: Indices
    busy: Mask

    @classmethod
    def around(cls, values: Array) -> "_Grid":
        cells, counts = np.unique(np.rint(_in_steps(values)), return_counts=True)
        gaps = np.minimum(np.diff(cells, prepend=cells[0]), _WIDTH)
        first_column = np.cumsum(gaps).astype(np.intp)
        load = np.convolve(np.bincount(first_column, counts), np.ones(_WIDTH))
        busy = np.zeros(len(load), dtype=bool)
        busy[np.argsort(load)[-_MOST_DENSE:]] = True
        return cls(cells, first_column, busy)

    def embed(self, atoms: Array, masses: Array | None) -> "tuple[Array, csr_array | None]":
        """Each row's E k(Z, ·): the busy columns, and the others if there are any."""
        from scipy.sparse import vstack

        dense, outlying = np.empty((len(atoms), self.busy.sum())), []
        for rows in chunks(len(atoms), 2**13 // atoms.shape[1]):
            part = self._features(atoms[rows], None if masses is None else masses[rows])
            if not self.busy.all():
                outlying.append(part[:, ~self.busy])
                outlying[-1].sum_duplicates()
                part = part[:, self.busy]
            dense[rows] = part.toarray()
        return dense, vstack(outlying, format="csr") if outlying else None

    def _features(self, atoms: Array, masses: Array | None) -> "csr_array":
        from scipy.sparse import csr_array

        position = _in_steps(atoms)
        cell = np.rint(position)
        offsets = np.arange(_WIDTH)
        values = (position - cell)[..., None] - (offsets - _WIDTH // 2)
        np.square(values, out=values)
        values *= -(_STEP**2)
        np.exp(values, out=values)
        height = np.sqrt(_STEP * np.sqrt(2 / np.pi))
        values *= height / atoms.shape[1] if masses is None else height * masses[..., None]
        columns = self.first_column[np.searchsorted(self.cells, cell)][..., None] + offsets
        starts = np.arange(len(atoms) + 1) * values[0].size
        return csr_array((values.ravel(), columns.ravel(), starts), (len(atoms), len(self.busy)))


def _add_within_blocks(blocks: Array, products: "csr_array") -> None:
    pairs, size = products.tocoo(), blocks.shape[1]
    inside = pairs.row // size == pairs.col // size
    block, row = np.divmod(pairs.row[inside], size)
    blocks[block, row, pairs.col[inside] % size] += pairs.data[inside]


def _in_steps(values: Array) -> Array:
    return np.clip(values / _STEP, -_FAR, _FAR)
