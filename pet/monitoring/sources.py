"""Scored rows from a file, which is scored now, or from the decision log, as it was answered."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import orjson
import polars as pl

from pet.decision_log.format import BATCH_BYTES, input_columns
from pet.decision_log.outcomes import Outcomes
from pet.decisions.decider import Decider, deciding_columns
from pet.errors import PetError, RowError, quoted
from pet.evaluation.context import ContextColumns
from pet.evaluation.money import RowActions
from pet.evaluation.segmentation import possible_columns
from pet.monitoring.attributes import asked_columns
from pet.monitoring.tally import ScoredRows, readable
from pet.scoring.model import Model
from pet.sources.batch import Batch
from pet.sources.for_model import parser_for, read_as
from pet.sources.source import Source
from pet.tables.inference import infer_kind
from pet.tables.kinds import KINDS, Text
from pet.tables.schema import ColumnNames, Feature, Kind, Schema
from pet.tables.training_set import encode_labels, encode_weights

LOG_ROWS = 50_000  # a log has many small files, and each part has a fixed cost


def _amounts(model: Model, decider: Decider, frame: pl.DataFrame) -> dict[str, np.ndarray]:
    """The columns that deciding reads, as `RowActions.by` takes those absent or unreadable."""
    names = ColumnNames(frame.columns)
    amounts = {}
    for name, reader in decider.columns(model.schema).items():
        values = np.full(frame.height, np.inf)
        if (place := names.find(name)) is not None:
            values = reader.encode(frame.to_series(place))
        is_amount = name in decider.costs.columns
        amounts[name] = np.where(abs(values) < 1e100, values, np.nan) if is_amount else values
    return amounts


def _matrix(model: Model, frame: pl.DataFrame) -> np.ndarray:
    """The model's matrix, with infinity where a cell cannot be read."""
    schema = model.schema
    codes = np.empty((len(schema.features), frame.height))
    texts = {}
    for place, feature in enumerate(schema.features):
        if isinstance(feature.reader, Text):
            texts[place] = feature.reader.read_into(codes[place], frame[feature.name])
        else:
            codes[place] = feature.encode(frame[feature.name])
    matrix = schema.with_measures(codes, texts)
    for place, rows in schema.measure_rows.items():
        is_refused = np.isinf(codes[place])
        matrix[place, is_refused] = matrix[rows, is_refused] = np.inf
    return matrix


def score(model: Model, frame: pl.DataFrame) -> ScoredRows:
    """Rows with their probabilities, and their actions if the model has a policy."""
    matrix = _matrix(model, frame)
    cells = readable(matrix)
    given = model.estimate(cells)[1]
    if (decider := Decider.of(model)) is None:
        return ScoredRows(matrix, given)
    amounts = _amounts(model, decider, frame)
    taken = RowActions.by(decider, given, cells, amounts)
    costs = taken.paid if decider.costs.is_money else None
    return ScoredRows(matrix, given, actions=taken.names, amounts=amounts, costs=costs)


def _passed_over(count: int) -> list[str]:
    return [f"Left out {count:,} records of retries and trials, not acted on."] if count else []


class _Clock:
    """Reads a column of dates or numbers as times, which are NaN where they cannot be read."""

    def __init__(self, table: Source, schema: Schema, cells: pl.Series) -> None:
        kind: Kind = "date" if KINDS[infer_kind(cells, is_typed=False)].is_date else "numeric"
        self.feature = schema.column(cells.name, kind)
        self.parser = parser_for(table, schema)

    def read(self, frame: pl.DataFrame) -> np.ndarray:
        name = self.feature.name
        cells = self.parser.parse(frame[[name]], {name: self.feature.kind}, [])[name]
        times = self.feature.encode(cells)
        low, high = self.feature.bounds if self.feature.is_date else (-(2**62), 2**62)
        return np.where((times >= low) & (times <= high), times, np.nan)


