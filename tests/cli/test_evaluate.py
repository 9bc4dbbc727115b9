"""`pet evaluate`: the verdict, segments and money."""

import json
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import pytest

from tests.support.tables import COSTS, loans

EVALUATE = "evaluate", "loans", "rows.csv"


def test_the_verdict_comes_first(in_store, run):
    loans(1000, 9).filter(pl.col("outcome") == "bad").write_csv("rows.csv")
    first = run(*EVALUATE, "--class", "bad").out.splitlines()[0]
    assert "'bad' is too low" in first
    assert "where 100.0% happened" in first


def test_segments_of_columns_that_are_not_features_follow_the_files_conventions(in_store, run):
    days = [f"{date(2024, 1, 1) + timedelta(row // 10):%d/%m/%Y}" for row in range(1000)]
    fees = [f"{row},5" for row in range(1000)]
    rows = loans(1000, 9).with_columns(day=pl.Series(days), fee=pl.Series(fees))
    rows.with_columns(sex=pl.Series(["f", "m", "f", None] * 250)).write_csv("rows.csv")
    Path("costs.json").write_text(json.dumps(COSTS))
    asked = *EVALUATE, "--by", "day", "--by", "fee,sex,Region", "--costs", "costs.json"
    found = run(*asked, "--json").json
    sizes = {(each["column"], each["value"]): each["rows"] for each in found["segments"]}
    assert sizes["day", "2024-01-01 to 2024-01-20"] == sizes["fee", "0.5 to 199.5"] == 200
    assert (sizes["sex", "f"], sizes["sex", "(missing)"]) == (500, 250)
    assert sizes["region", "north"] == (rows["region"] == "north").sum()
    assert sum(found["money"]["actions"].values()) == pytest.approx(1)
    assert "best single action" in run(*asked).out
    assert "By region" in run(*EVALUATE, "--by", "region").out
    assert "no column 'shop'" in run(*EVALUATE, "--by", "shop", ok=False).err


def test_a_plus_crosses_columns_unless_a_column_has_it_in_its_name(in_store, run):
    is_old = pl.col("age") > 40
    loans(60, 9).with_columns(is_old.alias("40+"), shop=pl.lit("a")).write_csv("rows.csv")
    found = run("evaluate", "loans", "rows.csv", "--by", "40+,Shop+40+", "--json").json
    values = [each["value"] for each in found["segments"]]
    assert values == ["false", "true", "a + false", "a + true"]
    assert "nor 'sx'" in run("evaluate", "loans", "rows.csv", "--by", "shop+sx", ok=False).err
