"""Looking up versions, and listing the PET models among other people's."""

from collections.abc import Callable, Iterator
from typing import Any

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from registry.artifact import Version
from registry.errors import NotFoundError
from registry.refs import CHAMPION, Ref, checked_name, is_name
from registry.store import Store, is_absence

PAGE = 1000


def _raise_unless_absent(error: MlflowException, client: MlflowClient, name: str) -> None:
    """Pass on a failed look-up, unless it means that there is no such model, alias or version.

    Under basic auth, an unknown name is forbidden. A search that is allowed, and does not find the
    name, tells that from a server that refuses everything.
    """
    is_forbidden = error.get_http_status_code() == 403
    if is_forbidden and not client.search_registered_models(f"name = '{checked_name(name)}'"):
        raise NotFoundError(f"there is no model named {name!r} that this user may read") from None
    if not is_absence(error):
        raise error


def resolve(store: Store, ref: Ref) -> Version:
    """The version that a reference stands for now."""
    with store.client() as client:
        try:
            if ref.alias is None:
                return Version.of(client.get_model_version(ref.name, str(ref.version)))
            return Version.of(client.get_model_version_by_alias(ref.name, ref.alias))
        except MlflowException as error:
            _raise_unless_absent(error, client, ref.name)
        registered_model(store, ref.name)
    if ref.alias is None:
        raise NotFoundError(f"{ref.name!r} has no version {ref.version}")
    hint = f"; name one with `pet promote {ref.name} VERSION`" if ref.alias == CHAMPION else ""
    raise NotFoundError(f"{ref.name!r} has no alias {ref.alias!r}{hint}")


def has_alias(store: Store, name: str, alias: str) -> bool:
    """Asked without reading the model's history, which may be long."""
    with store.client() as client:
        try:
            client.get_model_version_by_alias(name, alias)
        except MlflowException as error:
            _raise_unless_absent(error, client, name)
            return False
    return True


def registered_model(store: Store, name: str) -> Any:
    with store.client() as client:
        try:
            return client.get_registered_model(name)
        except MlflowException as error:
            _raise_unless_absent(error, client, name)
    raise NotFoundError(f"there is no model named {name!r}")


def set_alias(client: MlflowClient, name: str, alias: str, number: int) -> None:
    try:
        client.set_registered_model_alias(name, alias, str(number))
    except MlflowException:  # two first assignments of one alias can collide
        client.set_registered_model_alias(name, alias, str(number))


def all_pages(search: Callable[..., Any], **asked: Any) -> Iterator[Any]:
    token = None
    while True:
        page = search(page_token=token, max_results=PAGE, **asked)
        yield from page
        if not (token := page.token):
            return


def list_models(store: Store, is_pet: Callable[[Version], bool]) -> list[dict[str, Any]]:
    """Each PET model's name, aliases and version numbers.

    `is_pet` is asked about a version that lacks our tags, as one registered in MLflow's UI
    does, but only if it has an alias or is the newest: the answer costs a download.
    """
    with store.client() as client:
        by_name: dict[str, list[Version]] = {}
        for found in all_pages(client.search_model_versions):
            if is_name(found.name):
                by_name.setdefault(found.name, []).append(Version.of(found))
        # A search for versions always leaves out their aliases.
        aliases_of = {
            model.name: model.aliases for model in all_pages(client.search_registered_models)
        }
    models = []
    for name, versions in sorted(by_name.items()):
        aliases = {alias: int(number) for alias, number in aliases_of.get(name, {}).items()}
        versions.sort(key=lambda version: version.number)
        notable = {*aliases.values(), versions[-1].number}
        ours = [v.number for v in versions if v.checksum or (v.number in notable and is_pet(v))]
        if ours:
            aliases = {alias: number for alias, number in sorted(aliases.items()) if number in ours}
            models.append({"name": name, "aliases": aliases, "versions": ours})
    return models
