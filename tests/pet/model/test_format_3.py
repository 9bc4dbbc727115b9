"""A model of format 3, with text, a linear term and a whole policy, and its log of format 2."""

import json
import shutil

import polars as pl
from polars.testing import assert_frame_equal

import pet
from pet.decision_log.audit import replay
from pet.decision_log.compaction import settle_all
from pet.decision_log.reading import find_records
from pet.model.storage import checksum_of
from tests.support.paths import ROOT

FIXTURES = ROOT / "tests/fixtures"


def test_the_model_gives_the_answers_that_it_first_gave():
    model = pet.load(FIXTURES / "format-3/auto")
    expected = json.loads((FIXTURES / "format-3/auto.json").read_text())
    assert checksum_of(model) == expected["checksum"]
    results = model.decide(expected["rows"], reasons={"class": "bad", "top": 1}, evidence=True)
    table = pl.DataFrame(expected["results"])
    assert_frame_equal(results.to_frame()[table.columns], table, rel_tol=1e-9)


def test_its_log_opens_and_replays(tmp_path):
    model = pet.load(FIXTURES / "format-3/auto")
    folder = shutil.copytree(FIXTURES / "log-2", tmp_path / "log")
    for _ in ("with a segment", "settled"):
        records = find_records(folder, "claims", "k0")
        assert [(each["caller"], each["channel"]) for each in records] == [("web", "web")] * 2
        for record in records:
            found = replay(record, model)
            assert found.status == "same" and {"points", "grade", "rule"} <= set(found.checked)
        settle_all(folder)
