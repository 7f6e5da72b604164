"""A fitted model. All that goes beyond the estimate is computed on first use."""

from functools import cached_property
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Rows, as_matrix, take_columns
from tcal._engine import Loss, predictions
from tcal._inference import dependence_of
from tcal._results import Table, Tabular
from tcal.calibration import CalibrationTest, calibration_test_of
from tcal.core import (
    Array,
    InputError,
    Mask,
    Model,
    Seed,
    Solution,
    Status,
    as_number,
    constant_density,
    name_of,
)
from tcal.fitting._certificate import certified_gap
from tcal.fitting._risk import Risk
from tcal.fitting._sandwich import NotNormalError, influence
from tcal.fitting._uniqueness import Ties, find_ties
from tcal.plotting import draw_fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@attrs.frozen(eq=False, repr=False, slots=False)
class Fit(Tabular):
    """The estimate, what is known of its optimality and uniqueness, and its standard errors.

    `objective` is the mean loss.
    """

    params: Array
    names: tuple[str, ...]
    objective: float
    status: Status
    message: str
    optimizer: str
    model: Model
    loss: Loss
    _risk: Risk
    _solution: Solution
    _rows: Rows
    _columns: tuple[str, ...] | None
    _row_shape: tuple[int, ...]

    def predict(self, X: ArrayLike) -> Array:
        """m(X; β). A data frame's columns are matched by name, if the fit's had names."""
        matrix = as_matrix("X", take_columns("X", X, self._columns))
        if np.prod(matrix.shape[1:]) != np.prod(self._row_shape):
            raise InputError(
                f"X has shape {matrix.shape}, but the fit had {int(np.prod(self._row_shape))} "
                "columns. Pass one row a prediction."
            )
        return predictions(self.model, self.params, matrix.reshape(len(matrix), *self._row_shape))

    @cached_property
    def gap(self) -> float | None:
        """The most by which `objective` exceeds the infimum, or None if no bound is proved."""
        if self._solution.gap is not None or self.status in ("failed", "diverging"):
            return self._solution.gap
        return certified_gap(self._risk.afresh(), self._solution.params)

    @property
    def fitted(self) -> Array:
        """The predictions for the fitted rows, less those of weight zero."""
        return self._risk.predictions(self._solution.params).copy()

    @property
    def unique(self) -> bool | None:
        """Whether no other parameters do as well. None if that is neither proved nor refuted."""
        if len(self.flat_directions) or len(self.alternatives):
            return False
        return True if self.status == "optimal" and self._risk.convex else None

    @property
    def flat_directions(self) -> Array:
        """Unit vectors, one a row, along which the loss stays level for some distance."""
        return np.vstack([self._ties.unseen, self._ties.level])

    @property
    def alternatives(self) -> Array:
        """Other minimisers, one a row: the ends of flat stretches, and separate minima."""
        return self._ties.minimisers

    @property
    def local_minima(self) -> Array:
        """Minima with a higher loss that the search met, one a row."""
        return self._ties.higher

    @property
    def influence(self) -> Array:
        """Each row's contribution to the estimate's error, of shape (rows, parameters)."""
        return self._errors[0]

    @cached_property
    def covariance(self) -> Array:
        """The sandwich covariance. It is NaN where `why_no_errors` gives a reason."""
        return dependence_of(self._rows, self.influence).covariance(self.influence)

    @property
    def standard_errors(self) -> Array:
        return np.sqrt(self.covariance.diagonal())

    @property
    def why_no_errors(self) -> str | None:
        """Why some or all standard errors are NaN, or None if all exist."""
        return self._errors[1]

    def confidence_intervals(self, confidence: float = 0.95) -> Array:
        """A lower and an upper limit for each parameter of the population's minimiser."""
        tail = (1 + as_number("confidence", confidence, 0, 1)) / 2
        reach = NormalDist().inv_cdf(tail)
        if self._rows.dependence.clusters:
            from scipy.special import stdtrit

            reach = float(stdtrit(dependence_of(self._rows, None).degrees_of_freedom, tail))
        return self.params[:, None] + np.outer(self.standard_errors, [-reach, reach])

    def calibration_test(self, *, rng: Seed = None) -> CalibrationTest:
        """Test calibration on the fitted rows, allowing for the fit's having seen them."""
        risk, theta = self._risk.afresh(), self._solution.params
        terms, predicted = risk.terms, risk.predictions(theta)
        density = None
        if constant_density(terms.measure) is None and not terms.measure.atoms:
            density = np.nan_to_num(terms.measure.density(predicted), posinf=0)
        jacobian = np.nan_to_num(risk.rates(theta) * terms.link_slope(predicted)).T
        return calibration_test_of(
            self.loss.functional, self._rows, predicted, jacobian=jacobian, density=density, rng=rng
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The outcomes and the fit, against X if that is one column and else against the fit."""
        x, name = self.fitted, "prediction"
        if "x" in self._rows.columns:
            x, name = self._rows["x"], (self._columns or ("x",))[0]
        return draw_fit(ax, x, self._rows.y, self.fitted, name, name_of(self.loss.functional))

    def table(self, confidence: float = 0.95) -> Table:
        columns: dict[str, Any] = {"parameter": list(self.names), "estimate": self.params}
        lower, upper = self.confidence_intervals(confidence).T
        notes = [self.message] * (bool(self.message) and self.status != "optimal")
        notes += self._uniqueness_notes()
        if np.isfinite(self.standard_errors).any():
            columns |= {"standard_error": self.standard_errors, "lower": lower, "upper": upper}
            notes.append(
                f"Sandwich errors and {100 * confidence:g}% intervals; "
                f"{self._rows.dependence.description}."
            )
        if self.why_no_errors:
            notes.append(f"No standard errors. {self.why_no_errors}")
        gap = "no certified gap" if self.gap is None else f"gap {self.gap:.2g}"
        title = (
            f"Fit for {name_of(self.loss.functional)} on {len(self._rows):,} rows: "
            f"{self.status}, mean loss {self.objective:.6g}, {gap}"
        )
        return Table(columns, title, notes)

    def summary(self, confidence: float = 0.95) -> Table:
        """The table that the fit prints, at any confidence."""
        return self.table(confidence)

    @cached_property
    def _ties(self) -> Ties:
        theta = self._solution.params
        if self.status in ("failed", "diverging") or not len(theta):
            unseen = self._risk.predictor.unseen
            unseen = unseen / np.linalg.norm(unseen, axis=1, keepdims=True)
            return Ties(unseen, unseen[:0], unseen[:0], unseen[:0])
        return find_ties(self._risk.afresh(), theta, self.params, self._solution.alternatives)

    @cached_property
    def _errors(self) -> tuple[Array, str | None]:
        try:
            values = self._influence()
        except NotNormalError as reason:
            return np.broadcast_to(np.nan, (len(self._rows), len(self.params))), str(reason)
        if not (lost := self._unidentified()).any():
            return values, None
        values[:, lost] = np.nan
        names = ", ".join(np.array(self.names)[lost])
        return values, f"The predictions do not determine {names}: the design is collinear."

    def _influence(self) -> Array:
        if self.status not in ("optimal", "local") and not self._risk.terms.measure.atoms:
            raise NotNormalError(f"The fit is {self.status}, and errors hold only at a minimum.")
        if (units := dependence_of(self._rows, None).units) <= len(self._solution.params):
            raise NotNormalError(
                f"Too few rows or clusters: {units} for {len(self.params)} parameters."
            )
        risk, theta, ties = self._risk.afresh(), self._solution.params, self._ties
        values = influence(risk, theta, len(ties.unseen) - len(risk.predictor.unseen))
        values = values @ risk.predictor.to_params.T
        # A tie far narrower than the noise, as between two middle rows, does no harm.
        errors = np.sqrt((values**2).sum(axis=0))
        if (np.abs(ties.minimisers - self.params) > 2 * errors)[:, ~self._unidentified()].any():
            raise NotNormalError("The minimiser is not unique, and the others lie far apart.")
        return values

    def _unidentified(self) -> Mask:
        """The parameters that an unseen direction moves, judged by their effect on predictions."""
        predictor, theta = self._risk.predictor, self._solution.params
        sizes = np.linalg.norm(predictor.from_params / self._risk.scale(theta)[:, None], axis=0)
        effects = np.abs(self._ties.unseen) * sizes
        moved = effects > 1e-7 * effects.max(axis=1, keepdims=True)
        return np.asarray(moved.any(axis=0) | (sizes == 0))

    def _uniqueness_notes(self) -> list[str]:
        def listed(vectors: Array) -> str:
            shown = (", ".join(f"{value:.5g}" for value in vector) for vector in vectors[:3])
            return " and ".join(f"({each})" for each in shown)

        ties, notes = self._ties, []
        if len(ties.unseen):
            notes.append(
                f"The minimiser is not unique: no prediction changes along the flat direction "
                f"{listed(ties.unseen.round(12) + 0.0)}."
            )
        if len(ties.minimisers):
            notes.append(
                f"The minimiser is not unique: the loss is the same at {listed(ties.minimisers)}."
            )
        if len(ties.higher):
            notes.append(f"The search also met higher minima, at {listed(ties.higher)}.")
        return notes
