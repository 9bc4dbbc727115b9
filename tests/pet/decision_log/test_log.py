"""The log's files: under crashes, damage, deletion and other readers."""

import errno
import os
import shutil
import threading
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest

import pet
from pet.decision_log.blocks import Origin
from pet.decision_log.compaction import settle_all
from pet.decision_log.format import input_columns, new_name
from pet.decision_log.reading import BATCH_BYTES, find_records, log_folder, read_log
from pet.decision_log.segment_files import Segment
from pet.decision_log.writing import PendingRecords
from tests.support.logs import answered, keys, left_by_a_dead_writer
from tests.support.paths import ROOT
from tests.support.tables import ROW

FIXTURE = ROOT / "tests/fixtures/log-1"


def test_a_live_writers_segment_is_read_but_not_settled(log, write):
    write("a", "b")
    settle_all(log.folder)
    assert not list(log.folder.rglob("*.parquet"))
    before = pl.concat(read_log(log.folder, "m"))
    log.settle()
    after = pl.concat(read_log(log.folder, "m"))
    assert (after.equals(before), after.schema) == (True, before.schema)
    assert not list(log.folder.rglob("*.segment"))
    write("c")
    assert not any(path.stat().st_mode & 0o077 for path in (log.folder, *log.folder.rglob("*")))


def test_a_segment_torn_anywhere_keeps_its_whole_frames(log, write):
    write("a")
    [live] = log.folder.rglob("*.segment")
    first = live.stat().st_size
    write("b")
    whole = live.read_bytes()
    [segment] = (dead := left_by_a_dead_writer(log)).rglob("*.segment")
    for size in range(0, len(whole), 7):
        segment.write_bytes(whole[:size])
        assert keys(dead) == ["a"] * (size >= first)
    settle_all(dead)
    assert keys(dead) == ["a"]
    assert {path.suffix for path in segment.parent.iterdir()} == {".parquet", ".damaged"}


def test_damage_is_told_and_the_file_is_kept(log, write, caplog):
    for key in ("one", "two", "three"):
        write(key)
    [segment] = (dead := left_by_a_dead_writer(log)).rglob("*.segment")
    segment.write_bytes(segment.read_bytes().replace(b'"two"', b'"twp"'))
    settle_all(dead)
    caplog.clear()
    assert keys(dead) == ["one", "three"]
    assert "is damaged" in caplog.text


@pytest.mark.parametrize("step", ["replace", "unlink"])
def test_a_crash_while_settling_loses_and_doubles_nothing(log, write, monkeypatch, step):
    def crash(*_, **__):
        raise SystemExit

    write("a", "b")
    dead = left_by_a_dead_writer(log)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, step, crash)
        patch.setattr(Path, "unlink", crash)
        settle_all(dead)
    assert keys(dead) == ["a", "b"]
    settle_all(dead)
    [file] = dead.glob("m/*/*")
    assert keys(dead) == pl.read_parquet(file)["id"].to_list() == ["a", "b"]


def test_a_full_disk_leaves_no_half_record(log, write, monkeypatch):
    def fill(descriptor, pieces):
        os.write(descriptor, pieces[0])
        raise OSError(errno.ENOSPC, "No space left on device")

    write("a")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "writev", fill)
        write("b")
    write("c")
    assert keys(log.folder) == ["a", "c"]


def test_readers_see_each_record_once_while_it_is_written_and_settled(log, write):
    done = []

    def keep_writing():
        for number in range(40):
            write(f"{number:02}")
            done.append(f"{number:02}")
            if number % 3 == 0:
                log.settle()

    (writer := threading.Thread(target=keep_writing)).start()
    while writer.is_alive():
        before, found = set(done), keys(log.folder)
        assert before <= set(found) and len(found) == len(set(found))
    assert keys(log.folder) == done and len(done) == 40


def test_a_deleted_day_stays_forgotten(log, write):
    write("settled")
    log.settle()
    write("open")
    write("older", days_ago=2)
    shutil.rmtree(max(log.folder.glob("m/day=*")))
    write("after")
    log.settle()
    assert keys(log.folder) == ["after", "older"]


def test_a_killed_commands_records_never_count(log, fitted):
    recorder, [block] = answered(fitted, [ROW | {"key": "a"}], id="key")
    with PendingRecords(log.folder, "m", 1, recorder) as records:
        records.add(block)
        settle_all(dead := left_by_a_dead_writer(log))
        settle_all(log.folder)
        assert keys(log.folder) == keys(dead) == list(dead.glob("m/*/*")) == []
        records.commit()
    assert keys(log.folder) == ["a"]


