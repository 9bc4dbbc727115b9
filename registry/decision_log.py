"""A model's logged decisions: joining outcomes to them, and reading, auditing and erasing them.

MLflow takes seconds to import, so only the functions that ask the store import it.
"""

import logging
import math
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from datetime import UTC, date, datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from pet.decision_log import reading as log
from pet.decision_log.audit import Replay, describe_record, replay
from pet.decision_log.blocks import role_columns
from pet.decision_log.forgetting import Erasure, forget_records
from pet.decision_log.outcomes import KEY_COLUMNS, Outcomes, Term
from pet.decision_log.periods import parse_period, parse_span
from pet.decisions.decider import deciding_columns
from pet.errors import ModelFileError, PetError, counted, listed, quoted
from pet.scoring.model import Model
from pet.sources.addresses import Location, name_of
from pet.sources.batch import joined
from pet.sources.connections import Database
from pet.sources.overwriting import refuse_overwriting
from pet.sources.read_options import ReadOptions
from pet.sources.sinks import Sinks, form_of
from pet.sources.source import open_source
from pet.sources.table_writers import Write, open_writer
from pet.tables.frames import is_records, shown
from pet.tables.schema import name_key
from pet.tables.values import milliseconds
from registry.artifact import LoadedVersion
from registry.errors import NotFoundError, UnavailableError
from registry.refs import checked_name

if TYPE_CHECKING:
    from registry.ledger import Move

logger = logging.getLogger(__name__)

_SECOND = 1000  # the history drops fractions of one


def _times(moves: list["Move"]) -> list[float]:
    """A move that was made outside `pet` has no time."""
    return [milliseconds(datetime.fromisoformat(move.time)) for move in moves if move.time]


def _end(later: list["Move"]) -> float:
    return min(_times(later), default=math.inf) + _SECOND


def traffic_of(name: str) -> list[Term]:
    """The terms of a model's champions and canaries, each as long as it may have been."""
    from registry.ledger import Ledger
    from registry.store import Store

    history = Ledger(Store(), name)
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
    id: str | None = None,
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
        log.read_log(log.log_folder(), name, columns=KEY_COLUMNS),
        traffic=traffic,
        pinned={loaded.version.number} - {term.version for term in traffic},
        schema=loaded.model.schema,
        since=since,
        until=until,
        id_column=id,
        name=name_of(outcomes) or "outcomes",
    )


def _load(ref: str) -> LoadedVersion:
    from registry.loading import load_ref
    from registry.store import Store

    return load_ref(Store(), ref)


def _labelling_version(name: str, newest: int) -> LoadedVersion:
    """The version whose target and classes the outcomes have: the champion, if there is one."""
    try:
        return _load(name)
    except NotFoundError:
        return _load(f"{name}@v{newest}")


def _name_inputs(whole: log.LogTable, loaded: LoadedVersion, target: str) -> None:
    model = loaded.model
    others = [*deciding_columns(model), *role_columns(loaded.about.columns.model_dump())]
    whole.name_for_model(model.schema.names, others, model.classes, target)


