"""Joining outcomes to a model's decision log, in the light of its history."""

import math
from datetime import datetime
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from pet.decision_log.outcomes import KEY_COLUMNS, Outcomes
from pet.decision_log.reading import log_folder, read_log
from pet.decision_log.traffic import Term
from pet.errors import PetError
from pet.sources.read_options import ReadOptions
from pet.sources.reading import TableFile
from pet.tables.frames import as_text, to_frame
from pet.tables.values import milliseconds
from registry.artifact import LoadedVersion
from registry.records import Move, Records
from registry.store import Store

_SECOND = 1000  # the history drops fractions of one


def open_table(data: Any, reading: ReadOptions | None, **options: Any) -> TableFile:
    """A file or a data frame, to be read in batches. `options` are those of `TableFile`."""
    reading = reading or ReadOptions()
    if isinstance(data, str | PathLike):
        return TableFile(Path(data), reading, **options)
    columns = [as_text(each) if each.dtype == pl.Object else each for each in to_frame(data)]
    buffer = BytesIO()
    pl.DataFrame(columns).write_parquet(buffer)
    buffer.seek(0)
    return TableFile(buffer, reading, **options)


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
        table = open_table(outcomes, reading, sparse=True, target=target)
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
    )
