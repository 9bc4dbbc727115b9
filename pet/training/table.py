"""A labelled file to learn from, whose cells decide the schema."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from pet.errors import PetError, RowError, listed
from pet.sources.batch import Batch, joined
from pet.sources.labelled import LabelledTable, raise_doubts, usable_rows
from pet.sources.matching import matched_columns, tidier_for
from pet.sources.read_options import ReadOptions
from pet.sources.reading import TableFile
from pet.tables.frames import refuse_duplicates
from pet.tables.inference import infer_kind
from pet.tables.merging import one_spelling, without_marker_texts
from pet.tables.parsing import Kinds, Tidier, without_own_markers
from pet.tables.schema import ColumnNames, Feature, Kind, Schema, find_column
from pet.tables.training_set import checked_codes, distinct_texts
from pet.tables.values import EXACT_INTEGERS
from pet.training.identifiers import screen_columns

_PLAIN_TYPES = (pl.String, pl.Float64, pl.Datetime)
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
    beside: Kinds = field(default_factory=dict)  # no features, but kept where the file has them


def _resolve(roles: Roles, names: list[str]) -> tuple[dict[str, str], dict[str, Kind], list[str]]:
    """The file's own names for: each role, the columns of a given kind, the possible features."""
    given = {role: getattr(roles, role) for role in ("target", "weight", "group", "time")}
    played = {r: find_column(name, names, f"{r} column") for r, name in given.items() if name}
    if played["target"] in list(played.values())[1:]:
        raise PetError("the target cannot also be the weight, group or time")
    dropped = {find_column(name, names) for name in roles.drop}
    known, unwanted = ColumnNames(names), ColumnNames(roles.drop)
    kinds = {known.named(name): k for name, k in roles.kinds.items() if unwanted.find(name) is None}
    apart = {played.get(role) for role in ("target", "weight", "group")} | dropped
    # A time column only orders the rows, unless the user gives it a kind.
    apart |= {played.get("time")} - kinds.keys()
    free = [name for name in (kinds if roles.only_named else names) if name not in apart]
    refuse_duplicates([name.strip() for name in free])
    return played, kinds, free


def _categories(column: pl.Series) -> pl.Series:
    """Each cell as the text of its category."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Time, pl.Duration):
        return column  # these are left out, by their type
    feature = Feature(column.name, "categorical", distinct_texts(column))
    codes = pl.Series(checked_codes(feature, column), nan_to_null=True).cast(pl.UInt32)
    return pl.Series(column.name, feature.categories, pl.String).gather(codes)


def _conventions(like: Schema | None) -> Schema:
    """An earlier model's way of writing cells, without its categories and ranges."""
    if like is None:
        return Schema(())
    features = []
    for feature in like.features:
        own = feature.conventions
        # Without their signs, the new percentages may be shares, so the file must show that unit.
        own = replace(own, cuts_zeros=False, unit=None if own.unit == "%" else own.unit)
        features.append(Feature(feature.name, feature.kind, conventions=own))
    return Schema(tuple(features), like.conventions)


def _written(tidier: Tidier, kinds: Mapping[str, Kind], names: Sequence[str]) -> Schema:
    features = []
    for name in names:
        known = tidier.schema.column(name, kinds[name])
        conventions = tidier.learned.get(known.name, known.conventions)
        features.append(Feature(name, kinds[name], conventions=conventions))
    others = tidier.schema.conventions
    if marks := Counter(f.conventions.decimal for f in features if f.name in tidier.learned):
        others = replace(others, decimal=tidier.decimal or marks.most_common(1)[0][0])
    return Schema(tuple(features), others)


def _tidied(
    table: TableFile, batch: Batch, tidier: Tidier, kinds: dict[str, Kind], time: str | None
) -> pl.DataFrame:
    """The typed columns. The kinds that the user did not give are inferred, and join `kinds`."""
    doubts = []
    for column in batch.frame:
        try:
            if column.name not in kinds:
                cells = without_own_markers(column, tidier.schema.conventions)
                kinds[column.name] = infer_kind(cells, table.is_typed and column.name != time)
        except RowError as doubt:
            doubts.append(doubt)
    frame = tidier.tidy(batch.frame, kinds, batch.faults)
    if doubts:
        raise_doubts(batch, doubts + batch.faults)
    try:
        return frame.with_columns(_categories(c) for c in frame if kinds[c.name] == "categorical")
    except RowError as error:
        raise batch.located(error) from None


