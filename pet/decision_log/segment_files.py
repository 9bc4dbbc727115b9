"""A segment: the file that one writer appends to, and locks for as long as it lives.

It is a run of frames. The first holds the format and the layout, and each of the rest a block.
A frame is a head, JSON notes and a body of bytes. The head has the sizes of the other two and their
CRC-32, and then its own CRC-32, so that a damaged size does not pass for a torn end.
"""

import math
import os
import re
import struct
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import orjson
import polars as pl

from pet.decision_log.blocks import Block, Origin, table_of
from pet.decision_log.format import (
    BATCH_BYTES,
    PENDING,
    SEGMENT,
    Layout,
    batch_rows,
    check_format,
    in_runs,
    new_name,
    segment_path,
)
from pet.errors import PetError

_HEAD = struct.Struct("<QQI")
HEAD_BYTES = _HEAD.size + 4
_LIKELY_HEAD = re.compile(rb"(?=.{5}\0{3}.{5}\0{3}.{8}[\[{])", re.DOTALL)  # sizes under a terabyte
_STORED = np.dtype("<f8")
_BLOCKS_A_TABLE = 10_000
_WINDOW = 2**20
_CRC_POLYNOMIAL = 0xEDB88320


class Frame(NamedTuple):
    """A frame's contents."""

    notes: bytes
    body: bytes

    def packed(self) -> bytes:
        return _opening(self.notes, self.body) + self.body


class Unreadable(NamedTuple):
    """Bytes that are no whole frame. Torn ones are the start of a frame, at the end of the file."""

    raw: bytes
    is_torn: bool = False


def _opening(notes: bytes, body: bytes | memoryview) -> bytes:
    """All of a frame but its body."""
    head = _HEAD.pack(len(notes), len(body), zlib.crc32(body, zlib.crc32(notes)))
    return b"".join((head, zlib.crc32(head).to_bytes(4, "little"), notes))


def _is_head(head: bytes) -> bool:
    return zlib.crc32(head[:-4]) == int.from_bytes(head[-4:], "little")


def _next_head(file: BinaryIO, start: int, end: int) -> int:
    for at in range(start, end, _WINDOW):
        file.seek(at)
        window = file.read(_WINDOW + HEAD_BYTES)
        for found in _LIKELY_HEAD.finditer(window):
            if _is_head(window[found.start() : found.start() + HEAD_BYTES]):
                return at + found.start()
    return end


def read_frames(file: BinaryIO, at: int = 0) -> Iterator[Frame | Unreadable]:
    """What the file has now, from this place on. After damage it goes on at the next frame."""
    end = os.fstat(file.fileno()).st_size
    file.seek(at)
    while at < end:
        head = file.read(HEAD_BYTES)
        if len(head) < HEAD_BYTES:
            yield Unreadable(head, is_torn=True)
            return
        if not _is_head(head):
            following = _next_head(file, at + 1, end)
            file.seek(at)
            yield Unreadable(file.read(following - at))
            at = following
            continue
        n_notes, n_body, checksum = _HEAD.unpack_from(head)
        notes = file.read(n_notes)
        body = file.read(n_body)
        at += HEAD_BYTES + n_notes + n_body
        if zlib.crc32(body, zlib.crc32(notes)) == checksum:
            yield Frame(notes, body)
        else:
            yield Unreadable(head + notes + body, len(notes) + len(body) < n_notes + n_body)


def _mended_notes(raw: bytes) -> bytes | None:
    """The notes of a damaged frame with no body, if the damage is in its head or is one bit."""
    head = raw[:HEAD_BYTES]
    notes = bytearray(raw[HEAD_BYTES:])
    if not notes:
        return None
    if not _is_head(head):
        right = _opening(bytes(notes), b"")  # either of its two checksums vouches for the notes
        return bytes(notes) if right[16:20] == head[16:20] or right[20:24] == head[20:] else None
    # A flipped bit changes a CRC in a way that depends only on its distance from the end.
    change = zlib.crc32(notes) ^ _HEAD.unpack_from(head)[2]
    effect = 1
    for bit in reversed(range(8 * len(notes))):
        effect = effect >> 1 ^ (_CRC_POLYNOMIAL if effect & 1 else 0)
        if effect == change:
            notes[bit // 8] ^= 1 << bit % 8
            return bytes(notes)
    return None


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
    with suppress(OSError):  # as NFS tells of a file that another machine deleted
        return os.fstat(file.fileno()).st_nlink > 0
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
                    self._write(orjson.dumps(layout.header()), memoryview(b""))
                    self.path = self.path.replace(self.path.with_suffix(state))
                    self.first_path = os.fsencode(self.path)  # quicker to look up than a Path
                    return
            except BaseException:
                self.discard()
                raise
            self.file.close()

    def _write(self, notes: bytes, numbers: memoryview) -> None:
        start = _opening(notes, numbers)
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
                    self._write(orjson.dumps(origin.notes(block)), numbers)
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
        for place, frame in enumerate(read_frames(self.file)):
            if isinstance(frame, Frame):
                yield frame
            elif frame.is_torn:
                self.is_damaged |= self._has_ended()
            else:
                self.is_damaged = True
                if not place and (notes := _mended_notes(frame.raw)):
                    yield Frame(notes, b"")

    def coded_tables(self) -> Iterator[pl.DataFrame]:
        """The records, with repeated texts as enums."""
        frames = self._frames()
        first = next(frames, None)
        if first is None or first.body:
            self.is_damaged = True
            return
        described = orjson.loads(first.notes)
        check_format(described.pop("format"), self.file.name)
        layout = Layout(**described)
        most = batch_rows(len(layout.schema))

        def share(frame: Frame) -> float:
            n_rows = len(frame.body) / (8 * layout.width)
            return max(n_rows / most, len(frame.notes) / BATCH_BYTES, 1 / _BLOCKS_A_TABLE)

        for run in in_runs(frames, share):
            yield from table_of(layout, run).iter_slices(2 * most)

    def tables(self) -> Iterator[pl.DataFrame]:
        return (pl.DataFrame(list(map(_plain, table))) for table in self.coded_tables())


def _plain(column: pl.Series) -> pl.Series:
    """Rows share a repeated text, so that they cost the same however long it is."""
    if not isinstance(column.dtype, pl.Enum):
        return column
    return column.dtype.categories.gather(column.to_physical()).alias(column.name)
