"""The yardstick for HTTP: a FastAPI route that only parses the body."""

import orjson
from fastapi import FastAPI, Request, Response

app = FastAPI()


@app.get("/health/ready")
async def ready() -> Response:
    return Response()


@app.post("/score")
async def score(request: Request) -> Response:
    rows = orjson.loads(await request.body())["rows"]
    return Response(orjson.dumps({"rows": len(rows)}), media_type="application/json")
