"""Columns such as sex, which the log never held, taken from the table of outcomes by id."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain

import polars as pl

from pet.decision_log.outcomes import Outcomes, id_texts, unpadded
from pet.errors import PetError, listed
from pet.evaluation.evaluation_data import for_segments
from pet.evaluation.segmentation import crossed_columns, possible_columns
from pet.sources.batch import stacked
from pet.sources.for_model import read_as
from pet.sources.source import Source
from pet.tables.parsing import Kinds
from pet.tables.schema import ColumnNames


def _is_in(names: ColumnNames, name: str) -> bool:
    return names.find(name) is not None


def columns_for(name: str, columns: Iterable[str]) -> list[str]:
    """Those of `columns` that an entry of `--by` asks for."""
    names = ColumnNames(columns)
    return list(map(names.named, crossed_columns(name, partial(_is_in, names))))


def asked_columns(by: Sequence[str], frame: pl.DataFrame) -> list[pl.Series]:
    """The frame's columns that any entry of `--by` asks for."""
    names = chain.from_iterable(columns_for(name, frame.columns) for name in by)
    return [frame[name] for name in dict.fromkeys(names)]


def _ids(records: pl.DataFrame, key: str) -> pl.Series:
    return id_texts(records[key]).fill_null(records["decision_id"]).alias("id")


@dataclass
class Attributes:
    """The columns of `by` in the table that `outcomes` joined, whether or not a row has an
    outcome. `table` opens it again, and `decisions` has the ids of the whole log.

    Neither is read unless the log lacks a column.
    """

    by: Sequence[str]
    outcomes: Outcomes
    table: Callable[[], Source]
    decisions: Iterable[pl.DataFrame]

    def added_to(self, log: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """The log's records, with the columns that they lack."""
        for records in log:
            is_logged = partial(_is_in, ColumnNames(records.columns))
            asked = chain.from_iterable(crossed_columns(name, is_logged) for name in self.by)
            if all(map(is_logged, asked)):
                yield records
                continue
            ids, values = self._by_id
            own = _ids(records, self.outcomes.key)
            places = ids.search_sorted(own)
            places = places.set(ids.gather(places, null_on_oob=True).ne_missing(own), None)
            yield records.with_columns(c.gather(places) for c in values if not is_logged(c.name))

    def _read(self) -> tuple[pl.Series, pl.DataFrame]:
        """The table's ids, and its columns that `by` could mean."""
        key = self.outcomes.columns["id"]
        wanted: list[str] = []

        def choose(names: list[str]) -> Kinds:
            known = ColumnNames(names)
            places = map(known.find, possible_columns(self.by))
            wanted[:] = dict.fromkeys(names[place] for place in places if place is not None)
            return dict.fromkeys([key, *wanted])

        table = self.table()
        schema = self.outcomes.schema
        parts = [cells for _, cells in read_as(table, {key: None}, schema, choose=choose)]
        if not parts:
            raise PetError(f"the outcomes have no rows to take {listed(self.by)} from")
        cells = stacked(parts)
        return id_texts(cells[key]), for_segments(cells[wanted], schema, table.options)

    @cached_property
    def _by_id(self) -> tuple[pl.Series, list[pl.Series]]:
        """The log's ids that the table has, sorted, and each column's last value for them."""
        ids, values = self._read()
        given = pl.DataFrame({"given": ids, "key": unpadded(ids)}).with_row_index("row")
        logged = pl.concat(_ids(part, self.outcomes.key) for part in self.decisions).unique()
        pairs = given.join(logged.to_frame().with_columns(key=unpadded(logged)), on="key")
        # As for outcomes, 00123 is 123 only if neither side has a second way to write it.
        if (is_exact := pairs["id"] == pairs["given"]).not_().any():
            is_only_way = pl.struct("id", "given").n_unique().over("key") == 1
            pairs = pairs.filter(is_only_way | is_exact)
        rows = pairs["row"]
        lasts = [
            pl.when(column.is_not_null().gather(rows)).then("row").alias(str(place))
            for place, column in enumerate(values)
        ]
        chosen = pairs.select("id", *lasts).group_by("id").max().sort("id")
        return chosen["id"], [column.gather(chosen[str(at)]) for at, column in enumerate(values)]
