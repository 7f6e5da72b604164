"""Arrays and series skip the checks where the total is finite. Lists never do."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tcal
from tcal.builtin import Mean

SPECS = ["mean", "quantile:0.9", "expectile:0.2", "huber:0.1", "logcosh:1", "lp:1.5"]
SPECS += ["poisson", "gamma", "tweedie:1.5", "tweedie:-1", "log"]
CLIPPED = [tcal.Loss("mean", measure) for measure in (tcal.Uniform(0, 1), tcal.PointMass(0.5))]


def outcome(container, y, z, weights, loss):
    weights = None if weights is None else container(weights)
    try:
        return tcal.score(container(y), container(z), loss, weights=weights)
    except tcal.InputError as error:
        return str(error)


@pytest.mark.parametrize("loss", SPECS + CLIPPED, ids=str)
@pytest.mark.parametrize("weight", [None, 0.0, 2.0])
def test_an_odd_value_gets_the_answer_of_the_checks(loss, weight):
    for odd in (np.nan, np.inf, -np.inf, -1.0, 0.0, 1.0, 2.0):
        for spoilt in ([0], [1], [0, 1], [2]):
            table = np.array([[0.2, 0.5, 0.9], [0.3, 0.4, 0.6], [1, weight or 0, 3]])
            table[spoilt, 1] = odd
            columns = *table[:2], None if weight is None else table[2]
            expected = outcome(np.ndarray.tolist, *columns, loss)
            if not isinstance(expected, str):
                expected = pytest.approx(expected, rel=1e-13)
            for container in (np.array, pd.Series, pl.Series):
                assert outcome(container, *columns, loss) == expected


@pytest.mark.parametrize("kind", [np.float64, np.float32, np.uint8, bool])
def test_many_rows_of_any_type(kind):
    y, z, w = np.random.default_rng(0).integers(0, 200, (3, 40_001)).astype(kind)
    expected = np.average((z.astype(float) - y) ** 2, weights=w.astype(float))
    assert tcal.score(y, z, "mean", weights=w) == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize("unit", [5e-324, 1e-310, 1e-150, 1e307])
def test_weights_of_any_size(unit):
    y, z, w = np.zeros(2), np.array([0.1, 0.3]), np.array([3.0, 15.0]) * unit
    assert tcal.score(y, z, "mean", weights=w) == pytest.approx((0.01 + 5 * 0.09) / 6, rel=1e-13)


def test_a_subclass_keeps_its_own_formula():
    class Doubled(Mean):
        def pieces(self, y):
            return tcal.Pieces(y, [0.0], [2.0])

        def closed_form_loss(self, z, y, measure):
            return None

    assert tcal.score(np.zeros(1), np.ones(1), Doubled()) == 2
