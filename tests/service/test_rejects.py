"""With `rejects`, a batch's bad rows are listed and the rest are answered."""

import io

import pandas as pd
import polars as pl
import pytest

import registry
from service.codecs.replies import REPLIES
from tests.support.tables import COSTS, loans

GOOD = loans(600, 4).drop("outcome").with_columns(key=pl.format("k{}", pl.int_range(600)))
BAD = {0: {"age": "old"}, 7: {"age": "old", "amount": "much"}, 599: {"income": "1e999"}}
ROWS = [row | BAD.get(at, {}) for at, row in enumerate(GOOD.to_dicts())]
TEXTS = pl.DataFrame([{k: None if v is None else str(v) for k, v in row.items()} for row in ROWS])
PLACES = [at for at in range(600) if at not in BAD]
ASKED = {
    "score": {"reasons": {"class": "bad"}},
    "rank": {"class": "bad", "top": 9},
    "decide": {"costs": COSTS, "capacity": {"decline": 0.1}},
    "leaves": {},
}


@pytest.mark.parametrize("kind", ASKED)
def test_the_rest_are_answered_under_their_own_indexes(local, kind):
    rows = [*ROWS, {"age": 3, "key": "short"}, 5]
    route = f"/v1/models/loans@v2/{kind}"
    asked = ASKED[kind] | {"id": "key"}
    assert local.post(route, json=asked | {"rows": rows}).status_code == 422
    reply = local.post(route, json=asked | {"rows": rows, "rejects": True}).json()
    REPLIES[kind].model_validate(reply)
    listed = [(each["index"], each.get("id")) for each in reply["rejects"]]
    assert listed == [(0, "k0"), (7, "k7"), (599, "k599"), (600, "short"), (601, None)]
    assert "age: " in (reason := reply["rejects"][1]["reason"]) and "amount: " in reason
    alone = local.post(route, json=asked | {"rows": [ROWS[at] for at in PLACES], "rejects": True})
    assert alone.json()["rejects"] == []
    expected = [each | {"index": PLACES[each["index"]]} for each in alone.json()["results"]]
    assert reply["results"] == expected


def test_a_batch_of_only_bad_rows_is_answered(local):
    for rows in [ROWS[0]], [None]:
        reply = local.score(rows=rows, rejects=True).json()
        assert (reply["results"], len(reply["rejects"])) == ([], 1)


def test_a_table_has_a_row_for_each_reject_and_the_log_has_none(limited, tmp_path, monkeypatch):
    monkeypatch.setenv("PET_DECISION_LOG", str(tmp_path / "log"))
    headers = {"content-type": "text/csv", "accept": "text/csv"}
    route = "/v1/models/loans/score?rejects&id=key"
    reply = limited().post(route, content=TEXTS.write_csv(), headers=headers)
    table = pl.read_csv(io.BytesIO(reply.content))
    assert table["id"].equals(GOOD["key"], check_names=False)
    assert table["p_bad"].is_null().arg_true().to_list() == list(BAD)
    assert table["rejected"].is_not_null().arg_true().to_list() == list(BAD)
    assert set(registry.read_log("loans")["decision_id"]) == set(table["decision_id"].drop_nulls())


def test_mlflows_predictions_keep_their_places(local):
    body = {"dataframe_records": ROWS, "params": {"rejects": True}}
    reply = local.post("/v1/models/loans/invocations", json=body).json()
    whole = local.score(rows=GOOD.to_dicts()).json()["results"]
    expected = [None if at in BAD else each["probabilities"] for at, each in enumerate(whole)]
    assert reply["predictions"] == expected
    assert [each["index"] for each in reply["rejects"]] == list(BAD)


@pytest.mark.parametrize("rows", [ROWS, TEXTS, pd.DataFrame(ROWS, index=range(1000, 1600))])
def test_python_lists_them_too(fitted, rows):
    results = fitted.model_.score(rows, id="key", rejects=True)
    assert [(each.index, each.id) for each in results.rejects] == [(at, f"k{at}") for at in BAD]
    assert results.index.tolist() == PLACES
    assert (results.probabilities == fitted.predict_proba(GOOD[PLACES])).all()
    if isinstance(rows, pd.DataFrame):
        assert results.to_pandas().index.tolist() == [1000 + at for at in PLACES]
