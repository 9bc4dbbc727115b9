"""Cells as a feature's codes, under the model's own conventions. Every road in ends up here."""

import math
from typing import Any

import numpy as np

from pet.tables.kinds import UNSEEN, Cells
from pet.tables.schema import Feature
from pet.tables.values import BadValue

__all__ = ["UNSEEN", "encode_cells", "encode_value", "problem_with"]


def encode_cells(feature: Feature, cells: Cells) -> np.ndarray:
    """A column's codes."""
    return feature.reader.encode(cells)


def problem_with(feature: Feature, value: Any) -> str:
    """Why a feature refuses this cell."""
    return feature.reader.problem(value)


def encode_value(feature: Feature, value: Any) -> float:
    """One cell, which raises BadValue if it is refused."""
    if math.isinf(code := float(encode_cells(feature, [value])[0])):
        raise BadValue(problem_with(feature, value))
    return code
