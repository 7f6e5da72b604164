"""Forecasts of several quantiles, judged level by level and as a whole.

The weighted interval score is twice the mean over the levels of the pinball loss.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import (
    Dependence,
    Rows,
    as_floats,
    check_rows,
    column_names,
    entries_by_name,
    library_of,
    precision_of,
    round_levels,
)
from tcal._engine import as_loss
from tcal._numerics import as_generator
from tcal._results import Table, Tabular, p_is
from tcal.calibration import CalibrationTest, Decomposition, calibration_test_of, decompose_of
from tcal.core import Array, Indices, InputError, Seed
from tcal.distributional._forecasts import Quantiles, levels_in_names
from tcal.plotting import draw_coverage, draw_parts

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PARTS = ("score", "miscalibration", "discrimination", "uncertainty")


@attrs.frozen
class IntervalScore:
    """The weighted interval score: score = miscalibration − discrimination + uncertainty."""

    score: float
    miscalibration: float
    discrimination: float
    uncertainty: float


@attrs.frozen(eq=False, repr=False)
class QuantileSet(Tabular):
    """Arrays have one entry a level, in rising order. The score's parts are in pinball loss.

    A calibrated level lies between `lower_coverage`, the share of y < q, and `upper_coverage`, the
    share of y ≤ q. `crossed_rows` are the rows in which some quantile exceeds a later one, and
    `crossings` counts those in which each level's quantile exceeds the next level's.
    """

    levels: Array
    score: Array
    miscalibration: Array
    discrimination: Array
    uncertainty: Array
    lower_coverage: Array
    upper_coverage: Array
    crossings: Indices
    crossed_rows: Indices
    decompositions: tuple[Decomposition, ...]
    _rows: Rows
    _seed: int

    @property
    def assumptions(self) -> str:
        return self._rows.dependence.description

    @property
    def total(self) -> IntervalScore:
        """The weighted interval score and its parts: twice their means over the levels."""
        return IntervalScore(*(2 * float(getattr(self, part).mean()) for part in _PARTS))

    @property
    def weighted_interval_score(self) -> float:
        return self.total.score

    @cached_property
    def tests(self) -> tuple[CalibrationTest, ...]:
        """Each level's `calibration_test`."""
        columns = zip(self.decompositions, self._rows["quantiles"].T, strict=True)
        return tuple(
            calibration_test_of(parts.loss.functional, self._rows, z, rng=self._seed)
            for parts, z in columns
        )

    @property
    def pvalues(self) -> Array:
        return np.array([test.pvalue for test in self.tests])

    @property
    def pvalue(self) -> float:
        """For the calibration of all levels at once, by Simes' rule."""
        ranks = np.arange(1, len(self.levels) + 1)
        return float(np.min(np.sort(self.pvalues) * len(ranks) / ranks))

    def decomposition(self, level: float) -> Decomposition:
        """One level's decomposition, which also splits the miscalibration."""
        return self.decompositions[self._place(level)]

    def interval_coverage(self, nominal: float) -> tuple[float, float]:
        """The shares of outcomes inside the central interval, without its ends and with them."""
        rows = self._rows
        low, high = (rows["quantiles"][:, self._place((1 + s * nominal) / 2)] for s in (-1, 1))
        inside = (low < rows.y) & (rows.y < high), (low <= rows.y) & (rows.y <= high)
        return rows.mean(inside[0].astype(float)), rows.mean(inside[1].astype(float))

    def table(self) -> Table:
        names = (*_PARTS, "lower_coverage", "upper_coverage", "crossings")
        columns = {"level": self.levels} | {name: getattr(self, name) for name in names}
        total = self.total
        notes = [
            f"Weighted interval score {total.score:.5g} = miscalibration "
            f"{total.miscalibration:.5g} − discrimination {total.discrimination:.5g} "
            f"+ uncertainty {total.uncertainty:.5g}",
            f"All levels calibrated: {p_is(self.pvalue)}, assuming that {self.assumptions}.",
        ]
        if len(self.crossed_rows):
            notes.append(
                f"Quantiles cross in {len(self.crossed_rows):,} of {len(self._rows):,} rows, first "
                f"in row {self.crossed_rows[0]}. They are scored as given."
            )
        return Table(columns | {"pvalue": self.pvalues}, notes=notes, keys=["level"])

    def plot(self, ax: "Axes | None" = None, *, label: str | None = None) -> "Axes":
        """Coverage against level."""
        return draw_coverage(ax, self.levels, self.lower_coverage, self.upper_coverage, label)

    def plot_decomposition(self, ax: "Axes | None" = None) -> "Axes":
        """The score and its parts against level."""
        return draw_parts(ax, self.levels, {part: getattr(self, part) for part in _PARTS})

    def _place(self, level: float) -> int:
        place = int(np.argmin(np.abs(self.levels - level)))
        if not abs(self.levels[place] - level) <= 1e-7 * level:
            raise InputError(f"There is no level {level:g}, only {self.levels.tolist()}.")
        return place


