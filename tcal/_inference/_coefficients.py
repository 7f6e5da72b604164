"""The errors of coefficients that solve Σ w·r·x = 0, corrected for leverage.

The working model is least squares with the hat matrix H = QQᵀ. A residual is scaled by
(1 − h)^(−1/2), and a cluster's by (I − H_gg)^(−1/2), which makes the variance unbiased under that
model (HC2, and Bell and McCaffrey's CR2). Their degrees of freedom for a coefficient cᵀy are
|c|⁴ / Σ_gh (u_gᵀ(I − H)_gh u_h)², with u_g = (I − H_gg)^(−1/2) c_g. That sum costs a pass over the
design for each coefficient. As 2ab ≤ a² + b² and H² = H, it is at most
Σ_g |c_g|⁴ + |u_g|²·c_gᵀH_gg c_g, which one product gives for all. The bound is exact for means and
dummies of equal clusters, and elsewhere gives somewhat fewer degrees of freedom.
"""

from collections.abc import Callable, Iterator

import attrs
import numpy as np

from tcal._data import Rows
from tcal._inference._covariance import RowDependence
from tcal._inference._dependence import dependence_of
from tcal._inference._intervals import Estimates, by_side
from tcal._inference._residuals import PooledSkew, case_weight_factor, leverage_factor
from tcal._numerics import Product, chunks, quadratic_forms, ratio
from tcal.core import Array, Indices, PerRow

_LOST = 1e-6
"""The share of a coefficient's variance that may come from rows without a residual."""
_VALUES_AT_ONCE = 1 << 18


@attrs.frozen(eq=False)
class Linearised:
    """The coefficients' error is about Σ w·residual·loading, with one row of `loadings` a row.

    In the working model each row is multiplied by the root of w·`curvatures`. The columns of
    `basis` are then orthonormal, and those of `effects` are the coefficients' c. Both are products
    of one design, and `metric` multiplies by T·Tᵀ, for the basis's matrix T.
    """

    loadings: Product
    residuals: Array
    curvatures: Array
    basis: Product
    effects: Product
    metric: Callable[[Array], Array]
    bends: PerRow = 0.0
    """m″/m′ of the link in each row. A bent link takes up part of the skew, as a logarithm does."""
    shrunk: bool = True
    """Whether fitting shrinks single residuals. It does not where they are signs."""

    def influence(self, rows: Rows) -> Array:
        return self.loadings.columns() * rows.weighted(self.residuals)[:, None]


def plain_coefficients(rows: Rows, values: Array, model: Linearised) -> tuple[Estimates, Array]:
    """The textbook errors and their covariance: HC0, Newey–West, or G/(G − 1) with Student's t."""
    scores = rows.weighted(model.residuals)
    dependence, covariance = _covariance(rows, model.loadings, scores, corrected=False)
    freedom = dependence.degrees_of_freedom if rows.dependence.clusters else np.inf
    errors, growth = np.sqrt(covariance.diagonal()), np.zeros((2, len(values)))
    freedoms = np.full(len(values), float(freedom))
    return Estimates(values, errors, freedoms, growth, dependence.description), covariance