@dataclass
class FileRows:
    """A file's rows, scored now. It may lack `weight` and `time`, and `target` unless it is needed.

    Of a table that `pet log` wrote, these are the rows that were acted on, with their own times
    and actions.
    """

    model: Model
    table: Source
    target: str | None = None
    weight: str | None = None
    time: str | None = None
    by: Sequence[str] = ()
    needs_target: bool = False
    notes: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[ScoredRows]:
        own = *self.model.schema.names, *deciding_columns(self.model), self.target
        context = ContextColumns(own, (), self.time, None)
        clock = None
        n_passed_over = 0
        for place, (batch, frame) in enumerate(self._batches(context.kinds)):
            column = frame.to_dict().get
            if not place:
                clock = self._clock(frame, context.clock(column))
                if self.weight and self.weight not in frame:
                    self.notes.append(
                        f"There is no column {quoted(self.weight)}, so each row counts once."
                    )
            kept = np.flatnonzero(context.is_acted_on(column, frame.height))
            n_passed_over += frame.height - len(kept)
            if not len(kept):
                continue
            try:
                part = self._scored(frame[kept], clock)
            except RowError as error:
                in_batch = RowError(int(kept[error.row]), error.column, error.problem)
                raise batch.located(in_batch) from None
            taken = context.actions(column)
            yield replace(part, taken=None if taken is None else taken[kept])
        self.notes += self.table.remarks + _passed_over(n_passed_over)

    def _spelled(self, name: str) -> str:
        features = ColumnNames(self.model.schema.names)
        return name if (place := features.find(name)) is None else features.known[place]

    def _batches(self, others: Iterable[str]) -> Iterator[tuple[Batch, pl.DataFrame]]:
        schema = self.model.schema
        decider = Decider.of(self.model)
        by = possible_columns(self.by, schema.names)
        needed = [*(by[name.strip()] for name in self.by if "+" not in name), *schema.names]
        if self.target and self.needs_target:
            needed.append(self.target)
        readers = decider.columns(schema) if decider else {}
        roles: dict[str | None, Kind | None] = dict.fromkeys([*others, *by.values(), *needed])
        roles |= {self._spelled(name): reader.kind for name, reader in readers.items()}
        roles[self.weight] = "numeric"
        roles[self.target] = "categorical"
        kinds = {name: kind for name, kind in roles.items() if name} | schema.kinds
        for batch, frame in read_as(self.table, kinds, schema, kinds.keys() - needed):
            batch.raise_first_fault()
            if frame.height:
                yield batch, frame

    def _clock(self, frame: pl.DataFrame, name: str | None) -> _Clock | None:
        """None if the first rows have no time, and so the order of the rows stands in."""
        if name is None:
            return None
        if name in frame:
            clock = _Clock(self.table, self.model.schema, frame[name])
            if not np.isnan(clock.read(frame)).all():
                return clock
        self.notes.append(f"There are no times in {quoted(name)}, so the rows' order stands in.")
        return None

    def _scored(self, frame: pl.DataFrame, clock: _Clock | None) -> ScoredRows:
        part = replace(score(self.model, frame), by=asked_columns(self.by, frame))
        if self.target in frame.columns:
            part = replace(part, labels=encode_labels(frame[self.target], self.model.classes))
        if self.weight in frame.columns:
            part = replace(part, weights=encode_weights(frame[self.weight]))
        if clock:
            name = None if clock.feature.is_date else clock.feature.name
            part = replace(part, times=clock.read(frame), time_column=name)
        return part


