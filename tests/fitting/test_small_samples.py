"""The default errors: their formulas against dense matrices, and their coverage."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import interval_studies as studies
import tcal
from tcal.builtin import Linear, Parametric

RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 3))
Y = X[:, 0] + (1 + abs(X[:, 1])) * RNG.normal(size=90)
DESIGN = sm.add_constant(X)
IDS = np.repeat(np.arange(12), [1, 1, 2, 2, 3, 4, 5, 7, 10, 15, 20, 20])


def bell_mccaffrey(design, y, ids):
    """CR2's covariance and its exact degrees of freedom."""
    solver = np.linalg.pinv(design)
    residual_maker = np.eye(len(y)) - design @ solver
    units = []
    for own in (ids == each for each in np.unique(ids)):
        values, vectors = np.linalg.eigh(residual_maker[np.ix_(own, own)])
        root = (vectors * np.where(values > 1e-9, values, np.inf) ** -0.5) @ vectors.T
        units.append(solver[:, own] @ root @ residual_maker[own])
    units = np.array(units)
    grams = np.einsum("gkn,hkn->kgh", units, units)
    return (units @ y).T @ (units @ y), np.einsum("kgg->k", grams) ** 2 / (grams**2).sum((1, 2))


def test_independent_rows_get_hc2():
    expected = sm.OLS(Y, DESIGN).fit(cov_type="HC2").cov_params()
    np.testing.assert_allclose(tcal.fit("linear", X, Y, "mean").covariance, expected)


@pytest.mark.parametrize("ids", [IDS, np.arange(90)])
def test_clusters_get_cr2_and_nearly_its_degrees_of_freedom(ids):
    covariance, freedom = bell_mccaffrey(DESIGN, Y, ids)
    fit = tcal.fit("linear", X, Y, "mean", dependence=tcal.Clustered(ids))
    np.testing.assert_allclose(fit.covariance, covariance)
    assert (0.7 * freedom <= fit.degrees_of_freedom).all()
    assert (fit.degrees_of_freedom <= freedom).all()


def test_dummies_for_the_clusters_leave_the_slopes_their_errors():
    ids = np.arange(90) % 6
    wide = np.column_stack([X, np.eye(6)[ids][:, 1:]])
    fit = tcal.fit("linear", wide, Y, "mean", dependence=tcal.Clustered(ids))
    expected = bell_mccaffrey(sm.add_constant(wide), Y, ids)[0]
    np.testing.assert_allclose(fit.covariance[1:4, 1:4], expected[1:4, 1:4])
    assert np.isnan(fit.standard_errors[[0, 4, 5, 6, 7, 8]]).all()


def test_a_heavy_row_does_not_hide_its_error():
    weights = np.exp(2 * X[:, 2])
    solver = np.linalg.solve(DESIGN.T * weights @ DESIGN, DESIGN.T * weights)
    residual_maker = np.eye(90) - DESIGN @ solver
    squares = (residual_maker @ Y) ** 2 / (residual_maker**2).sum(axis=1)
    fit = tcal.fit("linear", X, Y, "mean", weights=weights)
    np.testing.assert_allclose(fit.covariance, solver * squares @ solver.T)


