"""`pet export`."""

from dataclasses import replace
from typing import Annotated

from typer import Option

from pet_cli.console import tell
from pet_cli.options import OtherTable, Reading, Ref


def export(
    ref: Ref,
    output: Annotated[str, Option("--output", "-o", metavar="FILE")],
    data: OtherTable = None,
    *,
    reading: Reading,
) -> None:
    """Write a model as ONNX or SQL, once that agrees with the model.

    Args:
        output: A .onnx or .sql file. The SQL reads the table that --table names, or else `input`.
        data: Check the export on these rows too.
    """
    import registry

    others = replace(reading, table=None)
    tell(registry.export(ref, output, table=reading.table, data=data, reading=others))
