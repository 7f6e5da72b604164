"""A fitted model. All that goes beyond the estimate is computed on first use."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Coding, Rows, code_rows, first_column, has_columns
from tcal._engine import Loss, bind, default_loss
from tcal._inference import (
    Estimates,
    Linearised,
    SparseGradient,
    coefficients_of,
    dependence_of,
    plain_coefficients,
)
from tcal._numerics import SparseDesign
from tcal._results import Table, Tabular, listed
from tcal.calibration import CalibrationTest, calibration_test_of
from tcal.core import (
    Array,
    InputError,
    Mask,
    Model,
    Penalty,
    Seed,
    Solution,
    Status,
    as_number,
    constant_density,
    name_of,
    proviso_of,
)
from tcal.fitting._certificate import certified_gap
from tcal.fitting._deployed import Predictor, predicted, takes_sparse
from tcal.fitting._risk import Risk
from tcal.fitting._sandwich import NotNormalError, linearised
from tcal.fitting._uniqueness import Ties, find_ties
from tcal.plotting import draw_fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_WRITTEN = 12
_COLLINEAR = "The predictions do not determine {}: the design is collinear."
_ALONE = "A single row or cluster decides {}, and leaves no residual to measure its noise."


@attrs.frozen(eq=False, repr=False, slots=False)
class Fit(Tabular):
    """The estimate, what is known of its optimality and uniqueness, and its standard errors.

    `objective` is the mean loss, plus the `penalty` if there is one.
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
    _coding: Coding
    _loss_name: str | None = None
    penalty: Penalty | None = None
    small_sample: bool = True

    @property
    def offset(self) -> Array | None:
        """That of the fitted rows, less those of weight zero."""
        return None if (offset := self._risk.predictor.offset) is None else offset.copy()

    @property
    def predictor(self) -> Predictor:
        """What to deploy: it predicts as the fit does, pickles, and holds no training rows."""
        return Predictor(self.model, self.params.copy(), self.names, self._coding)

    def predict(self, X: Any, *, offset: ArrayLike | None = None) -> Array:
        """m(X; β), with an `offset` of zero by default. A table's columns are matched by name."""
        return self.predictor.predict(X, offset=offset)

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
        # Ties are not sought under a penalty, but a ridge leaves none where V has no flat part.
        strict = self.penalty is None or (
            self.penalty.l2 > 0 and self._risk.terms.loss.bound.is_strictly_increasing
        )
        return True if self.status == "optimal" and self._risk.convex and strict else None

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

    @cached_property
    def influence(self) -> Array:
        """Each row's contribution to the estimate's error, of shape (rows, parameters)."""
        try:
            values = self._linearised().influence(self._rows)
        except NotNormalError:
            return np.broadcast_to(np.nan, (len(self._rows), len(self.params)))
        values[:, self._unidentified()] = np.nan
        return values

    @property
    def covariance(self) -> Array:
        """The sandwich covariance. It is NaN where `why_no_errors` gives a reason."""
        return self._errors[1]

    @property
    def standard_errors(self) -> Array:
        return self._errors[0].errors

    @property
    def degrees_of_freedom(self) -> Array:
        """Those of Student's t behind each parameter's interval."""
        return self._errors[0].freedom

    @property
    def why_no_errors(self) -> str | None:
        """Why some or all standard errors are NaN, or None if all exist."""
        return self._errors[2]

    @property
    def assumptions(self) -> str:
        """What the standard errors and intervals take for granted."""
        stated = self._errors[0].description, proviso_of(self.loss.functional)
        return ", and ".join(filter(None, stated))

    def confidence_intervals(self, confidence: float = 0.95) -> Array:
        """A lower and an upper limit for each parameter of the population's minimiser."""
        return np.column_stack(self._errors[0].limits(as_number("confidence", confidence, 0, 1)))

    def calibration_test(self, *, rng: Seed = None) -> CalibrationTest:
        """Test calibration on the fitted rows, allowing for the fit's having seen them."""
        design = self._risk.afresh().design(self._solution.params)
        jacobian: Array | SparseGradient
        if design.is_sparse:
            z, density, free = self._at_estimate()
            design = design if free.all() else SparseDesign.of(design.matrix()[:, free])
            jacobian = SparseGradient(
                design, np.broadcast_to(self._risk.terms.link_slope(z), z.shape)
            )
        else:
            z, jacobian, density = self._tangent()
        return calibration_test_of(
            self.loss.functional, self._rows, z, jacobian=jacobian, density=density, rng=rng
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The outcomes and the fit, against X if that is one column and else against the fit."""
        x, name = self.fitted, "prediction"
        if "x" in self._rows.columns:
            x, name = self._rows["x"], (self._coding.columns or ("x",))[0]
        y = self._rows.y
        if has_columns(y):  # each row's own best prediction stands for it
            y = bind(self.loss.functional, y).roots
            y = np.where(np.isfinite(y), y, self.fitted)
        return draw_fit(ax, x, y, self.fitted, name, name_of(self.loss.functional))

    def table(self, confidence: float = 0.95) -> Table:
        columns: dict[str, Any] = {"parameter": list(self.names), "estimate": self.params}
        lower, upper = self.confidence_intervals(confidence).T
        notes = [self.message] * (bool(self.message) and self.status != "optimal")
        notes += self._uniqueness_notes()
        if np.isfinite(self.standard_errors).any():
            columns |= {"standard_error": self.standard_errors, "lower": lower, "upper": upper}
            corrected = ", corrected for leverage," * self.small_sample
            notes.append(
                f"Sandwich errors{corrected} and {100 * confidence:g}% intervals; "
                f"{self.assumptions}."
            )
        link = self._risk.predictor.link
        link_name = "identity" if link is None else getattr(link, "name", None) or name_of(link)
        if link_name == "log":
            with np.errstate(over="ignore"):
                columns["factor"] = np.exp(self.params)
                if "lower" in columns:
                    columns |= {"factor_lower": np.exp(lower), "factor_upper": np.exp(upper)}
            notes.append("A factor is exp(estimate), by which one unit multiplies the prediction.")
        if self.why_no_errors:
            notes.append(f"No standard errors. {self.why_no_errors}")
        gap = "no certified gap" if self.gap is None else f"gap {self.gap:.2g}"
        added = "" if self.penalty is None else f" with {self.penalty}"
        title = (
            f"Fit for {name_of(self.loss.functional)} on {len(self._rows):,} rows, by "
            f"{self._named_loss()} with the {link_name} link"
            f"{' and an offset' * (self._risk.predictor.offset is not None)}: "
            f"{self.status}, mean loss{added} {self.objective:.6g}, {gap}"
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
    def _errors(self) -> tuple[Estimates, Array, str | None]:
        rows, size = self._rows, len(self.params)
        try:
            model = self._linearised()
        except NotNormalError as reason:
            unknown = np.full((size + 4, size), np.nan)
            errors, freedom, growth, covariance = unknown[0], unknown[1], unknown[2:4], unknown[4:]
            found = Estimates(self.params, errors, freedom, growth, rows.dependence.description)
            return found, covariance, str(reason)
        corrections = coefficients_of if self.small_sample else plain_coefficients
        found, covariance = corrections(rows, self.params, model)
        collinear = self._unidentified()
        alone = np.isinf(found.errors) & ~collinear
        reasons = [
            template.format(listed(self.names[k] for k in np.flatnonzero(which)))
            for template, which in ((_COLLINEAR, collinear), (_ALONE, alone))
            if which.any()
        ]
        lost = collinear | alone
        covariance[lost] = covariance[:, lost] = found.errors[lost] = found.freedom[lost] = np.nan
        return found, covariance, " ".join(reasons) or None

    def _linearised(self) -> Linearised:
        rows = self._rows
        if self.penalty is not None:
            raise NotNormalError("A penalised estimate is biased towards zero, and is not normal.")
        if self.status not in ("optimal", "local") and not self._risk.terms.measure.atoms:
            raise NotNormalError(f"The fit is {self.status}, and errors hold only at a minimum.")
        # With the correction, each parameter is judged by the clusters that bear on it.
        units = len(rows) if self.small_sample else dependence_of(rows, None).units
        if units <= len(self._solution.params):
            raise NotNormalError(
                f"Too few rows or clusters: {units} for {len(self.params)} parameters."
            )
        risk, theta, ties = self._risk.afresh(), self._solution.params, self._ties
        hidden = len(ties.unseen) - len(risk.predictor.unseen)
        model = linearised(risk, theta, hidden, rows.total_weight, small_sample=self.small_sample)
        if len(ties.minimisers):
            # A tie far narrower than the noise, as between two middle rows, does no harm.
            scores, loadings = rows.weighted(model.residuals) ** 2, model.loadings
            errors = np.sqrt(
                np.hstack([scores @ loadings.columns(p) ** 2 for p in loadings.parts()])
            )
            if (np.abs(ties.minimisers - self.params) > 2 * errors)[:, ~self._unidentified()].any():
                raise NotNormalError("The minimiser is not unique, and the others lie far apart.")
        return model

    def _unidentified(self) -> Mask:
        """The parameters that an unseen direction moves, judged by their effect on predictions."""
        predictor, theta = self._risk.predictor, self._solution.params
        sizes = np.sqrt((predictor.from_params**2).T @ self._risk.scale(theta) ** -2)
        effects = np.abs(self._ties.unseen) * sizes
        moved = effects > 1e-7 * effects.max(axis=1, keepdims=True)
        return np.asarray(moved.any(axis=0) | (sizes == 0))

    def _tangent(self) -> tuple[Array, Array, Array | None]:
        """m, ∇m and h(m), for a test to allow for the fit. A bound fixes its parameter."""
        z, density, free = self._at_estimate()
        risk = self._risk.afresh()
        jacobian = np.nan_to_num(risk.rates(self._solution.params) * risk.terms.link_slope(z))
        jacobian[~free] = 0
        return z, jacobian.T, density

    def _at_estimate(self) -> tuple[Array, Array | None, Mask]:
        """m, h(m) unless it is constant, and which coordinates no bound holds."""
        if self.penalty is not None:
            raise InputError(
                "A penalised fit cannot be tested on the rows that it has seen. Test "
                "fit.predict(X) on other rows."
            )
        risk, theta = self._risk.afresh(), self._solution.params
        measure, z, density = risk.terms.measure, risk.predictions(theta), None
        if constant_density(measure) is None and not measure.atoms:
            density = np.nan_to_num(measure.density(z), posinf=0)
        lower, upper = risk.predictor.bounds
        return z, density, (lower < theta) & (theta < upper)

    def _was_fitted_to(self, X: Any, y: ArrayLike, weights: Array) -> bool:
        coded = code_rows(self.model, X, y, weights=weights, sparse=takes_sparse(self.model))
        own, other = self._coding.columns, coded.coding.columns
        if coded.coding.row_shape != self._coding.row_shape or (own and other and own != other):
            raise InputError(
                f"X has the columns {other or coded.coding.row_shape}, but the fit had "
                f"{own or self._coding.row_shape}. Pass X as it was fitted."
            )
        z, fitted = predicted(self.model, self.params, coded.rows["X"], self.offset), self.fitted
        slack = 1e-4 * float(np.ptp(fitted) + np.ptp(first_column(self._rows.y)))
        return np.allclose(z, fitted, rtol=1e-6, atol=slack)

    def _named_loss(self) -> str:
        if self._loss_name is not None:
            return f"the loss {self._loss_name!r}"
        if self.loss == default_loss(self.loss.functional):
            return "its default loss"
        return f"the loss under {self.loss.measure!r}"

    def _uniqueness_notes(self) -> list[str]:
        rest = ["…"] * (len(self.params) > _MOST_WRITTEN)

        def written(vectors: Array) -> str:
            shown = (
                ", ".join([*(f"{value:.5g}" for value in vector[:_MOST_WRITTEN]), *rest])
                for vector in vectors[:3]
            )
            return " and ".join(f"({each})" for each in shown)

        ties, notes = self._ties, []
        if len(ties.unseen):
            notes.append(
                f"The minimiser is not unique: no prediction changes along the flat direction "
                f"{written(ties.unseen.round(12) + 0.0)}."
            )
        if len(ties.minimisers):
            notes.append(
                f"The minimiser is not unique: the loss is the same at {written(ties.minimisers)}."
            )
        if len(ties.higher):
            notes.append(f"The search also met higher minima, at {written(ties.higher)}.")
        return notes
