"""The mean loss."""

from numpy.typing import ArrayLike

from tcal.core._input import check_rows
from tcal.core._loss import LossLike, check_loss
from tcal.core._resolve import as_loss


def score(y: ArrayLike, z: ArrayLike, loss: LossLike, *, weights: ArrayLike | None = None) -> float:
    """The weighted mean of L(z, y). Lower is better.

    >>> score([5], [3], "quantile:0.9")
    1.8
    """
    loss = as_loss(loss)
    rows = check_rows(y, {"z": z}, weights=weights)
    return check_loss(loss, rows, "z").mean(rows["z"], rows.weights)
