"""Delta tables, whose log says which of the rows in their files are current."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from pet.errors import PetError
from pet.sources.batch import Batch, Choose
from pet.sources.binary import arrow_batches, flat_fields

_ONE_STREAM = {"datafusion.execution.target_partitions": "1"}  # so that rows keep one order


def delta_batches(folder: Path, choose: Choose, partition_keys: set[str]) -> Iterator[Batch]:
    """The batches of the table's latest version. Adds its keys to `partition_keys`."""
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise PetError("to read a Delta table, run: pip install deltalake") from None
    try:
        table = DeltaTable(folder)
        partition_keys.update(table.metadata().partition_columns)
        parts = pa.RecordBatchReader.from_stream(table.scan(session_config=_ONE_STREAM))
        kept = choose([field.name for field in flat_fields(parts.schema)])
        yield from arrow_batches(parts, parts.schema, kept)
    except (DeltaError, pa.ArrowException, OSError) as error:
        why = str(error).partition("\n")[0]  # a backtrace may follow
        raise PetError(f"the Delta table cannot be read: {why}") from None
