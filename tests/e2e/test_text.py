"""Text on every road by which a model is asked, over a real socket, and then in its log."""

import io
import json

import httpx
import mlflow.pyfunc
import numpy as np
import pandas as pd
import polars as pl
import pytest
from fastapi.testclient import TestClient
from mlflow.pyfunc import scoring_server

import pet
import registry
from pet.decision_log.compaction import settle_all
from pet.limits import MAX_TEXT_LENGTH
from tests.support.processes import pet_service
from tests.support.service import chances, problem, samples
from tests.support.stores import files_of, force
from tests.support.text_tables import claims

MODEL = "/v1/models/claims"
JSON = {"content-type": "application/json"}
CSV = {"content-type": "text/csv"}
NOTES = [
    "never seen sentence, broken and late",
    'quotes " and \\ slashes,\ttabs\nand lines },{ broken',
    "遅延 broken \U0001f621 Größe",
    None,
    "  fine  ",
    "=1+1",
    "12",
]
TAGS = [["urgent", "repeat"], ["online"], [], ["new", "urgent"], None, ["a"], ["b", "c"]]
JOINED = [", ".join(tags) if tags else None for tags in TAGS]


def rows_of(tags, times=1):
    cells = zip(NOTES * times, tags * times, strict=True)
    return [{"note": note, "age": 40, "tags": own} for note, own in cells]


@pytest.fixture(scope="module")
def fitted():
    return pet.learner(text=["note", "tags"], n_estimators=20).fit(*claims(600))


@pytest.fixture(scope="module")
def expected(fitted):
    found = fitted.model_.predict_proba(rows_of(JOINED))[:, 0].tolist()
    assert len(set(found)) > 4
    return found


