"""How the mean of a residual changes along the predictions, in standard errors.

The last axis of every array runs over parameters that share their segments.
"""

import attrs
import numpy as np

from tcal.core import Array, Indices, Mask

_CLEAR = 2.5
_SPARSE_FROM = 4
_BEND = np.array([1.0, -2.0, 1.0])


@attrs.frozen(eq=False)
class Trend:
    """Running sums over the segments: of weight, of a noise variance, and of some signals.

    The first signal is a residual, and the means of all should be nearly linear across a window.
    """

    mass: Array
    noise: Array
    signals: Array

    @classmethod
    def of(cls, mass: Array, noise: Array, signals: Array) -> "Trend":
        """From sums with the segments last, after an axis of parameters if there are several."""
        mass, noise = (each.reshape(-1, each.shape[-1]) for each in (mass, noise))
        signals = signals.reshape(-1, *noise.shape).transpose(2, 0, 1)
        return cls(_running(mass.T), _running(noise.T), _running(signals))

    @classmethod
    def joined(cls, trends: "list[Trend]") -> "Trend":
        fields = zip(*((each.mass, each.noise, each.signals) for each in trends), strict=True)
        return cls(*(np.concatenate(each, axis=-1) for each in fields))

    def between(self, first: Indices, last: Indices) -> "Parts":
        """Over ranges of segments, given by part and window."""
        mass, noise, signals = (
            each.take(last, axis=0) - each.take(first, axis=0)
            for each in (self.mass, self.noise, self.signals)
        )
        return Parts(signals / mass[:, :, None], np.abs(noise) / mass**2)


@attrs.frozen(eq=False)
class Parts:
    """The means, by part, window and signal, and the variance of one signal's."""

    means: Array
    variances: Array

    def contrast(self, *factors: float) -> Array:
        weights = np.array(factors, dtype=float)
        return _length(_combined(weights, self.means), _combined(weights**2, self.variances))

    @property
    def crosses_zero(self) -> Mask:
        scores = self.means[::2, :, 0] / np.sqrt(self.variances[::2])
        return np.asarray((scores.min(axis=0) < -_CLEAR) & (scores.max(axis=0) > _CLEAR))

    def keeps_slope(self, inwards: int) -> Mask:
        """Whether the parabola through three means has, at the outer end, much of their slope."""
        means, variances = self.means[::inwards, :, 0], self.variances[::inwards]
        at_end, average = np.array([-2.0, 3.0, -1.0]), (means[2] - means[0]) / 2
        slope = _combined(at_end, means) * np.sign(average)
        error = np.sqrt(_combined(at_end**2, variances))
        return np.asarray(slope > _CLEAR * error + np.abs(average) / 2)


def bends_of(trends: list[Trend], first: Indices, last: Indices) -> list[Array]:
    """Each trend's contrast (1, −2, 1) over thousands of windows.

    Where several parameters share the weights of the segments, one sparse matrix serves them all.
    """
    from scipy.sparse import csr_array

    mass = trends[0].mass
    if trends[0].noise.shape[1] < _SPARSE_FROM or (mass != mass[:, :1]).any():
        return [trend.between(first, last).contrast(*_BEND) for trend in trends]
    columns = np.stack([last.T, first.T], axis=-1).ravel()
    starts = np.arange(0, len(columns) + 1, 2 * len(_BEND))
    factors = _BEND / (mass[last.T, 0] - mass[first.T, 0])
    of_signals, of_noise = (
        csr_array(
            (np.stack([each, -each], axis=-1).ravel(), columns, starts),
            shape=(len(factors), len(mass)),
        )
        for each in (factors, factors**2)
    )
    found = []
    for trend in trends:
        sums = of_signals @ trend.signals.reshape(len(mass), -1)
        variances = np.abs(of_noise @ trend.noise)
        found.append(_length(sums.reshape(len(sums), *trend.signals.shape[1:]), variances))
    return found


def _length(sums: Array, variances: Array) -> Array:
    """A contrast's length in standard errors, less the one that each further signal adds."""
    squared: Array = np.einsum("wsb,wsb->wb", sums, sums)
    squared /= variances
    squared -= sums.shape[1] - 1
    return np.sqrt(np.fmax(squared, 0, out=squared), out=squared)


def _combined(weights: Array, parts: Array) -> Array:
    return np.asarray(weights @ parts.reshape(len(parts), -1)).reshape(parts.shape[1:])


def _running(sums: Array) -> Array:
    totals = np.zeros((len(sums) + 1, *sums.shape[1:]))
    np.cumsum(sums, axis=0, out=totals[1:])
    return totals
