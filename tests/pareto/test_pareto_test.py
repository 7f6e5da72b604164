import pickle

import numpy as np
import pytest

import tcal
from pareto_laws import CUBIC, LINE, LOGISTIC, WAVE, bare_median, bare_tanh, counts
from tcal.builtin import Linear, Parametric


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def rejections(law, n, lines, samples, rng):
    data = (law.sample(n, rng) for _ in range(samples))
    kept = [tcal.pareto_region("linear", x, y, law.functional, lines).retained for x, y in data]
    return 1 - np.mean(kept, axis=0)


@pytest.mark.parametrize("law", [LOGISTIC, CUBIC.but(noise=0.1), WAVE.but(functional="median")])
def test_tangents_are_rarely_rejected(law, rng):
    assert rejections(law, 2000, law.tangents(), 60, rng).max() <= 0.07


@pytest.mark.parametrize("functional", ["median", bare_median])
def test_a_true_median_line_for_counts_is_kept_and_its_neighbours_are_not(functional, rng):
    lines = [[1, 2], [2.5, 2], [1, 2.6], [-0.5, 2]]
    data = (counts(1000, rng) for _ in range(20))
    kept = [tcal.pareto_region("linear", x, y, functional, lines).retained for x, y in data]
    assert np.mean(kept, axis=0).tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize("functional", ["mean", "quantile:0.9", "expectile:0.8", bare_tanh])
def test_the_better_parameter_wins_under_every_window_loss(functional, rng):
    x, y = CUBIC.but(functional=functional).sample(600, rng)
    weights = rng.uniform(0.5, 1.5, 600)
    test = tcal.pareto_test("linear", x, y, functional, [2.5, 1.5], weights=weights)
    assert test.pvalue < 0.01
    assert test.direction[0] < 0

    def change(loss):
        after, before = (a + b * x for a, b in (test.better, test.params))
        return tcal.score(y, after, loss, weights=weights) - tcal.score(
            y, before, loss, weights=weights
        )

    changes = np.array(
        [change(tcal.Loss(functional, tcal.Uniform(*ends))) for ends in test.windows]
    )
    assert test.loss_changes == pytest.approx(changes, rel=1e-5, abs=1e-9)
    assert (changes + test.overall_shares * changes[-1] < 0).all()


def test_direction_and_better_with_several_parameters_and_a_link(rng):
    X, truth = rng.normal(size=(4000, 3)), np.array([0.5, 0.4, -0.3, 0])
    y = rng.poisson(np.exp(truth[0] + X @ truth[1:]))
    wrong = truth + np.array([0.2, 0, 0, 0.4])
    test = tcal.pareto_test(Linear(link="log"), X, y, "mean", wrong)
    assert test.pvalue < 1e-3
    assert np.linalg.norm(test.better - truth) < np.linalg.norm(wrong - truth)
    assert tcal.pareto_test(Linear(link="log"), X, y, "mean", truth).pvalue > 0.05


@pytest.mark.parametrize("functional", ["mean", "quantile:0.9"])
def test_units_origin_row_order_and_weightless_rows_change_nothing(functional, rng):
    x, y = CUBIC.but(functional=functional).sample(1500, rng)
    a, b, order = 1.2, 1.0, rng.permutation(1500)

    def pvalues(x, y, params, **options):
        tested = tcal.pareto_test("linear", x, y, functional, params, **options)
        premise = tcal.universal_optimum_test("linear", x, y, functional, **options)
        return np.log([tested.pvalue, premise.pvalue])

    expected = pytest.approx(pvalues(x, y, [a, b]), rel=0.01)
    assert pvalues(x, 1e-6 * y, [1e-6 * a, 1e-6 * b]) == expected
    assert pvalues(1e12 * x, 1e6 * y, [1e6 * a, 1e-6 * b]) == expected
    assert pvalues(x + 1e6, y + 1e3, [a + 1e3 - 1e6 * b, b]) == expected
    assert pvalues(x[order], y[order], [a, b]) == expected
    weights = np.append(np.full(1500, 1e308), 0)
    assert pvalues(np.append(x, 9), np.append(y, -99), [a, b], weights=weights) == expected


@pytest.mark.parametrize("functional", ["mean", "median", "huber:1", bare_tanh])
def test_a_perfect_forecast_has_pvalue_one(functional):
    x = np.linspace(0, 1, 300)
    test = tcal.pareto_test("linear", x, (1 + 3 * x) / 10, functional, [0.1, 0.3])
    assert (test.pvalue, test.better) == (1, None)
    assert tcal.universal_optimum_test("linear", x, (1 + 3 * x) / 10, functional).pvalue == 1


def test_one_wrong_group_is_enough_even_in_a_collinear_design(rng):
    group = rng.integers(0, 2, 2000)
    X, y = np.eye(2)[group], group + rng.normal(size=2000)
    test = tcal.pareto_test("linear", X, y, "mean", [0, 0, 1.5])
    assert test.degrees_of_freedom == 2
    assert test.pvalue < 1e-6
    assert test.better[0] + test.better[1:] == pytest.approx([0, 1], abs=0.3)
    assert tcal.pareto_test("linear", X, y, "mean", [0, 0, 1]).pvalue > 0.05


