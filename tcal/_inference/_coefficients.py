"""The errors of coefficients that solve Σ w·r·x = 0, corrected for leverage.

The working model is least squares with the hat matrix H = QQᵀ. A residual is scaled by
(1 − h)^(−1/2), and a cluster's by (I − H_gg)^(−1/2), which makes the variance unbiased under that
model (HC2, and Bell and McCaffrey's CR2). Their degrees of freedom for a coefficient cᵀy are
|c|⁴ / Σ_gh (u_gᵀ(I − H)_gh u_h)², with u_g = (I − H_gg)^(−1/2) c_g. That sum costs a pass over the
design for each coefficient. As 2ab ≤ a² + b² and H² = H, it is at most
Σ_g |c_g|⁴ + |u_g|²·c_gᵀH_gg c_g, which one product gives for all. The bound is exact for means and
dummies of equal clusters, and elsewhere gives somewhat fewer degrees of freedom.
"""

from collections.abc import Iterator

import attrs
import numpy as np

from tcal._data import Rows
from tcal._inference._dependence import dependence_of
from tcal._inference._intervals import Estimates, by_side
from tcal._inference._residuals import PooledSkew, case_weight_factor, leverage_factor
from tcal._numerics import chunks, gram, ratio
from tcal.core import Array, Indices, PerRow

_LOST = 1e-6
"""The share of a coefficient's variance that may come from rows without a residual."""
_VALUES_AT_ONCE = 1 << 18


@attrs.frozen(eq=False)
class Linearised:
    """The coefficients' error is about Σ w·residual·loading, with one row of `loadings` a row.

    The working model has the design `basis`, one row a coordinate, whose orthonormal columns carry
    the root of w·`curvatures`. `contrasts` gives each coefficient's c as basisᵀ·contrast.
    """

    loadings: Array
    residuals: Array
    curvatures: Array
    basis: Array
    contrasts: Array
    bends: PerRow = 0.0
    """m″/m′ of the link in each row. A bent link takes up part of the skew, as a logarithm does."""
    shrunk: bool = True
    """Whether fitting shrinks single residuals. It does not where they are signs."""

    def influence(self, rows: Rows) -> Array:
        return self.loadings * rows.weighted(self.residuals)[:, None]


def plain_coefficients(rows: Rows, values: Array, model: Linearised) -> tuple[Estimates, Array]:
    """The textbook errors and their covariance: HC0, Newey–West, or G/(G − 1) with Student's t."""
    influence = model.influence(rows)
    dependence = dependence_of(rows, influence)
    covariance = dependence.covariance(influence)
    freedom = dependence.degrees_of_freedom if rows.dependence.clusters else np.inf
    errors, growth = np.sqrt(covariance.diagonal()), np.zeros((2, len(values)))
    freedoms = np.full(len(values), float(freedom))
    return Estimates(values, errors, freedoms, growth, dependence.description), covariance


def coefficients_of(rows: Rows, values: Array, model: Linearised) -> tuple[Estimates, Array]:
    """The estimates with corrected errors, and their covariance."""
    basis, weights = model.basis, rows.weights
    unit = float(np.abs(model.residuals).max()) or 1.0
    residuals = model.residuals / unit
    skew = PooledSkew.of(residuals, weights)
    pooled = unit * skew.size * _leanings(model, weights, exposures=skew.exposures)
    leverage = np.einsum("kn,kn->n", basis, basis)
    if weights is not None:
        borrowed = np.einsum("kn,kn->n", gram(basis, weights) @ basis, basis) / weights
        residuals *= weights * (case_weight_factor(leverage, borrowed) if model.shrunk else 1.0)

    effects = basis.T @ ratio(model.contrasts, np.linalg.norm(model.contrasts, axis=0))
    roots = np.sqrt(rows.weighted(model.curvatures))
    freedom = np.full(len(values), np.inf)
    for clusters in rows.dependence.clusters:
        whitened, own = _by_clusters(basis, effects, ratio(residuals, roots), clusters)
        residuals, freedom = (
            np.where(roots > 0, whitened * roots, residuals),
            np.minimum(freedom, own),
        )
    squares = np.square(effects, out=effects)
    if not rows.dependence.clusters:
        factors = leverage_factor(leverage)
        residuals *= factors if model.shrunk else 1.0
        freedom = _freedom(factors**2 @ squares**2, (factors == 0) @ squares)

    influence = model.loadings * (unit * residuals)[:, None]
    dependence = dependence_of(rows, influence, corrected=True)
    covariance, units = dependence.covariance(influence), influence
    errors = np.sqrt(covariance.diagonal())
    if not dependence.independent:
        units, shares = map(dependence.block_sums, (units, squares))
        freedom = np.minimum(freedom, ratio(np.ones(1), (shares**2).sum(axis=0)))
        freedom = np.minimum(freedom, dependence.degrees_of_freedom)
    bent = errors * (errors * _bending(rows, model))
    growth = by_side([_third_over_second(units, 1.0, 1.0) - bent, pooled - bent], skew.sure)
    errors = np.where(freedom > 0, errors, np.inf)
    estimates = Estimates(values, errors, np.maximum(freedom, 1), growth, dependence.description)
    return estimates, covariance


