import numpy as np
import pytest
import scipy
from scipy import optimize, stats

import tcal
from tcal.distributional import point_forecast

SHAPE = np.array([0.4, 2.0, 30.0])
FUNCTIONALS = [
    "mean",
    "median",
    "quantile:0.9",
    "expectile:0.8",
    "huber:0.5",
    "lp:1.5",
    "logcosh:1",
    "moment:2",
    "exceedance:1",
    lambda z, y: (y < z) - 0.3,
    lambda z, y: z - y,
]


@pytest.mark.parametrize("functional", FUNCTIONALS)
def test_an_ensemble_gives_the_functional_of_its_members(functional):
    members = np.random.default_rng(0).gamma(2, size=(12, 10))
    members[6:] = members[6:].round()
    members[-1] = 0
    expected = [tcal.evaluate(row, functional).lower for row in members]
    np.testing.assert_allclose(point_forecast(members, functional), expected, atol=1e-12)


@pytest.mark.parametrize("functional", FUNCTIONALS)
def test_counts_give_the_functional_of_their_atoms(functional):
    atoms = np.arange(200)
    expected = [
        tcal.evaluate(atoms, functional, weights=stats.poisson(rate).pmf(atoms)).lower
        for rate in SHAPE
    ]
    np.testing.assert_allclose(point_forecast(stats.poisson(SHAPE), functional), expected, 1e-9)


@pytest.mark.parametrize("unit", [1, 1e-6, 1e6])
@pytest.mark.parametrize("new_style", [False, True])
def test_a_skewed_family_matches_its_closed_forms(unit, new_style):
    law = stats.gamma(SHAPE, scale=unit)
    forecast = stats.make_distribution(stats.gamma)(a=SHAPE) * unit if new_style else law

    def expectile_gap(z, shape):
        above = shape * stats.gamma.sf(z, shape + 1) - z * stats.gamma.sf(z, shape)
        return 0.8 * above - 0.2 * (above + z - shape)

    expectiles = [optimize.brentq(expectile_gap, 0, 100, args=(shape,)) for shape in SHAPE]
    for functional, expected in [
        ("mean", SHAPE * unit),
        ("quantile:0.9", law.ppf(0.9)),
        (lambda z, y: (y < z) - 0.9, law.ppf(0.9)),
        ("moment:2", SHAPE * (SHAPE + 1) * unit**2),
        ("expectile:0.8", np.multiply(expectiles, unit)),
    ]:
        np.testing.assert_allclose(point_forecast(forecast, functional), expected, rtol=1e-8)
    chance = point_forecast(forecast, f"exceedance:{1.7 * unit}")
    np.testing.assert_allclose(chance, law.sf(1.7 * unit), atol=1e-9)


@pytest.mark.parametrize("functional", ["huber:1", "logcosh:2", "median"])
def test_a_symmetric_family_gives_its_centre(functional):
    centre = np.array([-1.0, 0, 1e6])
    for forecast in (stats.cauchy(centre), stats.Normal(mu=centre, sigma=SHAPE)):
        np.testing.assert_allclose(point_forecast(forecast, functional), centre, 1e-12, 1e-8)


def test_listed_atoms_need_not_be_whole_numbers():
    law = stats.rv_discrete(values=([0.25, 1.5], [0.5, 0.5]))
    np.testing.assert_allclose(point_forecast(law(loc=[0, 1]), "moment:2"), [1.15625, 3.90625])


def test_a_shift_that_rounds_keeps_the_atoms():
    shift = np.array([0.1, 0.7, 2.3])
    for law in (stats.poisson(4, shift), stats.rv_discrete(values=([0.2, 4], [0.5, 0.5]))(shift)):
        np.testing.assert_allclose(point_forecast(law, "moment:2"), law.var() + law.mean() ** 2)


@pytest.mark.parametrize("chances", [[0.1, 0.5, 0.7], [[0.1, 0.5, 0.7], [0.2, 0.2, 0.9]]])
def test_a_parameter_may_be_a_vector(chances):
    p = np.array(chances)
    expected = (p * (1 - p)).sum(axis=-1) + p.sum(axis=-1) ** 2
    np.testing.assert_allclose(point_forecast(stats.poisson_binom(p), "moment:2"), expected)


