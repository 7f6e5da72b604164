"""A fit's errors over ranges of one variable."""

from collections.abc import Mapping

import attrs
import numpy as np

from tcal._inference import Cells, Subsets, critical_value, even_edges
from tcal._numerics import sort_with_order
from tcal.calibration import observed_in
from tcal.core import Array, Mask
from tcal.fitting import Fit

_MOST_RANGES = 10
_FEWEST_ROWS = 20


@attrs.frozen(eq=False)
class ErrorProfile:
    """Over each range of one variable, by how much the fit predicts too high.

    `errors` are in the units of y and `scores` in standard errors, which allow for the fit.
    `significant` allows for the number of ranges in all the profiles.
    """

    name: str
    spans: Array
    errors: Array
    scores: Array
    significant: Mask

    @property
    def strength(self) -> float:
        """How far the squared scores exceed noise, in its standard deviations."""
        return float((np.square(self.scores) - 1).sum() / np.sqrt(2 * len(self.scores)))

    @property
    def worst(self) -> int:
        """The range with the largest error, among the significant ones if there are any."""
        return int(np.argmax(np.abs(self.errors) * (self.significant | ~self.significant.any())))


def profiles_of(fit: Fit, variables: Mapping[str, Array], confidence: float) -> list[ErrorProfile]:
    """Along the predictions, and then along each variable."""
    rows, functional, (z, jacobian, density) = fit._rows, fit.loss.functional, fit._tangent()
    subsets = Subsets.of(functional, rows, z, jacobian, density)
    count = int(np.clip(len(z) // _FEWEST_ROWS, 1, _MOST_RANGES))
    critical = critical_value(1 - (1 - confidence) / (count * (len(variables) + 1)))
    profiles = []
    for name, variable in [("prediction", z), *variables.items()]:
        ordered, order = sort_with_order(np.ascontiguousarray(variable))
        cells = Cells(order, even_edges(ordered, count))
        seen, codes = (
            observed_in(functional, rows, z, cells, None),
            cells.unsorted(cells.codes()),
        )
        scores = np.array([subsets.score(codes == cell) for cell in range(len(cells))])
        spans = np.column_stack([ordered[cells.edges[:-1]], ordered[cells.edges[1:] - 1]])
        errors = seen.predicted - seen.observed
        profiles.append(ErrorProfile(name, spans, errors, scores, np.abs(scores) > critical))
    return profiles
