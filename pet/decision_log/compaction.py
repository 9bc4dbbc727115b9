"""Turning the segments that nobody writes any more into Parquet.

A segment's Parquet file has its stem, appears whole, and from then on stands for it. So a crash at
any step loses and doubles nothing, and any process can take the work up again.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from pet.decision_log.column_types import stored_names
from pet.decision_log.format import (
    DAMAGED,
    DRAFT,
    PENDING,
    SEGMENT,
    logger,
    settled_path,
    warn_of_damage,
)
from pet.decision_log.segment_files import SegmentReader, lock, private
from pet.decision_log.settled_files import write_settled
from pet.errors import PetError


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path, draft: Path) -> Iterator[BinaryIO]:
    """A file to write, which then takes the place of `path` for good, unless it stays empty."""
    try:
        with open(draft, "wb", opener=private) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if draft.stat().st_size:
            draft.replace(path)
            sync_folder(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def settle(segment: Path) -> None:
    """Settle a segment, unless its writer lives. It makes no folder, so a deleted day stays so."""
    with suppress(FileNotFoundError), segment.open("r+b") as file:
        if not lock(file, wait=False) or not segment.exists():
            return
        reader = SegmentReader(file, is_finished=True)
        if segment.suffix == SEGMENT:  # what a command left pending, it never delivered
            rename = partial(stored_names, segment.parent.parent)
            with replacing(settled_path(segment), segment.with_suffix(DRAFT)) as draft:
                write_settled(draft, reader.tables(coded=True), rename)
        if reader.is_damaged:
            warn_of_damage(segment.replace(segment.with_suffix(DAMAGED)))
        else:
            segment.unlink()


def settle_all(folder: Path, name: str = "*") -> None:
    """Settle what closed and dead writers have left. What fails stays readable, for a later try."""
    for path in sorted(folder.glob(f"{name}/day=*/.*")):
        try:
            if path.suffix in (SEGMENT, PENDING):
                settle(path)
        except (OSError, PetError) as error:
            logger.warning("cannot settle %s: %s", path, error)
