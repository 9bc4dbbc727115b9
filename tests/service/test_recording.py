import errno
import io
import json
import shutil
from collections import Counter
from pathlib import Path

import polars as pl
import pytest

from pet.decision_log.reading import find_records, read_log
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
    assert len(find_records(tmp_path / "log", "loans", str(long))) == 2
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
    assert logged.get("/health/ready").json()["degraded"]
    lenient = limited(decision_log=folder, decision_log_required=False)
    chances(lenient.score(rows=[ROW] * 3))
    assert lenient.metrics()["pet_lost_records_total", "loans"] == 3
    folder.unlink()
    assert [logged.score().json()["results"][0]["decision_id"]] == [
        *logged.records()["decision_id"]
    ]
    assert "degraded" not in logged.get("/health/ready").json()


def test_an_error_at_closing_is_counted_and_logged(logged, caplog):
    class OverQuota(io.FileIO):
        def close(self):
            if not self.closed:
                super().close()
                raise OSError(errno.EDQUOT, "Disk quota exceeded")

    chances(logged.score(rows=[ROW] * 3))
    log = logged.dispatcher.recording.log
    [segment] = log._open
    segment.file.close()
    segment.file = OverQuota(segment.path, "a")
    log.settle()
    assert logged.metrics()["pet_lost_records_total", "loans"] == 3
    assert "3 records may be lost" in caplog.text
    assert logged.get("/health/ready").json()["degraded"]


def test_the_time_weight_and_group_are_kept_when_they_are_sent(home, run, serve, no_charts):
    place = pl.int_range(300)
    loans(300).with_columns(at=place, w=place % 2 + 1.5, firm=place // 3).write_csv("old.csv")
    roles = "--time", "at", "--weight", "w", "--group", "firm"
    run("train", "old.csv", "--name", "m", "--target", "outcome", "--method", "c4.4", *roles)
    service = serve(decision_log=Path("log")).step()
    sent = ROW | {"at": "2026-01-31", "w": 2.5, "Firm": 7}
    url = "/v1/models/m@v1"
    inputs = [{"name": k, "shape": [1], "datatype": "BYTES", "data": [v]} for k, v in sent.items()]
    replies = [
        service.post(f"{url}/score", json={"rows": [sent]}),
        service.post(f"{url}/score", json={"rows": [ROW, sent, ROW | {"w": "heavy"}]}),
        service.post(f"{url}/score", json={"rows": [ROW]}),
        service.post(f"{url}/score", content=pl.DataFrame([sent]).write_csv(), headers=CSV),
        service.post(f"{url}/score", content=pl.DataFrame([ROW]).write_csv(), headers=CSV),
        service.post(f"{url}/invocations", json={"dataframe_records": [sent]}),
        service.post("/v2/models/m@v1/infer", json={"inputs": inputs}),
    ]
    assert {reply.status_code for reply in replies} == {200}
    service.dispatcher.recording.log.close()
    records = pl.concat(read_log(Path("log"), "m", columns=["at", "w", "firm"]))
    assert Counter(records.rows()) == {("2026-01-31", 2.5, "7"): 5, (None, None, None): 4}


def test_with_the_log_off_there_is_no_decision_id(local):
    assert "decision_id" not in local.score().text
