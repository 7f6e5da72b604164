"""The comparison of several models on one set of rows."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from math import comb, erfc
from typing import Any

import attrs
import numpy as np

from tcal._data import Rows
from tcal._engine import Loss, bind, bind_loss, excess_risks
from tcal._inference import Cells, Estimates, Pooled, means_of
from tcal.calibration import Direction, Observed, calibration_test_of, decompose_of, observed_in
from tcal.comparison._keys import PARTS, describe
from tcal.comparison._score_test import loss_differences, mean_difference
from tcal.core import Array, IdentificationFunction, Indices, InputError
from tcal.distributional import Scored, crps_of, quantile_calibration_of
from tcal.losses import dominance_of

_VOLATILITY_LAGS = (1, 2, 3)
"""Lag one alone would take joint exceedances of a quantile for volatility, and lose power."""


@attrs.frozen(eq=False)
class Places:
    """A group's rows in the whole input, with their targets and clusters, to join its levels by."""

    rows: Indices
    targets: Indices | None
    clusters: Sequence[Indices]


@attrs.frozen(eq=False)
class Group:
    """One group at one level. `rows` has a column for each model.

    Where the models are whole `forecasts`, the columns hold their CRPS and `loss` has no part.
    """

    labels: Mapping[str, Any]
    loss: Loss
    rows: Rows
    testable: bool = True
    largest_weight: float = 1.0
    """As the user gave it, since `rows` has its own scale."""
    pooled: Mapping[str, Pooled] = attrs.field(factory=dict)
    """For each model, what its test borrows from the other groups."""
    forecasts: Mapping[str, Scored] = attrs.field(factory=dict)
    places: Places | None = None

    def losses(self, model: str) -> Array:
        z = self.rows[model]
        return z if self.forecasts else bind_loss(self.loss, self.rows.y).per_row(z)

    def seen(self, model: str, tested: bool) -> Observed:
        """Only a ratio gets limits, at 95%: for the rest they would cost more than the tests."""
        functional, rows = self.loss.functional, self.rows
        whole = Cells(np.arange(len(rows)), np.array([0, len(rows)]))
        seen = observed_in(functional, rows, rows[model], whole, None)
        if tested and self.testable and seen.relative:
            return observed_in(functional, rows, rows[model], whole, 0.95)
        return seen

    def gaps(self, model: str, other: str) -> Array:
        """Each row's loss under one model less that under the other."""
        rows = self.rows
        if self.forecasts:
            return rows[model] - rows[other]
        return loss_differences(rows, bind_loss(self.loss, rows.y), rows[model], rows[other])

    def difference(self, model: str, other: str) -> Estimates:
        """The mean of the `gaps`."""
        rows = self.rows
        if self.forecasts:
            return means_of(rows, self.gaps(model, other))
        return mean_difference(rows, bind_loss(self.loss, rows.y), rows[model], rows[other])


@attrs.frozen
class Standing:
    """One row of a comparison: a model in a group. What was not tested is NaN or None."""

    model: str
    score: float
    miscalibration: float
    discrimination: float
    uncertainty: float
    excess: float = 0.0
    """The score less the group's best. It ranks the models even where their scores round alike."""
    pvalue: float = np.nan
    direction: Direction | None = None
    range: tuple[float, float] | None = None
    blind_to: tuple[Direction, ...] = ()
    assumed: str = ""
    """What the test took the outcomes to be."""
    pvalue_vs_best: float = np.nan
    dominated_by: tuple[str, ...] = ()
    autocorrelation: float = np.nan
    autocorrelation_pvalue: float = np.nan


def judge(group: Group, *, tests: bool, seed: int | None) -> tuple[Standing, ...]:
    try:
        if group.forecasts:
            return tuple(_of_forecasts(group, tests and group.testable, seed))
        standings = _ranked(group, [_scored(group, name) for name in group.rows.columns])
        return tuple(_tested(group, standings, seed) if tests else standings)
    except InputError as error:
        if not group.labels:
            raise
        raise InputError(f"Where {describe(group.labels)}: {error}") from None


