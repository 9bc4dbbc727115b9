"""A forked child scores, and says why it cannot fit."""

import multiprocessing

import numpy as np
import pytest

import pet
from tests.support.tables import loans


def test_a_forked_child_scores_but_refuses_to_fit(fitted):
    table = loans(3000, 1)
    frames = [table, table.to_pandas(), table.to_pandas().assign(region="mars")]
    expected = [fitted.predict_proba(frame) for frame in frames]

    def work():
        for frame, wanted in zip(frames, expected, strict=True):
            assert np.array_equal(fitted.predict_proba(frame), wanted)
        with pytest.raises(pet.PetError, match="spawn"):
            pet.learner().fit(frames[1].drop(columns="outcome"), frames[1]["outcome"])

    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
