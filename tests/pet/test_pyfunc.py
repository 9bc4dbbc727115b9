"""The stored model under MLflow's own loader and scoring server."""

import shutil

import mlflow.pyfunc
import numpy as np
import pandas as pd
import polars as pl
import pytest
from fastapi.testclient import TestClient
from mlflow.pyfunc import scoring_server

import pet
from pet.explanations.summary import example_row
from registry.flavor import write_folder
from tests.support.paths import ROOT

pytestmark = pytest.mark.filterwarnings("ignore:row \\d")

LONG = 2**60
ZIPS = ["01234", "1234", "NA", str(LONG), str(LONG + 1), None]
PRIORS = {"bad": 0.05, "good": 0.95}
ROWS = [{"zip": code, "age": 30} for code in ZIPS] + [{"zip": None, "age": None}]


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    codes = np.arange(3000) % len(ZIPS)
    table = pl.DataFrame({"zip": [ZIPS[c] for c in codes], "age": rng.integers(20, 70, 3000)})
    labels = np.where(rng.random(3000) < (codes + 0.5) / 6, "bad", "good")
    return pet.learner("c4.4").fit(table, labels).model_


@pytest.fixture(scope="module")
def loaded(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pyfunc")
    write_folder(folder, model, {}, "", "run", "m-1")
    return mlflow.pyfunc.load_model(str(folder))


@pytest.fixture(scope="module")
def server(loaded):
    return TestClient(scoring_server.init(loaded))


def post_csv(server, text):
    return server.post("/invocations", content=text, headers={"content-type": "text/csv"})


def answers(reply):
    assert reply.status_code == 200, reply.text
    return [[row["bad"], row["good"]] for row in reply.json()["predictions"]]


def test_priors_apply_from_python_and_over_http(model, loaded, server):
    expected = model.predict_proba(ROWS, priors=PRIORS)
    assert (expected[:, 0] < model.predict_proba(ROWS)[:, 0]).all()
    frame = pd.DataFrame(ROWS).astype({"zip": "category"})
    assert np.allclose(loaded.predict(frame, params={"priors": PRIORS}), expected)
    assert np.allclose(loaded.predict(frame), model.predict_proba(ROWS))
    body = {"dataframe_records": ROWS, "params": {"priors": PRIORS}}
    assert np.allclose(answers(server.post("/invocations", json=body)), expected)


@pytest.mark.parametrize("priors", [{"bad": 0.1, "fine": 0.9}, {"bad": "x", "good": 1}, "bad=0.1"])
def test_wrong_priors_are_refused(loaded, priors):
    with pytest.raises(mlflow.MlflowException, match="priors"):
        loaded.predict(pd.DataFrame(ROWS), params={"priors": priors})


def test_an_unseen_category_warns_and_under_strict_is_refused(loaded, server):
    rows = [{"zip": "99", "age": 30}] * 3
    with pytest.warns(UserWarning, match="'99' was not seen in training.*2 more"):
        loaded.predict(pd.DataFrame(rows))
    with pytest.raises(pet.PetError, match="'99' was not seen"):
        loaded.predict(pd.DataFrame(rows), params={"strict": True})
    reply = server.post("/invocations", json={"inputs": rows, "params": {"strict": True}})
    assert reply.status_code == 400
    assert "'99' was not seen" in reply.json()["message"]


def test_csv_gives_the_answers_of_json_alone_and_in_company(model, server):
    expected = model.predict_proba(ROWS)
    assert len(set(expected[:5, 0])) == 5
    lines = [f"{row['zip'] or ''},{row['age'] or ''}\n" for row in ROWS]
    assert np.allclose(answers(post_csv(server, "zip,age\n" + "".join(lines))), expected)
    for line, alone in zip(lines, expected, strict=True):
        assert np.allclose(answers(post_csv(server, "zip,age\n" + line)), [alone])


def test_na_among_numbers_in_csv_is_missing(model, server):
    expected = model.predict_proba([{"zip": "1234", "age": None}])
    assert np.allclose(answers(post_csv(server, "zip,age\n1234,NA\n")), expected)


@pytest.mark.parametrize(
    "text", ["zip,age\n1234,30,\n", 'zip,age\n"1234,30\n', "zip,zip,age\n1,2,3"]
)
def test_csv_that_could_shift_is_refused(server, text):
    reply = post_csv(server, text)
    assert reply.status_code == 400
    assert "cannot be read" in reply.json()["message"]


def test_a_long_code_that_mlflow_rounded_is_refused(server):
    rows = [{"zip": LONG + 1, "age": 30}, {"zip": None, "age": 30}]
    reply = server.post("/invocations", json={"dataframe_records": rows})
    assert "send it as text" in reply.json()["message"]


def test_a_format_1_model_reads_its_missing_markers(tmp_path):
    stored = ROOT / "tests/fixtures/format-1/auto"
    old = pet.load(stored)
    write_folder(tmp_path, old, {"missing": ["-999"]}, "", "run", "m-1")
    shutil.rmtree(tmp_path / "pet")
    shutil.copytree(stored, tmp_path / "pet")
    row = example_row(old)
    numbers = [name for name, kind in old.schema.kinds.items() if kind == "numeric"]
    marked, empty = (row | dict.fromkeys(numbers, value) for value in (-999, None))
    assert not np.allclose(*old.predict_proba([marked, empty]))
    predicted = mlflow.pyfunc.load_model(str(tmp_path)).predict(pd.DataFrame([marked]))
    assert np.allclose(predicted, old.predict_proba([empty]))
