"""How wrong a model is, in the units of y, and what would improve it.

A correct model has one best parameter for all losses. So the range of its predictions over a family
of losses is misspecification and noise, and the noise alone follows from the refits' first-order
expansion. Where the model errs is found by an audit, with the estimation projected out.
"""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Dependence, check_rows
from tcal._engine import LossLike
from tcal._inference import normal_draws
from tcal._results import Table, Tabular, listed, p_is
from tcal.calibration import Audit, Segment, audit_of, features_in, kept_columns
from tcal.core import Array, Indices, InputError, ModelLike, Seed
from tcal.fitting import Fit, Tilting
from tcal.pareto._profiles import ErrorProfile, profiles_of
from tcal.pareto._sensitivity import Sensitivity, sensitivity
from tcal.plotting import draw_errors

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from matplotlib.axes import Axes

_ALL_BUT_ORDERS = 0.95
_DRAWS = 400
_MEASURED_ROWS = 100


@attrs.frozen(eq=False, repr=False, slots=False)
class Misspecification(Tabular):
    """`spread` is the mean width of the predictions' range over the losses of `sensitivity`.

    If the model were right, it would average `noise_spread` and stay below `noise_limit` with the
    chosen confidence, both to first order. `loss_pvalue` is that of `universal_optimum_test`, and
    `audit` holds the segments where the fit errs.
    """

    spread: float
    noise_spread: float
    noise_limit: float
    loss_pvalue: float
    sensitivity: Sensitivity
    audit: Audit
    _numbers: dict[str, Array]

    @property
    def pvalue(self) -> float:
        """Of the null that the model is right. The two tests share the level."""
        return min(2 * min(self.loss_pvalue, self.audit.pvalue), 1.0)

    @property
    def params(self) -> Array:
        return self.sensitivity.params

    @property
    def focused(self) -> Array:
        """The fits behind `spread`, one a row."""
        return self.sensitivity.fits

    @property
    def segments(self) -> tuple[Segment, ...]:
        return self.audit.segments

    @property
    def suggestions(self) -> tuple[str, ...]:
        """What the segments say the model lacks, the strongest first."""
        return tuple(dict.fromkeys(map(self._remedy, self.segments)))

    @property
    def assumptions(self) -> str:
        return self.audit.assumptions

    @property
    def by_prediction(self) -> ErrorProfile:
        return self._profiles[0]

    @property
    def by_covariate(self) -> tuple[ErrorProfile, ...]:
        """Along each column of X that holds numbers."""
        return tuple(self._profiles[1:])

    @property
    def worst_range(self) -> tuple[float, float] | None:
        """The range of predictions with the largest error, or None if none is beyond noise."""
        low, high = self.by_prediction.spans[self.by_prediction.worst]
        return (float(low), float(high)) if self.by_prediction.significant.any() else None

    @property
    def worst_covariate(self) -> str | None:
        """The column of X along which the errors are clearest, or None if all are within noise."""
        if erring := [profile for profile in self.by_covariate if profile.significant.any()]:
            return max(erring, key=lambda profile: profile.strength).name
        return next((name for each in self.segments for name in self._features(each)), None)

    def table(self) -> Table:
        columns: dict[str, list[Any]] = {
            "where": [each.rule for each in self.segments],
            "rows": [each.rows for each in self.segments],
            "too high by": [each.error for each in self.segments],
            "pvalue": [each.pvalue for each in self.segments],
            "try": [self._remedy(each) for each in self.segments],
        }
        title = (
            f"Predictions spread over {self.spread:.3g} as the loss changes; noise alone gives "
            f"{self.noise_spread:.3g}, and rarely more than {self.noise_limit:.3g}"
        )
        notes = ["No segment stands out from chance."] * (not self.segments)
        notes.append(
            f"The model is right: {p_is(self.pvalue)}. One parameter is best under all losses: "
            f"{p_is(self.loss_pvalue)}."
        )
        return Table(columns, title, [*notes, f"Assumes that {self.assumptions}."])

    def plot(self, ax: "Axes | None" = None, *, along: str | None = None) -> "Axes":
        """Draw the errors along the predictions, or along the named column of X."""
        profiles = {each.name: each for each in self.by_covariate}
        if along is not None and along not in profiles:
            raise InputError(f"along must be one of {list(profiles)}, but is {along!r}.")
        shown = self.by_prediction if along is None else profiles[along]
        return draw_errors(ax, shown.spans, shown.errors, shown.significant, shown.name)

    @cached_property
    def _profiles(self) -> list[ErrorProfile]:
        return profiles_of(self.sensitivity.fit, self._numbers, self.sensitivity.confidence)

    def _features(self, segment: Segment) -> list[str]:
        return [each.feature for each in segment.conditions if each.feature in self.audit.features]

    def _remedy(self, segment: Segment) -> str:
        names = self._features(segment)
        along_predictions = len(names) < len(segment.conditions)
        if along_predictions and self._main_feature is not None:
            names, along_predictions = (
                [n for n in self.audit.features if n in (*names, self._main_feature)],
                False,
            )
        if not names:
            return "another link, or curves" if along_predictions else "an intercept"
        if len(names) > 1:
            return f"an interaction of {listed(names)}"
        if along_predictions:
            return f"effects that vary with {names[0]}"
        curved = names[0] in self._numbers and len(np.unique(self._numbers[names[0]])) > 2
        return f"a {'curve in' if curved else 'term for'} {names[0]}"

    @cached_property
    def _main_feature(self) -> str | None:
        """A column that all but orders the predictions, so that a range of them is one of it."""
        ranks = np.argsort(np.argsort(self.sensitivity.fit.fitted))
        for name, values in self._numbers.items():
            own = np.searchsorted(np.sort(values), values)
            if np.ptp(own) and abs(np.corrcoef(ranks, own)[0, 1]) > _ALL_BUT_ORDERS:
                return name
        return None


