"""Records as a request leaves them: its arrays as they are, since a table would cost more than
scoring a row. They become a table later, many blocks at a time."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np
import orjson
import polars as pl

from pet.decision_log.format import Column, Layout
from pet.decisions.scale import GRADE, POINTS
from pet.scoring.options import QUERIES
from pet.scoring.query import EncodedRows, Query
from pet.scoring.results import Results, decision_id_column
from pet.tables.encoding import UNSEEN_CATEGORY
from pet.tables.frames import shown
from pet.tables.kinds import KINDS
from pet.tables.rows import Cells
from pet.tables.schema import ColumnNames, Kind

# The lines of numbers that follow the inputs and probabilities.
INDEX = -3
ACTION = -2
RANK = -1
_FIRST_AND_UNDECIDED = np.array([[0], [np.nan], [np.nan]])
_KINDS = {options: kind for kind, options in QUERIES.items()}


class Origin(NamedTuple):
    """The request or command that records come from."""

    name: str
    time: int  # microseconds since 1970
    request_id: str | None = None
    caller: str | None = None  # the name of its key

    def notes(self, block: "Block") -> tuple[Any, ...]:
        """What a segment keeps of a block beside its numbers."""
        notes = self[:3] + block[1:]
        return (*notes, self.caller) if self.caller else notes


class Block(NamedTuple):
    """The records of some rows that were scored together."""

    numbers: np.ndarray  # (inputs + classes + 3, rows), with categories as codes and NaN for null
    asked: Sequence[str]  # the columns `query`, `options` and `applied`
    actions: Sequence[str]
    ids: Sequence[str | None] | None
    texts: Sequence[tuple[int, Sequence[int], Sequence[str | None]]]  # input, rows, uncoded text


def _texts(cells: Cells, rows: np.ndarray | None = None) -> list[str | None]:
    if isinstance(cells, pl.Series):
        cells = cells if rows is None else cells.gather(rows)
        if cells.dtype == pl.String or cells.dtype.is_integer():
            return cells.cast(pl.String).to_list()
    elif rows is not None:
        cells = [cells[row] for row in rows.tolist()]
    return [cell if type(cell) is str else shown(cell) for cell in cells]


def role_columns(roles: Mapping[str, str | None]) -> dict[str, Kind]:
    """A model's time, group and weight columns, which retraining needs. The first two are text."""
    kinds: dict[str, Kind] = {"time": "categorical", "group": "categorical", "weight": "numeric"}
    return {name: kind for role, kind in kinds.items() if (name := roles[role])}


def _policy_columns(query: Query) -> list[Column]:
    added: list[Column] = []
    if query.scale and query.scale.points:
        added.append(("points", "numeric", ()))
    if query.scale and query.scale.names:
        added.append(("grade", "categorical", query.scale.names))
    if query.rulebook:
        added.append(("rule", "categorical", query.rulebook.names))
    return added