def serial_correlation(
    functional: IdentificationFunction, rows: Rows, z: Array
) -> tuple[float, float]:
    """The correlation of w·V between neighbouring rows, and the p-value of there being none."""
    left, right = bind(functional, rows.y).limits(z, rows.tie_slack(z))
    # A tie at a jump of V is no error in either direction.
    values = np.where((left < 0) & (right > 0), 0, left)
    if not 0 < (size := max(values.max(), -values.min())) < np.inf or values.min() == values.max():
        return 0.0, 1.0
    values /= size
    values = rows.weighted(values - rows.mean(values))
    total, squares = values[1:] @ values[:-1], values * values
    nearby = np.mean([squares[lag:] @ squares[:-lag] for lag in _VOLATILITY_LAGS])
    # The first variance allows for volatility that clusters, and the second for rare events.
    variance = max(nearby, squares.sum() ** 2 / len(values))
    if not variance:
        return 0.0, 1.0
    return float(total / squares.sum()), erfc(abs(total) / np.sqrt(2 * variance))


def _scored(group: Group, name: str) -> Standing:
    parts = decompose_of(group.loss, group.rows, group.rows[name])
    return Standing(
        name, parts.score, parts.miscalibration, parts.discrimination, parts.uncertainty
    )


def _ranked(group: Group, standings: list[Standing]) -> list[Standing]:
    rows, scores = group.rows, np.array([each.score for each in standings])
    gaps, _ = excess_risks(bind_loss(group.loss, rows.y), rows, [*rows.columns.values()], scores)
    return [attrs.evolve(s, excess=gap) for s, gap in zip(standings, gaps.tolist(), strict=True)]


def _tested(group: Group, standings: list[Standing], seed: int | None) -> list[Standing]:
    functional, rows = group.loss.functional, group.rows
    dominators = _dominators(functional, rows)
    standings = [attrs.evolve(each, dominated_by=dominators[each.model]) for each in standings]
    if not group.testable:
        return standings
    tested = []
    for each, gap in zip(standings, _against_best(group, standings), strict=True):
        z = rows[each.model]
        test = calibration_test_of(
            functional, rows, z, pooled=group.pooled.get(each.model), rng=seed
        )
        serial = (np.nan, np.nan)
        if not rows.dependence.declared:
            serial = serial_correlation(functional, rows, z)
        tested.append(
            attrs.evolve(
                each,
                pvalue=test.pvalue,
                direction=test.direction,
                range=test.range,
                blind_to=test.blind_to,
                assumed=test.outcomes,
                pvalue_vs_best=gap,
                autocorrelation=serial[0],
                autocorrelation_pvalue=serial[1],
            )
        )
    return tested


def _of_forecasts(group: Group, tests: bool, seed: int | None) -> list[Standing]:
    results = {name: crps_of(scored, group.rows) for name, scored in group.forecasts.items()}
    least = min(each.score for each in results.values())
    standings = [
        Standing(name, excess=each.score - least, **{part: getattr(each, part) for part in PARTS})
        for name, each in results.items()
    ]
    if not tests:
        return standings
    curves = (
        quantile_calibration_of(group.rows, each.forecast, 0.95, seed)
        for each in group.forecasts.values()
    )
    return [
        attrs.evolve(each, pvalue=curve.pvalue, pvalue_vs_best=gap)
        for each, curve, gap in zip(standings, curves, _against_best(group, standings), strict=True)
    ]


def _against_best(group: Group, standings: list[Standing]) -> list[float]:
    """The sample picks the best, so each p-value allows for every pair it might have picked."""
    best = min(standings, key=lambda each: each.excess)
    pvalues = [np.nan] * len(standings)
    for k, each in enumerate(standings):
        if each is not best and each.score < np.inf:
            # Scores that tie to within rounding do not differ at all.
            tail = min(group.difference(each.model, best.model).tails()) if each.excess > 0 else 1
            pvalues[k] = min(2 * tail * comb(len(standings), 2), 1.0)
    return pvalues


def _dominators(functional: IdentificationFunction, rows: Rows) -> dict[str, tuple[str, ...]]:
    names = list(rows.columns)
    wins = set()
    for first, second in combinations(names, 2):
        verdict = dominance_of(functional, rows, rows[first], rows[second]).verdict
        if verdict in ("first", "second"):
            wins.add((first, second) if verdict == "first" else (second, first))
    return {name: tuple(rival for rival in names if (rival, name) in wins) for name in names}