def quantile_set(
    y: ArrayLike,
    quantiles: ArrayLike | Quantiles | Mapping[float, ArrayLike],
    levels: ArrayLike | None = None,
    *,
    weights: ArrayLike | None = None,
    dependence: Dependence | None = None,
    rng: Seed = None,
) -> QuantileSet:
    """Score, decompose and test every level. Crossing quantiles are reported, never sorted.

    Args:
        y: The outcomes.
        quantiles: A matrix with one column for each of `levels`, a mapping from levels to columns,
            a data frame whose columns are named after them, or `Quantiles`.
        levels: The levels of a matrix's columns.
        weights: Case weights.
        dependence: `Serial(...)` or `Clustered(...)`. Without it, rows are independent.
        rng: A seed for the random draws, which are otherwise the same each time.

    Returns:
        Each level's score, parts, coverage and test, and the `.weighted_interval_score`.

    >>> result = quantile_set([5], [[6, 4]], [0.25, 0.75])
    >>> result.score, result.crossed_rows
    (array([0.75, 0.75]), array([0]))
    """
    values, given = _unpack(y, quantiles, levels)
    rows = check_rows(y, matrices={"quantiles": values}, weights=weights, dependence=dependence)
    rows.require_one_outcome("quantiles forecast one number")
    matrix = rows["quantiles"].reshape(len(rows), -1)
    meant = _checked_levels(given, matrix.shape[1])
    order = np.argsort(meant)
    columns = np.ascontiguousarray(matrix.T[order])
    rows = attrs.evolve(
        rows, y=rows.y.copy(), columns={"quantiles": columns.T}, precision=precision_of(y, values)
    )

    losses = [as_loss(f"quantile:{level!r}") for level in meant[order].tolist()]
    parts = tuple(decompose_of(loss, rows, z) for loss, z in zip(losses, columns, strict=True))
    crossing = columns[:-1] > columns[1:]
    crossed = np.flatnonzero(crossing.any(axis=0))
    score, miscalibration, discrimination, uncertainty = (
        np.array([getattr(each, part) for each in parts]) for part in _PARTS
    )
    return QuantileSet(
        meant[order],
        score,
        miscalibration,
        discrimination,
        uncertainty,
        np.array([rows.mean((rows.y < z) * 1.0) for z in columns]),
        np.array([rows.mean((rows.y <= z) * 1.0) for z in columns]),
        np.append(crossing.sum(axis=1), 0),
        crossed if rows.kept is None else rows.kept[crossed],
        parts,
        rows,
        int(as_generator(rng).integers(2**63)),
    )


def _unpack(y: ArrayLike, quantiles: Any, levels: ArrayLike | None) -> tuple[ArrayLike, ArrayLike]:
    by_level = isinstance(quantiles, Mapping) and library_of(quantiles) is None
    if (by_level or isinstance(quantiles, Quantiles)) and levels is not None:
        raise InputError("quantiles already names its levels. Leave `levels` out.")
    if isinstance(quantiles, Quantiles):
        return quantiles.values, _by_column(quantiles.levels, column_names(quantiles.values, y))
    if by_level and quantiles:
        return quantiles, list(quantiles)
    named, levels = levels_in_names(quantiles, y), _by_column(levels, column_names(quantiles, y))
    if levels is None:
        if named is None:
            raise InputError("levels is missing. Pass the level of each column of quantiles.")
        return quantiles, named
    if named is not None and not np.allclose(named, _checked_levels(levels, len(named))):
        raise InputError(
            f"The columns of quantiles are named after the levels {named.tolist()}, which differ "
            "from `levels`. Leave `levels` out, or pass .to_numpy() to pair them by position."
        )
    return quantiles, levels


def _by_column(levels: Any, names: tuple[str, ...] | None) -> Any:
    """Levels that are labelled with the columns' names go to those columns."""
    labels = levels.keys() if hasattr(levels, "keys") else ()
    if not names or not any(isinstance(label, str) or str(label) in names for label in labels):
        return levels
    return entries_by_name("levels", levels, names)


def _checked_levels(given: ArrayLike, count: int) -> Array:
    levels = np.atleast_1d(as_floats("levels", given))
    if levels.shape != (count,) or not count:
        raise InputError(
            f"quantiles has {count} columns but levels has shape {levels.shape}. Pass one row an "
            "outcome and one column a level."
        )
    levels = round_levels(levels)
    if (outside := (levels <= 0) | (levels >= 1)).any():
        raise InputError(
            f"levels must lie strictly between 0 and 1, but has {levels[outside][0]:g}."
        )
    distinct, counts = np.unique(levels, return_counts=True)
    if (counts > 1).any():
        raise InputError(
            f"levels holds {distinct[counts > 1][0]:g} twice. Drop one of the columns."
        )
    return levels
