"""Results in real PostgreSQL, SQLite and S3: all of them, or none."""

import doctest
import io
import json
import os
import select
import signal
import socket
import traceback
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Thread

import polars as pl
import pytest
import sqlalchemy as sa

import pet
import registry
from pet.decision_log.reading import read_log
from pet.scoring.batches import FileJob
from pet.sources import sinks
from pet.sources.addresses import location_of
from tests.cli.test_recording import log, where  # noqa: F401
from tests.support.data_servers import PASSWORD, execute
from tests.support.processes import HOST
from tests.support.tables import COSTS, loans

pytestmark = pytest.mark.usefixtures("log")
OWN = '"index" bigint, decision_id text, p_good float8, warnings text, version int, checksum text'


@pytest.fixture(params=["postgres", "bank.db"])
def database(request):
    return request.getfixturevalue("postgres") if request.param == "postgres" else request.param


def sql(address, statement):
    with pet.Database(address).connect() as connection:
        result = connection.exec_driver_sql(statement, None, {"no_parameters": True})
        rows = list(map(tuple, result)) if result.returns_rows else None
        connection.commit()
    return rows


def tables(address):
    with pet.Database(address).connect() as connection:
        return sorted(sa.inspect(connection).get_table_names())


def fetched(address):
    with location_of(address).open() as file:
        return file.read()


def n_logged():
    return sum(map(len, read_log(Path("log"), "loans")))


def spoil():
    loans(5).with_columns(age=pl.lit("old")).write_csv("in/9.csv")


def after_the_first_file(monkeypatch, happen):
    real = FileJob.parts_of_file

    def parts_of_file(job, data, options, name):
        if name == "1.csv":
            happen()
        return real(job, data, options, name)

    monkeypatch.setattr(FileJob, "parts_of_file", parts_of_file)


def test_results_are_appended_exactly(run, database, where):  # noqa: F811
    for _ in range(2):
        run("score", "loans", "in", "-o", database, "--into", "scores", *where)
    run("score", "loans", "in", "-o", "out.parquet")
    expected = pl.read_parquet("out.parquet").drop("decision_id")
    found = sql(database, f"select {', '.join(map(json.dumps, expected.columns))} from scores")
    assert found == expected.rows() * 2
    run("log", "loans", "-o", database, "--into", "decisions")
    assert sql(database, "select count(*) from decisions join scores using (decision_id)") == [
        (300,)
    ]


def test_kept_types_and_odd_names_reach_postgres(postgres):
    odd = '%s "x"; --'
    cells = {
        odd: ["", None, 'a,"b"\n\\.\n', "=é"],
        "large": [2**63 - 1, None, 0, -1],
        "owed": [Decimal("12345678901234567890.25"), None, Decimal(0), Decimal("-0.01")],
        "day": [date(2024, 2, 29)] * 4,
        "at": [datetime(2024, 3, 31, 1, 30, 0, 7, UTC)] * 4,
        "flag": [True, False, None, True],
    }
    rows = loans(4).hstack(pl.DataFrame(cells))
    rows = rows.with_columns(pl.col("at").dt.convert_time_zone("Asia/Kolkata"))
    sql(postgres, "create schema risk")
    registry.score("loans", rows, postgres, into=f"risk.{odd}", keep=list(cells))
    found = sql(postgres, 'select * from risk."%s ""x""; --"')
    assert [row[1:7] for row in found] == list(zip(*cells.values(), strict=True))


def test_later_decimals_keep_their_digits(database):
    amounts = [Decimal("1.5"), Decimal("0.125")]
    with sinks.Sinks() as opened:
        write = opened.table(pet.Database(database, "t"), [])
        for amount in amounts:
            write(pl.DataFrame({"owed": [amount]}))
    assert [Decimal(cell) for (cell,) in sql(database, "select owed from t")] == amounts


