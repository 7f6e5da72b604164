"""The models' losses on shared, nearly independent units: what every ranking is tested on."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from tcal._data import Clustered, Rows, check_rows, first_column
from tcal._inference import Estimates, means_of
from tcal.comparison._standings import Group, Standing
from tcal.core import Array, Indices

Part = tuple[Group, tuple[Standing, ...]]


@attrs.frozen(eq=False)
class Contest:
    """`gaps` has one row a unit and one column a model: its loss less the best model's.

    A model with an infinite score has no gaps, and its column is zero. `rows` holds the units'
    weights and dependence, and is None where nothing can be tested.
    """

    models: tuple[str, ...]
    excess: Array
    rows: Rows | None
    gaps: Array
    losses: Callable[[int], Array]
    """A model's loss on each unit."""
    difference: Callable[[int, int], Estimates]
    """The mean loss of one model less that of another."""

    @classmethod
    def within(cls, group: Group, standings: Sequence[Standing]) -> "Contest":
        models, excess = _models([(group, tuple(standings))])
        return cls(
            models,
            excess,
            group.rows if group.testable else None,
            _gaps(group, models, excess),
            lambda k: group.losses(models[k]),
            lambda one, other: group.difference(models[one], models[other]),
        )

    @classmethod
    def across(cls, parts: Sequence[Part]) -> "Contest":
        """A unit is a target with all its levels, and a score is the mean of the levels' scores.

        So a unit weighs the sum of its rows' shares in their levels. Its loss is the score plus
        their mean deviation from their own levels' scores, as not every level need have it.
        """
        groups = [group for group, _ in parts]
        models, excess = _models(parts)
        units, rows = _units(groups)
        ends = np.cumsum([len(group.rows) for group in groups])
        shares = [g.rows.weighted(np.ones(len(g.rows))) / g.rows.total_weight for g in groups]
        totals = np.bincount(units, np.concatenate(shares)).astype(float)

        def merged(of_group: Callable[[Group], Array]) -> Array:
            sums, score = np.zeros(len(totals)), 0.0
            for group, own, share in zip(groups, np.split(units, ends[:-1]), shares, strict=True):
                mean = float(share @ (values := of_group(group)))
                sums += np.bincount(own, share * (values - mean), len(totals))
                score += mean / len(groups)
            return np.asarray(sums / totals + score)

        best = models[int(excess.argmin())]
        gaps = np.zeros((len(totals), len(models)), order="F")
        for k in np.flatnonzero(np.isfinite(excess)).tolist():
            gaps[:, k] = merged(lambda group: group.gaps(models[k], best))  # noqa: B023
        checked = rows(totals)

        def difference(one: int, other: int) -> Estimates:
            assert checked is not None
            return means_of(checked, gaps[:, one] - gaps[:, other])

        def losses(k: int) -> Array:
            return merged(lambda group: group.losses(models[k]))

        return cls(models, excess, checked, gaps, losses, difference)


def _models(parts: Sequence[Part]) -> tuple[tuple[str, ...], Array]:
    """Their names, and their mean scores less the best. An infinite score stays infinite."""
    own = [[s.excess if s.score < np.inf else np.inf for s in each] for _, each in parts]
    excess = np.mean(own, axis=0)
    least = excess.min()
    return tuple(each.model for each in parts[0][1]), excess - (least if least < np.inf else 0)


def _gaps(group: Group, models: Sequence[str], excess: Array) -> Array:
    gaps, best = np.zeros((len(group.rows), len(models)), order="F"), models[int(excess.argmin())]
    for k in np.flatnonzero(np.isfinite(excess)).tolist():
        gaps[:, k] = group.gaps(models[k], best)
    return gaps


def _units(groups: Sequence[Group]) -> tuple[Indices, Callable[[Array], Rows | None]]:
    """Each row's unit, numbered in the order of the user's rows, and the units' `Rows` by weight.

    Without named targets, only an equal outcome shows that two rows may predict the same thing.
    """
    places = [group.places for group in groups if group.places is not None]
    serial = groups[0].rows.dependence.serial
    targets = [each.targets for each in places if each.targets is not None]
    outcomes = [first_column(group.rows.y) for group in groups]
    keys: list[NDArray[Any]] = [np.concatenate(targets) if targets else np.concatenate(outcomes)]
    keys += [np.concatenate(way) for way in zip(*(each.clusters for each in places), strict=True)]
    units = np.zeros(len(keys[0]), np.intp)
    for key in keys:
        codes = np.unique(key, return_inverse=True)[1]
        units = np.unique(units * (codes.max() + 1) + codes, return_inverse=True)[1]
    earliest = np.full(units.max() + 1, np.iinfo(np.intp).max)
    np.minimum.at(earliest, units, np.concatenate([each.rows for each in places]))
    units = np.argsort(np.argsort(earliest))[units]
    clusters = np.zeros((len(keys) - 1, len(earliest)), np.intp)
    for own, key in zip(clusters, keys[1:], strict=True):
        own[units] = key

    def rows(weights: Array) -> Rows | None:
        if (serial and not targets) or not all(map(np.ptp, clusters)):
            return None
        dependence = Clustered(*clusters) if len(clusters) else serial
        return check_rows(np.zeros(len(weights)), weights=weights, dependence=dependence)

    return units, rows
