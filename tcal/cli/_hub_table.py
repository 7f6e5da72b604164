"""All of a hub's quantile forecasts as one long table, with the count of what was left out."""

from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from tcal._data import Coded
from tcal._results import counted, listed
from tcal.cli._hub_files import Forecasts, Task, plain_label, read_forecasts, submissions_in
from tcal.cli._hub_outcomes import DATE, Observations, read_observations
from tcal.cli._reading import Reading
from tcal.core import Array, Indices, InputError, Mask, suggest

ROUND, TARGET = "round", "target"


@attrs.frozen(eq=False)
class Hub:
    """A target is a task in one round. `models`, `targets`, `levels` and `values` go by row."""

    names: list[str]
    models: Indices
    targets: Indices
    levels: Array
    values: Array
    labels: list[dict[str, Any]]
    """Each target's round and task."""
    outcomes: Array
    """Each target's outcome, or NaN."""
    reused: bool
    """Whether several rounds forecast the same outcome."""
    notes: list[str]

    @classmethod
    def read(cls, options: Namespace) -> "Hub":
        folder, reading = Path(options.file), Reading.of(options)
        files, notes = _read_files(folder, options, reading)
        columns = {name for file in files for name, _ in file.tasks[0]}
        places: dict[tuple[str, Task], int] = {}
        own = [[places.setdefault((f.round, task), len(places)) for task in f.tasks] for f in files]
        labels = [{ROUND: round_, **dict(task)} for round_, task in places]
        seen = read_observations(folder, options.target_data, options.observed, columns, reading)
        keys = [seen.key(task) for _, task in places]
        outcomes = np.array([seen.values.get(key, np.nan) for key in keys])
        wanted = _wanted(labels, options.where)
        used = np.flatnonzero(wanted & ~np.isnan(outcomes)).tolist()
        _require_outcomes(seen, [labels[k] for k in used], [keys[k] for k in used])
        pairs = {(keys[k], labels[k][ROUND]) for k in used}
        names = sorted({file.source.model for file in files})
        owners = [names.index(file.source.model) for file in files]
        targets = np.concatenate([np.take(k, f.codes) for k, f in zip(own, files, strict=True)])
        hub = cls(
            names,
            np.repeat(owners, [len(file.codes) for file in files]),
            targets,
            np.concatenate([file.levels for file in files]),
            np.concatenate([file.values for file in files]),
            labels,
            outcomes,
            DATE in seen.names and len(pairs) > len({key for key, _ in pairs}),
            [f"Read {counted(len(files), 'file')}, with outcomes from {seen.path.name}.", *notes],
        )
        return hub.take(wanted[targets])

    def take(self, rows: Mask) -> "Hub":
        if rows.all():
            return self
        names = ("models", "targets", "levels", "values")
        return attrs.evolve(self, **{name: getattr(self, name)[rows] for name in names})

    def of_targets(self, name: str) -> Coded:
        """A task column or the round, with one entry a target."""
        _require_column(name, self.labels)
        places: dict[Any, int] = {}
        codes = [places.setdefault(each.get(name), len(places)) for each in self.labels]
        return Coded(np.array(codes), [*places])

    def column(self, name: str) -> Coded:
        """The same with one entry a row."""
        coded = self.of_targets(name)
        return Coded(coded.codes[self.targets], coded.distinct)


