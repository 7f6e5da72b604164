"""The result of `compare`."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from tcal._results import Table, Tabular, about_the_proviso, counted
from tcal.calibration import Direction, Observed
from tcal.comparison._across_levels import (
    NO_ORDER,
    about_the_tests,
    lacks_order,
    levels_by_group,
    mean_rows,
)
from tcal.comparison._confidence_set import may_be_best
from tcal.comparison._contest import Contest, Part
from tcal.comparison._coverage import Omissions
from tcal.comparison._keys import LEVEL, PARTS, describe, show
from tcal.comparison._notes import (
    SERIAL_LEVEL,
    about_serial_correlation,
    about_the_columns,
    about_the_data,
    about_the_left_out,
    shared_assumptions,
)
from tcal.comparison._pairwise import Offers, relative_table
from tcal.comparison._pools import small_groups_together
from tcal.core import Array, HasPieces, Indices, InputError, Seed, as_number, has, name_of
from tcal.losses import MurphyCurve, murphy_of
from tcal.plotting import draw_curves, draw_plane

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@attrs.frozen(eq=False, repr=False)
class Comparison(Tabular):
    """One row a group and model. Each array has one entry a row, in the table's order.

    A model that predicts nothing in a group has no row there. `crossed_rows` holds, for each model,
    one row of the input for each target at which its levels cross; it is None unless both levels
    and targets were given.
    """

    loss_name: str | None
    omissions: Omissions
    crossed_rows: Mapping[str, Indices] | None
    tested: bool
    has_levels: bool
    _parts: tuple[Part, ...]
    _offers: tuple[Offers, ...] | None = None
    """All predictions, where the parts leave some out."""

    def __len__(self) -> int:
        return sum(len(standings) for _, standings in self._parts)

    @property
    def models(self) -> tuple[str, ...]:
        present = set(self.model)
        return tuple(name for name in self.lacking if name in present)

    @property
    def left_out(self) -> int:
        """The targets (at each level) that lack an outcome, a label or a prediction."""
        return self.omissions.left_out

    @property
    def lacking(self) -> Mapping[str, int]:
        """For each model, the targets (at each level) that it does not predict."""
        return self.omissions.lacking

    @property
    def zero_weights(self) -> int:
        """The rows of weight zero, which are as if absent."""
        return self.omissions.zero_weights

    @property
    def skipped(self) -> dict[str, tuple[dict[str, Any], ...]]:
        """For each model that skips whole groups, their labels."""
        groups = [group for group, _ in self._parts]
        absent = {
            name: tuple(dict(group.labels) for group in groups if name not in group.rows.columns)
            for name in self.lacking
        }
        return {name: labels for name, labels in absent.items() if labels}

    @property
    def groups(self) -> tuple[dict[str, Any], ...]:
        """Each group's labels, the level among them."""
        return tuple(dict(group.labels) for group, _ in self._parts)

    @property
    def model(self) -> tuple[str, ...]:
        return tuple(each.model for _, standings in self._parts for each in standings)

    @property
    def score(self) -> Array:
        return self._column("score")

    @property
    def excess(self) -> Array:
        """The score less the group's best, with all its digits even where the scores are huge."""
        return self._column("excess")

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
    def predicted(self) -> Array:
        """The mean prediction."""
        return self._seen.predicted

    @property
    def observed(self) -> Array:
        """`predicted` after the shift that brings the mean of V to zero, as in `calibration_by`."""
        return self._seen.observed

    @property
    def ratio(self) -> Array | None:
        """Actual over expected, for the mean of outcomes that are not negative."""
        return self._seen.ratios[0] if self._seen.relative else None

    @cached_property
    def _seen(self) -> Observed:
        if self.of_forecasts:
            raise InputError("An ensemble or a distribution has no one value that it predicts.")
        parts = (group.seen(each.model, self.tested) for group, own in self._parts for each in own)
        return Observed.joined([*parts])

    @property
    def pvalue(self) -> Array:
        """Of `calibration_test`, or under the CRPS of `distributional.quantile_calibration`."""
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
    def of_forecasts(self) -> bool:
        """Whether the models are ensembles or distributions, which the CRPS compares."""
        return bool(self._parts[0][0].forecasts)

    @property
    def exact(self) -> bool:
        """Whether dominance is proved, and not only seen at finitely many thresholds."""
        return all(has(group.loss.functional, HasPieces) for group, _ in self._parts)

    @property
    def model_pvalues(self) -> dict[str, float]:
        """For each model's calibration in all groups and levels at once, by Bonferroni's rule.

        Groups of under 30 independent rows are also tested together, as one group more.
        """
        columns = zip(self.models, self._grid("pvalue").T, strict=True)
        tested = (np.append(p[~np.isnan(p)], self._together.get(name, [])) for name, p in columns)
        combined = [min(float(p.min()) * len(p), 1.0) if len(p) else np.nan for p in tested]
        return dict(zip(self.models, combined, strict=True))

    @cached_property
    def _together(self) -> Mapping[str, list[float]]:
        groups = [group for group, _ in self._parts]
        return small_groups_together(groups) if self.tested and not self.of_forecasts else {}

    @property
    def untested(self) -> int:
        """The number of groups without p-values."""
        return int(np.isnan(self._grid("pvalue")).all(axis=1).sum())

    @property
    def crossings(self) -> dict[str, int] | None:
        """For each model, the number of targets at which its levels cross."""
        if self.crossed_rows is None:
            return None
        return {name: len(rows) for name, rows in self.crossed_rows.items()}

    @property
    def serial_correlation(self) -> dict[str, float]:
        """V's lag-one correlation, for the models in which it is clear though none was declared."""
        pvalues = self._grid("autocorrelation_pvalue")
        values = self._grid("autocorrelation")
        clear = pvalues * len(pvalues) < SERIAL_LEVEL
        return {
            name: float(values[np.nanargmin(pvalues[:, k]), k])
            for k, name in enumerate(self.models)
            if clear[:, k].any()
        }

    @property
    def assumptions(self) -> str:
        stated = [group.rows.dependence.description for group, _ in self._parts if group.testable]
        assumed = {each.assumed: None for _, standings in self._parts for each in standings}
        return shared_assumptions(stated, [*filter(None, assumed)])

    @property
    def blind_to(self) -> tuple[tuple[Direction, ...], ...]:
        """Of `calibration_test`: the directions in which the rows could not have shown an error."""
        return tuple(each.blind_to for _, standings in self._parts for each in standings)

    def where(self, labels: Mapping[str, Any] | None = None, /, **more: Any) -> "Comparison":
        """The groups with these labels, as in `.where(level=0.9)`. Counts remain the totals."""
        wanted, known = {**(labels or {}), **more}, self._parts[0][0].labels

        def chosen(own: Mapping[str, Any]) -> bool:
            return all(name in known and _same(own[name], wanted[name]) for name in wanted)

        parts = tuple(part for part in self._parts if chosen(part[0].labels))
        if not parts:
            first = f"The first has {describe(known)}." if known else "There are no groups."
            raise InputError(f"No group has {describe(wanted)}. {first}")
        offers = self._offers and tuple(each for each in self._offers if chosen(each.labels))
        return attrs.evolve(self, parts=parts, offers=offers)

    def confidence_set(self, confidence: float = 0.9, *, rng: Seed = None) -> tuple[str, ...]:
        """The names of the models that may be the best, the lowest score first.

        With probability about `confidence`, the set holds every model whose expected score is the
        lowest. With levels, the score is the mean over them. With several groups, choose one by
        `.where(...)` first. `rng` seeds the draws behind the critical value.

        >>> import tcal
        >>> y = np.arange(50) % 7
        >>> models = {"far": y + 3, "high": y + y % 2, "low": y - np.arange(50) % 2}
        >>> tcal.compare(y, models, "mean").confidence_set()
        ('high', 'low')
        """
        confidence = as_number("confidence", confidence, 0, 1)
        if not self.has_levels:
            contest = Contest.within(*self._only_part("A confidence set belongs"))
            return may_be_best(contest, confidence, rng)
        groups = levels_by_group(self._parts)
        if not groups:
            raise InputError("The models share no level. Choose one, as in .where(level=0.5).")
        if len(groups) > 1:
            first = {n: label for n, label in self.groups[0].items() if n != LEVEL}
            raise _several("A confidence set belongs", len(groups), first)
        if lacks_order(parts := next(iter(groups.values()))):
            raise InputError(f"No confidence set: {NO_ORDER}.")
        return may_be_best(Contest.across(parts), confidence, rng)

    def relative_scores(self, baseline: str | None = None) -> Table:
        """The pairwise relative scores, from all that each pair shares: `tcal.relative_scores`."""
        offers = self._offers or (Offers.in_full(group) for group, _ in self._parts)
        return relative_table(offers, [*self.lacking], baseline)

    def across_levels(self, confidence: float = 0.95) -> Table:
        """Means over the levels that a group's models share, one row a group and model.

        For quantiles, twice the score is the weighted interval score. If the comparison was tested,
        the table has limits at this `confidence` and p-values, for which a target counts once with
        all its levels. Where models skip targets, it has their `relative_scores` too.
        """
        if not self.has_levels:
            raise InputError("This comparison has no levels. Pass level= to compare.")
        confidence = as_number("confidence", confidence, 0, 1)
        groups = levels_by_group(self._parts)
        keys = (*(name for name in self.groups[0] if name != LEVEL), "model")
        rows = [
            dict(zip(keys, labels, strict=False)) | row
            for labels, parts in groups.items()
            for row in mean_rows(parts, confidence if self.tested else None)
        ]
        notes = about_the_tests(self._parts, confidence) if self.tested else []
        if any(self.omissions.lacking_where_compared.values()):
            relative = self.relative_scores().columns
            places = zip(*(relative[name] for name in keys), strict=True)
            scores = dict(zip(places, relative["relative_score"], strict=True))
            for row in rows:
                row["relative_score"] = scores[tuple(row[name] for name in keys)]
            notes.append("relative_score: from all the targets that each pair of models shares.")
        notes += about_the_left_out(self)
        if dropped := len(self._parts) - sum(map(len, groups.values())):
            notes.append(
                f"Left out of these means: {counted(dropped, 'level')} that some model skips."
            )
        names = dict.fromkeys([*keys, *PARTS, *max(rows, key=len, default=())])
        columns = {name: [row.get(name) for row in rows] for name in names}
        return Table(columns, "Means over the levels", notes, keys=keys)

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
            if len(self.models) > 1 and not self.of_forecasts:
                columns["dominated_by"] = [", ".join(names) for names in self.dominated_by]
        columns |= {} if self.of_forecasts else self._seen.columns()
        name = self.loss_name or name_of(first.loss.functional)
        if self.has_levels and not self.loss_name:
            name = "each level"
        title = f"Comparison for {name}; lower scores are better"
        return Table(columns, title, self._notes(), keys=(*first.labels, "model"))

    def murphy_curves(self) -> dict[str, MurphyCurve]:
        """Each model's curve. With several groups, choose one by `.where(...)` first."""
        group = self._only_part("Murphy curves belong")[0]
        if group.forecasts:
            raise InputError(
                "Murphy curves belong to point forecasts. Take one from each forecast with "
                "distributional.point_forecast, and compare those."
            )
        rows, functional = group.rows, group.loss.functional
        return {name: murphy_of(functional, rows, z) for name, z in rows.columns.items()}

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The plane of miscalibration and discrimination. The best models lie top left."""
        parts = (self._grid(part) for part in PARTS[1:])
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

    def _grid(self, name: str) -> Array:
        """A column with one row a group and one column a model, and NaN where that one skips it."""
        places = {model: k for k, model in enumerate(self.models)}
        grid = np.full((len(self._parts), len(places)), np.nan)
        for row, (_, standings) in zip(grid, self._parts, strict=True):
            row[[places[each.model] for each in standings]] = [
                getattr(each, name) for each in standings
            ]
        return grid

    def _only_part(self, subject: str) -> Part:
        if len(self._parts) > 1:
            raise _several(subject, len(self._parts), self.groups[0])
        return self._parts[0]

    def _notes(self) -> list[str]:
        notes = about_the_columns(self) + about_the_data(self)
        if self.tested:
            notes.append(f"Assumes that {self.assumptions}.")
        else:
            notes += about_the_proviso(self._parts[0][0].loss.functional)
        return notes + about_serial_correlation(self.serial_correlation)


def _several(subject: str, count: int, first: Mapping[str, Any]) -> InputError:
    return InputError(
        f"{subject} to one group, and there are {count}. Choose one first, as in .where({first!r})."
    )


def _same(label: object, wanted: object) -> bool:
    if isinstance(label, float) and isinstance(wanted, float | np.floating):
        return abs(label - float(wanted)) <= 1e-7 * abs(label)
    return label == wanted or show(label) == str(wanted)
