"""Rankings and capacities at their edges: ties, rounding, and rows that are answered in parts."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from pet.decisions.capacity import assign
from pet.decisions.costs import CostTable, RowCost
from pet.model.calibration import Calibrator
from pet.scoring.batches import FileJob, Part
from pet.scoring.options import parse_options
from pet.scoring.query import Query
from pet.sources.source import TableFile
from tests.support.tables import COSTS, loans

ROWS = loans(60, 3).with_columns(fee=1.0)


@pytest.fixture(scope="module")
def model(fitted):
    return fitted.model_


@pytest.mark.parametrize("options", [{}, {"top": 10}, {"budget": 60, "cost": "fee"}])
def test_a_tie_in_a_ranking_goes_to_the_higher_uncalibrated_probability(model, options):
    saturated = replace(model, calibrator=Calibrator(1.0, 0.01, (-600.0, 0.0)))
    assert len(np.unique(saturated.predict_proba(ROWS)[:, 0])) == 1
    raw = replace(model, calibrator=None).predict_proba(ROWS)[:, 0]
    expected = np.argsort(-raw, kind="stable")[: options.get("top")]
    assert saturated.rank(ROWS, "bad", **options).index.tolist() == expected.tolist()


def test_a_ranked_row_keeps_its_own_reasons_and_evidence(model):
    asked = {"evidence": True, "reasons": {"class": "bad"}}
    alone = model.score(ROWS, **asked).to_frame()
    ranking = model.rank(ROWS, "bad", top=8, **asked).to_frame().drop("rank")
    for name in "uncalibrated", "contribution_1", "remainder", "low_bad":
        assert np.allclose(ranking[name], alone[name].gather(ranking["index"]))


def test_a_row_that_costs_nothing_is_bought_with_no_budget(model):
    rows = ROWS.head(3).with_columns(fee=pl.Series([1.0, 0.0, 2.0]))
    assert model.rank(rows, "bad", budget=0, cost="fee").index.tolist() == [1]


def test_a_streamed_ranking_counts_the_warnings_of_rows_out_in_an_early_round(model, tmp_path):
    rows = ROWS.with_columns(region=pl.lit("mars"))
    rows.write_csv(tmp_path / "rows.csv")
    job = FileJob(Query(model, parse_options("rank", {"class": "bad", "top": 5})))
    [results] = job.results(job.parts(TableFile(tmp_path / "rows.csv")))
    [warning] = results.summary()["warnings"]
    assert "in 55 of the rows" in warning


@pytest.mark.parametrize(("share", "n_rows", "allowed"), [(0.19, 10, 1), (0.29, 100, 29)])
def test_a_share_of_rows_is_rounded_down(share, n_rows, allowed):
    found = assign(["call", "wait"], np.tile([0.0, 1.0], (n_rows, 1)), {"call": share})
    assert (found.limits, (found.chosen == 0).sum()) == ({"call": allowed}, allowed)


@pytest.mark.parametrize("id_type", [pl.Int64, pl.Object])
def test_a_capacity_over_parts_follows_the_priors_and_keeps_the_ids(model, id_type):
    asked = {"costs": COSTS, "capacity": {"decline": 50}, "priors": {"bad": 0.9, "good": 0.1}}
    parts = (
        Part(ROWS[rows], rows, pl.Series(rows.tolist(), dtype=id_type))
        for rows in np.array_split(np.arange(60), 4)
    )
    answers = FileJob(Query(model, parse_options("decide", asked))).results(parts)
    found = [(record["id"], record["action"]) for each in answers for record in each.records()]
    assert found == list(enumerate(model.decide(ROWS, **asked).actions))


def test_the_cost_of_a_chosen_action_has_its_amount_and_its_constant():
    lend = {"bad": RowCost(column="amount", times=0.5, plus=3), "good": -1.0}
    costs = CostTable(["bad", "good"], {"lend": lend, "wait": {"bad": 0.0, "good": 2.0}})
    paid = costs.of_chosen(np.array([0, 1]), {"amount": np.array([10.0, 20.0])})
    assert paid.tolist() == [[8, -1], [0, 2]]
