"""Many candidates share their work, which must not change what the test finds for each."""

import numpy as np
import pytest

import tcal
from pareto_laws import CUBIC, bare_tanh
from tcal.builtin import Linear
from tcal.pareto._scanner import Scanner
from tcal.pareto._study import check_study


def sample(kind, rng):
    x, y = CUBIC.sample(7 if kind == "tiny" else 1500, rng)
    lines = np.vstack([[0, 0], [0.1, 0.3], [0.1, 1e-15], rng.normal([0, 1], 1.5, (67, 2))])
    weights = rng.lognormal(0, 2, len(x)) if kind == "weights" else None
    if kind == "ties":
        x, y, lines = x.round(1), y.round(), lines.round(1)
    elif kind == "no noise":
        y = (1 + 3 * x) / 10
    elif kind == "outlier":
        y[0] = 3e6
    elif kind == "far origin":
        x, lines = x + 1e5, lines - np.outer(lines[:, 1], [1e5, 0])
    elif kind == "huge units":
        y, lines = y * 1e100, lines * 1e100
    return x, y, weights, lines


KINDS = ["plain", "tiny", "weights", "ties", "no noise", "outlier", "far origin", "huge units"]


@pytest.mark.parametrize(
    ("kind", "functional"),
    [
        *((kind, "mean") for kind in KINDS),
        ("plain", "quantile:0.9"),
        ("ties", "median"),
        ("weights", bare_tanh),
    ],
)
def test_the_region_is_what_the_test_retains(kind, functional):
    x, y, weights, lines = sample(kind, np.random.default_rng(0))
    data = "linear", x, y, functional
    expected = [tcal.pareto_test(*data, line, weights=weights).pvalue > 0.05 for line in lines]
    assert tcal.pareto_region(*data, lines, weights=weights).retained.tolist() == expected


@pytest.mark.parametrize("central", [False, True])
@pytest.mark.parametrize("kind", ["plain", "weights", "ties", "far origin"])
def test_shared_sums_are_those_of_the_rows(kind, central):
    x, y, weights, lines = sample(kind, np.random.default_rng(1))
    study = check_study("linear", x, y, "mean", weights)
    shared, alone = Scanner(study, central), Scanner(study, central)
    shared.prepare(lines[0], 1000)
    for row, windows in shared.scan(lines[:30], strict=True).items():
        expected = alone.windows(lines[row])
        assert windows.lower == pytest.approx(expected.lower)
        assert windows.cone.gradients == pytest.approx(expected.cone.gradients, abs=1e-6)
        assert windows.cone.covariances == pytest.approx(expected.cone.covariances, abs=1e-6)


def test_lines_need_no_predictions_of_their_own():
    calls = []

    class Counting(Linear):
        def predict(self, params, X):
            calls.append(params)
            return super().predict(params, X)

    x, y, _, lines = sample("plain", np.random.default_rng(0))
    tcal.pareto_region(Counting(), x, y, "mean", lines)
    assert len(calls) < 10
