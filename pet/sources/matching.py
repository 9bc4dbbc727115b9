"""Reading a file for a model: the columns that it needs, under its names, with their meaning."""

from collections.abc import Collection, Iterator, Sequence

import polars as pl

from pet.errors import PetError, listed
from pet.sources.batch import Batch
from pet.sources.reading import TableFile
from pet.tables.frames import as_text
from pet.tables.parsing import Kinds, Tidier
from pet.tables.rows import ColumnMatcher
from pet.tables.schema import Schema


def tidier_for(table: TableFile, schema: Schema, is_learning: bool = False) -> Tidier:
    """The table's first batch must have been read, for its separator."""
    options, has_semicolons = table.options, table.separator == ";"
    schema = schema.with_markers(options.missing)
    return Tidier(
        schema, options.spell, options.decimal, options.date_order, has_semicolons, is_learning
    )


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
    table: TableFile, kinds: Kinds, schema: Schema, optional: Collection[str] = ()
) -> Iterator[tuple[Batch, pl.DataFrame]]:
    """Each batch with just these columns, under these names: as it is in the file, and tidied.
    The `optional` ones among them may be absent."""
    found: dict[str, str] = {}

    def choose(names: list[str]) -> list[str]:
        found.clear()
        found.update(matched_columns(names, kinds, optional))
        return list(dict.fromkeys(found.values()))

    tidier = None
    for batch in table.batches([name for name in kinds if name not in optional], choose):
        tidier = tidier or tidier_for(table, schema)
        cells = pl.DataFrame([batch.frame[own].alias(name) for name, own in found.items()])
        batch.frame = pl.DataFrame([as_text(column) for column in cells])
        yield batch, tidier.tidy(cells, {name: kinds[name] for name in found}, batch.faults)