def _rounding_remarks(cells: pl.DataFrame, frame: pl.DataFrame) -> list[str]:
    return [
        f"As numbers, {column.name!r} keeps 15 digits, so some of its values are merged."
        for column in frame.select(pl.col(pl.Float64))
        if (column.abs() >= EXACT_INTEGERS).any()
        and cells[column.name].dtype != pl.Object
        and column.n_unique() < cells[column.name].n_unique()
    ]


def read_for_training(path: Path, roles: Roles, options: ReadOptions) -> LabelledTable:
    """A file to learn from. Its cells decide the kinds, the categories and the conventions."""
    if not roles.target:
        raise PetError("name the column to predict with --target")
    table = TableFile(path, options, sparse=True, target=roles.target)
    resolved = []
    beside: dict[str, str] = {}

    def choose(names: list[str]) -> list[str]:
        resolved.append(_resolve(roles, names))
        played, _, free = resolved[-1]
        beside.clear()
        beside.update(matched_columns(names, roles.beside, roles.beside))
        return list(dict.fromkeys([*free, *played.values(), *beside.values()]))

    batch = joined(list(table.batches([roles.target, *roles.kinds], choose)))
    played, given, free = resolved[-1]
    batch.raise_first_fault()
    others = pl.DataFrame([batch.frame[own].alias(name) for name, own in beside.items()])
    batch.frame = pl.DataFrame([batch.frame[n] for n in dict.fromkeys([*free, *played.values()])])
    target, tidier = played["target"], tidier_for(table, _conventions(roles.like), is_learning=True)
    kinds = (
        table.declared
        | given
        | {played[role]: kind for role, kind in _ROLE_KINDS.items() if role in played}
    )
    kinds = {name: kind for name, kind in kinds.items() if name in batch.frame}
    frame = _tidied(table, batch, tidier, kinds, played.get("time"))
    if frame[target].dtype != pl.String:
        raise PetError(
            f"the target {target!r} holds {frame[target].dtype.base_type()}, not classes"
        )
    remarks = table.remarks + _rounding_remarks(batch.frame, frame)

    # Naming the target as categorical takes its texts exactly as they are.
    cleaned = []
    for name in dict.fromkeys([*free, *played.values()]):
        if frame[name].dtype == pl.String and not (name == target and target in given):
            known = roles.like.column(name, "categorical").categories if roles.like else ()
            is_target = name == target
            column, markers = without_marker_texts(frame[name], table.is_typed, is_target, known)
            cleaned.append(column)
            remarks += [f"In {name!r}, read {listed(markers)} as missing."] * bool(markers)
    frame = frame.with_columns(cleaned)
    if others.width:
        as_before = tidier_for(table, roles.like or Schema(()))
        others = as_before.tidy(others, {name: roles.beside[name] for name in beside}, [])
    kept, left_out = usable_rows(batch, frame[free], frame[target])
    if not frame.height:
        raise PetError("the table has a header but no rows")
    if frame[target].null_count() == frame.height:
        raise PetError(f"no row has a label in {target!r}")
    frame = frame[kept]
    labels, merged = frame[target], list[str]()
    if target not in given:
        witnesses = [frame[name] for name in free if frame[name].dtype in _PLAIN_TYPES]
        labels, merged = one_spelling(labels, witnesses, is_target=True)

    codes = labels.drop_nulls().rank("dense").to_numpy().astype(np.int64)
    labelled = frame[free].filter(labels.is_not_null()) if free else frame[free]
    names, screened = screen_columns(labelled, codes, given, "group" in played)
    remarks += left_out + merged + screened
    if not names:
        raise PetError(" ".join(["no column is left to learn from.", *remarks]))
    features = []
    for column, merged in (one_spelling(frame[name], [labels]) for name in names):
        features.append(column)
        remarks += merged
    extras = {role: frame[name] for role, name in played.items() if role != "target"}
    batch.frame = pl.DataFrame()
    written = _written(tidier, kinds, names)
    others = others[kept] if others.width else others
    return LabelledTable(
        pl.DataFrame(features), labels, extras, batch, kept, remarks, written, others
    )
