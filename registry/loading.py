"""Fetching a version's files and opening them. The code that an artifact names is never run."""

import json
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlflow.artifacts import download_artifacts
from mlflow.exceptions import MlflowException

from pet.errors import ModelFileError
from pet.evaluation.basis import Basis, hold_out_kind, priors_of
from pet.evaluation.fingerprints import Fingerprints
from pet.explanations.summary import example_row
from pet.model import Model
from pet.storage import load
from registry.errors import NotFoundError, redacted
from registry.refs import Ref
from registry.store import Store
from registry.versions import Version, resolve

LOADER = "pet.pyfunc"
MODEL_FOLDER, ABOUT_FILE, REPORT_FILE = "pet", "about.json", "report.html"
FINGERPRINTS_FILE = "fingerprints.npy"  # among the run's artifacts, not the model's
DESCRIBED = ("name", "kind", "categories", "has_missing")  # what is published of a feature


@dataclass(frozen=True)
class Loaded:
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


def _location(store: Store, version: Version) -> str:
    with store.client() as client:
        uri = client.get_model_version_download_uri(version.name, str(version.number))
        if uri.startswith("models:/m-"):
            return str(client.get_logged_model(uri.removeprefix("models:/")).artifact_location)
        return uri


def _download(store: Store, uri: str, folder: Path | str) -> Path:
    try:
        return Path(download_artifacts(uri, dst_path=str(folder), tracking_uri=store.tracking_uri))
    except (MlflowException, OSError, ImportError) as error:
        cause = redacted(error).partition("\n")[0][:300]
        raise ModelFileError(f"its files cannot be fetched: {cause}") from None


def is_pet(store: Store, version: Version) -> bool:
    """Someone else's model can be huge, so only its description is fetched."""
    if version.checksum:
        return True
    with tempfile.TemporaryDirectory() as folder:
        try:
            path = _download(store, f"{_location(store, version)}/MLmodel", folder)
        except ModelFileError:
            return False
        return f"loader_module: {LOADER}".encode() in path.read_bytes()


def fetch(store: Store, version: Version, folder: Path) -> None:
    """Copy the version's files into `folder`, which appears whole or not at all."""
    if not is_pet(store, version):
        raise NotFoundError(f"{version} is not a PET model")
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".draft-") as draft:
        (target := Path(draft) / "files").mkdir()
        fetched = _download(store, _location(store, version), target)
        try:
            fetched.rename(folder)
        except OSError:
            if not folder.is_dir():  # or else another worker was first
                raise


def open_folder(version: Version, folder: Path) -> Loaded:
    try:
        about = json.loads((folder / ABOUT_FILE).read_bytes())
        about["metrics"] = {name: float(value) for name, value in about["metrics"].items()}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        raise ModelFileError(f"the model is damaged: {ABOUT_FILE} cannot be read") from None
    model = load(folder / MODEL_FOLDER, about.get("missing", ()))  # format 1 has them only there
    if version.checksum not in (None, model.checksum):
        raise ModelFileError("its files are not those that were registered: the checksum differs")
    return Loaded(version, model, about)


def load_version(store: Store, version: Version) -> Loaded:
    folder = Path(tempfile.mkdtemp(prefix="pet-"))
    try:
        fetch(store, version, folder / "model")
        return open_folder(version, folder / "model")
    except ModelFileError as error:
        raise ModelFileError(f"{version} does not load: {error}") from None
    finally:
        shutil.rmtree(folder)


def load_ref(store: Store, ref: str) -> Loaded:
    return load_version(store, resolve(store, Ref.parse(ref)))


def load_model(ref: str) -> Model:
    """The model that NAME, NAME@ALIAS or NAME@v3 stands for."""
    return load_ref(Store(), ref).model


def load_fingerprints(store: Store, loaded: Loaded) -> Fingerprints | None:
    """None if the version was registered without them, or its run's artifacts are gone."""
    if not (uri := loaded.about.get("fingerprints")):
        return None
    with tempfile.TemporaryDirectory() as folder:
        try:
            return Fingerprints.from_bytes(_download(store, uri, folder).read_bytes())
        except (ValueError, EOFError):
            return None
