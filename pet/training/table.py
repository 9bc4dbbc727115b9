"""A labelled table to learn from, in a file or in memory, whose cells decide the schema."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import polars as pl

from pet.decision_log.format import OWN_COLUMNS, added_columns
from pet.errors import PetError, RowError, listed
from pet.learners.auto import MAX_CLASSES
from pet.sources.batch import Batch
from pet.sources.for_model import matched_columns, parser_for
from pet.sources.labelled import LabelledTable, raise_doubts, usable_rows
from pet.sources.source import Source
from pet.tables.frames import holds_tags, refuse_duplicates, with_tags_joined
from pet.tables.inference import infer_kind, one_spelling, without_marker_texts
from pet.tables.kinds import KINDS
from pet.tables.parsing import ColumnParser, Kinds, without_own_markers
from pet.tables.schema import ColumnNames, Feature, Kind, Schema, find_column
from pet.tables.training_set import checked_codes, feature_of
from pet.tables.values import EXACT_INTEGERS
from pet.training.identifiers import screen_columns
from pet.training.texts import is_text

LEFT_OUT_LOG = "Left out the decision log's own columns."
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
    reads_text: bool = True  # whether the method does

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
    return {plain[name] for name in own if name in plain} | {*added_columns(names).values()}


class Layout:
    """The user's roles under the file's own names."""

    def __init__(self, roles: Roles, names: list[str]) -> None:
        self.names = names
        self.is_log = bool(_log_columns(names)) or ColumnNames(names).find("acted_on") is not None
        self.target = find_column(roles.target, names, "target column")
        asked = {"weight": roles.weight, "group": roles.group, "time": roles.time}
        played = {r: find_column(name, names, f"{r} column") for r, name in asked.items() if name}
        if self.target in played.values():
            raise PetError("the target cannot also be the weight, group or time")
        apart = {self.target, played.get("weight"), played.get("group")}
        apart |= {find_column(name, names) for name in roles.drop}
        known = ColumnNames(names)
        dropped = ColumnNames(roles.drop)
        given = {known.named(n): kind for n, kind in roles.kinds.items() if dropped.find(n) is None}
        # These are no features, unless the user gives them a kind.
        apart |= {played.get("time"), *_log_columns(names)} - given.keys()
        self.played = played  # the weight, group and time
        self.given = given  # the kinds that the user gave
        self.free = [name for name in (given if roles.only_named else names) if name not in apart]
        refuse_duplicates([name.strip() for name in self.free])
        self.read = list(dict.fromkeys([*self.free, self.target, *played.values()]))
        self.beside = matched_columns(names, roles.beside, roles.beside)
        inherited = set(roles.like.names if roles.like else ()) - roles.beside.keys()
        self.exact = {played.get("group"), *given.keys() - inherited}  # taken as written

    def extras(self, frame: pl.DataFrame) -> dict[str, pl.Series]:
        return {role: frame[name] for role, name in self.played.items()}


def _columns_beside(source: Source, batch: Batch, roles: Roles, layout: Layout) -> pl.DataFrame:
    """These are read as the earlier model reads them, and refuse no row."""
    cells = pl.DataFrame([batch.frame[own].alias(name) for name, own in layout.beside.items()])
    kinds = {name: roles.beside[name] for name in layout.beside}
    return parser_for(source, roles.like or Schema(())).parse(cells, kinds, [])


def category_texts(column: pl.Series) -> pl.Series:
    """Each cell as the text of its category."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Time, pl.Duration):
        return column  # these are left out, by their type
    feature = feature_of(column, "categorical")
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


def _parsed(
    source: Source, batch: Batch, parser: ColumnParser, layout: Layout
) -> tuple[pl.DataFrame, dict[str, Kind]]:
    """The typed columns, and their kinds. Those that nobody has declared are inferred."""
    played = layout.played
    declared = source.declared | layout.given
    declared[layout.target] = "categorical"
    declared |= {played[role]: kind for role, kind in _ROLE_KINDS.items() if role in played}
    kinds = {name: kind for name, kind in declared.items() if name in batch.frame}
    doubts = []
    for column in batch.frame:
        try:
            if column.name not in kinds:
                cells = without_own_markers(column, parser.schema.conventions)
                is_typed = source.is_typed and column.name != played.get("time")
                kinds[column.name] = infer_kind(cells, is_typed)
        except RowError as doubt:
            doubts.append(doubt)
    frame = parser.parse(batch.frame, kinds, batch.faults)
    if doubts:
        raise_doubts(batch, doubts + batch.faults)
    try:
        frame = frame.with_columns(
            category_texts(column) for column in frame if KINDS[kinds[column.name]].has_categories
        )
    except RowError as error:
        raise batch.located(error) from None
    dtype = frame[layout.target].dtype
    if dtype != pl.String:
        raise PetError(f"the target {layout.target!r} holds {dtype.base_type()}, not classes")
    return frame, kinds


