"""Labelled rows to measure on that come as a data frame, not as a file."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from pet.errors import PetError
from pet.files.batch import Batch
from pet.files.labelled import LabelledTable
from pet.tables.columns import encode_cells
from pet.tables.frames import as_text, to_frame
from pet.tables.schema import Feature, Schema, find_column


def labelled_frame(
    data: Any,
    schema: Schema,
    classes: Sequence[str],
    target: str,
    weight: str | None,
    others: Collection[str],
) -> LabelledTable:
    """The rows that have a label, as `read_for_testing` gives those of a file."""
    names = dict.fromkeys(filter(None, [*schema.names, *others, target, weight]))
    given = to_frame(data, names)
    frame = to_frame({name: given[find_column(name, given.columns)] for name in names}, names)
    known = Feature(target, "categorical", tuple(dict.fromkeys(classes)))
    kept = np.flatnonzero(~np.isnan(encode_cells(known, frame[target])))
    if not len(kept):
        raise PetError(f"no row has a label in {target!r}")
    count, frame = len(frame) - len(kept), frame[kept]
    remarks = [f"Left out {count:,} unlabelled row{'s' * (count > 1)}."] * bool(count)
    extras = {"weight": frame[weight]} if weight else {}
    return LabelledTable(frame, as_text(frame[target]), extras, Batch(frame), kept, remarks)
