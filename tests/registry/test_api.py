"""The functions that a pipeline calls."""

import doctest
import logging
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from sklearn.metrics import log_loss

import pet
import registry
from tests.support.stores import champion, fit_loans
from tests.support.tables import loans

pytestmark = pytest.mark.usefixtures("home", "no_charts")


@pytest.mark.parametrize(
    "name", ["train", "log_model", "load_model", "promote", "rollback", "history"]
)
def test_the_example_in_the_docstring(name):
    assert name in dir(registry)
    names = {"classifier": champion(), "fresh": loans(300, 9)}
    [example] = doctest.DocTestFinder().find(getattr(registry, name), globs=names)
    assert example.examples
    assert not doctest.DocTestRunner().run(example).failed


def test_the_example_of_a_database():
    [example] = doctest.DocTestFinder().find(pet.Database, module=False, globs={})[:1]
    assert doctest.DocTestRunner().run(example) == (0, 2)


def test_a_frame_is_judged_as_its_file_is():
    registry.promote("m", registry.log_model(champion(), "m"))
    registry.log_model(worse := fit_loans("c4.4", drop=["income", "age"]), "m")
    table = loans(1000, 9).with_columns(w=pl.col("age") / 7)
    table = table.with_columns(table["outcome"].scatter(0, None))
    table.write_csv("fresh.csv")
    rows = table[1:]
    expected = log_loss(rows["outcome"], worse.predict_proba(rows), sample_weight=rows["w"])
    for data in ("fresh.csv", Path("fresh.csv"), table.to_pandas(), table.rename(str.upper)):
        with pytest.raises(registry.RefusedError, match="is worse") as refused:
            registry.promote("m", 2, data=data, weight="w")
        found = refused.value.comparison
        assert (found.rows, found.versions) == (999, (1, 2))
        assert found.candidate["log_loss"] == pytest.approx(expected, abs=1e-4)  # a row is imputed
    with pytest.raises(pet.PetError, match=r"2% or 0\.02"):
        registry.promote("m", 2, data=table, margin=2)
    assert [move.version for move in registry.history("m", moves_only=True)] == [1]


def test_log_model_warns_of_a_leak_and_of_a_breaking_schema(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("registry"), "handlers", [caplog.handler])
    registry.promote("m", registry.log_model(champion(), "m"))
    train, test = (loans(300, s).with_columns(late=pl.col("outcome") == "bad") for s in (0, 1))
    leaky = pet.learner("c4.4").fit(train.drop("outcome"), train["outcome"])
    registry.log_model(leaky, "m", test=(test, test["outcome"]))
    warned = " ".join(each.message for each in caplog.records if each.levelname == "WARNING")
    assert "new required feature 'late' (breaks callers)" in warned
    assert "'late' gives the label away" in warned


def test_serving_and_scoring_import_nothing_for_training():
    code = """
import sys, registry.loading, registry.disk_cache
assert not {"sklearn", "pet.learners", "pet.evaluation.assessment", "pet.report"} & set(sys.modules)
import registry.file_scoring
assert not {"matplotlib", "registry.training", "pet.evaluation.assessment"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
