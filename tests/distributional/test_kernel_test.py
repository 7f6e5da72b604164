import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import tcal
from tcal.distributional import kernel_test

UNIT = {"prediction_scale": 1, "outcome_scale": 1}
FLAT = {"prediction_scale": 1e15, "outcome_scale": 1}


def k(a, b):
    return np.exp(-0.5 * np.subtract.outer(a, b) ** 2)


def brute_force(y, atoms, masses):
    """The matrix of residual products, for forecasts with masses on atoms."""
    mixed = np.einsum("ia,iaj->ij", masses, k(atoms, y))
    between = np.einsum("ia,iajb,jb->ij", masses, k(atoms, atoms), masses)
    return k(y, y) - mixed - mixed.T + between


def off_diagonal(h):
    return h[~np.eye(len(h), dtype=bool)].mean()


def normal_sample(n, seed=0):
    rng = np.random.default_rng(seed)
    mean, sd = rng.normal(size=n), rng.uniform(0.2, 1.5, n)
    return rng.normal(mean, sd), mean, sd


@pytest.mark.parametrize(("first", "second"), [(1, 1), (0.4, 2.5)])
def test_the_closed_forms_agree_with_numerical_integration(first, second):
    y, mean, sd = normal_sample(6)
    nodes, masses = np.polynomial.hermite_e.hermegauss(120)
    masses, atoms = masses / masses.sum(), mean[:, None] + sd[:, None] * nodes
    distance = np.sqrt((atoms[:, None] - atoms) ** 2 @ masses)
    h = np.exp(-distance / first) * brute_force(y / second, atoms / second, np.tile(masses, (6, 1)))
    scales = {"prediction_scale": first, "outcome_scale": second}
    for forecast in (stats.norm(mean, sd), stats.Normal(mu=mean, sigma=sd)):
        for options, expected in [
            ({}, off_diagonal(h)),
            ({"estimator": "biased"}, h.mean()),
            ({"block_size": 6}, off_diagonal(h)),
        ]:
            result = kernel_test(y, forecast, **scales, **options)
            assert result.statistic == pytest.approx(expected, abs=1e-12)


def test_quadrature_agrees_with_the_closed_forms():
    y, mean, sd = normal_sample(30)
    closed, general = (
        kernel_test(y, forecast, estimator="biased", **UNIT).statistic
        for forecast in (stats.norm(mean, sd), stats.t(1e12, mean, sd))
    )
    assert general == pytest.approx(closed, rel=1e-3)


def test_counts_are_summed_over_their_atoms():
    rate, y = np.array([0.1, 1, 2.5, 6]), np.array([0.0, 3, 2, 4])
    atoms = np.tile(np.arange(50.0), (4, 1))
    h = brute_force(y, atoms, stats.poisson(rate[:, None]).pmf(atoms))
    result = kernel_test(y, stats.poisson(rate), **FLAT)
    assert result.statistic == pytest.approx(off_diagonal(h), abs=1e-7)


@pytest.mark.parametrize("spread", [1, 300])
def test_ensemble_terms_never_pair_a_member_with_itself(spread):
    values = spread * np.random.default_rng(0).standard_t(2, (40, 6))
    y, members = values[:, 0], values[:, 1:]
    h = brute_force(y, members, np.full((40, 5), 0.2))
    for row, own in enumerate(members):
        h[row, row] += off_diagonal(k(own, own)) - k(own, own).mean()
    for options, expected in [
        ({}, off_diagonal(h)),
        ({"block_size": 40}, off_diagonal(h)),
        ({"estimator": "biased"}, h.mean()),
    ]:
        result = kernel_test(y, members, **FLAT, **options)
        assert result.statistic == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("block_size", [2, 4])
def test_blocks_average_to_the_unbiased_estimate(block_size):
    y, mean, sd = normal_sample(11)
    forecast = stats.Normal(mu=mean - 1, sigma=sd)
    blocks = [kernel_test(y, forecast, block_size=block_size, rng=r).statistic for r in range(100)]
    assert np.mean(blocks) == pytest.approx(
        kernel_test(y, forecast).statistic, abs=3.5 * stats.sem(blocks)
    )


