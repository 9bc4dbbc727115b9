"""Texts in the log, beside the categories of an earlier version."""

import polars as pl
import pytest

import pet
from pet.decision_log.audit import replay
from pet.decision_log.blocks import Origin
from pet.decision_log.format import new_name
from pet.decision_log.reading import LogTable, read_log
from tests.support.logs import answered
from tests.support.text_tables import claims


@pytest.mark.parametrize("is_settled", [False, True])
def test_a_column_of_categories_and_then_of_text_is_one_column(log, is_settled):
    table, labels = claims(300)
    table = table.select("tags", "age")
    rows = [{"tags": tags, "age": 30} for tags in ("new, urgent", "unheard of", None)]
    models = {}
    for version, kind in enumerate(("categorical", "text"), 1):
        fitted = pet.learner(n_estimators=10, **{kind: ["tags"]}).fit(table, labels)
        models[version] = fitted.model_
        recorder, blocks = answered(fitted, rows)
        log.write("m", version, recorder, Origin(*new_name()), blocks)
    if is_settled:
        log.settle()
        assert pl.read_parquet(list(log.folder.rglob("*.parquet")))["tags"].count() == 4
    batches = list(read_log(log.folder, "m"))
    whole = pl.concat(map(LogTable(batches).fit, batches))
    assert whole["tags"].to_list() == 2 * [row["tags"] for row in rows]
    for record in whole.to_dicts():
        assert replay(record, models[record["version"]]).status == "same"
