"""The routes for operators: liveness, readiness and Prometheus metrics."""

from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from service.errors import HttpError
from service.executor import BoundedExecutor
from service.http.json_bodies import json_response
from service.models.cache import ModelCache
from service.recording import Recording
from service.routes import schemas


def add_routes(app: FastAPI, cache: ModelCache, recording: Recording | None) -> None:
    scraping = BoundedExecutor(1, 8)

    async def is_live() -> Response:
        has_trouble = cache.disk.trouble or (recording and recording.is_failing)
        degraded = {"degraded": True} if has_trouble else {}
        return json_response({"live": True, "ready": cache.is_ready} | degraded)

    async def is_ready() -> Response:
        if not cache.is_ready:
            raise HttpError(503, "no model is loaded" if cache.started else "models are loading")
        return await is_live()

    for prefix, tag in (("", "health"), ("/v2", "v2")):
        for name, check in (("live", is_live), ("ready", is_ready)):
            path = f"{prefix}/health/{name}"
            app.get(path, name=f"{tag}_{name}", tags=[tag], response_model=schemas.Health)(check)
    for path in ("/ping", "/health"):  # MLflow's scoring server has these
        app.get(path, include_in_schema=False)(is_ready)

    @app.get("/metrics", tags=["health"], response_class=PlainTextResponse)
    async def metrics() -> Response:
        text = await scraping.run(cache.metrics.exposition)
        return Response(text, media_type=CONTENT_TYPE_LATEST)
