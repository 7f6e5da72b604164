"""Is one parameter best under every consistent loss? That is the premise of Theorem 3.2.

Such a parameter has G(η) = E[V(m, Y)·∇m | m = η] = 0 at every η, and any fit finds it. So the sums
of w·V·∇m over cells of the fitted predictions, less the part that the fit absorbs, are noise. The
statistic is a quadratic form in them, whose law is a weighted sum of χ² variables.
"""

from typing import TYPE_CHECKING

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Dependence
from tcal._engine import closed_under_shifts
from tcal._numerics import as_generator
from tcal._results import p_is
from tcal.core import Array, FunctionalLike, ModelLike, Seed
from tcal.pareto._residuals import Residuals
from tcal.pareto._study import check_study
from tcal.plotting import draw_departures

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LOCAL_SHARE = 0.5


@attrs.frozen(eq=False, repr=False)
class UniversalOptimumTest:
    """A small `pvalue` says that no parameter is best under every consistent loss.

    `assumption_1` says whether the model is known to be closed under small shifts. Each row of
    `spans` is a range of predictions, and `departures` is the length of its sum of V·∇m over the
    length that noise would give.
    """

    pvalue: float
    statistic: float
    params: Array
    assumption_1: bool
    spans: Array
    departures: Array
    assumptions: str

    @property
    def conclusion(self) -> str:
        """What follows, at the 5% level, and what does not."""
        if self.pvalue <= 0.05:
            return _REJECTED
        return f"{_NOT_REJECTED} {_THEOREM_APPLIES if self.assumption_1 else _THEOREM_MAY_NOT}"

    def __repr__(self) -> str:
        from textwrap import fill

        known = "holds" if self.assumption_1 else "is not known to hold"
        lines = [
            f"Is one parameter best under every consistent loss? {p_is(self.pvalue)}",
            fill(self.conclusion, 88),
            f"Assumption 1 (the model is closed under small shifts) {known}.",
            f"Assumes {self.assumptions}.",
        ]
        return "\n".join(lines)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw where along the predictions the losses pull the parameter away from the fit."""
        return draw_departures(ax, self.spans, self.departures)


_REJECTED = (
    "No: the best parameter depends on the loss, so the model is misspecified and the premise of "
    "Theorem 3.2 fails. The theorem runs one way, so it does not follow that the model is "
    "miscalibrated; calibration_test checks that."
)
_NOT_REJECTED = (
    "The data do not refute it, which does not prove it: the condition tested is only necessary."
)
_THEOREM_APPLIES = (
    "If it is so, Theorem 3.2 makes that parameter calibrated. It does not follow that the model "
    "is correctly specified."
)
_THEOREM_MAY_NOT = (
    "Even if it is so, Theorem 3.2 needs Assumption 1 as well. It follows neither that the model "
    "is calibrated nor that it is correctly specified."
)


def universal_optimum_test(
    model: ModelLike,
    X: ArrayLike,
    y: ArrayLike,
    functional: FunctionalLike,
    *,
    weights: ArrayLike | None = None,
    dependence: Dependence | None = None,
    rng: Seed = None,
) -> UniversalOptimumTest:
    """Test the null that one parameter minimises every consistent loss. `rng` serves the fit.

    >>> x = np.linspace(-1.5, 1.5, 500)
    >>> y = x**3 + np.random.default_rng(0).normal(0, 0.5, 500)
    >>> universal_optimum_test("linear", x, y, "mean").pvalue < 0.001
    True
    """
    study = check_study(model, X, y, functional, weights, dependence)
    return universal_test_of(Residuals.at(study, study.fit(as_generator(rng)).params))


def universal_test_of(residuals: Residuals) -> UniversalOptimumTest:
    study = residuals.study
    z, edges, rank = residuals.rows.z, residuals.edges, residuals.slopes.shape[1]
    count = len(edges) - 1
    statistic, pvalue, departures = 0.0, 1.0, np.zeros(count)
    if rank and count > 1:
        sums, covariance = _unabsorbed_sums(residuals)
        statistic, pvalue = _quadratic_test(sums, covariance, np.diff(edges) / len(z))
        noise = np.diag(covariance).reshape(count, rank).sum(axis=1)
        lengths = np.square(sums).reshape(count, rank).sum(axis=1)
        departures = np.sqrt(np.divide(lengths, noise, out=departures, where=noise > 0))
    return UniversalOptimumTest(
        pvalue,
        statistic,
        residuals.params,
        closed_under_shifts(study.model, study.X),
        np.column_stack([z[edges[:-1]], z[edges[1:] - 1]]),
        departures,
        study.rows.dependence.description,
    )


def _unabsorbed_sums(residuals: Residuals) -> tuple[Array, Array]:
    """The cells' sums of w·V·∇m less what estimation takes from them, and their covariance."""
    curvatures = residuals.curvatures
    inverse = np.linalg.pinv(curvatures.sum(axis=0), hermitian=True)
    absorbed = np.tile(np.vstack(list(curvatures)) @ inverse, len(curvatures))
    projection = np.eye(len(absorbed)) - absorbed
    sums = np.add.reduceat(residuals.scores(residuals.values), residuals.edges[:-1]).ravel()
    return projection @ sums, projection @ residuals.covariance(residuals.values) @ projection.T


def _quadratic_test(sums: Array, covariance: Array, shares: Array) -> tuple[float, float]:
    """The statistic, in multiples of its mean under the null, and its p-value.

    It adds the squared cumulative sums, which see trends, and the squared sums, which see bumps.
    """
    rank = len(sums) // len(shares)
    cumulative = np.tri(len(shares))[:-1] * np.sqrt(shares[1:] + shares[:-1])[:, None]
    trends, bumps = np.kron(cumulative.T @ cumulative, np.eye(rank)), np.eye(len(sums))
    values, vectors = np.linalg.eigh(covariance)
    if not values.max() > 1e-24:
        return 0.0, 1.0
    root = vectors * np.sqrt(np.maximum(values, 0))
    form = trends / np.linalg.norm(root.T @ trends @ root)
    form += _LOCAL_SHARE * bumps / np.linalg.norm(values)
    weights = np.maximum(np.linalg.eigvalsh(root.T @ form @ root), 0)
    statistic = float(sums @ form @ sums / weights.sum())
    return statistic, weighted_chi2_tail(weights / weights.sum(), statistic)


def weighted_chi2_tail(weights: Array, value: float) -> float:
    """P(Σ weights·χ²₁ ≥ value), by the saddlepoint approximation in Barndorff-Nielsen's form."""
    from scipy.optimize import brentq
    from scipy.special import ndtr

    if value < 1e-9 * weights.sum():
        return 1.0
    if abs(value / weights.sum() - 1) < 1e-3:  # the formula is 0/0 at the mean
        value = 1.001 * weights.sum()
    highest = (1 - weights.max() / (2 * value)) / (2 * weights.max())
    tilt = brentq(
        lambda s: (weights / (1 - 2 * s * weights)).sum() - value, -len(weights) / value, highest
    )
    cumulant = -0.5 * np.log1p(-2 * tilt * weights).sum()
    root = np.sign(tilt) * np.sqrt(2 * (tilt * value - cumulant))
    scaled = tilt * np.sqrt(2 * np.square(weights / (1 - 2 * tilt * weights)).sum())
    return float(ndtr(-root - np.log(scaled / root) / root))
