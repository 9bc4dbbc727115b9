"""Object stores and databases, against real servers."""

import gzip
import io
import pickle
import sqlite3
import traceback
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest
from deltalake import DeltaTable, write_deltalake

from pet import Database, PetError
from pet.sources import databases, object_stores
from pet.sources.addresses import location_of, name_of
from pet.sources.batch import joined
from pet.sources.read_options import ReadOptions
from pet.sources.source import open_source
from tests.support.data_servers import PASSWORD, execute, put
from tests.support.processes import HOST, free_port

ROWS = pl.DataFrame({"x": [1, 2, 3], "kind": ["a", "b", "c"]})
UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"


def read(data, choose=list, **reading):
    return joined(list(open_source(data, ReadOptions(**reading)).batches([], choose))).frame


def written(frame, form):
    getattr(frame, f"write_{form}")(file := io.BytesIO())
    return file.getvalue()


@pytest.fixture(params=["postgresql", "postgresql+psycopg2"])
def address(request, postgres):
    """The database through ADBC, and through SQLAlchemy."""
    return postgres.replace("postgresql", request.param, 1)


def test_every_format_is_read_from_a_store(s3, tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        ROWS.to_pandas().to_sql("rows", connection, index=False)
    files = {form: written(ROWS, form) for form in ("csv", "parquet", "ipc", "ndjson", "excel")}
    files |= {"gz": gzip.compress(files["csv"]), "db": (tmp_path / "a.db").read_bytes()}
    for form, data in files.items():
        (tmp_path / form).write_bytes(data)
        assert read(put(f"{s3}/a b#.{form}", data)).equals(read(tmp_path / form)), form
    put(f"{s3}/c.names", b"yes, no.\nsize: continuous.\n")
    assert read(put(f"{s3}/c.data", b"1,yes\n2,no\n")).columns == ["size", "class"]
    for absent in (f"{s3}/absent.csv", "s3://no-such-bucket/a.csv"):
        with pytest.raises(PetError, match=f"cannot read {absent}: there is no such"):
            read(absent)


def test_a_folder_in_a_store_has_keys_and_parts(s3):
    for year in (2024, 2023):
        put(f"{s3}/year={year}/part.parquet", written(ROWS, "parquet"))
    put(f"{s3}/_SUCCESS", b"")
    put(f"{s3}-other/part.parquet", written(ROWS, "parquet"))
    whole = read(f"{s3}/")
    assert whole["year"].to_list() == [2023] * 3 + [2024] * 3
    parts = pickle.loads(pickle.dumps(open_source(s3).parts()))
    assert pl.concat(b.frame for part in parts for b in part.batches([], list)).equals(whole)


def test_only_the_chosen_columns_are_fetched(s3, monkeypatch):
    wide = pl.select((pl.int_range(50_000).hash(i)).alias(f"c{i}") for i in range(10))
    data = written(wide, "parquet")
    fetch = object_stores._Download.read
    fetched = []

    def counting(self, size=-1):
        fetched.append(fetch(self, size))
        return fetched[-1]

    monkeypatch.setattr(object_stores._Download, "read", counting)
    assert read(put(f"{s3}/wide", data), lambda _: ["c3"]).equals(wide.select("c3"))
    assert 0 < sum(map(len, fetched)) < len(data) / 5


@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_an_object_that_goes_midway_is_an_error(s3, fate):
    long = pl.select(x=pl.int_range(600_000).hash())
    file = location_of(put(f"{s3}/long", written(long, "parquet")))
    batches = open_source(file).batches([], list)
    next(batches)
    if fate == "deleted":
        file.file_system.delete_file(file.key)
    else:
        put(str(file), written(pl.concat([long, long]), "parquet"))
    with pytest.raises(PetError):
        list(batches)


def test_a_delta_table_in_a_store(s3):
    options = location_of(s3).delta_options
    write_deltalake(s3, ROWS.rename({"x": "Odd x.y"}), partition_by="kind", storage_options=options)
    DeltaTable(s3, storage_options=options).delete("kind = 'b'")
    source = open_source(s3)
    frame = joined(list(source.batches([], lambda _: ["Odd x.y"]))).frame
    assert sorted(frame["Odd x.y"]) == [1, 3]
    assert source.origin == {"address": s3, "delta_version": 1}
    with pytest.raises(PetError, match="may hold deleted rows"):
        read(f"{s3}/kind=a")


def test_types_mean_what_they_do_in_parquet(address, postgres, monkeypatch):
    monkeypatch.setattr(databases, "FETCHED_CELLS", 20)  # so that the first batch is all null
    moment = datetime(2024, 3, 1, 10, 30)
    cases = {
        "12.50::numeric(8, 2)": Decimal("12.5"),
        "123456789012345678901234567::numeric": Decimal(123456789012345678901234567),
        "1e60::numeric": 1e60,
        "9007199254740993": 9007199254740993,
        "true": True,
        "date '2024-03-01'": date(2024, 3, 1),
        "timestamp '2024-03-01 10:30:00.000001'": moment.replace(microsecond=1),
        "timestamptz '2024-03-01 12:30+02'": moment.replace(tzinfo=UTC),
        f"'{UUID}'::uuid": UUID,
        f"array['{UUID}'::uuid]": [UUID],
        "array['a', 'b c']": ["a", "b c"],
        "'sad'::mood": "sad",
        "'10.0.0.1'::inet": "10.0.0.1",
        "'007'::varchar": "007",
        """'{"a": 1}'::jsonb""": '{"a": 1}',
    }
    columns = ", ".join(f"case when n = 2 then {case} end c{i}" for i, case in enumerate(cases))
    execute(postgres, "create type mood as enum ('sad')")
    execute(postgres, f"create table t as select {columns} from generate_series(1, 2) n")
    assert read(address).rows() == [(None,) * len(cases), tuple(cases.values())]
    empty = read(address, query="select * from t where false; ")
    assert empty.shape == (0, len(cases))
    assert read(address, lambda _: []).height == 2


def test_names_are_quoted_and_reading_never_writes(address, postgres):
    table = 'a"; drop table b; -- %s :c'
    execute(postgres, 'create table "a""; drop table b; -- %s :c" as select 1 as "x"", 2 %"')
    execute(postgres, 'create table b as select 2 y; create schema "Risk"; create sequence s')
    execute(postgres, 'create view "Risk".loans as select 3 z')
    assert read(Database(address, table)).to_dicts() == [{'x", 2 %': 1}]
    assert read(address, table="Risk.loans").item() == 3
    assert read(address, query="-- why\nselect y from b where 'a:b' like '%:b' -- so").item() == 2
    for query in (
        "delete from b returning y",
        "with gone as (delete from b returning y) select * from gone",
        "select nextval('s')",
        "select 1; commit; delete from b",
    ):
        with pytest.raises(PetError):
            read(address, query=query)
    assert execute(postgres, "select y, nextval('s') from b") == [(2, 1)]
    with pytest.raises(PetError, match=r"has the tables .*'b'; give --table or --query"):
        read(address)
    with pytest.raises(PetError, match="has no table 'c'"):
        read(address, table="c")
    with pytest.raises(PetError, match="duplicate column names"):
        read(address, query="select y, y from b")


def test_a_database_that_fails_midway_is_an_error(address, postgres):
    query = "select generate_series(1, 2000000) n, repeat('x', 100) padding"
    batches = open_source(Database(address, query=query)).batches([], list)
    next(batches)
    others = "datname = current_database() and pid <> pg_backend_pid()"
    execute(postgres, f"select pg_terminate_backend(pid) from pg_stat_activity where {others}")
    with pytest.raises(PetError, match="cannot read postgresql://"):
        list(batches)
    late = "select 1 / (300000 - n) x, repeat('x', 100) from generate_series(1, 300000) n"
    with pytest.raises(PetError, match="division by zero"):
        read(address, query=late)


def test_sqlite_keeps_each_cell_as_it_is(tmp_path):
    file = tmp_path / "a?b #.db"
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript(
            "create table t (ok boolean, odd boolean, day date, amount numeric(4, 1));"
            "insert into t values (1, 'false', '2024-03-01', 0.123456789012), (0, 1, null, 2)"
        )
    before = file.read_bytes()
    rows = [(True, "false", date(2024, 3, 1), 0.123456789012), (False, 1, None, 2)]
    assert read(file).rows() == read(Database(file, "t")).rows() == rows
    with pytest.raises(PetError, match="readonly"):
        read(file, query="with a as (select 1) delete from t")
    with pytest.raises(PetError, match="unable to open"):
        read(f"sqlite:///{tmp_path}/absent.db")
    assert list(tmp_path.iterdir()) == [file]
    assert file.read_bytes() == before


def test_a_query_is_never_ignored(tmp_path):
    ROWS.write_csv(file := tmp_path / "rows.csv")
    with pytest.raises(PetError, match="are for a database"):
        read(file, query="select 1")


def test_no_failure_shows_a_password(address):
    server = address.partition("@")[2]
    scheme = address.partition(":")[0]
    closed = f"{HOST}:{free_port()}/db"
    for wrong in (
        f"{scheme}://ann:s3cret@{server}",
        f"{scheme}://ann:s3cret%2F%40@{closed}",
        f"{scheme}://ann:s3cret/s3cret@{closed}",
        f"{scheme}://ann:a@s3cret@{closed}",
        f"{scheme}://ann@{server}?password=s3cret",
        f"{scheme}://{server}?password=a@s3cret",
        f"{scheme}://ann:s3cret@{server}?sslmode=s3cret",
        f"{scheme}://ann:s3cret",
        f"mysql://ann:s3cret@{closed}",
        f"unheard://ann:s3cret@{closed}",
        f"jdbc:{scheme}://{closed}?password=s3cret",
        f"host={HOST} password=s3cret",
        Path(f"{scheme}://ann:s3cret@{closed}"),
        "s3://key:s3cret@lake/a",
        "s3://lake/a?sig=s3cret",
    ):
        with pytest.raises(PetError) as caught:
            read(wrong)
        assert "s3cret" not in "".join(traceback.format_exception(caught.value))
    assert PASSWORD not in f"{open_source(address)!r} {name_of(address)}"
    by_option = f"{scheme}://{server}?user=ann&password={PASSWORD}"
    assert read(by_option, query="select 1 x").item() == 1


def test_what_the_fast_driver_would_change(postgres):
    execute(postgres, "create domain price as money")
    query = "select 12.34::money::price m, date 'infinity' d, timestamptz '-infinity' t, null n"
    expected = Decimal("12.34"), date.max, datetime.min.replace(tzinfo=UTC), None
    assert read(postgres, query=query).row(0) == expected
