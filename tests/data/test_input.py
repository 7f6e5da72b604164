from contextlib import suppress
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tcal
from tcal.builtin import Quantile

CALLS = {
    "score": tcal.score,
    "murphy": tcal.murphy,
    "recalibrate": tcal.recalibrate,
    "decompose": tcal.decompose,
    "dominance": lambda y, z, functional, **options: tcal.dominance(y, y, z, functional, **options),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@pytest.mark.parametrize(
    "y",
    [
        (1, 0),
        [Decimal(1), Decimal(0)],
        np.array([True, False]),
        np.array([[1], [0]], np.uint8),
        np.ma.array([1, 0]),
        pd.Series([1, 0], dtype="Int64"),
        pd.Series([True, False], dtype="boolean"),
        pd.DataFrame({"y": [1, 0]}),
        pl.Series([1, 0]),
        pl.DataFrame({"y": [1, 0]}),
    ],
)
def test_containers(y):
    assert tcal.score(y, [3, 4], "mean") == 10


@pytest.mark.parametrize(
    "bad",
    [
        [1, np.nan],
        [1, None],
        [1, pd.NA],
        [1, np.inf],
        [1, "2"],
        np.ma.array([1, 2], mask=[False, True]),
        pd.Series([1, None], dtype="Int64"),
        pd.Series([True, None], dtype="boolean"),
        pl.Series([1, None]),
        pl.Series([True, None]),
    ],
)
@each_call
def test_a_bad_entry_is_named_with_its_row(call, bad):
    with pytest.raises(tcal.InputError, match=r"^y .*row 1"):
        call(bad, [1, 2], "mean")
    with pytest.raises(tcal.InputError, match=r"^(z|second) .*row 1"):
        call([1, 2], bad, "mean")
    with pytest.raises(tcal.InputError, match=r"^weights .*row 1"):
        call([1, 2], [1, 2], "mean", weights=bad)


@pytest.mark.parametrize(
    ("y", "z", "weights", "message"),
    [
        ([], [], None, "empty"),
        ([1, 2], [1], None, "2 rows but"),
        ([1, 2], 1, None, "one column"),
        ([1, 2], [[1, 2], [3, 4]], None, r"shape \(2, 2\)"),
        ([1, 2], [[1], [3, 4]], None, "rectangular"),
        ([1, 2], np.array([1j, 2]), None, "real numbers"),
        ([1], np.array(["2020-01-01"], "datetime64[D]"), None, "real numbers"),
        ([1, 2], [1, 2], [1, -1], "negative in row 1"),
        ([1, 2], [1, 2], [0, 0], "all zero"),
        (pd.Series([1, 2]), pd.Series([1, 2], [1, 0]), None, "indexes"),
        (pd.Series([1, 2]), [1, 2], pd.Series([1, 2], [0, 5]), "indexes, first in row 1"),
    ],
)
@each_call
def test_unusable_input(call, y, z, weights, message):
    with pytest.raises(tcal.InputError, match=message):
        call(y, z, "mean", weights=weights)


def tukey(z, y):
    return np.where(np.abs(z - y) < 4.685, (z - y) * (1 - ((z - y) / 4.685) ** 2) ** 2, 0)


class Falling(tcal.PiecewiseLinearFunctional):
    def pieces(self, y):
        return tcal.Pieces(y, knots=[y], values=[0.5, -0.5], slopes=[0, 0])


@pytest.mark.parametrize("functional", [tukey, lambda z, y: y - z, Falling()])
@pytest.mark.parametrize("scale", [3, 1e7])
@each_call
def test_a_decreasing_v_gets_an_error(call, scale, functional):
    y, z = scale * np.random.default_rng(0).normal(size=(2, 50))
    with pytest.raises(tcal.InputError, match="must be increasing"):
        call(y, z, functional)


@pytest.mark.parametrize(
    ("functional", "message"),
    [
        ("poisson", r"\.functional"),
        (tcal.Loss("mean", tcal.Lebesgue()), r"\.functional"),
        (Quantile, r"Quantile\(\.\.\.\)"),
        (None, "spec"),
        (lambda z, y: np.mean(z - y), "elementwise"),
        (lambda z, y: np.log(z) - y, "NaN"),
    ],
)
def test_what_is_no_functional(functional, message):
    with pytest.raises(tcal.InputError, match=message):
        tcal.evaluate([-2, -1, 3], functional)


def test_a_loss_is_not_callable():
    assert not callable(tcal.registry().loss("mean"))


@each_call
def test_inputs_are_never_changed(call):
    def in_place(z, y):
        y -= z
        return -y

    y, z, w = np.array([[3.0, 1, 2], [2, 3, 1], [1, 0, 4]])
    call(y, z, "median", weights=w)
    with suppress(ValueError):  # NumPy refuses to write to a read-only array
        call(y, z, in_place)
    assert [*y, *z, *w] == [3, 1, 2, 2, 3, 1, 1, 0, 4]
    assert y.flags.writeable


def test_levels_made_by_arithmetic():
    assert [Quantile(level) for level in np.arange(0.05, 1, 0.05)] == [
        Quantile(k / 20) for k in range(1, 20)
    ]
