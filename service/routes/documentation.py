"""What the OpenAPI document needs beyond FastAPI's own account of the routes."""

import re
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from service.codecs import schemas
from service.codecs.media_types import JSON, PROBLEM, TABLE_TYPES
from service.codecs.parameters import PROTOCOL_OPTIONS
from service.codecs.table_bodies import READ_OPTIONS
from service.http.middleware import HEALTH_PATHS, problem_type

_ROW = {"age": 41, "income": 52000, "region": "north"}
_COSTS = {"approve": {"good": 0, "bad": 5}, "decline": {"good": 1, "bad": 0}}
_TENSORS = [
    {"name": name, "shape": [1], "datatype": "BYTES" if name == "region" else "FP64", "data": [x]}
    for name, x in _ROW.items()
]
EXAMPLES: dict[type[BaseModel], dict[str, Any]] = {
    schemas.REQUESTS["score"]: {"rows": [_ROW]},
    schemas.REQUESTS["rank"]: {"rows": [_ROW], "class": "bad", "top": 10},
    schemas.REQUESTS["leaves"]: {"rows": [_ROW], "rules": True},
    schemas.REQUESTS["decide"]: {"rows": [_ROW], "costs": _COSTS, "evidence": True},
    schemas.Invocation: {"dataframe_records": [_ROW]},
    schemas.InferRequest: {"inputs": _TENSORS},
}
_PATH_PARAMETERS = {
    "ref": {"description": "NAME (its champion), NAME@ALIAS or NAME@v3.", "example": "loans"},
    "version": {"description": "A version's number.", "example": "1"},
}
_FAILURES = {
    401: "No valid API key.",
    403: "The key lacks a right; or there are no keys, and the host name is not local.",
    404: "No such model, alias or version, for this key.",
    429: "Past the key's rate. See Retry-After.",
    503: "Not ready, the registry does not answer, or overloaded. See Retry-After.",
}
_BODY_FAILURES = {
    406: "That answer has no form in the table format asked for.",
    408: "The body took too long to arrive.",
    413: "Past a limit on size or work.",
    415: "An unknown content type or compression.",
    422: "A bad row or option.",
}
_SUFFIXES = {PROBLEM: "", JSON: "_v2"}
_TEXT = {"schema": {"type": "string"}}
_TABLES = dict.fromkeys(TABLE_TYPES, _TEXT)


def _reference(shape: type[BaseModel]) -> dict[str, Any]:
    return {"schema": {"$ref": f"#/components/schemas/{shape.__name__}"}}


def takes(shape: type[BaseModel], tables: bool = True, gives_tables: bool = True) -> dict[str, Any]:
    """The OpenAPI description of a route that reads its own body."""
    content = {JSON: _reference(shape) | {"example": EXAMPLES[shape]}}
    described: dict[str, Any] = {"requestBody": {"required": True, "content": content}}
    if tables:
        content |= _TABLES
        options = [f.alias or name for name, f in shape.model_fields.items() if name != "rows"]
        described["parameters"] = [
            {"name": name, "in": "query", "description": "For a body that is a table."} | _TEXT
            for name in (*(options if gives_tables else PROTOCOL_OPTIONS), *READ_OPTIONS)
        ]
        described["responses"] = {"200": {"content": _TABLES if gives_tables else {}}}
    return described


def _complete(path: str, operation: dict[str, Any]) -> None:
    in_path = [
        {"name": name, "in": "path", "required": True} | _TEXT | _PATH_PARAMETERS[name]
        for name in re.findall(r"\{(\w+)\}", path)
    ]
    operation["parameters"] = in_path + operation.get("parameters", [])
    failures = [*_FAILURES, *_BODY_FAILURES] if "requestBody" in operation else [*_FAILURES]
    if path in HEALTH_PATHS:
        failures = [403, 503]
        operation["security"] = []
    suffix = _SUFFIXES[problem_type(path)]
    for status in sorted(failures):
        operation["responses"][str(status)] = {"$ref": f"#/components/responses/{status}{suffix}"}


def document(app: FastAPI, prefix: str) -> dict[str, Any]:
    found = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=app.routes
    )
    found |= {"servers": [{"url": prefix}]} if prefix else {}
    for path, operations in found["paths"].items():
        for operation in operations.values():
            _complete(path, operation)
    listed: list[type[BaseModel]] = [*EXAMPLES, schemas.Problem]
    _, requests = models_json_schema(
        [(shape, "validation") for shape in listed],
        ref_template="#/components/schemas/{model}",
    )
    defined = requests["$defs"] | found["components"]["schemas"]
    found["security"] = [{"key": []}, {}]
    found["components"] = {
        "schemas": dict(sorted(defined.items())),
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
