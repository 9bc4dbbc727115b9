import polars as pl
import pytest

from pet.decision_log.reading import read_log
from tests.support.tables import loans


@pytest.fixture
def log(in_store, tmp_path, monkeypatch):
    monkeypatch.setenv("PET_DECISION_LOG", str(tmp_path / "log"))
    (tmp_path / "in").mkdir()
    for part in range(3):
        loans(50, part).write_csv(f"in/{part}.csv")
    return tmp_path / "log"


@pytest.fixture(params=["alone", "on a cluster"])
def where(request):
    if request.param == "alone":
        yield ()
        return
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        yield "--scheduler", cluster.scheduler_address


def test_each_scored_row_is_recorded_once(log, run, where):
    ages = pl.read_csv("in/*.csv")["age"].to_list()
    for command in (["score"], ["rank", "--class", "bad", "--top", "5"]):
        run(command[0], "loans", "in", *command[1:], "-o", "out.parquet", *where)
        given = pl.read_parquet("out.parquet")
        records = pl.read_parquet(log / "loans/*/*.parquet").filter(query=command[0])
        records = records.sort(pl.col("decision_id").str.extract(r"-(\d+)").cast(int))
        assert records["age"].to_list() == ages
        shared = [name for name in ("decision_id", "p_bad", "rank") if name in given.columns]
        assert records[given["index"]][shared].equals(given[shared])
    assert records["rank"].count() == 5


def test_a_command_that_fails_half_way_records_nothing(log, run):
    loans(5).with_columns(age=pl.lit("old")).write_csv("in/9.csv")
    run("score", "loans", "in", "-o", "out.csv", ok=False)
    assert not [path for path in log.rglob("*") if path.is_file()]
    run("score", "loans", "in", "-o", "out.csv", "--rejects", "bad.csv")
    assert sum(map(len, read_log(log, "loans"))) == 150


def test_nothing_is_delivered_without_its_record(log, run):
    log.touch()
    outcome = run("score", "loans", "in", ok=False)
    assert "cannot write the decision log" in outcome.err
    assert not outcome.out
