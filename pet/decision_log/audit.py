"""Explaining a logged decision, and replaying it on the version that made it."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pet.decision_log.format import OWN_COLUMNS, added_columns, input_columns
from pet.decisions.policy import describe_policy
from pet.errors import PetError, quoted
from pet.scoring.model import Model
from pet.scoring.options import parse_options
from pet.scoring.query import Query
from pet.validation import class_place

TOLERANCE = 1e-12  # processors can differ in the last bits of an exponential
Record = Mapping[str, Any]


@dataclass
class Replay:
    """What came of scoring a record again. The details are given only if it is the same."""

    status: Literal["same", "different", "impossible"]
    statement: str
    checked: list[str] = field(default_factory=list)
    policy: list[str] = field(default_factory=list)  # the stored one in sentences, if it applied
    expected_costs: dict[str, float] | None = None
    reasons: dict[str, Any] | None = None
    warnings: list[str] = field(default_factory=list)


def _lone_query(record: Record, model: Model, explained: str | None) -> Query:
    """The record's query, without what needs the rest of its batch, and with reasons."""
    asked = json.loads(record["options"] or "{}")
    given = {"priors": asked.get("priors"), "reasons": asked.get("reasons")}
    if explained is not None or not given["reasons"]:
        likeliest = max(model.classes, key=lambda name: record[f"p_{name}"] or 0)
        given["reasons"] = {"class": likeliest if explained is None else explained}
    if record["query"] != "decide":
        return Query(model, parse_options("score", given))
    return Query(model, parse_options("decide", given | {"costs": asked.get("costs")}))


def replay(record: Record, model: Model, explained: str | None = None) -> Replay:
    """Score a record's inputs again. `explained` is the class to give reasons for; the default is
    the one that the caller asked about, or else the likeliest."""
    if model.checksum != record["checksum"]:
        return Replay(
            "impossible",
            f"It cannot be replayed: version {record['version']} now has the checksum "
            f"{model.checksum}, so it is not the model that answered.",
        )
    if explained is not None:
        class_place(model.classes, explained)
    try:
        query = _lone_query(record, model, explained)
        columns = input_columns(query.columns, model.classes)
        row = {name: record[own] for name, own in columns.items()}
        [result] = query.answer_read(query.read([row], is_parsed=True)).records()
    except KeyError as error:
        return Replay("impossible", f"It cannot be replayed: the record lacks {error}.")
    except PetError as error:
        return Replay("impossible", f"It cannot be replayed: {error}.")

    has_capacity = bool(json.loads(record["options"] or "{}").get("capacity"))
    checked = ["probabilities"]
    differences = [
        f"the probability of {quoted(name)} is {now!r}, and was {was!r}"
        for name, now in result["probabilities"].items()
        if (was := record.get(f"p_{name}")) is None or not abs(now - was) <= TOLERANCE
    ]
    is_shared = has_capacity and not result.get("rule")
    columns = {name: at for name, at in added_columns(record).items() if name in result}
    if "action" in result and not is_shared:
        columns["action"] = "action"
    for name, column in columns.items():
        checked.append(name)
        now = result[name]
        was = record[column]
        if now != was and not (name == "points" and was and math.isclose(now, was)):
            differences.append(f"the {name} is {quoted(now)}, and was {quoted(was)}")
    if differences:
        statement = f"The replay differs from the record: {'; '.join(differences)}."
        return Replay("different", statement, checked)
    same = " and ".join(filter(None, [", ".join(checked[:-1]), checked[-1]]))
    statement = f"The replay gives the same {same}."
    if is_shared or record["query"] == "rank":
        part, cause = ("action", "capacity") if is_shared else ("rank", "ranking")
        statement += f" The {part} was not checked: it came from a {cause} over the whole batch."
    return Replay(
        "same",
        statement,
        checked,
        policy=[] if query.policy is None else describe_policy(model),
        expected_costs=result.get("expected_costs"),
        reasons=result["reasons"],
        warnings=result.get("warnings", []),
    )


def describe_record(record: Record, model: Model | None) -> dict[str, Any]:
    """A record as JSON, with its `inputs` and `probabilities` gathered."""
    own = {name: record[name] for name in OWN_COLUMNS} | {"time": record["time"].isoformat()}
    own |= {name: json.loads(own[name] or "{}") for name in ("options", "applied")}
    rest = {name: value for name, value in record.items() if name not in own}
    own |= {name: rest.pop(column) for name, column in added_columns(record).items()}
    if model is not None and model.checksum == record["checksum"]:
        classes = list(model.classes)
        features = model.schema.names
    else:
        classes = [name[2:] for name in rest if name.startswith("p_")]
        features = []
    probabilities = {name: rest.pop(f"p_{name}", None) for name in classes}
    inputs = {name: rest.pop(at, None) for name, at in input_columns(features, classes).items()}
    return own | {"inputs": inputs | rest, "probabilities": probabilities}
