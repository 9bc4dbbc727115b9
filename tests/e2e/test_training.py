"""The training job, against real MLflow."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import registry
from pet.learners.methods import METHODS
from tests.support.processes import PET, environment
from tests.support.stores import files_of, mlflow_client, stopped_after
from tests.support.tables import ROW, loans

TRAIN = ("train", "loans.csv", "--target", "outcome", "--name", "loans")
QUICK = (*TRAIN, "--method", "c4.4")


@pytest.fixture(autouse=True)
def table(home):
    loans(600).write_csv("loans.csv")


def test_a_run_has_parameters_metrics_and_the_data(run):
    reply = run(*TRAIN, "--trees", 30, "--json").json
    assert (reply["name"], reply["version"]) == ("loans", 1)
    client = mlflow_client()
    logged = client.get_run(reply["run_id"])
    assert logged.info.status == "FINISHED"
    assert logged.data.params.items() >= {"method": "auto", "n_estimators": "30"}.items()
    assert logged.data.metrics == pytest.approx(reply["metrics"])
    for name in ("log_loss", "half_brier", "auc", "calibration_error"):
        assert {f"holdout_{name}", f"holdout_{name}_baseline"} <= logged.data.metrics.keys()
    assert logged.inputs.dataset_inputs[0].dataset.digest == logged.data.params["data_digest"]
    assert [f.path for f in client.list_artifacts(reply["run_id"])] == ["report.html"]
    assert not list(files_of("loans", 1).rglob("*.pkl"))
    assert client.get_registered_model("loans").aliases == {"challenger": 1}
    assert registry.load_model("loans@v1").forest.weight[0] == round(0.632 * 600)  # refitted
    assert os.listdir() == ["loans.csv"]


def test_every_method_trains_calibrated_and_loads(run):
    for method in METHODS:
        run(*TRAIN, "--method", method)
        model = registry.load_model("loans@challenger")
        assert (model.method, bool(model.calibrator)) == (method, True)
        assert 0 < model.predict_proba([ROW])[0, 0] < 1


def test_test_rows_are_never_fitted_and_must_be_new(run):
    loans(300, 1).write_parquet("test.parquet")
    metrics = run(*QUICK, "--test", "test.parquet", "--no-calibrate", "--json").json["metrics"]
    assert metrics["test_rows"] == 300
    model = registry.load_model("loans@v1")
    assert (model.forest.weight[0], model.calibrator) == (600, None)
    assert "are training rows" in run(*QUICK, "--test", "loans.csv", ok=False).err


def test_like_repeats_a_version_and_differences_are_printed(run):
    options = [
        "--drop",
        "amount",
        "--min-cases",
        "9",
        "--priors",
        "bad=.1,good=.9",
        "--force-test",
        "region",
    ]
    first = run(*QUICK, *options, "--json").json
    run("promote", "loans", 1)
    loans(600).with_columns(new=pl.col("age") % 7).write_csv("next.csv")
    again = run("train", "next.csv", "--name", "loans", "--like", "loans", "--json")
    assert again.json["checksum"] == first["checksum"]
    assert "is the same as the champion's" in again.err
    said = run(*QUICK, "--categorical", "age").err
    assert "new required feature 'amount' (breaks callers)" in said
    assert "'age' changed from numeric to categorical" in said


def test_drift_is_pointed_out_and_time_holds_out_the_latest(run):
    table = loans(1000).with_columns(day=pl.int_range(1000) // 10)
    flipped = pl.col("outcome").replace({"bad": "good", "good": "bad"})
    late = table.with_columns(
        outcome=pl.when(pl.col("day") >= 80).then(flipped).otherwise("outcome")
    )
    late.write_csv("loans.csv")
    assert "give --time" in run(*QUICK, "--drop", "day").err
    timed = run(*QUICK, "--time", "day", "--json")
    assert "give --time" not in timed.err
    assert timed.json["metrics"]["holdout_auc"] < 0.5


@pytest.mark.parametrize(
    ("call", "number"),
    [
        ("log_model_artifacts", signal.SIGKILL),
        pytest.param("finalize_logged_model", signal.SIGKILL, marks=pytest.mark.thorough),
        pytest.param("create_model_version", signal.SIGTERM, marks=pytest.mark.thorough),
        ("set_registered_model_alias", signal.SIGINT),
    ],
)
def test_an_interrupted_job_leaves_no_version_and_moves_no_alias(run, call, number):
    run(*QUICK)
    stopped_after(call, number, *QUICK)
    [model] = run("models", "--json").json["models"]
    assert (model["versions"], model["aliases"]) == ([1], {"challenger": 1})


def test_a_job_killed_after_registering_leaves_a_whole_version():
    stopped_after("create_model_version", signal.SIGKILL, *QUICK)
    assert registry.load_model("loans@v1").method == "c4.4"


@pytest.mark.thorough
def test_several_first_starts_share_one_new_store(run, tmp_path, monkeypatch):
    monkeypatch.setenv("PET_HOME", str(tmp_path / "new"))
    jobs = [subprocess.Popen([*PET, *QUICK], env=environment()) for _ in range(3)]
    assert [job.wait() for job in jobs] == [0, 0, 0]
    assert run("models", "--json").json["models"][0]["versions"] == [1, 2, 3]


def test_a_mistyped_store_is_an_error_and_is_not_created(run, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///typo.db")
    assert "no MLflow store" in run("models", ok=False).err
    assert not Path("typo.db").exists()


def test_telemetry_is_off_unless_the_user_turns_it_on():
    code = "import registry.store, os; print(os.environ['MLFLOW_DISABLE_TELEMETRY'])"
    env = {k: v for k, v in os.environ.items() if k != "MLFLOW_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", code], env=env).split() == [b"true"]