@pytest.mark.parametrize("settled", [False, True])
def test_periods_columns_and_lookups(log, write, settled):
    write("a", "b", days_ago=3)
    write("a")
    if settled:
        log.settle()
    found = find_records(log.folder, "m", "a")
    then, now = (record["time"] for record in found)
    assert keys(log.folder, since=then, until=now, columns=["id"]) == ["a", "b"]
    assert keys(log.folder, since=then + timedelta(microseconds=1)) == ["a"]
    assert next(read_log(log.folder, "m", columns=["nil", "age"])).row(0) == (None, 41)
    assert find_records(log.folder, "m", found[1]["decision_id"]) == found[1:]
    assert not find_records(log.folder, "m", "z")


def test_inputs_keep_clear_of_other_columns():
    names = ["id", "input_id", "Time", "day", "p_bad", "p_value", "a", "A"]
    assert list(input_columns(names, ["bad"]).values()) == [
        "input_input_id", "input_id", "input_Time", "input_day", "input_p_bad", "p_value", "a",
        "input_A",
    ]  # fmt: skip


@pytest.fixture
def two_versions(log):
    """`code` is a number and then a category. The last record is not settled."""
    for version, codes in enumerate(([1.5, 2.5], ["x", "y"]), 1):
        table = pl.DataFrame(
            {"code": codes * 9, "time": [date(2024, 1, 31)] * 18, "action": range(18)}
        )
        recorder, blocks = answered(pet.learner("c4.4").fit(table, ["a", "b"] * 9), table[:1])
        log.write("m", version, recorder, Origin(*new_name()), blocks)
        log.settle()
    log.write("m", version, recorder, Origin(*new_name()), blocks)
    return log.folder


def test_a_column_has_one_type_across_files(two_versions):
    schemas = [pl.read_parquet_schema(file) for file in two_versions.rglob("*.parquet")]
    assert len({item for each in schemas for item in each.items()}) == len(
        {*schemas[0], *schemas[1]}
    )
    found = [frame.select("code", "input_time").row(0) for frame in read_log(two_versions, "m")]
    assert found == [(code, datetime(2024, 1, 31)) for code in (1.5, "x", "x")]
    files = two_versions / "m/*/*.parquet"
    table = pl.scan_parquet(files, missing_columns="insert", extra_columns="ignore").collect()
    assert table["code"].to_list() == [1.5, None]


def test_duckdb_reads_a_folder_that_is_being_written(two_versions):
    files = str(two_versions / "m/*/*.parquet")
    query = "select code, code_as_text, day = time::date from read_parquet(?, union_by_name = true)"
    with pytest.importorskip("duckdb").connect() as database:
        database.execute("set timezone = 'UTC'")
        assert database.execute(query, [files]).fetchall() == [(1.5, None, True), (None, "x", True)]


def test_format_1_still_opens(tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "log")
    for _ in ("with a segment", "settled"):
        records = pl.concat(read_log(folder, "loans"))
        assert records.select("id", "income", "region", "action").rows() == 2 * [
            ("a", 52000.5, "north", "approve"),
            ("b", None, "Atlantis", "decline"),
        ]
        assert records["time"].to_list() == [datetime(2026, 1, 1, tzinfo=UTC)] * 4
        assert records["p_bad"].to_list() == [0.125, 0.5] * 2
        settle_all(folder)


def test_a_later_format_is_refused_and_kept(log, fitted, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("pet.decision_log.format.FORMAT", 3)
        segment = Segment(log.folder / "m/day=2026-01-01", answered(fitted, [ROW])[0].layout(1))
    segment.file.close()
    settle_all(log.folder)
    with pytest.raises(pet.PetError, match="format 3"):
        keys(log.folder)


def test_the_folder_must_be_named(monkeypatch):
    monkeypatch.delenv("PET_DECISION_LOG", raising=False)
    with pytest.raises(pet.PetError, match="set PET_DECISION_LOG"):
        log_folder()


def test_a_long_text_that_records_share_leaves_batches_small(log, fitted):
    recorder, [block] = answered(fitted, [ROW] * 5000)
    wordy = block._replace(asked=("score", "{}", "x" * 50_000))
    log.write("m", 1, recorder, Origin(*new_name()), [wordy])
    for _ in ("a segment", "settled"):
        sizes = [frame.height for frame in read_log(log.folder, "m")]
        assert sum(sizes) == 5000 and max(sizes) * 50_000 <= BATCH_BYTES
        log.settle()
