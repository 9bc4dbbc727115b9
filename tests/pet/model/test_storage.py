"""Saved models: they open whole, and damage is always a clear error."""

import json
import shutil
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pet
from pet.model import storage
from tests.support.paths import ROOT
from tests.support.tables import mixed

FORMAT_1 = ROOT / "tests/fixtures/format-1"
FORMAT_2 = ROOT / "tests/fixtures/format-2"
METHODS = ["auto", "c4.4-b"]


@pytest.mark.parametrize("method", METHODS)
def test_a_model_of_format_1_gives_ordinary_rows_the_answers_it_always_gave(method):
    model = pet.load(FORMAT_1 / method)
    expected = json.loads((FORMAT_1 / f"{method}.json").read_text())
    assert model.checksum == storage.checksum_of(model) == expected["checksum"]
    results = model.score(expected["rows"])
    same = np.abs(results.probabilities - expected["probabilities"]).max(axis=1) < 1e-6
    assert set(np.flatnonzero(~same)) <= results.warnings.keys()
    assert len(results.warnings) < len(same) / 4


def test_a_model_of_format_2_gives_the_answers_it_always_gave():
    model = pet.load(FORMAT_2 / "auto")
    expected = json.loads((FORMAT_2 / "auto.json").read_text())
    assert model.checksum == storage.checksum_of(model) == expected["checksum"]
    assert model.correction.derivation.features and model.constraints.increasing == ("income",)
    results = model.decide(expected["rows"])
    assert np.abs(results.probabilities - expected["probabilities"]).max() < 1e-6
    assert results.actions == expected["actions"]


@pytest.mark.parametrize("where", [0, 3, 20, 1000, -1])
def test_damaged_packed_arrays_are_refused(tmp_path, where):
    shutil.copytree(FORMAT_2 / "auto", tmp_path, dirs_exist_ok=True)
    [file] = tmp_path.glob("*.bin")
    content = bytearray(file.read_bytes())
    content[where] ^= 0x55
    for damaged in (content, file.read_bytes()[:where]):
        file.write_bytes(damaged)
        with pytest.raises(pet.ModelFileError, match="damaged"):
            pet.load(tmp_path)


def test_the_auto_of_format_1_opens_as_the_bag_that_it_is():
    model = pet.load(FORMAT_1 / "auto")
    assert (model.method, model.correction) == ("bag", None)


def test_format_1_keeps_its_checksum_when_saved_again(tmp_path):
    model = storage.read(pet.Model, FORMAT_1 / "auto", missing=["-999"])
    model.save(tmp_path)
    for file in (FORMAT_1 / "auto").iterdir():
        assert (tmp_path / file.name).read_bytes().strip() == file.read_bytes().strip()
    row = {"a": None, "b": 0.5, "c": "k0", "d": "k5", "e": 2.2}
    assert np.array_equal(model.predict_proba([row]), model.predict_proba([row | {"a": -999}]))


def test_saving_and_loading_changes_nothing(fitted, tmp_path):
    pet.load(FORMAT_1 / "auto").save(tmp_path)
    fitted.model_.save(tmp_path)
    assert storage.checksum_of(pet.load(tmp_path)) == fitted.model_.checksum
    assert pet.load(tmp_path).schema == fitted.model_.schema
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".bin", ".json"]


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    header = json.loads((FORMAT_1 / "auto/model.json").read_text())
    (tmp_path / "model.json").write_text(
        json.dumps(header | {"format_version": storage.FORMAT_VERSION + 1})
    )
    with pytest.raises(pet.ModelFileError, match="upgrade petserve"):
        pet.load(tmp_path)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged")


@settings(max_examples=150)
@given(st.sampled_from(METHODS), st.integers(0, 1), st.floats(0, 0.999), st.integers(0, 255))
def test_a_damaged_file_is_refused(scratch, method, which, where, flip):
    shutil.rmtree(scratch)
    shutil.copytree(FORMAT_1 / method, scratch)
    file = sorted(scratch.iterdir())[which]
    content = bytearray(file.read_bytes())
    at = int(where * len(content))
    content[at] ^= flip
    file.write_bytes(content if flip else content[:at])
    with suppress(pet.ModelFileError):  # only a change of white space in the JSON gets through
        assert storage.checksum_of(pet.load(scratch)) == pet.load(FORMAT_1 / method).checksum


ODD_VALUES = [-(2**31), -2, -1, 0, 1, 2, 3, 7, 100, 255, 2**31 - 1, 1e300, np.inf, np.nan]


@settings(max_examples=500)
@given(st.sampled_from(METHODS), st.data())
def test_forged_arrays_with_a_true_checksum_never_crash_a_kernel(scratch, method, data):
    model = pet.load(FORMAT_1 / method)
    arrays = {name: array.copy() for name, array in model.forest.arrays().items()}
    for _ in range(data.draw(st.integers(1, 2))):
        array = arrays[data.draw(st.sampled_from([k for k, v in arrays.items() if v.size]))]
        value = np.array(data.draw(st.sampled_from(ODD_VALUES)))
        with np.errstate(all="ignore"):
            array.flat[data.draw(st.integers(0, array.size - 1))] = value.astype(array.dtype)
    replace(model, forest=replace(model.forest, **arrays)).save(scratch)
    try:
        forged = pet.load(scratch)
    except pet.ModelFileError:
        return
    asked = {"rules": True, "evidence": True, "reasons": {"class": "1"}}
    results = forged.leaves(mixed(0, 12, gaps=0.4)[0], **asked)
    assert np.isfinite(forged.predict_proba(mixed(0, 200)[0])).all()
    assert len(results.records()) == 12
    assert np.isfinite(results.probabilities).all()


@settings(max_examples=200)
@given(st.data())
def test_a_forged_header_with_a_true_checksum_is_refused_or_harmless(scratch, data):
    header = json.loads((FORMAT_1 / "auto/model.json").read_text())
    arrays = (FORMAT_1 / "auto" / storage.arrays_file(header.pop("checksum"))).read_bytes()
    holder, key = header, data.draw(st.sampled_from(sorted(header)))
    while isinstance(inner := holder[key], dict | list) and inner and data.draw(st.booleans()):
        keys = sorted(inner) if isinstance(inner, dict) else range(len(inner))
        holder, key = inner, data.draw(st.sampled_from(keys))
    holder[key] = data.draw(st.sampled_from([None, -1, 0, 10**12, "x", "numeric", [], [1], {}]))
    checksum = storage.digest(header, [arrays])
    (scratch / storage.arrays_file(checksum)).write_bytes(arrays)
    (scratch / "model.json").write_text(json.dumps(header | {"checksum": checksum}))
    with suppress(pet.PetError):
        assert np.isfinite(pet.load(scratch).predict_proba(mixed(0, 12)[0])).all()