class Recorder:
    """Makes blocks of one query's answers. The `optional` columns are kept where rows have them."""

    def __init__(self, query: Query, optional: Mapping[str, Kind] | None = None) -> None:
        self.query = query
        options = query.options
        self.amounts = tuple(name for name in query.amount_columns if self._is_extra(name))
        group = query.group_column
        self.group = group if self._is_extra(group) and group not in self.amounts else None
        readers = query.rule_columns.items()
        self.ruled = {name: reader.kind for name, reader in readers if self._is_extra(name)}
        self.optional: dict[str, Kind] = {}
        if optional:
            known = ColumnNames(
                [*query.model.schema.names, *self.amounts, self.group or "", *self.ruled]
            )
            self.optional = {n: kind for n, kind in optional.items() if not known.candidates(n)}
        self._added = _policy_columns(query)
        self.asked = (
            _KINDS[type(options)],
            options.model_dump_json(by_alias=True, exclude_defaults=True, exclude={"keep"}),
        )
        self.layout_key = query.model.checksum, self.amounts, self.group, bool(query.rulebook)
        self._n_features = len(query.model.schema.features)
        self._actions = query.costs.actions if query.costs else ()
        self._is_plain = not (query.needs_all_rows or self.amounts or self.ruled or self.optional)

    def _is_extra(self, name: str | None) -> bool:
        return name in self.query.columns and name not in self.query.model.schema.kinds

    def layout(self, version: int, has_caller: bool = False) -> Layout:
        model = self.query.model
        # A text is kept as an unseen category is, so either kind of column reads as the other.
        inputs: list[Any] = [
            (f.name, "categorical", ()) if f.is_text else (f.name, f.kind, f.categories)
            for f in model.schema.features
        ]
        inputs += [(name, "numeric", ()) for name in self.amounts]
        inputs += [] if self.group is None else [(self.group, "categorical", ())]
        inputs += [(name, kind, ()) for name, kind in (self.ruled | self.optional).items()]
        return Layout(version, model.checksum, model.classes, inputs, self._added, has_caller)

    def _policy_lines(self, results: Results) -> list[np.ndarray]:
        """The numbers of `_policy_columns`, each (1, rows)."""
        lines = []
        if results.scale and results.marks is not None:
            if results.scale.points:
                lines.append(results.marks[POINTS, None])
            if results.scale.names:
                lines.append(results.marks[GRADE, None])
        if results.ruled is not None:
            lines.append(results.ruled[None])
        return lines

    @cached_property
    def _applied(self) -> dict[str, Any]:
        query = self.query
        applied = dict[str, Any]()
        if priors := query.priors or query.model.priors:
            applied["priors"] = dict(zip(query.model.classes, map(float, priors), strict=True))
        if query.costs:
            is_stored = not getattr(query.options, "costs", None)
            applied |= {"costs": query.costs.as_applied(), "stored_policy": is_stored}
        return applied

    def _asked(self, prices: Any, capacity: Any = None) -> tuple[str, ...]:
        limits = {"prices": prices, "capacity": capacity}
        applied = self._applied | {name: each for name, each in limits.items() if each}
        return (*self.asked, orjson.dumps(applied).decode())

    @cached_property
    def _asked_plainly(self) -> tuple[str, ...]:
        """For a query without a capacity, whose prices can only be the stored ones."""
        return self._asked(self.query.policy and self.query.policy.prices)

    def block(self, read: EncodedRows, results: Results, unlisted_only: bool = False) -> Block:
        """The records of all the rows read, or only of those that a ranking left out."""
        encoded = read.encoded
        probabilities = results.probabilities
        is_alone = len(probabilities) == 1 and results.positions is None
        if is_alone and self._is_plain and not encoded.warnings:  # the usual request
            inputs = encoded.matrix[: self._n_features]
            lines = self._policy_lines(results) if self._added else ()
            numbers = np.concatenate((inputs, *lines, probabilities.T, _FIRST_AND_UNDECIDED))
            if results.chosen is not None:
                numbers[ACTION, 0] = results.chosen[0]
            ids = None if results.ids is None else _texts(results.ids)
            texts = [(place, [0], own) for place, own in encoded.texts.items()]
            return Block(numbers, self._asked_plainly, self._actions, ids, texts)
        return self._any_block(read, results, unlisted_only)

    def _any_block(self, read: EncodedRows, results: Results, unlisted_only: bool) -> Block:
        matrix = read.encoded.matrix[: self._n_features]
        names = self.query.model.schema.names
        scored = results.probabilities if results.scored is None else results.scored
        n_rows = len(scored)
        n_required = len(matrix) + len(self.amounts) + (self.group is not None)
        others = self.ruled | self.optional
        at = n_required + len(others) + len(self._added)
        numbers = np.empty((at + scored.shape[1] + 3, n_rows))
        numbers[: len(matrix)] = matrix
        numbers[at:INDEX] = scored.T
        for place, line in enumerate(self._policy_lines(results), at - len(self._added)):
            numbers[place] = line
        for place, name in enumerate(self.amounts, len(matrix)):
            numbers[place] = read.amounts[name]
        numbers[INDEX] = np.arange(n_rows) if results.positions is None else results.positions
        numbers[ACTION:] = np.nan
        kept = None
        if results.chosen is not None:
            numbers[ACTION] = results.chosen
        if results.listed is not None:
            numbers[RANK, results.listed] = results.ranks
        uncoded = [
            (names.index(found.feature.name), found.cells)
            for found in read.encoded.warnings
            if found.kind == UNSEEN_CATEGORY
        ]
        for place, own in read.encoded.texts.items():
            numbers[place] = -1
            uncoded.append((place, own))
        if self.group is not None:
            numbers[n_required - 1] = -1
            uncoded.append((n_required - 1, read.rows.cells(self.group)))
        for place, (name, kind) in enumerate(others.items(), n_required):
            cells_of = read.rows.cells if name in self.ruled else read.rows.optional_cells
            if name in self.ruled and not KINDS[kind].has_categories:
                numbers[place] = read.amounts[name]
            elif (cells := cells_of(name)) is None:
                numbers[place] = np.nan
            elif KINDS[kind].is_numeric:
                values = self.query.model.schema.column(name, kind).encode(cells)
                numbers[place] = np.where(np.isinf(values), np.nan, values)
            else:
                numbers[place] = -1
                uncoded.append((place, cells))
        if unlisted_only:
            kept = np.flatnonzero(np.isnan(numbers[RANK]))
            numbers = numbers.take(kept, axis=1)
        texts = []
        for place, cells in uncoded:
            rows = np.flatnonzero(numbers[place] < 0)
            texts.append(
                (place, rows.tolist(), _texts(cells, rows if kept is None else kept[rows]))
            )
        return Block(
            numbers,
            self._asked(results.prices, results.limits),
            self._actions,
            None if results.ids is None else _texts(results.ids, kept),
            texts,
        )


