"""The routes that describe models: the list, one version, and its training report."""

import asyncio
import time
from contextlib import suppress

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse

from pet.errors import PetError
from registry.errors import NotFoundError, UnavailableError
from service.dispatch import Dispatcher, ref_of
from service.executor import BoundedExecutor
from service.http.json_bodies import json_response
from service.models.cache import ANSWER_SECONDS
from service.models.watcher import Watcher
from service.routes import schemas

_REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; sandbox"


def add_routes(app: FastAPI, dispatcher: Dispatcher, watcher: Watcher) -> None:
    cache = dispatcher.cache
    listing = BoundedExecutor(1, 0)
    listed = 0.0

    @app.get("/v1/models", tags=["models"], response_model=schemas.ModelList)
    async def list_models() -> Response:
        nonlocal listed
        if time.monotonic() - listed > 0.5 and not cache.registry_is_down:
            with suppress(PetError, TimeoutError):  # the last list will do
                await asyncio.wait_for(listing.run(watcher.read_catalogue), ANSWER_SECONDS)
                listed = time.monotonic()
        if (models := watcher.catalogue) is None and not (models := cache.loaded_models()):
            raise UnavailableError("the registry has not answered yet")
        return json_response({"models": models, "registry_up": not cache.registry_is_down})

    @app.get("/v1/models/{ref}", tags=["models"], response_model=schemas.ModelDescription)
    async def describe_model(request: Request) -> Response:
        entry = await dispatcher.choose(request)
        ref = ref_of(request)
        failed = None
        if entry.failure and entry.ref == ref:  # not a version number, answered by an alias's entry
            number = entry.failure.version.number
            error = entry.failure.message
            failed = schemas.FailedReload(version=number, error=error)
        share = None
        if canary := cache.canaries.get(ref.name):
            loaded = cache.canary_entry(ref.name, canary) is not None
            share = schemas.CanaryShare(version=canary.version, share=canary.share, loaded=loaded)
        description = schemas.ModelDescription(
            **dict(entry.served.description),
            ref=str(ref),
            seconds_since_confirmed=round(max(0.0, time.time() - entry.confirmed), 3),
            failed_reload=failed,
            canary=share,
        )
        return json_response(description.model_dump())

    @app.get("/v1/models/{ref}/report", tags=["models"], response_class=HTMLResponse)
    async def training_report(request: Request) -> Response:
        served = (await dispatcher.choose(request)).served
        if served.report is None:
            raise NotFoundError(f"{served.version} has no report")
        return HTMLResponse(served.report, headers={"Content-Security-Policy": _REPORT_POLICY})
