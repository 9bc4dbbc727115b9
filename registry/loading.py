"""Fetching a version's files and opening them. The code that an artifact names is never run."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from mlflow.artifacts import download_artifacts, list_artifacts

from pet.errors import ModelFileError, PetError, to_install
from pet.scoring.model import Model
from registry.artifact import (
    ABOUT_FILE,
    EARLIER_LOADER,
    LOADER,
    MODEL_FOLDER,
    REPORT_FILE,
    LoadedVersion,
    Version,
    open_folder,
)
from registry.errors import NotFoundError, redacted
from registry.lookup import resolve
from registry.refs import Ref
from registry.store import Store

# For each scheme, our extra and the module that MLflow needs from it.
_EXTRAS = {
    "s3": ("s3", "boto3"),
    "gs": ("gcs", "google.cloud.storage"),
    "wasbs": ("azure", "azure.storage.blob"),
    "abfss": ("azure", "azure.storage.filedatalake"),
}


@contextmanager
def reaching(uri: str, failure: type[PetError], problem: str) -> Iterator[None]:
    """Report whatever goes wrong with the artifact store at `uri` as `problem`, with its cause."""
    scheme = uri.partition(":")[0]
    if scheme in _EXTRAS:
        extra, module = _EXTRAS[scheme]
        try:
            import_module(module)
        except ImportError:
            raise failure(f"{problem}: {scheme}:// needs {module}; {to_install(extra)}") from None
    try:
        yield
    except Exception as error:  # each cloud's library has exceptions of its own
        cause = " ".join(redacted(error).split())[:400]
        raise failure(f"{problem}: {cause}") from None


def _location(store: Store, version: Version) -> str:
    with store.client() as client:
        uri = client.get_model_version_download_uri(version.name, str(version.number))
        if uri.startswith("models:/m-"):
            return str(client.get_logged_model(uri.removeprefix("models:/")).artifact_location)
        return uri


def download(store: Store, uri: str, folder: Path | str) -> Path:
    """Fetch an artifact into `folder`, and return its path."""
    with reaching(uri, ModelFileError, "its files cannot be fetched"):
        return Path(download_artifacts(uri, dst_path=str(folder), tracking_uri=store.tracking_uri))


def names_in(store: Store, uri: str) -> set[str]:
    """The names in a folder of artifacts; none if it is not there."""
    with reaching(uri, ModelFileError, "its files cannot be fetched"):
        return {Path(f.path).name for f in list_artifacts(uri, tracking_uri=store.tracking_uri)}


def is_pet(store: Store, version: Version) -> bool:
    """Whether a version is a PET model. Another's can be huge, so only its MLmodel is fetched."""
    if version.checksum:
        return True
    with tempfile.TemporaryDirectory() as folder:
        try:
            path = download(store, f"{_location(store, version)}/MLmodel", folder)
        except ModelFileError:
            return False
        text = path.read_bytes()
        return any(f"loader_module: {name}".encode() in text for name in (LOADER, EARLIER_LOADER))


def fetch(store: Store, version: Version, folder: Path) -> None:
    """Copy what scoring needs into `folder`, which appears whole or not at all."""
    if not is_pet(store, version):
        raise NotFoundError(f"{version} is not a PET model")
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".draft-") as draft:
        target = Path(draft) / "files"
        target.mkdir()
        location = _location(store, version).rstrip("/")
        if not (names := names_in(store, location)):
            raise ModelFileError(f"its files cannot be fetched: {redacted(location)} has none")
        for name in sorted(names & {MODEL_FOLDER, ABOUT_FILE, REPORT_FILE}):
            download(store, f"{location}/{name}", target)
        try:
            target.rename(folder)
        except OSError:
            if not folder.is_dir():  # or else another worker was first
                raise


def load_version(store: Store, version: Version) -> LoadedVersion:
    with tempfile.TemporaryDirectory(prefix="pet-") as scratch:
        folder = Path(scratch) / "model"
        try:
            fetch(store, version, folder)
            return open_folder(version, folder)
        except ModelFileError as error:
            raise ModelFileError(f"{version} does not load: {error}") from None


def load_ref(store: Store, ref: str) -> LoadedVersion:
    return load_version(store, resolve(store, Ref.parse(ref)))


def load_model(ref: str) -> Model:
    """Load the model that NAME (its champion), NAME@ALIAS or NAME@v3 stands for.

    Raises `NotFoundError` if there is none, and `UnavailableError` if the store does not answer.

    >>> import registry
    >>> version = registry.log_model(classifier, "loans")
    >>> registry.load_model(f"loans@v{version}").classes
    ('bad', 'good')
    """
    return load_ref(Store(), ref).model
