"""How wrong a model is, in the units of y, and where.

A correct model has one Pareto-optimal parameter, so the spread of the region's predictions
measures misspecification plus noise. The same search on simulated values of V, for which the fit
is right by construction, gives the noise alone. Both leave out the outer tenth of the
predictions, since parameters that meet the truth only among a few extreme rows can be anything.
"""

from typing import TYPE_CHECKING

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal.calibration._cells import even_edges
from tcal.core._arrays import sort_with_order
from tcal.core._dependence import Dependence, covariance_of_sum
from tcal.core._functional import FunctionalLike, bind, domain_of
from tcal.core._input import as_number
from tcal.core._model import ModelLike
from tcal.core._random import as_generator
from tcal.core._table import Table, Tabular
from tcal.core._types import Array, Indices, InputError, Interval, Mask, Seed
from tcal.losses._isotonic import functional_value
from tcal.pareto._region import envelope_of
from tcal.pareto._scanner import Scanner
from tcal.pareto._scores import fewest_rows, identify_across, rescaled
from tcal.pareto._search import POINTS_PER_PARAMETER, Area, Judge, explore
from tcal.pareto._study import Study, check_study
from tcal.pareto._universal import Residuals, fit_tolerance, universal_test_of
from tcal.plotting._pareto import draw_errors

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from matplotlib.axes import Axes

_SIMULATIONS = 3
_MOST_RANGES = 10
_MEASURED_ROWS = 2000


