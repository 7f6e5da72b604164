import pickle
from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score

import tcal
from exact import TWINS, floats, samples


def parts(result):
    return [result.score, result.miscalibration, result.discrimination, result.uncertainty]


@pytest.mark.parametrize("twin", TWINS.values(), ids=TWINS)
def test_the_parts_match_brute_force(twin):
    for y, z, w in samples(15):
        rivals = (z, twin.isotonic(y, z, w)[0], [twin.value(y, w)[0]] * len(y))
        score, best, constant = (twin.lebesgue_loss(y, each, w) for each in rivals)
        expected = floats([score, score - best, constant - best, constant])
        for functional in (twin.functional, twin.bare()):
            loss = tcal.Loss(functional, tcal.Lebesgue())
            result = tcal.decompose(*floats(y, z), loss, weights=floats(w))
            assert_allclose(parts(result), expected, atol=1e-9)


def test_a_zero_block_under_a_deviance_in_any_order():
    y, z = np.array([0, 1, 2, 3]), np.array([0.5, 1, 2, 3])
    for order in map(list, permutations(range(4))):
        assert tcal.decompose(y[order], z[order], "poisson").miscalibration == pytest.approx(0.25)


def test_no_events_at_all():
    assert parts(tcal.decompose([0, 0], [1, 2], "poisson")) == [3, 3, 0, 0]


def test_certain_and_wrong():
    assert_allclose(parts(tcal.decompose([1, 0], [0, 1], "log")), [np.inf, np.inf, 0, np.log(2)])


@pytest.mark.parametrize("weight", [1, 1e308, 1e-320])
def test_zero_and_extreme_weights(weight):
    result = tcal.decompose([1, 2, 9], [1, 2, 3], "squared", weights=[weight, weight, 0])
    assert (result.miscalibration, result.discrimination) == (0, 0.25)


def test_tiny_distinct_predictions():
    z = np.array([1, 2, 3, 4], np.float32) * np.float32(1e-7)
    assert tcal.decompose([False, False, True, True], z, "squared").discrimination == 0.25


@pytest.mark.parametrize("loss", ["mean", "median", "huber:5", "lp:2", lambda z, y: z - y])
def test_a_single_row(loss):
    score = tcal.score([1], [3], loss)
    assert score > 0
    assert_allclose(parts(tcal.decompose([1], [3], loss)), [score, score, 0, 0])


@pytest.mark.parametrize("loss", ["mean", tcal.Loss(lambda z, y: z - y, 2 * tcal.Lebesgue())])
def test_the_unconditional_part_of_the_squared_error_is_the_squared_bias(loss):
    rng = np.random.default_rng(0)
    y, z, w = rng.normal(size=50), rng.normal(1, size=50), rng.random(50)
    result = tcal.decompose(y, z, loss, weights=w)
    assert result.unconditional == pytest.approx(np.average(z - y, weights=w) ** 2)
    assert result.unconditional + result.conditional == pytest.approx(result.miscalibration)


def test_a_shift_out_of_the_domain_is_refused():
    result = tcal.decompose([0, 0, 1], [0.1, 0.9, 0.9], "log")
    with pytest.raises(tcal.InputError, match="out of the domain"):
        _ = result.unconditional
    assert "miscalibration" in repr(result)


def test_a_shift_that_raises_the_loss_is_refused():
    with pytest.raises(tcal.InputError, match="raises the loss"):
        _ = tcal.decompose([1, 110], [1, 100], "gamma").conditional


def test_the_result_pickles_and_ignores_later_changes():
    y, z = np.array([0.0, 2.0]), np.array([2.0, 4.0])
    result = tcal.decompose(y, z, "mean")
    y[:] = z[:] = 0
    assert pickle.loads(pickle.dumps(result)).unconditional == 4


def test_determination_is_r_squared():
    y, z = np.random.default_rng(1).normal(size=(2, 30))
    assert tcal.decompose(y, z, "mean").determination == pytest.approx(r2_score(y, z))
