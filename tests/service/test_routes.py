"""The routes, over a real socket."""

import gzip
import io
import json

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from service.http.json_bodies import parse_object
from service.settings import Settings
from tests.support.tables import COSTS, ROW, loans

FRESH = loans(300, 3)
ASKED = {"score": {}, "rank": {"class": "1"}, "leaves": {}}
ASKED["decide"] = {"costs": {"act": {"0": 1, "1": 0, "2": 3}}}


def chances(reply, name="bad"):
    assert reply.status_code == 200, reply.text
    return [result["probabilities"][name] for result in reply.json()["results"]]


def problem(reply, status):
    assert (reply.status_code, reply.json()["status"]) == (status, status), reply.text
    assert reply.headers["content-type"] == "application/problem+json"
    return reply.json()["detail"]


def test_http_the_command_pyfunc_and_the_estimator_agree(http, run, in_store, fitted):
    import mlflow.pyfunc

    from tests.support.stores import files_of

    FRESH.write_csv("fresh.csv")
    expected = fitted.predict_proba(FRESH)[:, 0].tolist()
    assert chances(http.post("/v1/models/loans/score", json={"rows": FRESH.to_dicts()})) == expected
    assert (
        pl.read_csv(run("score", "loans", "fresh.csv").out.encode())["p_bad"].to_list() == expected
    )
    frame = FRESH.to_pandas().astype({"region": "category", "age": "Int64"})
    predicted = mlflow.pyfunc.load_model(str(files_of("loans", 1))).predict(frame)
    assert (list(predicted), predicted["bad"].tolist()) == (["bad", "good"], expected)


@pytest.mark.parametrize("n_rows", [0, 1, 300])
@pytest.mark.parametrize(
    ("route", "options"),
    [
        ("score", {"id": "amount", "reasons": {"class": "bad"}}),
        ("rank", {"class": "bad", "top": 3, "value": "amount", "group": "region"}),
        ("leaves", {"rules": True, "priors": {"bad": 0.1, "good": 0.9}}),
        ("decide", {"costs": COSTS, "evidence": True}),
    ],
)
def test_replies_equal_pythons(http, fitted, route, options, n_rows):
    rows = FRESH.head(n_rows).to_dicts()
    reply = http.post(f"/v1/models/loans/{route}", json={"rows": rows, **options})
    expected = fitted.model_._answer(route, rows, options).to_dict()
    assert reply.json() == {"model": "loans", "version": 1} | expected


def test_c44_probabilities_follow_from_the_leaves(http):
    rows = [*FRESH.to_dicts(), dict.fromkeys(ROW)]
    reply = http.post("/v1/models/loans@v2/leaves", json={"rows": rows}).json()
    assert (reply["version"], reply["counts_are"]) == (2, "training rows")
    for result in reply["results"]:
        laplace = (
            leaf["weight"] * (leaf["counts"]["bad"] + 1) / (sum(leaf["counts"].values()) + 2)
            for leaf in result["leaves"]
        )
        assert sum(laplace) == pytest.approx(result["probabilities"]["bad"], abs=1e-12)
    assert len(result["leaves"]) > 10


def test_the_list_and_metadata(http):
    assert [model["name"] for model in http.get("/v1/models").json()["models"]] == ["loans", "wide"]
    about = http.get("/v1/models/loans").json()
    assert [feature["name"] for feature in about["schema"]] == list(ROW)
    assert about["metrics"]["test_auc"] > 0.7
    assert about["seconds_since_confirmed"] < 30
    assert len(chances(http.post("/v1/models/loans/score", json=about["example"]))) == 1
    assert http.get("/v1/models/loans@challenger").json()["version"] == 2
    assert "Reliability" in http.get("/v1/models/loans/report").text


