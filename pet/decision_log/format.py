"""A record of the decision log: its columns (see docs/reference/log.md) and its files.

Inputs are as the model read them, so that they replay to the same answer without a file's
conventions. Records lie in FOLDER/NAME/day=YYYY-MM-DD, first in `.STEM.segment` and then in
`STEM.parquet`.
"""

import logging
import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import dropwhile
from pathlib import Path
from typing import Any

import polars as pl

from pet.errors import PetError

FORMAT = 1
ADDED_FORMAT = 2  # of a segment whose layout has added columns
SEGMENT = ".segment"
PENDING = ".pending"
DAMAGED = ".damaged"
DRAFT = ".draft"
WANTED = ".wanted"  # an empty file that asks a writer to finish its segment
BATCH_CELLS = 1_000_000
BATCH_BYTES = 32 * 2**20
_RANDOM = random.Random()  # seeded by the system, without a system call for each name

logger = logging.getLogger("pet.decision_log")

TEXT = pl.String()
TYPES: dict[str, pl.DataType] = {
    "numeric": pl.Float64(),
    "categorical": TEXT,
    "date": pl.Datetime("ms"),
}
LEADING: dict[str, pl.DataType] = {
    "decision_id": TEXT,
    "time": pl.Datetime("us", "UTC"),
    "id": TEXT,
    "version": pl.Int64(),
    "checksum": TEXT,
}
TRAILING: dict[str, pl.DataType] = {
    "action": TEXT,
    "rank": pl.Int64(),
    "query": TEXT,
    "options": TEXT,
    "applied": TEXT,
    "request_id": TEXT,
}
OWN_COLUMNS = LEADING | TRAILING
ADDED = "points", "grade", "rule", "caller"
Column = tuple[str, str, Sequence[str]]  # name, kind and categories


def free_name(name: str, taken: Iterable[str]) -> str:
    """The name, with the prefix `record_` as often as it takes to be no other column's."""
    folded = set(map(str.casefold, taken))
    while name.casefold() in folded:
        name = f"record_{name}"
    return name


def input_columns(names: Iterable[str], classes: Sequence[str]) -> dict[str, str]:
    """The record's column for each input: a model's features in order, then any others.

    DuckDB and Spark ignore letter case, and take `day` from the folder's name.
    """
    names = list(names)
    taken = {name.casefold() for name in (*OWN_COLUMNS, "day", *(f"p_{c}" for c in classes))}
    wanted = set(map(str.casefold, names))
    columns = {}
    for name in names:
        column = name
        while column.casefold() in taken or (column != name and column.casefold() in wanted):
            column = f"input_{column}"
        taken.add(column.casefold())
        columns[name] = column
    return columns


@dataclass(frozen=True)
class Layout:
    """What the records of one file share."""

    version: int
    checksum: str
    classes: Sequence[str]
    inputs: Sequence[Column]
    added: Sequence[Column] = ()  # what only some records have, such as a grade
    has_caller: bool = False

    @cached_property
    def width(self) -> int:
        """A record's numbers in a segment: inputs, those added, probabilities, index, action and
        rank."""
        return len(self.inputs) + len(self.added) + len(self.classes) + 3

    @cached_property
    def numbered(self) -> dict[str, pl.DataType]:
        """The columns of those numbers, up to the probabilities."""
        columns = input_columns((name for name, _, _ in self.inputs), self.classes)
        types = {columns[name]: TYPES[kind] for name, kind, _ in self.inputs}
        types |= {free_name(name, types): TYPES[kind] for name, kind, _ in self.added}
        return types | {f"p_{name}": pl.Float64() for name in self.classes}

    @cached_property
    def schema(self) -> dict[str, pl.DataType]:
        """The added columns come last, which tells them from inputs of the same names."""
        added = list(self.numbered)[len(self.inputs) :][: len(self.added)]
        others = {name: dtype for name, dtype in self.numbered.items() if name not in added}
        caller = {free_name("caller", others): TEXT} if self.has_caller else {}
        return LEADING | others | TRAILING | self.numbered | caller

    def header(self) -> dict[str, Any]:
        """A segment's first frame, in the oldest format that holds it."""
        fields = asdict(self)
        if self.added or self.has_caller:
            return {"format": ADDED_FORMAT} | fields
        del fields["added"], fields["has_caller"]
        return {"format": FORMAT} | fields


def added_columns(names: Iterable[str]) -> dict[str, str]:
    """Of a record's columns, those for whichever of `ADDED` it has."""
    last = dropwhile(lambda name: name.replace("record_", "") != "applied", names)
    plain = {name.replace("record_", ""): name for name in last}
    return {name: plain[name] for name in ADDED if name in plain}


def batch_rows(n_columns: int) -> int:
    return max(100, BATCH_CELLS // max(n_columns, 10))


def in_runs(items: Iterable[Any], share: Callable[[Any], float]) -> Iterator[list[Any]]:
    """Consecutive items, as many at a time as fill a batch, of which each takes its `share`."""
    run = []
    filled = 0.0
    for item in items:
        run.append(item)
        filled += share(item)
        if filled >= 1:
            yield run
            run = []
            filled = 0
    if run:
        yield run


def check_format(found: int, path: str) -> None:
    if found not in (FORMAT, ADDED_FORMAT):
        raise PetError(f"{path} is in format {found} of the log; this petserve reads 1 and 2")


def warn_of_damage(path: Path | str) -> None:
    logger.warning("%s is damaged or is not the log's own, so some records may be missing", path)


def new_name() -> tuple[str, int]:
    """A unique name that sorts by time, and that time in microseconds since 1970."""
    now = time.time_ns() // 1000
    return "%027x" % (now // 1000 << 64 | _RANDOM.getrandbits(64)), now


def segment_path(day: Path, stem: str, state: str = SEGMENT) -> Path:
    """Its leading dot hides it from tools that read the folder as Parquet."""
    return day / f".{stem}{state}"


def settled_path(segment: Path) -> Path:
    return segment.with_name(f"{segment.stem[1:]}.parquet")
