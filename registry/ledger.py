"""The safe way to move a champion or a canary, and to record that in the history.

MLflow has no lock and no compare-and-set. A mover first writes its intent, then reads everyone's:
of two that overlap, at least one sees the other and steps back. It then moves the alias, and
marks the record done. If it dies in between, the alias itself tells whether the move happened.

The records are tags of the registered model. A canary's record is also its state, so its version
and share change together. It counts only while the alias `canary` agrees and the champion has not
moved since.
"""

import getpass
import heapq
import json
import logging
import os
import random
import socket
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from time import monotonic, sleep, time_ns
from typing import TYPE_CHECKING, Any, Literal

from filelock import FileLock

from pet.errors import PetError
from registry.lookup import registered_model, set_alias
from registry.refs import CANARY, CHAMPION, Canary
from registry.store import Store

if TYPE_CHECKING:
    from pet.evaluation.comparison import Comparison

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
PREFIX = "pet.history."
REFUSALS = "pet.refusal."  # apart from the moves, so that no reader can take one for a move
CANARIES = "pet.canary."
LEASE_SECONDS = 20  # an intent from another machine is taken for dead after this long
MAX_REASON = 500  # a tag holds 5,000 characters on PostgreSQL


class RefusedError(PetError):
    """A promotion or rollback that would not be safe.

    `comparison` has the figures if the candidate lost to the champion, and is None if the
    refusal came before any comparison.
    """

    comparison: "Comparison | None" = None


def current_user() -> str:
    try:
        return os.environ.get("MLFLOW_TRACKING_USERNAME") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"


@dataclass(frozen=True)
class Move:
    """One change of champion, from version `previous` to `version`.

    The action "outside" is a change made in MLflow itself, of which nothing more is known.
    `evidence` holds the comparison, if there was one, and the new champion's checksum.

    The action "refused" changed nothing: `version` was turned down, `previous` stayed the champion,
    and `evidence["refusal"]` says why. Its `sequence` is that of the move before it.

    The actions "canary" and "canary-stop" leave `previous` the champion too. They give `version`
    the part of the requests in `evidence["share"]`, and take it away.
    """

    action: Literal["promote", "rollback", "outside", "refused", "canary", "canary-stop"]
    previous: int | None
    version: int | None
    user: str | None = None
    host: str | None = None
    time: str | None = None
    forced: bool = False
    reason: str | None = None
    evidence: dict[str, Any] = field(default_factory=dict)
    sequence: int = 0
    pending: str | None = None  # the lock under which it is being made
    key: str = ""

    def to_dict(self) -> dict[str, Any]:
        return {k: v for k, v in asdict(self).items() if k not in ("pending", "key")}


