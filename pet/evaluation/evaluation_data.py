"""The rows that a model is measured on: where they are, and what their columns mean."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import polars as pl

from pet.decisions.decider import deciding_columns
from pet.errors import PetError, RowError, listed, quoted
from pet.evaluation.assessment import Assessment, assess
from pet.evaluation.context import ContextColumns, DecisionContext
from pet.evaluation.segmentation import crossed_columns, possible_columns, segment_kind
from pet.learners.hyperparameters import WeightsAre
from pet.scoring.model import Model
from pet.sources.addresses import name_of
from pet.sources.for_model import parser_for, read_for_model, source_of
from pet.sources.labelled import ScannedTable
from pet.sources.read_options import ReadOptions
from pet.sources.recorded import Recorded
from pet.sources.source import FrameSource
from pet.tables.parsing import Kinds, without_own_markers
from pet.tables.schema import Schema
from pet.tables.training_set import TrainingSet

Origins = Mapping[str, tuple[str, str]]  # by role, a stored column and the version that named it


@contextmanager
def explaining(origins: Origins) -> Iterator[None]:
    """Add to an error about a stored column where that column is from."""
    try:
        yield
    except PetError as error:
        hints = [
            f"{version} was trained with the {role} column {quoted(name)}: supply it, name "
            f"another with --{role} COL, or do without it with --no-{role}"
            for role, (name, version) in origins.items()
            if quoted(name) in str(error).partition(";")[0]
        ]
        if not hints:
            raise
        raise PetError(". ".join([str(error), *hints])) from None


@dataclass(frozen=True)
class EvaluationData:
    """A file or a data frame, with the names of its label, weight and group columns."""

    source: Any
    reading: ReadOptions | None = None
    target: str | None = None
    weight: str | None = None
    group: str | None = None
    horizon: str | None = None  # how long after its decision an outcome is due
    weights_are: WeightsAre = None
    time: str | None = None  # the column of the decisions' dates
    origins: Origins = field(default_factory=dict)
    recording: Recorded | None = None  # what is read in place of `source`

    @property
    def file(self) -> str | None:
        return name_of(self.source)

    @property
    def provenance(self) -> dict[str, Any]:
        """What figures that are measured here say of their rows."""
        return {"file": self.file, "weight": self.weight, "group": self.group}

    def recorded(
        self, columns: Iterable[str | None], classes: Sequence[str], target: str | None
    ) -> "EvaluationData":
        """The same rows, for several readings of these columns. The source itself is read once."""
        logged = ContextColumns((), classes, None, None).kinds
        named = filter(None, [*columns, target, self.weight, self.group])
        wanted = list(dict.fromkeys([*named, *logged, *(f"record_{name}" for name in logged)]))
        source = source_of(self.source, self.reading or ReadOptions(), target, wanted)
        return replace(self, recording=Recorded(source, wanted))

    def read(
        self,
        like: Model | TrainingSet,
        others: Kinds | None = None,
        *,
        classes: Sequence[str] = (),
        optional: Kinds | None = None,
    ) -> tuple[ScannedTable, DecisionContext]:
        """The rows under the schema of `like`, with what the table says of their decisions.

        `classes` are labels beside its own, and `others` further columns. Unless the target is
        among the `optional` columns, some row must have a label.
        """
        kinds = dict(others or {})
        if self.group:
            kinds.setdefault(self.group, "categorical")
        if self.weight:
            kinds[self.weight] = "numeric"
        deciding = deciding_columns(like) if isinstance(like, Model) else {}
        taken = *like.schema.names, *deciding, self.target, self.weight, self.group, self.time
        beside = ContextColumns(taken, like.classes, self.time, self.horizon)
        may_lack = {**beside.kinds, **(optional or {})}
        reading = self.reading or ReadOptions()
        with explaining(self.origins):
            table = read_for_model(
                self.recording or self.source,
                like.schema,
                [*like.classes, *classes],
                self.target,
                reading,
                kinds,
                may_lack,
            )
        if self.target and self.target not in may_lack and table.labels.is_null().all():
            raise PetError(f"no row has a label in {self.target!r}")
        roles = {"weight": self.weight, "group": self.group}
        extras = {role: table.columns([name]).to_series() for role, name in roles.items() if name}
        table = beside.acted_on(replace(table, extras=extras))
        context = beside.read(table)
        if context.horizon and context.times is None and table.labels.has_nulls():
            remark = f"The rows have no dates, so the horizon of {self.horizon} does not apply."
            table = replace(table, remarks=[*table.remarks, remark])
        return table, context

    def assess(self, model: Model, table: ScannedTable) -> Assessment:
        """The model's answers to a table that `read` gave."""
        weights = table.extras.get("weight")
        groups = table.extras.get("group")
        with table.locating():
            return assess(
                model, "test", table.blocks, table.labels, weights, groups, self.weights_are
            )

    def read_by(
        self, model: Model, kinds: Kinds, by: Sequence[str]
    ) -> tuple[ScannedTable, DecisionContext, dict[str, pl.DataFrame]]:
        """As `read`, and under each name in `by`, its column or the columns to cross."""
        known = [*kinds, *filter(None, [self.target, self.weight, self.group])]
        spelled = possible_columns(by, known)
        untyped = [name for name in dict.fromkeys(spelled.values()) if name not in known]
        needed = {spelled[name] for name in by if "+" not in name}
        others = {**kinds, **{name: None for name in untyped if name in needed}}
        table, context = self.read(model, others, optional=dict.fromkeys(untyped))
        present = [name for name, own in spelled.items() if own in table.names]
        crossed = {}
        for name in by:
            parts = crossed_columns(name, present.__contains__)
            if absent := [part for part in parts if part not in present]:
                raise PetError(f"no column {quoted(name)}, nor {listed(absent)} to cross")
            crossed[spelled[name]] = [spelled[part] for part in parts]
        wanted = dict.fromkeys(chain.from_iterable(crossed.values()))
        columns = table.columns(wanted)
        with table.locating():
            cells = table.columns(name for name in wanted if name in untyped)
            columns = columns.with_columns(for_segments(cells, model.schema, self.reading))
        return table, context, {name: columns[parts] for name, parts in crossed.items()}


def for_segments(cells: pl.DataFrame, schema: Schema, reading: ReadOptions | None) -> pl.DataFrame:
    """Columns that a model does not know, with their numbers, dates and gaps read as such."""
    source = FrameSource(cells, reading or ReadOptions())
    parser = parser_for(source, schema, is_learning=True)
    markers = parser.schema.conventions
    kinds = {each.name: segment_kind(without_own_markers(each, markers)) for each in cells}
    faults: list[RowError] = []
    typed = parser.parse(cells, kinds, faults)
    if faults:
        raise faults[0]
    return typed
