"""The Pareto region: the parameters that the data cannot show to be dominated."""

from typing import TYPE_CHECKING

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Coding, Dependence, as_floats, entries_by_name
from tcal._engine import LossLike, predictions
from tcal._numerics import as_generator
from tcal._results import Table, Tabular
from tcal.core import (
    Array,
    Bounds,
    InputError,
    Mask,
    Model,
    ModelLike,
    Seed,
    as_count,
    as_number,
)
from tcal.pareto._corners import TiltScanner
from tcal.pareto._dominated import scanner_for
from tcal.pareto._search import Area, Found, Judge, on_open_side, search
from tcal.pareto._study import Study
from tcal.plotting import draw_candidates, draw_envelope

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from matplotlib.axes import Axes

_DRAWN_ROWS = 500


@attrs.frozen(eq=False, repr=False)
class ParetoRegion(Tabular):
    """`retained` marks the `candidates` that `pareto_test` does not reject.

    `box` holds each parameter's lowest and highest value searched. Where `touches_box`, the region
    reaches the edge of the search and may go on, even without end. `estimate` is the fit that
    the search began at, and None for given candidates.
    """

    candidates: Array
    retained: Mask
    names: tuple[str, ...]
    confidence: float
    box: Array
    touches_box: bool
    estimate: Array | None
    _model: Model
    _sample: Array
    _coding: Coding
    assumptions: str
    tradeoff: float | None
    _open_ends: Array
    """The model's bound at each end of a range that only the search has set, and else NaN."""

    @property
    def ranges(self) -> Array:
        """`retained_ranges`, but unbounded at each end that only the search has set."""
        return np.where(np.isnan(self._open_ends), self.retained_ranges, self._open_ends)

    @property
    def retained_ranges(self) -> Array:
        """Each parameter's lowest and highest retained value, which the region's own enclose."""
        kept = self.candidates[self.retained]
        if not len(kept):
            return np.full((len(self.names), 2), np.nan)
        return np.column_stack([kept.min(axis=0), kept.max(axis=0)])

    def envelope(self, X: ArrayLike) -> tuple[Array, Array]:
        """The lowest and highest prediction of the retained candidates, for each row of X."""
        rows = self._coding.matrix(X)
        return envelope_of(self._model, self.candidates[self.retained], rows)

    def table(self) -> Table:
        fitted = {} if self.estimate is None else {"fit": self.estimate}
        ranges = dict(zip(("lowest", "highest"), self.ranges.T, strict=True))
        box = dict(zip(("searched from", "searched to"), self.box.T, strict=True))
        title = (
            f"Pareto region at {100 * self.confidence:g}%: {self.retained.sum()} of "
            f"{len(self.retained)} candidates are not shown to be dominated"
        )
        notes = ["The ranges are those of the retained candidates; the region's may be wider."]
        if self.tradeoff is not None:
            notes.append(f"Only losses with a trade-off of up to {self.tradeoff:g} count.")
        if np.isinf(self.ranges).any():
            notes.append("An end that only the search has set is given as unbounded.")
        if self.touches_box:
            notes.append("The region touches the edge of the search, and may be unbounded.")
        return Table({"parameter": self.names, **fitted, **ranges, **box}, title, notes)

    def plot(self, ax: "Axes | None" = None, *, params: tuple[int, int] = (0, 1)) -> "Axes":
        """Draw the region in the plane of two parameters."""
        shown = np.ones(len(self.retained), dtype=bool)
        if self.estimate is not None and len(self.names) > 2 and self.retained.any():
            # The search's far probes would shrink the region to a dot.
            low, high = self.retained_ranges.T
            shown = (np.abs(2 * self.candidates - low - high) <= 1.5 * (high - low)).all(axis=1)
        points, kept = self.candidates[shown], self.retained[shown]
        return draw_candidates(ax, points, kept, self.names, params, "retained", self.estimate)

    def plot_envelope(self, ax: "Axes | None" = None) -> "Axes":
        """Draw `envelope` on some rows of the data, against X if that is one column."""
        lower, upper = envelope_of(self._model, self.candidates[self.retained], self._sample)
        if self._sample.size == len(self._sample):
            label = (self._coding.columns or ("x",))[0]
            return draw_envelope(ax, self._sample.ravel(), lower, upper, label, joined=True)
        label = "middle of the envelope"
        return draw_envelope(ax, (lower + upper) / 2, lower, upper, label, joined=False)


