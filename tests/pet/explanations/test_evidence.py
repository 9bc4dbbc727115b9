"""Evidence is the same whichever scorer works it out."""

import pytest

import pet
from tests.support.tables import loans


@pytest.mark.parametrize("method", ["auto", "c4.4-b", "tree"])
def test_a_rows_evidence_does_not_depend_on_its_batch(method):
    past, rows = loans(500, 1), loans(3000, 2)
    model = pet.learner(method).fit(past.drop("outcome"), past["outcome"]).model_
    together = model.score(rows, evidence=True).records()[:60]
    alone = [model.score(rows[row], evidence=True).records()[0] for row in range(60)]
    assert [each["evidence"] for each in together] == [each["evidence"] for each in alone]
