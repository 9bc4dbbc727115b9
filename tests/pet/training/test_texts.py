"""Which columns are read as text, and what training and evaluation make of them."""

import json
import uuid
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pet
from pet.evaluation.importance import by_shuffling
from pet.explanations.summary import weightiest_words
from pet.learners.copies import group_near_copies
from pet.sources.read_options import ReadOptions
from pet.tables.schema import Feature, Schema, schema_changes
from pet.training.reading import read_for_training
from pet.training.remarks import leak_remarks
from pet.training.table import Roles
from pet.training.texts import is_text
from tests.support.datasets import load, small_names

N = 400
LABELS = np.random.default_rng(5).choice(["bad", "good"], N, p=[0.4, 0.6])
WORDS = [a + b + c for a in "bdkmt" for b in "aeiou" for c in ("n", "rk", "sh")]


def word_lists(words=WORDS, sizes=(5, 12), sureness=0.85):
    """The first word speaks for "bad", and the second for "good"."""
    rng = np.random.default_rng(0)
    tells = (LABELS == "good") == (rng.random(N) < sureness)
    others = (rng.choice(words[2:], rng.integers(*sizes), False).tolist() for _ in tells)
    return [[*own, words[int(tell)]] for own, tell in zip(others, tells, strict=True)]


def written(separator, *given, **options):
    return [separator.join(own) for own in word_lists(*given, **options)]


def read(values, **roles):
    frame = pl.DataFrame({"age": np.arange(N) * 7 % 50 + 0.5, "x": values, "y": LABELS})
    return read_for_training(frame, Roles("y", **roles), ReadOptions())


def script(first, step):
    return ["".join(chr(first + (step * n + k) % 45) for k in range(step)) for n in range(30)]


TEXTS = {
    "prose": written(" "),
    "prose that tells nothing": written(" ", sureness=0.5),
    "chinese": written("", script(0x4E00, 2)),
    "japanese": written("", script(0x3042, 2)),
    "thai": written("", script(0x0E01, 4)),
    "lists": word_lists(sizes=(1, 4)),
    "printed lists": list(map(str, word_lists(sizes=(1, 4)))),
    "semicolons": written(";", sizes=(1, 4)),
    "commas": written(",", sizes=(1, 4)),
    "merchants": [f"{name} #{row}" for row, name in enumerate(written(" ", sizes=(1, 2)))],
}
RANDOM = np.random.default_rng(1)
OTHERS = {
    "uuids": [str(uuid.UUID(bytes=RANDOM.bytes(16))) for _ in range(N)],
    "e-mail addresses": [f"{name}@example.org" for name in written(".", sizes=(1, 3))],
    "people": written(" ", sizes=(1, 2), sureness=0.5),
    "people by surname": written(", ", sizes=(1, 2), sureness=0.5),
    "postcodes": [f"{label[0]}{row % 9} {row}AB" for row, label in enumerate(LABELS)],
    "answers": [f"I agree with the {WORDS[row % 9]} statement in part" for row in range(N)],
    "embeddings": RANDOM.random((N, 3)).tolist(),
}


@pytest.mark.parametrize("name", TEXTS)
def test_prose_tags_and_dirty_names_are_read_as_text(name):
    table = read(TEXTS[name])
    assert table.for_training().schema.kinds["x"] == "text"
    assert [remark[:16] for remark in table.remarks] == ["Read 'x' as text"]


@pytest.mark.parametrize("name", OTHERS)
def test_other_columns_are_what_they_are_to_a_method_that_reads_no_text(name):
    plain = read(OTHERS[name], reads_text=False)
    assert read(OTHERS[name]).for_training().schema == plain.for_training().schema


def test_merchants_with_branch_numbers_are_text_even_if_most_are_rare():
    random = np.random.default_rng(0)
    parts = ["Acme", "Red", "Oak"], ["Towing", "Glass", "Motors"], range(999)
    names = pl.Series([" ".join(str(random.choice(own)) for own in parts) for _ in range(600)])
    assert is_text(names, pl.Series(random.choice(["a", "b"], 600)), may_be_counts=False)


def test_a_few_notes_without_spaces_are_not_stored():
    notes = [text if row % 40 == 0 else "none" for row, text in enumerate(TEXTS["chinese"])]
    assert "x" not in read(notes).features


def test_no_column_of_the_benchmark_tables_is_text(data):
    for name in [*small_names(data), "kick", "shelter"]:
        table = load(data, name).split()[0]
        found = read_for_training(
            table.features.with_columns(y=table.labels), Roles("y"), ReadOptions()
        )
        assert not found.written.text_places, name


