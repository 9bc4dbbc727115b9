"""A labelled table to learn from, in a file or in memory, whose cells decide the schema."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import polars as pl

from pet.decision_log.format import OWN_COLUMNS
from pet.errors import Caution, PetError, RowError, listed
from pet.sources.batch import Batch, joined
from pet.sources.for_model import matched_columns, parser_for
from pet.sources.labelled import LabelledTable, raise_doubts, usable_rows
from pet.sources.read_options import ReadOptions
from pet.sources.source import Source, open_source
from pet.tables.frames import refuse_duplicates
from pet.tables.inference import infer_kind, one_spelling, without_marker_texts
from pet.tables.parsing import ColumnParser, Kinds, without_own_markers
from pet.tables.schema import ColumnNames, Feature, Kind, Schema, find_column
from pet.tables.training_set import TrainingSet, checked_codes, distinct_texts
from pet.tables.values import EXACT_INTEGERS
from pet.training.identifiers import screen_columns
from pet.training.remarks import leak_remarks

_ROLE_KINDS: dict[str, Kind] = {"weight": "numeric", "group": "categorical"}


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
    classes: Sequence[str] = ()  # an earlier model's

    @classmethod
    def of(
        cls, target: str, weight: str | None, group: str | None, drop: Sequence[str], **named: Any
    ) -> Self:
        """From the columns that are `named` for each kind."""
        pairs = {(name, kind) for kind, columns in named.items() for name in columns}
        kinds: dict[str, Any] = dict(sorted(pairs))
        if twice := {name for name, kind in pairs if kinds[name] != kind}:
            raise PetError(f"{listed(twice)} cannot be of two kinds")
        return cls(target, weight, group, drop=drop, kinds=kinds)


def _log_columns(names: Sequence[str], classes: Sequence[str] = ()) -> set[str]:
    """The columns that `pet log` adds to the inputs, if it wrote the table. One that is in an
    input's way has the prefix `record_`."""
    plain = {re.sub("^(record_)+", "", name): name for name in sorted(names, key=len)}
    if not {"decision_id", "checksum"} <= plain.keys():
        return set()
    own = *OWN_COLUMNS, "acted_on", *(f"p_{name}" for name in classes)
    return {plain[name] for name in own if name in plain}


def _resolve(roles: Roles, names: list[str]) -> tuple[dict[str, str], dict[str, Kind], list[str]]:
    """The file's own names for: each role, the columns of a given kind, the possible features."""
    given = {role: getattr(roles, role) for role in ("target", "weight", "group", "time")}
    played = {r: find_column(name, names, f"{r} column") for r, name in given.items() if name}
    if played["target"] in list(played.values())[1:]:
        raise PetError("the target cannot also be the weight, group or time")
    dropped = {find_column(name, names) for name in roles.drop}
    known = ColumnNames(names)
    unwanted = ColumnNames(roles.drop)
    kinds = {known.named(name): k for name, k in roles.kinds.items() if unwanted.find(name) is None}
    apart = {played.get(role) for role in ("target", "weight", "group")} | dropped
    # These are no features, unless the user gives them a kind.
    apart |= {played.get("time"), *_log_columns(names)} - kinds.keys()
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


def _written(parser: ColumnParser, kinds: Mapping[str, Kind], names: Sequence[str]) -> Schema:
    features = []
    for name in names:
        known = parser.schema.column(name, kinds[name])
        conventions = parser.learned.get(known.name, known.conventions)
        features.append(Feature(name, kinds[name], conventions=conventions))
    others = parser.schema.conventions
    if marks := Counter(f.conventions.decimal for f in features if f.name in parser.learned):
        others = replace(others, decimal=parser.decimal or marks.most_common(1)[0][0])
    return Schema(tuple(features), others)


def _tidied(
    table: Source, batch: Batch, parser: ColumnParser, kinds: dict[str, Kind], time: str | None
) -> pl.DataFrame:
    """The typed columns. The kinds that the user did not give are inferred, and join `kinds`."""
    doubts = []
    for column in batch.frame:
        try:
            if column.name not in kinds:
                cells = without_own_markers(column, parser.schema.conventions)
                kinds[column.name] = infer_kind(cells, table.is_typed and column.name != time)
        except RowError as doubt:
            doubts.append(doubt)
    frame = parser.parse(batch.frame, kinds, batch.faults)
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


