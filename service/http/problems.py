"""Failures as RFC 9457 problem details."""

from http import HTTPStatus
from typing import Any

from starlette.responses import Response

from pet.errors import LimitError, ModelFileError, PetError, RowError
from pet.scoring.encoded_json import dumps
from registry.errors import NotFoundError, UnavailableError
from service.errors import HttpError
from service.http.media_types import JSON

MEDIA_TYPE = "application/problem+json"
_STATUSES = (
    (NotFoundError, 404),
    (LimitError, 413),
    (UnavailableError, 503),
    (ModelFileError, 503),
)
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_MLFLOW_CODES = {
    401: "UNAUTHENTICATED",
    404: "RESOURCE_DOES_NOT_EXIST",
    500: "INTERNAL_ERROR",
    503: "TEMPORARILY_UNAVAILABLE",
}


def status_of(error: PetError) -> int:
    if isinstance(error, HttpError):
        return error.status
    return next((status for kind, status in _STATUSES if isinstance(error, kind)), 422)


def media_type_at(path: str) -> str:
    """The media type of a path's failures. KServe's client reads only those in plain JSON."""
    return JSON if f"{path}/".startswith("/v2/") else MEDIA_TYPE


def problem_response(error: PetError, path: str) -> Response:
    status = status_of(error)
    detail = str(error)
    body: dict[str, Any] = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": detail,
    }
    if isinstance(error, RowError):
        body |= {"row": error.row} | ({"column": error.column} if error.column else {})
    # The other protocols' clients look for the message under names of their own.
    media_type = media_type_at(path)
    if media_type == JSON:
        body["error"] = detail
    elif path.endswith("/invocations"):
        body |= {"error_code": _MLFLOW_CODES.get(status, "BAD_REQUEST"), "message": detail}
    return Response(dumps(body), status, _HEADERS.get(status), media_type)
