"""Allowing for parameters that were estimated on the rows being tested.

A fit solves g = Σ w·h(m)·V·∇m = 0, which absorbs part of every other sum of V. To first order a
sum Σ w·a·V behaves as it would at the true parameter, less βᵀg, with
β = (Σ w·h·V′·∇m∇mᵀ)⁻¹ Σ w·a·V′·∇m and V′ the slope of E[V | X] in the prediction.
"""

import attrs
import numpy as np

from tcal._engine import BoundV
from tcal._inference._evidence import Evidence
from tcal._inference._slopes import slopes_of_mean, whitened
from tcal.core import Array


@attrs.frozen(eq=False)
class Projection:
    """Both arrays have one row an observation, in a well-conditioned basis."""

    instruments: Array
    """h·∇m."""
    absorbed: Array
    """Each row's part of β, so that β = Σ a·`absorbed`."""

    @classmethod
    def of(
        cls, bound: BoundV, z: Array, weights: Array | None, jacobian: Array, density: Array | None
    ) -> "Projection":
        """`jacobian` is ∇m, and `density` is h(m), or None where that is constant."""
        instruments = basis = whitened(jacobian.T).basis.T
        if density is not None:
            instruments = basis * (density / (density.max() or 1))[:, None]
        slopes = slopes_of_mean(bound, z, weights)
        pulled = basis * (slopes if weights is None else slopes * weights)[:, None]
        inverse = np.linalg.pinv(instruments.T @ pulled, rcond=1e-12, hermitian=True)
        return cls(instruments, pulled @ inverse)

    @property
    def parameters(self) -> int:
        return int(self.instruments.shape[1])

    def settled(self, evidence: Evidence) -> Evidence:
        """With V set, within its jump, so as to solve the fit's equations at interpolated rows.

        A quantile fit passes through about one row a parameter. More ties belong to the outcomes.
        """
        tied = np.flatnonzero((evidence.left < 0) & (evidence.right > 0))
        if not 0 < len(tied) <= self.parameters:
            return evidence
        scores = evidence.left.copy()
        scores[tied] = 0
        solution = np.linalg.lstsq(self.instruments[tied].T, -scores @ self.instruments)[0]
        scores[tied] = np.clip(solution, evidence.left[tied], evidence.right[tied])
        return attrs.evolve(evidence, left=scores, right=scores)

    def unsolved(self, evidence: Evidence) -> Array:
        """What remains of the fit's equations. With ties, they hold for some value of the jump."""
        if ((evidence.left < 0) & (evidence.right > 0)).any():
            return np.zeros(self.parameters)
        return evidence.left @ self.instruments
