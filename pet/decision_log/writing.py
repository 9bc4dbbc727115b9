"""Writing the decision log: request by request for the service, all or nothing for a command."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from pet.decision_log.blocks import Block, Origin, Recorder
from pet.decision_log.compaction import settle_all
from pet.decision_log.format import PENDING, SEGMENT, WANTED, logger, new_name
from pet.decision_log.segment_files import Segment, make_private_folder
from pet.errors import PetError

SEGMENT_BYTES = 64 * 2**20
SEGMENT_SECONDS = 300
SWEEP_SECONDS = 30
POLL_SECONDS = 1  # between two looks at whether an erasure is waiting for a segment
MAX_OPEN = 64
_DAY = 86_400 * 10**6


def _day_folder(model: Path, origin: Origin) -> Path:
    return model / f"day={date(1970, 1, 1) + timedelta(origin.time // _DAY)}"


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PetError(f"cannot write the decision log in {folder}: {error.strerror}") from None


def check_writable(folder: Path) -> None:
    with _explained(folder):
        make_private_folder(folder)
    if not os.access(folder, os.W_OK | os.X_OK):
        raise PetError(f"cannot write the decision log in {folder}: it is read-only to this user")


class DecisionLog:
    """One process's writer. A thread borrows a segment for each request, so that a small request
    never waits for a large one. `on_loss` is told the model and the number of records of a
    segment that fails as it is closed, which is when a network file system reports a failed write.
    """

    def __init__(
        self, folder: Path, on_loss: Callable[[str, int], None] = lambda name, count: None
    ) -> None:
        self.folder = folder
        self.on_loss = on_loss
        self._open: set[Segment] = set()
        self._idle: list[tuple[Any, Segment]] = []  # the last used is last
        self._guard = threading.Lock()
        self._due = threading.Event()
        self._settler: threading.Thread | None = None

    def _borrow(self, key: Any) -> Segment | None:
        with self._guard:
            for place in reversed(range(len(self._idle))):
                if self._idle[place][0] == key:
                    return self._idle.pop(place)[1]
        return None

    def _close(self, segment: Segment) -> None:
        self._open.discard(segment)
        try:
            segment.file.close()
        except OSError as error:
            count = segment.n_records
            logger.error(
                "cannot close %s, so %d records may be lost: %s", segment.path, count, error
            )
            self.on_loss(segment.path.parent.parent.name, count)

    def _give_back(self, key: Any, segment: Segment) -> None:
        if segment.opened == -math.inf or segment.size >= SEGMENT_BYTES:
            self._close(segment)
            self._due.set()
            return
        with self._guard:
            self._idle.append((key, segment))
            if len(self._idle) > MAX_OPEN:
                self._close(self._idle.pop(0)[1])

    def write(
        self, name: str, version: int, recorder: Recorder, origin: Origin, blocks: Iterable[Block]
    ) -> None:
        """Hand a request's records to the operating system, or raise OSError and leave none."""
        has_caller = bool(origin.caller)
        key = name, version, recorder.layout_key, has_caller, origin.time // _DAY
        while (segment := self._borrow(key)) and not os.access(segment.first_path, os.F_OK):
            self._close(segment)  # its day was deleted
        if segment is None:
            layout = recorder.layout(version, has_caller)
            segment = Segment(_day_folder(self.folder / name, origin), layout)
            self._open.add(segment)
        try:
            segment.append(origin, blocks)
        finally:
            self._give_back(key, segment)

    def settle(self, older_than: float = 0) -> None:
        """Close the segments of this age in seconds, and settle them with any dead writer's."""
        with self._guard:
            limit = time.monotonic() - older_than
            old = [segment for _, segment in self._idle if segment.opened <= limit]
            self._idle = [each for each in self._idle if each[1].opened > limit]
        for segment in old:
            self._close(segment)
        settle_all(self.folder)

    def _wait_for_work(self) -> None:
        deadline = time.monotonic() + SWEEP_SECONDS
        while time.monotonic() < deadline and not self._due.wait(POLL_SECONDS):
            for segment in self._open.copy():
                if os.access(segment.path.with_suffix(WANTED), os.F_OK):
                    segment.finish()
                    self._due.set()
        self._due.clear()

    def _keep_settling(self) -> None:
        while self._settler:
            try:
                self.settle(SEGMENT_SECONDS)
            except Exception:
                logger.exception("settling the decision log failed")
            self._wait_for_work()

    def start(self) -> None:
        """Settle in the background from now on."""
        self._settler = threading.Thread(target=self._keep_settling, name="settler", daemon=True)
        self._settler.start()

    def close(self) -> None:
        settler = self._settler
        self._settler = None
        self._due.set()
        if settler:
            settler.join()
        self.settle()


class PendingRecords:
    """A command's records, which count only once it commits them. It is a context, to be left
    after the results are delivered: an error withdraws the records."""

    def __init__(self, folder: Path, name: str, version: int, recorder: Recorder) -> None:
        self.folder = folder
        self.name = name
        self.recorder = recorder
        self.origin = Origin(*new_name())
        with _explained(folder):
            day = _day_folder(folder / name, self.origin)
            self.segment = Segment(day, recorder.layout(version), PENDING)

    def add(self, block: Block) -> None:
        with _explained(self.folder):
            self.segment.append(self.origin, [block])

    def commit(self) -> None:
        """Call it just before delivering, so that nothing is delivered without its record."""
        with _explained(self.folder):
            os.fsync(self.segment.file.fileno())  # a network file system reports failures late
            self.segment.path = self.segment.path.replace(self.segment.path.with_suffix(SEGMENT))

    def __enter__(self) -> "PendingRecords":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # A reader that closed the pipe, as `head` does, has had some of the results.
        if self.segment.path.suffix == SEGMENT and kind in (None, BrokenPipeError):
            with _explained(self.folder):
                self.segment.file.close()
            settle_all(self.folder, self.name)
        else:
            self.segment.discard()