@pytest.fixture(scope="module")
def http(fitted, new_home, tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PET_HOME", str(new_home()))
        patch.setenv("PET_DECISION_LOG", str(folder / "log"))
        registry.log_model(fitted, "claims")
        force("claims", 1)
        limit = {"PET_MAX_BODY_BYTES": str(2**21)}
        with (
            pet_service(folder, env=limit) as server,
            httpx.Client(base_url=server.url, timeout=120) as client,
        ):
            client.log = folder / "log"
            yield client


def post_table(http, table, form):
    media = {"csv": "text/csv", "ndjson": "application/x-ndjson"}
    getattr(table, f"write_{form}")(body := io.BytesIO())
    headers = {"content-type": media.get(form, "application/vnd.apache.parquet")}
    return http.post(f"{MODEL}/score", content=body.getvalue(), headers=headers)


def infer(http, **columns):
    inputs = [
        {"name": name, "datatype": "BYTES", "shape": [len(cells)], "data": cells}
        for name, cells in columns.items()
    ]
    return http.post("/v2/models/claims/infer", json={"inputs": inputs})


@pytest.mark.parametrize("tags", [TAGS, JOINED])
@pytest.mark.parametrize("escaped", [True, False])
def test_json_of_one_row_or_many(http, expected, tags, escaped):
    def ask(rows):
        body = json.dumps({"rows": rows}, ensure_ascii=escaped)
        reply = http.post(f"{MODEL}/score", content=body, headers=JSON)
        assert "warnings" not in reply.text
        return chances(reply)

    assert [ask([row])[0] for row in rows_of(tags)] == pytest.approx(expected, abs=1e-12)
    assert ask(rows_of(tags, 100)) == pytest.approx(expected * 100, abs=1e-12)


@pytest.mark.parametrize(("form", "tags"), [("csv", JOINED), ("parquet", JOINED), ("ndjson", TAGS)])
def test_tables(http, expected, form, tags):
    reply = post_table(http, pl.DataFrame(rows_of(tags)), form)
    assert chances(reply) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("tags", [TAGS, JOINED])
def test_both_protocols(http, expected, tags):
    reply = http.post(f"{MODEL}/invocations", json={"dataframe_records": rows_of(tags)}).json()
    assert [each["bad"] for each in reply["predictions"]] == pytest.approx(expected, abs=1e-12)
    reply = infer(http, note=NOTES, age=[40] * len(NOTES), tags=tags)
    assert reply.status_code == 200, reply.text
    assert reply.json()["outputs"][0]["data"][::2] == pytest.approx(expected, abs=1e-12)


def test_a_tensor_keeps_tags_in_their_rows(http, fitted):
    columns = {"note": ["fine", "fine"], "age": [40, 40], "tags": [["new", "urgent"], []]}
    given = infer(http, **columns).json()["outputs"][0]["data"]
    columns["tags"] = ["new, urgent", None]
    assert given == pytest.approx(fitted.model_.predict_proba(columns).ravel())


@pytest.mark.parametrize("tags", [TAGS, JOINED])
def test_pyfunc_and_mlflows_own_server(http, expected, tags):
    loaded = mlflow.pyfunc.load_model(str(files_of("claims", 1)))
    rows = rows_of(tags, 2)
    for given in (pd.DataFrame(rows), pd.DataFrame(rows[:1]), rows):
        found = loaded.predict(given)["bad"].tolist()
        assert found == pytest.approx((2 * expected)[: len(given)], abs=1e-12)
    server = TestClient(scoring_server.init(loaded))
    as_csv = {"content": pl.DataFrame(rows_of(JOINED, 2)).write_csv()}
    for body in ({"json": {"dataframe_records": rows}}, as_csv | {"headers": CSV}):
        found = [each["bad"] for each in server.post("/invocations", **body).json()["predictions"]]
        assert found == pytest.approx(2 * expected, abs=1e-12)


def test_the_description_shows_no_categories_and_its_example_scores(http):
    about = http.get(MODEL).json()
    texts = [
        (each["name"], each["categories"]) for each in about["schema"] if each["kind"] == "text"
    ]
    assert texts == [("note", []), ("tags", [])]
    assert len(chances(http.post(f"{MODEL}/score", json=about["example"]))) == 1


def test_gaps_are_counted(http):
    key = "pet_missing_values_total", "note", "claims"
    before = samples(http.get("/metrics")).get(key, 0)
    chances(http.post(f"{MODEL}/score", json={"rows": rows_of(JOINED)}))
    assert samples(http.get("/metrics"))[key] == before + 1


def test_a_cell_past_the_limit_is_refused_by_name(http):
    row = {"note": "a" * (MAX_TEXT_LENGTH + 1), "age": 40, "tags": "new"}
    for reply in (
        http.post(f"{MODEL}/score", json={"rows": [row]}),
        http.post(f"{MODEL}/invocations", json={"instances": [row]}),
        post_table(http, pl.DataFrame([row]), "csv"),
        infer(http, **{name: [cell] for name, cell in row.items()}),
    ):
        detail = problem(reply, 422)
        assert "note" in detail
        assert "100,001 characters, and the limit is 100,000" in detail


def test_a_packed_table_is_bounded_by_the_text_that_it_unpacks_to(http, fitted):
    row = {"note": "late " * 10_000, "age": 40, "tags": "new"}
    [chance] = fitted.model_.predict_proba([row])[:, 0]
    assert chances(post_table(http, pl.DataFrame([row] * 10), "parquet")) == [chance] * 10
    reply = post_table(http, pl.DataFrame([row] * 50), "parquet")
    assert "2,097,152 bytes of text" in problem(reply, 413)


def test_the_log_gives_texts_back_replays_them_and_forgets_them(http, fitted):
    rows = [row | {"key": f"k{place}"} for place, row in enumerate(rows_of(TAGS))]
    rows[0]["note"] = "a private matter"
    for kind, some, more in (
        ("score", rows[:1], {}),
        ("score", rows[1:4], {"reasons": {"class": "bad"}}),
        ("rank", rows[4:], {"class": "bad", "top": 1}),
    ):
        chances(http.post(f"{MODEL}/{kind}", json={"rows": some, "id": "key", **more}))

    def check(kept):
        table = registry.read_log("claims").drop_nulls("id").sort("id")
        assert table["note"].to_list() == [row["note"] and row["note"].strip() for row in kept]
        assert table["tags"].to_list() == JOINED[-len(kept) :]
        np.testing.assert_allclose(fitted.model_.predict_proba(table)[:, 0], table["p_bad"])
        assert all(registry.audit("claims", row["key"]).confirmed for row in kept)

    check(rows)
    assert registry.forget("claims", "k0").erased == 1
    settle_all(http.log)
    check(rows[1:])
    settled = pl.read_parquet(list(http.log.rglob("*.parquet")))
    assert "fine" in settled["note"]
    assert "a private matter" not in settled["note"]
    watched = {each.name for each in registry.monitor("claims").features}
    assert watched == {"note", "age", "tags"}
