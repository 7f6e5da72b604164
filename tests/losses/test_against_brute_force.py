from fractions import Fraction as F

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tcal
from exact import TINY, TWINS, floats, samples

pytestmark = [
    pytest.mark.parametrize("twin", TWINS.values(), ids=TWINS),
    pytest.mark.parametrize("bare", [False, True], ids=["pieces", "bare"]),
]


@pytest.fixture
def functional(twin, bare):
    return twin.bare() if bare else twin.functional


def test_evaluate(twin, functional):
    for y, _, w in samples(60):
        result = tcal.evaluate(floats(y), functional, weights=floats(w))
        assert_allclose([result.lower, result.upper], floats(twin.value(y, w)), atol=1e-13)


def test_murphy(twin, functional):
    thresholds = [F(k, 4) for k in range(-8, 11)]
    for y, z, w in samples(30):
        curve = tcal.murphy(*floats(y, z), functional, weights=floats(w))
        for values, step in ((curve, 0), (curve.right_limit, TINY)):
            expected = [twin.curve(eta + step, y, z, w) for eta in thresholds]
            assert_allclose(values(floats(thresholds)), floats(expected), atol=1e-14)
            # A few thresholds take a path that does not sort.
            for k in range(0, 18, 3):
                pair = values(floats(thresholds[k : k + 2])[::-1])
                assert_allclose(pair[::-1], floats(expected[k : k + 2]), atol=1e-14)


def test_score_under_a_density_and_an_atom(twin, functional):
    loss = tcal.Loss(functional, 3 * tcal.Lebesgue() + 2 * tcal.PointMass(0.5))
    for y, z, w in samples(30):
        expected = 3 * twin.lebesgue_loss(y, z, w) + 2 * twin.curve(F(1, 2), y, z, w)
        score = tcal.score(*floats(y, z), loss, weights=floats(w))
        assert score == pytest.approx(float(expected), rel=1e-9, abs=1e-14)


def test_dominance(twin, functional, bare):
    verdicts = {(1, 0): "first", (0, 1): "second", (0, 0): "equal", (1, 1): "neither"}
    seen = set()
    for y, first, second, w in samples(150, predictions=2, most_rows=4):
        gaps = [
            twin.curve(eta + step, y, first, w) - twin.curve(eta + step, y, second, w)
            for eta in twin.knots(y, first, second)
            for step in (0, TINY)
        ]
        expected = verdicts[min(gaps) < -1e-20, max(gaps) > 1e-20]
        result = tcal.dominance(*floats(y, first, second), functional, weights=floats(w))
        assert (result.verdict, result.exact) == (expected, not bare)
        seen.add(expected)
    assert len(seen) == 4
    assert np.isin(result.first_wins, result.thresholds).all()
