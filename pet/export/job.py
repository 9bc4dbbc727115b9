"""Exporting a model: describe it, write that, run what was written, and only then keep it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from pet.atomic import whole_file
from pet.errors import PetError, counted, to_install
from pet.export.checking import largest_difference, user_rows
from pet.export.description import describe
from pet.export.probes import probe_rows
from pet.scoring.model import Model
from pet.sources.addresses import is_address, location_of
from pet.sources.connections import Database
from pet.sources.files import SQLITE, starts_with
from pet.sources.overwriting import refuse_overwriting
from pet.sources.read_options import ReadOptions

ENGINES = {".onnx": "ONNX Runtime", ".sql": "DuckDB"}


@dataclass(frozen=True)
class Export:
    """A file that was written, and how it compared with the model."""

    path: Path
    engine: str  # that ran it
    difference: float  # the largest, in any probability
    made_rows: int
    data_rows: int
    unanswered: int  # of the data's rows
    leaves_policy: bool

    def __str__(self) -> str:
        own = f" and {counted(self.data_rows, 'row')} of the data" if self.data_rows else ""
        lines = [
            f"Wrote {self.path}.",
            f"{self.engine} ran it on {self.made_rows:,} rows made from the model{own}. "
            f"The largest difference from the model was {self.difference:.1g}.",
        ]
        if self.unanswered:
            lines.append(
                f"It gives no answer for {counted(self.unanswered, 'row')} of the data, such as "
                "those with an unseen category, or a gap where training had none."
            )
        if self.leaves_policy:
            lines.append("It gives probabilities only: the stored policy is not in it.")
        return "\n".join(lines)


def _written(
    model: Model, suffix: str, table: str
) -> tuple[bytes, Callable[[bytes, pl.DataFrame], np.ndarray]]:
    """The file's content, and the function that runs it."""
    try:
        if suffix == ".onnx":
            from pet.export import onnx_graph

            return onnx_graph.write(model, describe(model)), onnx_graph.run
        from pet.export import sql_query

        return sql_query.write(model, describe(model), table), partial(sql_query.run, table=table)
    except ImportError as error:
        raise PetError(f"this export needs {error.name}; {to_install('export')}") from None


def _is_database(data: Any) -> bool:
    location = location_of(data) if is_address(data) else None
    if isinstance(location, Path) and location.is_file():
        with location.open("rb") as file:
            return starts_with(file, SQLITE)
    return isinstance(location, Database)


def export_model(
    model: Model,
    path: str | PathLike[str],
    *,
    table: str | None = None,
    data: Any = None,
    reading: ReadOptions | None = None,
) -> Export:
    """Write a model's probabilities as ONNX or SQL, by the suffix of `path`.

    The export is first run and compared with the model. If they differ by more than 1e-6, this
    raises `PetError` and writes nothing.

    Args:
        table: The table that the SQL reads, by default `input`. If `data` is a database's address,
            it is the table to check on too.
        data: Rows to check on, besides those made from the model: a path, an address, or a table
            in memory. The first 100,000 are used.

    >>> import pet
    >>> ages, outcomes = {"age": [20, 25, 30, 50, 55, 60]}, ["bad"] * 3 + ["good"] * 3
    >>> model = pet.learner("c4.4").fit(ages, outcomes).model_
    >>> export = pet.export_model(model, "loans.sql", table="applications", data=ages)
    >>> export.data_rows, export.unanswered, export.difference < 1e-6
    (6, 0, True)
    """
    output = location_of(path)
    if not isinstance(output, Path) or (suffix := output.suffix.lower()) not in ENGINES:
        raise PetError("an export goes to a local file whose name ends in .onnx or .sql")
    reading = reading or ReadOptions()
    if reading.table is None and reading.query is None and _is_database(data):
        reading = replace(reading, table=table)
    if suffix != ".sql" and table not in (None, reading.table):
        raise PetError("--table is for SQL; an ONNX model reads no table")
    refuse_overwriting([output], [data])
    content, run = _written(model, suffix, "input" if table is None else table)
    made = probe_rows(model)
    rows = made
    if data is not None:
        rows = pl.concat([made, user_rows(model, data, reading).cast(made.schema)])
    answers = run(content, rows)
    difference = largest_difference(model, rows, answers)
    with whole_file(output) as file:
        file.write(content)
    of_data = answers[len(made) :, 0]
    return Export(
        path=output,
        engine=ENGINES[suffix],
        difference=difference,
        made_rows=len(made),
        data_rows=len(of_data),
        unanswered=int(np.isnan(of_data).sum()),
        leaves_policy=model.policy is not None,
    )
