"""The examples and counter-examples of "T-calibration in semi-parametric models"."""

import numpy as np
import pytest

import tcal
from pareto_laws import CUBIC, LINE, LOGISTIC, bare_tanh
from tcal.builtin import Linear, Parametric


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("law", "eta", "widths", "tangent"),
    [
        (CUBIC, 1, [3, 1.5, 0.4], [-2, 3]),
        (LOGISTIC, 0.8, [0.38, 0.25, 0.06], [0.8 * (1 - 0.2 * np.log(4)), 0.16]),
    ],
)
def test_a_narrowing_focus_approaches_the_tangent(law, eta, widths, tangent, rng):
    x, y = law.but(noise=law.noise / 50).sample(3000, rng)
    path = tcal.loss_path("linear", x, y, "mean", thresholds=[eta] * 3, width=widths, mixtures=0)
    errors = np.abs(path.params / tangent - 1).max(axis=1)
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < 0.03


def test_the_path_of_a_correct_model_is_flat_and_that_of_a_wrong_one_is_not(rng):
    flat = tcal.loss_path("linear", *LINE.sample(2000, rng), "mean", thresholds=[0, 2], mixtures=2)
    assert (np.abs(flat.params - [1, 2]) < 3 * flat.standard_errors).all()
    assert flat.mixture_weights.sum(axis=1) == pytest.approx([1, 1])
    assert flat.mixture_params == pytest.approx(np.array([[1, 2]] * 2), abs=0.5)
    bent = tcal.loss_path(
        "linear", *CUBIC.sample(3000, rng), "mean", thresholds=[-1, 0], mixtures=1
    )
    assert bent.lower[0, 1] > bent.overall[1] > bent.upper[1, 1]
    assert CUBIC.optimal(np.vstack([bent.params, bent.mixture_params])).all()


def example_4_2(eta, rng):
    x = rng.normal(size=20_000)
    y, loss = x**2 + rng.normal(size=20_000), tcal.Loss("mean", tcal.PointMass(eta))
    return tcal.fit(Linear(intercept=False), x, y, loss), tcal.score(y, 0 * y, loss)


@pytest.mark.parametrize("eta", [1, 2])
def test_example_4_2_above_zero(eta, rng):
    assert abs(example_4_2(eta, rng)[0].params[0]) == pytest.approx(np.sqrt(eta), abs=0.12)


def test_example_4_2_below_zero(rng):
    fit, at_zero = example_4_2(-1, rng)
    assert fit.objective <= at_zero + 1e-12
    assert not fit.unique


def test_example_4_2_has_no_dominated_slope_within_the_data(rng):
    x = rng.normal(size=5000)
    data = Linear(intercept=False), x, x**2 + rng.normal(size=5000), "mean"
    assert tcal.pareto_region(*data, np.linspace(-2, 2, 9)).retained.all()
    assert not tcal.universal_optimum_test(*data).assumption_1


def test_a_model_with_one_member_is_best_under_every_loss_and_not_calibrated(rng):
    x, y = LINE.sample(1000, rng)
    test = tcal.universal_optimum_test(Parametric(lambda _, x: 5 * x, [0]), x, y, "mean")
    assert (test.pvalue, test.assumption_1) == (1, False)
    assert "needs Assumption 1" in test.conclusion
    assert tcal.calibration_test(y, 5 * x, "mean").pvalue < 1e-3


def test_a_model_that_ignores_a_covariate_is_best_and_calibrated_but_wrong(rng):
    x, ignored, noise = rng.normal(size=(3, 2000))
    y = x + ignored + noise
    test = tcal.universal_optimum_test("linear", x, y, "mean")
    assert test.pvalue > 0.05
    assert test.assumption_1
    assert tcal.calibration_test(y, x, "mean").pvalue > 0.05
    model = Parametric(lambda b, X: b[0] + b[1] * X[:, 0], [0, 1])
    summary = tcal.misspecification(model, np.column_stack([x, ignored]), y, "mean")
    assert (summary.worst_covariate, summary.worst_range) == ("x1", None)


def test_remark_3_3_a_universal_optimum_with_distinct_predictions_is_the_truth(rng):
    x = rng.integers(0, 3, 3000)
    noise = rng.normal(size=3000)
    right = tcal.universal_optimum_test("linear", x, 1 + 2 * x + noise, "mean")
    assert right.pvalue > 0.05
    assert right.params == pytest.approx([1, 2], abs=0.1)
    wrong = tcal.universal_optimum_test("linear", x, x**2 + noise, "mean")
    assert wrong.pvalue < 1e-6
    assert "does not follow" in wrong.conclusion


def test_the_theorem_runs_one_way(rng):
    x, y = LINE.sample(2000, rng)
    assert tcal.calibration_test(y, np.ones(2000), "mean").pvalue > 0.05
    assert tcal.pareto_test("linear", x, y, "mean", [1, 0]).pvalue < 1e-6


@pytest.mark.parametrize("functional", ["mean", "quantile:0.9", "expectile:0.8", bare_tanh])
def test_size_and_power_of_the_premise_test(functional, rng):
    def pvalues(law, n, samples):
        data = (law.but(functional=functional).sample(n, rng) for _ in range(samples))
        return np.array(
            [tcal.universal_optimum_test("linear", *d, functional).pvalue for d in data]
        )

    under_null = pvalues(LINE, 400, 100)
    assert np.mean(under_null <= 0.05) <= 0.1
    assert 0.3 < np.mean(under_null <= 0.5) < 0.7
    assert pvalues(LOGISTIC, 1000, 5).max() < 0.05


def test_the_summary_is_in_units_of_y_and_names_the_covariate(rng):
    X = rng.uniform(-1, 1, (3000, 3))
    line = X @ [1, 1, 0] + rng.normal(0, 0.3, 3000)
    right = tcal.misspecification("linear", X, line, "mean")
    assert right.spread < 2 * right.noise_spread
    assert right.worst_covariate is None
    wrong = tcal.misspecification("linear", X, 1000 * (line + X[:, 1] ** 2), "mean")
    assert wrong.spread > 3 * wrong.noise_limit > 3000 * right.noise_spread
    assert wrong.worst_covariate == "x1"
    profile = wrong.by_covariate[1]
    expected = 1000 * (1 / 3 - profile.spans.mean(axis=1) ** 2)
    assert profile.errors == pytest.approx(expected, abs=70)
