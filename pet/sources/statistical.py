"""Stata, SAS and SPSS files, with their value labels, dates and missing codes."""

import struct
from io import BytesIO
from typing import IO, Any

import polars as pl

from pet.errors import PetError
from pet.sources.batch import Batch, Choose, frame_of
from pet.sources.read_options import Format
from pet.tables.schema import Kind

PACKAGES = {"stata": "Stata", "sas7bdat": "SAS", "xport": "SAS", "spss": "SPSS"}


def _read(content: bytes, format: Format, encoding: str | None) -> tuple[Any, Any]:
    """The table with its values, and with their labels. Declared gaps are missing in both."""
    import pandas as pd

    if format == "stata":
        values = pd.read_stata(BytesIO(content), convert_categoricals=False)
        return values, pd.read_stata(BytesIO(content))
    try:
        import pyreadstat
    except ImportError:
        raise PetError(f"to read {PACKAGES[format]} files, run: pip install pyreadstat") from None
    read: Any = getattr(pyreadstat, "read_sav" if format == "spss" else f"read_{format}")
    try:
        values, about = read(BytesIO(content), encoding=encoding)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ValueError(error) from None
    return values, pyreadstat.set_value_labels(values, about)


def _column(name: str, cells: Any) -> pl.Series:
    if cells.dtype == "category":  # a value that has no label stands for itself
        texts = [str(v) if isinstance(v, str) else f"{v:.15g}" for v in cells.cat.categories]
        return pl.Series(name, [texts[c] if c >= 0 else None for c in cells.cat.codes], pl.String)
    column = pl.Series(pl.from_pandas(cells)).alias(name)
    return column.replace("", None) if column.dtype == pl.String else column


def statistical_batch(
    file: IO[bytes], format: Format, choose: Choose, encoding: str | None, declared: dict[str, Kind]
) -> Batch:
    """The whole file as one batch.

    A column whose every value has a label is `declared` categorical. Any other keeps its numbers,
    as an age does whose 90 is labelled "90 or older".
    """
    try:
        values, labels = _read(file.read(), format, encoding)
    except (ValueError, struct.error) as error:
        why = " ".join(str(error).split())[:200]
        raise PetError(f"the {PACKAGES[format]} file cannot be read: {why}") from None
    columns = []
    readings: dict[tuple[str, Kind | None], pl.Series] = {}
    for name in choose(list(values.columns)):
        column = _column(name, values[name])
        if labels[name].dtype == "category":
            readings[name, "numeric"] = column
            readings[name, "categorical"] = _column(name, labels[name])
            if all(isinstance(label, str) for label in labels[name].cat.categories):
                declared[name] = "categorical"
                column = readings[name, "categorical"]
        columns.append(column)
    return Batch(frame_of(columns, len(values)), readings=readings)
