"""Large tables, with the sizes made small: read a block at a time, spilled, and in stages."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import pet
from pet.evaluation.fingerprints import Fingerprints
from pet.learners.factory import ONE_THREAD
from pet.learners.large.learner import fit_large
from pet.learners.methods import settings_from
from pet.learners.time_order import direction_of_time
from pet.sources.read_options import ReadOptions
from pet.spill import Spill
from pet.training.reading import TrainingSource
from pet.training.streaming import stream
from pet.training.table import Roles
from pet.trees.predict.averaging import ends
from tests.support.large import make_small

N = 12_000
AUTO = settings_from({})


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    make_small(monkeypatch)


def orders(n_rows=N, seed=0, rate=-1.5):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, n_rows)).round(3)
    shop = random.integers(80, size=n_rows)
    truth = expit(rate + a * b + np.sin(shop))
    label = np.where(random.random(n_rows) < truth, "bad", "good")
    return pl.DataFrame({"a": a, "b": b, "shop": [f"s{n}" for n in shop], "y": label}), truth


def streamed(data, horizon=None, **roles):
    source = TrainingSource(data, Roles("y", **roles), ReadOptions(), may_stream=True)
    return stream(source, AUTO, horizon)


def fitted(data, **roles):
    return fit_large(streamed(data, **roles).blocks, AUTO, ONE_THREAD)


def test_it_comes_near_the_truth_and_remembers_every_row(monkeypatch):
    table, _ = orders()
    fresh, truth = orders(3000, 1)
    large = pet.learner().fit(table.drop("y"), table["y"])
    monkeypatch.undo()
    whole = pet.learner(n_estimators=5).fit(table.drop("y"), table["y"])
    error = np.abs(large.predict_proba(fresh)[:, 0] - truth).mean()
    assert large.model_.checksum != whole.model_.checksum
    assert error < 0.55 * np.abs(truth - truth.mean()).mean()
    assert np.array_equal(large.fingerprints_.hashes, whole.fingerprints_.hashes)
    assert large.model_.frequencies == whole.model_.frequencies


def test_one_model_from_a_frame_a_file_or_a_folder_on_any_threads(tmp_path, monkeypatch):
    table, _ = orders()
    expected = fitted(table).model.checksum
    monkeypatch.setattr("pet.spill.BUDGET", 50_000)
    table.write_csv(tmp_path / "orders.csv")
    (tmp_path / "parts").mkdir()
    for number, part in enumerate(table.iter_slices(1777)):
        part.write_parquet(tmp_path / f"parts/{number}.parquet")
    assert fitted(tmp_path / "orders.csv").model.checksum == expected
    assert fitted(tmp_path / "parts").model.checksum == expected
    assert pet.learner(n_jobs=3).fit(table.drop("y"), table["y"]).model_.checksum == expected


def test_leaves_and_rates_count_every_real_row_though_the_sample_favours_a_rare_class():
    table, _ = orders(rate=-4.5)
    model = fitted(table).model
    data = TrainingSource(table, Roles("y"), ReadOptions()).whole().for_training()
    reached = ends(model.compiled, data.matrix).nodes.reshape(N, -1)
    counts = np.zeros(model.forest.counts.shape)
    np.add.at(counts, (reached, data.labels[:, None]), 1)
    is_leaf = model.forest.n_children == 0
    assert np.array_equal(model.forest.counts[is_leaf], counts[is_leaf])
    assert model.counts_are == "training rows"
    derivation = model.correction.derivation
    assert derivation.counts[derivation.keys % 256 == 0].sum() == N
    mean = model.predict_proba(table)[:, 0].mean()
    assert mean == pytest.approx(np.mean(data.labels == 0), rel=0.15)


def test_what_the_sample_lacks_is_still_known():
    table, _ = orders()
    table[7, "shop"], table[8, "shop"], table[9, "shop"] = "Rare", "rare", "S3"
    table[10, "a"], table[11, "b"], table[12, "y"], table[13, "y"] = None, 99.0, "odd", None
    found = streamed(table)
    assert 7 not in found.sample.batch.places
    a, b, shop = found.blocks.schema.features
    assert (a.has_missing, b.has_missing, shop.has_missing) == (True, False, False)
    assert b.distribution.high == 99
    assert len(shop.categories) == 81
    assert found.blocks.classes == ("bad", "good", "odd")
    assert len(found.blocks) == shop.distribution.rows == N - 1
    assert "Left out 1 unlabelled row." in found.remarks


def test_a_bad_cell_outside_the_sample_is_named_by_its_line(tmp_path):
    table = orders()[0].with_columns(pl.col("a").cast(pl.String))
    table[7, "a"] = "12 or so"
    table.write_csv(tmp_path / "orders.csv")
    with pytest.raises(pet.RowError, match=r"line 9.*'a'.*12 or so"):
        streamed(tmp_path / "orders.csv")


def test_copies_and_groups_are_not_parted_by_the_hold_out():
    table = orders(N // 2)[0].with_columns(customer=pl.int_range(N // 2) // 3)
    twice = pl.concat([table, table]).drop("customer")
    assert set(np.unique(fitted(twice).held.keys, return_counts=True)[1]) <= {2, 4}
    held = fitted(table, group="customer").held
    assert set(np.bincount(held.positions // 3)) == {0, 3}


def test_the_latest_rows_are_held_out_and_the_young_left_out():
    now = datetime.now(UTC)
    days = np.random.default_rng(0).integers(100, size=N)
    table = orders()[0].with_columns(at=pl.Series([now - timedelta(int(d), 60) for d in days]))
    found = streamed(table, timedelta(10), time="at")
    assert len(found.blocks) == np.sum(days >= 10)
    held = fit_large(found.blocks, AUTO, ONE_THREAD).held
    assert 10 == days[held.positions].min() <= days[held.positions].max() < 21


def test_what_only_the_latest_rows_have_is_learned():
    table, _ = orders()
    signal = pl.when(pl.int_range(N) > 0.92 * N).then((pl.col("y") == "bad").cast(float))
    table = table.with_columns(at=pl.int_range(N) * 1.5, signal=signal)
    model = fitted(table, time="at").model
    low, high = (
        model.predict_proba(table[:200].with_columns(signal=pl.lit(value)))[:, 0].mean()
        for value in (0.0, 1.0)
    )
    assert high > 3 * low


def test_a_table_sorted_by_label_is_not_in_time_order_whatever_its_dates():
    days = pl.date(2024, 1, 1) + pl.duration(hours=pl.int_range(N) * 24)
    table = orders(rate=-4.5)[0].with_columns(day=days).sort("y", maintain_order=True)
    data = TrainingSource(table, Roles("y"), ReadOptions()).whole().for_training()
    assert direction_of_time(data, np.full((N, 2), 0.5)) == 0


def test_weights_constraints_and_text_hold():
    table, _ = orders()
    is_bad = (table["y"] == "bad").to_numpy()
    is_told = is_bad & (np.arange(N) % 2 == 0)
    rows = table.drop("y").with_columns(note=np.where(is_told, "wants a refund", "all is well"))
    learner = pet.learner(text=["note"], monotonic_cst={"a": 1}, weights_are="importance")
    model = learner.fit(rows, table["y"], sample_weight=np.where(is_bad, 0.5, 2.0)).model_
    share = 0.5 * is_bad.sum() / (0.5 * is_bad.sum() + 2 * (~is_bad).sum())
    assert model.frequencies[0] == pytest.approx(share, rel=1e-6)
    grid = pl.DataFrame({"a": np.linspace(-3, 3, 50), "b": 1.0, "shop": "s1", "note": "all well"})
    assert np.all(np.diff(model.predict_proba(grid)[:, 1]) >= -1e-12)
    assert model.predict_proba(grid.with_columns(note=pl.lit("wants a refund")))[:, 0].min() > 0.8


def test_a_table_of_noise_or_of_one_value_gets_its_base_rate():
    random = np.random.default_rng(0)
    labels = random.random(N) < 0.3
    for values in random.normal(size=N), np.ones(N):
        model = pet.learner().fit({"x": values}, labels).model_
        assert model.predict_proba({"x": values[:50]})[:, 1] == pytest.approx(0.3, abs=0.06)


def test_a_method_that_needs_memory_is_refused_past_the_limit(monkeypatch):
    monkeypatch.setattr("pet.training.reading.MAX_CELLS", 10_000)
    table, _ = orders()
    with pytest.raises(pet.LimitError, match="2,500 rows of these columns"):
        pet.learner("c4.4").fit(table.drop("y"), table["y"])


def test_fingerprints_of_parts_are_those_of_the_whole(monkeypatch):
    monkeypatch.setattr("pet.evaluation.fingerprints.MAX_HASHES", 50)
    matrix = np.random.default_rng(0).integers(200, size=(1, 600)).astype(float)
    first, second, third = map(Fingerprints.of, np.split(matrix, 3, axis=1))
    found, expected = first.joined(second).joined(third), Fingerprints.of(matrix)
    assert np.array_equal([found.hashes, found.counts], [expected.hashes, expected.counts])


def test_scratch_space_gives_back_what_was_last_put(monkeypatch):
    monkeypatch.setattr("pet.spill.BUDGET", 100)
    spill = Spill()
    for key, size in [("a", 10), ("b", 50), ("c", 50), ("b", 80), ("c", 20), ("a", 10)]:
        spill.put(key, np.arange(size), 8 * size)
    assert [len(spill.get(key)) for key in "abc"] == [10, 80, 20]