def test_another_method_leaves_prose_out_and_refuses_declared_text():
    rows = {"age": np.arange(N) % 7, "x": TEXTS["prose"]}
    with pytest.warns(pet.PetWarning, match="Left out 'x'"):
        assert pet.learner("c4.4").fit(rows, LABELS).model_.schema.names == ["age"]
    with pytest.raises(pet.PetError, match=r"only the method 'auto' reads text.*categorical='x'"):
        pet.learner("bag", text="x").fit(rows, LABELS)


@pytest.mark.parametrize("option", [{"monotonic_cst": {"x": 1}}, {"forced_tests": ["x"]}])
def test_a_text_has_no_order_and_no_tests(option):
    with pytest.raises(pet.PetError, match="'x' is text"):
        pet.learner(monotonic_class="bad", **option).fit({"x": TEXTS["prose"]}, LABELS)


def test_lists_are_the_same_texts_in_every_format(tmp_path):
    lists = [None, [], *TEXTS["lists"][2:]]
    frame = pl.DataFrame({"x": lists, "y": LABELS})
    frame.write_parquet(tmp_path / "a.parquet")
    frame.write_ndjson(tmp_path / "a.jsonl")
    (tmp_path / "a.json").write_text(json.dumps(frame.to_dicts()))
    frame.with_columns(pl.col("x").list.join(", ")).write_csv(tmp_path / "a.csv")
    frames = frame, frame.to_pandas(), pd.DataFrame({"x": [np.nan, *lists[1:]], "y": LABELS})
    for source in (*tmp_path.iterdir(), *frames):
        for kinds in {}, {"x": "text"}:
            data = read_for_training(source, Roles("y", kinds=kinds), ReadOptions()).for_training()
            assert data.texts[0].tolist() == [", ".join(own) if own else None for own in lists]


def test_a_list_among_strings_is_a_text_but_no_category(tmp_path):
    rows = [{"x": "a, b", "y": "bad"}, {"x": ["b", "c"], "y": "good"}]
    (tmp_path / "a.json").write_text(json.dumps(rows))
    for source in tmp_path / "a.json", pd.DataFrame(rows):
        table = read_for_training(source, Roles("y", kinds={"x": "text"}), ReadOptions())
        assert table.features["x"].to_list() == ["a, b", "b, c"]
        with pytest.raises(pet.PetError, match="a list is not a category"):
            read_for_training(source, Roles("y"), ReadOptions())


def test_a_word_that_gives_the_label_away_is_pointed_out():
    assert "'x' gives the label" in leak_remarks(read(written(" ", sureness=1)).for_training())[0]
    assert not leak_remarks(read(TEXTS["prose"]).for_training())


def test_rows_that_share_two_names_are_no_copies():
    names = np.random.default_rng(0).integers(150, size=3000)
    frame = pl.DataFrame(np.random.default_rng(1).random((3000, 8)))
    frame = frame.with_columns(a=names, b=names, y=names % 2)
    roles = Roles("y", kinds={"a": "text", "b": "text"})
    data = read_for_training(frame, roles, ReadOptions()).for_training()
    assert group_near_copies(data) is data


def test_a_change_between_categories_and_text_breaks_only_callers_who_send_prose_or_lists():
    def breaks(old, new):
        return [change.breaking for change in schema_changes(Schema((old,)), Schema((new,)))]

    categories = Feature("x", "categorical", ("clerk", "head nurse"))
    prose = Feature("x", "text", ("(Other)",))
    names = Feature("x", "text", ("(Other)", "clerk"))
    assert breaks(categories, prose) == breaks(names, categories) == [False]
    assert breaks(prose, categories) == [True]
    assert breaks(names, replace(categories, categories=("a, b",))) == [True]
    assert breaks(prose, names) == []


def test_a_text_model_is_measured_and_described():
    rows = pl.DataFrame({"age": np.arange(N) * 7 % 50 + 0.5, "x": TEXTS["prose"]})
    classifier = pet.learner().fit(rows[:280], LABELS[:280])
    assert classifier.feature_importances_[1] > 0.8
    words = {each.word: each.favours for each in weightiest_words(classifier.model_)[:2]}
    assert words == {WORDS[0]: "bad", WORDS[1]: "good"}
    found = pet.evaluate(classifier, rows[280:], LABELS[280:])
    assert found.measured_on.trained_on is False
    assert pet.evaluate(classifier, rows[:280], LABELS[:280]).measured_on.trained_on
    rises = by_shuffling(found.assessment)
    assert rises["x"] > 0.1 > rises["age"]
    page = found.report("Notes")
    assert "x: words for bad" in page
    assert f"<td>{WORDS[0]}</td><td>bad</td>" in page
