"""JSON Lines: one object a line, and each key a column."""

import json
import math
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl

from pet.errors import PetError, RowError
from pet.json_text import parse_json
from pet.sources.batch import Batch, Choose, frame_of
from pet.tables.frames import holds_tags, is_tag_list, series_of_values
from pet.tables.rows import ABSENT, CellFinder
from pet.tables.values import fold

JSON_BATCH = 10_000
_INFINITIES = {math.inf, -math.inf}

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
    """The keys, each as it is first spelled, and nested ones as `customer.tenure`."""
    has_values: dict[str, bool] = {}
    objects = set()

    def add(row: dict[str, Any], prefix: str) -> None:
        for key, cell in row.items():
            if isinstance(cell, dict):
                objects.add(prefix + key)
                add(cell, f"{prefix}{key}.")
            elif not has_values.get(prefix + key):
                has_values[prefix + key] = cell is not None

    first_rows: dict[str, int] = {}  # two spellings in one row are two columns
    names = []
    for number, row in rows:
        known = len(has_values)
        if isinstance(row, dict):
            add(row, "")
        for name in list(has_values)[known:] if len(has_values) > known else ():
            if first_rows.setdefault(fold(name), number) == number:
                names.append(name)
    return [name for name in names if has_values[name] or name not in objects]


def array_as_lines(lines: Iterable[str]) -> list[str]:
    """The items of one JSON array, each as a line."""
    return list(map(json.dumps, parse_json("".join(lines).encode())))


def _batch(part: list[Numbered], kept: list[str], start: int, sparse: bool) -> Batch:
    faults = [RowError(at, "", row) for at, (_, row) in enumerate(part) if isinstance(row, str)]
    rows = [dict.fromkeys(kept) if isinstance(row, str) else row for _, row in part]
    finder = CellFinder(set(kept))

    def respelled(at: int, name: str) -> Any:
        try:
            return finder.cell(rows[at], name)
        except KeyError:
            if not sparse:
                faults.append(RowError(at, name, ABSENT))
            return None

    def column(name: str) -> pl.Series:
        cells = [row[name] if name in row else respelled(at, name) for at, row in enumerate(rows)]
        types = set(map(type, cells)) - {type(None)}
        if sparse and types == {list} and not all(map(is_tag_list, filter(None, cells))):
            return pl.Series(name, [[]] * len(part), pl.List(pl.Null))  # left out, by its type
        if types & {list, dict} or not _INFINITIES.isdisjoint(cells):
            for at, cell in enumerate(cells):
                if is_tag_list(cell):
                    continue  # a text takes it, and any other kind refuses it
                if isinstance(cell, list | dict) or cell in _INFINITIES:
                    faults.append(RowError(at, name, "a cell must be text, or a finite number"))
                    cells[at] = None
        found = series_of_values(name, cells)
        # Outside training the column may be one of ids, which must come to be plain text.
        return pl.Series(name, cells, pl.Object) if holds_tags(found) and not sparse else found

    frame = frame_of(map(column, kept), len(part))
    return Batch(frame, start, np.array([number for number, _ in part]), faults)


def json_batches(
    lines: Iterable[str], expected: Collection[str], choose: Choose, sparse: bool
) -> Iterator[Batch]:
    """The batches of a JSON Lines file.

    `lines` is read twice if a key that matters could first appear late.
    """
    rows = _rows(lines)
    start = 0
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