def log_batches(
    name: str,
    *,
    since: str | date | None = None,
    until: str | date | None = None,
    outcomes: Any = None,
    target: str | None = None,
    id: str | None = None,
    horizon: str | None = None,
    reading: ReadOptions | None = None,
) -> Iterator[pl.DataFrame]:
    """The table of `read_log`, a batch at a time, so that memory stays level."""
    folder = log.log_folder()
    start, end = parse_period(*(None if each is None else str(each) for each in (since, until)))
    if outcomes is None and (target or id or horizon is not None):
        raise PetError("--target, --id and --horizon describe --outcomes; give that too")
    whole = log.LogTable(log.read_log(folder, checked_name(name), start, end))
    if not whole.versions:
        period = " in that period" if start or end else ""
        raise PetError(f"the log in {folder} has no decisions of {quoted(name)}{period}")
    batches = log.read_log(folder, name, start, end)
    if outcomes is None:
        if any(column.startswith("input_") for column in whole.types):
            with suppress(NotFoundError):  # the log outlives its models
                _name_inputs(whole, _labelling_version(name, max(whole.versions)), "")
        yield from map(whole.fit, batches)
        return

    loaded = _labelling_version(name, max(whole.versions))
    model = loaded.model
    horizon = loaded.about.horizon if horizon is None else horizon
    span = parse_span(horizon or "0")
    due = datetime.now(UTC) - span
    if not (target := target or loaded.about.columns.target):
        raise PetError("name the label column with --target")
    roles = role_columns(loaded.about.columns.model_dump())
    if target in model.schema.names or target in roles:
        raise PetError(f"the target {quoted(target)} is one of the model's inputs")
    known = join_outcomes(
        loaded,
        outcomes,
        target=target,
        id=id,
        reading=reading,
        since=start,
        until=end,
    )
    _name_inputs(whole, loaded, target)
    acted_on = whole.free_name("acted_on", [target])
    n_young = 0
    n_labelled = 0
    for batch in batches:
        ripe = batch.filter(batch["time"] <= due) if span else batch
        n_young += batch.height - ripe.height
        labels = known.labels(ripe)
        n_labelled += labels.count()
        yield whole.fit(ripe).hstack([known.acted_on(ripe).alias(acted_on), labels])

    known.tell(logger)
    if span:
        logger.info(f"Left out {n_young:,} decisions younger than the horizon of {horizon}.")
    if partial := whole.partial_inputs():
        logger.warning(
            f"Warning: some decisions were not sent or did not read {listed(partial)}. "
            "A model will take those empty cells for missing values; --since can leave them out."
        )
    if not n_labelled and not n_young:
        logger.warning(
            "Warning: none has an outcome. A decision has an id only if the option `id` gave one."
        )


def read_log(
    name: str,
    *,
    since: str | date | None = None,
    until: str | date | None = None,
    outcomes: Any = None,
    target: str | None = None,
    id: str | None = None,
    horizon: str | None = None,
    reading: ReadOptions | None = None,
) -> pl.DataFrame:
    """A model's logged decisions as one table, as `pet log` writes it.

    `outcomes`, a file or a data frame, adds the columns `acted_on` and the target. Its ids are in
    the column `id`. With it, the table leaves out the decisions that are younger than the horizon.

    >>> import registry
    >>> table = registry.read_log("loans", since="7d", outcomes={"id": ["A-1"], "outcome": ["bad"]})
    >>> table.select("id", "outcome").rows()
    [('A-1', 'bad'), ('A-2', None)]
    """
    batches = log_batches(
        name,
        since=since,
        until=until,
        outcomes=outcomes,
        target=target,
        id=id,
        horizon=horizon,
        reading=reading,
    )
    return pl.concat(list(batches))


@contextmanager
def _private_output(sink: Location | None, remarks: list[str]) -> Iterator[Write]:
    """Standard output, or a sink. Only its owner can read a new file, from its first byte on."""
    if sink is None:
        with open_writer("csv", sys.stdout.buffer, remarks) as write:
            yield write
        sys.stdout.buffer.flush()
        return
    if isinstance(sink, Path) and sink.is_file():  # its replacement inherits its mode
        sink.chmod(0o600)
    mask = os.umask(0o077)
    try:
        with Sinks() as sinks:
            yield sinks.table(sink, remarks)
    finally:
        os.umask(mask)


def write_log(
    name: str, output: Location | None, progress: Callable[[], Any], **options: Any
) -> None:
    """Write the table of `read_log`, with its `options`, to `output` or standard output."""
    if output and form_of(output) == "json":
        raise PetError("the log is a table: write .csv, .parquet or .jsonl")
    if isinstance(output, Path) and output.resolve().is_relative_to(log.log_folder().resolve()):
        raise PetError(f"{output} is inside the log's folder; write it somewhere else")
    outcomes = options.get("outcomes")
    refuse_overwriting([output], [outcomes], (options.get("reading") or ReadOptions()).table)
    written = 0
    labelled = 0
    remarks: list[str] = []
    with _private_output(output, remarks) as write, progress() as start_bar:
        bar = start_bar("Decisions written")
        for frame in log_batches(name, **options):
            write(frame)
            written += frame.height
            labelled += frame.to_series(-1).count()  # with outcomes, the target comes last
            bar(written)
    for remark in remarks:
        logger.info(remark)
    having = f", {labelled:,} with an outcome" if outcomes else ""
    logger.info(f"Wrote {counted(written, 'decision')}{having}.")


