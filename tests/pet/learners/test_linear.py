import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csc_array
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import pet
from pet.learners.factory import ONE_THREAD
from pet.learners.linear import LinearLearner
from pet.learners.logistic import Regression
from pet.learners.vocabulary import with_lexicons
from pet.model.correction import by_class
from pet.model.linear import layout_of
from pet.tables.words import HASH, terms_of
from pet.training.in_memory import read_in_memory

FILLERS = ["the", "order", "came", "today", "and", "staff", "called", "about", "parcel", "price"]


def complaints(n_rows, seed=0, fillers=FILLERS, bad="refund", good="thanks", space=" "):
    """A table with a smooth effect, a category, gaps and notes; labels; true probabilities."""
    random = np.random.default_rng(seed)
    debt, noise = random.normal(size=(2, n_rows))
    region = random.integers(4, size=n_rows)
    tone = random.integers(-1, 2, n_rows)
    notes = [
        space.join(random.permutation([*random.choice(fillers, 7), [good, "", bad][each + 1]]))
        for each in tone
    ]
    truth = expit(0.8 * debt + 0.3 * (region - 1.5) + 2 * tone)
    rows = {
        "debt": np.exp(debt),
        "noise": pl.Series(np.where(noise > 1, np.nan, noise), nan_to_null=True),
        "region": np.array(list("nesw"))[region],
        "note": notes,
    }
    return pl.DataFrame(rows), random.random(n_rows) < truth, truth


