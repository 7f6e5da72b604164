import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from sklearn import metrics

import tcal
from tcal.builtin import Exceedance, Expectile, Huber, LogOdds, Mean, Quantile, Ratio

rng = np.random.default_rng(0)
Y, Z, W = rng.gamma(2, size=(3, 200))
COUNTS = np.floor(Y)


def residual(z, y):
    return z - y


@pytest.mark.parametrize("power", [-1, 0, 1, 1.5, 1.9, 2, 3])
def test_deviances_match_scikit_learn(power):
    y = COUNTS if power < 2 else Y
    expected = metrics.mean_tweedie_deviance(y, Z, sample_weight=W, power=power)
    loss = tcal.registry().loss(f"tweedie:{power}")
    assert tcal.score(y, Z, loss, weights=W) == pytest.approx(expected, rel=1e-12)
    bare = tcal.Loss(residual, loss.measure)
    assert tcal.score(y, Z, bare, weights=W) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("loss", ["log", tcal.Loss(residual, LogOdds())])
def test_the_log_loss(loss):
    y, z = Y > 2, Z / (1 + Z)
    assert tcal.score(y, z, loss) == pytest.approx(metrics.log_loss(y, z))
    assert tcal.score([0.3], [0.6], loss) == pytest.approx(stats.entropy([0.3, 0.7], [0.6, 0.4]))
    assert tcal.score([1, 0], [1, 0], loss) == 0
    assert tcal.score([1], [0], loss) == tcal.score([0], [1], loss) == np.inf


def test_default_losses():
    r = Z - Y
    expected = {
        "mean": r**2,
        "quantile:0.9": ((r > 0) - 0.9) * r,
        "expectile:0.8": np.abs((r > 0) - 0.8) * r**2,
        "huber:1": np.where(np.abs(r) < 1, r**2 / 2, np.abs(r) - 0.5),
        "lp:1.5": np.abs(r) ** 1.5 / 1.5,
        "logcosh:2": 2 * np.log(np.cosh(r / 2)),
        "moment:2": (Z - Y**2) ** 2,
        "exceedance:1": (Z - (Y > 1)) ** 2,
    }
    for spec, values in expected.items():
        assert_allclose(tcal.registry().loss(spec).per_row(Y, Z), values, rtol=1e-9)
    assert tcal.score(Y, Z, residual) == pytest.approx(np.mean(r**2) / 2)


MEASURES = [
    (tcal.Uniform(1, 2.5), [1, 2.5]),
    (tcal.Uniform(2, np.inf), [2]),
    (tcal.Power(0.5), []),
    (tcal.Power(2), []),
    (tcal.Density(stats.norm(2, 0.5).pdf), []),
    (tcal.Density(lambda eta: (eta > 2) & (eta < 2.01)), [2, 2.01]),
    (2 * tcal.Power(1) + tcal.Uniform(0, 1), [1]),
]


@pytest.mark.parametrize(("measure", "jumps"), MEASURES)
@pytest.mark.parametrize("functional", [Mean(), Quantile(0.3), Expectile(0.8), Huber(0.5, 1)])
def test_any_measure_matches_numerical_integration(functional, measure, jumps):
    def integral(y, z):
        def integrand(eta):
            return (functional(np.array([eta]), np.array([y])) * measure.density(np.array([eta])))[
                0
            ]

        low, high = sorted([y, z])
        breaks = [point for point in [*jumps, y - 0.5, y + 1] if low < point < high]
        return abs(integrate.quad(integrand, low, high, points=breaks or None)[0])

    expected = list(map(integral, Y[:8], Z[:8]))
    for each in (functional, lambda z, y: functional(z, y)):
        assert_allclose(tcal.Loss(each, measure).per_row(Y[:8], Z[:8]), expected, rtol=1e-8)


def test_a_jump_of_the_density_right_beside_the_outcome():
    loss = tcal.Loss("mean", tcal.Density(lambda eta: eta > 0.01))
    assert tcal.score([0], [10], loss) == pytest.approx((10**2 - 0.01**2) / 2, rel=1e-9)


def test_integers_neither_wrap_nor_overflow():
    assert tcal.score(np.uint32([5]), np.uint32([3]), "quantile:0.9") == pytest.approx(1.8)
    assert tcal.score(np.int32([0]), np.int32([50000]), "squared") == 2.5e9


def test_a_large_offset_keeps_its_digits():
    assert tcal.score([1e9 + 1], [1e9], "poisson") == pytest.approx(1e-9, rel=1e-8, abs=0)
    assert tcal.score([1e9 + 1], [1e9], "gamma") == pytest.approx(1e-18, rel=1e-8, abs=0)


