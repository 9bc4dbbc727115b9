"""A version's files and its description. This needs no MLflow."""

import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from pet.decisions.decider import deciding_columns
from pet.errors import ModelFileError
from pet.evaluation.provenance import HoldOut, MeasuredOn, priors_of
from pet.evaluation.training_record import TrainingRecord
from pet.explanations.summary import example_row
from pet.model.benchmark import Benchmark
from pet.model.calibration import Calibrator
from pet.model.constraints import Constraints
from pet.model.storage import read
from pet.reference import Reference
from pet.scoring.model import Model
from pet.tables.schema import Feature, Kind
from pet.tables.values import fold, is_number

CHECKSUM_TAG = "pet.checksum"
METHOD_TAG = "pet.method"


@dataclass(frozen=True)
class Version:
    """A registered version, as MLflow lists it."""

    name: str
    number: int
    source: str
    created: int  # milliseconds since 1970
    run_id: str | None
    checksum: str | None  # None unless we registered it
    method: str | None

    @classmethod
    def of(cls, found: Any) -> "Version":
        tags = found.tags or {}
        return cls(
            name=found.name,
            number=int(found.version),
            source=found.source,
            created=found.creation_timestamp,
            run_id=found.run_id or None,
            checksum=tags.get(CHECKSUM_TAG),
            method=tags.get(METHOD_TAG),
        )

    @property
    def identity(self) -> str:
        """A key for this very version. A model that is deleted and made again restarts at 1."""
        text = f"{self.name}\n{self.number}\n{self.source}\n{self.created}"
        return hashlib.sha256(text.encode()).hexdigest()[:24]

    def __str__(self) -> str:
        return f"{self.name} version {self.number}"


LOADER = "petserve_loader"
EARLIER_LOADER = "pet.pyfunc"
MODEL_FOLDER = "pet"
ABOUT_FILE = "about.json"
REPORT_FILE = "report.html"
# Stored with the model, where `mlflow gc` spares them, but never fetched with it.
CODE_FOLDER = "code"
FINGERPRINTS_FILE = "fingerprints.npy"


class StoredColumns(BaseModel, frozen=True):
    """The column that played each role in training."""

    target: str | None = None
    weight: str | None = None
    group: str | None = None
    time: str | None = None

    @property
    def hold_out(self) -> HoldOut:
        return "time" if self.time else "group" if self.group else "random"


class TrainingFile(BaseModel, frozen=True):
    """The table that a version was trained on."""

    file: str  # its short name
    rows: int
    digest: str
    address: str | None = None  # without secrets
    table: str | None = None
    query: str | None = None
    delta_version: int | None = None

    def __str__(self) -> str:
        said = f"Trained on {self.rows:,} rows of {self.address or self.file}"
        if self.query is not None:
            return f"{said}, by the query: {self.query}"
        if self.table is not None:
            return f"{said}, table {self.table!r}."
        if self.delta_version is not None:
            return f"{said}, at Delta version {self.delta_version}."
        return f"{said}."


class About(BaseModel, frozen=True):
    """A version's about.json: how it was trained, and what was measured."""

    reference: Reference | None = None
    calibration_rows: list[int] = []  # the lowest hashes of the rows that it was recalibrated on
    fold_calibrators: list[Calibrator] = []  # each fitted without one fold of those rows
    horizon: str | None = None  # how long after its decision an outcome is due
    settings: dict[str, Any] = {}
    columns: StoredColumns = StoredColumns()
    missing: list[str] = []  # texts that meant a missing value
    data: TrainingFile | None = None
    metrics: dict[str, float]
    measured_on: MeasuredOn | None = None
    warnings: list[str] = []
    fingerprints: str | None = None  # where they are stored
    benchmark: Benchmark | None = None
    left_out: list[str] | None = None  # of the training table, in sentences


def _example_columns(model: Model) -> dict[str, Any]:
    """Values for what `decide` reads beside the features."""
    return {name: 0 if each.is_numeric else None for name, each in deciding_columns(model).items()}


class FeatureDescription(BaseModel, from_attributes=True):
    """What is published of a feature."""

    name: str
    kind: Kind
    categories: list[str]
    has_missing: bool = Field(description="Whether it was ever missing in training.")

    @classmethod
    def of(cls, feature: Feature) -> "FeatureDescription":
        """A text's categories are no values that a caller must choose among."""
        return cls.model_validate(replace(feature, categories=()) if feature.is_text else feature)


