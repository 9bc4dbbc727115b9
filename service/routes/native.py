"""Score, rank, leaves and decide."""

import io
from collections.abc import Iterable

from starlette.responses import Response

from pet.decisions.encoded_json import dumps, line_pieces, reply_pieces
from pet.decisions.options import LeavesOptions
from pet.decisions.query import Query
from pet.decisions.results import Results, stamped
from pet.errors import PetError, RowError
from pet.files.writing import WRITERS
from service.dispatch import Call
from service.http.problems import HttpError
from service.http.table_bodies import JSON, TABLE_TYPES, reply_type


def checked_rows(rows: object, name: str = "rows") -> list[dict[str, object]]:
    if not isinstance(rows, list):
        raise PetError(f'the body needs {name!r}, a list such as [{{"column": 1}}]')
    if rows and set(map(type, rows)) != {dict}:
        place = next(place for place, row in enumerate(rows) if not isinstance(row, dict))
        raise RowError(place, "", "a row must be an object of column names and values")
    return rows


def _as_table(call: Call, query: Query, batches: Iterable[Results], media: str) -> Response:
    options, form = query.options, TABLE_TYPES[media][1]
    stamp = call.served.stamp
    if options.evidence or options.reasons or isinstance(options, LeavesOptions):
        if form != "jsonl":
            raise HttpError(406, "leaves, evidence and reasons come as JSON or JSON Lines only")
        return Response(b"".join(line_pieces(stamp, batches)), media_type=media)
    with WRITERS[form](out := io.BytesIO()) as write:
        for results in batches:
            write(stamped(results.to_frame(), stamp))
    return Response(out.getvalue(), media_type=media)


def answer(kind: str, call: Call) -> Response:
    accept = call.headers.get(b"accept", b"*/*")
    media = JSON if accept in (b"*/*", b"application/json") else reply_type(accept)
    batches: Iterable[Results]
    if call.media_type == JSON:
        given = call.json()
        rows = checked_rows(given.pop("rows", None))
        query = call.query(kind, given)
        results = call.answer(query, rows, len(rows))
        if call.quick and media == JSON:
            return Response(dumps(call.served.head | results.to_dict()), media_type=JSON)
        batches = [results]
    else:
        query = call.query(kind, {})
        batches = call.answer_table(query)
    if media != JSON:
        return _as_table(call, query, batches, media)
    body = b"".join(reply_pieces(call.served.head, batches))
    if call.remarks:  # known only after the last row
        body = body[:-1] + b"," + dumps({"warnings": call.remarks})[1:]
    return Response(body, media_type=JSON)
