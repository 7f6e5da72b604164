"""Allowing for parameters that were estimated on the rows being tested.

A fit solves g = Σ w·h(m)·V·∇m = 0, which absorbs part of every other sum of V. To first order a
sum Σ w·a·V behaves as it would at the true parameter, less βᵀg, with
β = (Σ w·h·V′·∇m∇mᵀ)⁻¹ Σ w·a·V′·∇m and V′ the slope of E[V | X] in the prediction.
"""

from collections.abc import Callable

import attrs
import numpy as np

from tcal._data import Rows
from tcal._engine import BoundV
from tcal._inference._cells import Cells
from tcal._inference._dependence import dependence_of
from tcal._inference._evidence import Evidence
from tcal._inference._residuals import leverage_factor
from tcal._inference._slopes import slopes_of_mean, whitened
from tcal._numerics import factorise, ratio
from tcal.core import Array, Design, Indices


@attrs.frozen(eq=False)
class Projection:
    """Both arrays have one row an observation, in a well-conditioned basis."""

    instruments: Array
    """h·∇m."""
    absorbed: Array
    """Each row's part of β, so that β = Σ a·`absorbed`."""
    parameters: int

    @classmethod
    def of(
        cls, bound: BoundV, z: Array, weights: Array | None, jacobian: Array, density: Array | None
    ) -> "Projection":
        """`jacobian` is ∇m, and `density` is h(m), or None where that is constant."""
        basis = whitened(jacobian.T).basis.T
        sizes, slopes = _row_factors(bound, z, weights, density)
        instruments, pulled = basis * sizes[:, None], basis * slopes[:, None]
        inverse = np.linalg.pinv(instruments.T @ pulled, rcond=1e-12, hermitian=True)
        return cls(instruments, pulled @ inverse, basis.shape[1])

    def settled(self, evidence: Evidence) -> Evidence:
        def solve(tied: Indices, scores: Array) -> Array:
            target = -scores @ self.instruments
            return np.asarray(np.linalg.lstsq(self.instruments[tied].T, target)[0])

        return _settled(evidence, self.parameters, solve)

    def for_cells(self, cells: Cells) -> "Projection":
        return self

    def unsolved(self, evidence: Evidence) -> Array:
        """What remains of the fit's equations. With ties, they hold for some value of the jump."""
        if ((evidence.left < 0) & (evidence.right > 0)).any():
            return np.zeros(self.instruments.shape[1])
        return evidence.left @ self.instruments

    def unabsorbed(self, evidence: Evidence, cells: Cells, rows: Rows) -> tuple[Array, Array]:
        """The cells' sums of w·V·h·∇m less what the fit absorbs, and their sandwich covariance.

        The sums stand one cell after another. All but `rows` is in the order of the cells.
        """
        members = list(map(slice, cells.edges[:-1], cells.edges[1:]))
        scores = self.settled(evidence).balanced_along(self.instruments, members)
        terms = self.instruments * scores[:, None]
        absorbed = np.vstack([self.instruments[each].T @ self.absorbed[each] for each in members])
        kept = np.eye(len(absorbed)) - np.tile(absorbed, len(cells))
        sums = np.concatenate([scores[each] @ self.instruments[each] for each in members])
        if evidence.step is None:  # fitting shrinks residuals, but not their signs
            terms *= leverage_factor(np.einsum("nk,nk->n", self.instruments, self.absorbed))[
                :, None
            ]
        in_time = None if rows.dependence.independent else terms[np.argsort(cells.order)]
        covariance = dependence_of(rows, in_time).covariance_by_cell(terms, cells)
        return kept @ sums, kept @ covariance @ kept.T


@attrs.frozen(eq=False)
class SparseGradient:
    """∇m = stretch·design, for a design with too many dummies to make dense."""

    design: Design
    stretch: Array


@attrs.frozen(eq=False)
class SparseProjection:
    """The instruments are sizes·design, and w·V′·∇m is slopes·design."""

    design: Design
    sizes: Array
    slopes: Array

    @property
    def parameters(self) -> int:
        return self.design.shape[1]

    def settled(self, evidence: Evidence) -> Evidence:
        def solve(tied: Indices, scores: Array) -> Array:
            met, target = self.design.take(tied), -self.design.sums(scores * self.sizes)
            return ratio(met.times(factorise(met.gram()).solve(target)), self.sizes[tied])

        return _settled(evidence, self.parameters, solve)

    def for_cells(self, cells: Cells) -> Projection:
        """With one instrument a cell: the combination of the fit's equations that moves its sum."""
        members = cells.codes()[:, None] == np.arange(len(cells))
        pulled = np.column_stack([self.design.sums(self.slopes * each) for each in members.T])
        absorbed = factorise(self.design.gram(self.sizes * self.slopes), 1e-12).solve(pulled)
        instruments = self.design.times(absorbed)
        instruments *= self.sizes[:, None]
        return Projection(instruments, members / cells.sizes, self.parameters)


def projection_of(
    bound: BoundV,
    z: Array,
    weights: Array | None,
    jacobian: Array | SparseGradient,
    density: Array | None,
    order: Indices,
) -> Projection | SparseProjection:
    """For sorted rows. `jacobian` and `density` are still to be put in their `order`."""
    density = None if density is None else density.take(order)
    if not isinstance(jacobian, SparseGradient):
        return Projection.of(bound, z, weights, jacobian.take(order, axis=0), density)
    stretch = jacobian.stretch.take(order) / (jacobian.stretch.max() or 1)
    sizes, slopes = _row_factors(bound, z, weights, density)
    return SparseProjection(jacobian.design.take(order), sizes * stretch, slopes * stretch)


def _row_factors(
    bound: BoundV, z: Array, weights: Array | None, density: Array | None
) -> tuple[Array, Array]:
    """h and w·V′."""
    sizes = np.ones(len(z)) if density is None else density / (density.max() or 1)
    slopes = slopes_of_mean(bound, z, weights)
    return sizes, slopes if weights is None else slopes * weights


def _settled(
    evidence: Evidence, parameters: int, solve: Callable[[Indices, Array], Array]
) -> Evidence:
    """With V set, within its jump, so as to solve the fit's equations at interpolated rows.

    A quantile fit passes through about one row a parameter. More ties belong to the outcomes.
    """
    tied = np.flatnonzero((evidence.left < 0) & (evidence.right > 0))
    if not 0 < len(tied) <= parameters:
        return evidence
    scores = evidence.left.copy()
    scores[tied] = 0
    scores[tied] = np.clip(solve(tied, scores), evidence.left[tied], evidence.right[tied])
    return attrs.evolve(evidence, left=scores, right=scores)
