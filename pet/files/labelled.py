"""Labelled files: for training, where the schema is inferred, and for testing a model."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from pet.errors import PetError, RowError
from pet.files.batch import Batch, joined
from pet.files.inference import infer_kind, one_spelling
from pet.files.options import ReadOptions
from pet.files.reading import TableFile
from pet.files.tidying import Kinds, Tidier, read_as, stripped
from pet.tables.frames import refuse_duplicates
from pet.tables.identifiers import screen_columns
from pet.tables.markers import NEVER_VALUES
from pet.tables.schema import Feature, Kind, Schema, Spellings, find_column
from pet.tables.training import TrainingSet, checked_codes, distinct_texts, kind_of, training_set
from pet.tables.values import fold

_ROLE_KINDS: dict[str, Kind] = {
    "target": "categorical",
    "weight": "numeric",
    "group": "categorical",
}


@dataclass(frozen=True)
class Roles:
    """What the user says of a training file's columns."""

    target: str
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    drop: Sequence[str] = ()
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    only_named: bool = False  # the features are just those in `kinds`
    like: Schema | None = None  # an earlier model's, whose conventions apply


@dataclass
class Labelled:
    """The labelled rows of a file."""

    features: pl.DataFrame
    labels: pl.Series
    extras: dict[str, pl.Series]
    batch: Batch
    kept: np.ndarray  # their places in the file
    remarks: list[str]

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Faults in these rows are reported by their place in the file."""
        try:
            yield
        except RowError as error:
            in_file = RowError(int(self.kept[error.row]), error.column, error.problem)
            raise self.batch.located(in_file) from None

    def for_training(
        self, rows: np.ndarray | None = None, classes: tuple[str, ...] | None = None
    ) -> TrainingSet:
        def chosen(part: Any) -> Any:
            return part if part is None or rows is None else part[rows]

        weights, groups = (chosen(self.extras.get(role)) for role in ("weight", "group"))
        with self.locating():
            return training_set(
                chosen(self.features), chosen(self.labels), weights, groups, classes=classes
            )


def _without_unlabelled(
    batch: Batch, frame: pl.DataFrame, target: str, classes: Sequence[str]
) -> tuple[pl.DataFrame, np.ndarray, list[str]]:
    """A marker such as '?' is no label, unless it is among `classes`."""
    labels = frame[target]
    absent = labels.is_null()
    if labels.dtype.is_float():
        absent |= labels.is_nan()
    elif labels.dtype == pl.String:
        markers = NEVER_VALUES - set(map(fold, classes))
        absent |= labels.str.to_lowercase().is_in(list(markers))
    batch.faults = [fault for fault in batch.faults if not (fault.column and absent[fault.row])]
    batch.raise_first_fault()
    if not frame.height:
        raise PetError("the table has a header but no rows")
    if absent.all():
        raise PetError(f"no row has a label in {target!r}")
    count = int(absent.sum())
    remarks = [f"Left out {count:,} unlabelled row{'s' * (count > 1)}."] if count else []
    return frame.filter(~absent), (~absent).arg_true().to_numpy(), remarks


def _resolve(roles: Roles, names: list[str]) -> tuple[dict[str, str], dict[str, Kind], list[str]]:
    """The file's own names for: each role, the columns of a given kind, the possible features."""
    given = {role: getattr(roles, role) for role in ("target", "weight", "group", "time")}
    played = {r: find_column(name, names, f"{r} column") for r, name in given.items() if name}
    if played["target"] in list(played.values())[1:]:
        raise PetError("the target cannot also be the weight, group or time")
    dropped = {find_column(name, names) for name in roles.drop}
    kinds = {
        find_column(name, names): kind
        for name, kind in roles.kinds.items()
        if Spellings(roles.drop).find(name) is None
    }
    apart = {played.get(role) for role in ("target", "weight", "group")} | dropped
    # A time column only orders the rows, unless the user gives it a kind.
    apart |= {played.get("time")} - kinds.keys()
    free = [name for name in (kinds if roles.only_named else names) if name not in apart]
    refuse_duplicates([name.strip() for name in free])
    return played, kinds, free


def read_for_training(path: Path, roles: Roles, options: ReadOptions) -> Labelled:
    if not roles.target:
        raise PetError("name the column to predict with --target")
    table = TableFile(path, options)
    resolved = []

    def choose(names: list[str]) -> list[str]:
        resolved.append(_resolve(roles, names))
        played, _, free = resolved[0]
        return list(dict.fromkeys([*free, *played.values()]))

    batch = joined(list(table.batches([roles.target, *roles.kinds], choose)))
    played, given, free = resolved[0]
    batch.raise_first_fault()
    target = played["target"]
    kinds = given | {played[role]: kind for role, kind in _ROLE_KINDS.items() if role in played}
    kinds = {name: kind for name, kind in kinds.items() if name in batch.frame}
    try:
        for column in batch.frame:
            if column.name not in kinds:
                is_typed = table.is_typed and column.name != played.get("time")
                kinds[column.name] = infer_kind(stripped(column, options), is_typed)
    except RowError as error:
        raise batch.located(error) from None
    frame = Tidier(table).tidy(batch, kinds)
    frame, kept, remarks = _without_unlabelled(
        batch, frame, target, list(NEVER_VALUES) * (target in given)
    )
    labels = one_spelling(frame[target])
    if labels.dtype.is_nested():
        raise PetError(f"the target {target!r} holds lists or records, not classes")
    codes = labels.rank("dense").to_numpy().astype(np.int64)

    names, screened = screen_columns(frame[free], codes, given, "group" in played)
    features, remarks = [one_spelling(frame[name], codes) for name in names], remarks + screened
    if not features:
        raise PetError(" ".join(["no column is left to learn from.", *remarks]))
    extras = {role: frame[name] for role, name in played.items() if role != "target"}
    labelled = Labelled(pl.DataFrame(features), labels, extras, batch, kept, remarks)
    with labelled.locating():
        labelled.features = pl.DataFrame(
            [_as_kind(column, kinds[column.name]) for column in features]
        )
    batch.frame = pl.DataFrame()
    return labelled


def _as_kind(column: pl.Series, kind: Kind) -> pl.Series:
    """A typed column in the type from which `training_set` reads the kind that the user gave."""
    if kind_of(column) == kind:
        return column
    feature = Feature(column.name, kind, distinct_texts(column) if kind == "categorical" else ())
    codes = pl.Series(column.name, checked_codes(feature, column), nan_to_null=True)
    if kind == "categorical":
        return pl.Series(column.name, feature.categories, pl.String).gather(codes.cast(pl.UInt32))
    return codes.cast(pl.Int64).cast(pl.Datetime("ms")) if kind == "date" else codes


def read_for_testing(
    path: Path,
    schema: Schema,
    classes: Sequence[str],
    target: str,
    weight: str | None,
    options: ReadOptions,
    others: Kinds | None = None,
) -> Labelled:
    """Here the model's schema decides the types. `others` are further columns to keep."""
    wanted: dict[str, Kind | None] = {**(others or {}), **schema.kinds, target: "categorical"}
    if weight:
        wanted[weight] = "numeric"
    batches = []
    for batch, tidied in read_as(TableFile(path, options), wanted, schema):
        batch.frame = tidied
        batches.append(batch)
    batch = joined(batches)
    frame, kept, remarks = _without_unlabelled(batch, batch.frame, target, classes)
    extras = {"weight": frame[weight]} if weight else {}
    return Labelled(frame, frame[target], extras, batch, kept, remarks)
