"""A first look at the scores u = w·V, cell by cell. The sums of two sets of rows add up."""

from typing import NamedTuple

import numpy as np

from tcal._inference._cells import Cells
from tcal._inference._evidence import Evidence, jump_shares
from tcal._numerics import ratio
from tcal.core import Array, Indices

_CLEAR = 3.3
"""A normal score that chance passes once in a thousand times."""


class Totals(NamedTuple):
    """Each field has one sum a cell. With ℓ = log w, the names say what is summed."""

    rows: Array
    left: Array
    right: Array
    uu: Array
    w: Array
    ww: Array
    wu: Array
    v: Array
    vv: Array
    uv: Array
    l: Array  # noqa: E741
    wl: Array
    uul: Array
    vvl: Array
    paired: Array
    """The rows whose score has two values. The next four are zero for the others."""
    variance: Array
    third: Array
    lowest: Array
    highest: Array
    missing: Array
    """`Evidence.missing`, once a row, and NaN where there is none."""

    @classmethod
    def of(cls, evidence: Evidence, cells: Cells) -> "Totals":
        return cls._make(
            cells.table(lambda rows, _, part: cls._sums(evidence.in_order(rows), part))
        )

    @staticmethod
    def _sums(evidence: Evidence, cells: Cells) -> list[Array]:
        u, w, total = evidence.left, evidence.weights, cells.sums
        rows, zero = cells.sizes.astype(float), np.zeros(len(cells))
        left, uu = total(u), cells.dots(u, u)
        right = left if evidence.right is u else total(evidence.right)
        known = [zero] * 5
        if evidence.pair is not None:
            low, high = evidence.pair
            variance = -low * high
            each = variance, variance * (low + high), low, high
            known = [rows, *(total(x) if isinstance(x, np.ndarray) else x * rows for x in each)]
        missing = np.where(rows > 0, evidence.missing or np.nan, 0) * rows
        if w is None:
            weighted = [rows, rows, left, left, uu, uu, zero, zero, zero, zero]
        else:
            v, log = u / w, np.log(w)
            weighted = [total(w), cells.dots(w, w), cells.dots(w, u), total(v), cells.dots(v, v)]
            weighted += [
                cells.dots(u, v),
                total(log),
                *(cells.dots(each, log) for each in (w, u * u, v * v)),
            ]
        return [rows, left, right, uu, *weighted, *known, missing]

    def merged(self, starts: Indices) -> "Totals":
        return Totals(*np.add.reduceat(np.array(self), starts, axis=1))

    @property
    def nearest(self) -> Array:
        """Each cell's Σu, with its jumps taken as far as brings it nearest to zero."""
        return np.asarray(np.clip(0, self.left, self.right))

    @property
    def shares(self) -> Array:
        return jump_shares(self.left, self.right)

    @property
    def freedom(self) -> float:
        """The effective number of rows, less the means that centring takes out."""
        centred = self._gross_share * np.count_nonzero(self.rows)
        return float(self.w.sum() ** 2 / self.ww.sum() - max(centred, 1))

    @property
    def has_two_values(self) -> bool:
        return bool((self.paired == self.rows).all())

    @property
    def variance_is_known(self) -> bool:
        return self.has_two_values and not self.weights_follow_outcomes

    @property
    def weights_follow_outcomes(self) -> bool:
        """Whether w clearly moves with V, as for class weights or resampled classes.

        A sum of weights is then a sum of outcomes, and no variance may rest on it.
        """
        mean = self.w / self.rows
        if self.has_two_values:
            spread = (self.ww - mean * self.w) @ ratio(self.variance, self.ww)
        else:
            spread = (self.uu - 2 * mean * self.uv + mean**2 * self.vv).sum()
        comovement = (self.left - mean * self.v).sum()
        return bool(
            abs(comovement) > _CLEAR * np.sqrt(abs(spread)) + 1e-7 * np.sqrt(self.uu @ self.rows)
        )

    @property
    def weight_power(self) -> float | None:
        """The p in Var(u) ∝ wᵖ: 1 for exposures, 2 for case weights, or between.

        For exposures u² follows w, and for case weights V² ignores it. Each has its mean of log w
        within the cells, and p lies between the two in the ratio by which they miss. It is None
        where the weights follow the outcomes.
        """
        if self.weights_follow_outcomes:
            return None
        exposures = ratio((self.uul - self.uu * ratio(self.wl, self.w)).sum(), self.uu.sum())
        cases = ratio((self.vv * self.l / self.rows - self.vvl).sum(), self.vv.sum())
        misses = max(float(exposures), 0), max(float(cases), 0)
        return 1 + misses[0] / sum(misses) if sum(misses) > 1e-9 else 2.0

    @property
    def gross_bias(self) -> Array:
        """The part of each cell's mean V that is beyond doubt: the cube of the adjusted R².

        A gross bias left in the squares would pass for variance. Full centring would take a heavy
        row's own error out of its cell, and so understate the variance where all is well. The cube
        leaves an R² that chance can give without effect, and one near 1 whole.
        """
        return self._gross_share * ratio(self.nearest, self.w)

    @property
    def _gross_share(self) -> float:
        mean, squares = ratio(self.left, self.w), self.uu.sum()
        within = (self.uu - 2 * mean * self.wu + mean**2 * self.ww).sum()
        free = 1 - self.ww @ ratio(self.ww, self.w**2) / self.ww.sum()
        if within <= 1e-14 * squares or free <= 1e-9:  # no noise is seen, so none is known
            return 0.0
        return float(max(1 - within / squares / free, 0) ** 3)
