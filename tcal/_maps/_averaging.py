"""How much of an estimated change to believe.

The change from the identity is split into a shift, a tilt and bends of rising roughness, whose
estimates are independent and normal. The models "nothing", "a shift", "a line" and "a curve" are
averaged by their posterior chances, each with effects of unknown, heavy-tailed size. So an effect
within the noise is nearly ignored, and a clear one is nearly kept whole.
"""

import numpy as np

from tcal.core import Array

_SIZES = 4.0 ** np.arange(1, 30)
"""An effect's prior variance, over that of its estimate."""
_CHANCES = _SIZES**-0.35 / np.sum(_SIZES**-0.35)
_MODELS = np.array([0.5, 0.1, 0.15, 0.25])
"""The prior chances of nothing, a shift, a line and a curve."""


def directions(hessian: Array, roughness: Array) -> tuple[Array, Array]:
    """Columns that are orthonormal under `hessian`: the shift, the tilt, then the bends.

    Also each one's prior variance, beside that of the smoothest in its group. Directions that no
    row informs are left out.
    """
    size = len(hessian)
    found: list[Array] = []
    rest = np.eye(size)
    for direction in (rest[0], 1 - rest[0])[: 1 + (size > 2)]:
        gross, direction = direction @ hessian @ direction, rest @ direction
        if (square := direction @ hessian @ direction) <= 1e-12 * gross:
            return np.array(found).reshape(-1, size).T, np.ones(len(found))
        found.append(direction / np.sqrt(square))
        rest = rest - np.outer(found[-1], found[-1] @ hessian)
    if size <= 2:
        return np.array(found).T, np.ones(1)
    bends = rest[:, 2:] @ np.linalg.inv(np.linalg.cholesky(roughness[2:, 2:])).T
    variances, axes = np.linalg.eigh(bends.T @ hessian @ bends)
    kept = np.flatnonzero(variances > max(1e-9 * variances[-1], 1e-12 * square))[::-1]
    bends = bends @ axes[:, kept] / np.sqrt(variances[kept])
    return np.column_stack([*found, bends]), np.append([1.0, 1.0], variances[kept] / variances[-1])


def posterior(scores: Array, priors: Array) -> tuple[Array, Array]:
    """The posterior mean of each effect, given its estimate over its error, and its derivative."""
    groups = [part for part in (slice(0, 1), slice(1, 2), slice(2, None)) if len(scores[part])]
    means, squares, evidence = np.zeros(len(scores)), np.zeros(len(scores)), [0.0]
    for group in groups:
        ratios, own = np.outer(_SIZES, priors[group]), scores[group]
        kept = ratios / (1 + ratios)
        logs = np.log(_CHANCES) + np.sum(kept * own**2 - np.log1p(ratios), axis=1) / 2
        chances = np.exp(logs - logs.max())
        # An effect may be absent although a later one is not.
        last = logs.max() + np.log(chances.sum())
        evidence.append(last)
        chances /= chances.sum()
        means[group], squares[group] = chances @ kept * own, chances @ (kept + (kept * own) ** 2)
    active = _active(np.array(evidence[1:]))
    for group, chance in zip(groups, active, strict=True):
        means[group] *= chance
        squares[group] *= chance
    return means, np.clip(squares - means**2, 0, 2)


def _active(evidence: Array) -> Array:
    """Each group's chance to be in the model, from its log Bayes factor."""
    logs = np.log(_MODELS[: len(evidence) + 1]) + np.append(0, np.cumsum(evidence))
    chances = np.exp(logs - logs.max())
    return np.asarray(np.cumsum(chances[::-1])[::-1][1:] / chances.sum())
