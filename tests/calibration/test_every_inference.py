"""What holds for every test, band and interval."""

import pickle
import tracemalloc

import numpy as np
import pytest
from matplotlib.figure import Figure

import tcal

# Each entry calls one function, and reads numbers off its result that have no units.
CALLS = {
    "calibration_test": (
        lambda y, z, r, f, **k: tcal.calibration_test(y, z, f, **k),
        lambda a: a.pvalue,
    ),
    "calibration_by": (
        lambda y, z, r, f, **k: tcal.calibration_by(y, z, f, r, **k),
        lambda a: a.pvalue,
    ),
    "score_test": (tcal.score_test, lambda a: a.pvalue),
    "dominance_test": (tcal.dominance_test, lambda a: a.pvalue),
    "skill_score": (tcal.skill_score, lambda a: a.interval),
    "murphy_difference": (
        tcal.murphy_difference,
        lambda a: np.max(a.simultaneous) / np.min(a.pointwise),
    ),
    "reliability": (
        lambda y, z, r, f, **k: tcal.reliability(y, z, f, band="confidence", resamples=19, **k),
        lambda a: (a.upper - a.lower) / np.ptp(a.knots),
    ),
    "decomposition_intervals": (
        lambda y, z, r, f, **k: tcal.decomposition_intervals(y, z, f, resamples=2, rng=1, **k),
        lambda a: np.divide(a.discrimination.interval, a.score.value),
    ),
}
every_call = pytest.mark.parametrize("name", CALLS)


def numbers(name, *arguments, **options):
    call, read = CALLS[name]
    return read(call(*arguments, **options))


def sample(n=240):
    rng = np.random.default_rng(8)
    z = rng.normal(size=n)
    y, rival = z + rng.gamma(2, size=n) - 1.9, z + 0.2 * rng.normal(size=n)
    return np.array([y, z, rival]), rng.lognormal(size=n)


@every_call
@pytest.mark.parametrize("spec", ["mean", "median", "huber:{}"])
@pytest.mark.parametrize("dependence", [None, tcal.Serial(3), tcal.Clustered(np.arange(240) // 4)])
def test_units_and_origin_do_not_matter(name, spec, dependence):
    columns, w = sample()
    expected = numbers(name, *columns, spec.format(1), weights=w, dependence=dependence)
    for scale, origin in ((1e-6, 0), (1e6, 0), (1e100, 0), (1, 1000)):
        options = {"weights": w * 1e300, "dependence": dependence}
        found = numbers(name, *(scale * columns + origin), spec.format(scale), **options)
        np.testing.assert_allclose(found, expected, rtol=1e-5)


@every_call
def test_weightless_rows_are_absent(name):
    columns, w = sample()
    w[::3] = 0
    expected = numbers(name, *columns[:, w > 0], "mean", weights=w[w > 0])
    np.testing.assert_allclose(numbers(name, *columns, "mean", weights=w), expected)


@pytest.mark.parametrize("name", [name for name in CALLS if name != "decomposition_intervals"])
@pytest.mark.parametrize("functional", ["mean", "median"])
def test_row_order_does_not_matter(name, functional):
    columns = sample()[0].round(1)
    expected = numbers(name, *columns, functional)
    found = numbers(name, *columns[:, np.argsort(columns[0])], functional)
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("name", ["calibration_test", "calibration_by", "dominance_test"])
def test_a_bare_function_agrees_with_the_built_in(name):
    columns = sample()[0].round()
    found = numbers(name, *columns, lambda z, y: (y < z) - 0.5)
    assert found == pytest.approx(numbers(name, *columns, "median"))


@every_call
@pytest.mark.parametrize(
    "functional", ["mean", "quantile:0.9", "exceedance:0", lambda z, y: np.tanh(z - y)]
)
def test_degenerate_samples_give_numbers(name, functional):
    rng = np.random.default_rng(0)
    for n in (1, 2, 3, 12):
        for levels in ([1, 1, 1], [2, 1, 3], [1, 3, 2], [9, 9, 9]):
            y, z, rival = rng.integers(levels, size=(n, 3)).T / 2
            for dependence in (None, tcal.Serial()):
                try:
                    result = CALLS[name][0](y, z, rival, functional, dependence=dependence)
                except tcal.InputError as error:
                    assert "two rows" in str(error) or "has no loss" in str(error)
                else:
                    assert "nan" not in repr(result)
                    assert 0 <= getattr(result, "pvalue", 0) <= 1
                    for field in ("lower", "upper", "interval", "simultaneous"):
                        assert not np.isnan(getattr(result, field, 0)).any()


@every_call
def test_results_print_pickle_and_plot(name):
    columns, _ = sample()
    columns[0] += 0.5
    result = CALLS[name][0](*columns, "mean")
    pickled = pickle.dumps(result)
    columns[:] = 0
    assert repr(pickle.loads(pickled)) == repr(result)
    assert "rows are independent" in repr(result)
    if hasattr(result, "plot"):
        ax = result.plot(Figure().subplots())
        assert ax.lines
        assert ax.get_xlabel()


@every_call
@pytest.mark.parametrize("dependence", [None, tcal.Serial()])
def test_memory_is_linear(name, dependence):
    numbers(name, *sample()[0], "mean", dependence=dependence)
    columns, _ = sample(100_000)
    tracemalloc.start()
    numbers(name, *columns, "mean", dependence=dependence)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= 12 * columns[:2].nbytes
