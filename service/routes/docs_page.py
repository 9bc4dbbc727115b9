"""The page at /docs: Swagger UI, from files that are installed with the service.

It needs no key, since it tells nothing about the models. Its addresses are relative, so it works
under any path prefix.
"""

from importlib.resources import files
from string import Template

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse, HTMLResponse

from pet.scoring.encoded_json import dumps

_ASSETS = ("swagger-ui.css", "swagger-ui-bundle.js")
DOCS_PATHS = frozenset({"/docs", *(f"/docs/{name}" for name in _ASSETS)})
_PAGE = Template("""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>petserve</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="docs/swagger-ui.css">
<div id="routes"></div>
<script src="docs/swagger-ui-bundle.js"></script>
<script>
const spec = $document;
spec.servers = [{url: new URL(".", location.href).href.slice(0, -1)}];
SwaggerUIBundle({spec, dom_id: "#routes", validatorUrl: null});
</script>
</html>
""")


def add_routes(app: FastAPI) -> None:
    @app.get("/docs", include_in_schema=False)
    async def page() -> Response:
        document = dumps(app.openapi()).decode().replace("<", r"\u003c")
        return HTMLResponse(_PAGE.substitute(document=document))

    def add_asset(name: str) -> None:
        @app.get(f"/docs/{name}", include_in_schema=False)
        async def asset() -> Response:
            return FileResponse(str(files("fastapi_offline") / "static" / name))

    for name in _ASSETS:
        add_asset(name)
