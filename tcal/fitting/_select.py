"""Empirical risk minimisation over a finite class of predictors."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import check_rows, is_table, named_columns
from tcal._engine import LossLike, as_loss, check_loss, excess_risks
from tcal._results import Table, Tabular
from tcal.core import EPSILON, Array, InputError, Mask
from tcal.fitting._fit import check_tolerance
from tcal.plotting import draw_risks

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@attrs.frozen(eq=False, repr=False)
class Selection(Tabular):
    """For each predictor, in the order given: its mean loss, its excess over the least, and
    whether that excess is within the tolerance (`retained`)."""

    names: tuple[Hashable, ...]
    risks: Array
    excess_risks: Array
    retained: Mask
    tolerance: float

    @property
    def selected(self) -> tuple[Hashable, ...]:
        """The names of the near-minimisers, the best first."""
        return tuple(self.names[index] for index in self._order if self.retained[index])

    @property
    def best(self) -> Hashable:
        return self.selected[0]

    def table(self) -> Table:
        order = self._order
        columns: dict[str, Any] = {
            "predictor": [str(self.names[index]) for index in order],
            "risk": self.risks[order],
            "excess_risk": self.excess_risks[order],
            "selected": self.retained[order],
        }
        title = f"{self.retained.sum()} of {len(order)} within {self.tolerance:g} of the least risk"
        infinite = np.isinf(self.risks).all()
        return Table(columns, title, ["Every risk is infinite, so none is better."] * int(infinite))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The excess risks of the best thirty."""
        shown = self._order[:30]
        names = [self.names[index] for index in shown]
        return draw_risks(ax, names, self.excess_risks[shown], self.retained[shown], self.tolerance)

    @property
    def _order(self) -> list[int]:
        return [int(index) for index in np.argsort(self.excess_risks, kind="stable")]


def select(
    y: ArrayLike,
    predictions: Mapping[Any, ArrayLike] | ArrayLike,
    loss: LossLike,
    tolerance: float = 0,
    *,
    weights: ArrayLike | None = None,
) -> Selection:
    """The predictors whose mean loss is within `tolerance` of the least.

    Risks that differ by rounding alone count as equal.

    Args:
        y: The outcomes.
        predictions: A mapping from names to predictions, a data frame or an array with one column a
            predictor, or a list of vectors.
        loss: A name such as "poisson", a `Loss`, or a functional for its default loss.
        tolerance: The excess over the least mean loss that is allowed.
        weights: Case weights.

    Returns:
        The names of those `.selected`, the best first, and every predictor's risk.

    >>> select([0, 4], {"low": [0, 0], "high": [4, 4], "beyond": [5, 5]}, "median").selected
    ('low', 'high')
    """
    loss, tolerance = as_loss(loss), check_tolerance(tolerance)
    named = _by_name(predictions, y)
    vectors = {f"predictions[{name!r}]": values for name, values in named.items()}
    rows = check_rows(y, vectors, weights=weights)
    bound = check_loss(loss, rows, *vectors)
    risks = np.array([bound.mean(rows[name], rows.weights) for name in vectors])
    excess, rounding = excess_risks(bound, rows, [rows[name] for name in vectors], risks)
    retained = excess <= tolerance * (1 + 32 * EPSILON) + rounding
    return Selection(tuple(named), risks, excess, retained, tolerance)


def _by_name(predictions: Any, y: ArrayLike) -> dict[Hashable, ArrayLike]:
    named: dict[Hashable, ArrayLike] = {}
    if isinstance(predictions, list | tuple) and all(map(np.iterable, predictions)):
        named.update(enumerate(predictions))
    elif is_table(predictions) or getattr(predictions, "ndim", 0) > 1:
        named = named_columns("predictions", predictions, y)
    if not named:
        raise InputError(
            "predictions must hold at least one predictor: a mapping from names to predictions, "
            "a table with one column a predictor, or a list of vectors."
        )
    return named
