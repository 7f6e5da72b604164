"""A repair in a file. Those in version_1/ must open in every release: never write them again."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad
from scipy.special import expit, logit

import tcal
from repair_tables import policies
from tcal._storage import write_document

KEPT = Path(__file__).parent / "version_1"


@pytest.fixture(scope="module")
def case():
    y, z, X, _ = policies(1500)
    X["customer"] = [f"customer {k}" for k in range(len(y))]
    return tcal.repair(y, z, "mean", X), y, z, X


def content_of(name):
    return json.loads((KEPT / name).read_text())["content"]


def curve_at(curve, x):
    """As docs/saving.md defines it."""
    knots, slopes = curve["knots"], curve["slopes"]
    rise = quad(np.interp, knots[0], x, (knots, slopes), points=knots, limit=200)[0]
    return curve["level"] + rise


def test_a_kept_map_does_what_the_format_says():
    mended, stored = tcal.load(KEPT / "repair.json"), content_of("repair.json")["map"]
    margin = stored["margins"][0]
    scaled = [np.log(margin / 2), *logit([0.1, 0.5, 0.6])]
    expected = expit([curve_at(stored["curve"], x) for x in scaled])
    assert_allclose(mended([0, 0.1, 0.5, 0.6]), expected, rtol=1e-9)
    assert "Repair for log, from 2,000 rows" in repr(mended)


def test_kept_trees_do_what_the_format_says():
    mended = tcal.load(KEPT / "repair_with_features.json")
    stored = content_of("repair_with_features.json")
    _, z, X, _ = policies(20, seed=1)
    X.loc[:2, "region"] = ["abroad", None, "north"]

    def moves(split, row):
        place = split["feature"]
        value = [*X.iloc[row], z[row]][place]
        if "levels" in split:
            levels = stored["features"][place]["levels"]
            code = levels.index(value) if value in levels else len(levels) + isinstance(value, str)
            return code in split["levels"]
        value = value.timestamp() if hasattr(value, "timestamp") else value
        return split["missing"] if np.isnan(value) else value > float(split["above"])

    expected = [curve_at(stored["map"]["curve"], each) for each in z]
    for row in range(len(z)):
        for tree in stored["trees"]:
            leaf = 0
            for new, split in enumerate(tree["splits"], 1):
                leaf = new if leaf == split["leaf"] and moves(split, row) else leaf
            expected[row] += tree["values"][leaf]
    assert_allclose(mended(z, X), expected, rtol=1e-9)


def test_it_returns_bit_for_bit_and_holds_no_rows(case, tmp_path):
    mended, y, z, X = case
    tcal.save(mended, path := tmp_path / "repair.json")
    for again in (tcal.load(path), pickle.loads(pickle.dumps(mended))):
        assert_array_equal(again(z, X), mended(z, X))
        assert repr(again) == repr(mended)
    text, pickled = path.read_text(), pickle.dumps(mended)
    assert "customer 1" not in text
    assert not any(repr(float(each)) in text or each.tobytes() in pickled for each in [*y, *z])


def test_applying_needs_no_boosting_library():
    code = (
        "import sys, tcal; X = dict(region=['north'], age=[30], start=[None], grade=['low']);"
        "tcal.load(sys.argv[1])([0], X); assert 'lightgbm' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, KEPT / "repair_with_features.json"], check=True)


def test_a_bare_V_on_two_columns_is_passed_again(tmp_path):
    def V(z, y):
        return z * y[:, 1] - y[:, 0]

    mended = tcal.repair([[1, 2], [0, 1], [4, 2], [3, 1]], [1, 1, 2, 3], V)
    tcal.save(mended, path := tmp_path / "repair.json")
    assert tcal.load(path, V)(2) == mended(2)
    for wrong in (None, lambda z, y: z * y[:, 0] - y[:, 1]):
        with pytest.raises(tcal.InputError, match="was saved with the loss V"):
            tcal.load(path, wrong)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda content: content.pop("map"),
        lambda content: content["map"]["curve"]["knots"].reverse(),
        lambda content: content["trees"][0]["splits"][0].update(feature=9),
        lambda content: content["trees"][0]["splits"][0].update(leaf=1),
        lambda content: content["trees"][0]["values"].pop(),
    ],
)
def test_content_that_makes_no_sense_is_refused_despite_its_checksum(spoil, tmp_path):
    spoil(content := content_of("repair_with_features.json"))
    write_document(path := tmp_path / "repair.json", "repair", content)
    with pytest.raises(tcal.InputError, match="is damaged"):
        tcal.load(path)
