"""A corrected model: it answers, explains itself and is stored as any other."""

import json
import pickle
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

import pet
from pet.model import storage
from pet.model.correction import by_class
from pet.tables.encoding import encode
from pet.tables.rows import Rows
from tests.pet.model.test_storage import ODD_VALUES
from tests.pet.test_unknown_values import assert_right_on_average
from tests.support.tables import sales

ASKED = {"rules": True, "correction": True, "evidence": True, "reasons": {"class": "1"}}


def fit(n_classes, **options):
    return pet.learner(n_estimators=30, **options).fit(*sales(2500, 0, n_classes)).model_


@pytest.fixture(scope="module", params=[2, 3])
def model(request):
    model = fit(request.param)
    used = {each.operation for each in model.correction.derivation.features}
    assert used >= {"ratio", "weekday", "rate"}
    return model


def awkward_rows(n_rows):
    rows = sales(n_rows, 1)[0].to_dicts()
    changes = [{"paid": None}, {"shop": "new"}, {"shop": None}, {"sold": None}, {"price": 0}]
    for row, change in zip(rows, [*changes, dict.fromkeys(rows[0])], strict=False):
        row.update(change)
    return rows


def encoded(model, rows):
    return encode(model.schema, Rows(rows, model.schema.kinds), False).matrix


def test_one_seed_gives_one_model_on_any_number_of_threads(model):
    assert fit(len(model.classes), n_jobs=2).checksum == model.checksum


def test_the_corrections_roots_count_every_training_row(model):
    forest = model.correction.forest
    assert np.allclose(forest.counts[forest.roots], 2500 * np.array(model.frequencies))


def test_saving_and_pickling_change_nothing(model, tmp_path):
    model.save(tmp_path)
    rows = awkward_rows(100)
    for copy in (pet.load(tmp_path), pickle.loads(pickle.dumps(model))):
        assert storage.checksum_of(copy) == model.checksum
        assert np.array_equal(copy.predict_proba(rows), model.predict_proba(rows))
        assert copy.leaves(rows[:2], **ASKED).records() == model.leaves(rows[:2], **ASKED).records()


def test_a_rows_answer_does_not_depend_on_its_batch(model, monkeypatch):
    monkeypatch.setattr("pet.model.correction.BLOCK_ROWS", 128)
    rows = awkward_rows(300)
    alone = [model.predict_proba([row])[0] for row in rows]
    assert np.array_equal(model.predict_proba(rows), alone)
    assert np.array_equal(model.predict_proba(pl.DataFrame(rows[:5:-1])), alone[:5:-1])


def test_reasons_add_up_and_credit_only_the_users_columns(model):
    rows, credit = awkward_rows(200), dict.fromkeys(model.schema.names, 0.0)
    results = model.score(rows, reasons={"class": "1", "top": 5}).records()
    for place, result in enumerate(results):
        reasons = result["reasons"]
        moves = {each["feature"]: each["contribution"] for each in reasons["features"]}
        total = reasons["base_rate"] + sum(moves.values()) + reasons["remainder"]
        assert total == pytest.approx(reasons["uncalibrated"], abs=1e-9)
        if place > 5:
            assert total == pytest.approx(result["probabilities"]["1"], abs=1e-6)
            assert abs(reasons["remainder"]) < 0.05
        for name, move in moves.items():
            credit[name] += abs(move)
    assert min(credit, key=credit.get) == "age"


def test_the_plausible_range_holds_the_answer(model):
    found = model.score(awkward_rows(300), evidence=True)
    assert np.all((found.evidence.low >= 0) & (found.evidence.low < found.probabilities))
    assert np.all((found.probabilities < found.evidence.high) & (found.evidence.high <= 1))


def test_the_corrections_leaves_and_linear_term_add_up_to_its_shift(model):
    rows, blend = awkward_rows(12), model.correction.blend
    matrix, results = encoded(model, rows), model.leaves(rows, correction=True)
    added = np.zeros((len(rows), len(model.classes)))
    for total, result in zip(added, results.records(), strict=True):
        trees, weights = ([leaf[key] for leaf in result["leaves"]] for key in ("tree", "weight"))
        assert np.allclose(np.bincount(trees, weights), np.ones(model.n_trees))
        for leaf in result["leaves"]:
            assert ("adds" in leaf) == (leaf["tree"] >= model.forest.n_trees)
            total += leaf["weight"] * np.array(list(leaf.get("adds", {"none": 0}).values()))
    if linear := model.correction.linear:
        added += by_class(linear.amounts(model.corrector.layout, matrix)[0].T)
    assert np.allclose(added, by_class(model.corrector.shifts(matrix)))
    scores = blend.slope * np.log(model.bag_mean(matrix) + blend.offset) + blend.bias + added
    assert np.allclose(softmax(scores, axis=1)[6:], results.probabilities[6:], atol=1e-6)


