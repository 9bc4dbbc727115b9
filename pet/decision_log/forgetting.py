"""Erasing some ids' records from the log, beside its writers and readers.

A segment is settled first. Each file that has such records is then replaced, in one step, by a copy
without them, so a crash loses and doubles nobody else's.
"""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path

import orjson
import polars as pl

from pet.decision_log.compaction import replacing, settle, sync_folder
from pet.decision_log.format import (
    DAMAGED,
    DRAFT,
    PENDING,
    SEGMENT,
    WANTED,
    settled_path,
    warn_of_damage,
)
from pet.decision_log.outcomes import id_texts, unpadded
from pet.decision_log.reading import day_folders, segments_of
from pet.decision_log.segment_files import (
    Frame,
    SegmentReader,
    Unreadable,
    lock,
    private,
    read_frames,
)
from pet.decision_log.settled_files import SettledReader, write_settled
from pet.errors import PetError, quoted

WAIT_SECONDS = 30  # for writers to finish their segments
_TOO_DAMAGED = "part of it cannot be read; restore it, or erase that part with --drop-damaged"
_KEYS = ("id", "decision_id")


@dataclass
class Erasure:
    """What came of forgetting some ids."""

    erased: int = 0  # records
    not_found: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # why some records may be left


class _Eraser:
    """Goes through a model's files in the order of their lives, so that none slips past."""

    def __init__(self, wanted: pl.Series, drop_damaged: bool) -> None:
        self.wanted = wanted
        self.drop_damaged = drop_damaged
        self.erased = 0
        self.found: set[str] = set()
        self.near: set[str] = set()  # logged ids that are wanted ones but for leading zeros
        self._unpadded = unpadded(wanted).implode()
        self._requests = {each.rpartition("-")[0] for each in wanted.drop_nulls()} - {""}

    def among(self, logged: pl.Series) -> pl.Series:
        texts = id_texts(logged)
        is_near = unpadded(texts).is_in(self._unpadded).fill_null(False)
        if not is_near.any():
            return is_near
        is_wanted = texts.is_in(self.wanted.implode()).fill_null(False)
        self.found.update(texts.filter(is_wanted))
        self.near.update(texts.filter(is_near & ~is_wanted))
        return is_wanted

    def rows(self, records: pl.DataFrame) -> pl.Series:
        return self.among(records["id"]) | self.among(records["decision_id"])

    def in_texts(self, request: str, ids: list[str | None]) -> bool:
        """For a frame, whose decision ids all start with its request's name."""
        return self.among(pl.Series(ids, dtype=pl.String)).any() or request in self._requests

    def in_wreckage(self, raw: bytes) -> bool:
        """Whether bytes that are no whole frame mention one of the ids as a text of JSON."""
        texts = []
        for found in re.finditer(rb'(?=("(?:[^"\\\0]|\\.)+"))', raw):
            with suppress(ValueError):
                texts.append(orjson.loads(found[1]))
        return self.in_texts("", texts) or not self._requests.isdisjoint(texts)

    def ask_for(self, segment: Path) -> bool:
        """Whether it is unsettled and may have the records. If so, its writer is asked for it."""
        for state in (PENDING, SEGMENT):
            with suppress(FileNotFoundError), segment.with_suffix(state).open("rb") as file:
                reader = SegmentReader(file)
                if any(self.rows(table).any() for table in reader.tables()) or reader.is_damaged:
                    segment.with_suffix(WANTED).touch(0o600)
                    return True
        return False

    def settle(self, segment: Path, deadline: float | None) -> None:
        """Settle what a dead writer left. With a deadline, wait for a live one."""
        for path in (segment.with_suffix(PENDING), segment):
            settle(path)
            while deadline is not None and path.exists():
                if time.monotonic() > deadline:
                    raise PetError("a running service or command is still writing it")
                time.sleep(0.05)
                settle(path)

    def _keeps(self, frame: Frame | Unreadable) -> bool:
        if isinstance(frame, Unreadable):
            return not (self.in_wreckage(frame.raw) or self.drop_damaged)
        if not frame.body:
            return True
        request, *_, ids, _ = orjson.loads(frame.notes)
        return not self.in_texts(request, ids or [])

    def clear_damaged(self, path: Path) -> None:
        """Its whole frames were settled. It stays, even empty, to tell readers of the loss."""
        warn_of_damage(path)
        with path.open("rb") as file:
            is_kept = list(map(self._keeps, read_frames(file)))
            if all(is_kept):
                return
            with replacing(path, path.with_suffix(DRAFT)) as draft:
                for frame in compress(read_frames(file), is_kept):
                    draft.write(frame.packed() if isinstance(frame, Frame) else frame.raw)
        if not any(is_kept):
            path.write_bytes(b"")

    def _others(self, reader: SettledReader) -> Iterator[pl.DataFrame]:
        known = set(reader.lost_groups)
        for table in reader.tables():
            yield table.filter(~self.rows(table))
        if set(reader.lost_groups) != known and not self.drop_damaged:  # it may be a passing fault
            raise PetError(_TOO_DAMAGED)

    def clear_settled(self, segment: Path) -> None:
        path = settled_path(segment)
        with path.open("rb") as file:
            reader = SettledReader(file)
            count = sum(int(self.rows(table).sum()) for table in reader.tables(_KEYS))
            # The ids of a damaged row group can be whole, and then tell whose records it has.
            lost = [reader.read([group], _KEYS) for group in reader.lost_groups]
            count += sum(int(self.rows(ids).sum()) for ids in lost if ids is not None)
            is_unsearched = any(ids is None for ids in lost)
            is_unsearched |= reader.is_lost and path.stat().st_size > 0
            if reader.is_damaged:
                warn_of_damage(path)
            if not count and not (reader.is_damaged and self.drop_damaged):
                if is_unsearched:
                    raise PetError(_TOO_DAMAGED)
                return
            with replacing(path, segment.with_suffix(DRAFT)) as draft:
                is_any_left = write_settled(draft, self._others(reader), lambda _: reader.renamed)
                if reader.is_lost or reader.lost_groups:
                    segment.with_suffix(DAMAGED).touch(0o600)
            if not is_any_left:
                path.unlink()
            self.erased += count

    def erase(self, segment: Path, deadline: float | None) -> None:
        try:
            self.settle(segment, deadline)
        finally:
            segment.with_suffix(WANTED).unlink(missing_ok=True)
        if segment.exists() or segment.with_suffix(PENDING).exists():
            return  # it has none of the records, and its draft is its settler's
        segment.with_suffix(DRAFT).unlink(missing_ok=True)
        if segment.with_suffix(DAMAGED).exists():
            self.clear_damaged(segment.with_suffix(DAMAGED))
        if settled_path(segment).exists():
            self.clear_settled(segment)


