"""Scoring, inspecting and comparing from the command."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.support.tables import COSTS, loans

FRESH = loans(60, 3).with_columns(key=pl.format("00{}", pl.int_range(60)))


@pytest.fixture(autouse=True)
def files(in_store):
    FRESH.write_csv("fresh.csv")
    Path("costs.json").write_text(json.dumps(COSTS), encoding="utf-8-sig")


def table(outcome):
    return pl.read_csv(io.StringIO(outcome.out), schema_overrides={"id": pl.String})


def test_help_imports_nothing_heavy():
    code = "import sys, pet_cli.main; print({'numpy', 'mlflow', 'polars'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_decide_has_just_the_contracts_columns(run, fitted):
    found = table(run("decide", "loans", "fresh.csv", "--costs", "costs.json", "--id", "key"))
    assert found.columns == [
        *("index", "id", "p_bad", "p_good", "action", "cost_approve", "cost_decline"),
        *("warnings", "version", "checksum"),
    ]
    assert found["id"].equals(FRESH["key"], check_names=False)
    assert found["action"].to_list() == fitted.model_.decide(FRESH, COSTS).actions
    assert found.row(0)[-2:] == (1, fitted.model_.checksum)


def test_the_models_schema_decides_the_types(run):
    shouted = FRESH.rename(str.upper).with_columns(pl.col("REGION").str.to_uppercase())
    Path("odd.csv").write_text("Export\n" + shouted.write_csv(separator=";", decimal_comma=True))
    assert run("score", "loans", "odd.csv").out == run("score", "loans", "fresh.csv").out


@pytest.mark.parametrize("command", ["score", "evaluate"])
def test_standard_input_is_read_as_a_file_is(run, monkeypatch, command):
    expected = run(command, "loans", "fresh.csv").out.replace("fresh.csv", "-")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FRESH.write_csv().encode())))
    assert run(command, "loans", "-").out == expected


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet", "arrow", "jsonl", "xlsx", "json"])
def test_every_output_format(run, fitted, suffix):
    run("score", "loans", "fresh.csv", "-o", path := f"out.{suffix}")
    if suffix == "json":
        found = [r["probabilities"]["bad"] for r in json.loads(Path(path).read_text())["results"]]
    elif suffix == "xlsx":
        found = pl.read_excel(path, engine="openpyxl")["p_bad"]
    else:
        readers = {"parquet": pl.read_parquet, "arrow": pl.read_ipc, "jsonl": pl.read_ndjson}
        found = readers.get(suffix, pl.read_csv)(path)["p_bad"]
    assert np.allclose(found, fitted.predict_proba(FRESH)[:, 0], rtol=0, atol=1e-14)


@pytest.mark.parametrize("extra", [{}, {"group": "region", "value": "amount"}])
def test_a_streamed_ranking_equals_the_ranking_of_the_whole(run, fitted, extra):
    large = pl.concat([loans(70_000, 4)] * 4)
    large.write_parquet("large.parquet")
    options = [part for name, value in extra.items() for part in (f"--{name}", value)]
    outcome = run("rank", "loans", "large.parquet", "--class", "bad", "--top", 50, *options)
    whole = fitted.model_.rank(large, "bad", top=50, **extra).to_frame()
    assert table(outcome).select("index", "rank").rows() == whole.select("index", "rank").rows()
    assert "Expect" in outcome.err


def test_a_bad_row_fails_the_job_and_leaves_the_old_output(run):
    FRESH.with_columns(FRESH["age"].cast(str).scatter([5, 9], "=old")).write_csv("bad.csv")
    Path("out.csv").write_text("earlier")
    failed = run("score", "loans", "bad.csv", "-o", "out.csv", ok=False)
    assert "row 5 (line 7), column 'age'" in failed.err
    assert Path("out.csv").read_text() == "earlier"
    assert not list(Path().glob(".*"))
    assert run("score", "loans", "bad.csv", ok=False).out == ""

    kept = table(run("score", "loans", "bad.csv", "--rejects", "rejects.csv"))
    assert kept["index"].to_list() == [row for row in range(60) if row not in (5, 9)]
    rejects = pl.read_csv("rejects.csv")
    assert rejects.select("index", "age").rows() == [(5, "'=old"), (9, "'=old")]
    assert "not a number" in rejects["reason"][0]


def test_warnings_are_counted_and_strict_refuses_them(run):
    FRESH.with_columns(FRESH["region"].clone().scatter([1, 2], "mars")).write_csv("new.csv")
    assert "'region': unseen category in 2 rows" in run("score", "loans", "new.csv").err
    assert "row 1" in run("score", "loans", "new.csv", "--strict", ok=False).err


def test_evidence_reasons_and_priors(run, fitted):
    asked = "--evidence", "--reasons", "bad", "--priors", "bad=0.1,good=0.9"
    reply = run("decide", "loans", "fresh.csv", "--costs", "costs.json", *asked).json
    options = {"evidence": True, "reasons": {"class": "bad"}, "priors": {"bad": 0.1, "good": 0.9}}
    expected = fitted.model_.decide(FRESH, COSTS, **options).to_dict()
    assert reply == {"model": "loans", "version": 1} | expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("score loans fresh.csv -o fresh.csv", "would lose data"),
        ("score loans absent.csv", "absent.csv: No such file"),
        ("score loans fresh.csv -o nowhere/out.csv", "nowhere/out.csv: No such file"),
        ("score loans fresh.csv --id nobody", "no column 'nobody'"),
        ("score loans@v9 fresh.csv", "no version 9"),
        ("score loans@shadow fresh.csv", "no alias 'shadow'"),
        ("score theirs fresh.csv", "not a PET model"),
        ("score nothing fresh.csv", "no model named"),
        ("rank loans fresh.csv --class ugly", "unknown class 'ugly'"),
        ("decide loans fresh.csv --costs fresh.csv", "not valid JSON"),
        ("train fresh.csv --name a/b --target outcome", "cannot name a model"),
        ("train fresh.csv --name a", "--target"),
        ("train fresh.csv --name a --target outcome --method c5", "unknown method"),
        ("promote loans 2 --margin 2", "2% or 0.02"),
    ],
)
def test_a_failure_is_one_clear_line(run, arguments, message):
    [line] = run(*arguments.split(), ok=False).err.splitlines()
    assert message in line


def test_models_lists_only_ours(run):
    assert run("models", "--json").json["models"] == [
        {"name": "loans", "aliases": {"challenger": 2, "champion": 1}, "versions": [1, 2]},
        {"name": "wide", "aliases": {"challenger": 1, "champion": 1}, "versions": [1]},
    ]


def test_show_prints_a_tree_or_rules_to_a_depth(run):
    text = run("show", "loans@v2", "--depth", 1).out
    assert "every row: P(bad)" in text
    assert "\n|  " in text
    assert "|  |" not in text
    rules = run("show", "loans@v2", "--depth", 2, "--rules", "--json").json["rules"]
    assert sum(float(rule["total"].replace(",", "")) for rule in rules) == pytest.approx(
        1500, abs=1
    )


def test_evaluate_measures_and_warns_of_training_rows(run, fitted):
    from sklearn.metrics import log_loss

    metrics = run("evaluate", "loans", "fresh.csv", "--json").json["metrics"]
    expected = log_loss(FRESH["outcome"], fitted.predict_proba(FRESH))
    assert metrics["test_log_loss"] == pytest.approx(expected)
    loans(1500).write_csv("seen.csv")
    assert "were trained on" in run("evaluate", "loans", "seen.csv").err


def test_compare_and_tests(run):
    for seed in range(3):
        loans(300, seed).write_csv(f"{seed}.csv")
    arguments = [
        "compare",
        "0.csv",
        "1.csv",
        "2.csv",
        "--target",
        "outcome",
        "--methods",
        "c4.5,c4.4-b",
        "--trees",
        "10",
        "--splits",
        "5",
    ]
    by_auc = run(*arguments, "--json").json["contests"][0]
    assert [by_auc[key] for key in ("method", "wins", "wilcoxon_p")] == ["c4.4-b", 3, 0.125]
    assert "3-0-0" in run(*arguments).out
    ranked = table(run("tests", "0.csv", "--target", "outcome", "--at", "region=south"))
    assert set(ranked["feature"]) == {"age", "income", "amount"}
