"""How much does a coefficient depend on the loss?

A loss focused at η is the mixture of the elementary losses in a window around η. Its minimiser is
Pareto optimal wherever it is unique, and under a correct model it is the same for every η.
"""

from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Dependence, as_floats
from tcal._engine import Loss, SortedRows, bind, registry
from tcal._inference import Estimates, dependence_of, maxima
from tcal._numerics import as_generator, ratio
from tcal._results import Table, Tabular, listed, percent, rounded, run_tasks
from tcal.core import (
    Array,
    FunctionalLike,
    InputError,
    Lebesgue,
    Measure,
    Mixture,
    ModelLike,
    Seed,
    Status,
    as_count,
    as_number,
)
from tcal.fitting import fit_rows
from tcal.losses import Uniform
from tcal.pareto._study import Study, check_study, position_of
from tcal.plotting import draw_loss_path

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from matplotlib.axes import Axes

_RANKS = np.linspace(0.1, 0.9, 9)
_ENDS = np.array([0.0, 1.0])
_RANKS_IN_FOCUS = 0.6
_ERRORS_IN_FOCUS = 2.5
_LEAST_WIDTH = 0.1
_WINDOWS_MIXED = 3
_ROWS_PER_PARAMETER = 5
_TRACE = 1e-6


@attrs.frozen(eq=False, repr=False)
class LossPath(Tabular):
    """Row k of `params` minimises the loss under `Uniform(*windows[k])`, around `thresholds[k]`.

    `lower` and `upper` are a band for each parameter that holds at all thresholds at once, and NaN
    where `notes` says why. `overall` is the fit that counts all thresholds alike.
    Row j of `mixture_params` minimises the mixture of
    the window losses with the shares in row j of `mixture_weights`.
    """

    thresholds: Array
    windows: Array
    params: Array
    standard_errors: Array
    lower: Array
    upper: Array
    status: tuple[Status, ...]
    notes: tuple[str | None, ...]
    overall: Array
    mixture_weights: Array
    mixture_params: Array
    mixture_status: tuple[Status, ...]
    names: tuple[str, ...]
    confidence: float
    assumptions: str

    @property
    def ranges(self) -> Array:
        """Each parameter's lowest and highest value over the fits that found a minimum."""
        found = [each not in ("diverging", "failed") for each in self.status + self.mixture_status]
        fits = np.vstack([self.overall, np.vstack([self.params, self.mixture_params])[found]])
        return np.column_stack([fits.min(axis=0), fits.max(axis=0)])

    def table(self) -> Table:
        """One row a parameter. `to_frame` has one row a threshold, with all digits."""
        apart = (self.lower > self.overall) | (self.upper < self.overall)
        columns = {"parameter": self.names, "overall": tuple(map(rounded, self.overall))}
        for eta, values, marks in zip(self.thresholds, self.params, apart, strict=True):
            name = f"at {rounded(eta, float(np.ptp(self.thresholds)) / 10)}"
            while name in columns:
                name += "′"
            columns[name] = tuple(
                rounded(v) + "*" * int(m) for v, m in zip(values, marks, strict=True)
            )
        notes = [f"*: the simultaneous {percent(self.confidence)} band excludes the overall fit."]
        for note in dict.fromkeys(filter(None, self.notes)):
            places = (f"{eta:.4g}" for eta in self.thresholds[np.array(self.notes) == note])
            notes.append(f"At {listed(places)}: {note}")
        title = "The fit as the loss moves its focus along the thresholds"
        return Table(columns, title, [*notes, f"Assumes {self.assumptions}."])

    def to_frame(self, backend: Literal["pandas", "polars"] = "pandas") -> Any:
        columns: dict[str, Any] = {"threshold": self.thresholds}
        for j, name in enumerate(self.names):
            columns |= {name: self.params[:, j], f"s.e. {name}": self.standard_errors[:, j]}
            columns |= {f"lower {name}": self.lower[:, j], f"upper {name}": self.upper[:, j]}
        return Table(columns | {"status": self.status}).to_frame(backend)

    def plot(self, ax: "Axes | None" = None, *, param: int | str = -1) -> "Axes":
        """Draw one parameter, by position or name, against the threshold in focus."""
        j = position_of(param, self.names)
        band, mixed = (self.lower[:, j], self.upper[:, j]), self.mixture_params[:, j]
        return draw_loss_path(
            ax, self.thresholds, self.params[:, j], band, self.overall[j], mixed, self.names[j]
        )


