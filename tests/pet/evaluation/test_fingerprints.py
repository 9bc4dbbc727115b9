"""Telling training rows from fresh ones."""

import numpy as np

from pet.evaluation.fingerprints import Fingerprints
from pet.statistics import row_hashes
from tests.support.datasets import load


def test_rows_of_a_doubled_table_are_not_called_fresh():
    rows = np.random.default_rng(0).normal(size=(3, 400))
    fingerprints = Fingerprints.of(np.tile(rows[:, :200], 2))
    assert fingerprints.overlap(row_hashes(rows[:, :200])).trained_on is None
    assert fingerprints.overlap(row_hashes(rows[:, 200:])).trained_on is False


def test_cells_of_fixed_size_with_other_outcomes_are_fresh():
    cells = np.array([[0.0, 0, 1, 1]])
    fingerprints = Fingerprints.of(cells, np.array([30, 70, 60, 40]))
    assert fingerprints.overlap(row_hashes(cells), np.array([70, 30, 40, 60])).trained_on is True
    assert fingerprints.overlap(row_hashes(cells), np.array([33, 67, 55, 45])).trained_on is None


def test_fresh_rows_pass_in_a_table_full_of_repeats(data):
    train, test = (part.features.to_numpy().T.astype(float) for part in load(data, "skin").split())
    fingerprints = Fingerprints.of(train)
    fresh = fingerprints.overlap(row_hashes(test))
    assert fresh.share > 0.8
    assert not fresh.is_excessive
    assert fingerprints.overlap(row_hashes(train[:, :5000])).is_excessive
