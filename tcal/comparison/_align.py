"""Putting the models side by side on the targets that all of them predict.

A long table holds one row a model, target and level. A wide one holds one column a model. Either
way `positions[m, u]` is the row with model m's prediction for unit u, a target at one level.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from tcal._data import Dependence, check_rows, id_columns, paired, precision_of, require_one_order
from tcal.comparison._columns import with_gaps
from tcal.comparison._keys import LEVEL, Key, combine, describe
from tcal.core import Array, Indices, InputError, Mask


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
    left_out: int
    """The units that some model lacks."""
    lacking: Mapping[str, int]
    crossed_rows: Mapping[str, Indices] | None
    zero_weights: int
    precision: float


def align(
    y: Any,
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
    if not predictions:
        raise InputError("predictions is empty. Pass at least one model.")
    if model is not None and (len(predictions) > 1 or not target):
        raise InputError(
            "A long table needs one column of predictions, and a target: the columns that say "
            "what each row predicts, such as a date and a place."
        )
    given = {"y": y} | {title_of(name): values for name, values in predictions.items()}
    given |= {} if weights is None else {"weights": weights}
    others = {"model": model, LEVEL: level} | {
        f"column {n!r}": v for n, v in {**by, **target}.items()
    }
    others |= (ids := id_columns(dependence))
    if dependence is not None and not ids:
        require_one_order(y)
    together = paired(given | others)
    given, others = ({name: together[name] for name in each} for each in (given, others))
    by, target = ({n: others[f"column {n!r}"] for n in each} for each in (by, target))
    model, level = others["model"], others[LEVEL]
    numbers, gaps = _numbers(given, others, drop_missing)
    outcomes, scaled = numbers.pop("y"), numbers.pop("weights", None)
    counted = np.ones(len(outcomes), bool) if scaled is None else scaled > 0

    groups = [Key.of(name, values, gaps=True) for name, values in by.items()]
    levels = None if level is None else Key.of_levels(level)
    clusters = [Key.of("The cluster", others[name]).codes for name in ids]
    models = None if model is None else Key.of("model", model)
    keys = [*groups, *(Key.of(n, values) for n, values in target.items() if n not in by)]
    rows = np.flatnonzero(counted)
    positions = np.broadcast_to(rows, (len(predictions), len(rows)))
    columns = dict(zip(predictions, numbers.values(), strict=True))
    present = [~(gaps["y"] | gaps.get("weights", False) | gaps[name]) for name in numbers]
    if target:
        targets = np.zeros(len(outcomes), np.intp)
        targets[rows] = combine(keys, rows)[0]
        _require_one("observed values", outcomes, targets, rows[~gaps["y"][rows]], keys)
        whole = Key("target", targets, [None] * (int(targets.max()) + 1))
        units = np.zeros(len(outcomes), np.intp)
        units[rows] = combine([whole, levels], rows)[0] if levels else targets[rows]
        named = [*keys, *filter(None, [levels])]
        table, names = _pivot(units, rows, models, named)
        if models is not None:
            usable = rows[present[0][rows]]
            for what, values in (("weights", scaled), *(("clusters", each) for each in clusters)):
                if values is not None:
                    _require_one(what, values, units, usable, named)
            positions, columns = table, dict.fromkeys(names, *columns.values())
            present *= len(names)

    has = np.array([(own >= 0) & mask[own] for own, mask in zip(positions, present, strict=True)])
    shared = np.asarray(has.all(axis=0))
    lacking = dict(zip(columns, (~has).sum(axis=1).tolist(), strict=True))
    if not shared.any():
        who = ", ".join(f"{name!r} lacks {count}" for name, count in lacking.items())
        raise InputError(
            f"No target has an outcome and a prediction from every model: of {len(shared)}, "
            f"{who}. Compare fewer models, or check the target's columns."
        )
    if not shared.all():
        positions = positions[:, shared]
    if models is not None:
        # Row order is time, so the units follow the first model's rows.
        positions = positions[:, np.argsort(positions[0], kind="stable")]
    crossed = _crossings(columns, positions, targets, levels) if target and levels else None
    left_out = int(np.count_nonzero(~shared))
    counts = (
        left_out,
        lacking,
        crossed,
        len(outcomes) - len(rows),
        precision_of(y, *predictions.values()),
    )
    return Aligned(outcomes, columns, scaled, clusters, groups, levels, positions, *counts)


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


def _require_one(
    what: str, values: Array | Indices, codes: Indices, rows: Indices, keys: Sequence[Key]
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
            f"and{shown[1] or ' another'} in row {other}. Correct one, or add the column that "
            "tells them apart to the target."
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
    columns: Mapping[str, Array], positions: Indices, targets: Indices, levels: Key
) -> dict[str, Indices]:
    """For each model, the first row of each target at which it exceeds its next higher level."""
    first = positions[0]
    order = np.argsort(targets[first] * len(levels.labels) + levels.codes[first], kind="stable")
    owners = targets[first[order]]
    crossed = {}
    for (name, z), rows in zip(columns.items(), positions[:, order], strict=True):
        at = np.flatnonzero((np.diff(z[rows]) < 0) & (owners[1:] == owners[:-1]))
        crossed[name] = np.sort(rows[at[np.unique(owners[at], return_index=True)[1]]])
    return crossed


def _named(keys: Sequence[Key], row: int) -> str:
    return f"({describe({key.name: key.label(row) for key in keys})})"