def holds(condition, values):
    """An independent reading of one printed condition. `values` are by printed name."""
    name = max((name for name in values if name in condition), key=len)
    value, text = values[name], condition.replace(name, "x")
    if found := re.fullmatch(r"\((.*) or missing\)", text):
        return value is None or holds(found[1], {"x": value})
    if value is None or text in ("x is missing", "x is known"):
        return (value is None) == (text == "x is missing")
    if found := re.fullmatch(r"x (=|!=|in|not in) (.*)", text):
        return (value in found[2].strip("{}").split(", ")) == (found[1] in ("=", "in"))
    return eval(re.sub(r"\d{4}-\d\d-\d\d([T ]\d[\d:.]*Z?)?", r"'\g<0>'", text), {"x": value})


def test_a_row_satisfies_the_rules_of_the_correction(model):
    rows, features = sales(12, 1)[0].to_dicts(), model.corrector.schema.features
    results = model.leaves(rows, rules=True, correction=True).records()
    extended, seen = model.corrector.extended(encoded(model, rows)), set()
    for row, codes, result in zip(rows, extended.T.tolist(), results, strict=True):
        values = {f.name: f.decode(code) for f, code in zip(features, codes, strict=True)}
        values |= {"sold": str(row["sold"]), "weekday(sold)": f"{row['sold']:%a}"}
        values |= {"paid / price": row["paid"] / row["price"]}
        values |= {"price / paid": row["price"] / row["paid"]}
        for leaf in result["leaves"][model.forest.n_trees :]:
            seen.add(leaf["rule"])
            conditions = leaf["rule"].split(" and ")
            assert conditions == ["every row"] or all(holds(c, values) for c in conditions)
    for printed in (r"paid / price|price / paid", r"weekday\(sold\)", r"rate\(\d \| shop\)"):
        assert re.search(printed, " ".join(seen))


def test_priors_scale_the_corrected_odds(model):
    rows, shares = sales(50, 1)[0], softmax(np.arange(len(model.classes)))
    priors = dict(zip(model.classes, shares.tolist(), strict=True))
    expected = softmax(np.log(model.predict_proba(rows) * shares / model.frequencies), axis=1)
    assert np.allclose(model.predict_proba(rows, priors=priors), expected)
    assert np.allclose(replace(model, priors=tuple(shares)).predict_proba(rows), expected)


def test_blanking_keeps_the_mean(model):
    frame, labels = sales(1500, 1, len(model.classes))
    subsets = [["paid"], ["sold"], ["shop"], ["paid", "price"], ["paid", "price", "sold", "shop"]]
    for place in range(1, len(model.classes)):
        assert_right_on_average(model, frame, labels == place, place, subsets)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("forged")


def assert_refused_or_harmless(folder):
    try:
        forged = pet.load(folder)
    except pet.ModelFileError:
        return
    rows = awkward_rows(70)
    assert np.isfinite(forged.predict_proba(rows)).all()
    results = forged.leaves(rows[:6], **ASKED | {"rules": False})
    assert np.isfinite(results.probabilities).all()
    assert np.isfinite(results.reasons.contributions).all()


@settings(max_examples=100)
@given(st.data())
def test_forged_arrays_with_a_true_checksum_never_crash_a_kernel(model, scratch, data):
    correction, cells = model.correction, model.correction.derivation
    arrays = correction.forest.arrays() | {"values": correction.values}
    arrays |= {"keys": cells.keys, "cells": cells.counts, "bias": correction.unknown_bias}
    name = data.draw(st.sampled_from([name for name, array in arrays.items() if array.size]))
    array = arrays[name] = arrays[name].copy()
    value = np.array(data.draw(st.sampled_from(ODD_VALUES)))
    with np.errstate(all="ignore"):
        array.flat[data.draw(st.integers(0, array.size - 1))] = value.astype(array.dtype)
    cells = replace(cells, keys=arrays.pop("keys"), counts=arrays.pop("cells"))
    values, bias = arrays.pop("values"), arrays.pop("bias")
    forest = replace(correction.forest, **arrays)
    forged = replace(correction, forest=forest, values=values, derivation=cells, unknown_bias=bias)
    replace(model, correction=forged).save(scratch)
    assert_refused_or_harmless(scratch)


FORGED_FIELDS = {
    "operation": ["difference", "ratio", "days", "weekday", "month", "rate", "count", "x"],
    "sources": [[], [-1], [0], [2], [3], [5], [10**20], [0, 0], [2, 2], [3, 0], [3] * 4, [3] * 5],
    "of_class": [-1, 0, 2, 3, 10**20],
}


@settings(max_examples=80)
@given(st.data())
def test_forged_derived_features_with_a_true_checksum_never_crash_a_kernel(model, scratch, data):
    model.save(scratch)
    header = json.loads((scratch / storage.HEADER_FILE).read_text())
    arrays = scratch / storage.arrays_file(header.pop("checksum"))
    derived = header["correction"]["derived"]
    place = data.draw(st.integers(0, len(derived) - 1))
    for key in (keys := data.draw(st.lists(st.sampled_from(list(FORGED_FIELDS)), max_size=2))):
        derived[place][key] = data.draw(st.sampled_from(FORGED_FIELDS[key]))
    if not keys:
        del derived[place]
    checksum = storage.digest(header, [pa.input_stream(arrays, "zstd").read()])
    arrays.rename(scratch / storage.arrays_file(checksum))
    (scratch / storage.HEADER_FILE).write_text(json.dumps(header | {"checksum": checksum}))
    assert_refused_or_harmless(scratch)
