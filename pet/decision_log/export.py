"""The decision log as one table, though its versions may differ in their columns."""

from collections import Counter
from collections.abc import Iterable, Sequence

import polars as pl

from pet.decision_log.format import LEADING, TRAILING, input_columns
from pet.errors import PetError
from pet.tables.dates import within_calendar


class LogTable:
    """The columns that fit all of some batches of records. One whose type varies is text."""

    def __init__(self, batches: Iterable[pl.DataFrame]) -> None:
        types = dict(LEADING)
        self.versions: set[int] = set()
        self.rows_with: Counter[str] = Counter()  # by column, the records that have it
        self.filled: Counter[str] = Counter()  # and those in which it is not null
        self.inputs: dict[str, str] = {}  # the columns that a model reads, and their names
        for batch in batches:
            self.rows_with.update(dict.fromkeys(batch.columns, batch.height))
            self.filled.update({column.name: column.count() for column in batch})
            self.versions.add(batch["version"][0])
            for name, dtype in batch.schema.items():
                if types.setdefault(name, dtype) != dtype:
                    types[name] = pl.String()
        self.types = {name: dtype for name, dtype in types.items() if name not in TRAILING}
        self.types |= TRAILING
        self.names: dict[str, str] = {}  # where the table's differ from the records'

    def free_name(self, name: str, others: Iterable[str] = ()) -> str:
        """The name, with the prefix `record_` as often as it takes to be no other column's."""
        taken = set(map(str.casefold, (*self.types, *self.names.values(), *others)))
        while name.casefold() in taken:
            name = f"record_{name}"
        return name

    def name_for_model(
        self, features: Sequence[str], optional: Sequence[str], classes: Sequence[str], target: str
    ) -> None:
        """Give the inputs their own names, so that the model can read the table. A column of the
        record that is in their way, or in the target's, gets the prefix `record_`. An `optional`
        input that no caller sent is left out."""
        for name, column in input_columns(dict.fromkeys([*features, *optional]), classes).items():
            if name in features:
                self.names[column] = name
            elif self.filled[column]:
                self.names[column] = name
                self.rows_with[column] = self.filled[column]
            else:
                self.types.pop(column, None)
        self.inputs = dict(self.names)
        wanted = {name.casefold() for name in (*self.names.values(), target)}
        for column in self.types:
            if column not in self.names and column.casefold() in wanted:
                self.names[column] = self.free_name(column, [target])

    def partial_inputs(self) -> list[str]:
        """The model's inputs that some records lack."""
        total = self.rows_with["decision_id"]
        return [name for column, name in self.inputs.items() if self.rows_with[column] < total]

    def fit(self, batch: pl.DataFrame) -> pl.DataFrame:
        """A batch with the table's columns."""
        if any(
            self.types.get(column.name) not in (column.dtype, pl.String) and column.count()
            for column in batch
        ):
            raise PetError("the log gained a column while it was being read; run this again")
        absent = pl.Series([None]).new_from_index(0, batch.height)
        columns = {}
        for name, dtype in self.types.items():
            column = batch.get_column(name, default=absent)
            column = within_calendar(column) if dtype == pl.String else column
            columns[self.names.get(name, name)] = column.cast(dtype)
        return pl.DataFrame(columns)