class NotBelowOne:
    def predict(self, params, X):
        return np.full(len(X), params[0])

    def initial(self, X, level):
        return np.ones(1)

    def bounds(self, X):
        return np.ones(1), np.full(1, np.inf)


def test_a_parameter_at_its_bound_is_not_dominated_from_outside(rng):
    x, y = rng.normal(size=(2, 500))
    assert tcal.pareto_test(NotBelowOne(), x, y, "mean", [1]).pvalue == 1
    assert tcal.pareto_test(NotBelowOne(), x, y, "mean", [2]).better == pytest.approx([1])
    assert tcal.universal_optimum_test(NotBelowOne(), x, y, "mean").pvalue == 1
    region = tcal.pareto_region(NotBelowOne(), x, y, "mean")
    assert (region.ranges.tolist(), region.touches_box) == ([[1, 1]], False)
    with pytest.raises(tcal.InputError, match="outside the model's bounds"):
        tcal.pareto_test(NotBelowOne(), x, y, "mean", [0])


def test_rows_that_the_model_cannot_move_do_not_hide_the_others(rng):
    x = rng.uniform(-1, 1, 2000)
    y, hinge = (
        np.maximum(x, 0) + rng.normal(0, 0.2, 2000),
        Parametric(lambda b, x: b[0] * np.maximum(x, 0), [1]),
    )
    assert tcal.pareto_region(hinge, x, y, "mean", [1, 2]).retained.tolist() == [True, False]


def test_copies_of_a_row_in_one_cluster_add_no_evidence(rng):
    y = rng.normal(0.1, 1, 200)
    once = tcal.pareto_test("constant", y, y, "mean", [0])
    copies, ids = np.repeat(y, 10), tcal.Clustered(np.arange(2000) // 10)
    clustered = tcal.pareto_test("constant", copies, copies, "mean", [0], dependence=ids)
    assert once.statistic == pytest.approx(abs(y.sum()) / np.linalg.norm(y))
    assert clustered.statistic == pytest.approx(once.statistic, rel=0.01)


@pytest.mark.parametrize("slope", [2, -2])
def test_clusters_of_one_row_are_independent_rows(slope, rng):
    x, y = LINE.sample(400, rng)
    options = {"candidates": [[0, 1], *([a, slope] for a in np.linspace(-3, 3, 12))]}
    alone = tcal.Clustered(np.arange(400))
    plain = tcal.pareto_region("linear", x, y, "mean", **options)
    clustered = tcal.pareto_region("linear", x, y, "mean", **options, dependence=alone)
    assert plain.retained.tolist() == clustered.retained.tolist()


@pytest.mark.parametrize("n", [1, 2, 5, 30])
@pytest.mark.parametrize("functional", ["mean", "quantile:0.9"])
def test_tiny_samples_give_weak_evidence(n, functional, rng):
    x, y = LINE.but(functional=functional).sample(n, rng)
    assert tcal.pareto_test("linear", x, y, functional, [1, 2]).pvalue > 0.05
    assert tcal.universal_optimum_test("linear", x, y, functional).pvalue > 0.01
    assert tcal.pareto_region("linear", x, y, functional, points=25).retained.any()
    assert np.isfinite(tcal.misspecification("linear", x, y, functional).spread)


def test_the_result_outlives_the_data(rng):
    x, y = LINE.sample(500, rng)
    expected = tcal.pareto_test("linear", x, y, "mean", [3, 2]).better
    test = tcal.pareto_test("linear", x, y, "mean", [3, 2])
    x[:], y[:] = 0, 0
    assert pickle.loads(pickle.dumps(test)).better.tolist() == expected.tolist()
    assert "Dominated" in repr(test)


def test_symmetric_predictions_are_dominated_only_if_the_truth_is_not_symmetric(rng):
    x, noise = rng.uniform(-1.5, 1.5, 5000), rng.normal(0, 0.3, 5000)
    X, parabola = np.column_stack([x, x**2]), np.array([0.5, 0, 1])
    assert tcal.pareto_test("linear", X, x**4 + 0.75 + noise, "mean", parabola).pvalue > 0.05
    test = tcal.pareto_test("linear", X, np.exp(x) + noise, "mean", parabola)
    assert test.pvalue < 0.01
    # In the population, a step lowers the elementary loss at every threshold that it affects.
    u = np.linspace(-1.5, 1.5, 30_001)
    before, after = (np.polyval(p[::-1], u) for p in (parabola, parabola + 0.02 * test.direction))
    for eta in np.linspace(0.5, 2.78, 40)[1:-1]:
        assert (eta - np.exp(u)) @ (1.0 * (eta <= after) - (eta <= before)) < 0