@attrs.frozen(eq=False)
class ErrorProfile:
    """Over each range of one variable, by how much the fit predicts too high.

    `errors` are in the units of y and `scores` in standard errors. `significant` allows for the
    number of ranges in all the profiles, and ignores that the fit has absorbed some noise.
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


@attrs.frozen(eq=False, repr=False)
class Misspecification(Tabular):
    """`spread` is the mean width of the envelope of the Pareto region's predictions.

    `noise_spread` is what it would be if the fit `params` were right, and `pvalue` is that of
    `universal_optimum_test`. Where `touches_box`, the search ended before the region did.
    """

    spread: float
    noise_spread: float
    touches_box: bool
    pvalue: float
    params: Array
    by_prediction: ErrorProfile
    by_covariate: tuple[ErrorProfile, ...]

    @property
    def worst_range(self) -> tuple[float, float] | None:
        """The range of predictions with the largest error, or None if none is beyond noise."""
        low, high = self.by_prediction.spans[self.by_prediction.worst]
        return (float(low), float(high)) if self.by_prediction.significant.any() else None

    @property
    def worst_covariate(self) -> str | None:
        """The column of X along which the errors are clearest, or None if all are within noise."""
        erring = [profile for profile in self.by_covariate if profile.significant.any()]
        return max(erring, key=lambda profile: profile.strength).name if erring else None

    def table(self) -> Table:
        covariates = sorted(self.by_covariate, key=lambda profile: -profile.strength)
        profiles = [self.by_prediction, *covariates]
        columns = {
            "along": [each.name for each in profiles],
            "worst from": [each.spans[each.worst, 0] for each in profiles],
            "worst to": [each.spans[each.worst, 1] for each in profiles],
            "too high by": [each.errors[each.worst] for each in profiles],
            "beyond noise": ["yes" if each.significant.any() else "no" for each in profiles],
        }
        title = (
            f"Pareto-optimal predictions spread over {'at least ' * self.touches_box}"
            f"{self.spread:.3g}; noise alone gives about {self.noise_spread:.3g}"
        )
        return Table(
            columns, title, [f"One parameter best under all losses: p = {self.pvalue:.3g}"]
        )

    def plot(self, ax: "Axes | None" = None, *, along: str | None = None) -> "Axes":
        """Draw the errors along the predictions, or along the named column of X."""
        profiles = {None: self.by_prediction, **{each.name: each for each in self.by_covariate}}
        if along not in profiles:
            raise InputError(f"along must be one of {list(profiles)}, but is {along!r}.")
        shown = profiles[along]
        return draw_errors(ax, shown.spans, shown.errors, shown.significant, shown.name)


def misspecification(
    model: ModelLike,
    X: ArrayLike,
    y: ArrayLike,
    functional: FunctionalLike,
    *,
    confidence: float = 0.95,
    weights: ArrayLike | None = None,
    dependence: Dependence | None = None,
    rng: Seed = None,
    executor: "Executor | None" = None,
) -> Misspecification:
    """How far the Pareto-optimal predictions spread, beside noise, and where the model errs."""
    confidence = as_number("confidence", confidence, 0, 1)
    study = check_study(model, X, y, functional, weights, dependence)
    generator = as_generator(rng, study.rows.y)
    residuals = Residuals.at(study, study.fit(generator).params)

    def spread_with(offsets: Array | None) -> tuple[float, bool]:
        judge = Judge(Scanner(study, offsets, central=True), confidence, executor)
        return _spread(judge, residuals, generator)

    spread, touches = spread_with(None)
    noise = [spread_with(_noise_only(study, residuals, generator))[0] for _ in range(_SIMULATIONS)]
    by_prediction, *by_covariate = _profiles(study, residuals, confidence)
    return Misspecification(
        spread,
        float(np.mean(noise)),
        touches,
        universal_test_of(study, residuals).pvalue,
        residuals.params,
        by_prediction,
        tuple(by_covariate),
    )


def _spread(judge: Judge, residuals: Residuals, rng: "np.random.Generator") -> tuple[float, bool]:
    study = judge.scanner.study
    judge.scanner.prepare(residuals.params)
    area = Area.around(judge.scanner, residuals.params, None)
    found = explore(judge, area, POINTS_PER_PARAMETER * study.size, rng)
    sample = residuals.rows.order[:: len(study.X) // _MEASURED_ROWS + 1]
    kept = np.vstack([residuals.params, found.candidates[found.retained]])
    lower, upper = envelope_of(study.model, kept, study.X[sample])
    weights = None if study.rows.weights is None else study.rows.weights[sample]
    return float(np.average(upper - lower, weights=weights)), found.touches


def _noise_only(study: Study, residuals: Residuals, rng: "np.random.Generator") -> Array:
    """What to add to V so that, at the fit, it is its own noise times random multipliers."""
    sizes, dependence = np.diff(residuals.edges), study.rows.dependence
    means = np.repeat(np.add.reduceat(residuals.values, residuals.edges[:-1]) / sizes, sizes)
    multipliers = dependence.scatter(rng.choice([-1.0, 1.0], dependence.units))
    noise = (residuals.values - means) * multipliers[residuals.rows.order]
    return residuals.unit * residuals.rows.unsorted(noise - residuals.values)


def _profiles(study: Study, residuals: Residuals, confidence: float) -> list[ErrorProfile]:
    from scipy.special import ndtri

    z, columns = residuals.rows.unsorted(residuals.rows.z), study.X.reshape(len(study.X), -1).T
    names = study.columns or [f"x{index}" for index in range(len(columns))]
    count = int(np.clip(len(z) // fewest_rows(study), 1, _MOST_RANGES))
    critical = -ndtri((1 - confidence) / (2 * count * (len(columns) + 1)))
    profiles = []
    for name, variable in [("prediction", z), *zip(names, columns, strict=True)]:
        ordered, order = sort_with_order(np.ascontiguousarray(variable))
        edges = even_edges(ordered, count)
        ranges = np.split(order, edges[1:-1])
        errors = np.array([_error(study, z, rows) for rows in ranges])
        scores = np.array([_score(study, z, rows) for rows in ranges])
        spans = np.column_stack([ordered[edges[:-1]], ordered[edges[1:] - 1]])
        profiles.append(ErrorProfile(name, spans, errors, scores, np.abs(scores) > critical))
    return profiles


def _error(study: Study, z: Array, rows: Indices) -> float:
    """The least shift whose removal makes the mean of V cross zero on these rows."""
    bound, domain = bind(study.functional, study.rows.y[rows]), domain_of(study.functional)
    weights = None if study.rows.weights is None else study.rows.weights[rows]
    shifts = Interval(domain.lower - z[rows].min(), domain.upper - z[rows].max())
    lower, upper = (
        functional_value(bound.shifted(z[rows]), weights, shifts, upper=end)
        for end in (False, True)
    )
    return -min(max(lower, 0.0), upper) + 0.0


def _score(study: Study, z: Array, rows: Indices) -> float:
    """The sum of w·V in standard errors, with ties given the benefit of the doubt."""
    bound = bind(study.functional, study.rows.y[rows])
    values, jumps = identify_across(study, bound, z[rows], fit_tolerance(study, z))
    values, jumps = rescaled(values, jumps)
    weights = np.ones(len(rows)) if study.rows.weights is None else study.rows.weights[rows]
    if jumps is not None:
        values = values - jumps * np.clip(values @ weights / (jumps @ weights), -0.5, 0.5)
    terms = np.zeros(len(z))
    terms[rows] = values * weights
    variance = float(covariance_of_sum(terms, study.rows.dependence))
    return float(terms.sum() / np.sqrt(variance)) if variance > 0 else 0.0
