"""The parameters of MLflow's protocol and the Open Inference Protocol, as a query."""

from collections.abc import Callable, Iterable
from typing import Any

from pet.errors import PetError, listed
from pet.scoring.query import Query

PROTOCOL_OPTIONS = ("priors", "strict", "rejects")


def protocol_query(
    query_of: Callable[[dict[str, Any]], Query], parameters: dict[str, Any], strays: Iterable[str]
) -> tuple[Query, list[str]]:
    """The query that `query_of` makes of the parameters, and any warning on other keys.

    Other servers ignore unknown keys, but a misspelt `priors` must not pass for one applied.
    """
    options = {name: parameters[name] for name in PROTOCOL_OPTIONS if name in parameters}
    query = query_of(options)
    explains = query.options.evidence or query.options.reasons
    if explains or query.options.id or query.has_own_costs or query.capacity:
        route = "/decide" if query.decider else "/score"
        raise PetError(f"this route takes only {listed(PROTOCOL_OPTIONS)}; use {route}")
    if ignored := sorted({*strays, *(parameters.keys() - options.keys())}):
        taken = listed(PROTOCOL_OPTIONS)
        return query, [f"ignored {listed(ignored)}: the request's parameters take {taken}"]
    return query, []