def test_actions_become_quoted_columns(database):
    costs = dict(zip(['a"; drop table b; %(c)s ?', "select"], COSTS.values(), strict=False))
    registry.score("loans", "in", database, into="order", kind="decide", costs=costs)
    found = sql(database, 'select count("cost_a""; drop table b; %(c)s ?") from "order"')
    assert found == [(150,)]


def test_a_name_that_postgres_would_cut_is_refused(postgres):
    costs = dict(zip(["é" * 30, "b"], COSTS.values(), strict=False))
    for asked in {"into": "t" * 64}, {"into": "t", "kind": "decide", "costs": costs}:
        with pytest.raises(pet.PetError, match="63 bytes"):
            registry.score("loans", "in", postgres, **asked)
    assert not tables(postgres)


@pytest.mark.parametrize(
    ("more", "problem"),
    [
        ("note text", "no column 'p_bad'"),
        ("p_bad integer", "'p_bad' is INTEGER"),
        ("p_bad numeric(5, 0)", "'p_bad' is NUMERIC"),
        ("p_bad float8, owner text not null", "needs a value for 'owner'"),
    ],
)
def test_a_table_that_does_not_suit_is_refused_before_the_work(run, database, more, problem):
    sql(database, f"create table scores ({OWN}, {more})")
    failed = run("score", "loans", "absent.csv", "-o", database, "--into", "scores", ok=False)
    assert problem in failed.err


def test_a_bad_row_leaves_the_database_as_it_was(run, database):
    sql(
        database, f"create table old ({OWN}, p_bad numeric, at timestamp default current_timestamp)"
    )
    run("score", "loans", "in", "-o", database, "--into", "old")
    spoil()
    for table in "old", "new":
        assert "9.csv" in run("score", "loans", "in", "-o", database, "--into", table, ok=False).err
    assert tables(database) == ["old"]
    assert sql(database, "select count(*) from old") == [(n_logged(),)] == [(150,)]
    run("score", "loans", "in", "-o", database, "--into", "old", "--rejects-into", "bad")
    assert sql(database, 'select "index", age from bad') == [(150 + at, "old") for at in range(5)]


def test_an_interrupt_leaves_nothing(run, database, monkeypatch):
    after_the_first_file(monkeypatch, lambda: os.kill(os.getpid(), signal.SIGINT))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        run("score", "loans", "in", "-o", database, "--into", "scores", ok=False)
    finally:
        signal.signal(signal.SIGINT, before)
    assert not Path("bank.db").exists()
    assert not tables(database) and not n_logged()


def test_a_lost_connection_leaves_nothing(run, postgres, monkeypatch):
    cut = "select pg_terminate_backend(pid, 5000) from pg_stat_activity where state like 'idle in%'"
    after_the_first_file(monkeypatch, lambda: execute(postgres, cut))
    failed = run("score", "loans", "in", "-o", postgres, "--into", "scores", ok=False)
    assert "cannot write to postgresql://127.0.0.1" in failed.err
    assert not tables(postgres) and not n_logged()


def test_a_refused_commit_withdraws_the_records_and_the_rejects(run, postgres):
    sql(postgres, f"create table t ({OWN}, p_bad float8, unique (version) initially deferred)")
    spoil()
    to = "-o", postgres, "--into", "t", "--rejects-into", "bad"
    assert "duplicate key" in run("score", "loans", "in", *to, ok=False).err
    assert tables(postgres) == ["t"] and not n_logged()


def test_no_password_is_shown(postgres):
    wrong = postgres.replace(PASSWORD, f"{PASSWORD}x")
    for address, into in (wrong, "scores"), (postgres, None), (postgres, "absent.scores"):
        with pytest.raises(pet.PetError) as raised:
            registry.score("loans", "in", address, into=into)
        assert PASSWORD not in "".join(traceback.format_exception(raised.value))


