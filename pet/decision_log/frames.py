"""Frames: stretches of a file that carry their own checksums.

A frame is a head, JSON notes and a body of bytes. The head has the sizes of the other two and their
CRC-32, and then its own CRC-32, so that a damaged size does not pass for a torn end.
"""

import os
import re
import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

_HEAD = struct.Struct("<QQI")
HEAD_BYTES = _HEAD.size + 4
_LIKELY_HEAD = re.compile(rb"(?=.{5}\0{3}.{5}\0{3}.{8}[\[{])", re.DOTALL)  # sizes under a terabyte
_WINDOW = 2**20
_CRC_POLYNOMIAL = 0xEDB88320


class Frame(NamedTuple):
    """A frame's contents."""

    notes: bytes
    body: bytes

    def packed(self) -> bytes:
        return opening(self.notes, self.body) + self.body


class Unreadable(NamedTuple):
    """Bytes that are no whole frame. Torn ones are the start of a frame, at the end of the file."""

    raw: bytes
    is_torn: bool = False


def opening(notes: bytes, body: bytes | memoryview) -> bytes:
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


def mended_notes(raw: bytes) -> bytes | None:
    """The notes of a damaged frame with no body, if the damage is in its head or is one bit."""
    head = raw[:HEAD_BYTES]
    notes = bytearray(raw[HEAD_BYTES:])
    if not notes:
        return None
    if not _is_head(head):
        right = opening(bytes(notes), b"")  # either of its two checksums vouches for the notes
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
