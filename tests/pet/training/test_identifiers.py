"""Identifiers are told from quantities and useful codes by what they hold and predict."""

import uuid
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from pet.sources.read_options import ReadOptions
from pet.training.reading import read_for_training
from pet.training.table import Roles
from tests.support.datasets import load, small_names

N = 900
ROWS = np.arange(N)
NOTE = "customer {} wrote to us about a charge"


def texts(pattern, numbers):
    return [pattern.format(number) for number in numbers]


def noise(rows=N):
    return np.random.default_rng(9).integers(2, size=rows)


def read(data, **roles):
    return read_for_training(data, Roles("y", reads_text=False, **roles), ReadOptions())


def screened(values, labels, name="x", copies=1, **roles):
    other = np.random.default_rng(8).random(len(values))
    frame = pl.DataFrame({"other": other, name: values, "y": labels})
    table = read(pl.concat([frame] * copies), **roles)
    return table.features.get_column(name, default=None), " ".join(table.remarks)


IDENTIFIERS = {
    "row number": lambda rng: ROWS + 1,
    "falling, as floats": lambda rng: 5000.0 - ROWS,
    "with gaps": lambda rng: np.sort(rng.choice(3 * N, N, replace=False)),
    "with wide gaps": lambda rng: rng.integers(1, 200, N).cumsum(),
    "uuid": lambda rng: [str(uuid.UUID(bytes=rng.bytes(16))) for _ in ROWS],
    "padded": lambda rng: texts("C{:06}", ROWS),
    "notes": lambda rng: texts(NOTE, ROWS),
}
LABELS = {"random": noise(), "sorted": ROWS // 600, "drifting": noise() & (ROWS > 400)}


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("kind", IDENTIFIERS)
def test_an_identifier_is_left_out_whatever_its_name(kind, labels, copies):
    values = IDENTIFIERS[kind](np.random.default_rng(0))
    kept, said = screened(values, LABELS[labels], "amount", copies)
    assert kept is None
    assert "Left out 'amount'" in said


def test_a_shuffled_counter_is_kept_only_if_it_predicts_or_the_rows_are_too_few_to_tell():
    ranks = np.random.default_rng(0).permutation(N)
    assert screened(ranks, noise(N), "amount")[0] is None
    assert screened(ranks[:80], noise(80), "amount")[0] is not None
    labels = np.random.default_rng(1).random(N) < 0.3 + 0.4 * ranks / N
    assert screened(ranks, np.where(labels, "bad", "good"), "customer_id")[0] is not None


QUANTITIES = {
    "long and even": lambda rng: rng.integers(10**6, 10**7, N),
    "sorted amounts": lambda rng: np.sort(rng.lognormal(15, 1, N).round()),
    "sorted even amounts": lambda rng: np.sort(rng.integers(10**6, 10**9, N)),
    "sorted ages": lambda rng: np.sort(rng.integers(18, 80, N)),
    "sorted fractions": lambda rng: ROWS / 7,
    "products": lambda rng: texts("P{:08}", rng.integers(30, size=N)),
    "long answers": lambda rng: texts("I agree with statement {} in part", rng.integers(3, size=N)),
}


@pytest.mark.parametrize("rows", [20, 80, N])
@pytest.mark.parametrize("kind", QUANTITIES)
def test_what_predicts_nothing_alone_is_still_kept(kind, rows):
    values = QUANTITIES[kind](np.random.default_rng(0))[:rows]
    kept, said = screened(values, noise(rows), "customer_id")
    assert kept.to_list() == list(values)
    assert "--group" not in said


def test_a_rank_that_predicts_is_kept_though_each_class_is_sorted_by_it():
    labels = np.random.default_rng(0).random(N) < ROWS / N
    order = np.argsort(labels, kind="stable")
    kept, said = screened(ROWS[order], labels[order])
    assert (kept.to_list(), said) == (ROWS[order].tolist(), "")


def test_a_row_number_that_starts_again_is_left_out():
    assert screened(ROWS % 500, noise())[0] is None


CUSTOMERS = np.random.default_rng(1).permutation(ROWS // 5)


@pytest.mark.parametrize("values", [texts("C{:06}", CUSTOMERS), CUSTOMERS * 7919 % 100_003])
def test_a_repeating_identifier_that_predicts_is_kept_with_advice(values):
    labels = noise()[CUSTOMERS]
    kept, said = screened(values, labels)
    assert kept is not None
    assert "--group x" in said
    assert screened(values, labels, group="x") == (None, "")


@pytest.mark.parametrize("values", [texts("C{:06}", CUSTOMERS), ROWS // 5])
def test_one_that_does_not_is_left_out_with_advice(values):
    kept, said = screened(values, noise())
    assert kept is None
    assert "--group x" in said


def test_the_many_categories_of_a_table_of_counts_are_kept():
    frame = pl.DataFrame({"shop": texts("S{}", ROWS // 2), "n": 50 + ROWS % 7, "y": ROWS % 2})
    assert read(frame, weight="n").features.columns == ["shop"]


def test_stock_phrases_that_predict_are_kept_without_the_free_text_among_them():
    labels = noise()
    stock = np.where(labels, "late", "fine")
    kept, said = screened(np.where(ROWS % 3, stock, texts(NOTE, ROWS)), labels)
    assert kept.to_list() == np.where(ROWS % 3, stock, None).tolist()
    assert "300 rare texts as missing" in said


def test_a_customers_note_on_each_of_their_rows_is_left_out():
    assert screened(texts(NOTE, CUSTOMERS), noise()[CUSTOMERS])[0] is None


def test_a_declared_kind_keeps_a_column():
    assert screened(ROWS, noise(), kinds={"x": "numeric"})[0].to_list() == ROWS.tolist()


def test_only_a_partition_that_follows_the_time_is_left_out(tmp_path):
    rng = np.random.default_rng(0)
    days = [date(2023, 1, 1) + timedelta(int(day)) for day in rng.integers(700, size=N)]
    frame = pl.DataFrame({"day": days, "x": rng.random(N), "y": noise()}).with_columns(
        month=pl.col("day").dt.strftime("%Y-%m"), region=rng.choice(["north", "south"], N)
    )
    for (month, region), part in frame.group_by("month", "region"):
        folder = tmp_path / f"month={month}" / f"region={region}"
        folder.mkdir(parents=True)
        part.drop("month", "region").write_parquet(folder / "part.parquet")
    assert read(tmp_path, time="day").features.columns == ["x", "region"]
    assert "month" in read(tmp_path).features
    assert "month" in read(frame, time="day").features


def test_the_decision_logs_own_columns_are_no_features():
    own = ["decision_id", "time", "id", "record_version", "checksum", "p_0", "p_1", "action"]
    own += ["rank", "query", "options", "applied", "request_id", "acted_on"]
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({name: rng.random(N) for name in [*own, "version", "p_value"]})
    frame = frame.with_columns(y=noise())
    assert read(frame).features.columns == ["version", "p_value"]
    assert read(frame.drop("checksum")).features.width == frame.width - 2


def test_no_feature_of_a_real_table_is_left_out(data):
    for name in [*small_names(data), *(path.stem for path in data.glob("large/*.parquet"))]:
        table = load(data, name).split()[0]
        filled = [column.name for column in table.features if column.count()]
        assert read(table.features.with_columns(y=table.labels)).features.columns == filled, name


@pytest.mark.parametrize("usual", ["none", None])
def test_a_few_notes_among_plain_cells_are_not_stored(usual):
    values = [f"call client {row} about illness" if row % 60 == 0 else usual for row in range(N)]
    assert screened(values, noise(N), "note")[0] is None
