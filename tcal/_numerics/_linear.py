"""Linear algebra on tall matrices."""

import numpy as np

from tcal._numerics._arrays import chunks
from tcal.core import Array

_BLOCK = 4096


def gram(columns: Array, weights: Array | None) -> Array:
    """Σ wᵢ·cᵢ·cᵢᵀ over the rows of data, without a temporary as large as `columns`."""
    total = np.zeros((len(columns), len(columns)))
    for part in chunks(columns.shape[1], _BLOCK):
        block = columns[:, part]
        total += (block if weights is None else block * weights[part]) @ block.T
    return total


def null_space(columns: Array, tolerance: float) -> Array:
    """Rows d with d @ columns = 0, judged with each column of the design at unit length."""
    if not columns.shape[1]:
        return np.eye(len(columns))
    triangle = np.linalg.qr(columns.T, mode="r")
    sizes = np.linalg.norm(triangle, axis=0)
    sizes[sizes == 0] = 1
    _, values, directions = np.linalg.svd(triangle / sizes)
    return np.asarray(directions[int((values > tolerance).sum()) :] / sizes)


def symmetric_root(correlation: Array) -> Array:
    """Of the positive part. This root is continuous, so rounding cannot change the draws."""
    values, vectors = np.linalg.eigh(correlation)
    return np.asarray((vectors * np.sqrt(np.where(values > 1e-12, values, 0))) @ vectors.T)
