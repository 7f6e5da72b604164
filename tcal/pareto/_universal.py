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
from tcal._engine import SortedRows, bind, closed_under_shifts
from tcal._inference import (
    Cells,
    Evidence,
    Projection,
    even_edges,
    meets_all,
    quadratic_test,
    tie_slack,
)
from tcal._numerics import as_generator, ratio
from tcal._results import p_is
from tcal.core import Array, FunctionalLike, ModelLike, Seed
from tcal.fitting import Fit
from tcal.pareto._study import check_study
from tcal.plotting import draw_departures

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BUMPS = 0.5
"""Their share beside trends, which are what a wrong model most often shows."""
_FEWEST_ROWS = 20
_MOST_CELLS, _MOST_SUMS = 24, 480
"""The null law takes the spectrum of a matrix with one row a cell and parameter."""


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
    """Test the null that one parameter minimises every consistent loss.

    Args:
        model: A model, or a name such as "linear".
        X: The covariates, as for `fit`.
        y: The outcomes.
        functional: A name such as "quantile:0.9", or a function V(z, y).
        weights: Case weights.
        dependence: `Serial(...)` or `Clustered(...)`. Without it, rows are independent.
        rng: A seed for the fit.

    Returns:
        The `.pvalue`, the fitted `.params`, and the `.conclusion` in words.

    >>> x = np.linspace(-1.5, 1.5, 500)
    >>> y = x**3 + np.random.default_rng(0).normal(0, 0.5, 500)
    >>> universal_optimum_test("linear", x, y, "mean").pvalue < 0.001
    True
    """
    study = check_study(model, X, y, functional, weights, dependence)
    statistic, pvalue, spans, departures = premise_of(fitted := study.fit(as_generator(rng)))
    closed, assumed = closed_under_shifts(study.model, study.X), study.rows.dependence.description
    return UniversalOptimumTest(
        pvalue, statistic, fitted.params, closed, spans, departures, assumed
    )


def premise_of(fit: Fit) -> tuple[float, float, Array, Array]:
    """The statistic and p-value, and each cell's range of predictions and departure."""
    rows, (z, jacobian, density) = fit._rows, fit._tangent()
    along = SortedRows.of(rows, z)
    z, order, weights, functional = along.z, along.order, along.weights, fit.loss.functional
    bound, density = bind(functional, along.y), None if density is None else density.take(order)
    projection = Projection.of(bound, z, weights, jacobian.T.take(order, axis=1).T, density)
    slack, rank = rows.tie_slack(z) + tie_slack(bound, z), projection.parameters
    evidence = Evidence.of(functional, along.y, z, weights, slack=slack)
    most = min(len(z) // _FEWEST_ROWS, _MOST_CELLS, max(_MOST_SUMS // max(rank, 1), 4))
    cells = Cells(order, even_edges(z, max(most, min(len(z), 4))))
    spans = np.column_stack([z[cells.edges[:-1]], z[cells.edges[1:] - 1]])
    if not rank or len(cells) < 2 or meets_all(bound, z):
        return 0.0, 1.0, spans, np.zeros(len(cells))
    sums, covariance = projection.unabsorbed(evidence, cells, rows)
    # The squared cumulative sums see trends, and the squared sums see bumps.
    shares = cells.sizes / len(z)
    cumulative = np.tri(len(cells))[:-1] * np.sqrt(shares[1:] + shares[:-1])[:, None]
    trends = np.asarray(np.kron(cumulative.T @ cumulative, np.eye(rank)), dtype=float)
    forms: list[tuple[float, Array]] = [(1.0, trends), (_BUMPS, np.eye(len(sums)))]
    lengths, noise = (e.reshape(-1, rank).sum(axis=1) for e in (sums**2, covariance.diagonal()))
    return *quadratic_test(sums, covariance, forms), spans, np.sqrt(ratio(lengths, np.abs(noise)))