def pareto_region(
    model: ModelLike,
    X: ArrayLike,
    y: ArrayLike,
    functional: LossLike,
    candidates: ArrayLike | None = None,
    confidence: float = 0.95,
    *,
    tradeoff: float | None = None,
    knots: int = 5,
    box: ArrayLike | None = None,
    points: int | None = None,
    weights: ArrayLike | None = None,
    dependence: Dependence | None = None,
    rng: Seed = None,
    executor: "Executor | None" = None,
) -> ParetoRegion:
    """Estimate the Pareto set. Each optimal parameter is retained with about this confidence.

    Without `candidates`, the region is searched for: it ends as a grid where there are one or two
    parameters, and as a sample otherwise.

    Args:
        model: A model, or a name such as "linear".
        X: The covariates, as for `fit`.
        y: The outcomes.
        functional: A name such as "quantile:0.9", a function V(z, y), or a loss.
        candidates: The parameters to test, one row a candidate.
        confidence: The chance with which each optimal parameter is retained.
        tradeoff: With it, only the losses count that `sensitivity` allows for this trade-off.
        knots: As for `sensitivity`, where there is a `tradeoff`.
        box: One row of (lowest, highest) a parameter, in place of the search's own limits.
        points: About how many candidates the search ends with.
        weights: Case weights.
        dependence: `Serial(...)` or `Clustered(...)`. Without it, rows are independent.
        rng: A seed for the random draws, which are otherwise the same each time.
        executor: A `concurrent.futures` executor that shares out the work.

    Returns:
        The `.candidates`, the mask of those `.retained`, and each parameter's range.

    >>> x = np.linspace(0, 1, 500)
    >>> y = x + np.random.default_rng(0).normal(0, 0.1, 500)
    >>> pareto_region("linear", x, y, "mean", [[0, 1], [0.2, 1]]).retained
    array([ True, False])
    """
    confidence = as_number("confidence", confidence, 0, 1)
    generator = as_generator(rng)
    scanner = scanner_for(model, X, y, functional, weights, dependence, tradeoff, knots, generator)
    study, judge = scanner.study, Judge(scanner, confidence, executor)
    tilts = scanner if isinstance(scanner, TiltScanner) else None
    estimate = None
    if candidates is not None:
        if box is not None or points is not None:
            raise InputError("box and points steer the search, so leave them or candidates out.")
        found = _among(judge, study.check_candidates(candidates))
    else:
        limits = None if box is None else _check_box(study, box)
        count = None if points is None else as_count("points", points, 25)
        plain = study.fit(generator) if tilts is None else tilts.tilting.fit
        estimate = plain.params
        found = search(judge, Area.around(study, estimate, limits), plain, count, generator)
    return ParetoRegion(
        found.candidates,
        found.retained,
        study.names,
        confidence,
        found.box,
        found.touches,
        estimate,
        study.model,
        study.X[:: len(study.X) // _DRAWN_ROWS + 1].copy(),
        study.coding,
        study.rows.dependence.description,
        None if tilts is None else tilts.tradeoff,
        np.where(found.unbounded, np.column_stack(study.bounds), np.nan),
    )


def envelope_of(model: Model, table: Array, X: Array) -> tuple[Array, Array]:
    lower, upper = np.full((2, len(X)), np.nan)
    for params in table:
        z = predictions(model, params, X)
        np.fmin(lower, z, out=lower)
        np.fmax(upper, z, out=upper)
    return lower, upper


def _among(judge: Judge, table: Array) -> Found:
    judge.scanner.prepare(table[0], len(table))
    retained = judge.retains(table, "Testing candidates", given=True)
    box = np.column_stack([table.min(axis=0), table.max(axis=0)])
    touches = on_open_side(table[retained], box, judge.scanner.study.bounds).any()
    return Found(table, retained, box, bool(touches))


def _check_box(study: Study, box: ArrayLike) -> Bounds:
    ends = np.atleast_2d(as_floats("box", entries_by_name("box", box, study.names)))
    if ends.shape == (study.size, 2):
        lower, upper = (
            np.maximum(ends[:, 0], study.bounds[0]),
            np.minimum(ends[:, 1], study.bounds[1]),
        )
        if (lower <= upper).all():
            return lower, upper
    raise InputError(
        f"box must hold a lowest and a highest value for each of the {study.size} parameters, "
        f"one row each and within the model's bounds, but is {ends.tolist()}."
    )
