"""The application, put together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException

import pet
from registry.store import Store
from service.dispatch import Scorer
from service.http.middleware import HEALTH_PATHS, RequestMiddleware
from service.http.problems import HttpError, problem_response
from service.http.shortcut import Shortcut
from service.metrics import Metrics
from service.models.cache import ModelCache
from service.models.watcher import Watcher
from service.openapi import document
from service.routes import table as routes
from service.settings import read_settings


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    detail = "there is no such route" if error.status_code == 404 else error.detail
    response = problem_response(HttpError(error.status_code, detail), request.scope["path"])
    response.headers.update(error.headers or {})
    return response


def create_app() -> FastAPI:
    """Nothing is read or written until it starts."""
    settings, metrics = read_settings(), Metrics()
    live = ModelCache(Store(), settings, metrics)
    watcher, scorer = Watcher(live), Scorer(live)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        watcher.start()
        yield
        watcher.stop()

    app = FastAPI(
        title="petserve",
        version=pet.__version__,
        description="Probabilities, rankings, leaf counts and decisions from versioned models.",
        lifespan=lifespan,
        exception_handlers={HTTPException: _no_route},
        generate_unique_id_function=lambda route: route.name,
        redirect_slashes=False,
        redoc_url=None,
        # Its records of failures would quote rows.
        telemetry={"tracing": False, "metrics": False, "logs": False, "operation_spans": False},
    )
    routes.add_scoring(app, scorer)
    routes.add_health(app, live)
    routes.add_models(app, live, watcher)
    routes.add_mlflow(app, scorer, watcher)
    routes.add_inference_protocol(app, scorer)
    app.add_middleware(Shortcut, routes=app.routes)
    app.add_middleware(RequestMiddleware, settings=settings, metrics=metrics)
    app.openapi = cache(partial(document, app, HEALTH_PATHS))  # type: ignore[method-assign]
    return app
