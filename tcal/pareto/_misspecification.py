"""How wrong a model is, in the units of y, and where.

A correct model has one Pareto-optimal parameter. So the predictions of fits that focus on low,
middle and high thresholds differ by misspecification and by noise. The noise alone follows from
the fits' first-order expansion around one common parameter.
"""

from typing import TYPE_CHECKING

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Dependence
from tcal._engine import bind, functional_value
from tcal._inference import dependence_of, even_edges
from tcal._numerics import as_generator, sort_with_order
from tcal._results import Table, Tabular, p_is
from tcal.core import (
    Array,
    FunctionalLike,
    Indices,
    InputError,
    Mask,
    ModelLike,
    Seed,
    as_number,
)
from tcal.pareto._focus import foci, focused_fits
from tcal.pareto._region import envelope_of
from tcal.pareto._residuals import Residuals, fit_tolerance
from tcal.pareto._scores import fewest_rows, identify_across, rescaled
from tcal.pareto._study import Study, check_study
from tcal.pareto._universal import universal_test_of
from tcal.plotting import draw_errors

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from matplotlib.axes import Axes

_IN_FOCUS = 1 / 3
_DRAWS = 400
_MOST_RANGES = 10
_MEASURED_ROWS = 250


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
    """`spread` is the mean distance from the lowest to the highest prediction of `focused`.

    These are fits under losses that each stress a third of the predictions. If the fit `params`
    were right, the spread would average `noise_spread` and stay below `noise_limit` with the
    chosen confidence, both to first order. `pvalue` is that of `universal_optimum_test`.
    """

    spread: float
    noise_spread: float
    noise_limit: float
    focused: Array
    pvalue: float
    params: Array
    by_prediction: ErrorProfile
    by_covariate: tuple[ErrorProfile, ...]
    assumptions: str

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
            f"Pareto-optimal predictions spread over {self.spread:.3g}; noise alone gives "
            f"{self.noise_spread:.3g}, and rarely more than {self.noise_limit:.3g}"
        )
        return Table(columns, title, [f"One parameter best under all losses: {p_is(self.pvalue)}"])

    def plot(self, ax: "Axes | None" = None, *, along: str | None = None) -> "Axes":
        """Draw the errors along the predictions, or along the named column of X."""
        profiles = {each.name: each for each in self.by_covariate}
        if along is not None and along not in profiles:
            raise InputError(f"along must be one of {list(profiles)}, but is {along!r}.")
        shown = self.by_prediction if along is None else profiles[along]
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
    generator = as_generator(rng)
    residuals = Residuals.at(study, study.fit(generator).params)
    focused = focused_fits(study, residuals.params, _IN_FOCUS, generator, executor)
    lower, upper = envelope_of(study.model, focused, study.X)
    noise = _noise_spreads(residuals, generator)
    by_prediction, *by_covariate = _profiles(study, residuals, confidence)
    return Misspecification(
        study.rows.mean(upper - lower),
        float(noise.mean()),
        float(np.quantile(noise, confidence)),
        focused,
        universal_test_of(residuals).pvalue,
        residuals.params,
        by_prediction,
        tuple(by_covariate),
        study.rows.dependence.description,
    )


def _noise_spreads(residuals: Residuals, rng: "np.random.Generator") -> Array:
    """Draws of the spread, were the fit right."""
    slopes = residuals.slopes
    if not slopes.shape[1]:
        return np.zeros(1)

    weights, noise = residuals.weights, _noise(residuals)
    # A cell across the end of a focus would blur it, and the blurred fit is less noisy.
    stresses = np.array([focus.stress(residuals.rows.z) for focus in foci(_IN_FOCUS)])
    steps = np.flatnonzero(np.diff(stresses).any(axis=0)) + 1
    residuals = attrs.evolve(residuals, edges=np.concatenate([[0], steps, [len(noise)]]))
    values, vectors = np.linalg.eigh(residuals.covariance(noise))
    root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
    sums = (root @ rng.standard_normal((len(root), _DRAWS))).reshape(len(steps) + 1, -1, _DRAWS)
    sample = slice(None, None, len(slopes) // _MEASURED_ROWS + 1)
    moves = []
    for stress in stresses[:, residuals.edges[:-1]]:
        inverse = np.linalg.pinv(np.tensordot(stress, residuals.curvatures, 1), hermitian=True)
        moves.append(slopes[sample] @ inverse @ np.tensordot(stress, sums, 1))
    return np.asarray(np.average(np.ptp(moves, axis=0), axis=0, weights=weights[sample]))


def _noise(residuals: Residuals) -> Array:
    """V less its cells' means, as far as they exceed chance: they hold some of the noise too."""
    weights, values, starts = residuals.weights, residuals.values, residuals.edges[:-1]
    means = np.add.reduceat(weights * values, starts) / np.add.reduceat(weights, starts)
    signal = np.repeat(means, np.diff(residuals.edges))
    seen = np.square(np.add.reduceat(residuals.scores(values), starts)).sum()
    by_chance = np.trace(residuals.covariance(values - signal))
    return values - (1 - by_chance / seen) * signal if seen > by_chance else values


def _profiles(study: Study, residuals: Residuals, confidence: float) -> list[ErrorProfile]:
    from scipy.special import ndtri

    z, columns = residuals.rows.unsorted(residuals.rows.z), study.X.reshape(len(study.X), -1).T
    names = study.columns or [f"x{j}" if study.X.ndim > 1 else "x" for j in range(len(columns))]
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
    bound = bind(study.functional, study.rows.y[rows])
    weights = None if study.rows.weights is None else study.rows.weights[rows]
    lower, upper = (
        functional_value(bound.shifted(z[rows]), weights, upper=end) for end in (False, True)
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
    variance = float(dependence_of(study.rows, terms).covariance(terms))
    return float(terms.sum() / np.sqrt(variance)) if variance > 0 else 0.0