def test_a_value_near_where_v_changes_sign_is_not_taken_for_a_location():
    mean = np.linspace(-1, 1, 41)
    forecast = stats.norm(mean, 0.6)
    np.testing.assert_allclose(point_forecast(forecast, "exceedance:0"), forecast.sf(0), 1e-8)
    np.testing.assert_allclose(point_forecast(forecast, "moment:2"), mean**2 + 0.36, 1e-8)
    chance = point_forecast(forecast, lambda z, y: z - (y > 0.5))
    np.testing.assert_allclose(chance, forecast.sf(0.5), 1e-8)


def test_a_very_rare_event_has_a_finite_chance():
    forecast = stats.norm(np.linspace(-9, -4, 21))
    chances = point_forecast(forecast, "exceedance:0")
    np.testing.assert_allclose(chances, forecast.sf(0), rtol=1e-8, atol=3e-15)


@pytest.mark.parametrize("functional", ["mean", "expectile:0.8", lambda z, y: z - y])
def test_a_functional_that_does_not_exist_is_refused(functional):
    with pytest.raises(tcal.InputError, match=r"no finite .* row 1"):
        point_forecast(stats.t([5, 1]), functional)


@pytest.mark.skipif(
    np.lib.NumpyVersion(scipy.__version__) < "1.17.0", reason="SciPy's far quantiles are NaN"
)
def test_a_family_without_a_formula_for_its_upper_tail():
    forecast = 2 * stats.make_distribution(stats.rice)(b=SHAPE[:2])
    second_moment = point_forecast(forecast, "moment:2")
    np.testing.assert_allclose(second_moment, 4 * (2 + SHAPE[:2] ** 2), rtol=1e-8)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
@pytest.mark.parametrize(("low", "high"), [(1, np.inf), (0.1, 0.3)])
def test_a_bare_functional_may_have_units_of_its_own(unit, low, high):
    chance = point_forecast(
        stats.norm(0, unit), lambda z, y: z - (y > low * unit) * (y < high * unit)
    )
    np.testing.assert_allclose(chance, stats.norm.cdf(high) - stats.norm.cdf(low), rtol=1e-8)


@pytest.mark.parametrize(
    "law",
    [
        stats.invweibull(0.8),
        stats.invweibull(0.4),
        stats.invweibull([3, 0.8], loc=100, scale=1e-6),
        stats.make_distribution(stats.invweibull)(c=0.4),
        stats.mielke(2, 0.7),
        stats.burr12(0.8, 0.9),
    ],
)
def test_a_mean_that_does_not_exist_is_refused(law):
    with pytest.raises(tcal.InputError, match="no finite"):
        point_forecast(law, "mean")


def test_a_mean_that_barely_exists_is_given():
    assert point_forecast(stats.pareto(1.001), "mean") == pytest.approx(1001)
    assert point_forecast(stats.vonmises(4, 1), "mean") == pytest.approx(1)
    assert point_forecast(stats.lognorm(8), "mean") == pytest.approx(np.exp(32))


@pytest.mark.parametrize("bare", [False, True])
def test_a_level_that_an_atom_reaches_exactly_gives_that_atom(bare):
    def quantile(law, level):
        return point_forecast(law, (lambda z, y: (y < z) - level) if bare else f"quantile:{level}")

    for k in (1, 2, 7, 70, 130, 290, 570, 930, 999):
        assert quantile(stats.bernoulli(k / 1000), (1000 - k) / 1000) == 0
        assert quantile(stats.bernoulli(k / 1000 + 1e-12), (1000 - k) / 1000) == 1
        assert quantile(stats.randint(1, 1001), k / 1000) == k
    assert quantile(stats.binom(2, 0.3), 0.49) == 0
    assert quantile(stats.geom(0.1), 0.19) == 2


class MeanOf(tcal.PiecewiseLinearFunctional):
    def __init__(self, transform):
        self.transform = transform

    def pieces(self, y):
        return tcal.Pieces(self.transform(y), [0.0], [np.full(len(y), 2.0)])


def test_the_mean_is_recognised_by_its_values():
    # No integral reaches far enough into this tail.
    assert point_forecast(stats.pareto(1.01), MeanOf(np.copy)) == pytest.approx(101)
    capped = MeanOf(lambda y: y if y.max() <= 50 else np.minimum(y, 50))
    assert point_forecast(stats.pareto(2), capped) == pytest.approx(2 - 1 / 50)
