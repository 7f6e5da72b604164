"""Allowing for parameters that were estimated on the rows being tested.

A fit solves g = Σ w·h(m)·V·∇m = 0, which absorbs part of every other sum of V. To first order a
cell's sum behaves as it would at the true parameter, less βᵀg, with
β = (Σ w·h·V′·∇m∇mᵀ)⁻¹ Σ_cell w·V′·∇m and V′ the slope of E[V | X] in the prediction.
"""

import attrs
import numpy as np

from tcal._engine import SortedRows, bind
from tcal._inference import Cells, Evidence
from tcal._numerics import ratio
from tcal.core import Array, IdentificationFunction, domain_of


@attrs.frozen(eq=False)
class Estimation:
    instruments: Array
    """h·∇m in sorted order, in a well-conditioned basis."""
    absorbed: Array
    """β, one row a cell."""

    @classmethod
    def of(
        cls,
        functional: IdentificationFunction,
        rows: SortedRows,
        cells: Cells,
        jacobian: Array,
        density: Array | None,
    ) -> "Estimation":
        basis = _basis(jacobian).take(rows.order, axis=0)
        instruments = basis
        if density is not None:
            instruments = basis * (density.take(rows.order) / (density.max() or 1))[:, None]
        slopes = slopes_of_v(functional, rows)
        pulled = basis * (slopes if rows.weights is None else slopes * rows.weights)[:, None]
        inverse = np.linalg.pinv(instruments.T @ pulled, rcond=1e-12, hermitian=True)
        return cls(instruments, cells.sums(pulled) @ inverse)

    def settled(self, evidence: Evidence) -> Evidence:
        """With V set, within its jump, so as to solve the fit's equations at interpolated rows.

        A quantile fit passes through about one row a parameter. More ties belong to the outcomes.
        """
        tied = np.flatnonzero((evidence.left < 0) & (evidence.right > 0))
        if not 0 < len(tied) <= self.instruments.shape[1]:
            return evidence
        scores = evidence.left.copy()
        scores[tied] = 0
        solution = np.linalg.lstsq(self.instruments[tied].T, -scores @ self.instruments)[0]
        scores[tied] = np.clip(solution, evidence.left[tied], evidence.right[tied])
        return attrs.evolve(evidence, left=scores, right=scores)


def _basis(jacobian: Array) -> Array:
    """Orthonormal columns with the same span, whatever the units and the collinearity."""
    largest = np.abs(jacobian).max(axis=0)
    scaled = jacobian / np.where(largest > 0, largest, 1)
    vectors, sizes, _ = np.linalg.svd(scaled, full_matrices=False)
    return np.asarray(vectors[:, sizes > 1e-12 * sizes.max(initial=0)])


def slopes_of_v(functional: IdentificationFunction, rows: SortedRows) -> Array:
    """V′ up to a factor: a difference quotient wide enough to see the density behind a jump."""
    bound, domain = bind(functional, rows.y), domain_of(functional)
    if (slope := bound.linear_slope) is not None:
        return np.broadcast_to(slope, len(bound))
    distances = np.abs(rows.z - bound.roots)
    distances = distances[np.isfinite(distances) & (distances > 0)]
    if not len(distances):
        return np.ones(len(bound))
    reach = np.quantile(distances, min(2 * len(distances) ** (-1 / 3), 0.5)) or distances.max()
    low, high = np.maximum(rows.z - reach, domain.lower), np.minimum(rows.z + reach, domain.upper)
    rise = bound.at(high, right=True) - bound.at(low)
    return ratio(rise, high - low)
