"""Is one parameter best under every consistent loss? That is the premise of Theorem 3.2.

Such a parameter has G(η) = E[V(m, Y)·∇m | m = η] = 0 at every η, and any fit finds it. So the sums
of w·V·∇m over cells of the fitted predictions, less the part that the fit absorbs, are noise. The
statistic is a quadratic form in them, whose law is a weighted sum of χ² variables.
"""

from typing import TYPE_CHECKING

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal.calibration._estimation import _slopes
from tcal.calibration._recalibrate import SortedRows
from tcal.core._dependence import Dependence, IndependentRows
from tcal.core._functional import FunctionalLike, bind
from tcal.core._model import ModelLike, closed_under_shifts
from tcal.core._random import as_generator
from tcal.core._types import Array, Indices, Seed
from tcal.pareto._scores import TIE, Slopes, fewest_rows, identify_across
from tcal.pareto._study import Study, check_study
from tcal.pareto._windows import Cuts
from tcal.plotting._pareto import draw_departures

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CELLS = 24
_MOST_SUMS = 480
_FIT_ACCURACY = 1e-7
_TIE_STEPS = 50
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
    assumes: str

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
            f"Is one parameter best under every consistent loss? p = {self.pvalue:.3g}",
            fill(self.conclusion, 88),
            f"Assumption 1 (the model is closed under small shifts) {known}.",
            f"Assumes {self.assumes}.",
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
    return universal_test_of(study, Residuals.at(study, study.fit(as_generator(rng)).params))


@attrs.frozen(eq=False)
class Residuals:
    """V and ∇m at a fit, with the rows sorted by prediction and cut into cells at `edges`."""

    params: Array
    rows: SortedRows
    edges: Indices
    values: Array
    slopes: Array
    unit: float

    @classmethod
    def at(cls, study: Study, params: Array) -> "Residuals":
        rows = SortedRows.of(study.rows, study.predict(params))
        # A parameter at its bound need not have a zero gradient, so it counts as fixed.
        held = (params <= study.bounds[0]) | (params >= study.bounds[1])
        lower, upper = (np.where(held, params, end) for end in study.bounds)
        free = attrs.evolve(study, bounds=(lower, upper))
        slopes = Slopes.of(free, params, study.X.take(rows.order, axis=0), rows.weights).values.T

        tolerance = fit_tolerance(study, rows.z)
        most = min(_MOST_CELLS, max(_MOST_SUMS // study.size, 4))
        cells = int(np.clip(len(slopes) // fewest_rows(study), min(len(slopes), 4), most))
        edges = Cuts.of(rows.z, cells, tolerance).positions
        values, jumps = identify_across(study, bind(study.functional, rows.y), rows.z, tolerance)
        unit = float(np.abs(values).max()) or 1.0
        values = values / unit
        if jumps is not None:
            weighted = slopes if rows.weights is None else slopes * rows.weights[:, None]
            for cell in map(slice, edges[:-1], edges[1:]):
                values[cell] += _settle_ties(values[cell], jumps[cell] / (2 * unit), weighted[cell])
        return cls(params, rows, edges, values, slopes, unit)

    @property
    def cells(self) -> list[slice]:
        return list(map(slice, self.edges[:-1], self.edges[1:]))


def fit_tolerance(study: Study, z: Array) -> float:
    """The distance within which a fitted prediction may have been meant to tie."""
    return float(TIE * np.abs(z).max() + _FIT_ACCURACY * study.spread)


def _settle_ties(values: Array, room: Array, slopes: Array) -> Array:
    """Shifts within ±room that bring the cell's gradient nearest zero, by projected descent.

    At a jump the null asks only that some value between V(m) and V(m+) has mean zero.
    """
    tied, shifts = np.flatnonzero(room > 0), np.zeros(len(values))
    if len(tied) and slopes.shape[1]:
        levers = slopes[tied] * room[tied, None]
        inverse, gradient = np.linalg.pinv(levers, rcond=1e-8), values @ slopes
        shares = np.zeros(len(tied))
        for _ in range(_TIE_STEPS):
            shares = np.clip(shares - (gradient + shares @ levers) @ inverse, -1, 1)
        shifts[tied] = shares * room[tied]
    return shifts


def universal_test_of(study: Study, residuals: Residuals) -> UniversalOptimumTest:
    z, edges, rank = residuals.rows.z, residuals.edges, residuals.slopes.shape[1]
    count = len(edges) - 1
    statistic, pvalue, departures = 0.0, 1.0, np.zeros(count)
    if rank and count > 1:
        sums, covariance = _unabsorbed_sums(study, residuals)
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


def _unabsorbed_sums(study: Study, residuals: Residuals) -> tuple[Array, Array]:
    """The cells' sums of w·V·∇m less what estimation takes from them, and their covariance."""
    rows, slopes, cells = residuals.rows, residuals.slopes, residuals.cells
    weights = np.ones(len(slopes)) if rows.weights is None else rows.weights
    pull = weights * _slopes(study.functional, rows)
    pull = pull / (pull.max() or 1)
    # A trace of equal pull keeps the curvature regular where V′ is seen on few rows.
    pull += 1e-6 * weights * pull.sum() / weights.sum() + 1e-100
    curvatures = np.array([(slopes[cell].T * pull[cell]) @ slopes[cell] for cell in cells])
    inverse = np.linalg.pinv(curvatures.sum(axis=0), hermitian=True)
    absorbed = np.tile(np.vstack(list(curvatures)) @ inverse, len(cells))
    projection = np.eye(len(absorbed)) - absorbed

    scores = slopes * (weights * residuals.values)[:, None]
    sums = np.add.reduceat(scores, residuals.edges[:-1]).ravel()
    leverage = weights * np.einsum("ij,ij->i", slopes, slopes) / weights.sum()
    scores /= np.sqrt(1 - np.minimum(leverage, 0.9))[:, None]
    return projection @ sums, projection @ _covariance(study, residuals, scores) @ projection.T


def _covariance(study: Study, residuals: Residuals, scores: Array) -> Array:
    from scipy.linalg import block_diag

    dependence, cells = study.rows.dependence, residuals.cells
    if isinstance(dependence, IndependentRows):
        return np.asarray(block_diag(*(scores[cell].T @ scores[cell] for cell in cells)))
    place = np.empty(len(scores), dtype=np.intp)
    place[residuals.rows.order] = np.arange(len(scores))
    codes = np.repeat(np.arange(len(cells)), np.diff(residuals.edges))

    def scores_of(rows: Indices) -> Array:
        columns = np.zeros((len(rows), len(cells), scores.shape[1]))
        columns[np.arange(len(rows)), codes[place[rows]]] = scores[place[rows]]
        return columns.reshape(len(rows), len(cells) * scores.shape[1])

    return dependence.covariance_in_parts(scores_of, len(cells) * scores.shape[1])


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
