"""Comparing an export's answers with the model's."""

from typing import Any

import numpy as np
import polars as pl

from pet.errors import PetError, counted
from pet.export.inputs import LARGEST, known_texts, smallest_size
from pet.model.predictor import Predictor
from pet.sources.batch import stacked
from pet.sources.for_model import read_as, source_of
from pet.sources.read_options import ReadOptions
from pet.tables.encoding import encode
from pet.tables.rows import Rows

TOLERANCE = 1e-6
MAX_ROWS = 100_000  # of the user's


def user_rows(model: Predictor, data: Any, reading: ReadOptions) -> pl.DataFrame:
    """A table's first rows, in the types that an export takes."""
    schema = model.schema
    frames = []
    source = source_of(data, reading, None, schema.names)
    for batch, parsed in read_as(source, schema.kinds, schema):
        batch.raise_first_fault()
        frames.append(parsed.select(map(parsed.get_column, schema.names)))
        if sum(map(len, frames)) >= MAX_ROWS:
            break
    if not sum(map(len, frames)):
        raise PetError("the table has no rows to check the export on")
    return stacked(frames).head(MAX_ROWS)


def _may_go_unanswered(model: Predictor, rows: pl.DataFrame, matrix: np.ndarray) -> np.ndarray:
    """The rows with a cell that a tree may share out, or that an export does not read."""
    shares_gaps = model.compiled.shares_gaps[:, None]
    cells = model.unknown(matrix) | np.isnan(matrix) & shares_gaps
    for place, feature in enumerate(model.schema.features):
        column = rows[feature.name]
        if feature.is_categorical:
            cells[place] |= ~column.fill_null("").is_in(list(known_texts(feature))).to_numpy()
        elif feature.is_numeric:
            size = np.abs(column.to_numpy())
            cells[place] |= (size > LARGEST) | (size > 0) & (size <= smallest_size(feature))
    return cells.any(axis=0)


def largest_difference(model: Predictor, rows: pl.DataFrame, answers: np.ndarray) -> float:
    """How far the answers are from the model's. Each must be right, or rightly absent."""
    encoded = encode(model.schema, Rows(rows, model.schema.kinds), is_parsed=True)
    is_answered = ~np.isnan(answers).all(axis=1)
    expected = np.full(answers.shape, np.nan)
    expected[is_answered] = model.estimate(encoded.matrix[:, is_answered])[1]
    for fault in encoded.faults:
        expected[fault.rows] = np.nan
    differences = np.abs(answers - expected).max(axis=1)
    is_right = np.where(
        is_answered, differences <= TOLERANCE, _may_go_unanswered(model, rows, encoded.matrix)
    )
    if len(wrong := np.flatnonzero(~is_right)):
        raise PetError(
            f"the export differs from the model on {counted(len(wrong), 'row')} of {len(rows):,}, "
            "so nothing was written; try the other format, or score with the model itself"
        )
    return float(differences[is_answered].max(initial=0))
