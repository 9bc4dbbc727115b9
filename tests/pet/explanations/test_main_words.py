"""Reasons, leaves and evidence of models that have a linear term and read text."""

import io
import re
from functools import cache

import numpy as np
import polars as pl
import pytest

import pet
from pet.explanations.contributions import shapley_values
from pet.explanations.main_words import main_words
from pet.sources.table_writers import open_writer
from pet.tables.words import FIRST, LAST, terms_of
from pet.trees.predict.averaging import Budget
from tests.support.shapley import encoded, over_branches

FILLERS = ["the", "parcel", "came", "on", "monday", "with", "a", "label", "and", "box", "of", "tea"]
CUES = [["thanks", "lovely"], ["broken", "=", "refunded"], ["late", "waiting"]]


def notes(n_rows, seed, n_classes=2):
    random = np.random.default_rng(seed)
    labels = random.integers(n_classes, size=n_rows)
    hinted = np.where(random.random(n_rows) < 0.85, labels, random.integers(n_classes, size=n_rows))
    texts = [
        " ".join(random.permutation([*random.choice(FILLERS, 6), random.choice(CUES[hint])]))
        for hint in hinted
    ]
    numbers = random.normal(0.4 * labels, size=(3, n_rows))
    return pl.DataFrame({"note": texts} | dict(zip("abc", numbers, strict=True))), labels


@cache
def fitted(n_classes=2, columns=("a", "note", "b", "c")):
    rows, labels = notes(280, 0, n_classes)
    model = pet.learner(text=["note"]).fit(rows.select(columns), labels).model_
    assert model.correction.linear
    return model


def reason_for(text, class_="1"):
    asked = {"class": class_, "top": 4}
    [record] = fitted().score([{"note": text, "a": 0, "b": 0, "c": 0}], reasons=asked).records()
    listed = {each["feature"]: each for each in record["reasons"]["features"]}
    assert [name for name in listed if "words" in listed[name]] == ["note"]
    return listed["note"]


@pytest.mark.parametrize(("n_classes", "place"), [(2, 0), (2, 1), (3, 0), (3, 2)])
def test_the_shapley_values_are_near_those_of_brute_force(n_classes, place):
    model = fitted(n_classes)
    matrix = encoded(model, notes(50, 1, n_classes)[0])
    found = shapley_values(model, matrix, model.estimate(matrix)[0], place, Budget())
    exact = over_branches(model, matrix, place)
    assert np.abs(found - exact).mean() < (0.06 if n_classes == 2 else 0.15) * np.abs(exact).mean()


def test_a_text_is_quoted_with_the_words_that_pushed_its_way():
    text = "The parcel came BROKEN, and refund on Monday"
    up, down = reason_for(text), reason_for(text, "0")
    assert up["value"] == text
    assert up["contribution"] == pytest.approx(-down["contribution"])
    assert up["contribution"] > 0
    assert up["words"][0] == "broken"
    assert down["words"] == up["words"]
    assert reason_for("thanks, lovely = tea")["words"][:2] in (
        ["thanks", "lovely"],
        ["lovely", "thanks"],
    )
    assert "=" not in reason_for("thanks, lovely = tea")["words"]


def test_a_new_word_has_the_credit_of_its_pieces_and_long_text_is_shortened():
    found = reason_for("unbroken" + "x" * 5000)
    assert found["value"] == found["words"][0] == "unbroken" + "x" * 89 + "..."


@pytest.mark.parametrize("place", [0, 1, 2])
def test_main_words_are_those_found_term_by_term(place, monkeypatch):
    monkeypatch.setattr("pet.tables.words.BLOCK_CHARACTERS", 200)
    [lexicon] = fitted(3).schema.lexicons
    texts = notes(30, 1, 3)[0]["note"].to_list()
    lanes = np.eye(3)[(np.arange(30) + place) % 3]
    for text, own, found in zip(texts, lanes, main_words(lexicon, texts, lanes), strict=True):
        [terms] = terms_of([text])
        spans = [word.span() for word in re.finditer(r"\S+", text)]
        pushes = np.zeros(len(spans))
        for term, at, value in zip(terms.found, *lexicon.look_up(terms), strict=True):
            is_inside = np.array([term[FIRST] <= start < term[LAST] for start, _ in spans])
            pushes += is_inside * value * (lexicon.weights[at] @ own) / is_inside.sum()
        words = np.array(text.split())
        assert set(" ".join(found).split()) <= set(words[pushes > max(0, pushes.max()) / 5])
        assert not found if pushes.max() <= 0 else words[pushes.argmax()] in found[0].split()


def test_words_that_stand_side_by_side_are_one_phrase():
    assert reason_for("The parcel: lovely thanks")["words"][0] == "lovely thanks"


def test_a_ranked_table_quotes_each_rows_own_text():
    rows = notes(40, 1)[0].with_columns(pl.col("note").shift(2))
    results = fitted().rank(rows, "1", top=39, reasons={"class": "1"}, evidence=True)
    for record, row in zip(results.records(), results.to_frame().to_dicts(), strict=True):
        first = record["reasons"]["features"][0]
        assert row["words_1"] == (", ".join(first.get("words", [])) or None)
        if row["reason_1"] == "note":
            assert row["value_1"] == first["value"] == rows["note"][row["index"]]
    assert set(results.to_frame()["reason_1"]) > {"note"}
    assert fitted().score(rows.clear(), reasons={"class": "1"}).to_frame()["words_3"].is_empty()


def test_a_text_and_its_words_stay_text_in_csv():
    results = fitted(2, ("note",)).score({"note": ["=zz"]}, reasons={"class": "1", "top": 1})
    file = io.BytesIO()
    with open_writer("csv", file, []) as write:
        write(results.to_frame())
    assert pl.read_csv(file.getvalue()).select("value_1", "words_1").row(0) == ("'=zz", "'=")


@pytest.mark.parametrize("columns", [("note",), ("a", "note", "b", "c")])
def test_a_corrections_lone_leaf_is_not_listed(columns):
    model = fitted(2, columns)
    rows = notes(3, 1)[0].with_columns(pl.col("note").shift())
    for record in model.leaves(rows, rules=True, correction=True).records():
        assert {leaf["tree"] for leaf in record["leaves"]} == set(range(model.n_trees))
        assert all("adds" not in leaf and leaf["rule"] for leaf in record["leaves"])
