"""Rules that share their work say what a rule made from nothing says."""

import numpy as np
import polars as pl
import pytest

import pet
from pet.explanations import rules
from pet.tables.encoding import encode
from pet.tables.rows import Rows
from tests.support.generated import draw_table


@pytest.mark.parametrize("remembered", [rules.MAX_REMEMBERED, 5])
def test_a_rows_rules_do_not_depend_on_the_rows_before_it(monkeypatch, remembered):
    monkeypatch.setattr(rules, "MAX_REMEMBERED", remembered)
    table = draw_table(400, 8, 2, 0).with_columns(pl.when(pl.col.x1 < 1).then(pl.col.x0))
    model = pet.learner("bag", n_estimators=3).fit(table.drop("class"), table["class"]).model_
    rows = table.head(24).to_dicts()
    for row, change in zip(rows[::4], [{"x1": None}, {"x3": "new"}, {"x2": -1}] * 2, strict=True):
        row |= change
    matrix = encode(model.schema, Rows(rows, model.schema.kinds)).matrix
    assert np.isnan(matrix).any()
    for record, values in zip(model.leaves(rows, rules=True).records(), matrix.T, strict=True):
        for leaf in record["leaves"]:
            node = int(model.forest.roots[leaf["tree"]]) + leaf["leaf"]
            assert leaf["rule"] == rules.rule(model, node, values)
