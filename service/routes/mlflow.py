"""The routes and formats of MLflow's scoring server, so that its callers change only the URL."""

from collections import Counter
from functools import partial
from importlib.metadata import version
from itertools import chain, islice
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse

from pet.errors import PetError, RowError, listed
from pet.scoring.encoded_json import dump_items, dumps, with_commas
from pet.scoring.rejects import in_place
from pet.tables.encoding import count_warnings
from pet.tables.frames import positional_names, refuse_duplicates
from service.codecs import schemas
from service.codecs.json_bodies import checked_rows, parse_object
from service.codecs.media_types import JSON
from service.dispatch import Question
from service.http.frontend import Call, Frontend, JsonResponse
from service.limits import check_rows
from service.models.watcher import Watcher
from service.routes.documentation import takes
from service.scoring import Scored

DATA_KEYS = ("dataframe_split", "dataframe_records", "instances", "inputs")
ROWS_A_PIECE = 2000


def _named(columns: Any, rows: Any) -> list[dict[str, Any]]:
    if not isinstance(rows, list) or not all(isinstance(row, list) for row in rows):
        raise PetError("the data must be a list of rows, each a list of values")
    width = len(rows[0]) if rows else 0
    if columns is None or columns == list(range(width)):
        columns = positional_names(width)
    if not isinstance(columns, list):
        raise PetError("'columns' must be a list of names")
    names = list(map(str, columns))
    refuse_duplicates(names)
    for place, row in enumerate(rows):
        if len(row) != len(names):
            raise RowError(place, "", f"it has {len(row)} values for {len(names)} columns")
    return [dict(zip(names, row, strict=True)) for row in rows]


def _by_columns(call: Call, columns: dict[str, Any]) -> list[dict[str, Any]]:
    lists = [cells if isinstance(cells, list) else [cells] for cells in columns.values()]
    if len(set(map(len, lists))) > 1:
        raise PetError("the columns have different lengths")
    check_rows(call.settings, len(lists[0]) if lists else 0)
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def _rows(call: Call, key: str, data: Any, rejects: bool) -> list[dict[str, Any]]:
    if key == "dataframe_split":
        if not isinstance(data, dict):
            raise PetError("'dataframe_split' must be an object with 'columns' and 'data'")
        return _named(data.get("columns"), data.get("data"))
    if key != "dataframe_records" and isinstance(data, dict):
        return _by_columns(call, data)
    if isinstance(data, list) and data and isinstance(data[0], list):
        return _named(None, data)
    return checked_rows(data, rejects, key)


def decode(call: Call) -> Question[Response]:
    if call.media_type != JSON:
        return Question(call.protocol_query({}, ())[0], call.table(), partial(encode, call, []))
    given = parse_object(call.body, call.settings)
    params = given.pop("params", None) or {}
    keys = [key for key in DATA_KEYS if key in given]
    if len(keys) != 1 or not isinstance(params, dict):
        raise PetError(f"give just one of {listed(DATA_KEYS)}, and perhaps an object 'params'")
    data = given.pop(keys[0])
    query, warnings = call.protocol_query(params, given)
    rows = _rows(call, keys[0], data, query.options.rejects)
    return Question(query, rows, partial(encode, call, warnings))


def encode(call: Call, warnings: list[str], scored: Scored) -> Response:
    model = call.served.model
    head = call.served.head | {"checksum": model.checksum}
    counts = sum((count_warnings(each.findings) for each in scored.results), Counter())
    counted = (f"{column}: {kind} in {n} rows" for (column, kind), n in counts.items())
    if told := [*warnings, *scored.remarks, *counted]:
        head["warnings"] = told
    if call.settings.decision_log:
        ids = [each for part in scored.results for each in part.decision_ids()]
        head["decision_ids"] = list(in_place(ids, scored.rejects))
    if scored.results[0].rejects is not None:
        head["rejects"] = [each.record() for each in scored.rejects]
    parts = (
        results.probabilities[at : at + ROWS_A_PIECE].tolist()
        for results in scored.results
        for at in range(0, len(results), ROWS_A_PIECE)
    )
    lists = ([dict(zip(model.classes, row, strict=True)) for row in part] for part in parts)
    if scored.rejects:
        placed = in_place(chain.from_iterable(lists), scored.rejects)
        lists = (part for part in iter(lambda: list(islice(placed, ROWS_A_PIECE)), []))
    pieces = b'{"predictions":[', *with_commas(map(dump_items, lists)), b"],", dumps(head)[1:]
    return JsonResponse(b"".join(pieces))


def add_routes(app: FastAPI, frontend: Frontend, watcher: Watcher) -> None:
    body = takes(schemas.Invocation, gives_tables=False)
    reply = schemas.Predictions
    post = partial(app.post, tags=["mlflow"], response_model=reply, openapi_extra=body)

    installed = version("mlflow-skinny")  # which the full MLflow depends on

    @app.get("/version", tags=["mlflow"], response_class=PlainTextResponse)
    async def mlflow_version() -> Response:
        """The version of MLflow that is installed, as its scoring server gives it."""
        return PlainTextResponse(installed)

    @post("/v1/models/{ref}/invocations")
    async def invoke(request: Request) -> Response:
        return await frontend.score(request, decode)

    @post("/invocations")
    async def invoke_default_model(request: Request) -> Response:
        permit = request.state.caller.permit
        permit.require(["score"])
        return await frontend.score(request, decode, watcher.default_ref(permit.sees))
