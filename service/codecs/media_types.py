"""The media types of bodies and replies, from the Content-Type and Accept headers."""

from email.message import Message
from functools import lru_cache

from pet.errors import quoted
from pet.sources.read_options import Format
from service.errors import HttpError

JSON = "application/json"
PROBLEM = "application/problem+json"
# For each media type, the format that is read and the one that is written.
TABLE_TYPES: dict[str, tuple[Format, str]] = {
    "text/csv": ("csv", "csv"),
    "text/tab-separated-values": ("csv", "tsv"),
    "application/vnd.apache.parquet": ("parquet", "parquet"),
    "application/x-parquet": ("parquet", "parquet"),
    "application/vnd.apache.arrow.stream": ("arrow", "arrow-stream"),
    "application/vnd.apache.arrow.file": ("arrow", "arrow"),
    "application/x-ndjson": ("jsonl", "jsonl"),
    "application/jsonl": ("jsonl", "jsonl"),
}
# What curl, urllib and fetch call a body when they are not told its type.
UNTYPED = ("", "application/x-www-form-urlencoded", "text/plain")
MAX_HEADER = 2048  # bytes that are looked at, since parsing runs on the event loop


def _parse(text: bytes) -> tuple[str, dict[str, str]]:
    message = Message()
    message["content-type"] = text.decode("latin-1").lower()
    try:
        (name, _), *parameters = message.get_params() or [("", "")]
    except (TypeError, ValueError):  # a parameter in malformed pieces
        raise HttpError(415, f"{quoted(message['content-type'])} is not a media type") from None
    return name, {key: str(value) for key, value in parameters}


@lru_cache(64)
def body_type(header: bytes) -> tuple[str, str | None]:
    """A body's media type, and its charset if it names one."""
    name, parameters = _parse(header[:MAX_HEADER])
    if name in (JSON, *UNTYPED) or name.endswith("+json"):
        return JSON, None
    if name not in TABLE_TYPES:
        raise HttpError(
            415, f"cannot read {quoted(name)}; set Content-Type to {JSON}, {', '.join(TABLE_TYPES)}"
        )
    return name, parameters.get("charset")


@lru_cache(64)
def reply_type(header: bytes) -> str:
    """A reply's media type: JSON, unless the caller prefers a table format."""
    best = JSON
    best_quality = 0.0
    for choice in header[:MAX_HEADER].split(b","):
        try:
            name, parameters = _parse(choice)
            quality = float(parameters.get("q", 1))
        except ValueError:
            continue
        if name == "*/*":
            quality -= 1e-6  # a named type wins a tie
        if quality > best_quality and (name in TABLE_TYPES or name in (JSON, "*/*")):
            best = name if name in TABLE_TYPES else JSON
            best_quality = quality
    return best
