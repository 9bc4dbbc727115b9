"""Which MLflow store to use, and the one way to reach it. No global MLflow state is touched."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib.metadata import entry_points
from pathlib import Path

import sqlalchemy
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.utils.credentials import get_default_host_creds
from mlflow.utils.rest_utils import http_request

from pet.errors import PetError
from pet.sources.connections import with_driver
from registry.database import check_revision, create_database, revision_of, sqlite_path
from registry.errors import ThrottledError, UnavailableError, redacted

logging.getLogger("mlflow").setLevel(os.environ.get("MLFLOW_LOGGING_LEVEL", "WARNING").upper())

_HINTS: dict[int | None, str] = {
    401: " Check MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD.",
    403: " This user may lack a permission.",
}
DATABASES = ("sqlite", "postgresql", "mysql", "mssql")


def _is_store(uri: str) -> bool:
    """A plugin names the scheme that it serves, whose addresses need no slashes, as in arn:aws."""
    scheme = uri.partition(":")[0]
    if "://" in uri or scheme == "databricks":
        return scheme != "file"
    groups = "mlflow.tracking_store", "mlflow.model_registry_store"
    return any(entry_points(group=group, name=scheme) for group in groups)


class Store:
    """The MLflow tracking store and registry that the environment names, or the embedded one.

    Only training passes `create`: to a reader, a store that is not there is a mistake.
    """

    def __init__(self, create: bool = False) -> None:
        self.create = create
        self.home = Path(os.environ.get("PET_HOME") or "~/.pet").expanduser().absolute()
        given = os.environ.get("MLFLOW_TRACKING_URI")
        self.embedded_uri = f"sqlite:///{self.home / 'mlflow.db'}"
        self.tracking_uri = with_driver(given or self.embedded_uri)
        self.registry_uri = with_driver(os.environ.get("MLFLOW_REGISTRY_URI") or self.tracking_uri)
        if self.registry_uri.startswith(("databricks", "uc:")):
            raise PetError(
                "Unity Catalog is not supported, since its names and tags follow other rules, nor "
                "is a Databricks workspace's registry, which has no aliases; set "
                "MLFLOW_REGISTRY_URI to an MLflow server or a database"
            )
        for uri in self.uris:
            if not _is_store(uri):
                raise PetError(
                    f"{redacted(uri)!r} is not an MLflow store with a registry; give a server "
                    "(http://...), a database (sqlite:///path/mlflow.db), or the address of an "
                    "installed plugin, such as sagemaker-mlflow's"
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
        if not self.tracking_uri.startswith(DATABASES):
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
                create_database(path)
            if path is not None and thoroughly and not self._check_database(uri):
                raise UnavailableError(f"the file {path} holds no MLflow store")

    def _check_database(self, uri: str) -> bool:
        """Whether the database holds a store. One of another MLflow version is an error."""
        if revision := revision_of(uri):
            check_revision(uri, revision, uri == self.embedded_uri)
        return revision is not None

    def _check_servers(self) -> None:
        """Refuse a server from before MLflow 3. One that does not tell its version may pass."""
        for uri in (uri for uri in self.uris if uri.startswith("http")):
            with suppress(MlflowException):
                told = http_request(
                    get_default_host_creds(uri), "/version", "GET", max_retries=0
                ).text.strip()
                if re.fullmatch(r"[12]\.\d+[\w.]*", told):
                    raise UnavailableError(
                        f"the server at {redacted(uri)} runs MLflow {told}, and petserve needs "
                        "MLflow 3 or later; upgrade the server"
                    )

    @cached_property
    def _client(self) -> MlflowClient:
        for uri in self.uris:
            if uri.startswith(DATABASES) and not self._check_database(uri) and not self.create:
                raise UnavailableError(f"the database {redacted(uri)} holds no MLflow store")
        if self.create:
            self._check_servers()
        return MlflowClient(self.tracking_uri, self.registry_uri)

    @contextmanager
    def client(self) -> Iterator[MlflowClient]:
        try:
            self.check_exists()  # every time: SQLite would put an empty file in a lost one's place
            yield self._client
        except (MlflowException, sqlalchemy.exc.SQLAlchemyError, ImportError) as error:
            status = error.get_http_status_code() if isinstance(error, MlflowException) else None
            if status == 404:  # a route that it does not have
                self._check_servers()
            cause = redacted(error).partition("\n")[0][:400] + _HINTS.get(status, "")
            # Once its retries are spent, MLflow gives the status only in words.
            is_throttled = status == 429 or "too many 429 error" in str(error)
            kind = ThrottledError if is_throttled else UnavailableError
            raise kind(f"MLflow at {self.public_uri} failed: {cause}") from None


def is_absence(error: MlflowException) -> bool:
    """Whether an error means that there is no such thing. An unknown alias is a bad parameter."""
    return error.error_code in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")
