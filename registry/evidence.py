"""Showing and measuring a registered version, with what it remembers of its training."""

import logging
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pet.decisions.policy import describe_policy
from pet.errors import PetError, listed, quoted
from pet.evaluation.evaluate import Evaluation, dated, evaluate_assessed
from pet.evaluation.evaluation_data import EvaluationData
from pet.evaluation.fingerprints import Fingerprints
from pet.evaluation.missing_outcomes import HORIZON_ADVICE
from pet.evaluation.money import policy_query
from pet.evaluation.recalibration import was_calibrated_on
from pet.explanations.summary import size_in_words, weightiest_words
from pet.learners.hyperparameters import Hyperparameters
from pet.report.outline import Outline
from pet.report.summaries import linear_parts, metrics_table, schema_table
from pet.report.text import joined
from pet.tables.parsing import Kinds
from pet.tables.values import fold
from pet.validation import validated
from registry.artifact import LoadedVersion
from registry.file_scoring import log_warnings
from registry.loading import download, load_ref, names_in
from registry.store import Store

log = logging.getLogger(__name__)


def stored_metrics(loaded: LoadedVersion) -> str:
    return str(metrics_table(loaded.about.metrics, loaded.basis, loaded.model))


@dataclass(frozen=True)
class ShownVersion:
    """A version's description, with one of its trees."""

    loaded: LoadedVersion
    tree: Outline

    def to_dict(self) -> dict[str, Any]:
        key = "rules" if self.tree.rules else "tree"
        model = self.loaded.model
        linear = {"linear_term": bool(model.correction and model.correction.linear)}
        words = {"words": [word._asdict() for word in weightiest_words(model)]}
        data = self.loaded.about.model_dump(include={"data"})
        return self.loaded.describe().model_dump() | data | linear | words | {key: self.tree.nodes}

    def __str__(self) -> str:
        loaded = self.loaded
        model = loaded.model
        horizon = loaded.about.horizon
        derived = loaded.describe().derived_features
        calibrated = "calibrated" if model.calibrator else "not calibrated"
        return joined(
            f"{loaded.version}: {model.method}, {size_in_words(model)}, {calibrated}\n"
            f"classes: {', '.join(model.classes)}\nchecksum: {model.checksum}",
            loaded.about.data,
            schema_table(model.schema),
            model.constraints,
            joined(*describe_policy(model)),
            horizon is not None and f"Outcomes are due within the horizon {horizon}.",
            *linear_parts(model),
            derived and f"The correction also derives {'; '.join(derived)}.",
            joined(stored_metrics(loaded), *(f"Warning: {each}" for each in loaded.about.warnings)),
            self.tree,
            by="\n\n",
        )


def show_version(ref: str, tree: int, depth: int | None, rules: bool) -> ShownVersion:
    """What `pet show` prints."""
    loaded = load_ref(Store(), ref)
    return ShownVersion(loaded, Outline(loaded.model, tree, depth, rules))


def load_fingerprints(store: Store, loaded: LoadedVersion) -> Fingerprints | None:
    """A version's fingerprints, or None if the store says that it has none."""
    if not (uri := loaded.about.fingerprints):
        return None
    parent, _, name = uri.rpartition("/")
    with tempfile.TemporaryDirectory() as folder:
        try:
            if name not in names_in(store, parent):  # `mlflow gc` takes those kept in a run
                log.warning(f"Warning: the fingerprints of {loaded.version} have been deleted.")
                return None
            return Fingerprints.from_bytes(download(store, uri, folder).read_bytes())
        except (ValueError, EOFError) as error:
            raise PetError(
                f"the fingerprints of {loaded.version}'s training rows cannot be read: {error}"
            ) from None


