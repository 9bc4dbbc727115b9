"""Which versions answered a model's bare name, and when. Any other version was on trial."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl


class Term(NamedTuple):
    """A time in which a version had traffic, in milliseconds since 1970. The ends may be open."""

    version: int
    start: float
    end: float
    is_champion: bool


def had_traffic(records: pl.DataFrame, terms: Sequence[Term]) -> np.ndarray:
    """Whether each record was made within one of its version's terms."""
    versions = records["version"].to_numpy()
    times = records["time"].dt.epoch("ms").to_numpy()
    found = np.zeros(records.height, bool)
    present = set(records["version"].unique())
    for term in terms:
        if term.version in present:
            found |= (versions == term.version) & (times >= term.start) & (times < term.end)
    return found
