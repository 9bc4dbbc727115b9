"""A version's files and its description. This needs no MLflow."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pet.errors import ModelFileError
from pet.evaluation.basis import Basis, hold_out_kind, priors_of
from pet.explanations.summary import example_row
from pet.model import Model
from pet.storage import load

CHECKSUM_TAG, METHOD_TAG = "pet.checksum", "pet.method"


@dataclass(frozen=True)
class Version:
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
            found.name, int(found.version), found.source, found.creation_timestamp,
            found.run_id or None, tags.get(CHECKSUM_TAG), tags.get(METHOD_TAG),
        )  # fmt: skip

    @property
    def identity(self) -> str:
        """Name and number are not enough: a model that is deleted and made again restarts at 1."""
        text = f"{self.name}\n{self.number}\n{self.source}\n{self.created}"
        return hashlib.sha256(text.encode()).hexdigest()[:24]

    def __str__(self) -> str:
        return f"{self.name} version {self.number}"


LOADER = "pet.pyfunc"
MODEL_FOLDER, ABOUT_FILE, REPORT_FILE = "pet", "about.json", "report.html"
FINGERPRINTS_FILE = "fingerprints.npy"  # among the run's artifacts, not the model's
DESCRIBED = ("name", "kind", "categories", "has_missing")  # what is published of a feature


@dataclass(frozen=True)
class LoadedVersion:
    version: Version
    model: Model
    about: dict[str, Any]  # how it was trained, and its metrics

    @property
    def head(self) -> dict[str, Any]:
        """How a reply names the version that gave it."""
        return {"model": self.version.name, "version": self.version.number}

    @property
    def stamp(self) -> dict[str, Any]:
        """How each row of a table of results names it."""
        return {"version": self.version.number, "checksum": self.model.checksum}

    @property
    def basis(self) -> Basis | None:
        """What its stored metrics were measured on."""
        if stored := self.about.get("measured_on"):
            return Basis.from_dict(stored)
        # Versions from before this was stored tell most of it by how they were trained.
        metrics, columns = self.about["metrics"], self.about.get("columns", {})
        file, weight = self.about.get("data", {}).get("file"), columns.get("weight")
        if rows := metrics.get("holdout_rows"):
            kind, reweighted = hold_out_kind(columns), self.model.priors is not None
            return Basis(int(rows), file, kind, weight, columns.get("group"), reweighted, False)
        if rows := metrics.get("test_rows"):
            return Basis(int(rows), weight=weight, trained_on=False if file else None)
        return None

    @property
    def warnings(self) -> list[str]:
        """What training found suspect."""
        return list(self.about.get("warnings", ()))

    def findings(self) -> dict[str, Any]:
        """Its stored metrics, with all that is needed to read them rightly."""
        return {
            "priors": priors_of(self.model),
            "metrics": self.about["metrics"],
            "measured_on": self.basis and self.basis.to_dict(),
            "warnings": self.warnings,
        }

    def describe(self) -> dict[str, Any]:
        model = self.model
        return self.head | {
            "checksum": model.checksum,
            "method": model.method,
            "classes": list(model.classes),
            "schema": [{key: getattr(f, key) for key in DESCRIBED} for f in model.schema.features],
            "trees": model.forest.n_trees,
            "leaves": model.forest.n_leaves,
            "calibrated": model.calibrator is not None,
            "counts_are": model.counts_are,
            **self.findings(),
            "example": {"rows": [example_row(model)]},
        }


def open_folder(version: Version, folder: Path) -> LoadedVersion:
    try:
        about = json.loads((folder / ABOUT_FILE).read_bytes())
        about["metrics"] = {name: float(value) for name, value in about["metrics"].items()}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        raise ModelFileError(f"the model is damaged: {ABOUT_FILE} cannot be read") from None
    model = load(folder / MODEL_FOLDER, about.get("missing", ()))  # format 1 has them only there
    if version.checksum not in (None, model.checksum):
        raise ModelFileError("its files are not those that were registered: the checksum differs")
    return LoadedVersion(version, model, about)
