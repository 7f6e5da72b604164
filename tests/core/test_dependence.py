import numpy as np
import pytest

import tcal
from tcal._data._dependence import bind_dependence, covariance_of_sum

N = 700
IDS = np.random.default_rng(0).integers(40, size=N)
LAG = np.abs(np.subtract.outer(np.arange(N), np.arange(N)))
KERNELS = {
    "independent": (None, np.eye(N)),
    "no lags": (tcal.Serial(0), np.eye(N)),
    "Bartlett": (tcal.Serial(7), np.maximum(1 - LAG / 8, 0)),
    "long Bartlett": (tcal.Serial(400), np.maximum(1 - LAG / 401, 0)),
    "clusters": (tcal.Clustered(IDS), np.equal.outer(IDS, IDS) * 40 / 39),
}


@pytest.fixture(params=KERNELS)
def case(request):
    dependence, kernel = KERNELS[request.param]
    return bind_dependence(dependence, N, None), kernel


def test_covariances_follow_the_kernel(case):
    dependence, kernel = case
    scores = np.random.default_rng(1).normal(size=(N, 300))
    expected = scores.T @ kernel @ scores
    np.testing.assert_allclose(covariance_of_sum(scores, dependence), expected, atol=1e-8)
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
        (lambda: tcal.Clustered([1, 1, 1]), "one cluster"),
        (lambda: tcal.Clustered([1, None, 2]), "row 1"),
        (lambda: tcal.Clustered([1, 2]), "ids has 2"),
        (lambda: "serial", "dependence must be"),
    ],
)
def test_bad_dependence_is_refused(dependence, message):
    with pytest.raises(tcal.InputError, match=message):
        tcal.calibration_test([1, 2, 3], [2, 2, 2], "mean", dependence=dependence())