def test_predictions_on_the_edge_of_the_domain():
    assert_allclose(tcal.registry().loss("poisson").per_row([0, 1], [0, 0]), [0, np.inf])
    assert tcal.score([4], [0], "tweedie:0.5") == pytest.approx(2 * 4**1.5 / (0.5 * 1.5))


@pytest.mark.parametrize(
    ("y", "z", "loss", "message"),
    [
        ([1, 0], [1.5, 2], "log", "z is 1.5 in row 0"),
        ([1, 2], [0.5, 0.5], "log", "y is 2 in row 1"),
        ([1, -1], [1, 1], "poisson", "y is -1 in row 1"),
        ([1, 0], [1, 1], "gamma", "y is 0 in row 1"),
        ([1, 0], [1, 1], tcal.Loss(residual, tcal.Power(2)), "y is 0 in row 1"),
    ],
)
def test_values_outside_the_domain(y, z, loss, message):
    with pytest.raises(tcal.InputError, match=message):
        tcal.score(y, z, loss)


def test_the_domain_concerns_the_functional_of_y_and_only_weighted_rows():
    assert tcal.score([-7], [0.5], tcal.Loss(Exceedance(0), LogOdds())) == pytest.approx(np.log(2))
    assert tcal.score([-1, 0], [1, 1], "poisson", weights=[0, 1]) == 2
    with pytest.raises(tcal.InputError, match="row 2"):
        tcal.score([-1, 0, -1], [1, 1, 1], "poisson", weights=[0, 1, 1])


def test_a_row_whose_v_never_changes_sign():
    ratio = Ratio(lambda y: 1.0 * (y > 0), lambda y: 1.0 * (y > 1))
    for functional in (ratio, lambda z, y: ratio(z, y)):
        whole = tcal.Loss(functional, tcal.Lebesgue())
        assert_allclose(whole.per_row([0, 1, 2], [3, 3, 3]), [0, -3, 2])  # −1 from 0 to 3
        assert tcal.score([1], [3], tcal.Loss(functional, tcal.Uniform(0, 5))) == pytest.approx(2)
        decaying = tcal.Loss(functional, tcal.Density(lambda eta: np.exp(-np.abs(eta))))
        assert tcal.score([1], [3], decaying) == pytest.approx(np.exp(-3))


def test_measures_must_be_positive():
    with pytest.raises(tcal.InputError, match="positive"):
        _ = -1 * tcal.Lebesgue()
    with pytest.raises(tcal.InputError, match="a < b"):
        tcal.Uniform(2, 1)
    with pytest.raises(tcal.InputError, match="negative"):
        tcal.score([-1], [1], tcal.Loss("mean", tcal.Density(lambda eta: eta)))


def test_measures_add_up_with_sum_and_numpy_numbers():
    measure = sum(np.float64(2) * tcal.PointMass(eta) for eta in (1, 2))
    assert tcal.score([0], [3], tcal.Loss("mean", measure)) == 6


def test_a_jump_at_zero_is_found_in_few_calls():
    calls = []

    def shrinking(z, y):
        calls.append(1)
        return z - y + np.where(z > 0, 1, -1)

    result = tcal.decompose([0, 1], [1, 1], shrinking)
    assert (result.score, result.uncertainty) == pytest.approx((1, 0))
    assert len(calls) < 200


def test_a_v_that_is_undefined_on_the_edge_of_its_domain():
    def relative(z, y):
        return 1 - y / z

    relative.domain = tcal.Interval(0, np.inf)
    expected = metrics.mean_poisson_deviance([0, 1, 4], [1, 2, 3]) / 2
    assert tcal.score([0, 1, 4], [1, 2, 3], relative) == pytest.approx(expected)


def test_an_outcome_as_good_as_zero():
    assert tcal.score([1e-300], [1e10], "poisson") == pytest.approx(2e10)


@pytest.mark.parametrize("law", [stats.norm(100), stats.expon(0, 1e12), stats.expon(0, 1e-6)])
def test_half_lines_at_any_scale(law):
    loss = tcal.Loss(Ratio(np.ones_like, np.zeros_like), tcal.Density(law.pdf))
    assert tcal.score([0], [0], loss) == pytest.approx(1)


def test_a_third_partys_density_is_checked():
    class Negative(tcal.BaseMeasure):
        density = np.negative

    with pytest.raises(tcal.InputError, match="negative"):
        tcal.score([0], [3], tcal.Loss("mean", Negative()))
