"""The result of `compare`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from tcal._results import Table, Tabular
from tcal.comparison._keys import LEVEL, describe, show
from tcal.comparison._notes import (
    SERIAL_LEVEL,
    about_serial_correlation,
    about_the_columns,
    about_the_data,
    shared_assumptions,
)
from tcal.comparison._standings import Group, Standing
from tcal.core import Array, HasPieces, Indices, InputError, has, name_of
from tcal.losses import MurphyCurve, murphy_of
from tcal.plotting import draw_curves, draw_plane

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PARTS = ("score", "miscalibration", "discrimination", "uncertainty")
RESERVED = {LEVEL, "model", "rows", *PARTS, "pvalue", "pvalue_vs_best", "dominated_by"}
"""The table's own columns. A grouping column with one of these names gets a suffix."""


@attrs.frozen(eq=False, repr=False)
class Comparison(Tabular):
    """One row a group and model. Each array has one entry a row, in the table's order.

    `left_out` counts the targets (at each level) that some model lacks, and `lacking` says how many
    each does. `crossed_rows` holds, for each model, one row of the input for each target at which
    its levels cross; it is None unless both levels and targets were given. `zero_weights` counts
    the rows of weight zero, which are as if absent.
    """

    loss_name: str | None
    left_out: int
    lacking: Mapping[str, int]
    crossed_rows: Mapping[str, Indices] | None
    zero_weights: int
    tested: bool
    has_levels: bool
    _parts: tuple[tuple[Group, tuple[Standing, ...]], ...]

    def __len__(self) -> int:
        return len(self._parts) * len(self.models)

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(self.lacking)

    @property
    def groups(self) -> tuple[dict[str, Any], ...]:
        """Each group's labels, the level among them."""
        return tuple(dict(group.labels) for group, _ in self._parts)

    @property
    def model(self) -> tuple[str, ...]:
        return self.models * len(self._parts)

    @property
    def score(self) -> Array:
        return self._column("score")

    @property
    def miscalibration(self) -> Array:
        return self._column("miscalibration")

    @property
    def discrimination(self) -> Array:
        return self._column("discrimination")

    @property
    def uncertainty(self) -> Array:
        return self._column("uncertainty")

    @property
    def pvalue(self) -> Array:
        """Of `calibration_test`."""
        return self._column("pvalue")

    @property
    def pvalue_vs_best(self) -> Array:
        """Of `score_test` against the group's lowest score, times the number of pairs of models."""
        return self._column("pvalue_vs_best")

    @property
    def dominated_by(self) -> tuple[tuple[str, ...], ...]:
        """The models that no consistent loss ranks below this one on the sample."""
        return tuple(each.dominated_by for _, standings in self._parts for each in standings)

    @property
    def exact(self) -> bool:
        """Whether dominance is proved, and not only seen at finitely many thresholds."""
        return all(has(group.loss.functional, HasPieces) for group, _ in self._parts)

    @property
    def model_pvalues(self) -> dict[str, float]:
        """For each model's calibration in all groups and levels at once, by Bonferroni's rule."""
        columns = self.pvalue.reshape(len(self._parts), -1).T
        tested = (each[~np.isnan(each)] for each in columns)
        combined = [min(float(p.min()) * len(p), 1.0) if len(p) else np.nan for p in tested]
        return dict(zip(self.models, combined, strict=True))

    @property
    def crossings(self) -> dict[str, int] | None:
        """For each model, the number of targets at which its levels cross."""
        if self.crossed_rows is None:
            return None
        return {name: len(rows) for name, rows in self.crossed_rows.items()}

    @property
    def serial_correlation(self) -> dict[str, float]:
        """V's lag-one correlation, for the models in which it is clear though none was declared."""
        pvalues = self._column("autocorrelation_pvalue").reshape(len(self._parts), -1)
        values = self._column("autocorrelation").reshape(pvalues.shape)
        clear = pvalues * len(pvalues) < SERIAL_LEVEL
        return {
            name: float(values[np.nanargmin(pvalues[:, k]), k])
            for k, name in enumerate(self.models)
            if clear[:, k].any()
        }

    @property
    def assumptions(self) -> str:
        stated = [group.rows.dependence.description for group, _ in self._parts if group.testable]
        return shared_assumptions(stated)

    def where(self, labels: Mapping[str, Any] | None = None, /, **more: Any) -> "Comparison":
        """The groups with these labels, as in `.where(level=0.9)`. Counts remain the totals."""
        wanted, known = {**(labels or {}), **more}, self._parts[0][0].labels
        parts = tuple(
            part
            for part in self._parts
            if all(name in known and _same(part[0].labels[name], wanted[name]) for name in wanted)
        )
        if not parts:
            first = f"The first has {describe(known)}." if known else "There are no groups."
            raise InputError(f"No group has {describe(wanted)}. {first}")
        return attrs.evolve(self, parts=parts)

    def across_levels(self) -> Table:
        """Means over the levels. For quantiles, twice the score is the weighted interval score."""
        if not self.has_levels:
            raise InputError("This comparison has no levels. Pass level= to compare.")
        names = [name for name in self._parts[0][0].labels if name != LEVEL]
        members: dict[tuple[Any, ...], list[int]] = {}
        for k, (group, _) in enumerate(self._parts):
            members.setdefault(tuple(group.labels[name] for name in names), []).append(k)
        columns: dict[str, Any] = {
            name: [labels[k] for labels in members for _ in self.models]
            for k, name in enumerate(names)
        }
        columns["model"] = list(self.models) * len(members)
        for part in PARTS:
            values = self._column(part).reshape(len(self._parts), -1)
            columns[part] = np.concatenate([values[own].mean(axis=0) for own in members.values()])
        return Table(columns, "Means over the levels")

    def table(self) -> Table:
        first = self._parts[0][0]
        groups = [group for group, standings in self._parts for _ in standings]
        columns: dict[str, Any] = {n: [group.labels[n] for group in groups] for n in first.labels}
        columns |= {"model": list(self.model), "rows": [len(group.rows) for group in groups]}
        columns |= {part: self._column(part) for part in PARTS}
        if self.tested:
            columns["pvalue"] = self.pvalue
            if len(self.models) > 1:
                gaps = self.pvalue_vs_best.tolist()
                columns["pvalue_vs_best"] = [None if np.isnan(p) else p for p in gaps]
                columns["dominated_by"] = [", ".join(names) for names in self.dominated_by]
        name = self.loss_name or name_of(first.loss.functional)
        if self.has_levels and not self.loss_name:
            name = "each level"
        return Table(columns, f"Comparison for {name}; lower scores are better", self._notes())

    def murphy_curves(self) -> dict[str, MurphyCurve]:
        """Each model's curve. With several groups, choose one by `.where(...)` first."""
        if len(self._parts) > 1:
            raise InputError(
                f"Murphy curves belong to one group, and there are {len(self._parts)}. Choose one "
                f"first, as in .where({dict(self._parts[0][0].labels)!r})."
            )
        rows, functional = self._parts[0][0].rows, self._parts[0][0].loss.functional
        return {name: murphy_of(functional, rows, z) for name, z in rows.columns.items()}

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The plane of miscalibration and discrimination. The best models lie top left."""
        parts = (self._column(part).reshape(len(self._parts), -1) for part in PARTS[1:])
        return draw_plane(ax, self.models, *parts)

    def plot_murphy(self, ax: "Axes | None" = None) -> "Axes":
        """Draw `murphy_curves()` over one range of thresholds."""
        curves = self.murphy_curves()
        own = [curve.thresholds for curve in curves.values()]
        span = np.linspace(min(each[0] for each in own), max(each[-1] for each in own), 200)
        grids = (np.union1d(each, span) for each in own)
        pairs = zip(curves.items(), grids, strict=True)
        return draw_curves(ax, {name: (grid, curve(grid)) for (name, curve), grid in pairs})

    def _column(self, name: str) -> Array:
        return np.array([getattr(each, name) for _, standings in self._parts for each in standings])

    def _notes(self) -> list[str]:
        notes = about_the_columns(self) + about_the_data(self)
        if self.tested:
            notes.append(f"Assumes that {self.assumptions}.")
        return notes + about_serial_correlation(self.serial_correlation)


def _same(label: object, wanted: object) -> bool:
    if isinstance(label, float) and isinstance(wanted, float | np.floating):
        return abs(label - float(wanted)) <= 1e-7 * abs(label)
    return label == wanted or show(label) == str(wanted)
