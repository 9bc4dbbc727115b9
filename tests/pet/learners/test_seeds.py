"""The random streams, whose numbers every stored model's seed relies on."""

import numpy as np

from pet.learners.seeds import Stream


def test_each_stream_keeps_its_numbers():
    keys = {
        "SAMPLE": [],
        "SPLITS": [1],
        "LEFT_OUT": [2],
        "FOLDS": [2],
        "TUNING_ROWS": [3],
        "MADE_UP_ROWS": [4],
        "HOLD_OUT": [5],
    }
    for name, key in keys.items():
        assert Stream[name].random(7, 3).random() == np.random.default_rng([7, 3, *key]).random()
