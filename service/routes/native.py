"""The service's own scoring routes: score, rank, leaves and decide."""

import io
import json
from collections.abc import Iterable
from functools import partial

import polars as pl
from fastapi import FastAPI, Request, Response

from pet.errors import PetError
from pet.scoring.encoded_json import dumps, line_pieces, reply_opening, whole_reply
from pet.scoring.options import LeavesOptions
from pet.scoring.rejects import with_rejects
from pet.scoring.results import stamped
from pet.sources.table_writers import WRITERS
from service.codecs.json_bodies import checked_rows, parse_object, split_body
from service.codecs.media_types import JSON, TABLE_TYPES, reply_type
from service.codecs.replies import REPLIES
from service.codecs.schemas import REQUESTS
from service.codecs.table_bodies import TableBody
from service.dispatch import Question
from service.errors import HttpError
from service.http.frontend import Call, Frontend, JsonResponse
from service.keys import Right
from service.models.entry import CachedQuery
from service.routes.documentation import takes
from service.scoring import GivenRows, Scored

IN_HEADER = (
    "capacity",
    "prices",
    "expected_hits",
    "expected_value",
    "last_place_tied",
    "budget",
    "expected_spend",
    "expected_return",
    "shortfall_at_most",
    "warnings",
)
MAX_QUERIES = 64  # that a version keeps checked
MAX_HEADER = 2000  # proxies refuse a reply with long headers
SUMMARIES = {
    "score": "Class probabilities",
    "rank": "Rows by one class's probability, best first",
    "leaves": "The leaves reached, with their counts",
    "decide": "The action under the stored policy or your own costs",
}


def _rows_and_query(kind: str, call: Call) -> tuple[GivenRows | TableBody, CachedQuery]:
    if call.media_type != JSON:
        return call.table(), CachedQuery(call.query(kind, {}))
    # A usual body's options are checked only the first time that they are sent.
    if split := split_body(call.body, call.served.json_reader, call.settings):
        rows, rest = split
        known = call.served.queries
        key = kind, rest, call.query_string
        if cached := known.get(key):
            return rows, cached
        try:
            given = parse_object(rest, call.settings)
        except PetError:
            pass  # the message must point into the whole body
        else:
            del given["rows"]
            if len(known) >= MAX_QUERIES:
                known.clear()
            cached = known[key] = CachedQuery(call.query(kind, given))
            return rows, cached
    given = parse_object(call.body, call.settings)
    listed = given.pop("rows", None)
    # Without rows, that is the fault to name: their misspelt key would pass for an option.
    query = call.served.plain_query if listed is None else call.query(kind, given)
    return checked_rows(listed, query.options.rejects), CachedQuery(query)


def decode(kind: str, call: Call) -> Question[Response]:
    rows, cached = _rows_and_query(kind, call)
    query = cached.query
    media = reply_type(call.headers.get(b"accept", b""))
    if media == JSON:
        return Question(query, rows, partial(encode_json, call, cached))
    is_nested = isinstance(query.options, LeavesOptions)
    is_lines = TABLE_TYPES[media][1] == "jsonl"
    if is_nested and not is_lines:
        raise HttpError(406, "leaves come as JSON or JSON Lines only")

    def encode_table(scored: Scored) -> Response:
        body = io.BytesIO()
        if is_lines and (is_nested or query.options.reasons or query.options.evidence):
            body.writelines(line_pieces(call.served.stamp, scored.results))
            lines = ({"index": each.index, "rejected": each.reason} for each in scored.rejects)
            body.writelines(dumps(line) + b"\n" for line in lines)
        else:
            frames: Iterable[pl.DataFrame] = (results.to_frame() for results in scored.results)
            if query.options.rejects:
                frames = [with_rejects(frames, scored.rejects)]
            with WRITERS[TABLE_TYPES[media][1]](body) as write:
                for frame in frames:
                    write(stamped(frame, call.served.stamp))
        return Response(body.getvalue(), headers=_summary_header(scored), media_type=media)

    return Question(query, rows, encode_table)


def _summary_header(scored: Scored) -> dict[str, str]:
    """A ranking's totals, or the prices, for a reply whose rows have no place for them."""
    summary = scored.results[0].summary()
    told = {name: summary[name] for name in IN_HEADER if name in summary}
    if len(json.dumps(told)) > MAX_HEADER and "warnings" in told:
        told["warnings"] = ["some of the rows that are not listed have warnings"]
    text = json.dumps(told)  # in ASCII, and on one line
    return {"Pet-Summary": text} if told and len(text) <= MAX_HEADER else {}


def encode_json(call: Call, cached: CachedQuery, scored: Scored) -> Response:
    first = scored.results[0]
    if scored.remarks or cached.query.needs_all_rows or first.rejects is not None:
        first.remarks = scored.remarks
        opening = reply_opening(call.served.head, first)
    else:
        opening = cached.opening = cached.opening or reply_opening(call.served.head, first)
    return JsonResponse(whole_reply(opening, scored.results))


def add_routes(app: FastAPI, frontend: Frontend) -> None:
    def add(kind: str) -> None:
        right: Right = "describe" if kind == "leaves" else "score"

        @app.post(
            f"/v1/models/{{ref}}/{kind}",
            name=kind,
            summary=SUMMARIES[kind],
            tags=["scoring"],
            response_model=REPLIES[kind],
            openapi_extra=takes(REQUESTS[kind]),
        )
        async def endpoint(request: Request) -> Response:
            return await frontend.score(request, partial(decode, kind), right=right)

    for kind in SUMMARIES:
        add(kind)
