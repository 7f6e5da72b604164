"""The sums behind a difference of Murphy curves, with their covariance.

At a threshold η a row contributes (1{η ≤ first} − 1{η ≤ second})·V(η, y).
"""

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Rows, as_floats
from tcal._engine import identify
from tcal._inference import Evidence, PooledSkew, RowDependence, dependence_of
from tcal._numerics import bulk_range, chunks, ratio, spread_sample
from tcal.core import Array, IdentificationFunction, Indices, InputError, domain_of

_MARKS = 64
_MOST_THRESHOLDS = 2000
_VALUES_AT_ONCE = 1 << 16


@attrs.frozen(eq=False)
class DifferenceSums:
    """Weighted sums of the rows' differences, in multiples of `unit`."""

    thresholds: Array
    totals: Array
    second_moments: Array
    """The totals' covariance if their means are zero."""
    covariance: Array
    skews: tuple[Array, ...]
    """Each total's third cumulant over its second: from its own terms, and from V in all rows."""
    rare: float
    """The size of the rare values of w·V, which any threshold's rows may lack."""
    unit: float
    dependence: RowDependence

    @classmethod
    def of(
        cls,
        functional: IdentificationFunction,
        rows: Rows,
        first: Array,
        second: Array,
        thresholds: ArrayLike | None,
    ) -> "DifferenceSums":
        eta = _grid(first, second) if thresholds is None else _checked(thresholds)
        evidences = [Evidence.of(functional, rows.y, z, rows.weights) for z in (first, second)]
        unit = max(each.unit for each in evidences)
        rare = max((_rare_size(each) * each.unit / unit for each in evidences), key=abs)
        errors = (
            None if rows.dependence.independent else evidences[0].left * np.sign(first - second)
        )
        dependence = dependence_of(rows, errors)
        del evidences, errors
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        terms = _Terms(functional, eta, rows.y, first, second, weights, unit)
        (totals, squares, cubes, higher, lower), moments = terms.moments(dependence)
        centring = np.column_stack([np.eye(len(eta)), -totals / rows.total_weight])
        covariance = centring @ moments @ centring.T
        # A total that holds k rare values shows its own skew, and counts the pooled one 1/(k + 1).
        lacking = rare * ratio(np.full(len(eta), rare**2), rare**2 + squares)
        skews = ratio(cubes, squares), lacking * higher, -lacking * lower
        return cls(eta, totals, moments[:-1, :-1], covariance, skews, abs(rare), unit, dependence)


def _rare_size(evidence: Evidence) -> float:
    """The third cumulant of w·V over its second: known where V has two values, or else pooled."""
    if evidence.pair is not None and evidence.null_variance is not None:
        third = evidence.null_variance * (evidence.pair[0] + evidence.pair[1])
        return float(third.sum() / (evidence.null_variance.sum() or 1))
    return evidence.unseen or PooledSkew.of(evidence.left - evidence.left.mean(), None).size


@attrs.frozen(eq=False)
class _Terms:
    """The matrix of w·(S_η(first) − S_η(second))/unit, built a few rows at a time."""

    functional: IdentificationFunction
    thresholds: Array
    y: Array
    first: Array
    second: Array
    weights: Array
    unit: float

    def at(self, rows: Indices, columns: slice = slice(None)) -> Array:
        """One row a threshold."""
        eta = self.thresholds[columns, None]
        signs = (eta <= self.first[rows]).view(np.int8) - (eta <= self.second[rows]).view(np.int8)
        inside = domain_of(self.functional)
        eta = np.clip(eta, inside.lower, inside.upper)
        terms = np.where(signs, identify(self.functional, eta, self.y[rows]), 0.0)
        terms *= signs * (self.weights[rows] / self.unit)
        return terms

    def moments(self, dependence: RowDependence) -> tuple[Array, Array]:
        """Five rows of sums a threshold, and the uncentred covariance of the totals and the weight.

        The sums are those of the terms' first three powers, and the shares of the rows that count
        in which the first forecast is the higher, and the lower.
        """
        count = len(self.thresholds)
        starts, stops = (
            np.searchsorted(self.thresholds, end(self.first, self.second), "right").astype(np.int16)
            for end in (np.minimum, np.maximum)
        )
        # In this order, neighbouring rows are active at the same few thresholds.
        active = np.flatnonzero(starts < stops)
        active = active[np.lexsort((stops[active], starts[active]))]
        sums, moments = np.zeros((5, count)), np.zeros((count + 1, count + 1))
        for part in chunks(len(active), _VALUES_AT_ONCE // min(count, 64)):
            some = active[part]
            columns = slice(int(starts[some[0]]), int(stops[some].max()))
            terms = self.at(some, columns)
            squares = terms * terms
            sums[0, columns] += terms.sum(axis=1)
            sums[1, columns] += squares.sum(axis=1)
            sums[2, columns] += np.einsum("kn,kn->k", squares, terms)
            moments[columns, columns] += terms @ terms.T
            moments[columns, -1] += terms @ self.weights[some]
        signs = np.sign(self.first - self.second)
        higher, lower = (
            np.cumsum(np.bincount(starts, each, count + 1) - np.bincount(stops, each, count + 1))
            for each in (signs > 0, signs < 0)
        )
        sums[3:] = ratio(np.array([higher, lower]), higher + lower)[:, :-1]
        if not dependence.independent:
            return sums, dependence.covariance_in_parts(
                lambda some: np.vstack([self.at(some), self.weights[some]]).T, count + 1
            )
        moments[-1] = moments[:, -1]
        moments[-1, -1] = self.weights @ self.weights
        return sums, moments


def _grid(first: Array, second: Array) -> Array:
    """Even ranks of the predictions that differ, and even steps for the gaps between them."""
    differ = first != second
    if not differ.any():
        return np.unique(spread_sample(first, _MARKS))
    marks = spread_sample(np.concatenate([first[differ], second[differ]]), 16 * _MARKS)
    low, high = bulk_range(marks)
    # An irrational offset keeps the steps off round outcomes, where rounding would pick the side.
    steps = low + (high - low) * (np.arange(_MARKS // 2) + 0.5**0.5) / (_MARKS // 2)
    marks = np.unique(spread_sample(marks, _MARKS))
    jumps = np.nextafter(marks[:-1], np.inf) if len(marks) <= _MARKS // 2 else marks
    return np.unique(np.concatenate([marks, jumps, steps]))


def _checked(thresholds: ArrayLike) -> Array:
    eta = np.unique(as_floats("thresholds", thresholds))
    if not 0 < len(eta) <= _MOST_THRESHOLDS:
        raise InputError(
            f"thresholds must hold 1 to {_MOST_THRESHOLDS} distinct values, but holds {len(eta)}. "
            "For the curves alone, `murphy` takes any number."
        )
    return eta
