"""CSV, Parquet, Arrow and JSON Lines bodies, and the options that come in the query string."""

import io
from dataclasses import fields
from typing import Any
from urllib.parse import parse_qsl

from pydantic import TypeAdapter, ValidationError

from pet.decisions.options import parse_priors
from pet.errors import PetError, quoted
from pet.files.read_options import Format, ReadOptions
from pet.files.reading import TableFile
from pet.files.text import parse_json
from service.http.problems import HttpError

JSON = "application/json"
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
READ_OPTIONS = [each.name for each in fields(ReadOptions) if each.init and each.repr]
_READING = TypeAdapter(ReadOptions)
_FLAGS = {"": True, "true": True, "1": True, "false": False, "0": False}


def _parts(header: str) -> tuple[str, dict[str, str]]:
    name, *rest = header.lower().split(";")
    pairs = (each.partition("=") for each in rest)
    return name.strip(), {key.strip(): value.strip(' "') for key, _, value in pairs}


def body_type(header: bytes) -> tuple[str, str | None]:
    """The media type, and its charset if it names one."""
    name, parameters = _parts(header.decode("latin-1"))
    if name in ("", JSON) or name.endswith("+json"):
        return JSON, None
    if name not in TABLE_TYPES:
        raise HttpError(
            415, f"cannot read {quoted(name)}; set Content-Type to {JSON}, {', '.join(TABLE_TYPES)}"
        )
    return name, parameters.get("charset")


def reply_type(header: bytes) -> str:
    """JSON, unless the caller prefers a table format."""
    best, best_quality = JSON, 0.0
    for name, parameters in map(_parts, header.decode("latin-1").split(",")):
        try:
            quality = float(parameters.get("q", 1)) - 1e-6 * ("*" in name)
        except ValueError:
            continue
        if quality > best_quality and (name in TABLE_TYPES or name in (JSON, "*/*")):
            best, best_quality = name if name in TABLE_TYPES else JSON, quality
    return best


def _option(name: str, text: str) -> Any:
    """Text that does not fit is passed on as it is, for the options' own checks to name."""
    if name in ("priors", "costs", "reasons") and text.lstrip().startswith("{"):
        return parse_json(text.encode())
    if name == "priors":
        return parse_priors(text)
    if name == "reasons":
        return {"class": text}
    if name in ("strict", "evidence", "rules"):
        return _FLAGS.get(text.lower(), text)
    return int(text) if name == "top" and text.isdecimal() and len(text) < 16 else text


def query_options(query: bytes, is_table: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """The question's options, and those for reading a table."""
    asked: dict[str, Any] = {}
    reading: dict[str, Any] = {}
    for name, text in parse_qsl(query.decode(errors="replace"), keep_blank_values=True):
        if is_table and name == "missing":
            reading.setdefault(name, []).append(text)
        elif name in asked or name in reading:
            raise PetError(f"the option {quoted(name)} is given twice")
        elif is_table and name in READ_OPTIONS:
            reading[name] = text
        else:
            asked[name] = _option(name, text)
    return asked, reading


def open_table(body: bytes, media_type: str, reading: dict[str, Any], most_bytes: int) -> TableFile:
    try:
        options = _READING.validate_python(reading | {"in_query": True})
    except ValidationError as failure:
        error = failure.errors()[0]
        raise PetError(f"option {'.'.join(map(str, error['loc']))}: {error['msg']}") from None
    return TableFile(io.BytesIO(body), options, TABLE_TYPES[media_type][0], most_bytes)
