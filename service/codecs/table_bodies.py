"""CSV, Parquet, Arrow and JSON Lines bodies, and the options that come in the query string."""

import codecs
import io
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import fields
from typing import Any
from urllib.parse import parse_qsl

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter, ValidationError

from pet.errors import PetError, quoted
from pet.json_text import parse_json
from pet.scoring.options import QUERIES, parse_capacity, parse_priors
from pet.sources.batch import Batch, Choose
from pet.sources.columnar import SizeGuard
from pet.sources.grid import SAMPLE_LINES
from pet.sources.read_options import Format, ReadOptions
from pet.sources.source import TableFile
from service.settings import Settings

SLICE = 2**20
UNPACKED = 4  # a Parquet or Arrow body may unpack to this many times the largest body
READ_OPTIONS = [each.name for each in fields(ReadOptions) if each.init and each.repr]
_READING = TypeAdapter(ReadOptions)
_NOT_FOR_FILES = {"idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined"}
_OPTION_TYPES = {  # as JSON Schema names them
    name: schema.get("anyOf", [schema])[0].get("type", "object")
    for options in QUERIES.values()
    for name, schema in options.model_json_schema()["properties"].items()
}
_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "boolean": lambda text: TypeAdapter(bool).validate_strings(text or "true"),
    "integer": int,
    "number": float,
}
_SHORT_FORMS: dict[str, Callable[[str], Any]] = {
    "priors": parse_priors,
    "capacity": lambda text: parse_capacity([text]),
    "keep": lambda text: text.split(","),
    "reasons": lambda text: {"class": text},
}


def _option(name: str, text: str) -> Any:
    """An option's value. Text that does not fit is passed on, for the options' checks to name."""
    kind = _OPTION_TYPES.get(name, "string")
    if (kind, text.lstrip()[:1]) in (("object", "{"), ("array", "[")):
        try:
            return parse_json(text.encode())
        except PetError as error:
            raise PetError(f"option {quoted(name)}: {error}") from None
    if name in _SHORT_FORMS:
        return _SHORT_FORMS[name](text)
    with suppress(ValueError):
        return _FROM_TEXT.get(kind, str)(text)
    return text


def query_options(query: bytes, is_table: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """The query's options, and those for reading a table."""
    asked: dict[str, Any] = {}
    reading: dict[str, Any] = {}
    for name, text in parse_qsl(query.decode(errors="replace"), keep_blank_values=True):
        if is_table and name == "missing":
            reading.setdefault(name, []).append(text)
        elif name in asked or name in reading:
            raise PetError(f"the option {quoted(name)} is given twice")
        elif is_table and name in READ_OPTIONS:
            reading[name] = text
        else:
            asked[name] = _option(name, text)
    return asked, reading


def _read_options(given: dict[str, Any]) -> ReadOptions:
    try:
        options = _READING.validate_python(given | {"in_query": True})
    except ValidationError as failure:
        error = failure.errors()[0]
        problem = error["msg"].removeprefix("Value error, ")
        raise PetError(": ".join([*map("option {!r}".format, error["loc"][:1]), problem])) from None
    name = options.encoding or "utf-8"
    with suppress(LookupError, ValueError):
        if codecs.lookup(name).name not in _NOT_FOR_FILES:
            "a".encode(name)  # fails for codecs that are not of text, such as zip
            return options
    raise PetError(f"{quoted(name)} is not a text encoding; name one, as in encoding=windows-1252")


class TableBody(TableFile):
    """A request's table. After each batch, `admit` is told its rows and all its columns, and
    `admit_text` the size of the batch's text, if any of it is to be read as words."""

    admit: Callable[[int, int], None]
    admit_text: Callable[[int], None] | None = None

    def __init__(
        self, body: bytes, format: Format, reading: dict[str, Any], settings: Settings
    ) -> None:
        self.body = body
        self.max_bytes = UNPACKED * settings.max_body_bytes
        super().__init__(io.BytesIO(body), _read_options(reading), format, self.max_bytes)

    def batches(self, expected: Collection[str], choose: Choose) -> Iterator[Batch]:
        n_columns = 0

        def count_and_choose(names: list[str]) -> list[str]:
            nonlocal n_columns
            n_columns = max(n_columns, len(names))
            return choose(names)

        for batch in super().batches(expected, count_and_choose):
            self.admit(batch.start + batch.frame.height, n_columns)
            if self.admit_text:
                sizes = batch.frame.select(pl.col(pl.String).str.len_bytes().cast(pl.Int64))
                self.admit_text(sum(int(column.sum()) for column in sizes))
            yield batch

    def least_shape(self) -> tuple[int, int]:
        """The rows and columns that it has at least. Damage is left for the reader to name."""
        with suppress(pa.ArrowException, OSError, UnicodeError):
            if self.format == "parquet":
                about = pq.read_metadata(pa.BufferReader(self.body))
                return about.num_rows, about.num_columns
            if self.format == "arrow":
                return self._arrow_shape()
            if len(self.body) > SAMPLE_LINES and b"\0" not in self.body[:SLICE]:  # not UTF-16
                options = self.options
                skipped = options.header_line, options.skip_first, options.skip_last
                doubtful = 2 * SAMPLE_LINES + sum(filter(None, skipped))
                return max(0, self._filled_lines() - doubtful), 0
        return 0, 0

    def _arrow_shape(self) -> tuple[int, int]:
        SizeGuard(self.max_bytes).check_arrow(self.body)
        is_file = self.body.startswith(b"ARROW1")
        open_body = pa.ipc.open_file if is_file else pa.ipc.open_stream
        n_columns = len(open_body(self.body).schema)
        one_column = pa.ipc.IpcReadOptions(included_fields=[0], use_threads=False)
        reader = open_body(self.body, options=one_column)
        batches = map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
        return sum(batch.num_rows for batch in batches), n_columns

    def _filled_lines(self) -> int:
        lines = quotes_before = 0
        for start in range(0, len(self.body), SLICE):
            piece = np.frombuffer(self.body, np.uint8)[start : start + SLICE]
            ends = np.flatnonzero(piece == ord("\n"))
            ends = ends[1:][np.diff(ends) > len("\r\n")]
            if self.format == "csv":  # a quoted cell may span lines
                quotes = np.flatnonzero(piece == ord('"'))
                ends = ends[(quotes_before + np.searchsorted(quotes, ends)) % 2 == 0]
                quotes_before += len(quotes)
            lines += len(ends)
        return lines
