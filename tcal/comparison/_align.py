"""Putting the models side by side on the targets that those of a group all predict.

A long table holds one row a model, target and level. A wide one holds one column a model. Either
way `positions[m, u]` is the row with model m's prediction for unit u, a target at one level.
Among the `shared` units it is −1 where the model skips the unit's whole group.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import attrs
import numpy as np

from tcal._data import (
    Dependence,
    as_given,
    as_records,
    check_rows,
    first_column,
    has_columns,
    id_columns,
    paired,
    precision_of,
    require_one_order,
)
from tcal.comparison._columns import with_gaps
from tcal.comparison._coverage import Coverage, Omissions
from tcal.comparison._keys import LEVEL, Key, combine, describe
from tcal.core import Array, Indices, InputError, Mask

_ONE_OUTCOME = (
    "Scores compare only models that share every column of the outcome. So a shortfall's compare "
    "only those with the same quantile forecast: test each of the others with calibration_test."
)
_ONE_TARGET = "Correct one, or add the column that tells them apart to the target."


@attrs.frozen(eq=False)
class Aligned:
    """The columns have one entry for each of the user's rows, used or not."""

    y: Array
    predictions: Mapping[str, Array]
    weights: Array | None
    clusters: Sequence[Indices]
    by: Sequence[Key]
    level: Key | None
    positions: Indices
    first: Indices
    """For each unit, a row of the first model that predicts it."""
    targets: Indices | None
    precision: float
    _coverage: Coverage
    _long: bool

    def shared(self) -> tuple["Aligned", Omissions]:
        """The units that all the models of their group predict, and the count of the rest."""
        keys, coverage = [*self.by, *filter(None, [self.level])], self._coverage
        units, omissions = coverage.shared(
            [*self.predictions], lambda: combine(keys, self.first)[0]
        )
        return self._on(units), omissions

    def offered(self) -> "Aligned":
        """The units that some model predicts."""
        return self._on(self._coverage.offered())

    def crossed_rows(self) -> dict[str, Indices] | None:
        """For each model, the first row of each target at which it exceeds its next level."""
        if self.targets is None or self.level is None:
            return None
        return _crossings(self.predictions, self.positions, self.first, self.targets, self.level)

    def _on(self, units: Mask) -> "Aligned":
        positions, has = self.positions, self._coverage.has
        first = positions[0]
        if not (units.all() and has.all()):
            positions = np.where(has, positions, -1)[:, units]
            first = positions[(positions >= 0).argmax(axis=0), np.arange(positions.shape[1])]
        if self._long:
            # Row order is time, so the units follow the first model's rows.
            order = np.argsort(first, kind="stable")
            positions, first = positions[:, order], first[order]
        return attrs.evolve(self, positions=positions, first=first)


def align(
    y: Mapping[str, Any],
    predictions: Mapping[str, Any],
    *,
    by: Mapping[str, Any],
    model: Any,
    target: Mapping[str, Any],
    level: Any,
    weights: Any,
    dependence: Dependence | None,
    drop_missing: bool,
) -> Aligned:
    """All units, whoever predicts them. `y` holds the outcomes' columns."""
    if not predictions:
        raise InputError("predictions is empty. Pass at least one model.")
    if model is not None and (len(predictions) > 1 or not target):
        raise InputError(
            "A long table needs one column of predictions, and a target: the columns that say "
            "what each row predicts, such as a date and a place."
        )
    given = dict(y) | {title_of(name): values for name, values in predictions.items()}
    given |= {} if weights is None else {"weights": weights}
    own = [name for name, values in target.items() if values is not by.get(name)]
    others = {"model": model, LEVEL: level} | {f"column {n!r}": v for n, v in by.items()}
    others |= {f"target {name!r}": target[name] for name in own}
    others |= (ids := id_columns(dependence))
    if dependence is not None and not ids:
        require_one_order(y["y"], [*by.values(), level])
    together = paired(given | others)
    given, others = ({name: together[name] for name in each} for each in (given, others))
    by = {name: others[f"column {name!r}"] for name in by}
    numbers, gaps = _numbers(given, others, drop_missing)
    outcomes, scaled = as_records([*map(numbers.pop, y)]), numbers.pop("weights", None)
    rows = np.arange(len(outcomes)) if scaled is None else np.flatnonzero(scaled)
    no_outcome = reduce(np.logical_or, map(gaps.__getitem__, y))
    unobserved = no_outcome | gaps["weights"] if "weights" in gaps else no_outcome

    groups = [Key.of(name, values, gaps=True) for name, values in by.items()]
    levels = None if level is None else Key.of_levels(others[LEVEL], gaps=drop_missing)
    clusters = [Key.of("The cluster", others[name], gaps=drop_missing) for name in ids]
    models = None if model is None else Key.of("model", others["model"], gaps=drop_missing)
    aims = [Key.of(name, others[f"target {name!r}"], gaps=drop_missing) for name in own]
    named = ~_any_missing([*aims, levels, *clusters], len(outcomes))
    labelled = named & ~_any_missing([models], len(outcomes))
    usable = rows if labelled.all() else rows[labelled[rows]]
    if not len(usable):
        raise InputError("Every row lacks its model, level, target or cluster. Label them.")

    # In a wide table each row is a unit. `anchors` holds one row of each unit.
    anchors, columns = rows, dict(zip(predictions, numbers.values(), strict=True))
    places = rows if usable is rows else np.where(labelled[rows], rows, -1)
    positions = np.broadcast_to(places, (len(columns), len(rows)))
    absent, targets = [gaps[name] for name in numbers], None
    if target:
        keys = [*groups, *aims]
        targets, units = _targets_and_units(keys, levels, rows, len(outcomes))
        observed = usable[~no_outcome[usable]]
        _require_one("observed values", first_column(outcomes), targets, observed, keys)
        keys += [levels] if levels else []
        for k, values in enumerate(as_given(outcomes).T[1:] if has_columns(outcomes) else ()):
            _require_one(
                f"values in y's column {k + 1}", values, units, observed, keys, _ONE_OUTCOME
            )
        table, names = _pivot(units, usable, models, keys)
        if models is not None:
            complete = usable[~(unobserved | absent[0])[usable]]
            for what, values in (("weights", scaled), *(("clusters", k.codes) for k in clusters)):
                if values is not None:
                    _require_one(what, values, units, complete, keys)
            positions, columns, absent = (
                table,
                dict.fromkeys(names, *columns.values()),
                absent * len(names),
            )
            anchors = np.zeros(table.shape[1], np.intp)
            anchors[units[rows]] = rows
            anchors[units[usable]] = usable

    has = positions >= 0
    for row, places, gap in zip(has, positions, absent, strict=True):
        if gap.any():
            row &= ~gap[places]
    blind = np.zeros(len(anchors), bool)
    if unobserved.any():
        blind = unobserved[anchors]
        if models is not None:
            blind = np.where(has.any(axis=0), (has & unobserved[positions]).any(axis=0), blind)
    known = np.ones(len(anchors), bool) if named.all() else named[anchors]
    return Aligned(
        outcomes,
        columns,
        scaled,
        [key.codes for key in clusters],
        groups,
        levels,
        positions,
        anchors,
        targets,
        precision_of(*y.values(), *predictions.values()),
        Coverage(has, blind, known, len(rows) - len(usable), len(outcomes) - len(rows)),
        models is not None,
    )


