import numpy as np
import pytest
import statsmodels.api as sm

import fitting_laws as laws
import tcal

RNG = np.random.default_rng(0)
X = RNG.normal(size=300)
Y = X + (1 + abs(X)) * RNG.normal(size=300)
IDS = RNG.integers(0, 30, 300)


@pytest.mark.parametrize(
    ("dependence", "kind", "options", "factor"),
    [
        (None, "HC0", None, 1),
        (tcal.Serial(4), "HAC", {"maxlags": 4}, 1),
        (tcal.Clustered(IDS), "cluster", {"groups": IDS, "use_correction": False}, 30 / 29),
    ],
)
def test_the_sandwich_agrees_with_statsmodels(dependence, kind, options, factor):
    weights = 1 + IDS % 3
    theirs = sm.WLS(Y, sm.add_constant(X), weights).fit(cov_type=kind, cov_kwds=options)
    fit = tcal.fit(
        "linear", X, Y, "mean", weights=weights, dependence=dependence, small_sample=False
    )
    np.testing.assert_allclose(fit.covariance, factor * theirs.cov_params(), rtol=1e-9)


def test_plain_intervals_use_the_normal_quantile():
    theirs = sm.OLS(Y, sm.add_constant(X)).fit(cov_type="HC0").conf_int(0.2)
    fit = tcal.fit("linear", X, Y, "mean", small_sample=False)
    np.testing.assert_allclose(fit.confidence_intervals(0.8), theirs)


@pytest.mark.parametrize("spec", ["quantile:0.8", "expectile:0.8", "huber:1", "lp:1.7"])
def test_a_bare_function_gets_the_same_errors(spec):
    functional = tcal.registry().functional(spec)
    bare = tcal.fit("linear", X, Y, lambda z, y: functional(z, y))
    np.testing.assert_allclose(
        bare.standard_errors, tcal.fit("linear", X, Y, spec).standard_errors, rtol=1e-5
    )


def test_a_quantiles_error_approaches_the_closed_form():
    y = np.random.default_rng(1).exponential(size=100_000)
    fit = tcal.fit("constant", y, y, "quantile:0.9")
    assert fit.standard_errors[0] == pytest.approx(np.sqrt(0.09 / len(y)) / 0.1, rel=0.06)


@pytest.mark.parametrize("name", ["mean", "0.9-quantile", "Huber"])
def test_coverage_under_a_misspecified_model(name):
    loss, expected_v = laws.TARGETS[name]
    truth = laws.minimiser(laws.MISSPECIFIED, expected_v)
    assert 0.9 <= laws.coverage(laws.MISSPECIFIED, loss, truth, 150).mean() <= 0.99


@pytest.mark.parametrize(
    ("x", "y", "loss", "options", "reason"),
    [
        (X[:5], Y[:5], "quantile:0.9", {}, "Too few rows"),
        (X[:2], Y[:2], "mean", {}, "Too few rows"),
        (X, Y, tcal.Loss("mean", tcal.PointMass(0)), {}, "point mass"),
        (X, Y, "mean", {"bounds": (None, 0.5)}, "bound is active"),
        (X > 0, RNG.poisson(2, 300), "median", {}, "atom"),
        (X, np.maximum(Y, 0), "quantile:0.1", {}, "atom"),
    ],
)
def test_a_reason_stands_in_place_of_errors(x, y, loss, options, reason):
    fit = tcal.fit("linear", x, y, loss, **options)
    assert np.isfinite(fit.params).all()
    assert np.isnan(fit.standard_errors).all()
    assert reason in fit.why_no_errors
    assert reason in repr(fit)
