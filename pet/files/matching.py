"""Reading a file for a model: the columns that it needs, under its names, with their meaning."""

from collections.abc import Iterator

import polars as pl

from pet.errors import PetError, listed
from pet.files.batch import Batch
from pet.files.reading import TableFile
from pet.tables.frames import as_text
from pet.tables.rows import ColumnMatcher
from pet.tables.schema import Schema
from pet.tables.tidying import Kinds, Tidier


def tidier_for(table: TableFile, schema: Schema, is_learning: bool = False) -> Tidier:
    """The table's first batch must have been read, for its separator."""
    options, has_semicolons = table.options, table.separator == ";"
    schema = schema.with_markers(options.missing)
    return Tidier(
        schema, options.spell, options.decimal, options.date_order, has_semicolons, is_learning
    )


def read_as(table: TableFile, kinds: Kinds, schema: Schema) -> Iterator[tuple[Batch, pl.DataFrame]]:
    """Each batch with just these columns, under these names: as it is in the file, and tidied."""
    found: dict[str, str] = {}

    def choose(names: list[str]) -> list[str]:
        matches = dict(zip(kinds, map(ColumnMatcher(names, kinds).find, kinds), strict=True))
        if absent := [name for name, column in matches.items() if column is None]:
            raise PetError(f"no column {listed(absent)}; the columns are {listed(names, 30)}")
        found.update({name: str(column) for name, column in matches.items()})
        return list(dict.fromkeys(found.values()))

    tidier = None
    for batch in table.batches(kinds, choose):
        tidier = tidier or tidier_for(table, schema)
        cells = pl.DataFrame([batch.frame[found[name]].alias(name) for name in kinds])
        batch.frame = pl.DataFrame([as_text(column) for column in cells])
        yield batch, tidier.tidy(cells, kinds, batch.faults)