def _coded(texts: Sequence[str | None]) -> pl.Series:
    """Texts as categories, which are far quicker to repeat and to write."""
    column = pl.Series(texts, dtype=pl.String)
    return column.cast(pl.Enum(column.drop_nulls().unique(maintain_order=True)))


def _decoded(codes: np.ndarray, texts: Sequence[str | None]) -> pl.Series:
    places = np.where(codes >= 0, codes, len(texts)).astype(np.uint32)
    return _coded([*texts, None]).gather(places)


def table_of(layout: Layout, frames: Sequence[tuple[bytes, bytes]]) -> pl.DataFrame:
    """The blocks' records, in the columns of `layout.schema`, but with repeated texts as enums.

    Each block comes as it is stored: its origin's fields and its own as notes, and its numbers.
    """
    notes = (orjson.loads(text) for text, _ in frames)
    requests, times, request_ids, asked, actions, ids, uncoded, *more = zip(*notes, strict=True)
    blocks = [np.frombuffer(body, "<f8").reshape(layout.width, -1) for _, body in frames]
    sizes = [block.shape[1] for block in blocks]
    numbers = np.concatenate(blocks, axis=1)
    owners = pl.Series(np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes))
    shared = {
        "time": pl.Series(times),
        "version": pl.Series([layout.version] * len(sizes)),
        "checksum": _coded([layout.checksum] * len(sizes)),
        "request_id": _coded(request_ids),
    }
    if layout.has_caller:
        shared[list(layout.schema)[-1]] = _coded(more[0])
    for place, name in enumerate(("query", "options", "applied")):
        shared[name] = _coded([each[place] for each in asked])
    columns = {name: values.gather(owners) for name, values in shared.items()}
    index = pl.Series(numbers[INDEX])
    columns["decision_id"] = decision_id_column(pl.Series(requests).gather(owners), index)
    own_ids = (own or [None] * size for own, size in zip(ids, sizes, strict=True))
    columns["id"] = pl.Series(list(chain(*own_ids)), dtype=pl.String)
    first_actions = np.cumsum([0, *map(len, actions)])
    columns["action"] = _decoded(numbers[ACTION] + first_actions[owners], list(chain(*actions)))
    columns["rank"] = pl.Series(numbers[RANK], nan_to_null=True)

    categories: list[list[str]] = [list(known) for _, _, known in (*layout.inputs, *layout.added)]
    for start, own in zip(accumulate(sizes, initial=0), uncoded, strict=False):
        for place, rows, texts in own:
            numbers[place, start:][rows] = len(categories[place]) + np.arange(len(rows))
            categories[place] += texts
    for place, name in enumerate(layout.numbered):
        if layout.schema[name] == pl.String:
            columns[name] = _decoded(numbers[place], categories[place])
        else:
            values = pl.Series(numbers[place], nan_to_null=True)
            columns[name] = values if layout.schema[name] == pl.Float64 else values.cast(pl.Int64)
    return pl.DataFrame(
        {
            name: columns[name] if dtype == pl.String else columns[name].cast(dtype)
            for name, dtype in layout.schema.items()
        }
    )
