"""Stata, SAS and SPSS files, with their value labels, dates and missing codes."""

import shutil
import struct
import tempfile
from typing import IO, Any

import polars as pl

from pet.errors import PetError
from pet.sources.batch import Batch
from pet.sources.grid import Choose
from pet.sources.read_options import Format

PACKAGES = {"stata": "Stata", "sas7bdat": "SAS", "xport": "SAS", "spss": "SPSS"}


def _read(file: IO[bytes], format: Format, encoding: str | None) -> Any:
    import pandas as pd

    if format == "stata":
        return pd.read_stata(file)
    try:
        import pyreadstat
    except ImportError:
        raise PetError(f"to read {PACKAGES[format]} files, run: pip install pyreadstat") from None
    read: Any = getattr(pyreadstat, "read_sav" if format == "spss" else f"read_{format}")
    labels = {"apply_value_formats": True} if format == "spss" else {}
    with tempfile.NamedTemporaryFile() as copy:
        shutil.copyfileobj(file, copy)
        copy.flush()
        try:
            return read(copy.name, encoding=encoding, **labels)[0]
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
            raise ValueError(error) from None


def _column(name: str, cells: Any) -> pl.Series:
    if cells.dtype == "category":  # the codes that have no label stay numbers
        texts = [str(v) if isinstance(v, str) else f"{v:.15g}" for v in cells.cat.categories]
        return pl.Series(name, [texts[c] if c >= 0 else None for c in cells.cat.codes], pl.String)
    column = pl.Series(pl.from_pandas(cells)).alias(name)
    return column.replace("", None) if column.dtype == pl.String else column


def statistical_batch(
    file: IO[bytes], format: Format, choose: Choose, encoding: str | None
) -> Batch:
    """The whole file as one batch."""
    try:
        table = _read(file, format, encoding)
    except (ValueError, struct.error) as error:
        why = " ".join(str(error).split())[:200]
        raise PetError(f"the {PACKAGES[format]} file cannot be read: {why}") from None
    columns = [_column(name, table[name]) for name in choose(list(table.columns))]
    return Batch(pl.DataFrame(columns or None, height=len(table)))
