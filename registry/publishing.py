"""Logging a trained model and registering it. The version is made last, from finished files, so
a job that dies at any point leaves no half-made one."""

import json
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, LoggedModelOutput, Metric, Param
from mlflow.exceptions import MlflowException

from pet.errors import PetError
from pet.evaluation.experiment import TrainedModel
from pet.report.page import render
from registry.artifact import (
    CHECKSUM_TAG,
    FINGERPRINTS_FILE,
    METHOD_TAG,
    REPORT_FILE,
    About,
    LoadedVersion,
    Version,
)
from registry.flavor import write_folder
from registry.ledger import current_user
from registry.lookup import set_alias
from registry.refs import CHALLENGER
from registry.store import Store

# Or MLflow's UI opens the experiment in its view for language models.
_KIND = {"mlflow.experimentKind": "custom_model_development"}


def _experiment(store: Store, client: MlflowClient, name: str) -> str:
    if client.get_experiment_by_name(name) is None:
        root = store.artifact_root
        with suppress(MlflowException):  # a rival job may be first; the look-up below tells
            client.create_experiment(name, (root / name).as_uri() if root else None, _KIND)
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        return client.create_experiment(name)  # fails again, this time aloud
    if experiment.lifecycle_stage != "active":
        raise PetError(
            f"the MLflow experiment {name!r} is deleted; restore it, or use another name"
        )
    return str(experiment.experiment_id)


def _log_run(client: MlflowClient, run_id: str, about: About, model_id: str) -> None:
    now = int(time.time() * 1000)
    metrics = [Metric(*pair, now, 0, model_id=model_id) for pair in about.metrics.items()]
    client.log_batch(run_id, metrics, [Param(*pair) for pair in _params(about).items()])
    client.log_outputs(run_id, [LoggedModelOutput(model_id, 0)])
    if data := about.data:
        source, profile = json.dumps({"uri": data.file}), json.dumps({"num_rows": data.rows})
        dataset = Dataset(data.file[:200], data.digest, "local", source, None, profile)
        context = InputTag("mlflow.data.context", "training")
        client.log_inputs(run_id, [DatasetInput(dataset, [context])])


def _params(about: About) -> dict[str, str]:
    data = {f"data_{name}": value for name, value in about.data or ()}
    given = about.settings | dict(about.columns) | data
    return {
        name: (value if isinstance(value, str) else json.dumps(value))[:5000]
        for name, value in given.items()
        if value is not None
    }


def _log_model(
    client: MlflowClient, run: Any, trained: TrainedModel, about: About, report: str
) -> Any:
    run_id = run.info.run_id
    logged = client.create_logged_model(
        run.info.experiment_id, "model", run_id, params=_params(about)
    )
    with tempfile.TemporaryDirectory() as scratch:
        own, served = Path(scratch) / "run", Path(scratch) / "model"
        own.mkdir()
        (own / REPORT_FILE).write_text(report, encoding="utf-8")
        stored = about.model_dump(exclude_unset=True)
        if trained.fingerprints is not None:
            (own / FINGERPRINTS_FILE).write_bytes(trained.fingerprints.to_bytes())
            stored["fingerprints"] = f"{run.info.artifact_uri}/{FINGERPRINTS_FILE}"
        write_folder(served, trained.model, stored, report, run_id, logged.model_id)
        client.log_artifacts(run_id, str(own))
        client.log_model_artifacts(logged.model_id, str(served))
    _log_run(client, run_id, about, logged.model_id)
    client.finalize_logged_model(logged.model_id, "READY")
    return logged


def _withdraw(client: MlflowClient, name: str, run_id: str, challenger: Any) -> None:
    """Delete a run's version and restore the challenger.

    By run, since the interruption may have come between making the version and hearing so.
    """
    for version in client.search_model_versions(f"run_id = '{run_id}'"):
        aliases = client.get_registered_model(name).aliases
        if challenger and str(aliases.get(CHALLENGER)) == str(version.version):
            set_alias(client, name, CHALLENGER, challenger)
        client.delete_model_version(name, version.version)


def publish(store: Store, name: str, trained: TrainedModel, about: About) -> LoadedVersion:
    """Register a new version under the alias `challenger`."""
    model, challenger = trained.model, None
    report = render(name, model, trained.assessment, about.measured_on, about.warnings)
    tags = {CHECKSUM_TAG: model.checksum, METHOD_TAG: model.method}
    with store.client() as client:
        source = {"mlflow.user": current_user(), "mlflow.source.name": "petserve"}
        run = client.create_run(_experiment(store, client, name), tags=tags | source)
        run_id = run.info.run_id
        try:
            logged = _log_model(client, run, trained, about, report)
            try:
                client.create_registered_model(name)
            except MlflowException:
                challenger = client.get_registered_model(name).aliases.get(CHALLENGER)
            # The folder is the source: on a bare database, MLflow would look a `models:/` URI up
            # in its process-wide store.
            made = client.create_model_version(
                name, logged.artifact_location, run_id, tags, model_id=logged.model_id
            )
            client.set_terminated(run_id)
            set_alias(client, name, CHALLENGER, int(made.version))
        except BaseException as error:
            with suppress(MlflowException):
                _withdraw(client, name, run_id, challenger)
                status = "FAILED" if isinstance(error, Exception) else "KILLED"
                client.set_terminated(run_id, status)
            raise
    return LoadedVersion(Version.of(made), model, about)
