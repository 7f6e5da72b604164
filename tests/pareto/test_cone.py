import numpy as np
import pytest
from scipy import optimize, stats

from pareto_laws import CUBIC, LOGISTIC
from tcal._inference._quadratic import weighted_chi2_tail
from tcal.pareto._cone import Cone
from tcal.pareto._scanner import Scanner
from tcal.pareto._study import check_study


def least_ratios(cone, directions):
    def lengths(shapes):
        return np.sqrt(np.einsum("ai,kij,aj->ak", directions, shapes, directions))

    gains = -directions @ cone.gradients.T - (0 if cone.ties is None else lengths(cone.ties))
    return (gains / lengths(cone.covariances)).min(axis=1)


@pytest.mark.parametrize("law", [LOGISTIC, CUBIC, CUBIC.but(functional="median")])
def test_the_statistic_matches_a_search_over_angles(law):
    rng = np.random.default_rng(0)
    scanner = Scanner(check_study("linear", *law.sample(2000, rng), law.functional, None))
    positive = 0
    for line in rng.permutation(law.grid())[:25]:
        cone = scanner.windows(line).cone
        angles = np.linspace(0, 2 * np.pi, 1000)
        for _ in range(3):
            ratios = least_ratios(cone, np.column_stack([np.cos(angles), np.sin(angles)]))
            angles = angles[ratios.argmax()] + (angles[1] - angles[0]) * np.linspace(-1, 1, 100)
        assert cone.maximise()[0] == pytest.approx(max(ratios.max(), 0), abs=1e-3)
        positive += ratios.max() > 0
    assert positive >= 15


@pytest.mark.parametrize("size", [3, 8, 20])
def test_a_general_solver_finds_nothing_better_in_more_dimensions(size):
    rng = np.random.default_rng(size)
    roots = rng.normal(size=(12, size, 2 * size)) / np.sqrt(2 * size)
    gradients = rng.normal(size=(12, size)) + 5 * np.eye(size)[0]
    cone = Cone(gradients, roots @ roots.swapaxes(1, 2), None, np.empty((0, size)))
    statistic, direction = cone.maximise()
    constraint = {"type": "ineq", "fun": lambda v: cone.ratios(v[1:]) - v[0]}
    start = np.append(0, -np.eye(size)[0])
    peer = optimize.minimize(lambda v: -v[0], start, constraints=constraint)
    assert statistic == pytest.approx(least_ratios(cone, direction[None])[0])
    assert statistic == pytest.approx(-peer.fun, rel=5e-3)


@pytest.mark.parametrize("terms", [1, 4, 30])
@pytest.mark.parametrize("tail", [0.9, 0.45, 0.05, 1e-6])
def test_the_saddlepoint_tail_is_that_of_chi_squared(terms, tail):
    value = stats.chi2.isf(tail, terms)
    assert weighted_chi2_tail(np.ones(terms), value) == pytest.approx(tail, rel=0.1)
