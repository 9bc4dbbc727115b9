"""A model that reads text goes through the commands like any other."""

import numpy as np
import polars as pl
import pytest

WORDS = [a + b + c for a in "bdkmt" for b in "aeiou" for c in ("n", "rk", "sh")]
TRAIN = "train", "old.parquet", "--name", "notes", "--trees", 30


def notes(n_rows, seed):
    rng = np.random.default_rng(seed)
    is_bad = rng.random(n_rows) < 0.3
    tells = np.where(is_bad == (rng.random(n_rows) < 0.85), "=refund <b>", "thanks")
    columns = {
        "note": [f"{' '.join(rng.choice(WORDS, 7))} {tell} secret{rng.random()}" for tell in tells],
        "tags": [rng.choice(WORDS[:9], rng.integers(3)).tolist() for _ in tells],
        "age": rng.integers(20, 70, n_rows),
        "y": np.where(is_bad, "bad", "good"),
    }
    return pl.DataFrame(columns)


@pytest.fixture(autouse=True)
def files(home):
    notes(300, 1).write_parquet("old.parquet")
    notes(300, 2).write_ndjson("new.jsonl")


def test_a_text_model_is_trained_shown_recalibrated_and_promoted(run, home):
    said = run(*TRAIN, "--target", "y").err
    assert "Read 'note' as text" in said
    stored = [path for path in home.rglob("*") if path.is_file()]
    assert any(path.suffix == ".html" for path in stored)
    assert not [path for path in stored if b"secret0." in path.read_bytes()]
    shown = run("show", "notes@v1").out
    assert "a linear term" in shown
    assert ["refund", "bad"] in [line.split()[:2] for line in shown.splitlines()]
    described = run("show", "notes@v1", "--json").json
    assert [each["categories"] for each in described["schema"]] == [[], [], []]
    assert described["words"][0]["feature"] == "note"

    run("promote", "notes", 1)
    assert "were trained on" in run("evaluate", "notes", "old.parquet", "--by", "tags").err
    assert "trained" in run("recalibrate", "notes", "old.parquet", ok=False).err
    run("recalibrate", "notes", "new.jsonl")
    assert "was trained on" in run("promote", "notes", 2, "--data", "old.parquet", ok=False).err
    gate = run("promote", "notes", 2, "--data", "new.jsonl", "--margin", "50%")
    assert "scored out of fold" in gate.err
    assert len(run("score", "notes", "new.jsonl").out.splitlines()) == 301


def test_like_inherits_text_and_other_methods_refuse_it(run, no_charts):
    run(*TRAIN, "--target", "y", "--text", "age", "--test", "new.jsonl")
    like = *TRAIN, "--like", "notes@v1"
    assert "are training rows" in run(*like, "--test", "old.parquet", ok=False).err
    assert "only the method 'auto' reads text" in run(*like, "--method", "bag", ok=False).err
    run(*like)
    schema = run("show", "notes@v2", "--json").json["schema"]
    assert [each["kind"] for each in schema] == ["text"] * 3


def test_in_a_comparison_only_auto_reads_the_text(run):
    options = "--target", "y", "--methods", "auto,c4.4", "--splits", 1, "--trees", 30, "--json"
    found = run("compare", "old.parquet", *options).json["results"]["old"]
    assert found["auto"]["auc"] > 0.75 > found["c4.4"]["auc"]