def loss_path(
    model: ModelLike,
    X: ArrayLike,
    y: ArrayLike,
    functional: FunctionalLike,
    *,
    thresholds: ArrayLike | None = None,
    width: ArrayLike | None = None,
    mixtures: int = 10,
    confidence: float = 0.95,
    weights: ArrayLike | None = None,
    dependence: Dependence | None = None,
    rng: Seed = None,
    executor: "Executor | None" = None,
) -> LossPath:
    """Fit the model under losses focused at one threshold after another, and random mixtures.

    Args:
        model: A model, or a name such as "linear".
        X: The covariates, as for `fit`.
        y: The outcomes.
        functional: A name such as "quantile:0.9", or a function V(z, y).
        thresholds: The centres of the windows. By default, the deciles of the predictions.
        width: The length of each window, in the units of y. By default each is as long as the three
            fifths of the predictions around it, or as 2.5 typical errors if that is more and the
            predictions span as much.
        mixtures: The number of random mixtures of the windows.
        confidence: The level of the bands.
        weights: Case weights.
        dependence: `Serial(...)` or `Clustered(...)`. Without it, rows are independent.
        rng: A seed for the random draws, which are otherwise the same each time.
        executor: A `concurrent.futures` executor that shares out the work.

    Returns:
        The `.params` at each of the `.thresholds` with their bands, and the `.overall` ones.

    >>> x = np.linspace(0, 2, 500)
    >>> y = x**2 + np.random.default_rng(0).normal(0, 0.2, 500)
    >>> low, high = loss_path("linear", x, y, "mean", thresholds=[0.5, 2.5], mixtures=0).params
    >>> bool(low[1] < 2 < high[1])  # the slope is steeper at high outcomes
    True
    """
    confidence = as_number("confidence", confidence, 0, 1)
    mixtures, generator = as_count("mixtures", mixtures, 0, 1000), as_generator(rng)
    study = check_study(model, X, y, functional, weights, dependence)
    overall = study.fit(generator).params
    centres, windows = _windows(study, overall, thresholds, width)
    shares = _random_shares(mixtures, len(windows), generator)

    focused = [Uniform(a, b) for a, b in windows]
    measures: list[tuple[Measure, bool]] = [(each, True) for each in focused]
    for row in shares:
        terms = [(float(s / (u.b - u.a)), u) for s, u in zip(row, focused, strict=True) if s > 0]
        measures.append((Mixture(tuple(terms)), False))
    seeds = generator.integers(2**32, size=len(measures)).tolist()
    tasks = [(*measure, seed) for measure, seed in zip(measures, seeds, strict=True)]
    fits = list(run_tasks(partial(_fit, study, overall), tasks, executor, "Fitting the path"))
    path, mixed = fits[: len(windows)], fits[len(windows) :]

    estimates = [each.estimates for each in path if each.estimates is not None]
    pointwise = _pointwise_confidence(study, path, confidence, generator)
    lower, upper = np.array([each.limits(pointwise) for each in estimates]).swapaxes(0, 1)
    return LossPath(
        centres,
        windows,
        np.array([each.params for each in path]),
        np.array([each.errors for each in estimates]),
        lower,
        upper,
        tuple(each.status for each in path),
        tuple(each.note for each in path),
        overall,
        shares,
        np.array([each.params for each in mixed]).reshape(mixtures, study.size),
        tuple(each.status for each in mixed),
        study.names,
        confidence,
        study.rows.dependence.description,
    )


@attrs.frozen(eq=False)
class _Estimate:
    """What a worker returns: a whole fit would carry the data back."""

    params: Array
    status: Status
    estimates: Estimates | None = None
    influence: Array | None = None
    note: str | None = None


def _fit(study: Study, start: Array, task: tuple[Measure, bool, int]) -> _Estimate:
    """By descent from the overall fit. Only if that finds no minimum does a search follow."""
    measure, with_errors, seed = task
    solve = partial(
        fit_rows, study.model, study.rows, Loss(study.functional, measure), start=start, rng=seed
    )
    local = [each for each in registry().automatic_optimizers() if getattr(each, "local", False)]
    fit = solve(optimizer=local[0]) if local else None
    if fit is None or fit.status not in ("optimal", "local"):
        fit = solve()
    if not with_errors:
        return _Estimate(fit.params, fit.status)
    assert isinstance(measure, Uniform)
    errors = np.maximum(fit.standard_errors, _errors_if_correct(study, start, measure, seed))
    estimates = attrs.evolve(fit._errors[0], errors=errors)
    influence = np.nan_to_num(ratio(fit.influence, fit.standard_errors))
    return _Estimate(fit.params, fit.status, estimates, influence, fit.why_no_errors)


