import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import special

import tcal
from monitor_laws import LAWS, delays
from tcal import InputError, Monitor

SAVED = Path(__file__).with_name("saved_monitor.json")


def stored(monitor, folder):
    tcal.save(monitor, folder / "monitor.json")
    return (folder / "monitor.json").read_text()


def normal_rows(count, seed=0):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=count)
    return z + rng.normal(size=count), z


@pytest.mark.parametrize("chance", [0.5, 0.07])
def test_the_evidence_has_mean_one_over_all_sequences_of_events(chance):
    # The defining property, by enumeration. The predictions react to the past, as they may.
    total = 0.0
    for code in range(2**7):
        y = (code >> np.arange(7)) & 1
        z = chance * (1 + 0.5 * np.append(0, y[:-1]) - 0.05 * np.arange(7))
        monitor = Monitor("mean", outcomes="binary").update(y, z, 1 + np.arange(7) % 3)
        total += np.where(y, z, 1 - z).prod() * monitor.table().columns["evidence"][-1]
    assert total == pytest.approx(1, abs=1e-12)


def test_the_evidence_is_a_martingale_where_capital_joins():
    y, z = normal_rows(66)
    monitor = Monitor("quantile:0.8").update(y[:30], z[:30])
    for row in range(30, 66):
        above, below = (
            copy.copy(monitor).update(z[row] + side, z[row]).table().columns["evidence"]
            for side in (1, -1)
        )
        assert 0.2 * above[-1] + 0.8 * below[-1] == pytest.approx(above[-2], rel=1e-12)
        monitor.update(y[row], z[row])


@pytest.mark.parametrize(
    ("name", "fewest"),
    [
        ("0.99-quantile", 10),
        ("events, 1%, binary", 10),
        ("rates with exposures, non-negative", 3),
        ("rates with exposures", 0),
        ("lognormal mean, σ = 2", 10),
        ("events, 0.1%", 0),
        ("0.99-expectile", 0),
        ("0.975-shortfall", 0),
        ("median of tied counts", 0),
        ("mean, horizon 10", 0),
    ],
)
def test_calibrated_runs_seldom_alarm(name, fewest):
    rng = np.random.default_rng(0)
    pvalues = np.array([LAWS[name].run(rng, np.zeros(1000)).pvalue for _ in range(100)])
    assert (pvalues <= 0.05).sum() <= 9
    assert fewest <= (pvalues <= 0.5).sum() <= 55


def test_an_undeclared_horizon_is_an_alarm():
    y, z = LAWS["mean, horizon 10"].draw(np.random.default_rng(0), np.zeros(1000))
    assert Monitor("mean").update(y, z).alarm < 200
    assert Monitor("mean", horizon=10).update(y + 1, z).direction == "too low"


@pytest.mark.parametrize(("after", "goal"), [(0, 250), (2000, 400)])
def test_the_delay_when_breaches_are_four_times_too_many(after, goal):
    assert np.median(delays(LAWS["0.99-quantile"], 0.03, after, 600, runs=150)) <= goal


@pytest.mark.parametrize("functional", ["mean", "median", "huber:1", lambda z, y: np.tanh(z - y)])
@pytest.mark.parametrize("shift", [-0.4, 0.4])
def test_a_late_shift_is_dated_and_measured(functional, shift):
    found = []
    for seed in range(9):
        y, z = normal_rows(2500, seed)
        found.append(Monitor(functional, 0.999).update(y, z + shift * (np.arange(2500) >= 1500)))
    assert {each.direction for each in found} == {"too high" if shift > 0 else "too low"}
    assert np.median([each.finding.since for each in found]) == pytest.approx(1500, abs=50)
    assert np.median([each.finding.error for each in found]) == pytest.approx(shift, rel=0.35)


def test_the_error_of_a_mean_is_the_weighted_mean_since_the_onset():
    y, z = normal_rows(1000)
    y[600:] += 30
    weights = np.random.default_rng(1).uniform(1, 3, 1000)
    found = Monitor("mean").update(y, z, weights).finding
    rows = slice(found.since - 1, found.alarm)
    assert 596 < found.since <= 601 < found.alarm < 630
    assert found.error == pytest.approx(np.average((z - y)[rows], weights=weights[rows]))


def test_breaches_are_told_as_a_share():
    y = np.arange(1, 401) % 10 == 0
    monitor = Monitor("quantile:0.99").update(y, np.full(400, 0.5))
    share = y[monitor.finding.since - 1 : monitor.alarm].mean()
    assert f"{100 * share:.3g}% of outcomes lay above them, not 1%" in repr(monitor)


@pytest.mark.parametrize(("slope", "cause"), [(0.6, "too extreme"), (1.4, "too timid")])
def test_a_late_wrong_slope(slope, cause):
    y, z = normal_rows(3000)
    y[2000:] += (slope - 1) * z[2000:]
    found = Monitor("mean").update(y, z).finding
    assert (found.cause, found.alarm > 2000) == (cause, True)
    # Each half of a standard normal has a mean of size √(2/π).
    assert abs(found.error) == pytest.approx(0.4 * 0.8, rel=0.5)


