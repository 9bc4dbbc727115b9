"""MLflow's own database: making one, and checking its schema before MLflow can migrate it.

MLflow migrates a database in place as it opens it, which locks out the version that owns it.
"""

import logging
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import mlflow
import sqlalchemy
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.db import commands
from mlflow.store import db_migrations

from registry.errors import UnavailableError, redacted

log = logging.getLogger(__name__)


def _draft_of(path: Path) -> Path:
    for stale in path.parent.glob(f"{path.name}.draft-*"):
        stale.unlink()
    return path.with_name(f"{path.name}.draft-{os.urandom(4).hex()}")


def _open_once(path: Path) -> None:
    client = MlflowClient(f"sqlite:///{path}", f"sqlite:///{path}")
    client.search_experiments(max_results=1)
    client.search_registered_models(max_results=1)


def sqlite_path(uri: str) -> Path | None:
    if not uri.startswith("sqlite"):
        return None
    return Path((sqlalchemy.make_url(uri).database or "").removeprefix("file:")).absolute()


def create_database(path: Path) -> None:
    """Make a new SQLite store.

    MLflow's first open is a long migration, which neither a rival nor a kill may interrupt:
    so it runs under a lock, on a draft that takes the real name when it is complete.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        if path.exists():
            return
        draft = _draft_of(path)
        _open_once(draft)
        draft.replace(path)


def revision_of(uri: str) -> str | None:
    """The revision of a database's schema; None if it holds no MLflow store."""
    engine = sqlalchemy.create_engine(uri)
    try:
        with engine.connect() as connection:
            tables = sqlalchemy.inspect(connection).get_table_names()
            if {"experiments", "registered_models"}.isdisjoint(tables):
                return None
            return str(MigrationContext.configure(connection).get_current_revision())
    except sqlalchemy.exc.DatabaseError as error:
        if "not a database" not in str(error):
            raise
        return None
    finally:
        engine.dispose()


def _upgrade(path: Path, revision: str) -> None:
    """Migrate a copy, and put it back in one transaction, so that a kill loses nothing."""
    with FileLock(f"{path}.lock"), closing(sqlite3.connect(path)) as live:
        if revision_of(f"sqlite:///{path}") != revision:
            return  # another process was first
        before = live.execute("PRAGMA data_version").fetchone()
        backup = path.with_name(f"{path.name}.{revision}.backup")
        draft = _draft_of(path)
        for copy in (backup, draft):
            with closing(sqlite3.connect(copy)) as target:
                live.backup(target)
        commands.main(["upgrade", f"sqlite:///{draft}"], standalone_mode=False)
        _open_once(draft)
        if live.execute("PRAGMA data_version").fetchone() != before:
            raise UnavailableError(f"{path} needs an upgrade, but another program is writing to it")
        with closing(sqlite3.connect(draft)) as upgraded:
            upgraded.backup(live)
        draft.unlink()
    log.warning(f"Upgraded the store for MLflow {mlflow.__version__}; its backup is {backup}.")


def check_revision(uri: str, revision: str, is_embedded: bool) -> None:
    """Upgrade the embedded store if it is older than MLflow, and refuse any other mismatch."""
    scripts = ScriptDirectory(db_migrations.__path__[0])
    if revision == scripts.get_current_head():
        return None
    is_older = any(script.revision == revision for script in scripts.walk_revisions())
    if is_older and is_embedded and (path := sqlite_path(uri)):
        return _upgrade(path, revision)
    fix = "install the MLflow that wrote it, or reach it through its own `mlflow server`"
    if is_older:
        fix = "reach it through its own `mlflow server`, or back it up and run `mlflow db upgrade`"
    raise UnavailableError(
        f"the database {redacted(uri)} belongs to {'an older' if is_older else 'a newer'} MLflow "
        f"than this one ({mlflow.__version__}), and was left untouched; {fix}"
    )
