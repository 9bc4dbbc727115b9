"""Damage to a file of the log is found, named, and costs only the records that it touched."""

import random
import shutil
from datetime import datetime

import polars as pl
import pytest

from pet.decision_log.compaction import settle_all, stored_names
from pet.decision_log.reading import LogTable, read_log
from pet.decision_log.segment_files import HEAD_BYTES, read_frames
from tests.support.logs import keys, left_by_a_dead_writer
from tests.support.paths import ROOT


def flipped(whole, bit):
    damaged = bytearray(whole)
    damaged[bit // 8] ^= 1 << bit % 8
    return damaged


def records(folder):
    return {row for frame in read_log(folder, "m") for row in frame.rows()}


@pytest.fixture
def settled(log, write):
    write(*map(str, range(1000)))
    log.settle()
    [path] = log.folder.rglob("*.parquet")
    return path


def test_a_flipped_bit_in_a_settled_file_costs_one_row_group_at_most(log, settled, caplog):
    whole, before = settled.read_bytes(), records(log.folder)
    assert len(before) == 1000 and not caplog.text
    assert pl.read_parquet(settled).height == 1000
    ends = [0, 31, *range(8 * len(whole) - 64, 8 * len(whole), 9)]
    for bit in [*ends, *random.Random(0).sample(range(8 * len(whole)), 150)]:
        settled.write_bytes(flipped(whole, bit))
        caplog.clear()
        after = records(log.folder)
        assert after <= before and len(after) in (900, 1000)
        assert settled.name in caplog.text


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999])
def test_a_settled_file_that_is_cut_short_blocks_nothing(log, write, settled, caplog, share):
    whole, before = settled.read_bytes(), records(log.folder)
    settled.write_bytes(whole[: int(share * len(whole))])
    after = records(log.folder)
    assert after <= before and settled.name in caplog.text
    assert len(after) == (1000 if share > 0.9 else 0)
    write("later")
    log.settle()
    assert "later" in keys(log.folder)


@pytest.mark.parametrize("name", ["x.parquet", ".x.segment"])
@pytest.mark.parametrize("content", ["empty", "text", "table", "folder"])
def test_a_foreign_file_is_named(log, settled, caplog, name, content):
    path = settled.with_name(name)
    if content == "table":
        pl.DataFrame({"id": ["a"]}).write_parquet(path)
    elif content == "folder":
        path.mkdir()
    else:
        path.write_text("not a record\n" * 9 if content == "text" else "")
    for _ in ("as it is", "settled"):
        caplog.clear()
        assert len(keys(log.folder)) == 1000
        assert str(path.with_suffix("")) in caplog.text
        settle_all(log.folder)


def test_a_flipped_bit_in_a_segment_costs_its_frame_and_none_in_its_layout(log, write, caplog):
    for key in "abcde":
        write(key)
    [segment] = (dead := left_by_a_dead_writer(log)).rglob("*.segment")
    whole, before = segment.read_bytes(), records(dead)
    with segment.open("rb") as file:
        sizes = [len(frame.packed()) for frame in read_frames(file)]
    draw = random.Random(0)
    for place, size in enumerate(sizes):
        for bit in [*range(0, 8 * HEAD_BYTES, 13), *draw.sample(range(8 * size), 10)]:
            segment.write_bytes(flipped(whole, 8 * sum(sizes[:place]) + bit))
            caplog.clear()
            lost = ["abcde"[place - 1]] if place else []
            after = records(dead)
            assert after <= before and [row[2] for row in before - after] == lost
            assert segment.name in caplog.text
    settle_all(dead)
    assert keys(dead) == list("abcd")


def test_only_a_finished_segment_is_damaged_by_a_torn_end(log, write, caplog):
    write("a")
    [segment] = log.folder.rglob("*.segment")
    with segment.open("ab") as file:
        file.write(b"torn")
    assert keys(log.folder) == ["a"] and not caplog.text
    assert keys(left_by_a_dead_writer(log)) == ["a"] and segment.name in caplog.text


def test_damaged_types_are_named_and_made_again(log, settled, caplog):
    path = log.folder / "m/.types"
    whole = path.read_bytes()
    for bit in random.Random(0).sample(range(8 * len(whole)), 60):
        path.write_bytes(flipped(whole, bit))
        caplog.clear()
        assert len(keys(log.folder, columns=["id"])) == 1000 and ".types" in caplog.text
        assert stored_names(path.parent, pl.Schema({"age": pl.String})) == {"age": "age_as_text"}
        assert path.read_bytes().startswith(whole[: whole.rindex(b'["",')])


def test_damage_to_a_file_without_a_seal_blocks_nothing(tmp_path):
    folder = shutil.copytree(ROOT / "tests/fixtures/log-1", tmp_path / "log")
    [path] = folder.rglob("*.parquet")
    whole = path.read_bytes()
    for bit in random.Random(0).sample(range(8 * len(whole)), 150):
        path.write_bytes(flipped(whole, bit))
        batches = list(read_log(folder, "loans", since=datetime(2020, 1, 1)))
        table = pl.concat(map(LogTable(batches).fit, batches))
        assert table["id"][-2:].to_list() == ["a", "b"]  # the segment's
