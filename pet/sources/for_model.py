"""Reading a table for a model: the columns that it needs, under its names, with their meaning."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from pet.errors import PetError, listed
from pet.sources import blocks
from pet.sources.addresses import is_address
from pet.sources.batch import Batch, frame_of, joined, stacked_column
from pet.sources.labelled import ScannedTable, junk_remarks, usable_rows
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


def _regrouped(batches: Iterable[Batch]) -> Iterator[Batch]:
    """The batches, joined until each fills a block."""

    def as_one() -> Batch:
        start = waiting[0].start
        whole = joined([replace(batch, start=batch.start - start) for batch in waiting])
        return replace(whole, start=start)

    waiting: list[Batch] = []
    for batch in batches:
        waiting.append(batch)
        if sum(each.frame.height for each in waiting) >= blocks.BLOCK_ROWS:
            yield as_one()
            waiting.clear()
    if waiting:
        yield as_one()


def _labels(frame: pl.DataFrame, target: str | None, classes: Sequence[str]) -> pl.Series:
    if not target or target not in frame:
        return pl.repeat(None, frame.height, dtype=pl.String, eager=True)
    known = Feature(target, "categorical", tuple(dict.fromkeys(classes)))
    labels = as_text(frame[target])
    if labels.dtype == pl.Object:
        return labels
    return labels.set(pl.Series(np.isnan(known.encode(frame[target]))), None)


def source_of(
    data: Any, reading: ReadOptions, target: str | None, columns: Collection[str]
) -> Source:
    """Whatever holds a table, as a source. Of one in memory, only `columns` are converted."""
    if isinstance(data, Source):
        return data
    if is_address(data):
        return open_source(data, reading, target=target)
    return FrameSource(to_frame(data, columns), reading)


def read_for_model(
    data: Any,
    schema: Schema,
    classes: Sequence[str],
    target: str | None,
    reading: ReadOptions,
    others: Kinds,
    optional: Kinds,
) -> ScannedTable:
    """A table's features, labels and `others` columns, and the `optional` ones that are there.
    The target may be among those. It is read once, a block at a time."""
    kinds = {**optional, **others, **schema.kinds}
    absent_ok = optional.keys() - others.keys() - schema.kinds.keys()
    if target:
        kinds[target] = "categorical"
    source = source_of(data, reading, target, kinds)
    parts = read_as(source, kinds, schema, absent_ok)
    rows = blocks.Blocks()
    advance = blocks.bar("Reading cells")
    names: list[str] = []
    narrow = []
    labels = []
    kept = []
    for batch in _regrouped(replace(batch, frame=parsed) for batch, parsed in parts):
        frame = batch.frame
        if not frame.height:
            continue
        if names and (odd := set(names) ^ set(frame.columns)):
            raise PetError(f"the files differ in the columns {listed(sorted(odd))}")
        names = frame.columns
        own = _labels(frame, target, classes)
        usable, _ = usable_rows(batch, frame.select(map(frame.get_column, schema.names)), own)
        labels.append(own[usable])
        kept.append(batch.start + usable)
        beside = (frame[name] for name in names if name not in schema.kinds)
        narrow.append(Batch(frame_of(beside, frame.height), lines=batch.lines, files=batch.files))
        frame = frame if len(usable) == frame.height else frame[usable]
        for block in frame.iter_slices(2 * blocks.BLOCK_ROWS):
            rows.append(block, block.height)
        advance(len(rows))
    if not names:
        raise PetError("the table has a header but no rows")
    whole = joined(narrow)
    places = np.concatenate(kept)
    n_junk = whole.frame.height - len(places)
    features = whole.frame[places] if n_junk else whole.frame
    remarks = source.remarks + junk_remarks(n_junk)
    return ScannedTable(
        features, stacked_column(labels), {}, whole, places, remarks, blocks=rows, names=names
    )
