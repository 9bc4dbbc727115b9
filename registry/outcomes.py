"""Joining outcomes to a model's decision log, in the light of its history."""

import math
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any

from pet.decision_log.outcomes import KEY_COLUMNS, Outcomes
from pet.decision_log.reading import log_folder, read_log
from pet.decision_log.traffic import Term
from pet.errors import PetError
from pet.sources.read_options import ReadOptions
from pet.sources.source import open_source
from pet.tables.values import milliseconds
from registry.artifact import LoadedVersion
from registry.records import Move, Records
from registry.store import Store

_SECOND = 1000  # the history drops fractions of one


def _times(moves: list[Move]) -> list[float]:
    """A move that was made outside `pet` has no time."""
    return [milliseconds(datetime.fromisoformat(move.time)) for move in moves if move.time]


def _end(later: list[Move]) -> float:
    return min(_times(later), default=math.inf) + _SECOND


def traffic_of(name: str) -> list[Term]:
    """The terms of a model's champions and canaries, each as long as it may have been."""
    history = Records(Store(), name)
    moves = history.moves()
    terms = []
    for done, move in enumerate(moves, 1):
        if move.version is not None:
            start = max(_times(moves[:done]), default=-math.inf)
            end = _end(moves[done:])
            terms.append(Term(move.version, start, end, is_champion=False))
            terms.append(Term(move.version, start + _SECOND, end, is_champion=True))
    canaries = history.canary_records()
    for done, move in enumerate(canaries, 1):
        if move.action == "canary" and move.version is not None:
            end = _end(canaries[done:] + moves[move.sequence :])
            terms.append(Term(move.version, _times([move])[0], end, is_champion=False))
    return terms


def join_outcomes(
    loaded: LoadedVersion,
    outcomes: Any,
    *,
    target: str | None = None,
    id_column: str | None = None,
    reading: ReadOptions | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> Outcomes:
    """Find the logged decisions that were acted on, and give each its outcome.

    `outcomes` is a file, a data frame, or None if there are none yet. `loaded` gives the classes,
    and the target unless that is named.
    """
    name = loaded.version.name
    target = target or loaded.about.columns.target
    table = None
    if outcomes is not None:
        if not target:
            raise PetError("name the column of outcomes with --target")
        table = open_source(outcomes, reading, sparse=True, target=target)
    traffic = traffic_of(name)
    return Outcomes(
        table,
        target or "outcome",
        loaded.model.classes,
        read_log(log_folder(), name, columns=KEY_COLUMNS),
        traffic=traffic,
        pinned={loaded.version.number} - {term.version for term in traffic},
        schema=loaded.model.schema,
        since=since,
        until=until,
        id_column=id_column,
        name=Path(outcomes).name if isinstance(outcomes, str | PathLike) else "outcomes",
    )
