"""The team set-up of docs/deployment.md, with two replicas."""

import subprocess

import pytest

from tests.support.processes import PET, environment, mlflow_server, pet_service
from tests.support.service import follows, under_load
from tests.support.tables import loans


@pytest.mark.thorough
def test_two_replicas_follow_one_promotion(postgres, run, home, tmp_path, monkeypatch):
    loans(5000, 9).write_csv("fresh.csv")
    with mlflow_server(tmp_path, postgres.replace("://", "+psycopg2://")) as mlflow:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow.url)
        for n_rows in (100, 4000, 200):
            loans(n_rows, n_rows).write_csv("loans.csv")
            run("train", "loans.csv", "--target", "outcome", "--name", "loans", "--trees", 20)
        run("promote", "loans", 1)
        assert list((tmp_path / "served-artifacts").rglob("model.json"))
        with (
            pet_service(tmp_path, env={"PET_HOME": str(tmp_path / "one")}) as one,
            pet_service(tmp_path, env={"PET_HOME": str(tmp_path / "two")}) as two,
            under_load(one, two) as seen,
        ):
            run("promote", "loans", 2, "--data", "fresh.csv")
            follows(one, 2)
            follows(two, 2)
        assert sorted(version for version, _ in seen) == [1, 2]

        # Separate homes share no lock, like separate machines.
        racers = [
            subprocess.Popen(
                [*PET, "promote", "loans", number, "--force", "--reason", "a race"],
                env=environment({"PET_HOME": str(tmp_path / number)}),
            )
            for number in "13"
        ]
        winners = {number for number, job in zip((1, 3), racers, strict=True) if job.wait() == 0}
        moves = run("history", "loans", "--json").json
        assert {move["version"] for move in moves[2:]} == winners != set()
        assert {move["action"] for move in moves} == {"promote"}

    monkeypatch.setenv("MLFLOW_TRACKING_URI", postgres)  # with no driver named
    assert run("models", "--json").json["models"][0]["versions"] == [1, 2, 3]
