"""The commands on tables in object stores and databases."""

import io
import json
import sqlite3
from contextlib import closing
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from deltalake import write_deltalake

import pet
import registry
from pet.sources.addresses import location_of
from tests.support.data_servers import PASSWORD, execute, put

TRAIN = "--name", "m", "--target", "bad", "--drop", "id", "--trees", 3, "--json"
COSTS = {"approve": {"true": 3, "false": 0}, "decline": {"true": 0, "false": 1}}


def loans(seed):
    random = np.random.default_rng(seed)
    cents = random.integers(100, 99_999, 400)
    frame = pl.DataFrame(
        {
            "id": np.arange(400) + 1000 * seed,
            "amount": pl.Series([f"{each / 100:.2f}" for each in cents]).cast(pl.Decimal(8, 2)),
            "rate": random.random(400),
            "region": random.choice(["north", "south", "east"], 400),
            "owner": random.random(400) < 0.5,
            "opened": [date(2020, 1, 1) + timedelta(int(n)) for n in random.integers(0, 900, 400)],
            "bad": random.random(400) < cents / 100_000,
        }
    )
    return frame.with_columns(pl.when(pl.col("id") % 7 > 0).then("rate"))


def parquet(frame):
    frame.write_parquet(file := io.BytesIO())
    return file.getvalue()


def create(address, name, frame):
    types = "id int, amount numeric(8, 2), rate float8, region text, owner boolean, opened date"
    rows = ", ".join(
        "(" + ", ".join("null" if cell is None else f"'{cell}'" for cell in row) + ")"
        for row in frame.rows()
    )
    script = f"create table {name} ({types}, bad boolean); insert into {name} values {rows}"
    if "://" in address:
        return execute(address, script)
    with closing(sqlite3.connect(address)) as connection:
        return connection.executescript(script.replace("'True'", "1").replace("'False'", "0"))


@pytest.mark.usefixtures("home", "no_charts")
@pytest.mark.thorough
def test_one_checksum_from_every_source(run, s3, postgres, tmp_path):
    rows = loans(1)
    rows.write_parquet("loans.parquet")
    put(f"{s3}/parts/0.parquet", parquet(rows[:150]))
    put(f"{s3}/parts/1.parquet", parquet(rows[150:]))
    write_deltalake(f"{s3}/delta", rows, storage_options=location_of(s3).delta_options)
    create(postgres, "loans", rows)
    create("loans.db", "loans", rows)
    public = f"postgresql://{postgres.partition('@')[2]}"
    query = "select * from loans order by id"
    other_driver = postgres.replace("://", "+psycopg2://")
    sources = {
        ("loans.parquet",): f"{tmp_path}/loans.parquet.",
        (f"{s3}/parts/",): f"{s3}/parts.",
        (f"{s3}/delta",): f"{s3}/delta, at Delta version 0.",
        (postgres, "--table", "loans"): f"{public}, table 'loans'.",
        (other_driver, "--query", query): f"{public}, by the query: {query}",
        ("loans.db",): f"{tmp_path}/loans.db, table 'loans'.",
    }
    checksums = []
    for source, said in sources.items():
        checksums.append(run("train", *source, *TRAIN).json["checksum"])
        assert f"Trained on 400 rows of {said}" in run("show", "m@challenger").out
    for data in (pet.Database(postgres, query=query), rows):
        version = registry.train(data, "m", target="bad", drop=["id"], n_estimators=3)
        checksums.append(registry.load_model(f"m@v{version}").checksum)
    assert checksums == checksums[:1] * 8


@pytest.mark.parametrize("kept_in", ["database", "store"])
@pytest.mark.usefixtures("no_charts")
def test_every_command_takes_an_address(kept_in, run, home, s3, postgres, tmp_path, monkeypatch):
    monkeypatch.setenv("PET_DECISION_LOG", str(tmp_path / "log"))
    (tmp_path / "costs.json").write_text(json.dumps(COSTS))
    if kept_in == "database":
        create(postgres, "old", loans(1))
        create(postgres, "new", loans(2))
        old, new = ((postgres, "--table", name) for name in ("old", "new"))
        test = "--test-table", "new"
    else:
        old, new = ((put(f"{s3}/{n}/a.parquet", parquet(loans(n)))[:-9],) for n in (1, 2))
        test = "--test", *new
    commands = [
        ("train", *old, *test, *TRAIN),
        ("promote", "m", 1),
        ("score", "m", *new, "--id", "id"),
        ("rank", "m", *new, "--class", "true", "--top", 5),
        ("decide", "m", *new, "--costs", "costs.json"),
        ("evaluate", "m", *new, "--report", "evaluation.html"),
        ("monitor", "m", *new, "--report", "monitoring.html"),
        ("log", "m", "--outcomes", *new),
        ("policy", "m", "--costs", "costs.json", "--capacity", "decline=5%", "--data", *new),
        ("promote", "m", 2, "--data", *new, "--force", "--reason", "a test"),
        ("recalibrate", "m", *new),
        ("compare", *new, "--target", "bad", "--methods", "c4.4", "--splits", 2),
        ("tests", *new, "--target", "bad"),
        ("history", "m", "--json"),
        ("show", "m", "--json"),
    ]
    outcomes = [run(*command) for command in commands]
    assert outcomes[0].json["measured_on"]["rows"] == 400
    assert len(outcomes[2].out.splitlines()) == 401
    named = pet.Database(postgres, "new") if kept_in == "database" else new[0]
    assert registry.recalibrate("m@v1", named) == 4
    outcomes += [run("train", *old, postgres, *TRAIN, ok=False), run("show", postgres, ok=False)]
    assert not any(PASSWORD in each.out + each.err for each in outcomes)
    files = [file for folder in (home, tmp_path) for file in folder.rglob("*") if file.is_file()]
    assert not any(PASSWORD.encode() in file.read_bytes() for file in files)
