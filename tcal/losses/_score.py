"""The mean loss."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Partitions, Rows, check_rows, is_partitioned
from tcal._engine import Loss, LossLike, as_loss, check_loss
from tcal.core import Array


def score(y: ArrayLike, z: ArrayLike, loss: LossLike, *, weights: ArrayLike | None = None) -> float:
    """The weighted mean of L(z, y). Lower is better.

    >>> score([5], [3], "quantile:0.9")
    1.8
    """
    loss = as_loss(loss)
    if is_partitioned(y, z, weights):
        return float(Partitions.of(y, z, weights).mean(partial(_loss_sum, loss))[0])
    return _mean_loss(loss, check_rows(y, {"z": z}, weights=weights))


def _mean_loss(loss: Loss, rows: Rows) -> float:
    return check_loss(loss, rows, "z").mean(rows["z"], rows.weights)


def _loss_sum(loss: Loss, rows: Rows) -> Array:
    return np.array([_mean_loss(loss, rows) * rows.total_weight])
