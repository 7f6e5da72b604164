"""Solving with a symmetric matrix, whatever its units and rank.

The levels of one factor share no row, so their block of a Hessian is diagonal. Eliminating it
first leaves a small Schur complement, and a factor of thousands of levels costs next to nothing.
"""

from typing import Any

import attrs
import numpy as np

from tcal.core import Array, Indices, Mask

_WIDE = 64
"""Below so many rows, looking for structure takes longer than solving."""
_CLEAR_PIVOT = 1e-6
"""Above this share of the diagonal, Cholesky's pivots leave a plain solve ten digits."""


def factorise(matrix: Array, tolerance: float = 4e-15) -> "Factorised":
    """A finite symmetric `matrix`, ready to solve with.

    Args:
        matrix: A square array.
        tolerance: With the diagonal scaled to one, an eigenvalue below this share of the largest
            counts as zero. With a tolerance of zero any Cholesky factor will do.

    Returns:
        An object with `definite`, `solve(values)`, which keeps to the range of a singular matrix,
        and `null_space()`.

    >>> factorised = factorise(np.array([[4.0, 0.0], [0.0, 0.0]]))
    >>> factorised.definite, factorised.solve(np.array([2.0, 1.0]))
    (False, array([0.5, 0. ]))
    """
    if len(matrix) <= _WIDE or (chosen := _uncoupled(matrix)) is None:
        return _Whole.of(matrix, matrix.diagonal(), tolerance)
    apart, rest = np.flatnonzero(chosen), np.flatnonzero(~chosen)
    pivots, others = matrix.diagonal()[apart], matrix[rest]
    inverses = 1 / np.where(pivots > 0, pivots, np.inf)
    couplings = others[:, apart]
    shares = couplings * inverses
    inner = _Whole.of(others[:, rest] - shares @ couplings.T, matrix.diagonal()[rest], tolerance)
    return _Eliminated(apart, rest, inverses, shares, inner)


@attrs.frozen(eq=False)
class _Whole:
    """`root` is Cholesky's factor, or else the eigenvectors that are kept, over their lengths."""

    matrix: Array
    root: Array
    lost: Array | None = None

    @classmethod
    def of(cls, matrix: Array, diagonal: Array, tolerance: float) -> "_Whole":
        try:
            triangle: Any = np.linalg.cholesky(matrix)
            if (triangle.diagonal() ** 2 / diagonal).min(initial=1) > _CLEAR_PIVOT * (
                tolerance > 0
            ):
                return cls(matrix, triangle)
        except np.linalg.LinAlgError:
            pass
        sizes = np.sqrt(np.where(diagonal > 0, diagonal, 1))
        values, vectors = np.linalg.eigh(matrix / sizes / sizes[:, None])
        lost = int(np.searchsorted(values, tolerance * max(values[-1], 1), side="right"))
        vectors /= sizes[:, None]
        return cls(matrix, vectors[:, lost:] / np.sqrt(values[lost:]), vectors[:, :lost].T)

    @property
    def definite(self) -> bool:
        return self.lost is None or not len(self.lost)

    def solve(self, values: Array) -> Array:
        if self.lost is not None:
            return self.root @ (self.root.T @ values)
        if len(values) <= _WIDE:  # SciPy takes longer to import than a small fit takes
            return np.asarray(np.linalg.solve(self.matrix, values))
        from scipy.linalg import cho_solve

        return np.asarray(cho_solve((self.root.T, False), values, check_finite=False))

    def null_space(self) -> Array:
        return self.root[:0] if self.lost is None else self.lost

    def whitening(self) -> Array:
        """T with T·Tᵀ as the inverse."""
        return self.root if self.lost is not None else np.asarray(np.linalg.inv(self.root).T)


@attrs.frozen(eq=False)
class _Eliminated:
    """`inverses` are those of the diagonal block, and `shares` its multiples in the other rows."""

    apart: Indices
    rest: Indices
    inverses: Array
    shares: Array
    inner: _Whole

    @property
    def definite(self) -> bool:
        return self.inner.definite and bool(self.inverses.all())

    def solve(self, values: Array) -> Array:
        own, solved = values[self.apart], np.empty(values.shape)
        solved[self.rest] = inner = self.inner.solve(values[self.rest] - self.shares @ own)
        solved[self.apart] = (own.T * self.inverses).T - self.shares.T @ inner
        return solved

    def null_space(self) -> Array:
        inner, idle = self.inner.null_space(), self.apart[self.inverses == 0]
        directions = np.zeros((len(inner) + len(idle), len(self.apart) + len(self.rest)))
        directions[: len(inner), self.rest] = inner
        directions[: len(inner), self.apart] = -inner @ self.shares
        directions[len(inner) + np.arange(len(idle)), idle] = 1
        return directions

    def whitening(self) -> Array:
        inner, count = self.inner.whitening(), len(self.apart)
        whole = np.zeros((count + len(self.rest), count + inner.shape[1]))
        whole[self.apart, np.arange(count)] = np.sqrt(self.inverses)
        whole[self.rest, count:], whole[self.apart, count:] = inner, -self.shares.T @ inner
        return whole


Factorised = _Whole | _Eliminated


def _uncoupled(matrix: Array) -> Mask | None:
    """Coordinates with zeros between them: each has fewer neighbours than its neighbours have."""
    filled = matrix != 0
    degrees = filled.view(np.uint8).sum(axis=1, dtype=np.int32)
    if 2 * int(degrees.sum()) > filled.size:
        return None
    ranks = degrees * len(matrix) + np.arange(len(matrix), dtype=np.int32)
    filled &= ranks < ranks[:, None]
    return np.asarray(~filled.any(axis=1) & ((matrix.diagonal() > 0) | (degrees == 0)))
