"""The CRPS against its definition and against scoringrules."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scoringrules as sr
import xarray as xr
from numpy.testing import assert_allclose
from scipy import integrate, stats

import tcal
from tcal.distributional import Ensemble, crps

RNG = np.random.default_rng(0)
N = 40
CENTRE = RNG.uniform(1, 6, N)
Y = CENTRE + RNG.normal(size=N)
MEMBERS = CENTRE[:, None] + RNG.normal(size=(N, 7))
COUNTS = RNG.poisson(CENTRE)


def by_pairs(y, members, fair=False, chain=lambda x: x):
    x = chain(members[~np.isnan(members)])
    pairs = np.abs(x[:, None] - x).sum() / (len(x) * (len(x) - fair))
    return np.abs(x - chain(y)).mean() - pairs / 2


@pytest.mark.parametrize(("fair", "estimator"), [(False, "nrg"), (True, "fair")])
def test_ensembles_agree_with_scoringrules(fair, estimator):
    for y, members in ((Y, MEMBERS), (Y.round(), MEMBERS.round())):
        expected = sr.crps_ensemble(y, members, estimator=estimator, backend="numpy")
        assert_allclose(crps(y, members, fair=fair).per_row, expected, atol=1e-14)


def as_new_kind(family, **parameters):
    return stats.make_distribution(family)(**parameters)


@pytest.mark.parametrize(
    ("y", "forecast", "peer"),
    [
        (Y, stats.norm(CENTRE, 2), lambda: sr.crps_normal(Y, CENTRE, 2.0, backend="numpy")),
        (
            Y,
            stats.Normal(mu=CENTRE, sigma=2),
            lambda: sr.crps_normal(Y, CENTRE, 2.0, backend="numpy"),
        ),
        (
            Y - 2,
            stats.gamma(CENTRE / 4, scale=3),
            lambda: sr.crps_gamma(Y - 2, CENTRE / 4, scale=3.0, backend="numpy"),
        ),
        (
            Y,
            as_new_kind(stats.gamma, a=CENTRE),
            lambda: sr.crps_gamma(Y, CENTRE, 1.0, backend="numpy"),
        ),
        (COUNTS, stats.poisson(CENTRE), lambda: sr.crps_poisson(COUNTS, CENTRE, backend="numpy")),
        (Y, stats.logistic(CENTRE, 2), lambda: sr.crps_logistic(Y, CENTRE, 2.0, backend="numpy")),
        (
            Y**2,
            stats.lognorm(0.7, scale=CENTRE),
            lambda: sr.crps_lognormal(Y**2, np.log(CENTRE), 0.7, backend="numpy"),
        ),
        (Y, stats.t(1.5, CENTRE, 2), lambda: sr.crps_t(Y, 1.5, CENTRE, 2.0, backend="numpy")),
        (
            COUNTS,
            stats.nbinom(CENTRE, 0.4),
            lambda: sr.crps_negbinom(COUNTS, CENTRE, 0.4, backend="numpy"),
        ),
    ],
)
def test_distributions_agree_with_scoringrules(y, forecast, peer):
    assert_allclose(crps(y, forecast).per_row, peer(), rtol=1e-8)
    # The same measure in a form that no formula serves.
    halves = tcal.Uniform(-np.inf, 2.5) + tcal.Uniform(2.5, np.inf)
    assert_allclose(crps(y, forecast, halves).per_row, peer(), rtol=1e-8)


def test_a_cauchy_has_a_score_and_a_heavier_tail_has_none():
    assert crps([0], stats.cauchy()).score == pytest.approx(np.log(4) / np.pi)
    with pytest.raises(tcal.InputError, match="tails so heavy"):
        crps([2], stats.pareto(0.5))


def test_outcomes_off_a_poisson_s_atoms():
    y, atoms = np.array([-1.5, 0.25, 2.75]), np.arange(60)
    masses = stats.poisson.pmf(atoms, 3)
    spread = masses @ np.abs(atoms - atoms[:, None]) @ masses / 2
    assert_allclose(crps(y, stats.poisson(3)).per_row, np.abs(atoms - y[:, None]) @ masses - spread)


def test_a_huge_poisson_is_normal():
    expected = sr.crps_normal(1e9 + 2e4, 1e9, 1e9**0.5, backend="numpy")
    assert crps([1e9 + 2e4], stats.poisson(1e9)).score == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("fair", [False, True])
@pytest.mark.parametrize(
    ("measure", "chain"),
    [
        (None, lambda x: x),
        (tcal.Uniform(3, np.inf), lambda x: np.maximum(x, 3)),
        (tcal.Density(lambda eta: stats.norm.pdf(eta, 3)), lambda x: stats.norm.cdf(x, 3)),
        (2 * tcal.PointMass(3), lambda x: 2.0 * (x >= 3)),
    ],
)
def test_threshold_weights_and_missing_members(measure, chain, fair):
    members = MEMBERS.round(1)
    members[:, :5][np.random.default_rng(1).random((N, 5)) < 0.3] = np.nan
    expected = [by_pairs(y, row, fair, chain) for y, row in zip(Y, members, strict=True)]
    assert_allclose(crps(Y, members, measure, fair).per_row, expected, atol=1e-9)


@pytest.mark.parametrize("forecast", [stats.gamma(2.5), stats.norm(3), stats.poisson(2.5)])
def test_threshold_weights_of_a_distribution(forecast):
    def brier(eta, y):
        return (forecast.cdf(eta) - (y <= eta)) ** 2

    measure = tcal.Uniform(2, 4) + tcal.PointMass(2.5)
    expected = [
        integrate.quad(brier, 2, 4, (y,), points=[3, 3.5])[0] + brier(2.5, y) for y in (0, 3.5, 90)
    ]
    assert_allclose(crps([0, 3.5, 90], forecast, measure).per_row, expected)


@pytest.mark.parametrize(
    "make",
    [
        np.ma.masked_invalid,
        lambda x: np.where(np.isnan(x), None, x).tolist(),
        lambda x: pd.DataFrame(x).astype("Float64"),
        lambda x: pl.DataFrame(x, nan_to_null=True),
    ],
)
def test_every_way_to_miss_a_member(make):
    members = np.array([[0, 2, np.nan], [np.nan, 1, 3]])
    assert crps([1, 4], make(members)).per_row.tolist() == [0.5, 1.5]


@pytest.mark.parametrize("size", [2, 7])
@pytest.mark.parametrize("measure", [tcal.Lebesgue(), tcal.Uniform(5, np.inf)])
def test_the_parts_are_integrals_over_the_levels(size, measure):
    members, weights = np.sort(MEMBERS[:, :size]), 1 + np.arange(N) % 3
    levels = (np.arange(280) + 0.5) / 280
    parts = [
        tcal.decompose(
            Y, members[:, int(a * size)], tcal.Loss(f"quantile:{a}", measure), weights=weights
        )
        for a in levels
    ]
    result = crps(Y, members, measure, weights=weights)
    for part in ("score", "miscalibration", "discrimination", "uncertainty"):
        expected = 2 * np.mean([getattr(each, part) for each in parts])
        assert getattr(result, part) == pytest.approx(expected, abs=0.005 * result.uncertainty)


def test_the_parts_of_a_constant_and_of_a_perfect_forecast():
    constant, perfect = crps(Y, np.tile(Y, (N, 1))), crps(Y, Y)
    assert constant.score == pytest.approx(constant.uncertainty)
    assert (constant.miscalibration, constant.discrimination) == pytest.approx((0, 0), abs=1e-12)
    assert (perfect.score, perfect.discrimination) == (0, perfect.uncertainty)
    assert crps([3], stats.norm()).uncertainty == 0


def test_weights_repeat_rows_and_inputs_may_change_later():
    weights, y, centre = np.arange(N) % 3, Y.copy(), CENTRE.copy()
    weighted = crps(y, stats.norm(centre), weights=weights)
    y[:] = centre[:] = 0
    repeated = crps(Y.repeat(weights), stats.norm(CENTRE.repeat(weights)))
    assert_allclose(weighted.to_frame(), repeated.to_frame())
    assert len(weighted.per_row) == N


def test_a_field_with_lead_times():
    coords = {"time": np.arange(5), "lat": [10, 20, 30, 40]}
    y = xr.DataArray(Y[:20].reshape(5, 4), coords)
    draws = xr.DataArray(MEMBERS.reshape(5, 4, 2, 7), coords | {"lead": [1, 2], "run": range(7)})
    forecast = draws.transpose("run", "lead", ...).isel(lat=[2, 0, 3, 1])
    spread = np.abs(draws - draws.rename(run="other")).mean(["run", "other"])
    expected = np.abs(draws - y).mean("run") - spread / 2
    result = crps(y, forecast, member="run", weights=y.lat)
    xr.testing.assert_allclose(result.to_xarray(), expected)
    assert result.score == pytest.approx(expected.weighted(y.lat).mean().item())
    with pytest.raises(tcal.InputError, match="Name it with member="):
        crps(y, forecast)

    centre = draws.mean("run")
    normal = sr.crps_normal(y.values[..., None], centre.values, 2.0, backend="numpy")
    assert_allclose(crps(y, stats.norm(centre.T, 2)).to_xarray(), normal)
    climate = crps(y, y.rename(time="member")).to_xarray()
    assert climate[1, 2] == pytest.approx(by_pairs(y.values[1, 2], y.values[:, 2]))


@pytest.mark.parametrize(
    ("forecast", "options", "message"),
    [
        ([[0, 1], [np.nan, np.nan]], {}, "too few members in row 1"),
        ([[0, np.nan], [0, 1]], {"fair": True}, "row 0: the fair CRPS needs two"),
        ([[0, 1, 2], [np.nan, np.inf, 0]], {}, "infinite value in row 1"),
        ([[0, 1]], {}, "y has 2 rows"),
        ([[0, "a"], [0, 1]], {}, "real numbers"),
        ([[0, 1], [-1, 1]], {"measure": tcal.Power(1)}, "-1 in row 1, outside"),
        ([[0, 1], [0, 1]], {"measure": 5}, "measure must be"),
        (pd.DataFrame({"low": [0, 1], "high": [2, 3]}), {}, "set of quantiles"),
    ],
)
def test_refusals(forecast, options, message):
    with pytest.raises(tcal.InputError, match=message):
        crps([1, 2], forecast, **options)


def test_it_prints_and_plots():
    result = crps(Y, Ensemble(MEMBERS), fair=True)
    assert repr(result).startswith("Mean fair CRPS of 40 rows")
    assert len(result.plot().lines) >= 4
