import io
import json
import shutil

import polars as pl
import pytest

from pet.records.reading import find_records, read_log
from tests.support.service import SCORE, chances, problem
from tests.support.tables import COSTS, ROW, loans

CSV = {"content-type": "text/csv"}


@pytest.fixture
def logged(limited, tmp_path):
    service = limited(decision_log=tmp_path / "log")
    service.records = lambda: pl.concat(read_log(tmp_path / "log", "loans"), how="diagonal")
    yield service
    service.dispatcher.recording.log.close()


@pytest.mark.parametrize("n_rows", [1, 300])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("score", {}),
        ("score", {"priors": {"bad": 0.1, "good": 0.9}, "reasons": {"class": "bad"}}),
        ("leaves", {}),
        ("rank", {"class": "bad", "top": 2, "group": "branch", "value": "worth"}),
        ("decide", {"costs": COSTS, "capacity": {"decline": "5%"}}),
    ],
)
@pytest.mark.parametrize("as_table", [False, True])
def test_every_row_has_one_record_that_replays(logged, kind, options, n_rows, as_table):
    place = pl.int_range(n_rows)
    table = loans(n_rows).with_columns(branch=pl.format("b{}", place % 3), worth=place + 0.5)
    url = f"/v1/models/loans/{kind}"
    if as_table:
        params = {k: v if isinstance(v, str) else json.dumps(v) for k, v in options.items()}
        reply = logged.post(url, content=table.write_csv(), headers=CSV, params=params)
    else:
        reply = logged.post(url, json={"rows": table.to_dicts(), **options})
    records = logged.records().sort(pl.col("decision_id").str.extract(r"-(\d+)").cast(int))
    assert records["age"].to_list() == table["age"].to_list()
    assert records["rank"].count() == (min(n_rows, 6) if kind == "rank" else 0)
    for result in reply.json()["results"]:
        record = records.row(result["index"], named=True)
        assert record["p_bad"] == result["probabilities"]["bad"]
        assert all(record[key] == result.get(key) for key in ("decision_id", "action", "rank"))
    again = {"rows": records.drop("time").to_dicts(), **json.loads(records["options"][0])}
    assert chances(logged.post(f"/v1/models/loans/{records['query'][0]}", json=again)) == chances(
        reply
    )
    told = {k: v for k, v in reply.json().items() if k in ("priors", "costs", "capacity", "prices")}
    assert json.loads(records["applied"][0]) == told | (
        {"stored_policy": False} if kind == "decide" else {}
    )


def test_every_protocol_gives_the_decision_id(logged):
    inputs = [
        {
            "name": name,
            "shape": [1],
            "datatype": "BYTES" if name == "region" else "FP64",
            "data": [x],
        }
        for name, x in ROW.items()
    ]
    tensors = logged.post("/v2/models/loans/infer", json={"inputs": inputs}).json()["outputs"]
    invoked = logged.post("/v1/models/loans/invocations", json={"dataframe_records": [ROW]})
    table = logged.post(SCORE, json={"rows": [ROW]}, headers={"accept": "text/csv"})
    given = [
        *tensors[2]["data"],
        *invoked.json()["decision_ids"],
        *pl.read_csv(table.content)["decision_id"],
    ]
    assert sorted(given) == sorted(logged.records()["decision_id"])
    assert logged.get("/v2/models/loans").json()["outputs"][2]["name"] == "decision_id"


def test_untidy_cells_replay_to_the_same_answer(logged, tmp_path):
    long = 10**29 + 7
    text = f"key;age;income;region;amount\n{long};41;52000,5;Atlantis;1200\n007;30;;NORTH ;50\n"
    first = logged.post(SCORE, content=text, headers=CSV, params={"id": "key"})
    second = logged.score(rows=[ROW | {"key": long, "region": 7}], id="key")
    records = logged.records()
    assert records.select("id", "income", "region").rows() == [
        (str(long), 52000.5, "Atlantis"), ("007", None, "north"), (str(long), 52000.5, "7"),
    ]  # fmt: skip
    assert find_records(tmp_path / "log", "loans", str(long)).height == 2
    records.write_parquet(body := io.BytesIO())
    parquet = {"content-type": "application/vnd.apache.parquet"}
    again = logged.post(SCORE, content=body.getvalue(), headers=parquet)
    assert chances(again) == chances(first) + chances(second)


def test_a_refused_request_leaves_no_record(logged, tmp_path):
    problem(logged.score(rows=[ROW, ROW | {"age": "old"}]), 422)
    assert not list(read_log(tmp_path / "log", "loans"))


def test_a_log_that_cannot_be_written_refuses_or_counts(logged, limited, tmp_path):
    chances(logged.score())
    shutil.rmtree(folder := tmp_path / "log")
    folder.touch()
    assert "cannot write the decision log" in problem(logged.score(), 503)
    lenient = limited(decision_log=folder, decision_log_required=False)
    chances(lenient.score(rows=[ROW] * 3))
    assert lenient.metrics()["pet_lost_records_total", "loans"] == 3
    folder.unlink()
    assert [logged.score().json()["results"][0]["decision_id"]] == [
        *logged.records()["decision_id"]
    ]


def test_with_the_log_off_there_is_no_decision_id(local):
    assert "decision_id" not in local.score().text
