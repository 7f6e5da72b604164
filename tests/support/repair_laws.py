"""Outcomes whose true functional is known, and forecasts that miss it in known ways."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from scipy.stats import norm

import tcal


@dataclass(frozen=True)
class Law:
    """`truth(e)` is the functional at the signal e, and `risk(truth, z)` the expected loss."""

    loss: object
    truth: Callable
    draw: Callable
    risk: Callable
    weighted: bool = False

    def sample(self, rng, e):
        weights = np.minimum(rng.uniform(0.05, 1.2, len(e)), 1) if self.weighted else None
        return self.draw(rng, self.truth(e), 1 if weights is None else weights), weights

    def excess(self, e, z):
        """The expected loss of z above the truth's."""
        truth = self.truth(e)
        return float(np.mean(self.risk(truth, z) - self.risk(truth, truth)))


def bare_expectile(z, y):
    return np.where(y < z, 0.2, 0.8) * (z - y)


def _pinball(level):
    def risk(truth, z):
        gap = z - truth + norm.ppf(level)
        return gap * (norm.cdf(gap) - level) + norm.pdf(gap)

    return risk


def quantile_law(level, loss=None):
    top = norm.ppf(level)
    return Law(
        loss or f"quantile:{level}",
        lambda e: 2 * e + top,
        lambda rng, q, _: q - top + rng.normal(size=len(q)),
        _pinball(level),
    )


_EXPECTILE = tcal.evaluate(norm.ppf((np.arange(10**5) + 0.5) / 10**5), bare_expectile).lower


def _expectile_risk(truth, z):
    gap = z - truth + _EXPECTILE
    under = (1 + gap**2) * norm.cdf(gap) + gap * norm.pdf(gap)
    return (0.2 * under + 0.8 * (1 + gap**2 - under)) / 2


def _binary(loss, risk):
    return Law(loss, lambda e: expit(e - 1), lambda rng, p, _: 1.0 * (rng.random(len(p)) < p), risk)


def _counts(weighted):
    return Law(
        "poisson",
        lambda e: np.exp(0.6 * e - 1.5),
        lambda rng, rate, exposure: rng.poisson(rate * exposure) / exposure,
        lambda m, z: 2 * (z - m - m * np.log(z / m)),
        weighted,
    )


LAWS = {
    "Brier": _binary("brier", lambda p, z: p * (1 - p) + (z - p) ** 2),
    "log loss": _binary("log", lambda p, z: -p * np.log(z) - (1 - p) * np.log1p(-z)),
    "counts": _counts(False),
    "rates": _counts(True),
    "gamma": Law(
        "gamma",
        lambda e: np.exp(0.5 * e + 7),
        lambda rng, m, _: rng.gamma(1.5, m / 1.5),
        lambda m, z: 2 * (m / z - 1 - np.log(m / z)),
    ),
    "0.95-quantile": quantile_law(0.95),
    "bare step": quantile_law(0.9, lambda z, y: (y < z) - 0.9),
    "bare expectile": Law(
        bare_expectile,
        lambda e: 2 * e + _EXPECTILE,
        lambda rng, m, _: m - _EXPECTILE + rng.normal(size=len(m)),
        _expectile_risk,
    ),
}
FORECASTS = {
    "calibrated": lambda e: e,
    "too sharp": lambda e: 1.5 * e + 0.2,
    "bent": lambda e: e + 0.45 * np.sqrt(1 + e**2) - 0.61,
    "saturated": lambda e: 1.6 * np.tanh(e) + 0.1 * e,
}
NEW = norm.ppf((np.arange(2000) + 0.5) / 2000)
"""The signal's law, as evenly spaced quantiles."""


def least_loss(law):
    """The truth's own mean loss, of which excesses are given as a share."""
    rng = np.random.default_rng(0)
    y, weights = law.sample(rng, e := rng.normal(size=50_000))
    return tcal.score(y, law.truth(e), law.loss, weights=weights)


def _box(X):
    return 1.0 * ((X[:, 2] > 0.5) & (X[:, 3] < -0.45))


ERRORS = {
    "none": lambda X: np.zeros(len(X)),
    "segment": _box,
    "chequered": lambda X: 0.3 * np.sign(X[:, 2] * X[:, 3]),
    "smooth": lambda X: 0.35 * np.sin(1.5 * X[:, 2]) + 0.2 * X[:, 3] * np.tanh(X[:, 4]),
}
"""What a forecast misses of the signal. The segment holds a tenth of the rows."""


def with_features(law, error, rng, n, size=1.0):
    """Eight features, the true signal, and a forecast that lacks `size` times the error."""
    X = rng.normal(size=(n, 8))
    seen = 0.8 * X[:, 0] + 0.6 * X[:, 1]
    scale = 0.4 if law.truth(np.array([-9.0])) < 0 else 1  # the normal laws have less noise
    return X, seen + size * scale * ERRORS[error](X), law.truth(seen)
