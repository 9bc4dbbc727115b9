"""A file's text cells, turned into the kinds that a schema asks for."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from pet.errors import PetError, listed
from pet.files.batch import Batch
from pet.files.dates import DateReader
from pet.files.numbers import NumberReader, without_markers
from pet.files.options import ReadOptions
from pet.files.reading import TableFile
from pet.tables.rows import match_column
from pet.tables.schema import Feature, Kind, Schema
from pet.tables.values import is_number

Kinds = Mapping[str, Kind | None]  # None: leave the column as it is


def stripped(column: pl.Series, options: ReadOptions) -> pl.Series:
    """Without outer spaces, empty cells, and the user's own markers for a missing value."""
    markers = [marker.strip().lower() for marker in options.missing]
    if column.dtype == pl.String:
        column = column.str.strip_chars(" \t\r\n\0\u00a0\u200b\u3000")
        blank = column.str.to_lowercase().is_in(["", *markers]) if markers else column == ""
        column = column.set(blank.fill_null(False), None) if blank.any() else column
    numbers = [float(marker) for marker in markers if is_number(marker)]
    if numbers and (column.dtype.is_numeric() or column.dtype == pl.String):
        blank = column.cast(pl.Float64, strict=False).is_in(numbers)
        column = column.set(blank.fill_null(False), None)
    return column


class Tidier:
    def __init__(self, table: TableFile, features: Sequence[Feature] = ()) -> None:
        self.options = table.options
        known = {feature.name: feature.enum for feature in features if feature.categories}
        names = pl.Series([name for each in features for name in each.categories], dtype=pl.String)
        self.tidy_categories = known if stripped(names, self.options).equals(names) else {}
        self.numbers = NumberReader(table.options, point_is_usual=table.separator != ";")
        self.dates = DateReader(table.options)

    def _stripped(self, column: pl.Series) -> pl.Series:
        """A column of known categories needs no stripping, and the check encodes it."""
        if column.dtype == pl.String and column.name in self.tidy_categories:
            coded = column.cast(self.tidy_categories[column.name], strict=False)
            if coded.null_count() == column.null_count():
                return coded
        return stripped(column, self.options)

    def tidy(self, batch: Batch, kinds: Kinds) -> pl.DataFrame:
        """Cells that cannot be read are added to the batch's faults."""
        columns = {name: self._stripped(batch.frame[name]) for name, kind in kinds.items() if kind}
        texts = {
            name: without_markers(column)
            for name, column in columns.items()
            if column.dtype == pl.String and kinds[name] != "categorical"
        }
        numeric = {name: column for name, column in texts.items() if kinds[name] == "numeric"}
        dated = [column for name, column in texts.items() if kinds[name] == "date"]
        read = self.numbers.read(numeric, batch.faults) + self.dates.read(dated, batch.faults)
        columns |= {column.name: column for column in read}
        return batch.frame.with_columns(columns.values())


def read_as(table: TableFile, kinds: Kinds, schema: Schema) -> Iterator[tuple[Batch, pl.DataFrame]]:
    """Each batch with just these columns, under these names: as it is in the file, and tidied."""
    found: dict[str, str] = {}

    def choose(names: list[str]) -> list[str]:
        matches = {name: match_column(name, names, kinds) for name in kinds}
        if absent := [name for name, column in matches.items() if column is None]:
            raise PetError(f"no column {listed(absent)}; the columns are {listed(names, 30)}")
        found.update({name: str(column) for name, column in matches.items()})
        return list(dict.fromkeys(found.values()))

    tidier = None
    for batch in table.batches(kinds, choose):
        tidier = tidier or Tidier(table, schema.features)
        batch.frame = pl.DataFrame([batch.frame[found[name]].alias(name) for name in kinds])
        yield batch, tidier.tidy(batch, kinds)
