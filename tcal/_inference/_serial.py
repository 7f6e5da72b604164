"""Rows in time order. The units are the sums of all windows, which gives Bartlett's weights."""

import attrs
import numpy as np

from tcal._inference._covariance import VALUES_AT_ONCE, RowDependence, ScoresOf, sum_by, sums_by
from tcal._numerics import chunks, ratio
from tcal.core import Array, Indices

_SHORT_WINDOW = 11
"""Up to this length, NumPy's convolution is faster than a running sum."""
_STRIDES = 8
_STRETCHES = 5
_FEWEST_WINDOWS = 4
_OMEGA_AT_07 = 2 * 0.7 / (1 - 0.7**2)


@attrs.frozen
class SerialRows(RowDependence):
    rows: int
    lags: int
    description: str
    captured: float = 1.0
    """The share of the variance that Bartlett's weights keep, by which the estimate is divided."""

    @classmethod
    def for_horizon(cls, rows: int, horizon: int, description: str) -> "SerialRows":
        """Errors with no correlation beyond lag q are a moving average θ of q + 1 shocks.

        A window of M rows keeps the share θᵀKθ/(Σθ)² of their variance, with K = 1 − |i − j|/M.
        That is least, 1 − q/2M, where θ is its two ends alone. The correction widens an interval
        by about q/4M, and Student's t by about M/n, and their sum is least at M = √(qn)/2. Below
        2q the correction would exceed a third.
        """
        reach = min(horizon, rows) - 1
        window = min(max(2 * reach, round((reach * rows) ** 0.5 / 2), 1), rows)
        return cls(rows, window - 1, description, 1 - reach / (2 * window))

    @classmethod
    def for_scores(cls, rows: int, scores: Array | None, description: str) -> "SerialRows":
        """The window and the correction that suit an autoregression with the scores' persistence.

        A window of M rows loses the share ω·(1 − ρ^M)/M, with ω = 2ρ/(1 − ρ²). For a test, the
        best M grows as √(ωn), which balances that against Student's t. It is scaled to Lazarus,
        Lewis, Stock and Watson's 1.3√n at ρ = 0.7.
        A floor of 2n^(1/3) lags serves where lag 1 hides the rest.
        """
        rho = 0.0 if scores is None else _persistence(scores)
        omega = 2 * rho / (1 - rho**2)
        wanted = min(1.3 * (rows * omega / _OMEGA_AT_07) ** 0.5, rows / _FEWEST_WINDOWS)
        lags = min(max(int(wanted), int(2 * rows ** (1 / 3))), rows - 1)
        captured = 1 - omega * (1 - rho ** (lags + 1)) / (lags + 1)
        return cls(rows, lags, f"{description} within {lags} lags", captured)

    @property
    def units(self) -> int:
        return self.rows + self.lags

    @property
    def degrees_of_freedom(self) -> float:
        # With the number of disjoint windows, Student's t is close to the limit for a fixed
        # ratio of lags to rows, which allows for the estimate's downward bias too.
        return (self.rows - 1) / (self.lags + 1)

    def gather(self, scores: Array) -> Array:
        if scores.ndim == 1 and self.window <= _SHORT_WINDOW:
            return np.convolve(scores, np.full(self.window, self._divisor**-0.5))
        # From one window to the next, one row enters and one leaves.
        changes = np.zeros((self.units, *scores.shape[1:]))
        changes[: self.rows] = scores
        changes[self.window :] -= scores[:-1]
        windows = np.cumsum(changes, axis=0, out=changes)
        windows /= np.sqrt(self._divisor)
        return windows

    @property
    def window(self) -> int:
        return self.lags + 1

    def blocks(self) -> Indices:
        return np.arange(self.rows) // self._block

    def block_sums(self, scores: Array) -> Array:
        return np.add.reduceat(scores, np.arange(0, self.rows, self._block), axis=0)

    @property
    def _block(self) -> int:
        return min(self.window, max(self.rows // 2, 1))

    def covariance_in_parts(self, scores_of: ScoresOf, width: int) -> Array:
        covariance, window = np.zeros((width, width)), np.zeros(width)
        for part in chunks(self.units, max(VALUES_AT_ONCE // width, width)):
            changes = np.zeros((part.stop - part.start, width))
            entering = np.arange(part.start, min(part.stop, self.rows))
            leaving = np.arange(max(part.start - self.lags - 1, 0), part.stop - self.lags - 1)
            changes[: len(entering)] = scores_of(entering)
            changes[len(changes) - len(leaving) :] -= scores_of(leaving)
            changes[0] += window
            windows = np.cumsum(changes, axis=0, out=changes)
            covariance += windows.T @ windows
            window = windows[-1]
        return covariance / self._divisor

    def covariance_among(self, rows: Indices, scores: Array, total: int) -> Array:
        # A long window that moves in strides gives each lag nearly the same weight, on average.
        stride = max(self.window // _STRIDES, 1)
        coarse = attrs.evolve(self, rows=total // stride + 1, lags=-(-self.window // stride) - 1)
        return coarse.covariance(sums_by(rows // stride, scores, coarse.rows))

    def cell_covariance(self, scores: Array, cells: Indices, count: int, extra: Array) -> Array:
        def scores_of(rows: Indices) -> Array:
            columns = np.zeros((len(rows), count + extra.shape[1]))
            columns[np.arange(len(rows)), cells[rows]] = scores[rows]
            columns[:, count:] = extra[rows]
            return columns

        return self.covariance_in_parts(scores_of, count + extra.shape[1])

    def cell_variances(self, scores: Array, cells: Indices, count: int) -> tuple[Array, Array]:
        # With the cells' series end to end, a window's sum changes only as a row enters or leaves.
        entries = cells * (self.units + 1) + np.arange(self.rows)
        times = np.concatenate([entries, entries + self.lags + 1])
        order = np.argsort(times, kind="stable")
        windows = np.cumsum(np.concatenate([scores, -scores])[order])[:-1]
        occupied = np.cumsum(np.where(order < self.rows, 1, -1))[:-1] > 0
        spans = np.diff(times[order]) * occupied / (self.lags + 1)
        owners = cells[order[:-1] % self.rows]
        variances = sum_by(owners, windows**2 * spans, count) / self.captured
        return variances, sum_by(owners, spans, count) - 1

    @property
    def _divisor(self) -> float:
        return self.window * self.captured


def _persistence(scores: Array) -> float:
    """The autocorrelation at lag 1 of the most persistent column, as a median over stretches.

    One run of errors touches two stretches at most, so it stays evidence and is not taken for
    the nature of the series.
    """
    if (length := len(scores) // _STRETCHES) < 4:
        return 0.0
    stretches = scores[: length * _STRETCHES].reshape(_STRETCHES, length, -1)
    stretches = stretches - stretches[:, :1]  # so that a constant stretch leaves no rounding
    stretches = ratio(stretches, np.abs(stretches).max(axis=1, keepdims=True))
    stretches -= stretches.mean(axis=1, keepdims=True)
    products = np.einsum("stc,stc->sc", stretches[:, 1:], stretches[:, :-1])
    squares = np.einsum("stc,stc->sc", stretches, stretches)
    rho = float(np.nan_to_num(np.median(ratio(products, squares), axis=0)).max(initial=0))
    # This estimate falls short by (1 + 4ρ)/length, to first order.
    return min(rho + (1 + 4 * rho) / length, 1 - 1 / length) if rho > 0 else 0.0
