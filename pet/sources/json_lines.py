"""JSON Lines: one object a line, and each key a column."""

import json
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl

from pet.errors import PetError, RowError
from pet.sources.batch import Batch
from pet.sources.grid import Choose
from pet.sources.text import parse_json
from pet.tables.frames import series_of_values
from pet.tables.rows import ABSENT, match_column
from pet.tables.values import fold

JSON_BATCH = 10_000

Numbered = tuple[int, dict[str, Any] | str]  # a line's number; its object, or what is wrong with it


def _rows(lines: Iterable[str]) -> Iterator[Numbered]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                row = parse_json(line.encode())
            except PetError as error:
                yield number, str(error)
            else:
                yield number, row if isinstance(row, dict) else "a line must be one JSON object"


def _names(rows: Iterable[Numbered]) -> list[str]:
    """The keys, each as it is first spelled."""
    names: list[str] = []
    seen: set[str] = set()
    folded: set[str] = set()
    for _, row in rows:
        if isinstance(row, dict) and not seen.issuperset(row):
            names += [key for key in row if key not in seen and fold(key) not in folded]
            seen.update(row)
            folded.update(map(fold, row))
    return names


def _is_nested(cells: Iterable[Any]) -> bool:
    given = (isinstance(cell, list | dict) for cell in cells if cell is not None)
    return next(given, False) and all(given)


def array_as_lines(lines: Iterable[str]) -> list[str]:
    """The items of one JSON array, each as a line."""
    return list(map(json.dumps, parse_json("".join(lines).encode())))


def _batch(part: list[Numbered], kept: list[str], start: int, sparse: bool) -> Batch:
    faults = [RowError(at, "", row) for at, (_, row) in enumerate(part) if isinstance(row, str)]
    objects = [(at, row) for at, (_, row) in enumerate(part) if isinstance(row, dict)]
    others = set().union(*(row for _, row in objects)).difference(kept)

    def column(name: str) -> pl.Series:
        cells: list[Any] = [None] * len(part)
        spellings = None
        if sparse and _is_nested(row.get(name) for _, row in objects):
            return pl.Series(name, [[]] * len(part), pl.List(pl.String))  # left out, by its type
        for at, row in objects:
            key: str | None = name
            if name not in row:
                if spellings is None:
                    spellings = [other for other in others if match_column(name, [other], ())]
                given = [other for other in spellings if other in row]
                key = match_column(name, given, ()) if given else None
            if key is None:
                if not sparse:
                    faults.append(RowError(at, name, ABSENT))
            elif isinstance(cell := row[key], list | dict) or cell in (np.inf, -np.inf):
                faults.append(RowError(at, name, "a cell must be text, or a finite number"))
            else:
                cells[at] = cell
        return series_of_values(name, cells)

    frame = pl.DataFrame(list(map(column, kept)) or None, height=len(part))
    return Batch(frame, start, np.array([number for number, _ in part]), faults)


def json_batches(
    lines: Iterable[str], expected: Collection[str], choose: Choose, sparse: bool
) -> Iterator[Batch]:
    """The batches of a JSON Lines file.

    `lines` is read twice if a key that matters could first appear late.
    """
    rows, start = _rows(lines), 0
    part = list(islice(rows, JSON_BATCH))
    if not part:
        raise PetError("the file is empty")
    if all(isinstance(row, str) for _, row in part):
        _batch(part, [], 0, sparse).raise_first_fault()
    names = _names(part)
    is_settled = expected and not sparse and set(map(fold, names)).issuperset(map(fold, expected))
    if len(part) == JSON_BATCH and not is_settled:
        names = _names(chain(part, rows))
        rows = islice(_rows(lines), JSON_BATCH, None)
    kept = choose(names)
    while part:
        yield _batch(part, kept, start, sparse)
        start += len(part)
        part = list(islice(rows, JSON_BATCH))
