"""A file's rows, sorted into one feed for each monitor."""

from argparse import Namespace
from typing import Any

import attrs
import numpy as np

from tcal.cli._reading import FileColumns
from tcal.cli._times import Times
from tcal.comparison import Key, combine, split
from tcal.core import Indices
from tcal.monitoring import Labels


@attrs.frozen(eq=False)
class Feed:
    """The `rows` of the file, in time order, whose `column` predicts the functional `spec`."""

    spec: str
    column: str
    rows: Indices


def label_columns(options: Namespace) -> list[str]:
    """What tells the monitors apart. The model comes first."""
    others = dict.fromkeys(filter(None, [*options.by, options.level]))
    return ["model", *(f"{name} (group)" if name == "model" else name for name in others)]


def feeds_of(
    options: Namespace, columns: FileColumns, times: Times | None
) -> tuple[dict[Labels, Feed], int]:
    """The feeds, and the number of rows that lack something and are in none."""
    gaps = options.drop_missing
    groups = [Key.of(name, columns.labels[name], gaps=True) for name in options.by]
    models = options.model and Key.of(options.model, columns.labels[options.model], gaps=gaps)
    levels = options.level and Key.of_levels(columns.numbers[options.level], gaps=gaps)
    lacking = np.any([np.isnan(values) for values in columns.numbers.values()], axis=0)
    if models:
        lacking |= models.missing
    if times is not None:
        lacking |= Key.of(times.name, columns.labels[times.name], gaps=gaps).missing
    rows = np.flatnonzero(~lacking)
    if not len(rows):
        return {}, len(lacking)
    if times is not None:
        rows = rows[np.argsort(times.ranks[rows], kind="stable")]

    keys = [key for key in (models, *groups, levels) if key]
    parts = [rows[part] for part in split(*combine(keys, rows))]
    feeds = {}
    for column in options.predicted:
        for own in parts:
            labels = [_text(key.label(own[0])) for key in keys]
            spec = (
                f"{options.functional}:{levels.label(own[0])!r}" if levels else options.functional
            )
            feeds[tuple(labels if models else [column, *labels])] = Feed(spec, column, own)
    return feeds, int(lacking.sum())


def _text(label: Any) -> str | None:
    """A label keeps its monitor whether a day's file makes it 7, 7.0 or "7"."""
    whole = isinstance(label, float) and label.is_integer()
    return None if label is None else str(int(label) if whole else label)
