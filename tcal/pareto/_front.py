"""The Pareto front of a list of candidates, on the sample.

A candidate is strictly dominated if another's Murphy curve is nowhere higher and somewhere lower.
One threshold at which the other is higher settles a pair, so all pairs are screened at a few
thresholds, and whole curves are compared only for those that survive.
"""

from collections import deque
from functools import partial
from typing import TYPE_CHECKING

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._engine import bind
from tcal._numerics import spread_sample
from tcal._results import Table, Tabular, run_tasks
from tcal.core import Array, FunctionalLike, Indices, Mask, ModelLike, domain_of
from tcal.losses import dominance_of, murphy_of
from tcal.pareto._study import Study, batches, check_study
from tcal.plotting import draw_candidates

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from matplotlib.axes import Axes

_THRESHOLDS = 256
_OPAQUE_THRESHOLDS = 48
_WITNESSES = 4
_ROUNDING = 1e-9


@attrs.frozen(eq=False, repr=False)
class ParetoFront(Tabular):
    """`dominated_by[i]` is the row of an optimal candidate that dominates row i, or −1.

    Unless `exact`, curves were compared at finitely many thresholds: a candidate is then optimal
    for certain only up to ties, and one marked as dominated may win somewhere between them.
    """

    candidates: Array
    dominated_by: Indices
    names: tuple[str, ...]
    exact: bool

    @property
    def optimal(self) -> Mask:
        """True for the candidates that no other strictly dominates."""
        return self.dominated_by < 0

    def table(self) -> Table:
        columns = dict(zip(self.names, self.candidates.T, strict=True))
        title = f"{self.optimal.sum()} of {len(self.optimal)} candidates are Pareto optimal"
        notes = [] if self.exact else ["Not proved: compared at finitely many thresholds."]
        verdicts = {"optimal": self.optimal, "dominated_by": self.dominated_by}
        rows = {"candidate": np.arange(len(self.optimal))}
        return Table({**rows, **columns, **verdicts}, f"{title} on this sample", notes)

    def plot(self, ax: "Axes | None" = None, *, params: tuple[int, int] = (0, 1)) -> "Axes":
        """Draw the candidates in the plane of two parameters."""
        return draw_candidates(ax, self.candidates, self.optimal, self.names, params, "optimal")


def pareto_front(
    model: ModelLike,
    X: ArrayLike,
    y: ArrayLike,
    functional: FunctionalLike,
    candidates: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    executor: "Executor | None" = None,
) -> ParetoFront:
    """The candidates that no other beats under every consistent loss, on this sample.

    This does not estimate the population's Pareto set; `pareto_region` does.

    Args:
        model: A model, or a name such as "linear".
        X: The covariates, as for `fit`.
        y: The outcomes.
        functional: A name such as "quantile:0.9", or a function V(z, y).
        candidates: The parameters to compare, one row a candidate.
        weights: Case weights.
        executor: A `concurrent.futures` executor that shares out the work.

    Returns:
        The mask `.optimal`, and for each other candidate one that it is `.dominated_by`.

    >>> pareto_front("linear", [0, 1], [0, 1], "mean", [[0, 1], [0.5, 0]]).optimal
    array([ True, False])
    """
    study = check_study(model, X, y, functional, weights)
    table = study.check_candidates(candidates)
    exact = study.bound.pieces is not None
    shares = list(batches(len(table)))
    most = min(_THRESHOLDS if exact else _OPAQUE_THRESHOLDS, 2 * len(table))
    thresholds = _screening_thresholds(study, table, most)

    screen = partial(_curves, study, table, thresholds)
    curves = np.vstack(list(run_tasks(screen, shares, executor, "Screening candidates")))
    slack = np.array([_Witness.at(study, eta).slack for eta in thresholds])
    slack = slack / study.rows.total_weight + _ROUNDING * curves.max(axis=0)

    search = partial(_dominators, study, table, curves, slack)
    found = np.concatenate(list(run_tasks(search, shares, executor, "Comparing curves")))
    return ParetoFront(table, _follow_to_the_front(found), study.names, exact)


def _screening_thresholds(study: Study, table: Array, count: int) -> Array:
    """Ranks of the pooled predictions, denser in the tails, where most pairs cross."""
    samples = [
        spread_sample(study.require_admitted(f"Row {row} of candidates", table[row]), 65)
        for row in range(0, len(table), len(table) // 200 + 1)
    ]
    shares = (1 - np.cos(np.pi * (np.arange(count) + 0.5) / count)) / 2
    return np.unique(np.quantile(np.concatenate(samples), shares))


def _curves(study: Study, table: Array, thresholds: Array, share: slice) -> Array:
    forecasts = (
        study.require_admitted(f"Row {row} of candidates", table[row])
        for row in range(len(table))[share]
    )
    return np.array([murphy_of(study.functional, study.rows, z)(thresholds) for z in forecasts])


@attrs.frozen(eq=False)
class _Witness:
    """A threshold, each row's w·V there, and what rounding could do to a sum of them."""

    threshold: float
    terms: Array
    slack: float

    @classmethod
    def at(cls, study: Study, threshold: float) -> "_Witness":
        rows, domain = study.rows, domain_of(study.functional)
        bound = bind(study.functional, rows.y)
        nearby = threshold + 32 * np.spacing(abs(threshold)) * np.array([-1, 1])
        below, above = np.clip(nearby, domain.lower, domain.upper)
        terms = rows.weighted(bound.at(threshold))
        with np.errstate(invalid="ignore"):
            drift = rows.weighted(bound.at(above) - bound.at(below)).sum()
        return cls(threshold, terms, float(drift + _ROUNDING * np.abs(terms).sum()))

    def prefers(self, first: Array, second: Array) -> bool:
        signs = np.subtract(self.threshold <= first, self.threshold <= second, dtype=float)
        with np.errstate(invalid="ignore"):
            return bool(signs @ self.terms < -self.slack)


def _dominators(study: Study, table: Array, curves: Array, slack: Array, share: slice) -> Indices:
    found = [_dominator(study, table, curves, slack, row) for row in range(len(table))[share]]
    return np.array(found, dtype=np.intp)


def _dominator(study: Study, table: Array, curves: Array, slack: Array, row: int) -> int:
    ceiling = curves[row] + slack
    rivals = np.flatnonzero(~(curves[:, ::16] > ceiling[::16]).any(axis=1))
    rivals = rivals[~(curves[rivals] > ceiling).any(axis=1) & (rivals != row)]
    z = study.predict(table[row])
    # A threshold that saved this candidate from one rival often saves it from the next.
    witnesses: deque[_Witness] = deque(maxlen=_WITNESSES)
    for rival in rivals[np.argsort(curves[rivals].sum(axis=1), kind="stable")]:
        other = study.predict(table[rival])
        if any(witness.prefers(z, other) for witness in witnesses) or np.array_equal(z, other):
            continue
        comparison = dominance_of(study.functional, study.rows, z, other)
        if len(comparison.first_wins):
            lead = comparison.thresholds[np.argmin(comparison.difference)]
            witnesses.appendleft(_Witness.at(study, lead))
        elif len(comparison.second_wins):
            return int(rival)
    return -1


def _follow_to_the_front(dominated_by: Indices) -> Indices:
    """Dominance is transitive, so a dominator's dominator will do."""
    for _ in range(len(dominated_by).bit_length()):
        onward = np.where(dominated_by < 0, -1, dominated_by[dominated_by])
        dominated_by = np.where(onward < 0, dominated_by, onward)
    return dominated_by