def _read_files(
    folder: Path, options: Namespace, reading: Reading
) -> tuple[list[Forecasts], list[str]]:
    """The files that hold quantiles, and notes on the rest."""
    sources, others = submissions_in(folder)
    known = list(dict.fromkeys(each.model for each in sources))
    if unknown := [name for name in options.models or () if name not in known]:
        raise InputError(f"The hub has no model {unknown[0]!r}.{suggest(unknown[0], known)}")
    read, faults = [], []
    for source in (each for each in sources if each.model in (options.models or known)):
        try:
            read.append(read_forecasts(source, reading))
        except InputError as error:
            if not options.skip_malformed:
                raise _malformed(str(error)) from None
            faults.append(str(error))
    files, odd = _consistent([file for file in read if file.tasks])
    if odd and not options.skip_malformed:
        raise _malformed(odd[0])
    notes = [f"Left out as malformed: {fault}" for fault in (*faults, *odd)]
    if not files:
        raise InputError(" ".join([f"{folder} holds no quantile forecasts.", *notes[:1]]))
    if types := sum((Counter(file.other_types) for file in read), Counter[str]()):
        each = listed(f"{count:,} {kind}" for kind, count in sorted(types.items()))
        notes.append(f"Left out: {counted(types.total(), 'row')} of other output types ({each}).")
    if idle := sorted({f.source.model for f in read} - {f.source.model for f in files}):
        notes.append(f"Left out, as they give no quantiles: {listed(idle)}.")
    if others:
        names = listed(str(path.relative_to(folder)) for path in others)
        notes.append(f"Not read, as no model's CSV or Parquet: {names}.")
    return files, notes


def _malformed(fault: str) -> InputError:
    return InputError(f"{fault}\nMend that file, or leave such files out with --skip-malformed.")


def _consistent(files: Sequence[Forecasts]) -> tuple[list[Forecasts], list[str]]:
    """A model has one file a round, with the task columns that most files of that round have."""
    columns = [tuple(name for name, _ in file.tasks[0]) for file in files]
    overall, by_round = Counter(columns), defaultdict[str, Counter[tuple[str, ...]]](Counter)
    for file, own in zip(files, columns, strict=True):
        by_round[file.round][own] += 1
    kept: dict[tuple[str, str], Forecasts] = {}
    faults = []
    for file, own in zip(files, columns, strict=True):
        counts, path = by_round[file.round], file.source.path
        usual = max(counts, key=lambda each: (counts[each], overall[each]))
        if own != usual:
            faults.append(f"{path}: It has the task columns {own}, and its round has {usual}.")
        elif (first := kept.setdefault((file.source.model, file.round), file)) is not file:
            faults.append(f"{path}: {first.source.path.name} is of the same model and round.")
    return [*kept.values()], faults


def _wanted(labels: Sequence[dict[str, Any]], conditions: Sequence[str]) -> Mask:
    """The targets that have, in each column that is named, one of the labels given for it."""
    allowed = defaultdict(set)
    for condition in conditions:
        name, equals, label = condition.partition("=")
        if not equals:
            raise InputError(f"--where must look like location=US, but is {condition!r}.")
        _require_column(name, labels)
        allowed[name].add(plain_label(label))
    wanted = np.array([all(t.get(n) in own for n, own in allowed.items()) for t in labels])
    if not wanted.any():
        raise InputError(f"No forecast has {listed(conditions)}.")
    return wanted


def _require_column(name: str, labels: Sequence[dict[str, Any]]) -> None:
    if not any(name in each for each in labels):
        raise InputError(f"The forecasts have no column {name!r}.{suggest(name, [*labels[0]])}")


def _require_outcomes(
    seen: Observations, labels: Sequence[dict[str, Any]], keys: Sequence[tuple[object, ...]]
) -> None:
    """Within a round, two targets that meet at one outcome were told apart by a column it lacks."""
    if not labels:
        raise InputError(f"No forecast has an outcome in {seen.path}, by {listed(seen.names)}.")
    first: dict[object, dict[str, Any]] = {}
    for key, own in zip(keys, labels, strict=True):
        other = first.setdefault((key, own[ROUND]), own)
        if differ := [name for name in own if own[name] != other.get(name)]:
            raise InputError(
                f"{seen.path} has no column {differ[0]!r}, so forecasts that differ in it would "
                f"get the same outcome. Choose some, as in --where '{differ[0]}={own[differ[0]]}'."
            )
