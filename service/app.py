"""The application, put together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache, partial

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException

import pet
from registry.store import Store
from service.dispatch import Dispatcher
from service.errors import HttpError
from service.http.fast_route import Shortcut
from service.http.middleware import HEALTH_PATHS, RequestMiddleware
from service.http.problems import problem_response
from service.metrics import Metrics
from service.models.cache import ModelCache
from service.models.watcher import Watcher
from service.routes import docs_page, health, kserve, mlflow, models, native
from service.routes.documentation import document
from service.settings import Settings


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    detail = "there is no such route" if error.status_code == 404 else error.detail
    response = problem_response(HttpError(error.status_code, detail), request.scope["path"])
    response.headers.update(error.headers or {})
    return response


def create_app(settings: Settings, store: Store) -> FastAPI:
    """The service for one store. Nothing is read or written until it starts.

    `app.state` holds its `dispatcher` and its `watcher`.
    """
    cache = ModelCache(store, settings, Metrics())
    watcher = Watcher(cache)
    dispatcher = Dispatcher(cache)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        watcher.start()
        if dispatcher.recording:
            dispatcher.recording.log.start()
        yield
        watcher.stop()
        if dispatcher.recording:
            dispatcher.recording.log.close()

    app = FastAPI(
        title="petserve",
        version=pet.__version__,
        description="Probabilities, rankings, leaf counts and decisions from versioned models.",
        lifespan=lifespan,
        exception_handlers={HTTPException: _no_route},
        generate_unique_id_function=lambda route: route.name,
        redirect_slashes=False,
        docs_url=None,
        redoc_url=None,
        # Its records of failures would quote rows.
        telemetry={"tracing": False, "metrics": False, "logs": False, "operation_spans": False},
    )
    app.state.dispatcher = dispatcher
    app.state.watcher = watcher
    native.add_routes(app, dispatcher)
    health.add_routes(app, cache, dispatcher.recording)
    models.add_routes(app, dispatcher, watcher)
    mlflow.add_routes(app, dispatcher, watcher)
    kserve.add_routes(app, dispatcher)
    docs_page.add_routes(app)
    app.add_middleware(Shortcut, routes=app.routes)
    keyless = HEALTH_PATHS | docs_page.DOCS_PATHS
    app.add_middleware(RequestMiddleware, settings=settings, metrics=cache.metrics, keyless=keyless)
    described = partial(document, app, HEALTH_PATHS, settings.root_path)
    app.openapi = lru_cache(described)  # type: ignore[method-assign]
    return app
