"""Fetching a version's files and opening them. The code that an artifact names is never run."""

import shutil
import tempfile
from pathlib import Path

from mlflow.artifacts import download_artifacts
from mlflow.exceptions import MlflowException

from pet.errors import ModelFileError
from pet.evaluation.fingerprints import Fingerprints
from pet.model import Model
from registry.artifact import LOADER, LoadedVersion, Version, open_folder
from registry.errors import NotFoundError, redacted
from registry.lookup import resolve
from registry.refs import Ref
from registry.store import Store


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


def load_version(store: Store, version: Version) -> LoadedVersion:
    folder = Path(tempfile.mkdtemp(prefix="pet-"))
    try:
        fetch(store, version, folder / "model")
        return open_folder(version, folder / "model")
    except ModelFileError as error:
        raise ModelFileError(f"{version} does not load: {error}") from None
    finally:
        shutil.rmtree(folder)


def load_ref(store: Store, ref: str) -> LoadedVersion:
    return load_version(store, resolve(store, Ref.parse(ref)))


def load_model(ref: str) -> Model:
    """The model that NAME, NAME@ALIAS or NAME@v3 stands for."""
    return load_ref(Store(), ref).model


def load_fingerprints(store: Store, loaded: LoadedVersion) -> Fingerprints | None:
    """None if the version was registered without them, or its run's artifacts are gone."""
    if not (uri := loaded.about.get("fingerprints")):
        return None
    with tempfile.TemporaryDirectory() as folder:
        try:
            return Fingerprints.from_bytes(_download(store, uri, folder).read_bytes())
        except (ValueError, EOFError):
            return None
