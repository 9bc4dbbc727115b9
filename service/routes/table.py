"""The routes. They only pick a model and an adapter."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

import pet
from pet.decisions.encoded_json import dumps
from registry.errors import NotFoundError, UnavailableError
from registry.refs import Ref
from service.dispatch import Adapter, Scorer
from service.executor import BoundedExecutor
from service.http.problems import HttpError
from service.models.cache import ANSWER_SECONDS, ModelCache
from service.models.entry import CacheEntry
from service.models.watcher import Watcher
from service.openapi import takes
from service.routes import kserve, mlflow, native, schemas

Endpoint = Callable[[Request], Awaitable[Response]]

QUERIES: dict[str, tuple[str, Any, Any]] = {
    "score": ("Class probabilities", schemas.ScoreRequest, schemas.ScoreReply),
    "rank": ("Rows by one class's probability, best first", schemas.RankRequest, schemas.RankReply),
    "leaves": ("The leaves reached, with their counts", schemas.LeavesRequest, schemas.LeavesReply),
    "decide": ("The cheapest action under your costs", schemas.DecideRequest, schemas.DecideReply),
}
V2_MODELS = {"v2": "/v2/models/{ref}", "v2_version": "/v2/models/{ref}/versions/{version}"}
_REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; sandbox"

_parse_ref = lru_cache(256)(Ref.parse)


def _ref(request: Request) -> Ref:
    given = request.path_params
    return _parse_ref(f"{given['ref']}@v{given['version']}" if "version" in given else given["ref"])


def _json(value: Any) -> Response:
    return Response(dumps(value), media_type="application/json")


def _scoring(scorer: Scorer, adapter: Adapter, typed: bool = True) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        return await scorer.handle(request, _ref(request), adapter, typed)

    return endpoint


async def _entry(live: ModelCache, request: Request) -> CacheEntry:
    entry = await live.get(_ref(request))
    request.scope["pet.log"].update(entry.served.head)
    return entry


def add_scoring(app: FastAPI, scorer: Scorer) -> None:
    for kind, (summary, body, reply) in QUERIES.items():
        app.post(
            f"/v1/models/{{ref}}/{kind}",
            name=kind,
            summary=summary,
            tags=["scoring"],
            response_model=reply,
            openapi_extra=takes(body),
        )(_scoring(scorer, partial(native.answer, kind)))


def add_models(app: FastAPI, live: ModelCache, watcher: Watcher) -> None:
    listing, listed = BoundedExecutor(1, 0), 0.0

    @app.get("/v1/models", tags=["models"], response_model=schemas.ModelList)
    async def list_models() -> Response:
        nonlocal listed
        if time.monotonic() - listed > 0.5 and not live.registry_is_down:
            with suppress(pet.PetError, TimeoutError):  # the last list will do
                await asyncio.wait_for(listing.run(watcher.read_catalogue), ANSWER_SECONDS)
                listed = time.monotonic()
        if (models := watcher.catalogue) is None and not (models := live.loaded_models()):
            raise UnavailableError("the registry has not answered yet")
        return _json({"models": models, "registry_up": not live.registry_is_down})

    @app.get("/v1/models/{ref}", tags=["models"], response_model=schemas.ModelDescription)
    async def describe_model(request: Request) -> Response:
        entry = await _entry(live, request)
        status = entry.status() | {"ref": str(_ref(request))}
        if entry.ref != _ref(request):  # a version number, answered from an alias's copy
            status["failed_reload"] = None
        return _json(entry.served.description | status)

    @app.get("/v1/models/{ref}/report", tags=["models"], response_class=HTMLResponse)
    async def training_report(request: Request) -> Response:
        served = (await _entry(live, request)).served
        if served.report is None:
            raise NotFoundError(f"{served.version} has no report")
        return HTMLResponse(served.report, headers={"Content-Security-Policy": _REPORT_POLICY})


def add_health(app: FastAPI, live: ModelCache) -> None:
    scraping = BoundedExecutor(1, 8)

    async def is_live() -> Response:
        return _json({"live": True, "ready": live.is_ready})

    async def is_ready() -> Response:
        if not live.is_ready:
            raise HttpError(503, "no model is loaded" if live.started else "models are loading")
        return await is_live()

    for prefix, tag in (("", "health"), ("/v2", "v2")):
        for name, check in (("live", is_live), ("ready", is_ready)):
            path = f"{prefix}/health/{name}"
            app.get(path, name=f"{tag}_{name}", tags=[tag], response_model=schemas.Health)(check)
    for path in ("/ping", "/health"):  # MLflow's scoring server has these
        app.get(path, include_in_schema=False)(is_ready)

    @app.get("/metrics", tags=["health"], response_class=PlainTextResponse)
    async def metrics() -> Response:
        return Response(await scraping.run(live.metrics.exposition), media_type=CONTENT_TYPE_LATEST)


def add_mlflow(app: FastAPI, scorer: Scorer, watcher: Watcher) -> None:
    def default_ref() -> Ref:
        if given := scorer.settings.default_model:
            return _parse_ref(given)
        names = watcher.champions()
        if not scorer.live.started:
            raise HttpError(503, "models are loading")
        if len(names) != 1:
            raise NotFoundError("use /v1/models/NAME/invocations, or set PET_DEFAULT_MODEL")
        return Ref(names.pop())

    async def invoke_default(request: Request) -> Response:
        return await scorer.handle(request, default_ref(), mlflow.answer)

    for path, name, endpoint in (
        ("/v1/models/{ref}/invocations", "invoke", _scoring(scorer, mlflow.answer)),
        ("/invocations", "invoke_default_model", invoke_default),
    ):
        body = takes(schemas.Invocation, gives_tables=False)
        app.post(
            path, name=name, tags=["mlflow"], response_model=schemas.Predictions, openapi_extra=body
        )(endpoint)


def add_inference_protocol(app: FastAPI, scorer: Scorer) -> None:
    async def server() -> Response:
        extensions = ["binary_tensor_data"]
        return _json({"name": "petserve", "version": pet.__version__, "extensions": extensions})

    async def metadata(request: Request) -> Response:
        return _json(kserve.metadata((await _entry(scorer.live, request)).served))

    async def ready(request: Request) -> Response:
        served = (await _entry(scorer.live, request)).served
        return _json({"name": served.version.name, "ready": True})

    get, post = partial(app.get, tags=["v2"]), partial(app.post, tags=["v2"])
    get("/v2", name="v2_server", response_model=schemas.ServerMetadata)(server)
    get("/v2/", include_in_schema=False)(server)
    for name, path in V2_MODELS.items():
        get(path, name=f"{name}_metadata", response_model=schemas.TensorMetadata)(metadata)
        get(f"{path}/ready", name=f"{name}_model_ready", response_model=schemas.ModelReady)(ready)
        post(
            f"{path}/infer",
            name=f"{name}_infer",
            response_model=schemas.InferReply,
            responses={200: {"content": {"application/octet-stream": {}}}},
            openapi_extra=takes(kserve.InferRequest, tables=False),
        )(_scoring(scorer, kserve.answer, typed=False))
