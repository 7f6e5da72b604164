"""The full report on simulated data, whose truth is known."""

from statistics import NormalDist

import numpy as np

from tcal.comparison import compare
from tcal.fitting import fit
from tcal.reporting import _fit_page, _predictions_page
from tcal.reporting._page import Draft, Report

_ROWS, _FITTED = 3000, 1000
_LEVEL = 0.9
_PROMISES = (
    f"The data are {_ROWS:,} simulated deliveries, and the task is to promise a time that 90% will "
    "meet. “ideal” knows the true quantile, “fixed margin” adds one margin to the typical time, "
    "and “noisy” is the ideal with random errors."
)
_LINE = (
    f"Next, a straight line is fitted to the mean time by distance in {_FITTED:,} of the "
    "deliveries, though the truth is curved."
)


class _Distance(np.ndarray):
    """A named column that needs no data frame."""

    name = "distance"


def demo_report() -> Report:
    rng = np.random.default_rng(0)
    distance = rng.uniform(1, 20, _ROWS)
    typical, spread = 10 + 12 * np.sqrt(distance), 1 + 0.4 * distance
    minutes = typical + spread * rng.normal(size=_ROWS)
    margin = spread * NormalDist().inv_cdf(_LEVEL)
    promises = {
        "ideal": typical + margin,
        "fixed margin": typical + margin.mean(),
        "noisy": typical + margin + rng.normal(0, 5, _ROWS),
    }
    comparison = compare(minutes, promises, f"quantile:{_LEVEL}")
    X, y = distance[:_FITTED].view(_Distance), minutes[:_FITTED]
    line = fit("linear", X, y, "mean")
    draft = (
        Draft([_PROMISES], [], [])
        + _predictions_page.draft_for(comparison, None)
        + Draft([_LINE], [], [])
        + _fit_page.draft_for(line, X, y, None, None)
    )
    return draft.finished("tcal demo: promised delivery times")
