"""A file or a data frame, read whole under a model's schema, with whatever labels it has."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from pet.errors import PetError
from pet.sources.batch import Batch, joined
from pet.sources.labelled import LabelledTable, usable_rows
from pet.sources.matching import matched_columns, read_as
from pet.sources.read_options import ReadOptions
from pet.sources.reading import TableFile
from pet.tables.columns import encode_cells
from pet.tables.frames import as_text, to_frame
from pet.tables.parsing import Kinds
from pet.tables.schema import Feature, Schema


def read_for_model(
    data: Any,
    schema: Schema,
    classes: Sequence[str],
    target: str | None,
    reading: ReadOptions,
    others: Kinds,
    optional: Kinds,
) -> LabelledTable:
    """The features, the labels and the `others` columns, and the `optional` ones that are there.
    The target may be among those."""
    kinds = {**optional, **others, **schema.kinds}
    absent_ok = optional.keys() - others.keys() - schema.kinds.keys()
    if target:
        kinds[target] = "categorical"
    remarks = []
    if isinstance(data, Path):
        table = TableFile(data, reading, target=target)
        parts = read_as(table, kinds, schema, absent_ok)
        batch = joined([replace(batch, frame=tidied) for batch, tidied in parts])
        remarks = table.remarks
    else:
        given = to_frame(data, kinds)
        found = matched_columns(given.columns, kinds, absent_ok)
        batch = Batch(pl.DataFrame([given[own].alias(name) for name, own in found.items()]))
    frame = batch.frame
    if not frame.height:
        raise PetError("the table has a header but no rows")
    labels = pl.repeat(None, frame.height, dtype=pl.String, eager=True)
    if target and target in frame:
        known = Feature(target, "categorical", tuple(dict.fromkeys(classes)))
        labels = as_text(frame[target])
        if labels.dtype != pl.Object:
            labels = labels.set(pl.Series(np.isnan(encode_cells(known, frame[target]))), None)
    kept, left_out = usable_rows(batch, frame.select(map(frame.get_column, schema.names)), labels)
    return LabelledTable(frame[kept], labels[kept], {}, batch, kept, remarks + left_out)
