"""One way to open whatever holds a table: a file, a folder or a table in memory."""

from collections.abc import Collection, Iterator
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

import polars as pl

from pet.sources.batch import Batch, Choose
from pet.sources.read_options import ReadOptions
from pet.sources.reading import TableFile
from pet.tables.frames import to_frame
from pet.tables.schema import Kind


class Source(Protocol):
    """A table that hands over its cells in batches, and never decides what they mean.

    What it tells of itself is known once the first batch is read, and `remarks` after the last.
    """

    options: ReadOptions
    separator: str | None
    declared: dict[str, Kind]  # the kinds that the format itself gives to columns
    partition_keys: set[str]  # the columns that say in which part of a folder a row is kept
    remarks: list[str]  # what the user should know of how it was read

    @property
    def is_typed(self) -> bool:
        """Whether it tells text from numbers."""

    def batches(self, expected: Collection[str], choose: Choose) -> Iterator[Batch]:
        """At least one batch of the columns that `choose` picks from all the names.

        `expected` are names that the table should have.
        """


class FrameSource:
    """A table in memory: pandas, polars, Arrow, an array, a dict of columns or a list of dicts.

    `only` spares the conversion of columns that no spelling of these names could match.
    """

    is_typed = True

    def __init__(
        self, data: Any, options: ReadOptions | None = None, only: Collection[str] | None = None
    ) -> None:
        self.frame = to_frame(data, only)
        self.options = options or ReadOptions()
        self.separator: str | None = None
        self.declared: dict[str, Kind] = {}
        self.partition_keys: set[str] = set()
        self.remarks: list[str] = []

    def batches(self, expected: Collection[str], choose: Choose) -> Iterator[Batch]:
        columns = [self.frame[name] for name in choose(self.frame.columns)]
        yield Batch(pl.DataFrame(columns or None, height=self.frame.height))


def open_source(data: Any, reading: ReadOptions | None = None, **file_options: Any) -> Source:
    """A path or a table as a source. `file_options` are those of `TableFile`."""
    if isinstance(data, str | PathLike):
        return TableFile(Path(data), reading or ReadOptions(), **file_options)
    return FrameSource(data, reading)
