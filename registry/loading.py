"""Opening a registered version. The code that an artifact names is never run."""

import shutil
import tempfile
from pathlib import Path

from pet.errors import ModelFileError
from pet.model import Model
from registry.artifact import LoadedVersion, Version, open_folder
from registry.fetching import fetch
from registry.fetching import is_pet as is_pet
from registry.lookup import resolve
from registry.refs import Ref
from registry.store import Store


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
