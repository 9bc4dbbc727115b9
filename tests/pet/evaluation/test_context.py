import numpy as np
import polars as pl
import pytest

from pet.evaluation.context import ContextColumns
from pet.sources.batch import Batch
from pet.sources.labelled import LabelledTable


@pytest.mark.parametrize(("outcome_of_scored", "n_kept"), [(None, 20), ("good", 50)])
def test_rows_that_were_only_scored_are_no_declines(outcome_of_scored, n_kept):
    frame = pl.DataFrame({"action": ["approve"] * 10 + ["decline"] * 10 + [None] * 30})
    labels = pl.Series("y", ["good"] * 10 + [None] * 10 + [outcome_of_scored] * 30)
    table = LabelledTable(frame, labels, {}, Batch(frame), np.arange(50), [])
    kept = ContextColumns([], ["bad", "good"], None, "0").acted_on(table)
    assert kept.kept.tolist() == list(range(n_kept))
    assert ("30 rows that were scored but not decided" in str(kept.remarks)) == (n_kept == 20)