def test_breaches_at_the_right_rate_but_in_clusters():
    y = np.arange(2000) % 300 >= 297
    monitor = Monitor("quantile:0.99").update(y, np.full(2000, 0.5))
    assert (monitor.finding.cause, monitor.direction) == ("clusters", "too low")


def test_ties_count_for_neither_side():
    y = np.random.default_rng(0).poisson(2, 3000)
    for functional in ("median", lambda z, y: (y <= z) - 0.5, lambda z, y: np.sign(z - y)):
        assert Monitor(functional).update(y, np.full(3000, 2)).pvalue == 1
        assert Monitor(functional).update(y, np.full(3000, 3)).direction == "too high"
    assert Monitor("median").update(y / 10, np.full(3000, 0.2, np.float32)).pvalue == 1


@pytest.mark.parametrize(
    ("functional", "outcomes", "asymptotic"),
    [
        ("quantile:0.99", None, ()),
        ("huber:1", None, ()),
        ("exceedance:3", None, ()),
        ("mean", "binary", ()),
        ("mean", (-5, 5), ()),
        ("poisson", "non-negative", ("too high",)),
        ("expectile:0.9", (None, 10), ("too low",)),
        ("mean", None, ("too high", "too low")),
        (lambda z, y: z - y, "binary", ()),
        (lambda z, y: (y < z) - 0.9, None, ("too high", "too low")),
        ("moment:2", (-1, 2), ("too high", "too low")),  # V's extreme is not at an end
    ],
)
def test_exactness_rests_on_declarations_alone(functional, outcomes, asymptotic):
    monitor = Monitor(functional, outcomes=outcomes).update([0, 1] * 20, [0.5] * 40)
    assert (monitor.asymptotic, monitor.exact) == (asymptotic, not asymptotic)
    assert ("only asymptotic" in repr(monitor)) == bool(asymptotic)


def test_no_events_at_all_need_declared_outcomes():
    y, z = np.zeros(500), np.full(500, 0.2)
    assert Monitor("mean", outcomes="binary").update(y, z).direction == "too high"
    blind = Monitor("mean").update(y, z)
    assert blind.alarm is None
    assert "Declare the outcomes" in repr(blind)


@pytest.mark.parametrize("functional", ["ratio", lambda z, y: z * y[..., 1] - y[..., 0]])
def test_a_ratio_of_two_columns(functional):
    pairs, z = LAWS["ratio of counts to exposures"].draw(np.random.default_rng(0), np.ones(1000))
    monitor = Monitor(functional).update(pairs, z)
    found = monitor.finding
    (counts, exposure), z = (each[found.since - 1 : found.alarm].T for each in (pairs, z))
    assert found.error == pytest.approx((z @ exposure - counts.sum()) / exposure.sum(), rel=0.05)
    with pytest.raises(InputError, match="column"):
        monitor.update(np.ones((2, 3)), [1, 1])


def test_an_outlier_is_forgotten():
    y, z = normal_rows(6000)
    y[100], y[4000:] = 1e9, y[4000:] + 1
    assert 4000 < Monitor("mean").update(y, z).alarm < 4150


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("0.99-quantile", 0.05),
        ("median of tied counts", 0),
        ("rates with exposures, non-negative", 0),
        ("bare V, 1 − y/z", 0.5),
        ("normal mean", 0),
        ("0.975-shortfall", 0.3),
        ("0.9-quantile, horizon 5", 0),
    ],
)
def test_batches_and_files_leave_no_trace(name, fault, tmp_path):
    law, rng = LAWS[name], np.random.default_rng(0)
    columns = law.draw(rng, np.repeat([0, fault], 4500))
    whole = Monitor(law.functional, **law.options).update(*columns)
    pieces = Monitor(law.functional, **law.options)
    for row in zip(*(column[:40] for column in columns), strict=True):
        pieces.update(*row)
    for part in np.split(np.arange(40, 9000), np.sort(rng.integers(8960, size=12))):
        stored(pieces.update(*(column[part] for column in columns)), tmp_path)
        pieces = tcal.load(tmp_path / "monitor.json", law.functional)
    assert stored(pieces, tmp_path) == stored(whole, tmp_path)
    assert (whole.rows, whole.alarm is not None) == (9000, bool(fault))


def test_the_alarm_is_the_first_row_with_a_small_pvalue():
    y, z = normal_rows(400)
    alarm = Monitor("median", 0.99, horizon=3).update(y + 1, z).alarm
    monitor = Monitor("median", 0.99, horizon=3).update(y[: alarm - 1] + 1, z[: alarm - 1])
    assert (monitor.alarm, monitor.direction, monitor.pvalue > 0.01) == (None, None, True)
    assert monitor.update(y[alarm - 1] + 1, z[alarm - 1]).pvalue <= 0.01
    assert monitor.update(y, z).alarm == alarm


