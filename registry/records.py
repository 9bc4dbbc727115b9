"""The records of a model's history, kept as tags of the registered model, and how to read them.

A canary's record is also its state, so its version and share change together. It counts only while
the alias `canary` agrees and the champion has not moved since.
"""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from pet.errors import PetError
from registry.lookup import registered_model
from registry.refs import CANARY, CHAMPION, Canary
from registry.store import Store

FORMAT_VERSION = 1
PREFIX = "pet.history."
REFUSALS = "pet.refusal."  # apart from the moves, so that no reader can take one for a move
CANARIES = "pet.canary."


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


class Records:
    """One model's history, read afresh from the registry by each method."""

    def __init__(self, store: Store, name: str) -> None:
        self.store = store
        self.name = name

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

    def refusals(self) -> list[Move]:
        return self._read(REFUSALS)[0]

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
