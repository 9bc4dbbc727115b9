"""Copying a version's files out of the store."""

import tempfile
from pathlib import Path

from mlflow.artifacts import download_artifacts
from mlflow.exceptions import MlflowException

from pet.errors import ModelFileError
from registry.artifact import LOADER, Version
from registry.errors import NotFoundError, redacted
from registry.store import Store


def _location(store: Store, version: Version) -> str:
    with store.client() as client:
        uri = client.get_model_version_download_uri(version.name, str(version.number))
        if uri.startswith("models:/m-"):
            return str(client.get_logged_model(uri.removeprefix("models:/")).artifact_location)
        return uri


def download(store: Store, uri: str, folder: Path | str) -> Path:
    """Fetch an artifact into `folder`, and return its path."""
    try:
        return Path(download_artifacts(uri, dst_path=str(folder), tracking_uri=store.tracking_uri))
    except (MlflowException, OSError, ImportError) as error:
        cause = redacted(error).partition("\n")[0][:300]
        raise ModelFileError(f"its files cannot be fetched: {cause}") from None


def is_pet(store: Store, version: Version) -> bool:
    """Whether a version is a PET model. Another's can be huge, so only its MLmodel is fetched."""
    if version.checksum:
        return True
    with tempfile.TemporaryDirectory() as folder:
        try:
            path = download(store, f"{_location(store, version)}/MLmodel", folder)
        except ModelFileError:
            return False
        return f"loader_module: {LOADER}".encode() in path.read_bytes()


def fetch(store: Store, version: Version, folder: Path) -> None:
    """Copy the version's files into `folder`, which appears whole or not at all."""
    if not is_pet(store, version):
        raise NotFoundError(f"{version} is not a PET model")
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".draft-") as draft:
        (target := Path(draft) / "files").mkdir()
        fetched = download(store, _location(store, version), target)
        try:
            fetched.rename(folder)
        except OSError:
            if not folder.is_dir():  # or else another worker was first
                raise
