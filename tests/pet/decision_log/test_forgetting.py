"""Erasing records: from every kind of file, beside a writer, and through crashes."""

import shutil
import threading
from pathlib import Path

import polars as pl
import pytest

from pet.decision_log import forgetting, writing
from pet.decision_log.compaction import settle_all
from pet.decision_log.forgetting import Erasure, forget_records
from pet.decision_log.reading import find_records, read_log
from pet.decision_log.writing import PendingRecords
from tests.support.logs import answered, keys, left_by_a_dead_writer
from tests.support.paths import ROOT
from tests.support.tables import ROW

SECRET = "Qz7#kW9@"


def traces(folder):
    return [p.name for p in folder.rglob("*") if p.is_file() and SECRET.encode() in p.read_bytes()]


def test_the_bytes_go_from_every_kind_of_file(log, write, fitted):
    write("a", SECRET)
    write("also", region=SECRET)
    log.settle()
    write("b", SECRET)
    write(SECRET)
    write("c")
    recorder, [block] = answered(fitted, [ROW | {"key": SECRET}], id="key")
    with PendingRecords(log.folder, "m", 1, recorder) as pending:
        pending.add(block)
        dead = left_by_a_dead_writer(log)
    [segment] = dead.rglob("*.segment")
    shutil.copy(segment, segment.with_name(".orphan.draft"))
    whole = segment.read_bytes()
    segment.write_bytes(whole.replace(b'null,["score","{\\"id\\":\\"key', b"x" * 28, 1))
    others = [find_records(dead, "m", key) for key in "ac"]
    assert forget_records(dead, "m", [SECRET, "also", "nobody"]) == Erasure(3, ["nobody"])
    assert not traces(dead) and keys(dead) == ["a", "c"]
    assert [find_records(dead, "m", key) for key in "ac"] == others
    assert not any(path.stat().st_mode & 0o077 for path in dead.rglob("*"))


def test_ids_are_taken_in_any_spelling_but_zeros_are_not_guessed(log, write):
    uuid = "0a1b2c3d-0000-4000-8000-0123456789ab"
    write("7", "007", "12", uuid, "x", "y")
    log.settle()
    decision = find_records(log.folder, "m", "x")[0]["decision_id"]
    assert forget_records(log.folder, "m", ["7", " 12.0", uuid.upper(), decision]) == Erasure(4)
    again = forget_records(log.folder, "m", ["7"])
    assert again.not_found == ["7"] and "'007'" in again.failures[0]
    assert keys(log.folder) == ["007", "y"]


def test_a_busy_writer_loses_nothing(log, write, monkeypatch):
    monkeypatch.setattr(writing, "POLL_SECONDS", 0.01)
    log.start()
    write(SECRET, "first")
    written, stop = ["first"], threading.Event()

    def keep_writing():
        while not stop.wait(0.002):
            written.append(f"n{len(written)}")
            write(written[-1])

    (writer := threading.Thread(target=keep_writing)).start()
    try:
        assert forget_records(log.folder, "m", [SECRET]) == Erasure(1)
    finally:
        stop.set()
        writer.join()
    assert keys(log.folder) == sorted(written)


def test_a_writer_that_does_not_let_go_is_a_failure(log, write, monkeypatch):
    monkeypatch.setattr(forgetting, "WAIT_SECONDS", 0.1)
    write("a", "b")
    [failure] = forget_records(log.folder, "m", ["a"]).failures
    assert ".segment: a running service" in failure
    assert forget_records(log.folder, "m", ["z"]) == Erasure(0, ["z"])


def test_a_crash_at_any_step_loses_and_doubles_nobody_else(log, write, monkeypatch):
    write("a", SECRET)
    log.settle()
    write(SECRET)
    log.settle()
    write("b", SECRET)
    for n_steps in range(100):
        dead, steps = left_by_a_dead_writer(log, f"dead{n_steps}"), iter(range(n_steps))

        def mortal(step, steps=steps):
            return lambda *given, **named: (next(steps), step(*given, **named))[1]

        with monkeypatch.context() as patch:
            for name in ("replace", "unlink"):
                patch.setattr(Path, name, mortal(getattr(Path, name)))
            try:
                forget_records(dead, "m", [SECRET])
                break
            except (StopIteration, RuntimeError):
                pass
        assert [key for key in keys(dead) if key != SECRET] == ["a", "b"]
        settle_all(dead)
        assert not forget_records(dead, "m", [SECRET]).failures
        assert keys(dead) == ["a", "b"] and not traces(dead)
    assert 5 < n_steps < 99


def test_what_cannot_be_searched_is_a_failure_until_it_is_dropped(log, write, caplog):
    write("a", "b")
    log.settle()
    [path] = log.folder.rglob("*.parquet")
    (cut := path.with_name("cut.parquet")).write_bytes(path.read_bytes()[:300])
    erasure = forget_records(log.folder, "m", ["a"])
    assert erasure.erased == 1 and "cut.parquet" in erasure.failures[0] and cut.exists()
    assert not forget_records(log.folder, "m", ["a"], drop_damaged=True).failures
    caplog.clear()
    assert keys(log.folder) == ["b"] and not cut.exists() and ".cut.damaged" in caplog.text


@pytest.mark.parametrize("settled", [False, True])
def test_format_1_keeps_its_other_records(tmp_path, settled):
    folder = shutil.copytree(ROOT / "tests/fixtures/log-1", tmp_path / "log")
    before = pl.concat(read_log(folder, "loans"))
    if settled:
        settle_all(folder)
    assert forget_records(folder, "loans", ["a"]) == Erasure(2)
    assert pl.concat(read_log(folder, "loans")).equals(before.filter(id="b"))
