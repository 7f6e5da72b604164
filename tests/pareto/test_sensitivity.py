import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import tcal
from pareto_laws import CUBIC, LOGISTIC, counts
from sensitivity_laws import FUNCTIONALS, Regression, bare, corner_fits, study
from tcal.builtin import Linear, Parametric
from tcal.fitting import Tilting


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def ends(found):
    return np.array([found.lower, found.lowest, found.highest, found.upper])


@pytest.mark.parametrize(
    ("kind", "tradeoff", "atol"), [("mean", 4, 1e-5), ("mean", 3, 2e-3), ("bare V", 4, 1e-5)]
)
def test_the_range_is_that_of_brute_force_over_all_corners(kind, tradeoff, atol, rng):
    data, _ = Regression(kind, 3, wrong=True).sample(2000, rng)
    _, X, y, _ = data
    found = tcal.sensitivity(*data, tradeoff)
    v = (lambda z: z - y) if kind == "mean" else (lambda z: bare(z, y))
    fits = corner_fits(np.column_stack([np.ones(2000), X]), v, found.params, tradeoff)
    assert_allclose([found.lowest, found.highest], [fits.min(axis=0), fits.max(axis=0)], atol=atol)
    lowest, highest = found.envelope(X[:9], limits=False)
    predicted = fits[:, :1] + fits[:, 1:] @ X[:9].T
    assert_allclose([lowest, highest], [predicted.min(axis=0), predicted.max(axis=0)], atol=1e-3)


@pytest.mark.parametrize(
    ("model", "loss", "atol"),
    [
        ("linear", "quantile:0.8", 0.25),
        (Linear(link="log"), "gamma", 0.01),
        ("linear", "poisson", 0.01),
        (Parametric(lambda b, x: b[0] * x ** b[1], [1, 1]), "mean", 0.01),
    ],
)
def test_a_refit_is_the_fit_under_the_tilted_loss(model, loss, atol, rng):
    x, weights = rng.uniform(1, 3, (2, 600))
    y = (2 + np.exp(x) / 2) * rng.gamma(30, 1 / 30, 600)
    found = tcal.sensitivity(model, x, y, loss, weights=weights)
    best, base = found.fits[:, 1].argmax(), found.fit.loss
    tilt = tcal.Density(
        lambda eta: np.interp(eta, found.knots, found.tilts[best]) * base.measure.density(eta),
        base.domain,
    )
    tilted = tcal.Loss(base.functional, tilt)
    refit = tcal.fit(model, x, y, tilted, "newton", weights=weights, start=found.params)
    assert abs(refit.params[1] - found.highest[1]) < atol * refit.standard_errors[1]
    assert found.upper[1] > refit.params[1] + 1.7 * refit.standard_errors[1]


@pytest.mark.parametrize("kind", FUNCTIONALS)
def test_limits_nest_from_the_plain_interval(kind, rng):
    data, options = Regression(kind, 3, clustered=True, noise=3).sample(300, rng)
    plain = tcal.fit(*data, **options)
    nested = np.array([ends(tcal.sensitivity(*data, g, **options)) for g in (1, 1.2, 2.5, 3, 4)])
    assert_allclose(nested[0, [0, 3]].T, plain.confidence_intervals())
    assert_allclose(nested[0, 1:3], [plain.params] * 2)
    assert (np.diff(nested[:, :2], axis=0) <= 0).all()
    assert (np.diff(nested[:, 2:], axis=0) >= 0).all()
    assert (np.diff(nested, axis=1) >= 0).all()


def test_the_breakdown_is_where_the_limits_reach_zero(rng):
    X = rng.normal(size=(500, 3))
    data = "linear", X, X @ [2, 0.1, 0] + rng.normal(size=500), "mean"
    _, strong, weak, none = tcal.sensitivity(*data, knots=3).breakdown
    assert (strong, none) == (np.inf, 1)
    before, after = (tcal.sensitivity(*data, weak * f, 3).lower[2] for f in (1, 1.001))
    assert before > 0 > after


def test_the_limits_cover_the_true_range_and_little_more(rng):
    covered, widths, rejected = study(Regression("mean", 2, wrong=True), 1000, 20, rng)
    assert covered.mean() > 0.9
    assert 0.8 < np.median(widths) < 1.3
    assert rejected.mean() > 0.9


def test_the_size_of_the_test_with_few_clusters_a_parameter(rng):
    samples = (Regression("mean", 10, clustered=True).sample(300, rng) for _ in range(60))
    pvalues = np.array([tcal.sensitivity(*d, 1, **options).pvalues for d, options in samples])
    assert 0.02 < np.mean(pvalues <= 0.05) < 0.07


def test_a_parameter_may_ignore_the_loss_in_a_wrong_model(rng):
    pvalues = []
    for X in rng.uniform(-1.5, 1.5, (100, 400, 2)):
        y = np.exp(X[:, 0]) + rng.normal(0, 0.2, 400)
        pvalues.append(tcal.sensitivity("linear", X, y, "mean", 1).pvalues[1:])
    assert np.max(pvalues, axis=0)[0] < 1e-4
    assert 0.1 < np.mean(np.array(pvalues)[:, 1] <= 0.2) < 0.3


