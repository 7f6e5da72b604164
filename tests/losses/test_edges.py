"""Flat stretches, V's value at its own jump, and outcomes that dwarf all others."""

import numpy as np
import pytest

import tcal
from tcal._engine._bound import bind
from tcal.testing import check_functional


def clipped(z, y):
    return np.clip(z - y, -1, 1)


def dead_zone(z, y):
    return z - y - np.clip(z - y, -1, 1)


@pytest.mark.parametrize("origin", [0, -2, 1e6])
@pytest.mark.parametrize(
    ("V", "y", "ends"), [(clipped, [4, 0], [1, 3]), (dead_zone, [0.5, 0], [-0.5, 1])]
)
def test_a_bare_v_that_is_flat_at_zero_gives_the_whole_interval(V, y, ends, origin):
    y, ends = np.add(y, origin), np.add(ends, origin)
    value, curve = tcal.evaluate(y, V), tcal.recalibrate(y, [0, 1], V)
    np.testing.assert_allclose([value.lower, value.upper], ends, atol=1e-9, rtol=0)
    np.testing.assert_allclose([curve.lower[1], curve.upper[0]], ends, atol=1e-9, rtol=0)


@pytest.mark.parametrize("seed", range(40))
def test_a_bare_huber_has_the_intervals_of_the_declared_one(seed):
    rng = np.random.default_rng(seed)
    y, z = rng.integers(-20, 20, 8) * rng.choice([1, 0.7]), rng.integers(0, 5, 8)
    bare, declared = (tcal.recalibrate(y, z, V) for V in (clipped, "huber:1"))
    np.testing.assert_allclose(
        [bare.lower, bare.upper], [declared.lower, declared.upper], atol=1e-9
    )


@pytest.mark.parametrize(
    "V", [lambda z, y: (y <= z) - 0.5, lambda z, y: np.sign(z - y), lambda z, y: (y < z) - 0.5]
)
@pytest.mark.parametrize("origin", [0, -2])
def test_the_value_at_the_jump_does_not_matter(V, origin):
    y, z = np.random.default_rng(0).poisson(2, 1000) + origin, np.full(1000, 2 + origin)
    assert tcal.calibration_test(y, z, V).pvalue == 1
    assert tcal.calibration_test(y, z + 1, V).pvalue < 1e-6


@pytest.mark.parametrize("loss", ["median", "huber:1", "logcosh:1", lambda z, y: np.sign(z - y)])
@pytest.mark.parametrize("far", [1e12, 1e20, -1e20])
def test_a_far_outcome_leaves_the_parts_of_a_robust_loss(loss, far):
    rng = np.random.default_rng(0)
    z = np.sort(rng.normal(size=200))
    y = 2 * z + rng.normal(size=200)

    def parts(outcome):
        y[100] = outcome
        found = tcal.decompose(y, z, loss)
        return [found.miscalibration, found.discrimination, found.conditional]

    np.testing.assert_allclose(parts(far), parts(np.sign(far) * 1e3), rtol=1e-6)


@pytest.mark.parametrize("name", ["poisson", "brier", tcal.Loss("mean", tcal.Uniform(0, 1))])
def test_a_loss_serves_where_calibration_is_meant(name):
    rng = np.random.default_rng(0)
    z = rng.uniform(0.1, 0.9, 300)
    y = rng.uniform(size=300) < z
    for call, field in [
        (tcal.calibration_test, "pvalue"),
        (tcal.recalibrate, "fitted"),
        (tcal.reliability, "upper"),
        (lambda *given: tcal.calibration_by(*given, z), "upper"),
    ]:
        np.testing.assert_equal(*(getattr(call(y, z, each), field) for each in (name, "mean")))


@pytest.mark.parametrize(
    ("V", "step", "slope", "jumps"),
    [
        (lambda z, y: 3 * (z - y**2), False, 3, False),
        (lambda z, y: (y <= z) - 0.9, True, None, True),
        (lambda z, y: np.clip(z - y, -1e6, 1e6), False, None, False),
        (lambda z, y: z - y + 0.1 * np.sin(2 * np.pi * (z - y)), False, None, False),
        (lambda z, y: z - y + np.sign(z - y), False, None, True),
    ],
)
def test_a_bare_v_answers_for_itself(V, step, slope, jumps):
    bound = bind(V, np.arange(-5.0, 6))
    assert (bound.is_step, bound.jumps) == (step, jumps)
    assert bound.linear_slope == pytest.approx(slope)


def test_a_declared_root_is_used_and_checked():
    def V(z, y):
        return np.arctan(z - y**3)

    V.root = lambda y: y**3
    check_functional(V, [-1, 0.5, 2])
    assert tcal.score([2], [9], V) == pytest.approx(np.pi / 4 - np.log(2) / 2)
    V.root = lambda y: y
    with pytest.raises(AssertionError, match="change sign at root"):
        check_functional(V, [-1, 0.5, 2])
