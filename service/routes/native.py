"""The service's own scoring routes: score, rank, leaves and decide."""

import io
import json
from functools import partial

from fastapi import FastAPI, Request, Response
from pydantic import BaseModel

from pet.errors import PetError
from pet.scoring.encoded_json import line_pieces, reply_opening, whole_reply
from pet.scoring.options import LeavesOptions
from pet.scoring.results import stamped
from pet.sources.reading import TableFile
from pet.sources.writing import WRITERS
from service.codecs.json_reader import JsonRows
from service.codecs.replies import REPLIES
from service.dispatch import Call, Decoded, Dispatcher, Scored
from service.errors import HttpError
from service.http.json_bodies import JsonResponse, checked_rows, parse_object
from service.http.json_rows import split_body
from service.http.media_types import JSON, TABLE_TYPES, reply_type
from service.models.entry import Asked
from service.routes import schemas
from service.routes.documentation import takes
from service.scoring import GivenRows

IN_HEADER = (
    "capacity", "prices", "expected_hits", "expected_value", "last_place_tied", "budget",
    "expected_spend", "expected_return", "shortfall_at_most", "warnings",
)  # fmt: skip
MAX_QUERIES = 64  # that a version keeps checked
MAX_HEADER = 2000  # proxies refuse a reply with long headers
ROUTES: dict[str, tuple[str, type[BaseModel]]] = {
    "score": ("Class probabilities", schemas.ScoreRequest),
    "rank": ("Rows by one class's probability, best first", schemas.RankRequest),
    "leaves": ("The leaves reached, with their counts", schemas.LeavesRequest),
    "decide": ("The cheapest action under your costs or the stored policy", schemas.DecideRequest),
}


def _usual(kind: str, call: Call) -> tuple[JsonRows, Asked] | None:
    """A usual body's rows and query. Options that were checked before are not checked again."""
    if not (split := split_body(call.body, call.served.json_reader, call.settings)):
        return None
    (rows, rest) = split
    known = call.served.asked
    if (asked := known.get(key := (kind, rest, call.query_string))) is None:
        try:
            given = parse_object(rest, call.settings)
        except PetError:
            return None  # the message must point into the whole body
        del given["rows"]
        if len(known) >= MAX_QUERIES:
            known.clear()
        asked = known[key] = Asked(call.query(kind, given))
    return rows, asked


def _rows_and_query(kind: str, call: Call) -> tuple[GivenRows | TableFile, Asked]:
    if call.media_type != JSON:
        return call.table(), Asked(call.query(kind, {}))
    if usual := _usual(kind, call):
        return usual
    given = parse_object(call.body, call.settings)
    return checked_rows(given.pop("rows", None)), Asked(call.query(kind, given))


def decode(kind: str, call: Call) -> Decoded:
    rows, asked = _rows_and_query(kind, call)
    query = asked.query
    media = reply_type(call.headers.get(b"accept", b""))
    if media == JSON:
        return Decoded(query, rows, partial(encode_json, asked))
    options = query.options
    is_nested = options.evidence or isinstance(options, LeavesOptions)
    if TABLE_TYPES[media][1] == "jsonl" and (is_nested or options.reasons):
        return Decoded(query, rows, partial(encode_lines, media))
    if is_nested:
        raise HttpError(406, "leaves and evidence come as JSON or JSON Lines only")
    return Decoded(query, rows, partial(encode_table, media))


def _summary_header(scored: Scored) -> dict[str, str]:
    """A ranking's totals, or the prices, for a reply whose rows have no place for them."""
    summary = scored.results[0].summary()
    told = {name: summary[name] for name in IN_HEADER if name in summary}
    if len(json.dumps(told)) > MAX_HEADER and "warnings" in told:
        told["warnings"] = ["some of the rows that are not listed have warnings"]
    text = json.dumps(told)  # in ASCII, and on one line
    return {"Pet-Summary": text} if told and len(text) <= MAX_HEADER else {}


def encode_json(asked: Asked, call: Call, scored: Scored) -> Response:
    first = scored.results[0]
    if scored.remarks or asked.query.needs_all_rows:
        first.remarks = scored.remarks
        opening = reply_opening(call.served.head, first)
    else:
        opening = asked.opening = asked.opening or reply_opening(call.served.head, first)
    return JsonResponse(whole_reply(opening, scored.results))


def encode_lines(media: str, call: Call, scored: Scored) -> Response:
    body = b"".join(line_pieces(call.served.stamp, scored.results))
    return Response(body, headers=_summary_header(scored), media_type=media)


def encode_table(media: str, call: Call, scored: Scored) -> Response:
    with WRITERS[TABLE_TYPES[media][1]](out := io.BytesIO()) as write:
        for results in scored.results:
            write(stamped(results.to_frame(), call.served.stamp))
    return Response(out.getvalue(), headers=_summary_header(scored), media_type=media)


def add_routes(app: FastAPI, dispatcher: Dispatcher) -> None:
    def add(kind: str, summary: str, body: type[BaseModel]) -> None:
        decoder = partial(decode, kind)
        post = partial(app.post, name=kind, summary=summary, tags=["scoring"])

        @post(f"/v1/models/{{ref}}/{kind}", response_model=REPLIES[kind], openapi_extra=takes(body))
        async def endpoint(request: Request) -> Response:
            return await dispatcher.handle(request, decoder)

    for kind, (summary, body) in ROUTES.items():
        add(kind, summary, body)
