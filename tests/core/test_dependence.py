import numpy as np
import pytest
from scipy.signal import lfilter

import tcal
from tcal._data import check_rows
from tcal._inference import dependence_of

N = 700
IDS = np.random.default_rng(0).integers(40, size=N)
LAG = np.abs(np.subtract.outer(np.arange(N), np.arange(N)))
KERNELS = {
    "independent": (None, np.eye(N)),
    "no lags": (tcal.Serial(0), np.eye(N)),
    "Bartlett": (tcal.Serial(7), np.maximum(1 - LAG / 8, 0)),
    "long Bartlett": (tcal.Serial(400), np.maximum(1 - LAG / 401, 0)),
    "one step ahead": (tcal.Serial(horizon=1), np.eye(N)),
    "clusters": (tcal.Clustered(IDS), np.equal.outer(IDS, IDS) * 40 / 39),
}


def estimator(dependence, scores=None, rows=N):
    return dependence_of(check_rows(np.zeros(rows), dependence=dependence), scores)


@pytest.fixture(params=KERNELS)
def case(request):
    dependence, kernel = KERNELS[request.param]
    return estimator(dependence), kernel


def test_covariances_follow_the_kernel(case):
    dependence, kernel = case
    scores = np.random.default_rng(1).normal(size=(N, 300))
    expected = scores.T @ kernel @ scores
    np.testing.assert_allclose(dependence.covariance(scores), expected, atol=1e-8)
    in_parts = dependence.covariance_in_parts(scores.__getitem__, 300)
    np.testing.assert_allclose(in_parts, expected, atol=1e-8)


@pytest.mark.parametrize("extra_columns", [0, 2])
def test_cells_match_their_dense_columns(case, extra_columns):
    dependence, kernel = case
    rng = np.random.default_rng(2)
    scores, cells = rng.normal(size=N), rng.integers(9, size=N)
    extra = rng.normal(size=(N, extra_columns))
    dense = np.hstack([scores[:, None] * np.eye(9)[cells], extra])
    expected = dense.T @ kernel @ dense
    found = dependence.cell_covariance(scores, cells, 9, extra)
    np.testing.assert_allclose(found, expected, atol=1e-8)
    # The factor for few clusters is left to the caller, as each cell has its own number of them.
    variances, _ = dependence.cell_variances(scores, cells, 9)
    np.testing.assert_allclose(variances * kernel[0, 0], np.diag(expected)[:9])


@pytest.mark.parametrize(
    ("dependence", "message"),
    [
        (lambda: tcal.Serial(-1), "lags"),
        (lambda: tcal.Serial(1.5), "lags"),
        (lambda: tcal.Serial(horizon=0), "horizon"),
        (lambda: tcal.Serial(2, horizon=2), "not both"),
        (lambda: tcal.Clustered([1, 2, 3], [1, 1, 1]), "other_ids holds one"),
        (lambda: tcal.Clustered([1, 2, 3], [1, 2]), "other_ids has 2"),
        (lambda: tcal.Clustered([1, 1, 1]), "one cluster"),
        (lambda: tcal.Clustered([1, None, 2]), "row 1"),
        (lambda: tcal.Clustered([1, 2]), "ids has 2"),
        (lambda: "serial", "dependence must be"),
    ],
)
def test_bad_dependence_is_refused(dependence, message):
    with pytest.raises(tcal.InputError, match=message):
        tcal.calibration_test([1, 2, 3], [2, 2, 2], "mean", dependence=dependence())


@pytest.mark.parametrize("horizon", [2, 5, 30])
def test_a_horizon_covers_its_worst_correlation_exactly(horizon):
    dependence = estimator(tcal.Serial(horizon=horizon))
    kernel = dependence.covariance(np.eye(N))[:horizon, :horizon]
    # The least θᵀKθ over moving averages with Σθ = 1, whose true variance is one.
    assert 1 / np.linalg.inv(kernel).sum() == pytest.approx(1)
    assert dependence.degrees_of_freedom < N / horizon
    scores, cells = np.random.default_rng(3).normal(size=N), np.arange(N) % 3
    dense = dependence.covariance(scores[:, None] * np.eye(3)[cells])
    np.testing.assert_allclose(
        dependence.cell_covariance(scores, cells, 3, np.empty((N, 0))), dense
    )
    np.testing.assert_allclose(dependence.cell_variances(scores, cells, 3)[0], dense.diagonal())


@pytest.mark.parametrize("rho", [0, 0.5, 0.9])
def test_lags_from_the_data_recover_the_long_run_variance(rho):
    series = lfilter([1 - rho], [1, -rho], np.random.default_rng(4).normal(size=(400, N)))
    found = [estimator(tcal.Serial(), each).covariance(each) / N for each in series]
    assert np.mean(found) == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("start", [0, 75, 120])
def test_one_run_of_breaches_does_not_lengthen_the_window(start):
    scores = np.full(250, 0.01)
    scores[start : start + 50] -= 1
    assert estimator(tcal.Serial(), scores, 250).window == int(2 * 250 ** (1 / 3)) + 1


def test_two_ways_add_up_and_stay_positive():
    rng = np.random.default_rng(5)
    other = rng.integers(12, size=N)
    dependence = estimator(tcal.Clustered(IDS, other))
    assert dependence.degrees_of_freedom == 11
    ways = [estimator(tcal.Clustered(ids)) for ids in (IDS, other, IDS * 12 + other)]
    scores = (
        rng.normal(size=(N, 2)) + rng.normal(size=(40, 2))[IDS] + rng.normal(size=(12, 2))[other]
    )
    first, second, both = (way.covariance(scores) for way in ways)
    np.testing.assert_allclose(dependence.covariance(scores), first + second - both)

    noise = rng.normal(size=(N, 60))
    first, second, both = (way.covariance(noise) for way in ways)
    found = dependence.covariance(noise)
    assert np.linalg.eigvalsh(first + second - both)[0] < -1 < -1e-9 < np.linalg.eigvalsh(found)[0]
    assert (found.diagonal() >= np.maximum(first, second).diagonal() - 1e-9).all()
