"""The bit-vector scorer."""

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from pet.learners.fitting import fit
from pet.learners.methods import settings_from
from pet.tables.training_set import training_set
from pet.trees.forest import NODE_TYPES, THRESHOLD, one_tree
from pet.trees.predict.averaging import average, shared_rows
from pet.trees.predict.bitvector import (
    ALL_ROWS,
    FIRST_BOUNDARY,
    FLIP,
    HIGH,
    LOW,
    NO_ROWS,
    compile_program,
)
from pet.trees.predict.bitvector_kernels import run_program
from pet.trees.predict.compiled_forest import compile_forest
from tests.support.small_tables import classes, gaps, seeds
from tests.support.tables import mixed


@settings(max_examples=12)
@given(seeds, classes, gaps, st.sampled_from(["auto", "c4.4-b", "multi-id3"]))
def test_a_program_equals_walking_to_the_last_bit(seed, n_classes, gap, method):
    frame, labels = mixed(seed, 700, n_classes, gap)
    frame = frame.with_columns(wide=(pl.col("b") * 12).round().cast(str))
    data = training_set(frame, labels)
    model = fit(data, settings_from({"method": method, "n_estimators": 4, "calibrate": False}))
    random = np.random.default_rng(seed)
    for n_rows in (1, 700, 1024, 1025, 3000, 9500):
        matrix = np.array([random.choice(values, n_rows) for values in data.matrix])
        matrix = matrix.compress(~shared_rows(model.compiled, matrix), axis=1)
        arrays = model.compiled, model.probabilities, matrix
        assert np.array_equal(run_program(model.program, *arrays), average(*arrays))


def test_the_worked_example():
    nodes = dict.fromkeys(NODE_TYPES, np.zeros(7)) | {
        "kind": np.array([THRESHOLD] * 3 + [0] * 4),
        "feature": np.array([0, 1, 0, 0, 0, 0, 0]),
        "threshold": np.array([5, 2, 8, 0, 0, 0, 0]),
        "missing": np.array([1, 1, 1, 0, 0, 0, 0]),
        "first_child": np.array([1, 3, 5, 0, 0, 0, 0]),
        "n_children": np.array([2, 2, 2, 0, 0, 0, 0]),
    }
    tree = one_tree(nodes, np.ones((7, 2)), np.empty(0, np.uint8))
    program = compile_program(tree, compile_forest(tree, np.array([-1, -1])))
    after_a = FIRST_BOUNDARY
    assert program.sets[:, [LOW, HIGH, FLIP]].tolist() == [
        [NO_ROWS, ALL_ROWS, 1],
        [NO_ROWS, after_a, 0],
        [after_a, ALL_ROWS, 0],
    ]
    assert (program.ends[[0, 2, 1, 3]] - 3).tolist() == [3, 0, 2, 1]  # node 3 is end 0