def test_a_table_is_scored_into_its_own_database_but_not_into_itself(run, database, monkeypatch):
    monkeypatch.setattr("pet.sources.databases.FETCHED_CELLS", 50_000)  # to write while it reads
    with sinks.Sinks() as opened:
        opened.table(pet.Database(database, "loans"), [])(loans(30_000))
    command = "score", "loans", database, "--table", "loans", "-o", database, "--into"
    assert "given twice" in run(*command, "loans", ok=False).err
    run(*command, "scores", "--keep", "age")
    total = "select count(*), sum(age) from {}"
    assert sql(database, total.format("scores")) == sql(database, total.format("loans"))


def test_no_rows_still_make_the_table(database):
    registry.score("loans", loans(5).clear(), database, into="t", kind="rank", class_="bad")
    assert sql(database, "select count(p_bad) from t") == [(0,)]


@pytest.mark.thorough
def test_an_object_is_replaced_whole_or_not_at_all(run, s3, monkeypatch):
    monkeypatch.setattr(sinks, "UPLOAD_BYTES", 1000)
    out = f"{s3}/scores.csv.gz"
    run("score", "loans", "in", "-o", out)
    before = fetched(out)
    assert pl.read_csv(before)["index"].to_list() == list(range(150))
    spoil()
    run("score", "loans", "in", "-o", out, ok=False)
    assert fetched(out) == before
    assert "given twice" in run("score", "loans", s3, "-o", out, ok=False).err
    assert "is a folder" in run("score", "loans", "in", "-o", s3, ok=False).err
    run("score", "loans", "in", "-o", out, "--rejects", f"{s3}/bad.parquet")
    run("log", "loans", "-o", f"{s3}/log.parquet")
    for name, height in ("bad", 5), ("log", 300):
        assert pl.read_parquet(io.BytesIO(fetched(f"{s3}/{name}.parquet"))).height == height


def test_an_interrupt_cannot_cut_an_upload_short(run, s3, monkeypatch):
    real = sinks._upload

    def upload(file, path):
        os.kill(os.getpid(), signal.SIGINT)
        real(file, path)

    monkeypatch.setattr(sinks, "_upload", upload)
    run("score", "loans", "in", "-o", f"{s3}/scores.csv")
    assert pl.read_csv(fetched(f"{s3}/scores.csv")).height == n_logged() == 150


class CuttingProxy(BaseRequestHandler):
    """Passes bytes on to a port, until so many have gone up."""

    def handle(self):
        server = self.server
        with socket.create_connection((HOST, server.target)) as far, suppress(OSError):
            other = {far: self.request, self.request: far}
            while server.left > 0 and (ready := select.select(list(other), [], [], 5)[0]):
                if not (data := ready[0].recv(2**16)):
                    return
                server.left -= len(data)
                other[ready[0]].sendall(data)


def test_an_upload_that_is_cut_leaves_the_earlier_object(s3, s3_url, monkeypatch):
    monkeypatch.setattr(sinks, "UPLOAD_BYTES", 2**23)
    path = location_of(f"{s3}/scores.csv")
    with sinks.output_file(path) as file:
        file.write(b"earlier")
    with ThreadingTCPServer((HOST, 0), CuttingProxy) as proxy, monkeypatch.context() as patch:
        proxy.target, proxy.left = int(s3_url.rpartition(":")[2]), 15 * 2**20
        Thread(target=proxy.serve_forever, daemon=True).start()
        patch.setenv("AWS_ENDPOINT_URL_S3", f"http://{HOST}:{proxy.server_address[1]}")
        with pytest.raises(pet.PetError, match="cannot write"), sinks.output_file(path) as file:
            file.write(bytes(2**25))
        proxy.shutdown()
    assert fetched(path) == b"earlier"


def test_results_do_not_go_into_their_delta_table(run):
    loans(5).write_delta("delta")
    [file] = Path("delta").rglob("*.parquet")
    assert "Delta table" in run("score", "loans", "delta", "-o", file, ok=False).err


def test_the_example_in_the_docstring():
    [example] = doctest.DocTestFinder().find(registry.score, globs={"applications": loans(100)})
    assert doctest.DocTestRunner().run(example) == (0, 2)