def test_units_origin_and_weightless_rows_change_nothing():
    y, z = normal_rows(600)
    y, weights = y + 0.3, np.random.default_rng(1).integers(0, 4, 600)
    some = weights > 0
    plain = Monitor("mean").update(y[some], z[some], weights[some])
    other = Monitor("mean").update(9, 1, 0).update([], []).update([5, 6], [0, 0], [0, 0])
    other.update(1e-6 * y + 7, 1e-6 * z + 7, 1e150 * weights)
    assert (other.rows, other.alarm) == (some.sum(), plain.alarm)
    assert other.pvalue == pytest.approx(plain.pvalue, rel=1e-5)
    assert other.finding.error == pytest.approx(1e-6 * plain.finding.error, rel=1e-5)


def test_weights_share_one_scale_over_batches():
    y, z = normal_rows(200)
    apart = Monitor("mean").update(y[:100] + 1, z[:100]).update(y[100:] + 1, z[100:], [8] * 100)
    assert apart.pvalue == Monitor("mean").update(y + 1, z, np.repeat([1, 8], 100)).pvalue
    assert apart.pvalue != Monitor("mean").update(y + 1, z).pvalue


class Boastful:
    def __call__(self, z, y):
        return z - y

    def value_range(self, z):
        return -1.0, 1.0


LONG = np.ones(20_000)


@pytest.mark.parametrize(
    ("functional", "batch", "message"),
    [
        ("mean", ([1, np.nan], [1, 1]), "missing value in row 1"),
        ("mean", ([1, 2], [1]), "must match"),
        ("mean", ([1, 2], 1), "y has 2 rows but z has 1"),
        ("mean", ([1, "x"], [1, 1]), "real numbers"),
        ("mean", ([1, 2], [1, 1], [1, -1]), "negative in row 1"),
        ("mean", ([1, 2, -3], [1, 1, 1], [0, 1, 1]), "at least 0, but row 2"),
        ("mean", (pd.Series([1, 2]), pd.Series([1, 2], [1, 0])), "index"),
        ("mean", (np.append(LONG, 1e200), np.append(LONG, 1)), "row 20000 is beyond"),
        (Boastful(), (np.append(LONG, 9), np.append(LONG, 1)), "row 20000, outside the range"),
    ],
)
def test_a_bad_batch_is_refused_whole(functional, batch, message, tmp_path):
    monitor = Monitor(functional, outcomes="non-negative").update([1, 0.5], [0.8, 0.9])
    before = stored(monitor, tmp_path)
    with pytest.raises(InputError, match=message):
        monitor.update(*batch)
    assert stored(monitor, tmp_path) == before


@pytest.mark.parametrize(
    "options", [{"confidence": 95}, {"horizon": 0}, {"horizon": 10**9}, {"outcomes": "counts"}]
)
def test_bad_settings_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Monitor("mean", **options)


def test_overwhelming_evidence_stays_finite(tmp_path):
    monitor = Monitor("mean", outcomes="binary").update(np.ones(5000), np.zeros(5000))
    assert monitor.alarm <= 2
    assert 0 < monitor.pvalue < 1e-90
    assert "nan" not in stored(monitor, tmp_path)


def test_the_state_grows_with_the_logarithm_of_the_rows(tmp_path):
    monitors = [Monitor("median", 1 - 1e-9).update(*normal_rows(4**k)) for k in (5, 7, 9)]
    first, second, third = (len(stored(each, tmp_path)) for each in monitors)
    assert third - second < 1.5 * (second - first)
    assert third < 40_000
    assert pickle.loads(pickle.dumps(monitors[0])).pvalue == monitors[0].pvalue


def saved_rows():
    """Calibrated for 300 rows, and then too low. No random generator can change them."""
    steps = np.arange(1, 901)
    z = np.sin(steps)
    return z + special.ndtri(steps**2 * 2**0.5 % 1) + 0.6 * (steps > 300), z, 1 + steps % 3


def test_a_file_of_the_first_format_opens_and_goes_on(tmp_path):
    monitor = tcal.load(SAVED)
    assert (monitor.rows, monitor.horizon, monitor.alarm) == (300, 2, None)
    assert json.loads(stored(monitor, tmp_path))["content"]["plan"]["bets"]
    monitor.update(*(column[300:] for column in saved_rows()))
    assert (monitor.rows, monitor.direction) == (900, "too low")
    assert monitor.finding.error == pytest.approx(-0.6, rel=0.3)


def test_the_plot_shows_the_evidence_and_the_threshold():
    y, z = normal_rows(3000)
    monitor = Monitor("mean").update(y + 0.2, z)
    evidence, threshold = monitor.plot(Figure().subplots()).lines
    assert (evidence.get_xdata()[-1], max(evidence.get_ydata())) == (3000, 1 / monitor.pvalue)
    assert threshold.get_ydata()[0] == pytest.approx(20)
    assert monitor.to_frame()["pvalue"].iloc[-1] == monitor.pvalue
    assert "No alarm" in Monitor("mean")._repr_html_()
    Monitor("mean").plot(Figure().subplots())