def _one_text_each(
    frame: pl.DataFrame, roles: Roles, target: str, exact: Collection[str], is_typed: bool
) -> tuple[pl.DataFrame, dict[str, list[str]]]:
    """The table with null for each marker, and one spelling for each category unless its column
    is `exact`; and the remarks on each column."""
    columns = []
    remarks = defaultdict[str, list[str]](list)
    for column in frame.select(pl.col(pl.String)):
        is_target = column.name == target
        known = (roles.like or Schema(())).column(column.name, "categorical").categories
        if not (is_target and target in exact):
            column, markers = without_marker_texts(column, is_typed, is_target, known)
            remarks[column.name] += markers
        if column.name not in exact:
            column, merged = one_spelling(column, roles.classes if is_target else known)
            remarks[column.name] += merged
            if not is_target and set(column.unique()) <= {"True", "False", "TRUE", "FALSE", None}:
                column = column.str.to_lowercase()  # as typed booleans are spelled
        columns.append(column)
    return frame.with_columns(columns), remarks


def read_for_training(data: Any, roles: Roles, options: ReadOptions) -> LabelledTable:
    """A file or a table to learn from. Its cells decide the kinds, the categories and the
    conventions."""
    if not roles.target:
        raise PetError("name the column to predict with --target")
    source = open_source(data, options, sparse=True, target=roles.target)
    names: list[str] = []

    def choose(found: list[str]) -> list[str]:
        names[:] = found
        played, _, free = _resolve(roles, names)
        beside = matched_columns(names, roles.beside, roles.beside)
        return list(dict.fromkeys([*free, *played.values(), *beside.values()]))

    batch = joined(list(source.batches([roles.target, *roles.kinds], choose)))
    batch.raise_first_fault()
    if not batch.frame.height:
        raise PetError("the table has a header but no rows")
    played, given, free = _resolve(roles, names)
    target = played.pop("target")
    beside = matched_columns(names, roles.beside, roles.beside)
    others = pl.DataFrame([batch.frame[own].alias(name) for name, own in beside.items()])
    as_before = parser_for(source, roles.like or Schema(()))
    others = as_before.parse(others, {name: roles.beside[name] for name in beside}, [])

    read = dict.fromkeys([*free, target, *played.values()])
    batch.frame = pl.DataFrame([batch.column(name, given.get(name)) for name in read])
    kinds = source.declared | given
    kinds[target] = "categorical"
    kinds |= {played[role]: kind for role, kind in _ROLE_KINDS.items() if role in played}
    kinds = {name: kind for name, kind in kinds.items() if name in batch.frame}
    parser = parser_for(source, _conventions(roles.like), is_learning=True)
    frame = _tidied(source, batch, parser, kinds, played.get("time"))
    if (dtype := frame[target].dtype) != pl.String:
        raise PetError(f"the target {target!r} holds {dtype.base_type()}, not classes")
    remarks = source.remarks + _rounding_remarks(batch.frame, frame)
    batch.frame = pl.DataFrame()

    # A column that the user names as categorical is taken as it is written. So is a group.
    inherited = set(roles.like.names if roles.like else ()) - roles.beside.keys()
    exact = {played.get("group", ""), *given.keys() - inherited}
    frame, respelled = _one_text_each(frame, roles, target, exact, source.is_typed)
    kept, junk = usable_rows(batch, frame[free], frame[target])
    frame = frame[kept]
    labels = frame[target]
    if not labels.count():
        raise PetError(f"no row has a label in {target!r}")
    extras = {role: frame[name] for role, name in played.items()}

    of_log = _log_columns(names, labels.unique().to_list()) - given.keys()
    if of_log and not roles.only_named:
        remarks.append("Left out the decision log's own columns.")
    candidates = frame[[name for name in free if name not in of_log]]
    features, screened = screen_columns(candidates, labels, extras, given, source.partition_keys)
    used = [column.name for column in features]
    # The spellings of a column that is left out do not matter.
    remarks += [remark for name in (target, *used) for remark in respelled[name]]
    remarks += junk + screened
    if not features:
        raise PetError(" ".join(["no column is left to learn from.", *remarks]))
    written = _written(parser, kinds, used)
    others = others[kept] if others.width else others
    return LabelledTable(
        pl.DataFrame(features), labels, extras, batch, kept, remarks, written, others
    )


def checked_training_set(
    data: Any, roles: Roles, options: ReadOptions, say: Callable[[str], None]
) -> TrainingSet:
    """The labelled rows as numbers. Each remark on them, and each leak, is said."""
    table = read_for_training(data, roles, options).labelled()
    learned = table.for_training()
    for remark in (*table.remarks, *map(Caution, leak_remarks(learned))):
        say(remark)
    return learned