def misspecification(
    model: ModelLike,
    X: Any,
    y: ArrayLike,
    functional: LossLike,
    *,
    tradeoff: float = 4,
    knots: int = 5,
    confidence: float = 0.95,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    dependence: Dependence | None = None,
    rng: Seed = None,
    executor: "Executor | None" = None,
) -> Misspecification:
    """How far the predictions depend on the loss, where the model errs, and what it lacks.

    Args:
        model: A model, or a name such as "linear".
        X: The covariates. Every column is searched, also those that the model leaves out.
        y: The outcomes.
        functional: A name such as "quantile:0.9", a function V(z, y), or a loss.
        tradeoff: As for `sensitivity`.
        knots: As for `sensitivity`.
        confidence: The level of the limits.
        weights: Case weights.
        offset: One number a row, which joins the linear predictor.
        dependence: `Serial(...)` or `Clustered(...)`. Without it, rows are independent.
        rng: A seed for the random draws, which are otherwise the same each time.
        executor: Not used: each refit starts from the one before.

    Returns:
        The `.pvalue`, the errors by prediction and by covariate, and `.suggestions` of terms.

    >>> x, group = np.linspace(-1, 1, 600), np.arange(600) % 2
    >>> y = x * group + np.random.default_rng(0).normal(0, 0.3, 600)
    >>> found = misspecification("linear", {"x": x, "group": group}, y, "mean")
    >>> found.pvalue < 0.001, "an interaction of x and group" in found.suggestions
    (True, True)
    """
    options: dict[str, Any] = {"weights": weights, "offset": offset, "dependence": dependence}
    found = sensitivity(
        model, X, y, functional, tradeoff, knots, confidence=confidence, rng=rng, **options
    )
    return misspecification_of(found, X, y)


def misspecification_of(found: Sensitivity, X: Any, y: ArrayLike) -> Misspecification:
    """X and y are those of the fit."""
    fit, tilting = found.fit, found._family.tilting
    features = _features(fit, X, y)
    z, jacobian, density = fit._tangent()
    audit = audit_of(
        fit.loss.functional, fit._rows, z, features, jacobian, density, confidence=found.confidence
    )
    lower = upper = tilting.predictions(tilting.plain)
    for member in found._members:
        own = tilting.predictions(member)
        lower, upper = np.minimum(lower, own), np.maximum(upper, own)
    noise = _noise_spreads(tilting, found.tilts, found._seed)
    columns = {
        name: column.numbers.copy()
        for name, column in kept_columns(features, fit._rows).items()
        if column.kind == "number" and np.isfinite(column.numbers).all()
    }
    return Misspecification(
        fit._rows.mean(upper - lower),
        float(noise.mean()),
        float(np.quantile(noise, found.confidence)),
        found.pvalue,
        found,
        audit,
        columns,
    )


def _features(fit: Fit, X: Any, y: ArrayLike) -> dict[str, Any]:
    """The columns of X as given, under the names that the fit has for them."""
    table = check_rows(y, untouched={"X": X.toarray() if hasattr(X, "tocsc") else X}).others["X"]
    features = features_in(table, y)
    return {"x": features["X"]} if fit._coding.inputs is None and "X" in features else features


def _noise_spreads(tilting: Tilting, tilts: Array, rng: Seed) -> Array:
    """Draws of the spread, were the model right. A refit is then off by −A(t)⁻¹·Σ t_k·g_k."""
    scores, rows = tilting.scores, tilting.fit._rows
    count, size = tilting.breads.shape[:2]
    if not size:
        return np.zeros(1)

    def scores_of(some: Indices) -> Array:
        own = scores.design.take(some).dense() * scores.slopes[some, None]
        return (scores.hats.T[some, :, None] * own[:, None]).reshape(len(some), -1)

    covariance = tilting.dependence.covariance_in_parts(scores_of, count * size)
    sums = normal_draws(covariance, _DRAWS, rng).reshape(count, size, -1)
    z, ranks = tilting.fit.fitted, (np.arange(_MEASURED_ROWS) + 0.5) / _MEASURED_ROWS
    sample = np.argsort(z)[(ranks * len(z)).astype(int)]
    slopes = (scores.design.take(sample).dense().T * tilting.risk.terms.link_slope(z[sample])).T
    lowest, highest = np.inf, -np.inf
    for tilt in tilts:
        inverse = np.linalg.pinv(np.tensordot(tilt, tilting.breads, 1), hermitian=True)
        moves = slopes @ inverse @ np.tensordot(tilt, sums, 1)
        lowest, highest = np.minimum(lowest, moves), np.maximum(highest, moves)
    weights = None if rows.weights is None else rows.weights[sample]
    return np.asarray(np.average(highest - lowest, axis=0, weights=weights))
