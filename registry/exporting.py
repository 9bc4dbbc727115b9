"""Exporting a registered version."""

from os import PathLike
from typing import Any

from pet.export.job import Export, export_model
from pet.sources.read_options import ReadOptions
from registry.loading import load_model


def export(
    ref: str,
    path: str | PathLike[str],
    *,
    table: str | None = None,
    data: Any = None,
    reading: ReadOptions | None = None,
) -> Export:
    """Write a version as ONNX or SQL, as `pet export` does. `pet.export_model` has the options.

    >>> import registry
    >>> registry.export("loans", "loans.onnx", data=applications).data_rows
    100
    """
    return export_model(load_model(ref), path, table=table, data=data, reading=reading)