@pytest.mark.parametrize("loss", ["mean", "median", "huber:1"])
@pytest.mark.parametrize(
    ("rows", "dependence"), [(1, None), (9, tcal.Clustered(np.arange(90) // 9))]
)
def test_a_dummy_for_one_row_or_cluster_has_no_error(loss, rows, dependence):
    fit = tcal.fit("linear", np.c_[X, np.arange(90) < rows], Y, loss, dependence=dependence)
    assert np.isnan(fit.confidence_intervals()[-1]).all()
    assert np.isfinite(fit.confidence_intervals()[:-1]).all()
    assert "single row or cluster decides x3" in repr(fit)


@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("dummy of 2 rows", 1),  # on one degree of freedom, the other rows' variance is spare
        ("dummy of 5 rows", 0.985),
        ("3 of 20 clusters treated", 0.985),
        ("n = 100, 30 features", 0.985),
        ("n = 10, one feature", 0.985),
        ("exponential mean, n = 20", 0.985),
    ],
)
def test_coverage(name, most):
    held, _, withheld = studies.coverage(studies.fits()[name], 400, np.random.default_rng(7))
    assert 0.92 <= held <= most
    assert not withheld


def test_rows_of_zero_gradient_are_no_atom():
    held, width, withheld = studies.coverage(
        studies.censored_median(), 40, np.random.default_rng(7)
    )
    # Powell's variance for the slope is 1/(4·f(0)²·n·P(x > −½)·Var(x | x > −½)).
    precision = 400 * stats.norm.sf(-0.5) * stats.truncnorm(-0.5, np.inf).var()
    assert width == pytest.approx(1.96 / stats.norm(0, 0.5).pdf(0) / precision**0.5, rel=0.2)
    assert held >= 0.85
    assert not withheld


@pytest.mark.parametrize("seed", range(4))
def test_a_quantiles_errors_on_tied_data_ignore_order_and_units(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(30, size=401).astype(float)
    y, order = (0.37 * x + 4 * rng.normal(size=401)).round(1), rng.permutation(401)
    weights = rng.integers(1, 4, 401)
    expected = tcal.fit("linear", x, y, "quantile:0.7", weights=weights).standard_errors
    assert np.isfinite(expected).all()
    for unit in (1, 1e-3, 7.3):
        found = tcal.fit(
            "linear", x[order], unit * y[order], "quantile:0.7", weights=weights[order]
        )
        np.testing.assert_allclose(found.standard_errors / unit, expected, rtol=1e-6)


def test_the_pile_at_a_floor_is_not_taken_for_density():
    # Half of these rows lie just above the floor, within a window of the outcomes piled on it.
    level = np.repeat([-1, 0.06, 2], [500, 3000, 3000])
    y = np.maximum(0, level + np.random.default_rng(1).normal(size=6500))
    model = Parametric(lambda b, x: np.maximum(0, b[0] + x), [0.0])
    fit = tcal.fit(model, level, y, "median", "newton")
    assert fit.standard_errors[0] == pytest.approx((np.pi / 2 / 6000) ** 0.5, rel=0.2)


def test_a_log_link_takes_up_the_skew_of_counts():
    # The score interval for a Poisson mean is symmetric on the log scale.
    y = np.append(np.ones(12), np.zeros(2000))
    fit = tcal.fit(Linear(link="log"), np.empty((2012, 0)), y, "poisson")
    margins = np.abs(fit.confidence_intervals()[0] - fit.params)
    np.testing.assert_allclose(margins, 1.96 / 12**0.5, rtol=0.02)


def test_signs_are_not_scaled_up_for_leverage(monkeypatch):
    monkeypatch.setattr("tcal.fitting._sandwich._TIED_SHARE", 1.0)
    fits = (tcal.fit("linear", X, Y, "median", small_sample=each) for each in (True, False))
    np.testing.assert_allclose(*(fit.standard_errors for fit in fits))


def test_rows_on_the_fit_do_not_overstate_the_density():
    case = studies.regression(200, 5, "quantile:0.9")
    assert 0.91 <= studies.coverage(case, 200, np.random.default_rng(7))[0] <= 0.985


def test_plain_errors_of_a_median_with_few_rows_a_parameter_are_of_the_right_order():
    rng = np.random.default_rng(0)
    samples = [(rng.normal(size=(100, 29)), rng.normal(size=100)) for _ in range(8)]
    fits = [tcal.fit("linear", X, y, "median", small_sample=False) for X, y in samples]
    errors = np.median([each.standard_errors for each in fits])
    assert 1 < errors / np.sqrt(np.pi / 2 / (100 - 30)) < 1.45
