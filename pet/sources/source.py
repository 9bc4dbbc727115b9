"""One way to open whatever holds a table: a file, a folder, a database or a table in memory."""

import os
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import polars as pl

from pet.errors import PetError, listed
from pet.sources.addresses import AnyPath, is_address, location_of
from pet.sources.batch import Batch, Choose, Line, frame_of
from pet.sources.columnar import columnar_batches, delta_batches
from pet.sources.connections import Database
from pet.sources.databases import database_batches
from pet.sources.declarations import Declaration, c45_declaration, c45_lines, is_arff, read_arff
from pet.sources.excel import excel_batches
from pet.sources.files import (
    DAMAGE,
    DAMAGED,
    SQLITE,
    is_delta,
    partition_of,
    relative_name,
    spooled,
    starts_with,
    table_files,
    typed_value,
    unpacked,
)
from pet.sources.grid import SAMPLE_LINES, grid_batches
from pet.sources.json_lines import array_as_lines, json_batches
from pet.sources.object_stores import StorePath
from pet.sources.read_options import Format, ReadOptions
from pet.sources.statistical import PACKAGES, statistical_batch
from pet.sources.table_writers import is_our_header, unguarded
from pet.sources.text import Text, find_separator, open_text, split_lines
from pet.tables.frames import to_frame
from pet.tables.parsing import AS_TYPED
from pet.tables.schema import Kind

_JSON_LINE = re.compile(r'\{\s*"[^"]*"\s*:.*\}\s*')


@dataclass
class Source(ABC):
    """A table that hands over its cells in batches, and never decides what they mean.

    What it tells of itself is known once the first batch is read, and `remarks` after the last.
    """

    data: Any
    options: ReadOptions = field(default_factory=ReadOptions)
    format: Format | None = None

    def __post_init__(self) -> None:
        self.separator: str | None = None
        self.names: list[str] = []  # of all its columns, if a reader has noted them
        self.declared: dict[str, Kind] = {}  # the kinds that the format itself gives to columns
        self.partition_keys: set[str] = set()  # the columns that say in which part a row is kept
        self.remarks: list[str] = []  # what the user should know of how it was read
        self.origin: dict[str, Any] = {}  # its address, and its table, query or Delta version

    @property
    def is_typed(self) -> bool:
        """Whether it tells text from numbers."""
        return self.format not in ("csv", "excel")

    def parts(self) -> list["Source"]:
        """Sources that can each be read on another machine, and that make up this one in turn."""
        return [self]

    def learn_from(self, part: "Source") -> None:
        """Take over what reading a part has shown."""
        if self.format is None or not part.is_typed:
            self.format = part.format
            self.separator = part.separator
        self.names = part.names or self.names
        self.declared |= part.declared
        self.partition_keys |= part.partition_keys

    @abstractmethod
    def batches(self, expected: Collection[str], choose: Choose) -> Iterator[Batch]:
        """At least one batch of the columns that `choose` picks from all the names.

        `expected` are names that the table should have.
        """


class FrameSource(Source):
    """A polars table in memory."""

    def batches(self, expected: Collection[str], choose: Choose) -> Iterator[Batch]:
        columns = map(self.data.get_column, choose(self.data.columns))
        yield Batch(frame_of(columns, self.data.height))


def _usable(names: list[str]) -> list[str]:
    if odd := [name for name in names if name.startswith("^") and name.endswith("$")]:
        raise PetError(f"rename {listed(odd)}: a name between ^ and $ is taken for a pattern")
    return names


class DatabaseSource(Source):
    """A `Database`'s table or query."""

    def batches(self, expected: Collection[str], choose: Choose) -> Iterator[Batch]:
        self.format = "sql"
        return database_batches(self.data, lambda names: _usable(choose(names)), self.origin)