@pytest.fixture(scope="module")
def model():
    return pet.learner(text=["note"]).fit(*complaints(1500)[:2]).model_


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_regression_is_that_of_scikit_learn(n_classes):
    random = np.random.default_rng(0)
    values = random.normal(size=(300, 5)) * (random.random((300, 5)) < 0.5)
    labels = (values[:, :n_classes] + random.gumbel(size=(300, n_classes))).argmax(axis=1)
    weights = random.integers(3, size=300).astype(float)
    columns = csc_array(np.column_stack([np.ones(300), values]).astype(np.float32))
    start = np.zeros((n_classes if n_classes > 2 else 1, 6))
    ours = Regression(columns, np.zeros(6), labels, weights, start)
    ours.fit(np.array([[1e-9, 0], *[[2.0, 2.0]] * 5]), 2000, 0.0)
    theirs = LogisticRegression(C=0.25, l1_ratio=0.5, solver="saga", tol=1e-9, max_iter=9999)
    theirs.set_params(random_state=0).fit(values, labels, weights)
    np.testing.assert_allclose(ours.coefficients[:, 1:], theirs.coef_, atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_stored_term_gives_the_regressions_scores(n_classes):
    rows, labels, _ = complaints(400)
    labels = labels + (np.arange(400) % 7 == 0) * (n_classes - 2)
    notes = rows["note"].to_list()
    notes[::9] = [None] * 45
    notes[1::9] = [f"zq{number}" for number in range(45)]
    rows = rows.with_columns(note=pl.Series(notes))
    given, _ = read_in_memory(rows, labels, text=["note"])
    data = with_lexicons(given)
    learner = LinearLearner(data, (), ONE_THREAD)
    regression = learner._regression(data.row_weights)
    learner._fit(regression, learner.penalties, effort=2)
    term, lexicons, left_out = learner.term(0.5)
    schema = replace(data.schema, lexicons=lexicons)
    amounts = term.amounts(layout_of(schema), given.matrix_for(schema), apart=True)
    found = by_class(amounts.sum(axis=0).T) + left_out
    np.testing.assert_allclose(found, 0.5 * by_class(regression.scores.T), atol=1e-5)
    for own, values in zip(amounts, given.matrix, strict=True):
        np.testing.assert_allclose(own[:, ~np.isnan(values)].mean(axis=1), 0, atol=1e-5)


def test_text_and_smooth_effects_come_near_the_truth(model):
    rows, _, truth = complaints(2000, seed=1)
    results = model.score(rows)
    assert np.abs(results.probabilities[:, 1] - truth).mean() < 0.05
    assert {"refund", "thanks"} == set(model.schema.lexicons[0].words[:2])


def test_it_is_absent_where_it_does_not_help():
    a, b = np.random.default_rng(0).normal(size=(2, 3000))
    correction = pet.learner().fit({"a": a, "b": b}, a * b > 0).model_.correction
    assert correction is None or correction.linear is None


def test_a_table_of_text_alone_in_a_script_without_spaces():
    words = {"fillers": list("我们的订单今天到了客服"), "bad": "退款", "good": "谢谢", "space": ""}
    rows, labels, _ = complaints(800, **words)
    fresh, outcomes, _ = complaints(800, seed=1, **words)
    fitted = pet.learner(text=["note"]).fit(rows[["note"]], labels)
    assert roc_auc_score(outcomes, fitted.predict_proba(fresh[["note"]])[:, 1]) > 0.78


def test_an_unknown_value_has_no_say(model):
    row = {"debt": None, "noise": 0.0, "region": "moon", "note": None}
    matrix = model.schema.with_measures(
        np.array([f.encode([row[f.name]]) for f in model.schema.features]), {3: [None]}
    )
    amounts = model.correction.linear.amounts(model.corrector.layout, matrix, apart=True)
    assert not amounts[[0, 2, 3]].any()


def test_a_constraint_holds_against_the_data():
    rows, labels, _ = complaints(1000)
    learner = pet.learner(text=["note"], monotonic_cst={"debt": -1})
    model = learner.fit(rows, labels).model_
    assert model.correction.linear is not None
    grid = pl.concat([rows[:1]] * 50).with_columns(debt=np.geomspace(0.01, 100, 50))
    assert np.all(np.diff(model.predict_proba(grid)[:, 1]) <= 1e-12)


@pytest.mark.parametrize(("n_rows", "n_groups", "is_kept"), [(4, 4, 0), (5, 5, 1), (9, 4, 0)])
def test_a_word_of_fewer_than_five_rows_or_groups_is_not_kept(n_rows, n_groups, is_kept, tmp_path):
    rows, labels, _ = complaints(400)
    signatures = pl.Series([" Zbigniew"] * n_rows + [""] * (400 - n_rows))
    rows = rows.with_columns(pl.col("note") + signatures)
    groups = np.append(np.arange(n_rows) % n_groups, np.arange(n_rows, 400))
    model = pet.learner(text=["note"]).fit(rows, labels, groups=groups).model_
    [terms] = terms_of(["zbigniew"])
    assert np.isin(terms.found[:, HASH], model.schema.lexicons[0].keys).any() == is_kept
    model.save(tmp_path)
    header = (tmp_path / "model.json").read_text()
    assert ("zbigniew" in header.lower()) == is_kept
    assert json.loads(header)["features"][3]["categories"] == ["(Other)"]


def test_repeated_names_are_categories_without_their_rare_words():
    random = np.random.default_rng(0)
    shops = random.choice(["AMZN Mktp", "Corner Shop", "Fuel Stop"], 300)
    names = [f"{shop} {number:x}q" for number, shop in enumerate(shops, 4096)]
    model = pet.learner(text=["shop"]).fit({"shop": names}, shops == "Fuel Stop").model_
    expected = {"(Other)", "amzn mktp", "corner shop", "fuel stop"}
    assert set(model.schema.features[0].categories) == expected
    results = model.score([{"shop": "FUEL  STOP 77"}, {"shop": "Somewhere new"}])
    assert results.probabilities[0, 1] > 0.9
    assert not results.warnings


def test_a_saved_model_answers_alike(model, tmp_path):
    rows = complaints(50, seed=2)[0]
    model.save(tmp_path)
    loaded = pet.load(tmp_path)
    np.testing.assert_array_equal(loaded.predict_proba(rows), model.predict_proba(rows))
    assert replace(loaded).checksum == model.checksum
    singly = [loaded.predict_proba([row])[0] for row in rows.to_dicts()]
    np.testing.assert_array_equal(singly, model.predict_proba(rows))


def test_arrays_of_the_wrong_shape_are_refused(model, tmp_path):
    lexicon = model.schema.lexicons[0]
    linear = model.correction.linear
    short = replace(model.schema, lexicons=(replace(lexicon, weights=lexicon.weights[1:]),))
    narrow = replace(model.correction, linear=replace(linear, levels=linear.levels[1:]))
    for damaged in (replace(model, schema=short), replace(model, correction=narrow)):
        damaged.save(tmp_path)
        with pytest.raises(pet.ModelFileError, match=r"lexicon|linear term"):
            pet.load(tmp_path)


def test_threads_do_not_change_the_model(model):
    again = pet.learner(text=["note"], n_jobs=2).fit(*complaints(1500)[:2]).model_
    assert again.checksum == model.checksum


def test_a_cell_past_the_limit_is_refused(model):
    row = complaints(1)[0].to_dicts()[0] | {"note": "x" * 100_001}
    with pytest.raises(pet.RowError, match="limit is 100,000"):
        model.score([row])
