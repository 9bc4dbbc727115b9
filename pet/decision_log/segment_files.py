"""A segment: the file that one writer appends to, and locks for as long as it lives.

It is a run of frames, each with its JSON notes and then its numbers. The first holds the format and
the layout, and each of the rest a block.
"""

import math
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import BinaryIO

import numpy as np
import orjson
import polars as pl

from pet.decision_log.blocks import Block, Origin, table_of
from pet.decision_log.format import (
    FORMAT,
    PENDING,
    SEGMENT,
    Layout,
    batch_rows,
    check_format,
    new_name,
    segment_path,
)
from pet.decision_log.frames import Frame, Unreadable, mended_notes, opening, read_frames
from pet.errors import PetError

_STORED = np.dtype("<f8")
_BLOCKS_A_TABLE = 10_000
_TABLE_BYTES = 32 * 2**20


def private(path: str | Path, flags: int) -> int:
    """An opener of files that only their owner can read."""
    return os.open(path, flags, 0o600)


def make_private_folder(folder: Path) -> None:
    if not folder.parent.exists():
        make_private_folder(folder.parent)
    folder.mkdir(0o700, exist_ok=True)


def lock(file: BinaryIO, wait: bool = True, shared: bool = False) -> bool:
    """Lock a file until it is closed or its process dies. False if it is held, or was deleted."""
    try:
        import fcntl
    except ImportError:
        raise PetError("writing the decision log needs Linux or macOS") from None
    try:
        kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        fcntl.flock(file, kind | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    return is_linked(file)


def is_linked(file: BinaryIO) -> bool:
    try:
        return os.fstat(file.fileno()).st_nlink > 0
    except OSError:  # as NFS tells of a file that another machine deleted
        return False


class Segment:
    """A new segment in a day's folder, for one thread at a time."""

    def __init__(self, day: Path, layout: Layout, state: str = SEGMENT) -> None:
        self.size = 0
        self.n_records = 0
        self.opened = time.monotonic()
        while True:
            make_private_folder(day)
            self.path = segment_path(day, new_name()[0], PENDING)  # so no segment is ever empty
            self.file = open(self.path, "xb", buffering=0, opener=private)  # noqa: SIM115
            try:
                if lock(self.file):  # or a sweep took it, still empty, for a dead writer's
                    self._write(orjson.dumps({"format": FORMAT} | asdict(layout)), memoryview(b""))
                    self.path = self.path.replace(self.path.with_suffix(state))
                    self.first_path = os.fsencode(self.path)  # quicker to look up than a Path
                    return
            except BaseException:
                self.discard()
                raise
            self.file.close()

    def _write(self, notes: bytes, numbers: memoryview) -> None:
        start = opening(notes, numbers)
        size = len(start) + len(numbers)
        done = os.writev(self.file.fileno(), (start, numbers))
        if done < size:
            rest = memoryview(start + numbers)[done:]
            while rest:
                rest = rest[self.file.write(rest) :]
        self.size += size

    def append(self, origin: Origin, blocks: Iterable[Block]) -> None:
        """Hand all the blocks to the operating system, or else none."""
        before = self.size
        n_records = 0
        try:
            for block in blocks:
                if block.numbers.size:
                    numbers = block.numbers.astype(_STORED, copy=False).data.cast("B")
                    self._write(orjson.dumps(origin + block[1:]), numbers)
                    n_records += block.numbers.shape[1]
        except BaseException:
            try:
                self.file.truncate(before)
                self.size = self.file.seek(before)
            except OSError:
                self.finish()  # nothing may follow a torn frame
            raise
        self.n_records += n_records

    def finish(self) -> None:
        """Have its owner close it, instead of writing to it again."""
        self.opened = -math.inf

    def discard(self) -> None:
        with suppress(OSError), self.file:
            self.path.unlink()


class SegmentReader:
    """The records that a segment has now. A frame that is still being written is left out."""

    def __init__(self, file: BinaryIO, is_finished: bool = False) -> None:
        self.file = file
        self.is_finished = is_finished
        self.is_damaged = False

    def _has_ended(self) -> bool:
        """Whether all has been read that will ever be written."""
        if self.is_finished:
            return True
        is_free = lock(self.file, wait=False, shared=True)
        return is_free and self.file.tell() == os.fstat(self.file.fileno()).st_size

    def _frames(self) -> Iterator[Frame]:
        """The whole frames. The first is mended if it can be, since all the others need it."""
        place = -1
        for place, frame in enumerate(read_frames(self.file)):
            if not isinstance(frame, Unreadable):
                yield frame
            elif frame.is_torn:
                self.is_damaged |= self._has_ended()
            else:
                self.is_damaged = True
                if not place and (notes := mended_notes(frame.raw)):
                    yield Frame(notes, b"")
        self.is_damaged |= place < 0

    def _tables(self) -> Iterator[pl.DataFrame]:
        frames = self._frames()
        if (first := next(frames, None)) is None or first.body:
            self.is_damaged = True
            return
        described = orjson.loads(first.notes)
        check_format(described.pop("format"), Path(self.file.name))
        layout = Layout(**described)
        most = batch_rows(len(layout.schema))
        row_bytes = 8 * layout.width
        notes = []
        stored = []
        n_rows = 0
        n_bytes = 0
        for text, numbers in frames:
            notes.append(orjson.loads(text))
            stored.append(numbers)
            n_rows = n_rows + len(numbers) // row_bytes
            n_bytes = n_bytes + len(text)
            if n_rows >= most or len(notes) >= _BLOCKS_A_TABLE or n_bytes >= _TABLE_BYTES:
                yield from table_of(layout, notes, stored).iter_slices(2 * most)
                notes = []
                stored = []
                n_rows = 0
                n_bytes = 0
        if notes:
            yield table_of(layout, notes, stored)

    def tables(self, coded: bool = False) -> Iterator[pl.DataFrame]:
        """`coded` leaves repeated texts as enums."""
        for table in self._tables():
            yield table if coded else pl.DataFrame(list(map(_plain, table)))


def _plain(column: pl.Series) -> pl.Series:
    """Rows share a repeated text, so that they cost the same however long it is."""
    if not isinstance(column.dtype, pl.Enum):
        return column
    return column.dtype.categories.gather(column.to_physical()).alias(column.name)
