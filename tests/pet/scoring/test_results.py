"""A result's shapes agree with each other, and with its description."""

import pytest

from service.codecs.replies import REPLIES
from tests.support.tables import COSTS, ROW

ROWS = [ROW, ROW | {"region": "mars", "age": 22}]
ASKED = {"id": "amount", "evidence": True, "reasons": {"class": "bad", "top": 4}}
OWN = {
    "score": lambda model: model.score(ROWS, **ASKED),
    "rank": lambda model: model.rank(ROWS, "bad", value="amount", group="age", **ASKED),
    "leaves": lambda model: model.leaves(ROWS, rules=True, **ASKED),
    "decide": lambda model: model.decide(ROWS, COSTS, **ASKED),
}


@pytest.mark.parametrize("kind", OWN)
def test_a_reply_fits_its_schema_and_a_frame_drops_nothing(fitted, kind):
    results = OWN[kind](fitted.model_)
    REPLIES[kind].model_validate({"model": "loans", "version": 1} | results.to_dict())
    assert list(results.to_pandas()) == results.to_frame().columns
    for record, row in zip(results.records(), results.to_frame().to_dicts(), strict=True):
        evidence, reasons = record["evidence"], record["reasons"]
        assert [row["low_bad"], row["high_bad"]] == evidence["plausible_range"]["bad"]
        assert row.get("action_is_stable") == evidence.get("action_is_stable")
        assert row.get("leaves") == record.get("leaves")
        in_row = [(row[f"reason_{n}"], row[f"contribution_{n}"]) for n in range(1, 5)]
        listed = [(each["feature"], each["contribution"]) for each in reasons["features"]]
        assert in_row == listed + [(None, None)] * (4 - len(listed))
        assert row["value_1"] == str(ROWS[row["index"]][row["reason_1"]])
