"""The mean loss."""

from functools import partial
from math import inf

import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Partitions, Rows, check_rows, is_partitioned, unchecked_vectors
from tcal._engine import Loss, LossLike, as_loss, check_loss
from tcal._numerics import CACHE_ROWS, chunk_sum
from tcal.core import Array, terms_of

_UNDERFLOWING = 1e-200


def score(y: ArrayLike, z: ArrayLike, loss: LossLike, *, weights: ArrayLike | None = None) -> float:
    """The weighted mean of L(z, y). Lower is better.

    Args:
        y: The outcomes.
        z: The predictions.
        loss: A name such as "poisson", a `Loss`, or a functional for its default loss.
        weights: Case weights.

    Returns:
        The mean loss.

    >>> score([5], [3], "quantile:0.9")
    1.8
    """
    loss = as_loss(loss)
    if (mean := _in_one_pass(loss, y, z, weights)) is not None:
        return mean
    if is_partitioned(y, z, weights):
        return float(Partitions.of(y, z, weights).mean(partial(_loss_sum, loss))[0])
    return _mean_loss(loss, check_rows(y, {"z": z}, weights=weights))


@np.errstate(all="ignore")
def _in_one_pass(loss: Loss, y: object, z: object, weights: object) -> float | None:
    """The mean under `HasTotalLoss`, or None if the input needs checking after all.

    Checks would take longer than the loss, and a finite total shows that they would pass.
    """
    total_loss = getattr(loss.functional, "total_loss", None)
    if total_loss is None or hasattr(loss.functional, "domain"):
        return None
    columns = unchecked_vectors(y, z) if weights is None else unchecked_vectors(y, z, weights)
    if columns is None:
        return None
    terms, length = terms_of(loss.measure), len(columns[0])
    total, weight, w = 0.0, length if weights is None else 0.0, None
    for start in range(0, length, CACHE_ROWS):
        stop = start + CACHE_ROWS
        outcomes = columns[0][start:stop].astype(float, copy=False)
        predictions = columns[1][start:stop].astype(float, copy=False)
        if weights is not None:
            w = columns[2][start:stop].astype(float, copy=False)
            if not np.minimum.reduce(w) >= 0:
                return None
            weight += chunk_sum(w)
        for scale, term in terms:
            total += scale * total_loss(predictions, outcomes, w, term)
        if not total < inf:
            return None
    return float(total / weight) if total > _UNDERFLOWING < weight < inf else None


def _mean_loss(loss: Loss, rows: Rows) -> float:
    return check_loss(loss, rows, "z").mean(rows["z"], rows.weights)


def _loss_sum(loss: Loss, rows: Rows) -> Array:
    return np.array([_mean_loss(loss, rows) * rows.total_weight])
