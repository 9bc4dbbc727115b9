"""Columns that give the label away are named, and honest columns are not."""

import numpy as np
import polars as pl
import pytest

from pet.tables.training_set import training_set
from pet.training.remarks import leak_remarks

LEAKS = {
    "copy": lambda y, rng: np.char.add("was ", y.astype(str)),
    "recoded": lambda y, rng: (y * 7 + 3) % 101,
    "category": lambda y, rng: (y * 3 + rng.integers(3, size=len(y))).astype(str),
    "score": lambda y, rng: y + rng.normal(0, 0.1, len(y)),
    "filled": lambda y, rng: np.where(y == 1, rng.random(len(y)), np.nan),
}


def remarks(y, groups=None, **columns):
    return leak_remarks(training_set(pl.DataFrame(columns), y, groups=groups))


@pytest.mark.parametrize("leak", LEAKS)
@pytest.mark.parametrize(
    ("rows", "shares"), [(150, [0.6, 0.4]), (30_000, [0.999, 0.001]), (3000, [0.025] * 40)]
)
def test_a_leak_is_named(leak, rows, shares):
    rng = np.random.default_rng(0)
    y = rng.choice(len(shares), rows, p=shares)
    [remark] = remarks(y, honest=y + rng.normal(0, 1, rows), later=LEAKS[leak](y, rng))
    assert "'later' gives the label away" in remark
    assert "--drop later" in remark


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("rows", [6, 12, 60, 2000])
def test_wide_sparse_and_copied_columns_are_no_leaks(rows, copies):
    rng = np.random.default_rng(1)
    columns = {
        "wide": rng.permutation(rows).astype(str),
        "measured": rng.random(rows),
        "sparse": np.where(rng.random(rows) < 0.1, 1.0, np.nan),
        "constant": np.ones(rows),
    }
    y = np.arange(rows) % 2
    assert not remarks(y.repeat(copies), **{n: c.repeat(copies) for n, c in columns.items()})


@pytest.mark.parametrize(("wrong", "warnings"), [(0.035, 1), (0.1, 0)])
def test_a_near_leak_is_named_and_a_strong_column_is_not(wrong, warnings):
    rng = np.random.default_rng(3)
    y = rng.integers(2, size=1200)
    won = (y ^ (rng.random(1200) < wrong)) * rng.integers(1, 5, 1200)
    assert len(remarks(y, won=won)) == warnings


@pytest.mark.parametrize(("elsewhere", "warnings"), [(0, 1), (0.05, 0)])
def test_a_column_filled_for_half_of_one_class_alone_is_named(elsewhere, warnings):
    rng = np.random.default_rng(4)
    y = rng.random(2000) < 0.2
    is_filled = rng.random(2000) < np.where(y, 0.5, elsewhere)
    assert len(remarks(y, recovered=np.where(is_filled, rng.random(2000), np.nan))) == warnings


def test_what_only_tells_groups_apart_is_no_leak():
    rng = np.random.default_rng(2)
    groups = np.arange(3000) // 30
    y, income = rng.integers(2, size=100)[groups], rng.random(100)[groups]
    assert not remarks(y, groups, income=income)
