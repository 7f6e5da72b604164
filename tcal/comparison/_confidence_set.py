"""The models that may be the best (Hansen, Lunde and Nason's model confidence set).

A model leaves the set if another beats it by more standard errors than any pair of equally good
models would differ by. Those that remain are fewer, so the bar falls, until nobody leaves. A best
model can leave only by a difference between two means that is beyond that bar.
"""

import numpy as np

from tcal._data import Rows
from tcal._inference import critical_value, dependence_of, maxima
from tcal._numerics import ratio
from tcal.comparison._contest import Contest
from tcal.core import Array, Seed

_MOST_PAIRS = 10_000
"""Beyond this, Bonferroni's bound stands in for draws of the largest difference."""


def may_be_best(contest: Contest, confidence: float, rng: Seed) -> tuple[str, ...]:
    """Their names, the lowest score first."""
    from scipy.special import ndtr

    order = np.argsort(contest.excess, kind="stable")
    alive = order[np.isfinite(contest.excess[order])]
    if contest.rows is None or len(alive) < 2:
        return tuple(contest.models[k] for k in (alive if len(alive) else order))
    covariance, excess = _covariance(contest.rows, contest.gaps), contest.excess
    freedom = contest.difference(alive[-1], alive[0]).freedom.item()
    tails: dict[tuple[int, int], float] = {}

    def beaten(model: int, rival: int, bar: float) -> bool:
        """By the pair's own test, which allows for skew and for few degrees of freedom."""
        if (model, rival) not in tails:
            tails[model, rival] = contest.difference(model, rival).tails()[1]
        return bool(tails[model, rival] < ndtr(-bar))

    while len(alive) > 1:
        own = covariance[np.ix_(alive, alive)]
        errors = np.sqrt(np.maximum(own.diagonal() + own.diagonal()[:, None] - 2 * own, 0))
        bar = _bar(own, errors, freedom, confidence, rng)
        behind = excess[alive, None] - excess[alive]
        with np.errstate(divide="ignore", invalid="ignore"):
            sizes = np.where(behind > 0, behind / errors, 0.0)
        leaving = [
            k
            for k in np.flatnonzero(sizes.max(axis=1) > bar).tolist()
            if any(beaten(alive[k], alive[rival], bar) for rival in (sizes[k].argmax(), 0))
        ]
        if not leaving:
            break
        alive = np.delete(alive, leaving)
    return tuple(contest.models[k] for k in alive)


def _covariance(rows: Rows, gaps: Array) -> Array:
    """Of the columns' weighted means."""
    shares = rows.weighted(np.ones(len(rows))) / rows.total_weight
    scores = (gaps - shares @ gaps) * shares[:, None]
    return dependence_of(rows, scores).covariance(scores)


def _bar(covariance: Array, errors: Array, freedom: float, confidence: float, rng: Seed) -> float:
    """The `confidence` quantile of the largest standardised difference among equal models.

    A covariance with fewer degrees of freedom than models is singular, and makes them look far
    more alike than they are. Bonferroni's bound needs none.
    """
    first, second = np.nonzero(np.triu(errors, 1))
    if freedom < len(errors) or not 1 < len(first) <= _MOST_PAIRS:
        return float(critical_value(1 - (1 - confidence) / max(len(first), 1)))
    single = np.eye(len(errors))
    loadings = ratio(single[first] - single[second], errors[first, second, None])
    return float(np.quantile(maxima(loadings, covariance, rng), confidence))
