"""A segment: the file that one writer appends to, and locks for as long as it lives.

It is a run of frames, each with its JSON notes and then its numbers. The first holds the format and
the layout, and each of the rest a block.
"""

import logging
import os
import struct
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import BinaryIO

import numpy as np
import orjson
import polars as pl

from pet.errors import PetError
from pet.records.blocks import Block, Origin, table_of
from pet.records.format import (
    FORMAT,
    SEGMENT,
    Layout,
    batch_rows,
    check_format,
    new_name,
    segment_path,
)

# The sizes of the notes and the numbers, and their CRC-32. Its own CRC-32 follows it, so that a
# damaged size does not pass for a torn end.
_HEAD = struct.Struct("<QQI")
_HEAD_BYTES = _HEAD.size + 4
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


def lock(file: BinaryIO, wait: bool = True) -> bool:
    """Lock a file until it is closed or its process dies. False if it is held, or was deleted."""
    try:
        import fcntl
    except ImportError:
        raise PetError("writing the decision log needs Linux or macOS") from None
    try:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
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
        self.size, self.opened = 0, time.monotonic()
        while True:
            make_private_folder(day)
            self.path = segment_path(day, new_name()[0], state)
            self.first_path = os.fsencode(self.path)  # quicker to look up than a Path
            self.file = open(self.path, "xb", buffering=0, opener=private)  # noqa: SIM115
            try:
                if lock(self.file):  # or a sweep took it, still empty, for a dead writer's
                    self._write(orjson.dumps({"format": FORMAT} | asdict(layout)), memoryview(b""))
                    return
            except BaseException:
                self.discard()
                raise
            self.file.close()

    def _write(self, notes: bytes, numbers: memoryview) -> None:
        head = _HEAD.pack(len(notes), len(numbers), zlib.crc32(numbers, zlib.crc32(notes)))
        start = b"".join((head, zlib.crc32(head).to_bytes(4, "little"), notes))
        size, done = len(start) + len(numbers), os.writev(self.file.fileno(), (start, numbers))
        if done < size:
            rest = memoryview(start + numbers)[done:]
            while rest:
                rest = rest[self.file.write(rest) :]
        self.size += size

    def append(self, origin: Origin, blocks: Iterable[Block]) -> None:
        """Hand all the blocks to the operating system, or else none."""
        before = self.size
        try:
            for block in blocks:
                if block.numbers.size:
                    numbers = block.numbers.astype(_STORED, copy=False).data.cast("B")
                    self._write(orjson.dumps(origin + block[1:]), numbers)
        except BaseException:
            try:
                self.file.truncate(before)
                self.size = self.file.seek(before)
            except OSError:  # nothing may follow a torn frame
                self.file.close()
            raise

    def discard(self) -> None:
        with suppress(OSError), self.file:
            self.path.unlink()


class SegmentReader:
    """The records that a segment has now. A torn last frame was never answered, and is left out."""

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self.file, self.path, self.is_damaged = file, path, False

    def _frames(self) -> Iterator[tuple[bytes, bytes]]:
        read, left = self.file.read, os.fstat(self.file.fileno()).st_size
        while left > 0 and len(head := read(_HEAD_BYTES)) == _HEAD_BYTES:
            if zlib.crc32(head[:-4]) != int.from_bytes(head[-4:], "little"):
                self.is_damaged = True
                return
            n_notes, n_numbers, checksum = _HEAD.unpack_from(head)
            notes, numbers = read(n_notes), read(n_numbers)
            if len(notes) + len(numbers) < n_notes + n_numbers:
                return
            left -= _HEAD_BYTES + n_notes + n_numbers
            if zlib.crc32(numbers, zlib.crc32(notes)) == checksum:
                yield notes, numbers
                continue
            self.is_damaged = True
            if not n_numbers:  # without the layout, the rest cannot be read
                return

    def _tables(self) -> Iterator[pl.DataFrame]:
        frames = self._frames()
        if (first := next(frames, None)) is None:
            return
        described = orjson.loads(first[0])
        check_format(described.pop("format"), self.path)
        layout = Layout(**described)
        most, row_bytes = batch_rows(len(layout.schema)), 8 * layout.width
        notes, stored, n_rows, n_bytes = [], [], 0, 0
        for text, numbers in frames:
            notes.append(orjson.loads(text))
            stored.append(numbers)
            n_rows, n_bytes = n_rows + len(numbers) // row_bytes, n_bytes + len(text)
            if n_rows >= most or len(notes) >= _BLOCKS_A_TABLE or n_bytes >= _TABLE_BYTES:
                yield from table_of(layout, notes, stored).iter_slices(2 * most)
                notes, stored, n_rows, n_bytes = [], [], 0, 0
        if notes:
            yield table_of(layout, notes, stored)

    def tables(self, coded: bool = False) -> Iterator[pl.DataFrame]:
        """`coded` leaves repeated texts as enums."""
        for table in self._tables():
            yield table if coded else table.cast({pl.selectors.enum(): pl.String})
        if self.is_damaged:
            warn_of_damage(self.path)


def warn_of_damage(path: Path) -> None:
    logging.getLogger(__name__).warning("%s is damaged, so some records may be missing", path)
