"""A text's length, gaps and known words against training."""

import json

import numpy as np
import polars as pl
import pytest

import pet
from pet.limits import MAX_TEXT_LENGTH
from pet.monitoring.review import Training, review
from pet.monitoring.sources import FileRows, score
from pet.sources.source import open_source
from tests.support.text_tables import claims

NOTE = pl.col("note")
PLACE = pl.int_range(pl.len())
FOREIGN = NOTE.str.reverse()


@pytest.fixture(scope="module")
def model():
    return pet.learner(text=["note", "tags"], n_estimators=20).fit(*claims(1000)).model_


@pytest.fixture(scope="module")
def fresh():
    return claims(1000, 1)[0]


def reviewed(model, table):
    found = review(model, FileRows(model, open_source(table, None)), Training())
    json.dumps(found.to_dict(), allow_nan=False)
    return found


def test_fresh_rows_raise_nothing(model, fresh):
    found = reviewed(model, fresh)
    assert found.findings == []
    assert sorted(each.name for each in found.features) == ["age", "note", "tags"]
    assert all(each.effect < 0.03 for each in found.features)
    np.testing.assert_allclose(score(model, fresh).probabilities, model.predict_proba(fresh))


@pytest.mark.parametrize(
    ("name", "cells", "words"),
    [
        ("note", pl.lit(""), "is missing in 100"),
        ("note", NOTE.str.head(40), "looks cut short"),
        ("note", FOREIGN, "as if its language"),
        ("note", pl.when(PLACE < 900).then(NOTE).otherwise(FOREIGN), "from row 901 on"),
        (
            "note",
            pl.when(PLACE % 20 > 0).then(NOTE).otherwise(pl.lit("a" * MAX_TEXT_LENGTH + "a")),
            "is unreadable",
        ),
        ("tags", pl.col("tags").str.split(",").list.first(), "are up to 1 word long"),
        ("tags", pl.col("tags").str.reverse(), "as if its language"),
    ],
)
def test_a_broken_feed_is_named(model, fresh, name, cells, words):
    found = reviewed(model, fresh.with_columns(cells.alias(name)))
    [finding] = found.findings
    assert (finding.kind, finding.subject) == ("feed", name)
    assert words in finding.sentence
    assert finding.sentence in " ".join(str(found).split())


@pytest.mark.parametrize(("name", "broken"), [("note", None), ("note", FOREIGN), ("age", 69)])
def test_the_effect_is_near_what_the_change_did(model, fresh, name, broken):
    table = fresh.with_columns(pl.when(PLACE % 2 == 0).then(name).otherwise(broken).alias(name))
    moved = abs(model.predict_proba(table) - model.predict_proba(fresh))[:, 0].mean()
    first = reviewed(model, table).features[0]
    assert (first.name, first.effect) == (name, pytest.approx(moved, rel=0.3))


def test_a_text_that_is_all_gone_comes_first_with_no_effect_claimed(model, fresh):
    first = reviewed(model, fresh.with_columns(note=pl.lit(""))).features[0]
    assert (first.name, first.effect, first.gaps) == ("note", None, 1)


@pytest.mark.parametrize("name", ["clothing_reviews", "job_titles"])
def test_fresh_rows_of_real_texts_raise_nothing(data, name):
    if not (data / "text").is_dir():
        pytest.skip("the tables of text are absent")
    texts = json.loads((data / "text/index.json").read_text())[name]["text"]
    table = pl.read_parquet(data / f"text/{name}.parquet").sample(3000, seed=0, shuffle=True)
    fitted = pet.learner(text=texts, n_estimators=10)
    model = fitted.fit(table[:1000].select(texts), table[:1000]["class"]).model_
    assert reviewed(model, table[1000:]).findings == reviewed(model, table[:1000]).findings == []
