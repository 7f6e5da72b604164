import numpy as np
import pandas as pd
import pytest

import tcal
from pareto_laws import LINE, bare_tanh
from tcal.builtin import Linear


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def table(rng, n=1500):
    numbers = {name: rng.uniform(-1, 1, n) for name in ("dose", "age", "unused")}
    return pd.DataFrame({**numbers, "site": rng.choice(["north", "south"], n)})


@pytest.mark.parametrize("functional", ["mean", "median", bare_tanh])
def test_a_slope_that_differs_by_group_is_named(functional, rng):
    X = table(rng)
    y = 2 * X.age + X.dose * (X.site == "south") + rng.normal(0, 0.5, len(X))
    found = tcal.misspecification("linear", X, y, functional)
    assert found.pvalue < 1e-4
    assert found.suggestions[0] == "an interaction of dose and site"
    assert found.worst_covariate in ("dose", "site")


@pytest.mark.parametrize(
    ("formula", "lacking"),
    [
        ("dose + age + I(age**2)", ("a term for site",)),
        ("dose + age + site", ("a curve in age",)),
        ("dose + age + I(age**2) + site", ()),
    ],
)
def test_what_a_formula_lacks_is_named(formula, lacking, rng):
    X = table(rng)
    y = 3 * X.dose + X.age**2 + (X.site == "south") + rng.normal(0, 0.5, len(X))
    found = tcal.misspecification(Linear(formula=formula), X, y, "mean", tradeoff=2)
    assert found.suggestions[:1] == lacking
    assert all(each in repr(found) for each in lacking)


def test_the_spread_is_the_mean_width_of_the_range(rng):
    (x, y), weights = LINE.sample(400, rng), rng.integers(0, 3, 400)
    lower, upper = tcal.sensitivity("linear", x, y, "mean", weights=weights).envelope(
        x, limits=False
    )
    found = tcal.misspecification("linear", x, y, "mean", weights=weights)
    assert [each.name for each in found.by_covariate] == ["x"]
    assert found.spread == pytest.approx(np.average(upper - lower, weights=weights))


def test_the_band_of_a_path_holds_at_all_thresholds_at_once(rng):
    """Windows that share no rows give independent fits, for which Šidák's level is exact."""
    x = rng.uniform(0, 3, 6000)
    data = "linear", x, x + rng.normal(0, 0.05, 6000), "mean"
    path = tcal.loss_path(*data, thresholds=[0.5, 1.5, 2.5], width=0.9, mixtures=0)
    assert (path.upper - path.lower) / path.standard_errors / 2 == pytest.approx(2.388, rel=0.03)
    assert len(repr(path).splitlines()) == 6
    assert path.to_frame()["upper x"].tolist() == path.upper[:, 1].tolist()


def test_the_report_leads_with_what_holds_and_what_to_add(rng):
    X = table(rng, 600)
    y = np.exp(X.age) + X.dose * (X.site == "south") + rng.normal(0, 0.3, 600)
    findings = tcal.report(tcal.fit("linear", X, y, "mean"), X, y).findings
    assert findings[0].startswith("The sign of intercept, dose and age holds under every loss")
    assert "an interaction of dose and site" in " ".join(findings)
