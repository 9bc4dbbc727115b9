"""Opening a registered version. The code that an artifact names is never run."""

import tempfile
from pathlib import Path

from pet.errors import ModelFileError
from pet.scoring.model import Model
from registry.artifact import LoadedVersion, Version, open_folder
from registry.fetching import fetch
from registry.lookup import resolve
from registry.refs import Ref
from registry.store import Store


def load_version(store: Store, version: Version) -> LoadedVersion:
    with tempfile.TemporaryDirectory(prefix="pet-") as scratch:
        try:
            fetch(store, version, folder := Path(scratch) / "model")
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