@dataclass(frozen=True)
class Audit:
    """An id's decisions, oldest first, each with its `inputs`, `probabilities` and `replay`."""

    model: str
    confirmed: bool  # every replay gave the recorded answer
    decisions: list[dict[str, Any]]


def audit(name: str, id: str | int, *, class_: str | None = None) -> Audit:
    """Find the logged decisions for a caller's id or a decision_id, and replay them.

    `class_` is the class to give reasons for. Raises `PetError` if no record has the id.

    >>> import registry
    >>> found = registry.audit("loans", "A-1")
    >>> found.confirmed, found.decisions[0]["replay"]["statement"]
    (True, 'The replay gives the same probabilities.')
    """

    @cache
    def model_of(version: int) -> Model | Replay:
        try:
            return _load(f"{name}@v{version}").model
        except (NotFoundError, UnavailableError, ModelFileError) as error:
            return Replay("impossible", f"It cannot be replayed: {error}.")

    decisions = []
    for record in log.find_records(log.log_folder(), checked_name(name), str(id)):
        if isinstance(model := model_of(record["version"]), Replay):
            decisions.append(describe_record(record, None) | {"replay": asdict(model)})
        else:
            replayed = asdict(replay(record, model, class_))
            decisions.append(describe_record(record, model) | {"replay": replayed})
    if not decisions:
        raise PetError(f"no logged decision of {quoted(name)} has the id {quoted(id)}")
    return Audit(name, all(each["replay"]["status"] == "same" for each in decisions), decisions)


def read_ids(data: Any) -> list[Any]:
    """The lines of a text file, or the columns `id` and `decision_id` of a file or a table."""
    name = data if isinstance(data, Path) else "the table"
    if isinstance(data, Path) and data.suffix.lower() in ("", ".txt"):
        try:
            return data.read_text("utf-8-sig").splitlines()
        except UnicodeError:
            raise PetError(f"{name} is not text in UTF-8") from None

    def choose(names: list[str]) -> list[str]:
        if keys := [name for name in names if name_key(name) in ("id", "decisionid")]:
            return keys
        raise PetError(f"{name} has no column 'id' or 'decision_id'; a plain list must be a .txt")

    batches = open_source(data, ReadOptions(header_line=1), sparse=True).batches(["id"], choose)
    table = joined(list(batches))
    table.raise_first_fault()
    return [cell for column in table.frame for cell in column]


class ErasureError(PetError):
    """Some records may be left. `erasure` tells what was erased all the same."""

    def __init__(self, erasure: Erasure) -> None:
        super().__init__("\n  ".join(["some records may be left:", *erasure.failures]))
        self.erasure = erasure


def forget(name: str, ids: Any, *, drop_damaged: bool = False) -> Erasure:
    """Erase the logged decisions that have these callers' ids or decision ids, for good.

    `ids` is one id, several, or a table with the column `id` or `decision_id`. Raises
    `ErasureError`, after erasing all that it can, if some may be left. `drop_damaged` also erases
    whatever is too damaged to be read.

    >>> import registry
    >>> registry.forget("loans", ["A-2", "A-3"])
    Erasure(erased=1, not_found=['A-3'], failures=[])
    """
    if (
        isinstance(ids, Path | Database | Mapping)
        or hasattr(ids, "columns")
        or (is_records(ids) and ids)
    ):
        ids = read_ids(ids)
    texts = list(filter(None, map(shown, [ids] if isinstance(ids, str | int) else ids)))
    if not texts:
        raise PetError("give the ids to forget")
    erasure = forget_records(log.log_folder(), checked_name(name), texts, drop_damaged)
    if erasure.failures:
        raise ErasureError(erasure)
    return erasure