@pytest.mark.parametrize("ref", ["nobody", "loans@shadow", "loans@v99", "theirs", "a b", "loans@"])
def test_what_is_not_ours_is_not_found(http, ref):
    assert problem(http.post(f"/v1/models/{ref}/score", json={"rows": [ROW]}), 404)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"rows": [ROW, ROW | {"age": "old"}]}, "row 1, column 'age'"),
        ({"rows": [ROW, {"age": 1}]}, "row 1, column 'income'"),
        ({"rows": [ROW | {"region": [1]}]}, "row 0, column 'region'"),
        ({"rows": [ROW | {"age": 10**400}]}, "row 0, column 'age'"),
        ({"rows": [ROW | {"region": "mars"}], "strict": True}, "'mars'"),
        ({"rows": [ROW, 1]}, "row 1"),
        ({"rows": [ROW], "top": 1}, "unknown option 'top'"),
        ({"row": ROW}, "'rows'"),
        ([ROW], "JSON object"),
        ('{"rows": [{"age": 1, "age": 2}]}', "duplicate"),
        (json.dumps({"rows": [ROW | {"age": float("inf")}]}), "infinity"),
        ('{"rows": [', "not valid JSON"),
        ('{"rows": [{"a": ' + "[" * 30 + "]" * 30 + "}]}", "nested over 16"),
        ("[" * 100_000, "not valid JSON"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_bodies(http, body, message):
    content = body if isinstance(body, str) else json.dumps(body)
    assert message in problem(http.post("/v1/models/loans/score", content=content), 422)


def test_other_failures_are_problems_too(http):
    assert "Content-Type" in problem(http.post("/v1/models/loans/score", data={"a": 1}), 415)
    assert problem(http.get("/v1/models/loans/score"), 405)
    assert problem(http.get("/nothing"), 404)
    assert problem(http.get("/v1/models", headers={"host": "rebound.example"}), 403)


def test_ids_come_back_unchanged(http):
    ids = ["007", 2**70, 1.5, None]
    body = {"rows": [ROW | {"key": key} for key in ids], "id": "key"}
    assert [
        r["id"] for r in http.post("/v1/models/loans/score", json=body).json()["results"]
    ] == ids


FORMATS = {
    "text/csv": ("write_csv", pl.read_csv),
    "application/vnd.apache.parquet": ("write_parquet", pl.read_parquet),
    "application/vnd.apache.arrow.stream": ("write_ipc_stream", pl.read_ipc_stream),
    "application/vnd.apache.arrow.file": ("write_ipc", pl.read_ipc),
    "application/x-ndjson": ("write_ndjson", pl.read_ndjson),
}


@pytest.mark.parametrize("media", FORMATS)
def test_tables_in_and_out(http, fitted, media):
    write, read = FORMATS[media]
    getattr(FRESH, write)(body := io.BytesIO())
    headers = {"content-type": media, "content-encoding": "gzip"}

    def post(route, query, content=None, **more):
        content = gzip.compress(content or body.getvalue())
        url = f"/v1/models/loans/{route}"
        return http.post(url, params=query, content=content, headers=headers | more)

    assert chances(post("score", {})) == fitted.predict_proba(FRESH)[:, 0].tolist()
    ranked = read(io.BytesIO(post("rank", {"class": "bad", "top": 5}, accept=media).content))
    assert ranked["index"].to_list() == fitted.model_.rank(FRESH, "bad", top=5).index.tolist()
    decided = read(io.BytesIO(post("decide", {"costs": json.dumps(COSTS)}, accept=media).content))
    assert decided["action"].to_list() == fitted.model_.decide(FRESH, COSTS).actions
    assert "unknown option" in problem(post("score", {"tpo": 1}), 422)
    assert problem(post("score", {}, b"PAR1 nonsense"), 422)


def test_a_hundred_thousand_rows_of_json(http, fitted):
    table = loans(100_000, 5)
    reply = http.post("/v1/models/loans/score", content=f'{{"rows": {table.write_json()}}}')
    assert chances(reply) == fitted.predict_proba(table)[:, 0].tolist()


@pytest.mark.parametrize("text", ["plain", '"},{"', '],["rows":[{'])
def test_parsing_in_slices_equals_parsing_whole(text):
    rows = [{"a": row, "b": text} for row in range(80_000)]
    for document in (
        {"id": text, "rows": rows, "after": [{"a": 1}, {"a": 2}]},
        {"other": {"rows": rows}, "rows": []},
        {
            "dataframe_split": {
                "data": [[row, text] for row in range(90_000)],
                "columns": ["a", "b"],
            }
        },
    ):
        assert parse_object(json.dumps(document).encode(), Settings()) == document


@pytest.mark.parametrize("route", ASKED)
@pytest.mark.parametrize("extra", [{}, {"evidence": True, "reasons": {"class": "0"}}])
def test_work_on_rows_of_nothing_is_bounded(http, route, extra):
    def post(n_rows):
        body = {"rows": [dict.fromkeys("abcde") | {"e": 1}] * n_rows, **ASKED[route], **extra}
        return http.post(f"/v1/models/wide/{route}", json=body)

    assert 0 < chances(post(1), "0")[0] < 1
    assert "missing values" in problem(post(5000), 413)


def packed_bombs():
    rows = pa.table({name: pa.repeat(value, 40_000) for name, value in ROW.items()})
    long = pa.DictionaryArray.from_arrays(np.zeros(40_000, np.int32), ["x" * 2**20])
    pq.write_table(rows.set_column(2, "region", long), texts := io.BytesIO())
    yield "application/vnd.apache.parquet", texts.getvalue()
    with pa.ipc.new_stream(
        texts := io.BytesIO(), (table := rows.set_column(2, "region", long)).schema
    ) as out:
        out.write_table(table)
    yield "application/vnd.apache.arrow.stream", texts.getvalue()
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    zeros = pa.table({"age": np.zeros(2**20)})
    with pa.ipc.new_stream(many := io.BytesIO(), zeros.schema, options=options) as writer:
        for _ in range(80):
            writer.write_table(zeros)
    yield "application/vnd.apache.arrow.stream", many.getvalue()


def test_bombs_are_refused(http):
    url = "/v1/models/loans/score"
    zipped = gzip.compress(b" " * 2**24) * 64
    assert problem(http.post(url, content=zipped, headers={"content-encoding": "gzip"}), 413)
    assert "rows" in problem(http.post(url, content=b'{"rows":[' + b"{}," * 3 * 10**6), 413)
    for media, body in packed_bombs():
        assert "unpacks" in problem(
            http.post(url, content=body, headers={"content-type": media}), 413
        )
