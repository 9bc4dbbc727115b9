"""Policies, capacities, budgets and reasons give the same by the command and HTTP as in Python."""

import io
import json
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

import registry
from registry.evidence import load_fingerprints
from registry.loading import load_ref
from registry.store import Store
from service.codecs.replies import REPLIES
from tests.support.service import LocalService, problem
from tests.support.stores import force, mlflow_client
from tests.support.tables import COSTS, loans

REVIEW = COSTS | {"review": {"good": 0.3, "bad": 0.3}}
FRESH = loans(400, 3).drop("outcome")


@pytest.fixture
def files(in_store):
    FRESH.write_csv("fresh.csv")
    Path("costs.json").write_text(json.dumps(REVIEW))


def post_table(service, route, accept="text/csv"):
    headers = {"content-type": "text/csv", "accept": accept}
    return service.post(f"/v1/models/loans/{route}", content=FRESH.write_csv(), headers=headers)


def test_a_policy_is_a_challenger_with_the_same_trees(home, run, fitted):
    registry.log_model(fitted, "loans", test=(test := loans(300, 7), test["outcome"]))
    force("loans", 1)
    FRESH.write_csv("fresh.csv")
    Path("costs.json").write_text(json.dumps(REVIEW))
    assert "no stored policy" in run("decide", "loans", "fresh.csv", ok=False).err
    asked = "policy", "loans", "--costs", "costs.json", "--capacity", "review=5%"
    assert "go together" in run(*asked, ok=False).err
    assert "held to 5%" in run(*asked, "--data", "fresh.csv").out

    first, second = (load_ref(Store(), ref) for ref in ("loans", "loans@challenger"))
    assert second.about.model_copy(update={"fingerprints": first.about.fingerprints}) == first.about
    prints = [load_fingerprints(Store(), each).to_bytes() for each in (first, second)]
    assert prints[0] == prints[1]
    assert "version 1" in mlflow_client().get_model_version("loans", "2").description
    assert registry.set_policy("loans", REVIEW, {"review": 0.05}, FRESH) == 3
    assert registry.load_model("loans@v3").checksum == second.model.checksum

    reply = run("decide", "loans@v2", "fresh.csv", "--json").json
    assert [each["action"] for each in reply["results"]].count("review") == 20
    REPLIES["decide"].model_validate(reply)
    with closing(LocalService(cache_dir=home / "cache")) as service:
        post, body = service.step().post, {"rows": FRESH.to_dicts()}
        assert post("/v1/models/loans@v2/decide", json=body).json() == reply
        assert "no stored policy" in problem(post("/v1/models/loans/decide", json=body), 422)


def test_each_road_gives_the_same_answer(files, run, fitted, tmp_path, monkeypatch):
    monkeypatch.setattr("pet.scoring.batches.RESULT_CELLS", 100)
    model, reasons = fitted.model_, {"class": "bad", "direction": "up"}
    cases = [
        (
            "decide",
            {"costs": REVIEW, "capacity": {"review": 0.05, "decline": 9}, "reasons": reasons},
            "--costs costs.json --capacity review=5% --capacity decline=9 "
            "--reasons bad --reasons-direction up",
            f"costs={json.dumps(REVIEW)}&capacity=review=0.05,decline=9&reasons={json.dumps(reasons)}",
            "prices",
        ),
        (
            "rank",
            {"class": "bad", "budget": 30000.5, "cost": "amount"},
            "--class bad --budget 30000.5 --cost amount",
            "class=bad&budget=30000.5&cost=amount",
            "expected_spend",
        ),
    ]
    with closing(LocalService(cache_dir=tmp_path / "cache")) as service:
        service.step()
        for kind, options, flags, query, total in cases:
            results = getattr(model, kind)(
                FRESH, **{"class_" if k == "class" else k: v for k, v in options.items()}
            )
            reply = service.post(
                f"/v1/models/loans/{kind}", json={"rows": FRESH.to_dicts()} | options
            )
            assert reply.json() == {"model": "loans", "version": 1} | results.to_dict()
            REPLIES[kind].model_validate(reply.json())
            run(kind, "loans", "fresh.csv", *flags.split(), "-o", "out.csv")
            written = Path("out.csv").read_text()
            table = post_table(service, f"{kind}?{query}")
            assert table.text == written
            assert json.loads(table.headers["pet-summary"])[total] == results.summary()[total]
            found, wanted = pl.read_csv(io.StringIO(written)), results.to_frame()
            assert found.columns[:-2] == wanted.columns
            for name in {"index", "action", "reason_1"} & set(wanted.columns):
                assert found[name].equals(wanted[name])


def test_a_capacity_spans_a_folder_and_leaves_out_rejects(files, run, fitted):
    Path("folder").mkdir()
    FRESH.head(300).write_parquet("folder/a.parquet")
    FRESH.tail(100).write_csv("folder/b.csv")
    FRESH.head(1).with_columns(age=pl.lit("old")).write_csv("folder/c.csv")
    flags = "--costs costs.json --capacity review=5% --id region --rejects bad.csv -o out.parquet"
    said = run("decide", "loans", "folder", *flags.split(), "--reasons", "bad").err
    assert "'review' got 20 of 400 rows" in said
    wanted = fitted.model_.decide(FRESH, REVIEW, capacity={"review": 20})
    assert pl.read_parquet("out.parquet")["action"].to_list() == wanted.actions


def test_a_capacity_on_no_rows_gives_no_rows(files, run):
    FRESH.clear().write_csv("none.csv")
    asked = "none.csv", "--costs", "costs.json", "--capacity", "review=5%", "--json"
    assert run("decide", "loans", *asked).json["results"] == []
