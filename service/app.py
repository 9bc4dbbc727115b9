"""The application, put together."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import cache, partial

from fastapi import FastAPI, Request, Response
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

import pet
from registry.store import Store
from service.callers import Reception
from service.dispatch import Dispatcher
from service.errors import HttpError
from service.http.fast_route import FastRoute
from service.http.frontend import Frontend, json_response
from service.http.middleware import RequestMiddleware, problem_response
from service.models.cache import ModelCache
from service.models.watcher import Watcher
from service.routes import kserve, mlflow, native, status
from service.routes.documentation import document
from service.settings import Settings


async def _no_route(request: Request, error: HTTPException) -> Response:
    detail = "there is no such route" if error.status_code == 404 else error.detail
    response = problem_response(HttpError(error.status_code, detail), request.scope)
    response.headers.update(error.headers or {})
    return response


def create_app(
    settings: Settings, store: Store, grpc_address: tuple[str, int] | None = None
) -> FastRoute:
    """The service for one store. Nothing is read or written until it starts.

    While it runs, it also serves gRPC at any `grpc_address`, which is a host and a port.
    Its `app.state` holds the `frontend` and the `watcher`.
    """
    models = ModelCache(store, settings)
    watcher = Watcher(models)
    dispatcher = Dispatcher(models)
    frontend = Frontend(dispatcher)
    reception = Reception(settings, models.metrics)

    def grpc_server() -> AbstractAsyncContextManager[None]:
        if grpc_address is None:
            return nullcontext()
        from service.grpc.server import listening  # it needs an extra

        return listening(dispatcher, reception, *grpc_address)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        watcher.start()
        if dispatcher.recording:
            dispatcher.recording.log.start()
        async with grpc_server():
            yield
        watcher.stopped.set()
        if dispatcher.recording:
            dispatcher.recording.log.close()
        reception.close()

    app = FastAPIOffline(
        title="petserve",
        version=pet.__version__,
        description="Probabilities, rankings, leaf counts and decisions from versioned models.",
        lifespan=lifespan,
        exception_handlers={HTTPException: _no_route},
        generate_unique_id_function=lambda route: route.name,
        redirect_slashes=False,
        redoc_url=None,
        # All that the page at /docs needs is under it, where no key is asked for.
        openapi_url="/docs/openapi.json",
        static_url="/docs/static",
        # Its records of failures would quote rows.
        telemetry={"tracing": False, "metrics": False, "logs": False, "operation_spans": False},
    )
    app.state.frontend = frontend
    app.state.watcher = watcher
    native.add_routes(app, frontend)
    status.add_routes(app, frontend, watcher, reception.access)
    mlflow.add_routes(app, frontend, watcher)
    kserve.add_routes(app, frontend)
    app.openapi = cache(partial(document, app, settings.root_path))  # type: ignore[method-assign]
    app.get("/openapi.json", include_in_schema=False)(lambda: json_response(app.openapi()))
    middleware = partial(RequestMiddleware, reception=reception)
    app.add_middleware(middleware)
    return FastRoute(app, middleware)
