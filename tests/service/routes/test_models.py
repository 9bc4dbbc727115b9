"""The list of models, and their descriptions."""

import pytest

from tests.support.service import chances, problem
from tests.support.tables import ROW


def test_the_list_and_metadata(local):
    assert [model["name"] for model in local.get("/v1/models").json()["models"]] == [
        "loans",
        "wide",
    ]
    about = local.get("/v1/models/loans").json()
    assert [feature["name"] for feature in about["schema"]] == list(ROW)
    assert about["metrics"]["test_auc"] > 0.7
    assert (about["ref"], about["trees"], about["failed_reload"]) == ("loans@champion", 40, None)
    assert len(chances(local.post("/v1/models/loans/score", json=about["example"]))) == 1
    assert local.get("/v1/models/loans@challenger").json()["version"] == 2
    assert "Reliability" in local.get("/v1/models/loans/report").text


@pytest.mark.parametrize("ref", ["nobody", "loans@shadow", "loans@v99", "theirs", "a b", "loans@"])
def test_what_is_not_ours_is_not_found(local, ref):
    assert problem(local.post(f"/v1/models/{ref}/score", json={"rows": [ROW]}), 404)