class Ledger:
    """One model's history, and the only way to move its champion or its canary."""

    def __init__(self, store: Store, name: str) -> None:
        self.store = store
        self.name = name
        self.lock_path = store.lock_folder / f"{name}.lock"
        self.owner = f"{socket.gethostname()}:{self.lock_path}"[-300:]

    def _read(self, prefix: str = PREFIX, model: Any = None) -> tuple[list[Move], int | None]:
        model = model or registered_model(self.store, self.name)
        moves = []
        for key, text in model.tags.items():
            if key.startswith(prefix):
                try:
                    record = json.loads(text)
                    if record.pop("format_version") > FORMAT_VERSION:
                        raise PetError("the history has a newer format; upgrade petserve")
                    moves.append(Move(**record, key=key))
                except (json.JSONDecodeError, TypeError, KeyError, AttributeError):
                    raise PetError(
                        f"the tag {key!r} is damaged; repair or delete it in MLflow"
                    ) from None
        champion = model.aliases.get(CHAMPION)
        return sorted(moves, key=lambda move: move.key), None if champion is None else int(champion)

    def moves(self, model: Any = None) -> list[Move]:
        """The moves that happened, oldest first, with any made outside `pet` filled in."""
        recorded, champion = self._read(model=model)
        moves: list[Move] = []
        for move in recorded:
            if move.pending and (move.version != champion or move.sequence < recorded[-1].sequence):
                continue
            if moves and move.pending and move.sequence == moves[-1].sequence:
                continue
            if move.previous != (before := moves[-1].version if moves else None):
                moves.append(Move("outside", before, move.previous))
            moves.append(move)
        if champion != (before := moves[-1].version if moves else None):
            moves.append(Move("outside", before, champion))
        return [replace(move, sequence=place) for place, move in enumerate(moves, 1)]

    def champion(self) -> int | None:
        return self._read()[1]

    def canary_records(self) -> list[Move]:
        return self._read(CANARIES)[0]

    def canary(self) -> Canary | None:
        """The canary that is running, from one reading of the registry."""
        model = registered_model(self.store, self.name)
        if CANARY not in model.aliases:
            return None
        records, champion = self._read(CANARIES, model)
        if not records or champion is None:
            return None
        last = records[-1]
        version = int(model.aliases[CANARY])
        now = "canary", champion, version, len(self.moves(model))
        if (last.action, last.previous, last.version, last.sequence) != now:
            return None
        return Canary(version, last.evidence["share"], champion)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold this machine's lock on the model. The system frees that of a killed process."""
        registered_model(self.store, self.name)
        self.lock_path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.lock_path):
            yield

    def _write(self, move: Move) -> Move:
        record = move.to_dict() | {"pending": move.pending, "format_version": FORMAT_VERSION}
        with self.store.client() as client:
            client.set_registered_model_tag(
                self.name, move.key, json.dumps(record, ensure_ascii=False)
            )
        return move

    def _erase(self, move: Move) -> None:
        with self.store.client() as client:
            client.delete_registered_model_tag(self.name, move.key)

    def _add(self, move: Move, prefix: str, sequence: int, pending: str | None = None) -> Move:
        """Sign a record, and write it under a new key."""
        signed = replace(
            move,
            user=current_user()[:100],
            host=socket.gethostname(),
            time=datetime.now(UTC).isoformat(timespec="seconds"),
            sequence=sequence,
            pending=pending,
            key=f"{prefix}.{uuid.uuid4().hex[:8]}",
        )
        return self._write(signed)

    def record_refusal(self, refused: Move) -> None:
        self._add(refused, f"{REFUSALS}{time_ns():020d}", len(self.moves()))

    def _record_canary(self, move: Move, sequence: int) -> Move:
        # Numbered, not timed: the last record rules, and machines' clocks differ.
        last = max((int(each.key.split(".")[2]) for each in self.canary_records()), default=0)
        return self._add(move, f"{CANARIES}{last + 1:06d}", sequence)

    def start_canary(self, move: Move) -> Move:
        """Start a canary or change its share, unless the champion has moved. Needs the lock."""
        moves = self.moves()
        if moves[-1].version != move.previous:
            raise RefusedError("someone else has just moved the champion; run this again")
        with self.store.client() as client:
            set_alias(client, self.name, CANARY, move.version or 0)
        return self._record_canary(move, len(moves))

    def stop_canary(self, reason: str | None) -> Move | None:
        """Remove the alias `canary`, if it is there, and record that. Needs the lock."""
        if (version := registered_model(self.store, self.name).aliases.get(CANARY)) is None:
            return None
        with self.store.client() as client:
            client.delete_registered_model_alias(self.name, CANARY)
        stop = Move("canary-stop", self.champion(), int(version), reason=reason)
        return self._record_canary(stop, len(self.moves()))

    def settle(self) -> tuple[list[Move], int | None]:
        """Wait for moves under way elsewhere, and close those whose mover died. Needs the lock."""
        first_seen: dict[str, float] = {}
        while True:
            recorded, champion = self._read()
            if not (open_moves := [move for move in recorded if move.pending]):
                return recorded, champion
            for move in open_moves:
                waited = monotonic() - first_seen.setdefault(move.key, monotonic())
                if move.pending == self.owner or waited > LEASE_SECONDS:
                    if move.version == champion and move.sequence > _last_done(recorded):
                        self._write(replace(move, pending=None))
                    else:
                        self._erase(move)
                    break
            else:
                sleep(0.2)

    def move(self, move: Move) -> Move:
        """Move the champion from `move.previous`, or refuse if it is elsewhere. Needs the lock."""
        while True:
            recorded, champion = self.settle()
            if champion != move.previous:
                raise RefusedError(
                    f"someone else has just moved the champion to version {champion}; "
                    "run this again"
                )
            started = monotonic()
            sequence = _last_done(recorded) + 1
            intent = self._add(move, f"{PREFIX}{sequence:06d}", sequence, pending=self.owner)
            again, champion = self._read()
            alone = {each.key for each in again} == {each.key for each in (*recorded, intent)}
            in_time = monotonic() - started < LEASE_SECONDS / 2
            if alone and in_time and champion == move.previous:
                break
            self._erase(intent)
            sleep(random.uniform(0.05, 0.5))
        with self.store.client() as client:
            set_alias(client, self.name, CHAMPION, move.version or 0)
        done = self._write(replace(intent, pending=None))
        try:
            if (records := self.canary_records()) and records[-1].action == "canary":
                self.stop_canary(f"ended by the move of the champion to version {move.version}")
        except PetError as error:  # the move is made, and that alone ends the canary's traffic
            log.warning(f"Warning: the end of the canary could not be recorded: {error}")
        return done


def _last_done(recorded: list[Move]) -> int:
    return max((move.sequence for move in recorded if not move.pending), default=0)


def earlier_champions(moves: list[Move]) -> list[int]:
    """The stack that rollbacks go down; the present champion is not on it."""
    stack: list[int] = []
    for move in moves:
        if move.action == "rollback":
            while stack and stack.pop() != move.version:
                pass
        elif move.previous is not None:
            stack.append(move.previous)
    while stack and stack[-1] == moves[-1].version:
        stack.pop()
    return stack


def history(name: str, *, moves_only: bool = False) -> list[Move]:
    """The moves of a model's champion, oldest first, with any made in MLflow itself.

    Refused promotions stand among them, with the action "refused", and so do the starts and stops
    of canaries, unless `moves_only`.

    >>> import registry
    >>> _ = registry.promote("loans", registry.log_model(classifier, "loans"))
    >>> [(move.action, move.previous, move.version) for move in registry.history("loans")]
    [('promote', None, 1)]
    """
    ledger = Ledger(Store(), name)
    records = ledger.moves()
    if not moves_only:
        others = ledger._read(REFUSALS)[0], ledger.canary_records()
        records += heapq.merge(*others, key=lambda record: (record.sequence, record.time or ""))
    return sorted(records, key=lambda record: record.sequence)