def forget_records(
    folder: Path, name: str, ids: Iterable[str], drop_damaged: bool = False
) -> Erasure:
    """Erase a model's records that have one of these caller's ids or decision ids."""
    days = day_folders(folder, name)
    if not (folder / name).is_dir():
        raise PetError(f"the log in {folder} has no decisions of {quoted(name)}")
    given = pl.Series(list(ids), dtype=pl.String)
    wanted = id_texts(given)
    eraser = _Eraser(wanted, drop_damaged)
    failures = []

    @contextmanager
    def noting_failure(segment: Path) -> Iterator[None]:
        try:
            yield
        except (OSError, PetError) as error:
            paths = (segment, segment.with_suffix(PENDING), settled_path(segment))
            failures.append(f"{next(filter(Path.exists, paths), segment)}: {error}")

    with open(folder / name / ".forgetting", "ab", opener=private) as turn:
        lock(turn)  # two erasures of one file would undo each other
        for day in days:
            segments = segments_of(day)
            asked = set()
            for segment in segments:
                with noting_failure(segment):
                    if eraser.ask_for(segment):
                        asked.add(segment)
            deadline = time.monotonic() + WAIT_SECONDS
            for segment in segments:
                with noting_failure(segment):
                    eraser.erase(segment, deadline if segment in asked else None)
            with suppress(FileNotFoundError):
                sync_folder(day)

    is_absent = ~wanted.is_in(list(eraser.found)).fill_null(False)
    near = pl.Series(sorted(eraser.near), dtype=pl.String)
    # 007 may be 7 or somebody else, and an erasure cannot be undone.
    for other in near.filter(unpadded(near).is_in(unpadded(wanted.filter(is_absent)).implode())):
        failures.append(
            f"the log has the id {quoted(other)}, which differs from a given one only in leading "
            "zeros; if that is the same person, give it as it is written there"
        )
    not_found = given.filter(is_absent).unique(maintain_order=True).to_list()
    return Erasure(eraser.erased, not_found, list(dict.fromkeys(failures)))
