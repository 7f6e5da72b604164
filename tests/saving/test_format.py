"""The envelope, the typed fields and the stored functional, apart from any one kind."""

import hashlib
import json

import numpy as np
import pytest

import tcal
from tcal._storage import Record, describe_target, read_document, restore_target, write_document
from tcal.builtin import Huber, Mean, Quantile


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "thing.json"
    write_document(path, "thing", {"values": [0.25, 1.0], "name": "Süd"})
    return path


def through(path, **content):
    write_document(path, "thing", content)
    return read_document(path)[1]


def test_floats_return_bit_for_bit_from_strict_json(path):
    values = np.random.default_rng(0).integers(0, 2**64, 2000, dtype=np.uint64).view(float)
    values = np.append(values[np.isfinite(values)], [np.inf, -np.inf, np.nan, -0.0, 5e-324])
    record = through(path, values=values, table=np.eye(2), none=np.empty((0, 3)), time=2**62 + 1)
    assert record.numbers("values").tobytes() == values.tobytes()
    assert record.numbers("table", (2, -1)).tolist() == [[1, 0], [0, 1]]
    assert record.numbers("none", (-1, 3)).shape == (0, 3)
    assert record.integer("time") == 2**62 + 1
    json.loads(path.read_text(), parse_constant=pytest.fail)


def test_the_checksum_is_the_documented_one(path):
    text = '{"content":{"name":"S\\u00fcd","values":[0.25,1]},"format":"tcal","kind":"thing",'
    expected = hashlib.sha256(f'{text}"version":1}}'.encode()).hexdigest()
    assert json.loads(path.read_text())["sha256"] == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_another_layout_of_the_same_values_opens(path, encoding):
    text = json.dumps(json.loads(path.read_text()), indent=4, sort_keys=True, ensure_ascii=False)
    path.write_bytes(text.replace("\n", "\r\n").replace("1.0", "1").encode(encoding))
    assert read_document(path)[1].numbers("values").tolist() == [0.25, 1]


def test_every_truncation_and_every_changed_character_is_refused(path):
    whole = path.read_bytes().rstrip()
    for i in range(len(whole)):
        for broken in (whole[:i], whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :]):
            path.write_bytes(broken)
            with pytest.raises(tcal.InputError, match=r"thing\.json is damaged"):
                read_document(path)


@pytest.mark.parametrize("text", [b"[]", b"{}", b"\x80\x04\x95", b"[" * 10**5])
def test_other_files_are_refused(path, text):
    path.write_bytes(text)
    with pytest.raises(tcal.InputError, match=r"not from tcal\.save"):
        tcal.load(path)


def test_a_newer_version_or_an_unknown_kind_is_refused(path):
    with pytest.raises(tcal.InputError, match="holds a 'thing'"):
        tcal.load(path)
    path.write_text(path.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(tcal.InputError, match=r"newer tcal.*version 2"):
        tcal.load(path)


def test_saving_what_cannot_be_loaded_keeps_the_old_file(path):
    before = path.read_bytes()
    with pytest.raises(tcal.InputError, match="Repair or a Monitor"):
        tcal.save({"a": 1}, path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("method", "value"),
    [
        ("number", "1"),
        ("number", True),
        ("number", 10**400),
        ("numbers", [[1], [1, 2]]),
        ("numbers", [1, None]),
        ("integers", [1.5]),
        ("integer", -1),
        ("text", 1),
        ("texts", [1]),
        ("records", [1]),
        ("flag", 0),
    ],
)
def test_a_field_of_another_type_is_named(method, value):
    inner = Record({"outer": {"field": value}}, "f.json").record("outer")
    with pytest.raises(tcal.InputError, match=r"f\.json is damaged: outer\.field"):
        getattr(inner, method)("field")


@pytest.mark.parametrize(
    ("target", "spec"),
    [
        ("tweedie:1.5", "tweedie:1.5"),
        (Quantile(0.9), "quantile:0.9"),
        (Huber(2), "huber:2.0"),
        (tcal.Loss(Mean(), 2 * tcal.Power(1)), "poisson"),
    ],
)
def test_what_has_a_spec_need_not_be_passed_again(path, target, spec):
    assert restore_target(through(path, **describe_target(target, measure=True)), None) == spec


def test_a_bare_V_is_passed_again_and_another_is_noticed(path):
    def at(level):
        return lambda z, y: (y < z) - level

    stored = through(path, **describe_target(at(0.9), measure=False))
    for same in (at(0.9), "quantile:0.9"):
        assert restore_target(stored, same) is same
    with pytest.raises(tcal.InputError, match="Pass it again"):
        restore_target(stored, None)
    with pytest.raises(tcal.InputError, match="takes other values"):
        restore_target(stored, at(0.901))


def test_the_measure_counts_only_for_a_loss(path):
    stored = through(path, **describe_target("poisson", measure=False))
    assert restore_target(stored, "gamma") == "gamma"
    with pytest.raises(tcal.InputError, match="measure of gamma"):
        restore_target(through(path, **describe_target("poisson", measure=True)), "gamma")


def test_a_spec_is_only_looked_up(path):
    stored = through(path, **describe_target("mean", measure=False) | {"spec": "this/s"})
    with pytest.raises(tcal.InputError, match="Install its plugin"):
        restore_target(stored, None)
