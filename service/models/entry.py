"""A version that is loaded, checked and warm, and a name that points to one."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pet.decision_log.blocks import role_columns
from pet.errors import PetError
from pet.explanations.rules import Trees
from pet.scoring.options import parse_options
from pet.scoring.query import Query
from registry.artifact import REPORT_FILE, LoadedVersion, Version
from registry.refs import Canary, Ref
from service.codecs.json_reader import JsonReader
from service.models import memory
from service.models.warming import warm


@dataclass(slots=True)
class CachedQuery:
    """A query, with the start of its JSON replies once that is known, if it never changes."""

    query: Query
    opening: bytes | None = None


class ServedModel:
    """A loaded version, with the parts of its replies that never change."""

    def __init__(self, loaded: LoadedVersion, folder: Path) -> None:
        self.model = loaded.model
        self.version = loaded.version
        self.head = loaded.head
        self.identity = loaded.version.identity
        self.description = loaded.describe()
        report = folder / REPORT_FILE
        self.report = report.read_bytes() if report.is_file() else None
        self.stamp = loaded.stamp
        self.role_columns = role_columns(loaded.about.columns.model_dump())
        self.plain_query = Query(self.model, parse_options("score", {}))
        self.json_reader = JsonReader(self.model.schema)
        self.queries: dict[tuple[str, bytes, bytes], CachedQuery] = {}  # by kind and options
        self.headers = [
            (b"pet-model", self.version.name.encode()),
            (b"pet-version", str(self.version.number).encode()),
            (b"pet-checksum", self.model.checksum.encode()),
        ]
        warm(self.model)
        memory.watch(self.model)

    @cached_property
    def size(self) -> int:
        model = self.model
        total = model.probabilities.nbytes
        parts: list[Trees] = [model, model.corrector] if model.corrector else [model]
        for trees in parts:
            arrays = *trees.forest.arrays().values(), trees.compiled.routes, trees.compiled.steps
            total += sum(array.nbytes for array in arrays) + 40 * trees.forest.n_nodes  # derived
        if model.corrector:
            total += model.corrector.values.nbytes + 3 * model.corrector.arrays.cells.nbytes
        if model.correction and model.correction.linear:
            total += model.correction.linear.levels.nbytes
        for lexicon in model.schema.lexicons:
            arrays = lexicon.keys, lexicon.rarity, lexicon.weights, lexicon.names
            total += sum(array.nbytes for array in arrays) + 16 * len(lexicon.keys)  # the slots
        return total


@dataclass(frozen=True)
class Failure:
    """A version that the registry names, but that would not load."""

    version: Version
    message: str
    kind: type[PetError]
    at: float


@dataclass
class CacheEntry:
    """A name and its version. It is replaced, never repointed, so a request sees one version."""

    ref: Ref
    served: ServedModel
    confirmed: float  # when the registry last said where the name points
    canary: Canary | None = None  # if this is a champion that gives up a share
    failure: Failure | None = None
    is_troubled: bool = False  # the last poll failed on this name alone
    used: float = 0.0
    polled: float = 0.0  # when it was last looked up
    stamp: object = None  # its model's just before that, if there was nothing left to do