def _pointwise_confidence(
    study: Study, path: list[_Estimate], confidence: float, rng: "np.random.Generator"
) -> Array:
    """For each parameter, the confidence at one threshold that gives `confidence` at all."""
    from scipy.special import ndtr

    found, influences = (
        np.full(study.size, confidence),
        [e.influence for e in path if e.influence is not None],
    )
    for j in range(study.size if len(path) > 1 else 0):
        terms = np.array([each[:, j] for each in influences], dtype=float).T
        covariance = dependence_of(study.rows, terms).covariance(terms)
        loadings = np.diag(ratio(np.ones(len(path)), np.sqrt(covariance.diagonal())))
        critical = np.quantile(maxima(loadings, covariance, rng), confidence)
        found[j] = max(2 * ndtr(critical) - 1, confidence)
    return found


def _errors_if_correct(study: Study, overall: Array, window: Uniform, seed: int) -> Array:
    """A focused fit's standard errors were the overall fit right, or zeros if they are unknown.

    A fit that is too flat by chance draws more rows into its window, so its own errors are
    smallest just when it is furthest off. These come from the rows that belong there.
    """
    z = study.predict(overall)
    inside = (window.a <= z) & (z <= window.b)
    if inside.sum() < _ROWS_PER_PARAMETER * study.size:
        return np.zeros(study.size)
    rows = attrs.evolve(study.rows, weights=study.rows.weighted(np.where(inside, 1.0, _TRACE)))
    fit = fit_rows(study.model, rows, Loss(study.functional, Lebesgue()), start=overall, rng=seed)
    return np.nan_to_num(fit.standard_errors, posinf=0)


def _windows(
    study: Study, overall: Array, thresholds: ArrayLike | None, width: ArrayLike | None
) -> tuple[Array, Array]:
    """The thresholds in focus, and the two ends of the window around each."""
    # A badly wrong model's predictions may span little of the truth, so their recalibration joins.
    rows = SortedRows.of(study.rows, study.predict(overall))
    values = np.concatenate([rows.z, rows.isotonic(study.functional)])
    mass = np.tile(np.ones(len(rows.z)) if rows.weights is None else rows.weights, 2)
    order = np.argsort(values)
    order = order[np.isfinite(values[order])]
    values, ranks = values[order], np.cumsum(mass[order]) / mass[order].sum()

    def quantiles(shares: Array) -> Array:
        return np.asarray(values[np.searchsorted(ranks, np.clip(shares, 0.02, 0.98) - 1e-12)])

    if thresholds is None:
        centres = np.unique(quantiles(_RANKS))
    else:
        centres = np.array(as_floats("thresholds", thresholds), ndmin=1)
        if centres.ndim != 1 or not len(centres):
            raise InputError(
                f"thresholds must be a list of numbers, but has shape {centres.shape}."
            )
    if width is None:
        places = np.interp(centres, values, ranks)
        widths = quantiles(places + _RANKS_IN_FOCUS / 2) - quantiles(places - _RANKS_IN_FOCUS / 2)
        # Where the predictions vary less than the outcomes, a narrow window sees mostly noise.
        # But windows that all hold every prediction would make any path flat.
        least = min(_ERRORS_IN_FOCUS * _typical_error(study, rows), np.ptp(quantiles(_ENDS)))
        widths = np.maximum(widths, max(least, _LEAST_WIDTH * study.spread))
    else:
        widths = as_floats("width", width)
        if widths.shape not in ((), centres.shape) or not (widths > 0).all():
            raise InputError(
                f"width must be one positive number, or one for each of the {len(centres)} "
                f"thresholds, but is {widths.tolist()}."
            )
    return centres, np.column_stack([centres - widths / 2, centres + widths / 2])


def _typical_error(study: Study, rows: SortedRows) -> float:
    sample = slice(None, None, len(rows.z) // 2000 + 1)
    roots = bind(study.functional, rows.y[sample]).roots
    errors = np.abs(roots - rows.z[sample])
    return float(np.mean(errors[np.isfinite(errors)])) if np.isfinite(errors).any() else 0.0


def _random_shares(mixtures: int, windows: int, rng: "np.random.Generator") -> Array:
    """A few windows each: a mixture of them all would hardly differ from the overall fit."""
    shares, mixed = np.zeros((mixtures, windows)), min(_WINDOWS_MIXED, windows)
    for row in shares:
        row[rng.choice(windows, mixed, replace=False)] = rng.dirichlet(np.ones(mixed))
    return shares