class VersionDescription(BaseModel, serialize_by_alias=True, validate_by_name=True):
    """A version as `pet show --json` and the service describe it."""

    model: str
    version: int
    checksum: str
    method: str
    classes: list[str]
    features: list[FeatureDescription] = Field(alias="schema")
    trees: int
    leaves: int
    correction_trees: int
    derived_features: list[str]
    constraints: Constraints | None
    policy: dict[str, Any] | None
    calibrated: bool
    counts_are: str = Field(description="What the counts in the leaves are counts of.")
    priors: dict[str, float] | None = Field(description="The class frequencies that it assumes.")
    metrics: dict[str, float]
    measured_on: MeasuredOn | None = Field(description="The rows behind the metrics, if any.")
    horizon: str | None = Field(description="How long after its decision an outcome is due.")
    warnings: list[str] = Field(description="What training found suspect.")
    example: dict[str, Any] = Field(description="A valid request to score.")


@dataclass(frozen=True)
class LoadedVersion:
    """A version with its files opened."""

    version: Version
    model: Model
    about: About

    @property
    def head(self) -> dict[str, Any]:
        """How a reply names the version that gave it."""
        return {"model": self.version.name, "version": self.version.number}

    @property
    def stamp(self) -> dict[str, Any]:
        """How each row of a table of results names it."""
        return {"version": self.version.number, "checksum": self.model.checksum}

    def weights_are(self, column: str | None) -> Any:
        """What its weights were declared to be, unless `column` holds other weights."""
        own = self.about.columns.weight
        is_own = column and fold(column) == fold(own or column)
        return self.about.settings.get("weights_are") if is_own else None

    @property
    def date_column(self) -> str | None:
        """Its time column, unless that held numbers."""
        period = self.about.measured_on and self.about.measured_on.training_period
        return None if period and is_number(period[0]) else self.about.columns.time

    @property
    def basis(self) -> MeasuredOn | None:
        """What its stored metrics were measured on."""
        about = self.about
        columns = about.columns
        if about.measured_on:
            return about.measured_on
        # Versions from before this was stored tell most of it by how they were trained.
        file = about.data.file if about.data else None
        weight = columns.weight
        if rows := int(about.metrics.get("holdout_rows", 0)):
            reweighted = self.model.priors is not None
            return MeasuredOn(
                rows, file, columns.hold_out, weight, columns.group, reweighted, False
            )
        if rows := int(about.metrics.get("test_rows", 0)):
            return MeasuredOn(rows, weight=weight, trained_on=False if file else None)
        return None

    @property
    def record(self) -> TrainingRecord:
        """What a report sets later rows against."""
        about = self.about
        return TrainingRecord(
            metrics=about.metrics,
            measured_on=self.basis,
            reference=about.reference,
            benchmark=about.benchmark,
            left_out=about.left_out,
            is_recalibrated=bool(about.calibration_rows),
        )

    def describe(self) -> VersionDescription:
        model = self.model
        return VersionDescription(
            **self.head,
            checksum=model.checksum,
            method=model.method,
            classes=list(model.classes),
            schema=list(map(FeatureDescription.of, model.schema.features)),
            trees=model.forest.n_trees,
            leaves=model.forest.n_leaves,
            correction_trees=model.n_trees - model.forest.n_trees,
            derived_features=list(model.corrector.schema.names[len(model.schema.names) :])
            if model.corrector
            else [],
            constraints=model.constraints,
            policy=model.policy,
            calibrated=model.calibrator is not None,
            counts_are=model.counts_are,
            priors=priors_of(model),
            metrics=self.about.metrics,
            measured_on=self.basis,
            horizon=self.about.horizon,
            warnings=self.about.warnings,
            example={"rows": [example_row(model) | _example_columns(model)]},
        )


def open_folder(version: Version, folder: Path) -> LoadedVersion:
    """Load a version from a copy of its files, which must match the registered checksum."""
    try:
        about = About.model_validate(json.loads((folder / ABOUT_FILE).read_bytes()))
    except (OSError, ValueError):
        raise ModelFileError(f"the model is damaged: {ABOUT_FILE} cannot be read") from None
    model = read(Model, folder / MODEL_FOLDER, about.missing)  # format 1 has them only there
    if version.checksum not in (None, model.checksum):
        raise ModelFileError("its files are not those that were registered: the checksum differs")
    return LoadedVersion(version, model, about)
