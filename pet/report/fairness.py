"""Segments and their treatment in words and tables, for the command, notebooks and the pages."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pet.report.summaries import segment_tables
from pet.report.text import Parts

if TYPE_CHECKING:
    from pet.evaluation.evaluate import Evaluation


def fairness_parts(evaluation: Evaluation) -> Parts:
    """What an evaluation found in the columns of `by`."""
    return segment_tables(evaluation.segments)
