"""On many rows the verdict of dominance sorts only those that a bound leaves unsettled."""

import numpy as np
import pytest

import tcal
from tcal._engine import bind
from tcal.losses._stretches import Stretches

SPECS = ["mean", "quantile:0.7", "expectile:0.2", "huber:0.5"]
ROWS = 30_000


@pytest.mark.parametrize("spec", SPECS)
def test_the_difference_stays_within_the_slack(spec):
    rng = np.random.default_rng(0)
    y, first, second = rng.normal(size=(3, 200)).round(2)
    V, weights = tcal.registry().functional(spec), rng.lognormal(size=200)
    stretches = Stretches.over(first, second)

    def difference(eta):
        sides = 1.0 * (eta[:, None] <= first) - (eta[:, None] <= second)
        return (sides * V(*np.broadcast_arrays(eta[:, None], y))) @ weights

    eta = np.r_[first, second, y]
    eta = np.r_[eta, np.nextafter(eta, np.inf), rng.uniform(-3, 3, 2000)]
    own = stretches.of(eta)
    slack = stretches.slack(bind(V, y).pieces, first, second, weights)[own]
    assert (np.abs(difference(eta) - difference(stretches.marks[own - 1])) <= slack + 1e-10).all()
    assert np.median(slack) < 0.2 * np.abs(difference(eta)).max()


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize("shift", [0, 1e6])
def test_a_narrow_crossing_is_found(spec, shift):
    """Each first forecast lies between the outcome and the second, but for one heavy row."""
    rng = np.random.default_rng(1)
    y, errors = rng.normal(size=(2, ROWS))
    y += shift
    first, second, weights = y + errors / 2, y + errors, np.ones(ROWS)
    assert tcal.dominance(y, first, second, spec).verdict == "first"
    assert tcal.dominance(y, second, first, spec).verdict == "second"
    assert tcal.dominance(y, first, first, spec).verdict == "equal"
    y[0], second[0], first[0], weights[0] = shift - 0.7, shift + 0.3001, shift + 0.300101, ROWS
    assert tcal.dominance(y, first, second, spec, weights=weights).verdict == "neither"
