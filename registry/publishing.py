"""Logging a trained model and registering it. The version is made last, from finished files, so
a job that dies at any point leaves no half-made one."""

import json
import logging
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from mlflow import MlflowClient, active_run
from mlflow.entities import Dataset, DatasetInput, InputTag, LoggedModelOutput, Metric, Param
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from pet.errors import PetError
from pet.evaluation.training_record import TrainingRecord
from pet.report.page import render
from pet.training.job import TrainedModel
from registry.artifact import (
    CHECKSUM_TAG,
    FINGERPRINTS_FILE,
    METHOD_TAG,
    REPORT_FILE,
    About,
    LoadedVersion,
    Version,
)
from registry.errors import UnavailableError, redacted
from registry.flavor import write_folder
from registry.ledger import current_user
from registry.loading import reaching
from registry.lookup import set_alias
from registry.refs import CHALLENGER
from registry.store import Store, is_absence

log = logging.getLogger(__name__)

# Or MLflow's UI opens the experiment in its view for language models.
_KIND_TAG = "mlflow.experimentKind"
_KIND = "custom_model_development"
_NO_LINKS = "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"


def _is_denial(error: MlflowException) -> bool:
    return bool(error.get_http_status_code() == 403)


def _experiment(store: Store, client: MlflowClient, name: str) -> Any:
    """Create first, then look up: under basic auth, asking for a missing name is forbidden."""
    root = store.artifact_root
    location = (root / name).as_uri() if root else None
    try:
        return client.get_experiment(client.create_experiment(name, location, {_KIND_TAG: _KIND}))
    except MlflowException:
        if (experiment := client.get_experiment_by_name(name)) is None:
            raise
    if experiment.lifecycle_stage != "active":
        raise PetError(
            f"the MLflow experiment {name!r} is deleted; restore it, or use another name"
        )
    return experiment


def _run_to_join(client: MlflowClient) -> Any:
    """The caller's active run, if it is in this store."""
    if (run := active_run()) is None:
        return None
    try:
        return client.get_run(run.info.run_id)
    except MlflowException as error:
        if is_absence(error) or _is_denial(error):
            return None
        raise


def _writing(location: str) -> Any:
    return reaching(location, UnavailableError, f"cannot write artifacts to {redacted(location)}")


def _check_artifacts(store: Store, location: str) -> None:
    if location.startswith("dbfs:"):  # there, only runs and models may be written to
        return
    with tempfile.NamedTemporaryFile(prefix="pet-check-") as probe, _writing(location):
        artifacts = get_artifact_repository(location, tracking_uri=store.tracking_uri)
        artifacts.log_artifact(probe.name)
        with suppress(Exception):  # publishing needs no right to delete
            artifacts.delete_artifacts(Path(probe.name).name)


def _check_model(client: MlflowClient, name: str) -> None:
    try:
        client.delete_registered_model_tag(name, "pet.check")  # a write that changes nothing
    except MlflowException as error:
        if is_absence(error):
            return
        if not _is_denial(error):
            raise
        try:  # the name is either free or another's, and only taking it tells which
            client.create_registered_model(name)
        except MlflowException:
            client.delete_registered_model_tag(name, "pet.check")  # a rival job may have been first


def check_publishable(store: Store, name: str) -> None:
    """Refuse now what `publish` would refuse after the fitting."""
    with store.client() as client:
        try:
            if run := _run_to_join(client):
                experiment = client.get_experiment(run.info.experiment_id)
            else:
                experiment = _experiment(store, client, name)
                kind = experiment.tags.get(_KIND_TAG, _KIND)
                client.set_experiment_tag(experiment.experiment_id, _KIND_TAG, kind)
            _check_model(client, name)
        except MlflowException as error:
            if not _is_denial(error):
                raise
            raise UnavailableError(
                f"MLflow at {store.public_uri} denies you permission to write to the experiment or "
                f"the model {name!r}; ask for EDIT on both, or use another name"
            ) from None
    _check_artifacts(store, experiment.artifact_location)


def _end_run(client: MlflowClient, run_id: str, status: str) -> None:
    """End a run without MLflow's links on standard output; the caller's own runs keep theirs."""
    before = os.environ.get(_NO_LINKS)
    os.environ[_NO_LINKS] = "true"
    try:
        client.set_terminated(run_id, status)
    finally:
        if before is None:
            os.environ.pop(_NO_LINKS, None)
        else:
            os.environ[_NO_LINKS] = before


