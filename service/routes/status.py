"""The routes that score nothing: health, Prometheus metrics, and what models there are."""

import asyncio
import time
from contextlib import suppress
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from pet.errors import PetError
from registry.errors import NotFoundError
from registry.refs import Ref
from service.access import Access
from service.codecs import schemas
from service.errors import NotReadyError
from service.http.frontend import Frontend, json_response, ref_of
from service.lanes import Lane
from service.models.cache import ANSWER_SECONDS, ModelCache
from service.models.watcher import Watcher

_REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; sandbox"


def _loaded_models(cache: ModelCache) -> list[dict[str, Any]]:
    """The loaded models in the form of the registry's list, for when it has given none."""
    models: dict[str, dict[str, Any]] = {}
    for entry in sorted(cache.loaded(), key=lambda entry: str(entry.ref)):
        ref = entry.ref
        number = entry.served.version.number
        model = models.setdefault(ref.name, {"name": ref.name, "aliases": {}, "versions": []})
        model["versions"] = sorted({*model["versions"], number})
        if ref.alias:
            model["aliases"][ref.alias] = number
    if not models:
        raise NotReadyError("the registry has not answered yet")
    return list(models.values())


def add_routes(app: FastAPI, frontend: Frontend, watcher: Watcher, access: Access) -> None:
    cache = watcher.cache
    recording = frontend.dispatcher.recording
    scraping = Lane(1, 8)
    listing = Lane(1, 0)
    listed = 0.0

    async def is_live() -> Response:
        health = {"live": True, "ready": cache.started and bool(cache.entries)}
        if cache.disk.trouble or access.is_degraded or (recording and recording.is_failing):
            health["degraded"] = True
        return json_response(health)

    async def is_ready() -> Response:
        if not (cache.started and cache.entries):
            raise NotReadyError("no model is loaded" if cache.started else "models are loading")
        return await is_live()

    for prefix, tag in (("", "health"), ("/v2", "v2")):
        for name, check in (("live", is_live), ("ready", is_ready)):
            path = f"{prefix}/health/{name}"
            app.get(path, name=f"{tag}_{name}", tags=[tag], response_model=schemas.Health)(check)
    for path in ("/ping", "/health"):  # MLflow's scoring server has these
        app.get(path, include_in_schema=False)(is_ready)

    @app.get("/metrics", tags=["health"], response_class=PlainTextResponse)
    async def metrics(request: Request) -> Response:
        permit = request.state.caller.permit
        permit.require(["metrics"])
        sees = None if permit.sees_all else permit.sees
        text = await scraping.run(partial(cache.metrics.exposition, sees))
        return Response(text, media_type=CONTENT_TYPE_LATEST)

    @app.get("/v1/models", tags=["models"], response_model=schemas.ModelList)
    async def list_models(request: Request) -> Response:
        nonlocal listed
        permit = request.state.caller.permit
        permit.require(["score", "describe"])
        if time.monotonic() - listed > 0.5 and not cache.registry_is_down:
            with suppress(PetError, TimeoutError):  # the last list will do
                await asyncio.wait_for(listing.run(watcher.read_catalogue), ANSWER_SECONDS)
                listed = time.monotonic()
        models = _loaded_models(cache) if watcher.catalogue is None else watcher.catalogue
        seen = [model for model in models if permit.sees(model["name"])]
        return json_response({"models": seen, "registry_up": not cache.registry_is_down})

    @app.get("/v1/models/{ref}", tags=["models"], response_model=schemas.ModelDescription)
    async def describe_model(request: Request) -> Response:
        entry = await frontend.described(request)
        ref = ref_of(request)
        about = entry.served.description.model_dump() | {
            "ref": str(ref),
            "seconds_since_confirmed": round(max(0.0, time.time() - entry.confirmed), 3),
            "failed_reload": None,
            "canary": None,
        }
        failure = entry.failure
        if failure and entry.ref == ref:  # not a version number, answered by an alias's entry
            about["failed_reload"] = {"version": failure.version.number, "error": failure.message}
        champion = cache.entries.get(Ref(ref.name))
        if champion and (canary := champion.canary):
            loaded = bool(cache.canary_of(champion))
            about["canary"] = {"version": canary.version, "share": canary.share, "loaded": loaded}
        return json_response(about)

    @app.get("/v1/models/{ref}/report", tags=["models"], response_class=HTMLResponse)
    async def training_report(request: Request) -> Response:
        served = (await frontend.described(request)).served
        if served.report is None:
            raise NotFoundError(f"{served.version} has no report")
        return HTMLResponse(served.report, headers={"Content-Security-Policy": _REPORT_POLICY})
