"""A file of any supported format, as batches of rows. Its contents tell the format."""

import re
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO

import polars as pl

from pet.errors import PetError, listed
from pet.sources.batch import Batch, Choose
from pet.sources.binary import columnar_batches, excel_batches
from pet.sources.declarations import Declaration, c45_declaration, c45_lines, is_arff, read_arff
from pet.sources.decoding import Text, open_text
from pet.sources.delta import delta_batches
from pet.sources.folders import is_delta, partition_of, table_files, typed_value
from pet.sources.formats import DAMAGE, DAMAGED, spooled, unpacked
from pet.sources.formulas import is_our_header, unguarded
from pet.sources.grid import SAMPLE_LINES, grid_batches
from pet.sources.json_lines import array_as_lines, json_batches
from pet.sources.read_options import Format, ReadOptions
from pet.sources.statistical import PACKAGES, statistical_batch
from pet.sources.text import find_separator, split_lines
from pet.sources.tidy_blocks import Line, Pieces
from pet.tables.parsing import AS_TYPED
from pet.tables.schema import Kind

_JSON_LINE = re.compile(r'\{\s*"[^"]*"\s*:.*\}\s*')


def _usable(names: list[str]) -> list[str]:
    if odd := [name for name in names if name.startswith("^") and name.endswith("$")]:
        raise PetError(f"rename {listed(odd)}: a name between ^ and $ is taken for a pattern")
    return names


class TableFile:
    """A file or a folder that holds a table, in any format that we read.

    `format` and `separator` are known once the first batch is read, and `remarks` after the
    last. `most_bytes` bounds what Parquet or Arrow from a stranger may unpack to. If `sparse`, a
    key that a JSON line lacks is a missing value, not a fault. `partition` adds columns that
    have one value throughout. `target` names the classes in a format that leaves them unnamed.
    """

    def __init__(
        self,
        source: Path | IO[bytes],
        options: ReadOptions,
        format: Format | None = None,
        most_bytes: int | None = None,
        sparse: bool = False,
        partition: Mapping[str, str | None] | None = None,
        target: str | None = None,
    ) -> None:
        self.source = source
        self.options = options
        self.format = format
        self.most_bytes = most_bytes
        self.sparse = sparse
        self.partition = partition or {}
        self.target = target
        self.declared: dict[str, Kind] = {}  # the kinds that the format itself gives to columns
        self.partition_keys = set(self.partition)
        self.separator: str | None = None
        self.remarks: list[str] = []  # what the user should know of how it was read

    @property
    def is_typed(self) -> bool:
        """Whether the format tells text from numbers."""
        return self.format not in ("csv", "excel")

    def _open(self, stack: ExitStack) -> IO[bytes]:
        file = self.source
        if isinstance(file, Path):
            file = sys.stdin.buffer if str(file) == "-" else stack.enter_context(file.open("rb"))
        if not file.seekable():
            file = spooled(file, stack)
        if self.format is None:
            file, self.format = unpacked(file, stack)
        return file

    def batches(self, expected: Collection[str], choose: Choose) -> Iterator[Batch]:
        """`expected` are names that the header should have."""
        if isinstance(self.source, Path) and self.source.is_dir() and not is_delta(self.source):
            return self._folder_batches(self.source, expected, choose)
        read = self._partition_batches if self.partition else self._file_batches
        return read(expected, lambda names: _usable(choose(names)))

    def _folder_batches(
        self, folder: Path, expected: Collection[str], choose: Choose
    ) -> Iterator[Batch]:
        start = 0
        first = None
        for path in table_files(folder, self.remarks):
            name = str(path.relative_to(folder))
            part = TableFile(
                path,
                self.options,
                sparse=self.sparse,
                partition=partition_of(name),
                target=self.target,
            )
            try:
                for batch in part.batches(expected, choose):
                    if self.format is None or not part.is_typed:
                        self.format = part.format
                        self.separator = part.separator
                    self.declared |= part.declared
                    self.partition_keys |= part.partition_keys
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

    def _partition_batches(self, expected: Collection[str], choose: Choose) -> Iterator[Batch]:
        added: list[str] = []

        def choose_own(names: list[str]) -> list[str]:
            keys = [key for key in self.partition if key not in names]
            kept = choose(names + keys)
            added[:] = [key for key in keys if key in kept]
            return [name for name in kept if name not in keys]

        for batch in self._file_batches(expected, choose_own):
            columns = batch.frame.get_columns()
            for key in added:
                value = typed_value(self.partition[key]) if self.is_typed else self.partition[key]
                cell = pl.Series(key, [value], pl.String if value is None else None)
                columns.append(cell.new_from_index(0, batch.frame.height))
            yield replace(batch, frame=pl.DataFrame(columns or None, height=batch.frame.height))

    def _file_batches(self, expected: Collection[str], choose: Choose) -> Iterator[Batch]:
        if isinstance(self.source, Path) and is_delta(self.source):
            self.format = "delta"
            yield from delta_batches(self.source, choose, self.partition_keys)
            return
        try:
            with ExitStack() as stack:
                file = self._open(stack)
                options = self.options
                if self.format in ("parquet", "arrow"):
                    yield from columnar_batches(
                        file, self.format == "parquet", choose, self.most_bytes
                    )
                elif self.format and self.format in PACKAGES:
                    yield statistical_batch(
                        file, self.format, choose, options.encoding, self.declared
                    )
                elif self.format == "excel":
                    yield from excel_batches(file, expected, choose, options, self.remarks)
                else:
                    with open_text(file, options, self.remarks) as lines:
                        yield from self._text_batches(lines, expected, choose)
        except DAMAGE:
            raise PetError(DAMAGED) from None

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
            if isinstance(self.source, Path) and not self.options.columns:
                found = c45_declaration(self.source, self.target, self.options, self.remarks)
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
        return self._our_batches(rows, expected, choose)

    def _our_batches(
        self, rows: Pieces, expected: Collection[str], choose: Choose
    ) -> Iterator[Batch]:
        """The cells of a table that we wrote, as they were before that."""
        self.options = replace(self.options, decimal=self.options.decimal or AS_TYPED)
        written: dict[str, str] = {}

        def choose_written(names: list[str]) -> list[str]:
            written.update(zip(unguarded(pl.Series(names)), names, strict=True))
            return [written[name] for name in choose(list(written))]

        for batch in grid_batches(rows, expected, choose_written, self.options, self.remarks):
            own = {
                name: unguarded(batch.frame[at])
                for name, at in written.items()
                if at in batch.frame
            }
            yield replace(batch, frame=pl.DataFrame(own or None, height=batch.frame.height))