def as_trained(data: EvaluationData, *versions: LoadedVersion) -> EvaluationData:
    """The data, with the columns that are None filled in from the versions; "" means none.

    A weight or group that any version has applies to all: leaving it out of training must not
    change what a candidate is measured by.
    """
    target = _first(data.target or None, *(each.about.columns.target for each in versions))
    if not target:
        raise PetError("name the label column with --target")
    names = {"weight": data.weight, "group": data.group}
    origins = {}
    for role in [role for role, name in names.items() if name is None]:
        known = {str(v.version): n for v in versions if (n := getattr(v.about.columns, role))}
        if len(set(map(fold, known.values()))) > 1:
            raise PetError(
                f"the versions have different {role} columns, {listed(known.values())}; "
                f"choose with --{role} COL, or give --no-{role}"
            )
        if known:
            version, name = next(iter(known.items()))
            names[role] = name
            origins[role] = name, version
            log.info(f"Using the {role} column {quoted(name)}, stored with {version}.")
    weight = names["weight"]
    for each in versions:
        if weight is None and each.model.counts_are.startswith("weighted"):
            log.warning(
                f"Warning: {each.version} was fitted with weights; name theirs with --weight."
            )
    weights_are = _first(data.weights_are or None, *(each.weights_are(weight) for each in versions))
    validated(Hyperparameters, {"weights_are": weights_are})
    return replace(
        data,
        target=target,
        weight=weight or None,
        group=names["group"] or None,
        horizon=_first(data.horizon, *(each.about.horizon for each in versions)),
        weights_are=weights_are if weight else None,
        time=_first(data.time, *(each.date_column for each in versions)),
        origins=origins,
    )


def _first(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)


def training_period(loaded: LoadedVersion) -> dict[str, Any]:
    """What any later measure of a version says of the time of its training rows."""
    stored = loaded.about.measured_on
    return {"time": stored.time, "training_period": stored.training_period} if stored else {}


def evaluate_version(
    ref: str, data: EvaluationData, by: Sequence[str], costs: Any, class_: str | None
) -> tuple[LoadedVersion, Evaluation]:
    """`pet.evaluate`, with the columns and training rows that the version remembers."""
    store = Store()
    loaded = load_ref(store, ref)
    model = loaded.model
    about = loaded.about
    time = data.time
    data = as_trained(data, loaded)
    query = policy_query(model, costs)
    kinds = query.columns if query else model.schema.kinds
    dates: Kinds = {time: "date"} if time else {}
    table, context, segments = data.read_by(model, {**kinds, **dates}, by)
    if time and context.times is None:
        raise PetError(f"--time needs a column of dates, and {quoted(time)} has none")
    for remark in table.remarks:
        log.info(remark)
    scored = data.assess(model, table)
    fingerprints = load_fingerprints(store, loaded)
    with table.locating():
        found = evaluate_assessed(
            scored, table.blocks, context, fingerprints, segments, costs, class_
        )
    told = data.provenance | training_period(loaded)
    record = loaded.record
    if was_calibrated_on(about.calibration_rows, found.assessment.labelled.matrix.hashes):
        log.warning(f"Warning: {loaded.version} was recalibrated on some rows like these.")
        told["trained_on"] = found.measured_on.trained_on or None
        record = replace(record, was_calibrated_on_rows=True)
    log_warnings(found.assessment.matrix.warnings)
    if (overlap := found.overlap) and overlap.is_excessive:
        log.warning(
            f"Warning: {overlap.share:.0%} of these rows were trained on, so the metrics flatter."
        )
    if found.assessment.labelled is not found.assessment:
        log.warning(f"Warning: too many outcomes are open to trust the metrics. {HORIZON_ADVICE}.")
    for warning in about.warnings:
        log.warning(f"Warning from its training: {warning}")
    if about.data:
        told |= {"training_file": about.data.file, "training_rows": about.data.rows}
    basis = dated(replace(found.measured_on, **told), found.assessment, data.time)
    found = replace(found, measured_on=basis, remarks=tuple(table.remarks))
    return loaded, replace(found, warnings=tuple(about.warnings), record=record)
