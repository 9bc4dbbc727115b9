"""Scratch space for more than memory should hold."""

import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Hashable
from typing import IO, Any

from pet.errors import LimitError

BUDGET = 96 * 2**20  # bytes


class Spill:
    """Values by key: in memory up to a budget, and then in a temporary file. That file has no
    name, so nobody else can read it, and it goes when the process does. Threads may share it."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, tuple[Any, float]] = {}  # each value with its size
        self._spilled: dict[Hashable, tuple[int, int]] = {}  # offset and length
        self._room: float = BUDGET
        self._end = 0
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def put(self, key: Hashable, value: Any, size: float) -> None:
        """Keep a value of about `size` bytes, in the place of any other under the same key."""
        with self._lock:
            self._room += self._kept.pop(key, (None, 0))[1]
            if size <= self._room:
                self._room -= size
                self._kept[key] = value, size
                return
        data = memoryview(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
        try:
            descriptor, offset = self._reserve(key, len(data))
            while data:
                written = os.pwrite(descriptor, data, offset)
                data = data[written:]
                offset += written
        except OSError as error:
            raise LimitError(
                f"cannot write scratch data in {tempfile.gettempdir()}: {error.strerror}; set "
                "TMPDIR to a folder with more room"
            ) from None

    def _reserve(self, key: Hashable, length: int) -> tuple[int, int]:
        with self._lock:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            offset, room = self._spilled.get(key, (0, 0))
            if room < length:
                offset = self._end
                self._end += length
            self._spilled[key] = offset, length
            return self._file.fileno(), offset

    def get(self, key: Hashable) -> Any:
        if key in self._kept:
            return self._kept[key][0]
        offset, length = self._spilled[key]
        assert self._file
        return pickle.loads(os.pread(self._file.fileno(), length, offset))
