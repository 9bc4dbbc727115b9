"""The limits on a request's rows, work and reply."""

import polars as pl
import pytest

from tests.support.service import SCORE, chances, problem
from tests.support.tables import ROW

ASKED = {"score": {}, "rank": {"class": "1"}, "leaves": {}}
ASKED["decide"] = {"costs": {"act": {"0": 1, "1": 0, "2": 3}}}


@pytest.mark.parametrize(
    ("setting", "limit", "message"),
    [
        ("max_rows", 5, "over 5 rows"),
        ("max_cells", 5 * 4, "over 20"),
        ("max_reply_values", 5 * 2, "over 10 values"),
    ],
)
def test_five_rows_pass_and_six_do_not(limited, setting, limit, message):
    service = limited(**{setting: limit})

    def as_csv(n_rows):
        body = pl.DataFrame([ROW] * n_rows).write_csv()
        return service.post(SCORE, content=body, headers={"content-type": "text/csv"})

    for post in (lambda n_rows: service.score(rows=[ROW] * n_rows), as_csv):
        assert len(chances(post(5))) == 5
        assert message in problem(post(6), 413)


@pytest.mark.parametrize(("rules", "n_rows"), [(False, 80), (True, 2)])
def test_leaves_are_limited_and_more_so_with_rules(limited, rules, n_rows):
    service = limited(max_leaves=80)

    def post(n_rows):
        body = {"rows": [ROW] * n_rows, "rules": rules}
        return service.post("/v1/models/loans@v2/leaves", json=body)

    assert len(chances(post(n_rows))) == n_rows
    assert f"more than {n_rows} leaves" in problem(post(n_rows + 1), 413)


def test_nodes_are_limited_in_all_and_for_each_row(limited):
    assert "nodes" in problem(limited(max_nodes=1, max_nodes_per_row_and_tree=1).score(), 413)
    assert chances(limited(max_nodes=1).score())
    assert chances(limited(max_nodes_per_row_and_tree=1).score())


def test_nesting_is_limited(limited):
    service = limited(max_depth=5)
    assert chances(service.score(rows=[ROW | {"unused": [[1]]}]))
    assert "over 5 levels" in problem(service.score(rows=[ROW | {"unused": [[[1]]]}]), 422)


@pytest.mark.parametrize("route", ASKED)
@pytest.mark.parametrize("extra", [{}, {"evidence": True, "reasons": {"class": "0"}}])
def test_work_on_rows_of_nothing_is_bounded(local, route, extra):
    def post(n_rows):
        body = {"rows": [dict.fromkeys("abcde") | {"e": 1}] * n_rows, **ASKED[route], **extra}
        return local.post(f"/v1/models/wide/{route}", json=body)

    assert 0 < chances(post(1), "0")[0] < 1
    assert "missing values" in problem(post(5000), 413)
