"""Text files: delimited, and JSON Lines."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import IO, Any

import jiter
import numpy as np
import polars as pl
from bs4 import UnicodeDammit

from pet.errors import PetError, RowError
from pet.files.batch import Batch
from pet.files.grid import SAMPLE_LINES, Choose, Line, find_header, usual_width
from pet.files.options import ReadOptions
from pet.tables.frames import series_of_values
from pet.tables.rows import ABSENT, match_column
from pet.tables.values import fold

SEPARATORS = ",;\t|"
ENCODINGS = ["utf-8", "windows-1252"]  # tried in turn, unless there is a byte-order mark
JSON_BATCH = 10_000
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')

csv.field_size_limit(2**24)


@contextmanager
def text_lines(file: IO[bytes], options: ReadOptions) -> Iterator[Iterator[str]]:
    telling = next((line for line in file if not line.isascii()), b" ")
    telling += b"\0" * (len(telling) % 2)  # a UTF-16 line ends one byte after its line feed
    guess = UnicodeDammit(telling, user_encodings=ENCODINGS).original_encoding
    file.seek(0)
    try:
        text = io.TextIOWrapper(file, options.encoding or guess, newline="")
        first = text.readline().removeprefix("\ufeff")
        if "\0" in first:
            raise UnicodeError
        yield chain([first], text)
    except (UnicodeError, LookupError) as error:
        if isinstance(error, KeyError | IndexError):
            raise
        raise PetError(
            "the file is not a table in a known format, or not text in one encoding; name its "
            f"encoding, as in {options.spell('encoding', 'windows-1252')}"
        ) from None


def split_lines(lines: Iterable[str], separator: str) -> Iterator[Line]:
    ended = False

    def source() -> Iterator[str]:
        nonlocal ended
        yield from lines
        ended = True

    reader, number = csv.reader(source(), delimiter=separator, skipinitialspace=separator != " "), 1
    try:
        for cells in reader:
            if ended:  # the reader ran off the end of the file inside this row
                raise csv.Error
            yield number, cells
            number = reader.line_num + 1
    except csv.Error:
        raise PetError(f"line {number} opens a quote that is never closed") from None


def find_separator(top: list[str], expected: Collection[str]) -> str:
    """The one that shows most of the expected names, then the most regular table."""
    if top and (hint := _EXCEL_HINT.fullmatch(top[0])) and hint[1] != '"':
        return hint[1]

    def merit(separator: str) -> tuple[int, ...]:
        rows = csv.reader(top, delimiter=separator, skipinitialspace=True)
        try:
            sample = list(enumerate(islice(rows, SAMPLE_LINES)))
        except csv.Error:
            return ()
        return find_header(sample, expected)[1], *usual_width(sample)

    return max(SEPARATORS, key=merit)


def parse_json(text: bytes) -> Any:
    """NaN is allowed, as a missing value; a repeated key is not."""
    try:
        return jiter.from_json(text, catch_duplicate_keys=True)
    except ValueError as error:
        raise PetError(f"not valid JSON: {str(error)[:200]}") from None


def _json_rows(lines: Iterator[str]) -> Iterator[tuple[int, dict[str, Any] | str]]:
    """Each line's number, and its object or else what is wrong with it."""
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                row = parse_json(line.encode())
            except PetError as error:
                yield number, str(error)
            else:
                yield number, row if isinstance(row, dict) else "a line must be one JSON object"


def _json_column(name: str, rows: list[Any], kept: list[str], faults: list[RowError]) -> pl.Series:
    cells: list[Any] = [None] * len(rows)
    for place, row in enumerate(rows):
        if isinstance(row, dict):
            key = name if name in row else match_column(name, list(row), kept)
            if key is None:
                faults.append(RowError(place, name, ABSENT))
            elif isinstance(cell := row[key], list | dict) or cell in (np.inf, -np.inf):
                faults.append(RowError(place, name, "a cell must be text, or a finite number"))
            else:
                cells[place] = cell
    return series_of_values(name, cells)


def json_batches(lines: Iterator[str], choose: Choose, sparse: bool) -> Iterator[Batch]:
    numbered, start = _json_rows(lines), 0
    kept: list[str] = []
    while part := list(islice(numbered, JSON_BATCH)):
        rows = [row for _, row in part]
        faults = [RowError(at, "", row) for at, row in enumerate(rows) if isinstance(row, str)]
        numbers = np.array([number for number, _ in part])
        if not start:
            if len(faults) == len(rows):
                Batch(pl.DataFrame(), 0, numbers, faults).raise_first_fault()
            names: dict[str, str] = {}
            for keys in dict.fromkeys(tuple(row) for row in rows if isinstance(row, dict)):
                known = set(map(fold, names))
                names |= {key: key for key in keys if fold(key) not in known}
            kept = choose(list(names))
        columns = [_json_column(name, rows, kept, faults) for name in kept]
        if sparse:
            faults = [fault for fault in faults if fault.problem != ABSENT]
        yield Batch(pl.DataFrame(columns), start, numbers, faults)
        start += len(rows)
    if not start:
        raise PetError("the file is empty")