def title_of(model: str) -> str:
    """What messages call a model's predictions."""
    return f"The prediction {model!r}"


def _numbers(
    given: Mapping[str, Any], others: Mapping[str, Any], drop_missing: bool
) -> tuple[dict[str, Array], dict[str, Mask]]:
    """The numeric columns, checked and with all their rows, and the gaps that were allowed."""
    untouched = {name: values for name, values in others.items() if values is not None}
    vectors, gaps = dict(given), {}
    if drop_missing:
        for name, values in given.items():
            vectors[name], gaps[name] = with_gaps(name, values)
    y = vectors.pop("y")
    rows = check_rows(y, vectors, untouched=untouched)
    numbers = {"y": rows.y, **rows.columns}
    if "weights" in numbers:
        check_rows(rows.y, weights=numbers["weights"])
    return numbers, gaps or dict.fromkeys(numbers, np.zeros(len(rows), bool))


def _any_missing(keys: Sequence[Key | None], length: int) -> Mask:
    missing = np.zeros(length, bool)
    for key in filter(None, keys):
        missing |= key.missing
    return missing


def _targets_and_units(
    keys: Sequence[Key], levels: Key | None, rows: Indices, length: int
) -> tuple[Indices, Indices]:
    """The number of each row's target, and that of its target and level."""
    targets, units = np.zeros((2, length), np.intp)
    targets[rows], count = combine(keys, rows)
    whole = Key("target", targets, [None] * count)
    units[rows] = combine([whole, levels], rows)[0] if levels else targets[rows]
    return targets, units


def _require_one(
    what: str,
    values: Array | Indices,
    codes: Indices,
    rows: Indices,
    keys: Sequence[Key],
    remedy: str = _ONE_TARGET,
) -> None:
    """Rows that share a code must share their value, to within rounding."""
    first = np.zeros(codes.max() + 1, np.intp)
    first[codes[rows[::-1]]] = rows[::-1]
    partners = first[codes[rows]]
    own = values[rows]
    if (differ := np.abs(own - values[partners]) > 1e-15 * np.abs(own)).any():
        one, other = partners[differ][0], rows[differ][0]
        shown = [f" {values[row]:.15g}" * (values.dtype.kind == "f") for row in (one, other)]
        raise InputError(
            f"The target {_named(keys, other)} has two {what}:{shown[0] or ' one'} in row {one} "
            f"and{shown[1] or ' another'} in row {other}. {remedy}"
        )


def _pivot(
    units: Indices, rows: Indices, models: Key | None, keys: Sequence[Key]
) -> tuple[Indices, list[str]]:
    """Each model's row for each unit, −1 where it has none; and the models' names."""
    owners, count = combine(filter(None, [models]), rows)
    table = np.full((count, units.max() + 1), -1)
    table[owners, units[rows]] = rows
    if (lost := table[owners, units[rows]] != rows).any():
        row = rows[lost][0]
        raise InputError(
            f"There are two predictions for {_named([*filter(None, [models]), *keys], row)}: in "
            f"row {row} and in row {table[owners[lost][0], units[row]]}. Drop one, or add the "
            "column that tells them apart to the target."
        )
    names = [str(models.label(row)) for row in table.max(axis=1)] if models else []
    if len(set(names)) < len(names):
        raise InputError("model holds different labels that read the same. Make them all text.")
    return table, names


def _crossings(
    columns: Mapping[str, Array], positions: Indices, first: Indices, targets: Indices, levels: Key
) -> dict[str, Indices]:
    order = np.argsort(targets[first] * len(levels.labels) + levels.codes[first], kind="stable")
    crossed = {}
    for (name, z), places in zip(columns.items(), positions[:, order], strict=True):
        rows = places[places >= 0]
        owners = targets[rows]
        at = np.flatnonzero((np.diff(z[rows]) < 0) & (owners[1:] == owners[:-1]))
        crossed[name] = np.sort(rows[at[np.unique(owners[at], return_index=True)[1]]])
    return crossed


def _named(keys: Sequence[Key], row: int) -> str:
    return f"({describe({key.name: key.label(row) for key in keys})})"
