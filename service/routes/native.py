"""The service's own scoring routes: score, rank, leaves and decide."""

import io
import json
from functools import partial

from fastapi import FastAPI, Request, Response
from pydantic import BaseModel

from pet.decisions.encoded_json import dumps, line_pieces, reply_pieces
from pet.decisions.options import LeavesOptions
from pet.decisions.replies import REPLIES
from pet.decisions.results import stamped
from pet.files.writing import WRITERS
from service.dispatch import Call, Decoded, Dispatcher, Scored
from service.errors import HttpError
from service.http.json_bodies import checked_rows, json_response, parse_object
from service.http.media_types import JSON, TABLE_TYPES, reply_type
from service.routes import schemas
from service.routes.documentation import takes

FEW_ROWS = 8  # up to here, writing a reply in pieces costs more than it saves
IN_HEADER = (
    "capacity", "prices", "expected_hits", "expected_value", "last_place_tied", "budget",
    "expected_spend", "expected_return", "shortfall_at_most",
)  # fmt: skip
MAX_HEADER = 2000  # proxies refuse a reply with long headers
ROUTES: dict[str, tuple[str, type[BaseModel]]] = {
    "score": ("Class probabilities", schemas.ScoreRequest),
    "rank": ("Rows by one class's probability, best first", schemas.RankRequest),
    "leaves": ("The leaves reached, with their counts", schemas.LeavesRequest),
    "decide": ("The cheapest action under your costs or the stored policy", schemas.DecideRequest),
}


def decode(kind: str, call: Call) -> Decoded:
    given = parse_object(call.body, call.settings) if call.media_type == JSON else {}
    rows = checked_rows(given.pop("rows", None)) if call.media_type == JSON else call.table()
    query, media = call.query(kind, given), reply_type(call.headers.get(b"accept", b""))
    if media == JSON:
        return Decoded(query, rows, encode_json)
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
    text = json.dumps(told)  # in ASCII, and on one line
    return {"Pet-Summary": text} if told and len(text) <= MAX_HEADER else {}


def encode_json(call: Call, scored: Scored) -> Response:
    head, remarks = call.served.head, scored.remarks
    if scored.n_rows <= FEW_ROWS and len(scored.results) == 1 and not remarks:
        return json_response(head | scored.results[0].to_dict())
    body = b"".join(reply_pieces(head, scored.results))
    if remarks:
        body = body[:-1] + b"," + dumps({"warnings": remarks})[1:]
    return Response(body, media_type=JSON)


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
