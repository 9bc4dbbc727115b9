"""The decision log as one table, though its versions may differ in their columns."""

from collections import Counter
from collections.abc import Iterable, Sequence

import polars as pl

from pet.errors import PetError
from pet.records.format import LEADING, TRAILING, input_columns


class LogTable:
    """The columns that fit all of some batches of records. One whose type varies is text."""

    def __init__(self, batches: Iterable[pl.DataFrame]) -> None:
        types = dict(LEADING)
        self.versions: set[int] = set()
        self.rows_with: Counter[str] = Counter()  # by column, the records that have it
        for batch in batches:
            self.rows_with.update(dict.fromkeys(batch.columns, batch.height))
            self.versions.add(batch["version"][0])
            for name, dtype in batch.schema.items():
                if types.setdefault(name, dtype) != dtype:
                    types[name] = pl.String()
        self.types = {name: dtype for name, dtype in types.items() if name not in TRAILING}
        self.types |= TRAILING
        self.names: dict[str, str] = {}  # where the table's differ from the records'

    def name_for_model(self, features: Sequence[str], classes: Sequence[str], target: str) -> None:
        """Give the features their own names, so that the model can read the table. A column of
        the record that is in their way, or in the target's, gets the prefix `record_`."""
        self.names = {column: name for name, column in input_columns(features, classes).items()}
        wanted = {name.casefold() for name in (*features, target)}
        taken = wanted | set(map(str.casefold, self.types))
        for column in self.types:
            if column not in self.names and column.casefold() in wanted:
                name = column
                while name.casefold() in taken:
                    name = f"record_{name}"
                self.names[column] = name

    def partial_features(self) -> list[str]:
        """The model's features that some records lack, since their version did not read them."""
        total = self.rows_with["decision_id"]
        return [name for column, name in self.names.items() if self.rows_with[column] < total]

    def fit(self, batch: pl.DataFrame) -> pl.DataFrame:
        """A batch with the table's columns."""
        found = batch.schema
        if any(self.types.get(name) not in (dtype, pl.String) for name, dtype in found.items()):
            raise PetError("the log gained a column while it was being read; run this again")
        return batch.select(
            (pl.col(name) if name in found else pl.lit(None))
            .cast(dtype)
            .alias(self.names.get(name, name))
            for name, dtype in self.types.items()
        )