@pytest.mark.parametrize("estimator", ["unbiased", "block"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-170, 0), (1e160, 0), (1, 1e6)])
def test_units_do_not_matter(estimator, scale, shift):
    y, mean, sd = normal_sample(60)
    members = np.random.default_rng(1).normal(mean, sd, (8, 60)).T.round()
    for forecast in (
        lambda a, b: stats.norm(a * mean + b, a * sd),
        lambda a, b: stats.gamma(4, a * (mean - 2 * sd) + b, a * sd / 2),
        lambda a, b: a * members + b,
    ):
        first = kernel_test(y, forecast(1, 0), estimator=estimator)
        second = kernel_test(scale * y + shift, forecast(scale, shift), estimator=estimator)
        assert second.pvalue == pytest.approx(first.pvalue, rel=1e-5)
        assert second.statistic == pytest.approx(first.statistic, rel=1e-5)


def test_row_order_does_not_matter():
    y, mean, sd = normal_sample(200)
    first, second = (
        kernel_test(y[rows], stats.norm(mean[rows], sd[rows])).statistic
        for rows in (slice(None), np.argsort(y))
    )
    assert first == pytest.approx(second)


def test_calibrated_ensembles_keep_the_level_and_narrow_ones_fail():
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(200, 100, 5))
    pvalues = np.array([kernel_test(s[:, 0], s[:, 1:], draws=19).pvalue for s in samples])
    assert 0.01 <= np.mean(pvalues <= 0.05) <= 0.09
    assert kernel_test(3 * samples[0, :, 0], samples[0, :, 1:]).pvalue < 0.01


@pytest.mark.parametrize("estimator", ["unbiased", "block"])
def test_no_events_refute_only_a_forecast_that_expects_many(estimator):
    y = np.zeros(100)
    assert kernel_test(y, stats.bernoulli(0.005), estimator=estimator).pvalue > 0.1
    assert kernel_test(y, stats.bernoulli(0.5), estimator=estimator).pvalue < 0.01


@pytest.mark.parametrize("estimator", ["unbiased", "biased", "block"])
@pytest.mark.parametrize("y", [np.arange(30.0), np.zeros(30)])
def test_a_perfect_forecast_has_pvalue_one(estimator, y):
    assert kernel_test(y, np.column_stack([y, y, y]), estimator=estimator).pvalue == 1


def test_large_samples_use_blocks_in_linear_memory():
    y, mean, sd = normal_sample(100_000)
    forecast = stats.norm(mean + 0.2, sd)
    tracemalloc.start()
    result = kernel_test(y, forecast)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result.estimator, result.pvalue < 1e-6) == ("block", True)
    assert "block estimator" in repr(pickle.loads(pickle.dumps(result)))
    assert peak < 12 * 3 * y.nbytes
    with pytest.raises(tcal.InputError, match="at most 2,000 rows"):
        kernel_test(y, forecast, estimator="unbiased")


@pytest.mark.parametrize(("n", "options"), [(20, {"draws": 300_000}), (3000, {"block_size": 50})])
def test_workers_do_not_change_the_answer(n, options):
    y, mean, sd = normal_sample(n)
    with ThreadPoolExecutor(2) as executor:
        shared = kernel_test(y, stats.norm(mean, sd), executor=executor, **options)
    assert shared.pvalue == kernel_test(y, stats.norm(mean, sd), **options).pvalue


@pytest.mark.parametrize(
    "options",
    [{"estimator": "fast"}, {"outcome_scale": 0}, {"draws": 0}, {"block_size": 1}, {"rng": -1}],
)
def test_bad_options_are_named(options):
    with pytest.raises(tcal.InputError, match=next(iter(options))):
        kernel_test([0, 1, 2], stats.norm(), **options)


@pytest.mark.parametrize(
    ("family", "size"),
    [
        *((stats.poisson, size) for size in (5e5, 1e7, 1e10)),
        (lambda mean: stats.binom(np.rint(4 * mean), 0.25), 1e7),
    ],
)
def test_huge_counts_give_what_their_normal_approximation_gives(family, size):
    rng = np.random.default_rng(0)
    law = family(size * rng.uniform(1, 3, 40))
    y = np.rint(law.mean() + law.std() * rng.normal(size=40))
    normal = stats.norm(law.mean(), law.std())
    found, expected = kernel_test(y, law), kernel_test(y, normal)
    assert found.statistic == pytest.approx(expected.statistic, rel=0.01)
    assert found.pvalue == pytest.approx(expected.pvalue, abs=0.05)
