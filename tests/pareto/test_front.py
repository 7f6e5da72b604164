import pickle
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest

import tcal

EXACT = {
    "mean": lambda z, y: z - y,
    "quantile:0.25": lambda z, y: (y < z) - Fraction(1, 4),
    "expectile:0.75": lambda z, y: abs((y < z) - Fraction(3, 4)) * (z - y),
}


def brute_force(v, x, y, weights, lines):
    """Who strictly dominates whom. All knots are integers, so two points a gap settle it."""
    tiny = Fraction(1, 10**6)
    thresholds = [knot + shift for knot in range(-10, 11) for shift in (0, tiny)]
    rows = list(zip(x.tolist(), y.tolist(), weights.tolist(), strict=True))
    curves = np.array(
        [
            [sum(w * v(eta, b) for a, b, w in rows if eta <= c + d * a) for eta in thresholds]
            for c, d in lines.tolist()
        ]
    )
    gaps = curves[:, None] - curves
    return (gaps <= 0).all(axis=2) & (gaps < 0).any(axis=2)


@pytest.mark.parametrize("functional", EXACT)
@pytest.mark.parametrize("seed", range(5))
def test_the_front_is_that_of_exact_arithmetic(functional, seed):
    rng = np.random.default_rng(seed)
    x, y, weights = rng.integers(0, 4, (3, 8))
    weights[0] += 1
    lines = rng.integers(-2, 3, (20, 2))
    dominates = brute_force(EXACT[functional], x, y, weights, lines)
    front = tcal.pareto_front("linear", x, y, functional, lines, weights=weights)
    assert front.exact
    assert front.optimal.tolist() == (~dominates.any(axis=0)).tolist()
    losers = np.flatnonzero(~front.optimal)
    assert dominates[front.dominated_by[losers], losers].all()
    assert front.optimal[front.dominated_by[losers]].all()


@pytest.mark.parametrize("functional", ["mean", "median", lambda z, y: np.tanh(z - y)])
@pytest.mark.parametrize("origin", [0, 1e9])
def test_screening_loses_no_pair(functional, origin):
    rng = np.random.default_rng(1)
    x = rng.normal(size=40)
    y = origin + x + 0.2 * rng.normal(size=40)
    lines = rng.normal([origin, 1], 0.6, (9, 2))
    z = lines[:, :1] + lines[:, 1:] * x
    expected = [all(tcal.dominance(y, a, b, functional).verdict != "second" for b in z) for a in z]
    with ThreadPoolExecutor(2) as pool:
        front = tcal.pareto_front("linear", x, y, functional, lines, executor=pool)
    assert front.optimal.tolist() == expected
    assert 0 < sum(expected) < len(expected)
    assert ("Not proved" in repr(front)) == callable(functional)


def test_equal_candidates_are_both_optimal_and_one_parameter_needs_no_column():
    front = tcal.pareto_front("constant", [0, 0], [0, 2], "mean", [1, 1, 3])
    assert pickle.loads(pickle.dumps(front)).dominated_by.tolist() == [-1, -1, 0]


@pytest.mark.parametrize("function", [tcal.pareto_front, tcal.pareto_region])
@pytest.mark.parametrize(
    ("candidates", "message"),
    [
        ([[0, 1, 2]], "2 columns"),
        (np.empty((0, 2)), "at least one row"),
        ([[0, 1], [np.nan, 1]], "missing value in row 1"),
        ([[0, 1], [0, 1e308], [0, 1]], "predicts inf in row 2"),
    ],
)
def test_bad_candidates_are_named(function, candidates, message):
    with pytest.raises(tcal.InputError, match=message):
        function("linear", [0, 1, 2], [0, 1, 2], "mean", candidates)
