"""Reading a table for a model: the columns that it needs, under its names, with their meaning."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from pet.errors import PetError, listed
from pet.sources.batch import Batch, joined
from pet.sources.labelled import LabelledTable, usable_rows
from pet.sources.read_options import ReadOptions
from pet.sources.source import FrameSource, Source, open_source
from pet.tables.conventions import Notation
from pet.tables.frames import as_text, to_frame, with_tags_joined
from pet.tables.kinds import KINDS
from pet.tables.parsing import ColumnParser, Kinds
from pet.tables.rows import ColumnMatcher
from pet.tables.schema import Feature, Schema


def parser_for(source: Source, schema: Schema, is_learning: bool = False) -> ColumnParser:
    """The source's first batch must have been read, for its separator."""
    options = source.options
    has_semicolons = source.separator == ";"
    notation = Notation(
        options.spell, options.decimal, options.date_order, has_semicolons, is_learning
    )
    return ColumnParser(schema.with_markers(options.missing), notation)


def matched_columns(
    names: Sequence[str], wanted: Collection[str], optional: Collection[str] = ()
) -> dict[str, str]:
    """The table's own name for each wanted column. Only an `optional` one may be absent."""
    matcher = ColumnMatcher(names, wanted)
    matches = {name: matcher.find(name) for name in wanted}
    if absent := [name for name, own in matches.items() if own is None and name not in optional]:
        raise PetError(f"no column {listed(absent)}; the columns are {listed(names, 30)}")
    return {name: own for name, own in matches.items() if own is not None}


def read_as(
    source: Source,
    kinds: Kinds,
    schema: Schema,
    optional: Collection[str] = (),
    beside: Kinds | None = None,
    choose: Callable[[list[str]], Kinds] | None = None,
) -> Iterator[tuple[Batch, pl.DataFrame]]:
    """Each batch with just these columns, under these names: as it is in the table, and parsed.

    The `optional` ones among them may be absent. The columns `beside` them sway no other, refuse
    no row and are empty where absent. If the table's names decide what to read, `choose` takes
    them and gives the kinds to read in place of `kinds`.
    """
    apart = {name: kind for name, kind in (beside or {}).items() if name not in kinds}
    expected = [name for name in kinds if name not in optional]
    found: dict[str, str] = {}

    def own_names(names: list[str]) -> list[str]:
        nonlocal kinds, found
        kinds = choose(names) if choose else kinds
        found = matched_columns(names, [*kinds, *apart], [*optional, *apart])
        return list(dict.fromkeys(found.values()))

    parser = None
    for batch in source.batches(expected, own_names):
        if parser is None:
            parser = parser_for(source, schema)
            parser_apart = parser_for(source, schema)
        cells = {name: batch.column(own, kinds.get(name)) for name, own in found.items()}
        present = {name: kind for name, kind in kinds.items() if name in cells}
        frame = pl.DataFrame({name: cells[name] for name in present})
        parsed = parser.parse(frame, present, batch.faults)
        if apart:
            batch.faults = [fault for fault in batch.faults if fault.column not in apart]
            empty = pl.repeat(None, frame.height, dtype=pl.String, eager=True)
            others = pl.DataFrame({name: cells.get(name, empty) for name in apart})
            numbers = {
                name: kind for name, kind in apart.items() if kind and KINDS[kind].is_numeric
            }
            parsed = parsed.hstack(parser_apart.parse(others, numbers, []))
        flat = (with_tags_joined(column) if present[column.name] else column for column in frame)
        batch.frame = pl.DataFrame(list(map(as_text, flat)))
        yield batch, parsed


def read_for_model(
    data: Any,
    schema: Schema,
    classes: Sequence[str],
    target: str | None,
    reading: ReadOptions,
    others: Kinds,
    optional: Kinds,
) -> LabelledTable:
    """A whole table's features, labels and `others` columns, and the `optional` ones that are
    there. The target may be among those."""
    kinds = {**optional, **others, **schema.kinds}
    absent_ok = optional.keys() - others.keys() - schema.kinds.keys()
    if target:
        kinds[target] = "categorical"
    if isinstance(data, Path):
        source = open_source(data, reading, target=target)
    else:
        source = FrameSource(to_frame(data, kinds), reading)
    parts = read_as(source, kinds, schema, absent_ok)
    batch = joined([replace(batch, frame=parsed) for batch, parsed in parts])
    frame = batch.frame
    if not frame.height:
        raise PetError("the table has a header but no rows")
    labels = pl.repeat(None, frame.height, dtype=pl.String, eager=True)
    if target and target in frame:
        known = Feature(target, "categorical", tuple(dict.fromkeys(classes)))
        labels = as_text(frame[target])
        if labels.dtype != pl.Object:
            labels = labels.set(pl.Series(np.isnan(known.encode(frame[target]))), None)
    kept, left_out = usable_rows(batch, frame.select(map(frame.get_column, schema.names)), labels)
    return LabelledTable(frame[kept], labels[kept], {}, batch, kept, source.remarks + left_out)
