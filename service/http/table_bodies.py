"""CSV, Parquet, Arrow and JSON Lines bodies, and the options that come in the query string."""

import codecs
import io
from contextlib import suppress
from dataclasses import fields
from typing import Any

from pydantic import TypeAdapter, ValidationError
from starlette.datastructures import QueryParams

from pet.errors import PetError, quoted
from pet.scoring.options import parse_capacity, parse_priors
from pet.sources.read_options import ReadOptions
from pet.sources.reading import TableFile
from pet.sources.text import parse_json
from service.http.media_types import TABLE_TYPES

READ_OPTIONS = [each.name for each in fields(ReadOptions) if each.init and each.repr]
_READING = TypeAdapter(ReadOptions)
_NOT_FOR_FILES = {"idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined"}
_FLAG = TypeAdapter(bool)
_COUNT = TypeAdapter(int)
_AMOUNT = TypeAdapter(float)


def _option(name: str, text: str) -> Any:
    """An option's value. Text that does not fit is passed on, for the options' checks to name."""
    if name in ("priors", "costs", "reasons", "capacity") and text.lstrip().startswith("{"):
        try:
            return parse_json(text.encode())
        except PetError as error:
            raise PetError(f"option {quoted(name)}: {error}") from None
    if name == "priors":
        return parse_priors(text)
    if name == "capacity":
        return parse_capacity([text])
    if name == "reasons":
        return {"class": text}
    with suppress(ValidationError):
        if name in ("strict", "evidence", "rules", "correction"):
            return _FLAG.validate_strings(text or "true")
        if name == "top":
            return _COUNT.validate_strings(text)
        if name == "budget":
            return _AMOUNT.validate_strings(text)
    return text


def query_options(query: bytes, is_table: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """The query's options, and those for reading a table."""
    asked: dict[str, Any] = {}
    reading: dict[str, Any] = {}
    for name, text in QueryParams(query.decode(errors="replace")).multi_items():
        if is_table and name == "missing":
            reading.setdefault(name, []).append(text)
        elif name in asked or name in reading:
            raise PetError(f"the option {quoted(name)} is given twice")
        elif is_table and name in READ_OPTIONS:
            reading[name] = text
        else:
            asked[name] = _option(name, text)
    return asked, reading


def _check_encoding(name: str) -> None:
    with suppress(LookupError, ValueError):
        if codecs.lookup(name).name not in _NOT_FOR_FILES:
            "a".encode(name)  # fails for codecs that are not of text, such as zip
            return
    raise PetError(f"{quoted(name)} is not a text encoding; name one, as in encoding=windows-1252")


def open_table(body: bytes, media_type: str, reading: dict[str, Any], max_bytes: int) -> TableFile:
    try:
        options = _READING.validate_python(reading | {"in_query": True})
    except ValidationError as failure:
        error = failure.errors()[0]
        problem = error["msg"].removeprefix("Value error, ")
        raise PetError(": ".join([*map("option {!r}".format, error["loc"][:1]), problem])) from None
    if options.encoding:
        _check_encoding(options.encoding)
    return TableFile(io.BytesIO(body), options, TABLE_TYPES[media_type][0], max_bytes)
