"""Scratch space for more than memory should hold."""

import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Hashable
from typing import IO, Any

from pet.errors import LimitError

BUDGET = 256 * 2**20  # bytes


class Spill:
    """Values by key: in memory up to a budget, and then in a temporary file. That file has no
    name, so nobody else can read it, and it goes when the process does. Threads may share it."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, Any] = {}
        self._spilled: dict[Hashable, tuple[int, int]] = {}  # offset and length
        self._room = BUDGET
        self._end = 0
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def put(self, key: Hashable, value: Any, size: float) -> None:
        """Keep a value of about `size` bytes, in place of any of that size under the same key."""
        with self._lock:
            if key in self._kept or (size <= self._room and key not in self._spilled):
                self._room -= 0 if key in self._kept else int(size)
                self._kept[key] = value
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
            return self._kept[key]
        offset, length = self._spilled[key]
        assert self._file
        return pickle.loads(os.pread(self._file.fileno(), length, offset))
