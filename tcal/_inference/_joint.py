"""How the cells' sums hang together: through estimated parameters, and through dependent rows."""

import attrs
import numpy as np

from tcal._data import Rows
from tcal._inference._cells import Cells
from tcal._inference._covariance import IndependentRows, RowDependence
from tcal._inference._dependence import dependence_of
from tcal._inference._evidence import Evidence
from tcal._inference._maxima import variances_of
from tcal._inference._normal_scores import from_student
from tcal._inference._projection import Projection
from tcal._inference._totals import Totals
from tcal._inference._working import Spread
from tcal._numerics import ratio
from tcal.core import Array, Indices


@attrs.frozen(eq=False)
class Fitted:
    """Covariances of the cells' sums followed by the sums in a fit's equations."""

    absorbed: Array
    """By how much each of the fit's equations moves each cell's sum, one row a cell."""
    unsolved: Array
    """What the cells' sums would lose if the fit solved its equations exactly."""
    hat: Array
    """For a function of the cells, the cells' sums of its part in the fit's equations."""
    working: Array
    _own: Array | None
    _rows: int
    _parameters: int

    @classmethod
    def of(
        cls, projection: Projection, evidence: Evidence, cells: Cells, spread: Spread
    ) -> "Fitted":
        """All have one entry a row, in the order of the cells."""
        codes, instruments = cells.codes(), projection.instruments
        absorbed = cells.sums(projection.absorbed)
        unsolved = absorbed @ projection.unsolved(evidence)

        def covariance(variances: Array) -> Array:
            sizes = np.sqrt(variances)
            extra = instruments * sizes[:, None]
            return IndependentRows(len(codes)).cell_covariance(sizes, codes, len(cells), extra)

        own = None if spread.own is None else covariance(spread.own)
        hat, working = cells.sums(instruments) @ absorbed.T, covariance(spread.variance)
        return cls(absorbed, unsolved, hat, working, own, len(codes), projection.parameters)

    def loadings(self, coefficients: Array) -> Array:
        return np.hstack([coefficients, -coefficients @ self.absorbed])

    def own(self, loadings: Array) -> Array | None:
        return None if self._own is None else self.with_leverage(variances_of(loadings, self._own))

    def with_leverage(self, variances: Array) -> Array:
        """Residuals are smaller than errors, by the rows' mean leverage."""
        return variances * (self._rows / max(self._rows - self._parameters, 1e-9))


@attrs.frozen(eq=False)
class Dependent:
    """Scores in the rows' own order, for the variance that their dependence gives a contrast."""

    rows: Rows
    estimator: RowDependence
    values: Array
    codes: Indices
    extra: Array
    """The terms of a fit's equations, one column each."""

    @classmethod
    def of(
        cls, rows: Rows, evidence: Evidence, cells: Cells, projection: Projection | None = None
    ) -> "Dependent | None":
        """None for independent rows. The `evidence` is in the order of the cells."""
        if rows.dependence.independent:
            return None
        scores, extra = evidence.balanced(cells), np.empty((len(rows), 0))
        if projection is not None:
            extra = cells.unsorted(projection.instruments * scores[:, None])
        values = cells.unsorted(scores)
        return cls(rows, dependence_of(rows, values), values, cells.unsorted(cells.codes()), extra)

    def with_means(self, means: Array) -> "Dependent":
        """The same rows, had each taken the value of V that is given for its cell."""
        values = self.rows.weighted(means.take(self.codes))
        return attrs.evolve(self, values=values, extra=self.extra[:, :0])

    def scores(
        self,
        loadings: Array,
        wide: int,
        sums: Array,
        used: Array,
        own: Array | None,
        totals: Totals,
        variance: Array,
    ) -> Array:
        """The contrasts' normal scores, given the variances `used` for independent rows.

        The first `wide` contrasts are centred, so that a gross error shows in a few clusters.
        Windows are not: one may lie in a single cluster, and its own sum then bounds its score.
        The variance that the sample did not show is taken to clump as the uncentred scores do.
        """
        dependence, count = self.estimator, len(variance)
        arguments = self.values, self.codes, count, self.extra
        clumped = variances_of(loadings, dependence.cell_covariance(*arguments))
        apart = variances_of(loadings, IndependentRows(len(self.rows)).cell_covariance(*arguments))
        seen = apart if own is None else own
        unseen, clumping = used - seen, np.maximum(ratio(clumped, apart), 1)
        factors = np.minimum(ratio(used, seen), 1)
        if own is not None:  # an estimated skew holds the bias, which centring takes out again
            factors[:wide] = 1
        freedom = np.full(len(sums), float(dependence.degrees_of_freedom))
        for k, loading in enumerate(loadings[:wide]):
            terms = loading[:count].take(self.codes) * self.values
            if self.extra.size:
                terms += self.extra @ loading[count:]
            shares = ratio(loading[:count] ** 2 * variance, totals.w).take(self.codes)
            shares = self.rows.weighted(shares)
            shares = ratio(shares, shares.sum())
            terms -= terms.sum() * shares
            clumped[k] = dependence.covariance(terms)
            if own is None:  # rows that all fall on one side show nothing of a known variance
                unseen[k] = used[k] - terms @ terms
            freedom[k] = min(freedom[k], 1 / max(float(dependence.covariance(shares)), 1e-300))
        allowed = clumped * factors + np.maximum(unseen, 0) * clumping
        return from_student(np.abs(sums) / np.sqrt(np.maximum(allowed, 1e-300)), freedom)


def assumptions_of(rows: Rows, dependent: Dependent | None, *others: str) -> str:
    first = (rows.dependence if dependent is None else dependent.estimator).description
    *stated, last = filter(None, [first, *others])
    return ", ".join([*stated, f"and {last}"]) if stated else last
