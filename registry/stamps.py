"""Telling which models have changed, at far less cost than reading each.

MLflow has no feed of changes, and moving an alias changes no timestamp. A model's stamp holds its
aliases, its times and the number of its records. It only says when to look: what a name points to
is always read through MLflow's client.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any

import orjson
import sqlalchemy
from mlflow.store.model_registry.dbmodels.models import (
    SqlRegisteredModel,
    SqlRegisteredModelAlias,
    SqlRegisteredModelTag,
)
from mlflow.utils.credentials import get_default_host_creds
from mlflow.utils.rest_utils import http_request, verify_rest_response

from registry.lookup import PAGE, all_pages
from registry.refs import CANARY
from registry.store import DATABASES, Store

FEW_MODELS = 3  # a server is asked about so few one by one
LONG_HISTORY = 100  # records; a search would send them all each time
MAX_LEFT_OUT = 20
_SEARCH = "/api/2.0/mlflow/registered-models/search"

_Model, _Alias, _Tag = SqlRegisteredModel, SqlRegisteredModelAlias, SqlRegisteredModelTag
_ALIASES: Any = sqlalchemy.select(
    _Model.name, _Model.creation_time, _Model.last_updated_time, _Alias.alias, _Alias.version
).outerjoin(_Alias, _Alias.name == _Model.name)
# Only a canary's state is in the records.
_RECORDS: Any = (
    sqlalchemy.select(_Tag.name, sqlalchemy.func.count())
    .where(_Tag.name.in_(sqlalchemy.select(_Alias.name).where(_Alias.alias == CANARY)))
    .group_by(_Tag.name)
)


class Stamps:
    """Reads a stamp for each model, which differs whenever what it serves may have."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._long: dict[str, None] = {}  # the models with long histories

    def read(self, names: Collection[str]) -> dict[str, object]:
        """A name without a stamp is gone, or is cheaper to look up by itself."""
        uri = self.store.registry_uri
        with self.store.client() as client:
            if uri.startswith(DATABASES):
                return self._from_database()
            if len(set(names) - self._long.keys()) <= FEW_MODELS:
                return {}
            wanted = " AND ".join(f"name != '{name}'" for name in self._long)
            found = self._from_server(wanted) if uri.startswith("http") else _listed(client, wanted)
            stamps: dict[str, object] = {}
            for name, n_records, stamp in found:
                stamps[name] = n_records, stamp
                if name in names and n_records > LONG_HISTORY and len(self._long) < MAX_LEFT_OUT:
                    self._long[name] = None
            return stamps

    @cached_property
    def _engine(self) -> sqlalchemy.Engine:
        uri = self.store.registry_uri
        if uri.startswith("sqlite"):  # a kept connection would go on reading a replaced file
            return sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool)
        return sqlalchemy.create_engine(uri, pool_size=1, pool_pre_ping=True)

    def _from_database(self) -> dict[str, object]:
        stamps: defaultdict[str, Any] = defaultdict(set)
        with self._engine.connect() as connection:
            for query in _ALIASES, _RECORDS:
                for name, *facts in connection.execute(query):
                    stamps[name].add(tuple(facts))
        return dict(stamps)

    def _from_server(self, wanted: str) -> Iterator[tuple[str, int, object]]:
        """The client would take far longer to parse the same reply."""
        credentials = get_default_host_creds(self.store.registry_uri)
        asked: dict[str, Any] = {"filter": wanted, "max_results": PAGE}
        while True:
            reply = http_request(credentials, _SEARCH, "GET", params=asked)
            if not reply.ok:
                verify_rest_response(reply, _SEARCH)
            page = orjson.loads(reply.content)
            for model in page.get("registered_models", ()):
                facts = map(model.get, ("creation_timestamp", "last_updated_timestamp", "aliases"))
                yield model["name"], len(model.get("tags", ())), list(facts)
            if not page.get("next_page_token"):
                return
            asked["page_token"] = page["next_page_token"]


def _listed(client: Any, wanted: str) -> Iterator[tuple[str, int, object]]:
    for model in all_pages(client.search_registered_models, filter_string=wanted):
        facts = model.creation_timestamp, model.last_updated_timestamp, model.aliases
        yield model.name, len(model.tags), facts
