"""A last shift that gives a quantile its coverage on new rows."""

import attrs
import numpy as np

from tcal._engine import BoundV
from tcal._maps._link import Link
from tcal._numerics import sort_with_order
from tcal.core import Array, PerRow

_FAR = 1e300
_SLACK, _SLACK_OF_TAIL = 0.003, 0.1
"""Coverage within 0.3 points and a tenth of the tail is left, so that noise moves less."""


@attrs.frozen(eq=False)
class Step:
    """A V that is `below` up to each row's knot and `above` beyond, on a link's scale."""

    knots: Array
    below: PerRow
    above: PerRow

    @classmethod
    def of(cls, bound: BoundV, link: Link) -> "Step | None":
        probed = bound.probed
        if (steps := probed.steps) is None or len(steps) != 2:
            return None
        return cls(link.predictor(np.broadcast_to(probed.knots[0], len(bound))), *steps)

    def shift(self, predictor: Array, weights: Array | None) -> float:
        """The shift nearest zero at which the out-of-sample `predictor` covers as it should.

        A new row falls below the k-th of n residuals with chance k/(n + 1).
        """
        weights = np.ones(len(predictor)) if weights is None else weights
        masses = weights * (self.above - self.below)
        level = -float(np.sum(weights * self.below) / (masses.sum() or np.inf))
        if not 0 < level < 1:
            return 0.0
        residuals, order = sort_with_order(np.clip(self.knots - predictor, -_FAR, _FAR))
        masses = masses[order]
        new = masses @ masses / masses.sum()
        chances = (np.cumsum(masses) + (new - masses) / 2) / (masses.sum() + new)
        slack = min(_SLACK, _SLACK_OF_TAIL * min(level, 1 - level))
        # Where all or no residuals should be covered, any shift beyond them will do.
        least = np.interp(level - slack, chances, residuals, left=-_FAR)
        most = np.interp(level + slack, chances, residuals, right=_FAR)
        shift = float(min(max(0.0, least), most))
        # An outcome on the range's edge is covered by all predictions, or by none.
        return shift if abs(shift) < _FAR**0.5 else 0.0