@dataclass
class TableFile(Source):
    """A path or an open file that holds a table. Its contents tell the format, unless it is given.

    `most_bytes` bounds what Parquet or Arrow from a stranger may unpack to. If `sparse`, a key
    that a JSON line lacks is a missing value, not a fault. `partition` adds columns that have one
    value throughout. `target` names the classes in a format that leaves them unnamed.
    """

    most_bytes: int | None = None
    sparse: bool = False
    partition: Mapping[str, str | None] = field(default_factory=dict)
    target: str | None = None
    only: AnyPath | None = None  # the one file of a folder to read

    @property
    def is_folder(self) -> bool:
        return isinstance(self.data, AnyPath) and self.data.is_dir() and not is_delta(self.data)

    def parts(self) -> list[Source]:
        if not self.is_folder:
            return [self]
        folder = self.data.resolve()
        return [replace(self, data=folder, only=path) for path in table_files(folder, self.remarks)]

    def batches(self, expected: Collection[str], choose: Choose) -> Iterator[Batch]:
        if self.is_folder:
            yield from self._folder_batches(self.data, expected, choose)
            return
        self.partition_keys.update(self.partition)
        added: list[str] = []

        def choose_own(names: list[str]) -> list[str]:
            keys = [key for key in self.partition if key not in names]
            kept = _usable(choose(names + keys))
            added.extend(key for key in keys if key in kept)
            return [name for name in kept if name not in keys]

        for batch in self._file_batches(expected, choose_own):
            for key in added:
                value = typed_value(self.partition[key]) if self.is_typed else self.partition[key]
                cell = pl.Series(key, [value], pl.String if value is None else None)
                batch.frame = batch.frame.hstack([cell.new_from_index(0, batch.frame.height)])
            yield batch

    def _folder_batches(
        self, folder: AnyPath, expected: Collection[str], choose: Choose
    ) -> Iterator[Batch]:
        start = 0
        first = None
        for path in [self.only] if self.only else table_files(folder, self.remarks):
            name = str(relative_name(path, folder))
            part = replace(self, data=path, format=None, partition=partition_of(name))
            try:
                for batch in part.batches(expected, choose):
                    self.learn_from(part)
                    columns = set(batch.frame.columns)
                    first = first or (name, columns)
                    if self.sparse and (odd := columns ^ first[1]):
                        raise PetError(
                            f"it and {first[0]} differ in the columns {listed(sorted(odd))}"
                        )
                    yield replace(batch, start=start, files=[(start, name)])
                    start += batch.frame.height
            except PetError as error:
                raise PetError(f"{name}: {error}") from None
            self.remarks += [f"{name}: {remark}" for remark in part.remarks]

    def _file_batches(self, expected: Collection[str], choose: Choose) -> Iterator[Batch]:
        file = self.data
        if isinstance(file, AnyPath) and file.is_dir() and is_delta(file):
            self._refuse_sql()
            self.format = "delta"
            yield from delta_batches(file, choose, self.partition_keys, self.origin)
            return
        try:
            with ExitStack() as stack:
                if isinstance(file, AnyPath):
                    is_piped = str(file) == "-"
                    file = sys.stdin.buffer if is_piped else stack.enter_context(file.open("rb"))
                if not file.seekable():
                    file = spooled(file, stack)
                elif isinstance(self.data, AnyPath) and not is_piped:
                    if isinstance(self.data, StorePath) and not starts_with(file, b"PAR1"):
                        file = spooled(file, stack, NamedTemporaryFile)  # Parquet is read in part
                    if starts_with(file, SQLITE):
                        self.format = "sql"
                        database = Database(file.name, self.options.table, self.options.query)
                        yield from database_batches(database, choose, self.origin)
                        return
                self._refuse_sql()
                if self.format is None:
                    file, self.format = unpacked(file, stack)
                form = self.format
                if form in ("parquet", "arrow"):
                    yield from columnar_batches(file, form == "parquet", choose, self.most_bytes)
                elif form in PACKAGES:
                    yield statistical_batch(
                        file, form, choose, self.options.encoding, self.declared
                    )
                elif form == "excel":
                    yield from excel_batches(file, expected, choose, self.options, self.remarks)
                else:
                    with open_text(file, self.options, self.remarks) as lines:
                        yield from self._text_batches(lines, expected, choose)
        except DAMAGE:
            raise PetError(DAMAGED) from None

    def _refuse_sql(self) -> None:
        if self.options.table is not None or self.options.query is not None:
            raise PetError("--table and --query are for a database, and this is none")

    def _declared_batches(
        self, found: Declaration, rows: Iterator[Line], expected: Collection[str], choose: Choose
    ) -> Iterator[Batch]:
        self.format = "csv"
        self.separator = ","
        self.declared = found.kinds
        ignored = found.ignored.difference(expected)
        given = self.options
        options = replace(
            given,
            columns=tuple(found.names),
            skip_first=given.skip_first or 0,
            skip_last=given.skip_last or 0,
        )
        self.options = replace(given, decimal=given.decimal or ".")

        def choose_used(names: list[str]) -> list[str]:
            return choose([name for name in names if name not in ignored])

        return grid_batches(iter([rows]), expected, choose_used, options, self.remarks)

    def _text_batches(
        self, lines: Text, expected: Collection[str], choose: Choose
    ) -> Iterator[Batch]:
        top = list(islice(lines, 2 * SAMPLE_LINES))
        opening = "".join("".join(top)[:200].split())
        if self.format is None:
            if is_arff(lines):
                return self._declared_batches(*read_arff(lines), expected, choose)
            if opening.startswith('[{"'):
                self.format = "jsonl"
                return json_batches(array_as_lines(lines), expected, choose, self.sparse)
            if isinstance(self.data, AnyPath) and not self.options.columns:
                found = c45_declaration(self.data, self.target, self.options, self.remarks)
                if found:
                    return self._declared_batches(found, c45_lines(lines), expected, choose)
        has_objects = opening.startswith(('{"', "{}")) or any(map(_JSON_LINE.fullmatch, top[:5]))
        self.format = self.format or ("jsonl" if has_objects else "csv")
        if self.format == "jsonl":
            return json_batches(lines, expected, choose, self.sparse)
        self.separator = self.options.separator or find_separator(top, expected)
        rows = split_lines(lines.blocks(), self.separator, self.options)
        if not is_our_header(top[0] if top else "", self.separator):
            return grid_batches(rows, expected, choose, self.options, self.remarks)
        self.options = replace(self.options, decimal=self.options.decimal or AS_TYPED)
        return grid_batches(rows, expected, choose, self.options, self.remarks, unguarded)


def open_source(data: Any, reading: ReadOptions | None = None, **file_options: Any) -> Source:
    """An address, or any table in memory, as a source. `file_options` are those of `TableFile`."""
    reading = reading or ReadOptions()
    if not is_address(data):
        return FrameSource(to_frame(data), reading)
    location = location_of(data)
    source: Source
    if isinstance(location, Database):
        if location.table is None and location.query is None:
            location = replace(location, table=reading.table, query=reading.query)
        source = DatabaseSource(location, reading)
    else:
        source = TableFile(location, reading, **file_options)
    is_file = isinstance(location, Path) and str(location) != "-"
    source.origin["address"] = os.path.abspath(str(location)) if is_file else str(location)
    return source