def _freedom(bound: Array, lost: Array) -> Array:
    return np.where(lost > _LOST, 0, ratio(np.ones(1), bound))


def _by_clusters(
    basis: Array, effects: Array, residuals: Array, clusters: Indices
) -> tuple[Array, Array]:
    """CR2's residuals, and each coefficient's degrees of freedom."""
    corrected, (bound, lost) = residuals.copy(), np.zeros((2, effects.shape[1]))
    for members in _of_equal_size(clusters, len(basis)):
        leverage, directions = _spectra(basis.T[members])
        factors, own = leverage_factor(leverage), effects[members]
        along = np.einsum("gdm,gm->gd", directions, residuals[members])
        corrected[members] += np.einsum("gdm,gd->gm", directions, (factors - 1) * along)
        # A coefficient's c lies in the span of the design, so these directions hold all of it.
        parts = np.square(directions @ own)
        whole, scaled, fitted, exact = np.moveaxis(
            np.stack([np.ones_like(factors), factors**2, leverage, factors == 0], 1) @ parts, 1, 0
        )
        bound += (whole**2 + scaled * fitted).sum(axis=0)
        lost += exact.sum(axis=0)
    return corrected, _freedom(bound, lost)


def _of_equal_size(clusters: Indices, width: int) -> Iterator[Indices]:
    """Matrices of row numbers, one row a cluster, so that many are decomposed in one call."""
    order, sizes = np.argsort(clusters, kind="stable"), np.bincount(clusters)
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes).tolist():
        firsts = starts[sizes == size]
        for part in chunks(len(firsts), max(_VALUES_AT_ONCE // (size * width), 1)):
            yield order[firsts[part, None] + np.arange(size)]


def _spectra(designs: Array) -> tuple[Array, Array]:
    """The eigenvalues of each cluster's H_gg, and its eigenvectors as rows, by the smaller Gram."""
    transposed = designs.transpose(0, 2, 1)
    if designs.shape[1] <= designs.shape[2]:
        values, vectors = np.linalg.eigh(designs @ transposed)
        return values, vectors.transpose(0, 2, 1)
    values, vectors = np.linalg.eigh(transposed @ designs)
    lengths = np.sqrt(np.where(values > 1e-14 * values[:, -1:], values, 0))
    return values, ratio(vectors.transpose(0, 2, 1) @ transposed, lengths[:, :, None])


def _leanings(model: Linearised, weights: Array | None, *, exposures: bool) -> Array:
    """Each coefficient's g if all residuals have a g of one."""
    if weights is not None and exposures:
        return _third_over_second(model.loadings, 1.0, weights * model.curvatures)
    sizes = 1.0 if weights is None else weights
    return _third_over_second(model.loadings, sizes, model.curvatures)


def _third_over_second(columns: Array, sizes: PerRow, counts: PerRow) -> Array:
    """Σ count·(size·column)³ / Σ count·(size·column)², for each column."""
    unit = np.maximum(columns.max(axis=0), -columns.min(axis=0))
    unit[unit == 0] = 1
    sizes, counts = (np.broadcast_to(each, len(columns)) for each in (sizes, counts))
    second, third = np.zeros((2, len(unit)))
    for part in chunks(len(columns), max(_VALUES_AT_ONCE // 8 // len(unit), 1)):
        scaled = columns[part] / unit
        powers, factors = scaled * scaled, counts[part] * sizes[part] ** 2
        second += factors @ powers
        third += (factors * sizes[part]) @ np.multiply(powers, scaled, out=powers)
    return np.asarray(unit * ratio(third, second))


def _bending(rows: Rows, model: Linearised) -> PerRow:
    """A′/A along each coefficient, for the slope A of its expected equation.

    Inverting a bent equation moves a limit δ by −δ²·A′/2A, as the growth −error²·A′/A would.
    """
    if not np.any(model.bends):
        return 0.0
    lengths = np.linalg.norm(model.contrasts, axis=0)
    effects = model.basis.T @ ratio(model.contrasts, lengths)
    bends = ratio(np.asarray(model.bends), np.sqrt(rows.weighted(model.curvatures)))
    return ratio(bends @ (effects * effects * effects), lengths)