def _log_run(client: MlflowClient, run_id: str, about: About, model_id: str) -> None:
    now = int(time.time() * 1000)
    metrics = [Metric(*pair, now, 0, model_id=model_id) for pair in about.metrics.items()]
    client.log_batch(run_id, metrics)
    client.log_outputs(run_id, [LoggedModelOutput(model_id, 0)])
    if data := about.data:
        source = json.dumps({"uri": data.address or data.file})
        profile = json.dumps({"num_rows": data.rows})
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
    client: MlflowClient, run: Any, trained: TrainedModel, about: About, report: str, joined: bool
) -> Any:
    run_id = run.info.run_id
    logged = client.create_logged_model(
        run.info.experiment_id, "model", run_id, params=_params(about)
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        stored = about.model_dump(exclude_unset=True)
        if trained.fingerprints is not None:
            (folder / FINGERPRINTS_FILE).write_bytes(trained.fingerprints.to_bytes())
            stored["fingerprints"] = f"{logged.artifact_location}/{FINGERPRINTS_FILE}"
        write_folder(folder, trained.model, stored, report, run_id, logged.model_id)
        with _writing(logged.artifact_location):
            place = logged.model_id if joined else None
            client.log_artifact(run_id, str(folder / REPORT_FILE), place)
            client.log_model_artifacts(logged.model_id, scratch)
    if not joined:  # a run's parameters cannot change, and the caller's may log many models
        client.log_batch(run_id, params=[Param(*pair) for pair in _params(about).items()])
    _log_run(client, run_id, about, logged.model_id)
    client.finalize_logged_model(logged.model_id, "READY")
    return logged


def _withdraw(client: MlflowClient, name: str, logged: Any, challenger: Any) -> None:
    """Delete a logged model's version and restore the challenger.

    By search, since the interruption may have come between making the version and hearing so.
    """
    for version in client.search_model_versions(f"run_id = '{logged.source_run_id}'"):
        if logged.model_id not in str(version.source):  # an earlier one of a joined run
            continue
        aliases = client.get_registered_model(name).aliases
        if challenger and str(aliases.get(CHALLENGER)) == str(version.version):
            set_alias(client, name, CHALLENGER, challenger)
        client.delete_model_version(name, version.version)


def _report(name: str, trained: TrainedModel, about: About, note: str | None) -> str:
    record = TrainingRecord(
        benchmark=trained.measured_benchmark,
        left_out=about.left_out,
        is_recalibrated=bool(about.calibration_rows),
        is_new=True,
    )
    remarks = [*about.warnings, note] if note else about.warnings
    rows = trained.assessment, about.measured_on
    return render(name, trained.model, *rows, remarks, record=record, population=trained.population)


def publish(
    store: Store, name: str, trained: TrainedModel, about: About, note: str | None = None
) -> LoadedVersion:
    """Register a new version under the alias `challenger`, with `note` as its description."""
    model = trained.model
    challenger = None
    logged = None
    report = _report(name, trained, about, note)
    tags = {CHECKSUM_TAG: model.checksum, METHOD_TAG: model.method}
    with store.client() as client:
        source = {"mlflow.user": current_user(), "mlflow.source.name": "petserve"}
        run = _run_to_join(client)
        joined = run is not None
        if not joined:
            if active_run():
                log.warning(
                    f"Warning: the active MLflow run is not in {store.public_uri}, so the model "
                    "gets a run of its own; MLFLOW_TRACKING_URI names the store for both."
                )
            experiment = _experiment(store, client, name)
            run = client.create_run(experiment.experiment_id, tags=tags | source)
        run_id = run.info.run_id
        try:
            logged = _log_model(client, run, trained, about, report, joined)
            try:
                client.create_registered_model(name)
            except MlflowException:
                challenger = client.get_registered_model(name).aliases.get(CHALLENGER)
            # The folder is the source: on a bare database, MLflow would look a `models:/` URI up
            # in its process-wide store.
            made = client.create_model_version(
                name,
                logged.artifact_location,
                run_id,
                tags,
                description=note,
                model_id=logged.model_id,
            )
            if not joined:
                _end_run(client, run_id, "FINISHED")
            set_alias(client, name, CHALLENGER, int(made.version))
        except BaseException as error:
            with suppress(MlflowException):
                if logged is not None:
                    _withdraw(client, name, logged, challenger)
                if not joined:
                    _end_run(client, run_id, "FAILED" if isinstance(error, Exception) else "KILLED")
            raise
    return LoadedVersion(Version.of(made), model, about)