def coefficients_of(rows: Rows, values: Array, model: Linearised) -> tuple[Estimates, Array]:
    """The estimates with corrected errors, and their covariance."""
    design, weights, working = model.basis.design, rows.weights, rows.weighted(model.curvatures)
    unit = float(np.abs(model.residuals).max()) or 1.0
    residuals = model.residuals / unit
    skew = PooledSkew.of(residuals, weights)
    leverage = working * quadratic_forms(design, model.metric(np.eye(design.shape[1])))
    if weights is not None:
        lent = model.metric(model.metric(design.gram(working * weights)).T)
        borrowed = working * quadratic_forms(design, lent) / weights
        residuals *= weights * (case_weight_factor(leverage, borrowed) if model.shrunk else 1.0)

    roots, freedom = np.sqrt(working), np.full(len(values), np.inf)
    for clusters in rows.dependence.clusters:
        whitened, own = _by_clusters(model, roots, ratio(residuals, roots), clusters)
        residuals, freedom = (
            np.where(roots > 0, whitened * roots, residuals),
            np.minimum(freedom, own),
        )
    factors = None if rows.dependence.clusters else leverage_factor(leverage)
    scores = unit * residuals * (factors if factors is not None and model.shrunk else 1.0)
    dependence, covariance = _covariance(rows, model.loadings, scores, corrected=True)
    errors, growths = np.sqrt(covariance.diagonal()), np.empty((2, len(values)))

    bends = ratio(np.asarray(model.bends), roots) if np.any(model.bends) else None
    for part in model.loadings.parts():
        loadings, effects = model.loadings.columns(part), model.effects.columns(part)
        effects *= roots[:, None]
        lengths = np.sqrt(np.einsum("nk,nk->k", effects, effects))
        effects *= ratio(np.ones(1), lengths)
        squares, units = effects * effects, loadings * scores[:, None]
        if factors is not None:
            freedom[part] = _freedom(factors**2 @ squares**2, (factors == 0) @ squares)
        # Inverting a bent equation moves a limit δ by −δ²·A′/2A, as the growth −error²·A′/A would.
        bending = 0.0 if bends is None else ratio(bends @ (effects * squares), lengths)
        if not dependence.independent:
            units, shares = map(dependence.block_sums, (units, squares))
            most = ratio(np.ones(1), (shares**2).sum(axis=0))
            freedom[part] = np.minimum(freedom[part], most.clip(max=dependence.degrees_of_freedom))
        pooled = unit * skew.size * _leanings(model, loadings, weights, exposures=skew.exposures)
        growths[:, part] = _third_over_second(units, 1.0, 1.0), pooled
        growths[:, part] -= errors[part] * (errors[part] * bending)
    growth, errors = by_side(list(growths), skew.sure), np.where(freedom > 0, errors, np.inf)
    estimates = Estimates(values, errors, np.maximum(freedom, 1), growth, dependence.description)
    return estimates, covariance


def _covariance(
    rows: Rows, loadings: Product, scores: Array, *, corrected: bool
) -> tuple[RowDependence, Array]:
    """That of Σ score·loading, and its estimator."""

    def influence(part: slice) -> Array:
        return loadings.columns(part) * scores[:, None]

    if len(parts := list(loadings.parts())) == 1:
        dependence = dependence_of(rows, whole := influence(parts[0]), corrected=corrected)
        return dependence, dependence.covariance(whole)
    dependence = dependence_of(rows, None, corrected=corrected)
    if dependence.independent:
        meat = loadings.design.gram(scores * scores)
        covariance = loadings.matrix.T @ (meat @ loadings.matrix)
        np.fill_diagonal(covariance, covariance.diagonal().clip(min=0))
        return dependence, covariance
    if dependence.window > 1:  # the most persistent coefficient sets it
        each = (dependence_of(rows, influence(part), corrected=corrected) for part in parts)
        dependence = min(each, key=lambda one: (-one.window, -one.covariance(scores)))
    return dependence, dependence.covariance_in_parts(
        lambda some: loadings.rows(some) * scores[some, None], loadings.width
    )


def _freedom(bound: Array, lost: Array) -> Array:
    return np.where(lost > _LOST, 0, ratio(np.ones(1), bound))


def _by_clusters(
    model: Linearised, roots: Array, residuals: Array, clusters: Indices
) -> tuple[Array, Array]:
    """CR2's residuals, and each coefficient's degrees of freedom."""
    corrected, (bound, lost, total) = residuals.copy(), np.zeros((3, model.effects.width))
    sizes = ratio(np.ones(1), np.abs(model.effects.matrix).max(axis=0))  # keeps c⁴ finite
    for members in _of_equal_size(clusters, model.basis.width):
        leverage, directions = _spectra(model.basis.rows(members) * roots[members, None])
        factors = leverage_factor(leverage)
        own = model.effects.rows(members) * roots[members, None] * sizes
        along = np.einsum("gdm,gm->gd", directions, residuals[members])
        corrected[members] += np.einsum("gdm,gd->gm", directions, (factors - 1) * along)
        # A coefficient's c lies in the span of the design, so these directions hold all of it.
        parts = np.square(directions @ own)
        whole, scaled, fitted, exact = np.moveaxis(
            np.stack([np.ones_like(factors), factors**2, leverage, factors == 0], 1) @ parts, 1, 0
        )
        bound += (whole**2 + scaled * fitted).sum(axis=0)
        lost += exact.sum(axis=0)
        total += whole.sum(axis=0)
    return corrected, _freedom(ratio(bound, total**2), ratio(lost, total))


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


def _leanings(
    model: Linearised, loadings: Array, weights: Array | None, *, exposures: bool
) -> Array:
    """Each coefficient's g if all residuals have a g of one."""
    if weights is not None and exposures:
        return _third_over_second(loadings, 1.0, weights * model.curvatures)
    sizes = 1.0 if weights is None else weights
    return _third_over_second(loadings, sizes, model.curvatures)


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
