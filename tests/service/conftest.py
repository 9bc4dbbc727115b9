from contextlib import ExitStack, closing

import pytest

from tests.support.service import LocalService


@pytest.fixture
def serve(tmp_path):
    """Makes services in this process, with these settings, on the store that PET_HOME names."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            closing(LocalService(cache_dir=tmp_path / "cache", **settings))
        )


@pytest.fixture
def limited(in_store, serve):
    """Makes services on the shared store that load a model only when it is asked for."""

    def make(**settings):
        service = serve(**settings)
        service.cache.started = True
        return service

    return make


@pytest.fixture(scope="session")
def local(store, tmp_path_factory):
    """A service in this process, on the shared store, with the default settings."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PET_HOME", str(store))
        service = LocalService(cache_dir=tmp_path_factory.mktemp("cache"))
    with closing(service):
        yield service.step()


@pytest.fixture
def events(caplog):
    """Gives the fields of each logged event of one name."""
    caplog.set_level("INFO", "service")
    return lambda name: [record.fields for record in caplog.records if record.msg == name]
