"""Evidence is the same whichever scorer works it out, and its range mostly holds the truth."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest

import pet
from pet.errors import ModelFileError
from pet.model.uncertainty import Uncertainty
from tests.support.generated import HELD_OUT, draw_rows
from tests.support.paths import ROOT
from tests.support.tables import loans


@pytest.mark.parametrize("method", ["auto", "c4.4-b", "tree"])
def test_a_rows_evidence_does_not_depend_on_its_batch(method):
    past, rows = loans(500, 1), loans(3000, 2)
    model = pet.learner(method).fit(past.drop("outcome"), past["outcome"]).model_
    together = model.score(rows, evidence=True).records()[:60]
    alone = [model.score(rows[row], evidence=True).records()[0] for row in range(60)]
    assert [each["evidence"] for each in together] == [each["evidence"] for each in alone]


@cache
def fitted(method, name):
    rows, labels, _ = draw_rows(HELD_OUT[name], 1000, 0)
    texts = ["text"] if "text" in rows else None
    return pet.learner(method, calibrate=method != "tree", text=texts).fit(rows, labels).model_


def ranges(model, rows):
    found = model.score(rows, evidence=True).evidence
    return np.array([found.low[:, 1], found.high[:, 1]])


@pytest.mark.parametrize(
    ("method", "name"), [("auto", "plateau"), ("tree", "plateau"), ("auto", "reviews")]
)
def test_the_range_holds_the_truth_more_often_than_the_bags_alone(method, name):
    rows, _, truth = draw_rows(HELD_OUT[name], 500, 1)
    model = fitted(method, name)
    low, high = ranges(model, rows)
    held = np.mean((low <= truth) & (truth <= high))
    assert held > 0.7
    assert 0.1 < np.mean(high - low) < 0.7
    low, high = ranges(replace(model, uncertainty=None), rows)
    assert held > np.mean((low <= truth) & (truth <= high))


def test_a_missing_text_widens_the_range_by_what_texts_say():
    model, blank = fitted("auto", "reviews"), pl.DataFrame({"text": [None]}, {"text": pl.String})
    mute = replace(model, uncertainty=replace(model.uncertainty, text_variances=(0.0,)))
    assert np.ptp(ranges(model, blank)) > np.ptp(ranges(mute, blank)) + 0.01


def test_the_range_is_stored_and_outlives_a_policy(tmp_path):
    model, rows = fitted("tree", "plateau"), draw_rows(HELD_OUT["plateau"], 20, 1)[0]
    model.with_policy({"go": {"0": 0, "1": 3}, "stop": {"0": 1, "1": 0}}).save(tmp_path)
    assert pet.load(tmp_path).uncertainty == model.uncertainty
    assert np.array_equal(ranges(pet.load(tmp_path), rows), ranges(model, rows))


@pytest.mark.parametrize("numbers", [(0, 1, 0), (1, -1, 0), (1, 1, np.nan), (1, 1, 0, (1.0,))])
def test_an_impossible_uncertainty_is_refused(numbers, tmp_path):
    replace(fitted("tree", "plateau"), uncertainty=Uncertainty(*numbers)).save(tmp_path)
    with pytest.raises(ModelFileError, match="uncertainty"):
        pet.load(tmp_path)


def test_a_model_of_format_2_keeps_the_ranges_that_it_always_gave():
    folder = ROOT / "tests/fixtures/format-2"
    rows = json.loads((folder / "auto.json").read_text())["rows"]
    found = ranges(pet.load(folder / "auto"), rows).mean(axis=1)
    assert found == pytest.approx([0.3549389645676289, 0.5484520259521354], abs=1e-9)
