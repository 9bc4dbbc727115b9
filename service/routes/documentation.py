"""What the OpenAPI document needs beyond FastAPI's own account of the routes."""

import re
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from service.http.media_types import JSON, TABLE_TYPES
from service.http.problems import MEDIA_TYPE, media_type_at
from service.http.table_bodies import READ_OPTIONS
from service.routes import schemas
from service.routes.ignored_keys import OPTIONS

_ROW = {"age": 41, "income": 52000, "region": "north"}
_COSTS = {"approve": {"good": 0, "bad": 5}, "decline": {"good": 1, "bad": 0}}
_TENSORS = [
    {"name": name, "shape": [1], "datatype": "BYTES" if name == "region" else "FP64", "data": [x]}
    for name, x in _ROW.items()
]
EXAMPLES: dict[type[BaseModel], dict[str, Any]] = {
    schemas.ScoreRequest: {"rows": [_ROW]},
    schemas.RankRequest: {"rows": [_ROW], "class": "bad", "top": 10},
    schemas.LeavesRequest: {"rows": [_ROW], "rules": True},
    schemas.DecideRequest: {"rows": [_ROW], "costs": _COSTS, "evidence": True},
    schemas.Invocation: {"dataframe_records": [_ROW]},
    schemas.InferRequest: {"inputs": _TENSORS},
}
_PATH_PARAMETERS = {
    "ref": ("NAME (its champion), NAME@ALIAS or NAME@v3.", "loans"),
    "version": ("A version's number.", "1"),
}
_FAILURES = {
    401: "No valid API key.",
    403: "Without API keys, only local host names are served.",
    404: "No such model, alias or version.",
    503: "Not ready, the registry does not answer, or overloaded. See Retry-After.",
}
_BODY_FAILURES = {
    406: "That answer has no form in the table format asked for.",
    408: "The body took too long to arrive.",
    413: "Past a limit on size or work.",
    415: "An unknown content type or compression.",
    422: "A bad row or option.",
}
_SUFFIXES = {MEDIA_TYPE: "", JSON: "_v2"}
_TABLES = {media: {"schema": {"type": "string"}} for media in TABLE_TYPES}


def _reference(shape: type[BaseModel]) -> dict[str, Any]:
    return {"schema": {"$ref": f"#/components/schemas/{shape.__name__}"}}


def takes(shape: type[BaseModel], tables: bool = True, gives_tables: bool = True) -> dict[str, Any]:
    """The OpenAPI description of a route that reads its own body."""
    content = {JSON: _reference(shape) | {"example": EXAMPLES[shape]}}
    options = [f.alias or name for name, f in shape.model_fields.items() if name != "rows"]
    in_query = [*(options if gives_tables else OPTIONS), *READ_OPTIONS] * tables
    return {
        "requestBody": {"required": True, "content": content | (_TABLES if tables else {})},
        "parameters": [{"$ref": f"#/components/parameters/{name}"} for name in in_query],
        "responses": {"200": {"content": _TABLES if tables and gives_tables else {}}},
    }


def _complete(path: str, operation: dict[str, Any], is_open: bool) -> None:
    in_path = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        | dict(zip(("description", "example"), _PATH_PARAMETERS[name], strict=True))
        for name in re.findall(r"\{(\w+)\}", path)
    ]
    own = [each for each in operation.get("parameters", ()) if "$ref" in each]
    operation["parameters"] = in_path + own
    failures = [403, 503] if is_open else [*_FAILURES]
    failures += _BODY_FAILURES if "requestBody" in operation else ()
    operation["responses"].pop("422", None)
    suffix = _SUFFIXES[media_type_at(path)]
    for status in sorted(failures):
        operation["responses"][str(status)] = {"$ref": f"#/components/responses/{status}{suffix}"}
    if is_open:
        operation["security"] = []


def document(app: FastAPI, open_paths: frozenset[str], prefix: str) -> dict[str, Any]:
    found = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=app.routes
    )
    found |= {"servers": [{"url": prefix}]} if prefix else {}
    used = set()
    for path, operations in found["paths"].items():
        for operation in operations.values():
            _complete(path, operation, path in open_paths)
            used |= {p["$ref"].rpartition("/")[2] for p in operation["parameters"] if "$ref" in p}
    listed: list[type[BaseModel]] = [*EXAMPLES, schemas.Problem]
    _, requests = models_json_schema(
        [(shape, "validation") for shape in listed],
        ref_template="#/components/schemas/{model}",
    )
    defined = requests["$defs"] | found["components"]["schemas"]
    found["security"] = [{"key": []}, {}]
    found["components"] = {
        "schemas": {k: v for k, v in sorted(defined.items()) if "ValidationError" not in k},
        "parameters": {
            name: {"name": name, "in": "query", "schema": {"type": "string"}}
            | {"description": "An option, for a body that is a table."}
            for name in sorted(used)
        },
        "responses": {
            f"{status}{suffix}": {
                "description": text,
                "content": {media: _reference(schemas.Problem)},
            }
            for media, suffix in _SUFFIXES.items()
            for status, text in sorted((_FAILURES | _BODY_FAILURES).items())
        },
        "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
    }
    return found