def _found_texts(frame: pl.DataFrame, layout: Layout, declared: Collection[str]) -> list[str]:
    """The columns that are text, of those that nobody has given a kind."""
    labels = frame[layout.target]
    if labels.drop_nulls().n_unique() > MAX_CLASSES:
        return []
    weights = layout.extras(frame).get("weight")
    may_be_counts = weights is not None and (weights % 1 == 0).all() and (weights > 1).any()
    columns = (frame[name] for name in layout.free if name not in declared)
    return [
        column.name
        for column in columns
        if holds_tags(column)
        or (column.dtype == pl.String and is_text(column, labels, may_be_counts))
    ]


def _text_remark(name: str) -> str:
    return (
        f"Read {name!r} as text, by its words. --categorical {shlex.quote(name)} would take each "
        f"cell whole, and --drop {shlex.quote(name)} would leave it out."
    )


def _rounding_remarks(cells: pl.DataFrame, frame: pl.DataFrame) -> list[str]:
    return [
        f"As numbers, {column.name!r} keeps 15 digits, so some of its values are merged."
        for column in frame.select(pl.col(pl.Float64))
        if (column.abs() >= EXACT_INTEGERS).any()
        and cells[column.name].dtype != pl.Object
        and column.n_unique() < cells[column.name].n_unique()
    ]


def _one_text_each(
    frame: pl.DataFrame, roles: Roles, layout: Layout, is_typed: bool, texts: Collection[str]
) -> tuple[pl.DataFrame, dict[str, list[str]]]:
    """The table with null for each marker, and one spelling for each category; and the remarks on
    each column. A group, and a column that the user names as categorical, is taken as written."""
    exact = layout.exact
    columns = []
    remarks = defaultdict[str, list[str]](list)
    for column in frame.drop(texts).select(pl.col(pl.String)):
        is_target = column.name == layout.target
        known = (roles.like or Schema(())).column(column.name, "categorical").categories
        if not (is_target and column.name in exact):
            column, markers = without_marker_texts(column, is_typed, is_target, known)
            remarks[column.name] += markers
        if column.name not in exact:
            column, merged = one_spelling(column, roles.classes if is_target else known)
            remarks[column.name] += merged
            if not is_target and set(column.unique()) <= {"True", "False", "TRUE", "FALSE", None}:
                column = column.str.to_lowercase()  # as typed booleans are spelled
        columns.append(column)
    return frame.with_columns(columns), remarks


def _screened(
    frame: pl.DataFrame,
    roles: Roles,
    layout: Layout,
    partitions: Collection[str],
    texts: Collection[str],
    share: float,
) -> tuple[list[pl.Series], list[str], list[str]]:
    """The columns to learn from, and remarks on the decision log's columns and on the others."""
    labels = frame[layout.target]
    if not labels.count():
        raise PetError(f"no row has a label in {layout.target!r}")
    of_log = _log_columns(layout.names, labels.unique().to_list()) - layout.given.keys()
    candidates = frame[[name for name in layout.free if name not in of_log]]
    given = {*layout.given, *texts}
    features, remarks = screen_columns(
        candidates, labels, layout.extras(frame), given, partitions, roles.reads_text, share
    )
    return features, [LEFT_OUT_LOG] if of_log and not roles.only_named else [], remarks


def labelled_table(
    source: Source, batch: Batch, roles: Roles, layout: Layout, share: float = 1.0
) -> LabelledTable:
    """A source's cells as a table to learn from. They are that `share` of its rows."""
    beside = _columns_beside(source, batch, roles, layout)

    batch.frame = pl.DataFrame([batch.column(name, layout.given.get(name)) for name in layout.read])
    parser = parser_for(source, _conventions(roles.like), is_learning=True)
    frame, kinds = _parsed(source, batch, parser, layout)
    remarks = source.remarks + _rounding_remarks(batch.frame, frame)
    batch.frame = pl.DataFrame()

    found = _found_texts(frame, layout, source.declared | layout.given) if roles.reads_text else []
    frame = frame.with_columns(with_tags_joined(frame[name]) for name in found)
    kinds |= dict.fromkeys(found, "text")
    texts = [name for name in layout.free if KINDS[kinds[name]].is_text]
    frame, respelled = _one_text_each(frame, roles, layout, source.is_typed, texts)
    kept, junk = usable_rows(batch, frame[layout.free], frame[layout.target])
    frame = frame[kept]
    features, on_log, screened = _screened(
        frame, roles, layout, source.partition_keys, texts, share
    )
    used = [column.name for column in features]
    # The spellings of a column that is left out do not matter.
    spellings = [remark for name in (layout.target, *used) for remark in respelled[name]]
    remarks += on_log + spellings + junk + list(map(_text_remark, found)) + screened
    if not features:
        raise PetError(" ".join(["no column is left to learn from.", *remarks]))
    return LabelledTable(
        pl.DataFrame(features),
        frame[layout.target],
        layout.extras(frame),
        batch,
        kept,
        remarks,
        written=_written(parser, kinds, list(dict.fromkeys([*used, *layout.played.values()]))),
        beside=beside[kept] if beside.width else beside,
    )
