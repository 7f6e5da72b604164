"""The CRPS of common families in closed form: E|X − y| − E|X − X′|/2."""

from collections.abc import Callable, Mapping

import numpy as np

from tcal.core import Array
from tcal.distributional._scipy import Distributions

_LARGE_MEAN = 1e5
"""Beyond this, the terms of a Poisson's log-probability cancel too many digits."""


def closed_form(forecast: Distributions, y: Array) -> Array | None:
    name, parameters = forecast.named()
    if name is None or name not in _STANDARD:
        return None
    shapes = {key: np.asarray(value, dtype=float) for key, value in parameters.items()}
    location, scale = shapes.pop("loc", 0.0), shapes.pop("scale", 1.0)
    with np.errstate(all="ignore"):
        scores: Array = scale * _STANDARD[name]((y - location) / scale, **shapes)
    return np.maximum(scores, 0) if np.isfinite(scores).all() else None


def _normal(y: Array) -> Array:
    from scipy.special import erf

    half = y * 0.5**0.5
    return np.asarray(y * erf(half) + (2 / np.pi) ** 0.5 * np.exp(-half * half) - np.pi**-0.5)


def _logistic(y: Array) -> Array:
    return np.asarray(np.abs(y) + 2 * np.log1p(np.exp(-np.abs(y))) - 1)


def _lognormal(y: Array, s: Array) -> Array:
    from scipy.special import ndtr

    score = np.log(np.maximum(y, 0)) / s
    rest = ndtr(score - s) - ndtr(-s * 0.5**0.5)
    return np.asarray(y * (2 * ndtr(score) - 1) - 2 * np.exp(s * s / 2) * rest)


def _gamma(y: Array, a: Array) -> Array:
    from scipy.special import gammainc, gammaln, poch

    inside = np.maximum(y, 0)
    peak = np.exp(a * np.log(inside) - inside - gammaln(a))
    return np.asarray(
        (y - a) * (2 * gammainc(a, inside) - 1) + 2 * peak - poch(a, 0.5) / np.pi**0.5
    )


def _poisson(y: Array, mu: Array) -> Array:
    from scipy.special import gammaln, i0e, i1e, pdtr, xlogy

    count = np.maximum(np.floor(y), 0)
    at_most = pdtr(count, mu)
    if np.max(mu) < _LARGE_MEAN:
        mass = np.exp(xlogy(count, mu) - mu - gammaln(count + 1))
    else:
        mass = at_most - np.where(count > 0, pdtr(count - 1, mu), 0)
    distance = np.where(y < 0, mu - y, (y - mu) * (2 * at_most - 1) + 2 * mu * mass)
    return np.asarray(distance - mu * (i0e(2 * mu) + i1e(2 * mu)))


_STANDARD: Mapping[str, Callable[..., Array]] = {
    "norm": _normal,
    "logistic": _logistic,
    "lognorm": _lognormal,
    "gamma": _gamma,
    "poisson": _poisson,
}
"""By SciPy's names for the families and their shapes, at location 0 and scale 1."""
