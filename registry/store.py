"""Which MLflow store to use, and the one way to reach it. No global MLflow state is touched."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import sqlalchemy
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from pet.errors import PetError
from registry.errors import UnavailableError, redacted

logging.getLogger("mlflow").setLevel(os.environ.get("MLFLOW_LOGGING_LEVEL", "WARNING").upper())

_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")


def sqlite_path(uri: str) -> Path | None:
    if not uri.startswith("sqlite"):
        return None
    return Path((sqlalchemy.make_url(uri).database or "").removeprefix("file:")).absolute()


def _create_database(path: Path) -> None:
    """Make a new SQLite store.

    MLflow's first open is a long migration, which neither a rival nor a kill may interrupt:
    so it runs under a lock, on a draft that takes the real name when it is complete.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        if path.exists():
            return
        for stale in path.parent.glob(f"{path.name}.draft-*"):
            stale.unlink()
        draft = path.with_name(f"{path.name}.draft-{os.urandom(4).hex()}")
        client = MlflowClient(f"sqlite:///{draft}", f"sqlite:///{draft}")
        client.search_experiments(max_results=1)
        client.search_registered_models(max_results=1)
        draft.replace(path)


def _holds_a_store(uri: str) -> bool:
    engine = sqlalchemy.create_engine(uri)
    try:
        return sqlalchemy.inspect(engine).has_table("registered_models")
    except sqlalchemy.exc.DatabaseError as error:
        if "not a database" not in str(error):
            raise
        return False
    finally:
        engine.dispose()


class Store:
    """The MLflow tracking store and registry that the environment names, or the embedded one.

    Only training passes `create`: to a reader, a store that is not there is a mistake.
    """

    def __init__(self, create: bool = False) -> None:
        self.create = create
        self.home = Path(os.environ.get("PET_HOME") or "~/.pet").expanduser().absolute()
        given = os.environ.get("MLFLOW_TRACKING_URI")
        self.embedded_uri = f"sqlite:///{self.home / 'mlflow.db'}"
        self.tracking_uri = given or self.embedded_uri
        self.registry_uri = os.environ.get("MLFLOW_REGISTRY_URI") or self.tracking_uri
        for uri in self.uris:
            if ("://" not in uri and not uri.startswith("databricks")) or uri.startswith("file:"):
                raise PetError(
                    f"{redacted(uri)!r} is not an MLflow store with a registry; give a server "
                    "(http://...) or a database (sqlite:///path/mlflow.db)"
                )

    @property
    def uris(self) -> list[str]:
        return list(dict.fromkeys([self.tracking_uri, self.registry_uri]))

    @property
    def public_uri(self) -> str:
        return redacted(self.registry_uri)

    @property
    def artifact_root(self) -> Path | None:
        """Where a bare database's files go; None for a server, which picks its own place."""
        if not self.tracking_uri.startswith(_DATABASES):
            return None
        database = sqlite_path(self.tracking_uri)
        return (self.home if database is None else database.parent) / "artifacts"

    @property
    def lock_folder(self) -> Path:
        database = sqlite_path(self.registry_uri)
        return (self.home if database is None else database.parent) / "locks"

    @property
    def is_embedded(self) -> bool:
        return self.embedded_uri in self.uris

    def check_exists(self, thoroughly: bool = False) -> None:
        """Refuse a missing SQLite store, or make it. `thoroughly` also looks inside the file."""
        for uri in self.uris:
            path = sqlite_path(uri)
            if path is not None and not path.is_file():
                if not self.create and (uri != self.embedded_uri or "_client" in vars(self)):
                    raise UnavailableError(f"there is no MLflow store at {path}")
                _create_database(path)
            if path is not None and thoroughly and not _holds_a_store(uri):
                raise UnavailableError(f"the file {path} holds no MLflow store")

    @cached_property
    def _client(self) -> MlflowClient:
        for uri in () if self.create else self.uris:
            if uri.startswith(_DATABASES) and not _holds_a_store(uri):
                raise UnavailableError(f"the database {redacted(uri)} holds no MLflow store")
        return MlflowClient(self.tracking_uri, self.registry_uri)

    @contextmanager
    def client(self) -> Iterator[MlflowClient]:
        try:
            self.check_exists()  # every time: SQLite would put an empty file in a lost one's place
            yield self._client
        except (MlflowException, sqlalchemy.exc.SQLAlchemyError, ImportError) as error:
            cause = redacted(error).partition("\n")[0][:400]
            raise UnavailableError(f"MLflow at {self.public_uri} failed: {cause}") from None


def is_absence(error: MlflowException) -> bool:
    """Whether an error means that there is no such thing. An unknown alias is a bad parameter."""
    return error.error_code in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")
