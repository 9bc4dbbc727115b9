"""Measuring a table in many blocks gives what one block does."""

import json
import os
import threading
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import pet
import registry
from pet.errors import RowError
from pet.evaluation import assessment, recalibration
from pet.evaluation.evaluation_data import EvaluationData
from pet.evaluation.matrix import Matrix
from pet.learners.copies import group_repeats
from pet.model.calibration import apply, fit_calibrator
from pet.sources import blocks
from pet.tables.training_set import training_set
from registry.evidence import evaluate_version
from tests.support.tables import loans

COSTS = {
    "approve": {"good": 0, "bad": {"column": "amount", "times": 0.001}},
    "decline": {"good": 1, "bad": 0},
    "review": {"good": 0.3, "bad": 0.3},
}


@pytest.fixture
def in_blocks(monkeypatch):
    """From its call on, all but the first hundred rows go through scratch space."""
    return lambda: monkeypatch.setattr(blocks, "BLOCK_ROWS", 100)


@pytest.fixture
def versions(home, no_charts, fitted):
    """A champion with a capacity, and a challenger that reads one more column."""
    registry.promote("m", registry.log_model(fitted, "m", target="outcome"))
    registry.set_policy("m@v1", COSTS, {"review": 0.1}, loans(500, 7))
    registry.promote("m", 2, force=True, reason="a policy")
    rows = recent(600, 8).drop_nulls("outcome")
    other = pet.learner("bag", n_estimators=5).fit(rows["age", "income", "branch"], rows["outcome"])
    registry.log_model(other, "m", target="outcome")


def recent(n_rows=1200, seed=5):
    """Rows as a log gives them: with repeats, retries, gaps, groups and weights."""
    rows = loans(n_rows, seed)
    place = pl.int_range(pl.len())
    return pl.concat([rows, rows[:40]]).with_columns(
        pl.when(place % 50 > 0).then("outcome"),
        branch=pl.format("b{}", place % 7),
        customer=place // 3,
        weight=1 + place % 4 / 2,
        acted_on=place % 31 > 0,
    )


def write_parts(rows, folder="recent"):
    Path(folder).mkdir()
    for number, part in enumerate(rows.iter_slices(70)):
        part.write_csv(f"{folder}/{number:03}.csv")
    return folder


def rounded(found):
    return json.loads(json.dumps(found), parse_float=lambda text: round(float(text), 8))


@pytest.mark.parametrize("roles", [{}, {"weight": "weight", "group": "customer"}])
def test_many_blocks_give_what_one_does(versions, in_blocks, roles):
    folder = write_parts(recent())

    def findings():
        data = EvaluationData(folder, **roles)
        _, found = evaluate_version("m@v2", data, ["region", "branch"], None, None)
        asked = {"data": folder, "dry_run": True, "allow_breaking": True, **roles}
        made = registry.recalibrate("m@v2", folder, **roles)
        gates = [registry.promote("m", version, **asked).evidence for version in (3, made)]
        assert all("verdict" in gate for gate in gates)
        assert found.money
        return rounded([found.to_dict(), gates]), roles or found.report()

    whole = findings()
    in_blocks()
    assert findings() == whole


def test_a_fault_in_a_late_block_is_placed_in_its_file(versions, in_blocks):
    rows = recent().with_columns(pl.col("age").cast(pl.String))
    rows[701, "age"] = "old"
    in_blocks()
    with pytest.raises(RowError, match=r"row 701 \(line 3\), column 'age'.*010\.csv"):
        registry.recalibrate("m@v1", write_parts(rows))


def test_the_gate_reads_a_pipe_once_with_or_without_labels(versions, in_blocks):
    in_blocks()
    os.mkfifo("pipe")
    asked = {"dry_run": True, "allow_breaking": True}
    for rows in recent(), recent().drop("outcome"):
        feed = threading.Thread(
            target=Path("pipe").write_text, args=[rows.write_csv()], daemon=True
        )
        feed.start()
        piped = registry.promote("m", 3, data="pipe", **asked)
        given = registry.promote("m", 3, data=rows, **asked)
        assert piped.decisions == given.decisions
        assert piped.would_promote == given.would_promote
        assert piped.decisions.rows == rows["acted_on"].sum()


def test_progress_is_shown_and_an_interruption_registers_nothing(versions, in_blocks):
    def start(doing):
        def advance(done, total=None):
            if doing == "Scoring out of fold" and 0 < done < total:
                raise KeyboardInterrupt

        return advance

    in_blocks()
    with blocks.showing(start), pytest.raises(KeyboardInterrupt):
        registry.recalibrate("m@v1", recent())
    assert registry.recalibrate("m@v1", recent()) == 4


@pytest.mark.parametrize("columns", [["region"], ["age", "region"], ["age", "income", "amount"]])
def test_repeats_are_grouped_as_in_a_whole_table(in_blocks, columns):
    rows = recent().drop_nulls("outcome")
    data = training_set(rows[columns], rows["outcome"])
    in_blocks()
    matrix = Matrix.encoded(data.schema, blocks.Blocks(rows.iter_slices(100)))
    groups = matrix.sample(data.labels, data.row_weights, None, None).groups
    assert np.array_equal(groups, group_repeats(data).row_groups)


def test_cells_of_mixed_types_stay_in_memory(in_blocks):
    in_blocks()
    frame = pl.DataFrame([pl.Series("x", [1, "a"] * 100, pl.Object)])
    assert [block["x"][1] for block in blocks.Blocks([frame, frame])] == ["a", "a"]


def test_a_report_explains_on_a_sample_that_holds_a_rare_class(fitted, monkeypatch):
    monkeypatch.setattr(assessment, "SAMPLE_ROWS", 100)
    found = pet.evaluate(fitted, loans(1000, 3), ["bad"] * 2 + ["good"] * 998)
    assert np.bincount(found.assessment.sampled().labels).tolist() == [1, 100]
    assert "an even sample of 101 of the measured rows" in found.report()


def test_a_calibrator_of_thinned_rows_is_that_of_all(monkeypatch):
    random = np.random.default_rng(0)
    risk = random.beta(1, 12, 200_000)
    raw = np.column_stack([1 - risk, risk])
    rows = raw, (random.random(len(risk)) < risk**1.2).astype(int), random.uniform(1, 2, len(risk))
    monkeypatch.setattr(recalibration, "MAX_FITTED", 50_000)
    thinned = recalibration._thinned(*rows)
    assert len(thinned[1]) <= 50_002
    ours, exact = (apply(fit_calibrator(*each)[0], raw)[:, 1] for each in (thinned, rows))
    assert np.mean(abs(ours / exact - 1)) < 0.01