def test_errors_allow_for_the_knots_being_estimates(rng):
    """Without noise in y, the fit under one tilt varies with the sample's knots too."""
    refits = []
    for x in rng.uniform(-1.5, 1.5, (100, 500)):
        tilting = Tilting.of(tcal.fit("linear", x, x * x + 3 * x, "mean"), 5)
        refits.append(tilting.refit(np.array([1.0, 4, 4, 4, 1]), tilting.plain))
    fixed, moving = np.mean([each.covariances[:, 1, 1] for each in refits], axis=0) ** 0.5
    seen = np.std([each.params[1] for each in refits])
    assert moving == pytest.approx(seen, rel=0.15)
    assert fixed != pytest.approx(seen, rel=0.2)


def test_limits_stay_narrow_where_predictions_vary_little_beside_the_noise(rng):
    """The raw t′ term of the bread is then mostly noise."""
    assert np.median(study(Regression("mean", 5, noise=5), 300, 5, rng)[1]) < 2


@pytest.mark.parametrize("law", [LOGISTIC, CUBIC])
def test_in_example_4_3_the_set_grows_within_the_paper_s(law):
    x = np.linspace(-law.reach, law.reach, 1000)
    slopes = []
    for tradeoff, knots in ((4, 5), (32, 5), (32, 12)):
        found = tcal.sensitivity("linear", x, law.curve(x), "mean", tradeoff, knots)
        assert law.optimal(found.fits).all()
        slopes.append(found.highest[1] - found.lowest[1])
    assert slopes[0] < slopes[1] < slopes[2]


def test_units_order_and_weightless_rows_change_nothing(rng):
    x, y = CUBIC.sample(500, rng)
    expected = tcal.sensitivity("linear", x, y, "mean")
    x, y, weights = np.append(x[::-1], 9), np.append(y[::-1], 99), np.append(np.full(500, 3), 0)
    found = tcal.sensitivity("linear", 1e-3 * x + 50, 1e120 * y, "mean", weights=weights)
    assert_allclose(ends(found)[:, 1], 1e123 * ends(expected)[:, 1], rtol=1e-4)
    assert found.pvalues[1] == pytest.approx(expected.pvalues[1], rel=1e-3)


def test_formulas_text_and_offsets(rng):
    X = pd.DataFrame({"age": rng.uniform(0, 2, 900), "town": rng.choice([*"abc"], 900)})
    exposure = rng.uniform(1, 9, 900)
    y = rng.poisson(exposure * np.exp(X.age + (X.town == "b")))
    model, offset = Linear(link="log", formula="age + town"), np.log(exposure)
    found = tcal.sensitivity(model, X, y, "poisson", offset=offset)
    truth = np.array([0, 1, 1, 0])
    assert ((found.lower < truth) & (truth < found.upper)).all()
    lower, upper = found.envelope({"age": [0.0], "town": ["a"]}, offset=[1])
    assert_allclose(np.log([*lower, *upper]) - 1, [found.lower[0], found.upper[0]], atol=0.005)
    assert "town[T.b]" in repr(pickle.loads(pickle.dumps(found)))
    assert found.plot(Figure().subplots(), param="age").get_ylabel() == "age"


@pytest.mark.parametrize("model", ["constant", "linear"])
def test_a_saturated_model_does_not_depend_on_the_loss(model, rng):
    X = {"group": rng.choice([*"abc"], 300)}
    found = tcal.sensitivity(model, X, (X["group"] == "a") + rng.normal(size=300), "mean")
    assert_allclose(found.lowest, found.highest, atol=1e-6)
    assert (found.pvalues == 1).all()


def test_rounding_errors_are_no_evidence(rng):
    x = rng.uniform(0, 2, 600)
    assert (tcal.sensitivity("linear", x, 1 + 2 * x, "mean").pvalues == 1).all()


def test_limits_are_withheld_with_the_fit_s_reason(rng):
    found = tcal.sensitivity("linear", *counts(500, rng), "median")
    assert np.isnan([found.lower, found.upper, found.pvalues, found.breakdown]).all()
    assert np.isnan(found.envelope([1])).all()
    assert_allclose([found.lowest, found.highest], [[1, 2]] * 2, atol=0.4)
    assert "atom" in repr(found)


def test_refits_keep_to_the_model_s_bounds(rng):
    class Capped(Linear):
        def bounds(self, X):
            return np.full(2, -np.inf), np.array([np.inf, 1.45])

    found = tcal.sensitivity(Capped(), *CUBIC.sample(2000, rng), "mean")
    assert found.params[1] < found.highest[1] == pytest.approx(1.45)
    assert "stopped short" not in repr(found)


@pytest.mark.parametrize(
    "options", [{"tradeoff": 0.5}, {"tradeoff": np.inf}, {"knots": 1}, {"confidence": 95}]
)
def test_bad_options_are_named(options):
    with pytest.raises(tcal.InputError, match=next(iter(options))):
        tcal.sensitivity("linear", [0, 1, 2], [0, 1, 3], "mean", **options)