@dataclass
class LogRows:
    """The log's records that were acted on. `version` is the reference.

    `versions` counts the records that were read, and `left_out` those of a version with other
    classes or without some feature of the reference.
    """

    model: Model
    version: int
    records: Iterable[pl.DataFrame]
    outcomes: Outcomes
    has_labels: bool
    by: Sequence[str] = ()
    weight: str | None = None
    n_known: Counter[bool] = field(default_factory=Counter)  # by whether the reference answered
    versions: Counter[int] = field(default_factory=Counter)
    left_out: Counter[int] = field(default_factory=Counter)
    n_passed_over: int = 0

    def __iter__(self) -> Iterator[ScoredRows]:
        waiting = list[pl.DataFrame]()
        filled = 0.0
        for frame in filter(len, map(self._usable, self.records)):
            if waiting and (filled >= 1 or not _are_alike(frame, waiting[0])):
                yield self._scored(pl.concat(waiting, rechunk=True))
                waiting = []
                filled = 0
            waiting.append(frame)
            filled += max(frame.height / LOG_ROWS, frame.estimated_size() / BATCH_BYTES)
        if waiting:
            yield self._scored(pl.concat(waiting, rechunk=True))
        elif self.left_out:
            raise PetError(
                f"no record has the features and classes of version {self.version}; name one "
                f"that answered them as the reference, as in NAME@v{max(self.left_out)}"
            )

    def _usable(self, records: pl.DataFrame) -> pl.DataFrame:
        """Those that were acted on, with their inputs spelled as the reference has them."""
        frame = records.filter(self.outcomes.acted_on(records))
        self.n_passed_over += records.height - frame.height
        if frame.is_empty():
            return frame
        classes = self.model.classes
        names = ColumnNames(frame.columns)
        wanted = input_columns(self.model.schema.names, classes).values()
        places = {name: names.find(name) for name in (*wanted, *(f"p_{c}" for c in classes))}
        if None in places.values():
            self.left_out[frame["version"][0]] += frame.height
            return frame.clear()
        self.versions[frame["version"][0]] += frame.height
        return frame.rename({frame.columns[at or 0]: name for name, at in places.items()})

    def _scored(self, frame: pl.DataFrame) -> ScoredRows:
        model = self.model
        decider = Decider.of(model)
        names = [*model.schema.names, *(decider.columns(model.schema) if decider else ())]
        columns = input_columns(dict.fromkeys(names), model.classes)
        inputs = pl.DataFrame({n: frame[c] for n, c in columns.items() if c in frame.columns})
        plain = [text for text in frame["options"].unique() if _is_plain(text)]
        is_usual = (frame["version"] == self.version) & frame["options"].is_in(plain)
        known = inputs.hstack(frame.drop(inputs.columns, strict=False))
        part = ScoredRows(
            matrix=_matrix(model, inputs),
            probabilities=frame.select(f"p_{name}" for name in model.classes).to_numpy(),
            times=frame["time"].dt.epoch("ms").to_numpy(),
            actions=frame["action"],
            is_usual=is_usual.to_numpy(),
            by=asked_columns(self.by, known),
        )
        if self.has_labels:
            labels = encode_labels(self.outcomes.labels(frame), model.classes)
            self.n_known[frame["version"][0] == self.version] += int(np.sum(labels >= 0))
            part = replace(part, labels=labels)
        if self.weight in frame.columns and not frame[self.weight].has_nulls():
            part = replace(part, weights=encode_weights(frame[self.weight]))
        if decider is None:
            return part
        costs = decider.costs
        codes = Feature("", "categorical", (*costs.actions,)).encode(frame["action"])
        chosen = np.where((codes >= 0) & is_usual.to_numpy(), codes, -1).astype(int)
        amounts = _amounts(model, decider, inputs)
        paid = RowActions(costs, amounts, chosen).paid if costs.is_money else None
        return replace(part, amounts=amounts, costs=paid)

    @property
    def notes(self) -> list[str]:
        notes = _passed_over(self.n_passed_over) + [
            f"Left out {count:,} records of version {version}, whose features or classes differ."
            for version, count in sorted(self.left_out.items())
        ]
        if set(self.versions) - {self.version}:
            counts = ", ".join(f"{n:,} by version {v}" for v, n in sorted(self.versions.items()))
            notes.append(
                f"Each record is judged by the probability that it was given: {counts}. Only "
                f"those of version {self.version} count for money, or for a finding about the "
                "score or the actions."
            )
        return notes


def _are_alike(one: pl.DataFrame, other: pl.DataFrame) -> bool:
    return one.schema == other.schema and one["version"][0] == other["version"][0]


def _is_plain(options: str) -> bool:
    """Whether a request left the priors and the policy as they are stored."""
    return not any(map(orjson.loads(options).get, ("priors", "costs", "capacity")))
