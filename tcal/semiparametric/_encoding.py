"""Covariates of any type as numbers, for the default learner. No outcome is consulted."""

from typing import Any

import attrs
import numpy as np

from tcal._data import as_column, columns_of
from tcal.core import Array, Indices, InputError


@attrs.frozen(eq=False)
class Column:
    """Each row's position among the column's distinct values, or −1 where it is missing.

    Only order is kept, so that units, origin, skew and outliers have no effect.
    """

    codes: Indices
    levels: int
    ordered: bool

    def normal_scores(self) -> Array:
        """Φ⁻¹ of the mid-ranks, with missing values in the middle."""
        from scipy.special import ndtri

        counts = np.bincount(self.codes + 1, minlength=self.levels + 1)[1:]
        scores = ndtri((np.cumsum(counts) - counts / 2) / max(int(counts.sum()), 1))
        return np.append(scores, 0.0).take(self.codes)

    def frequency_ranks(self, most: int) -> Indices:
        """0 for the commonest value, 1 for the next and so on; the rarest share `most` − 1."""
        counts = np.bincount(self.codes + 1)
        ranks = np.argsort(np.argsort(-counts, kind="stable"))
        return np.minimum(ranks, most - 1).take(self.codes + 1)


def encode(X: Any) -> list[Column]:
    """One `Column` for each column of an array, a list of rows, a series or a data frame."""
    if hasattr(X, "tocsr"):
        raise InputError("The default learner needs a dense X. Call .toarray(), or pass a learner.")
    typed = (as_column("X", values).by_label() for _, values in columns_of("X", X))
    columns = [Column(each.codes, len(each.labels), each.ordered) for each in typed]
    if not columns:
        raise InputError("X has no columns. Pass at least one covariate.")
    return columns


def strata(columns: list[Column], most: int) -> Indices | None:
    """A number for each distinct row, or None if there are more than `most` of them."""
    cells = np.zeros(len(columns[0].codes), dtype=np.intp)
    for column in columns:
        if column.levels > most:
            return None
        cells = cells * (column.levels + 1) + column.codes + 1
        occupied = np.cumsum(np.bincount(cells) > 0)
        if occupied[-1] > most:
            return None
        cells = occupied.take(cells) - 1
    return cells
