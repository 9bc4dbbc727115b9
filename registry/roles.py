"""The label, weight and group columns that versions remember, and reading a file by them."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from pet.errors import PetError, listed, quoted
from pet.evaluation.context import ContextColumns, DecisionContext
from pet.learners.hyperparameters import Hyperparameters, WeightsAre
from pet.scoring.model import Model
from pet.sources.for_model import read_for_model
from pet.sources.labelled import LabelledTable
from pet.sources.read_options import ReadOptions
from pet.tables.parsing import Kinds
from pet.tables.schema import Kind
from pet.tables.training_set import TrainingSet
from pet.tables.values import fold
from pet.validation import validated
from registry.artifact import LoadedVersion

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Columns:
    """The label, weight and group columns. None is "as in training", and "" is "none"."""

    target: str | None = None
    weight: str | None = None
    group: str | None = None
    stored: Mapping[str, str] = field(default_factory=dict)  # by role, the version that named it
    horizon: str | None = None  # how long after its decision an outcome is due
    time: str | None = None  # the column of the decisions' dates
    weights_are: WeightsAre = None

    def completed(self, versions: Sequence[LoadedVersion]) -> "Columns":
        """These columns, with the open ones filled in from the versions.

        A weight or group that any version has applies to all: leaving it out of training must
        not change what a candidate is measured by.
        """
        targets = [self.target, *(each.about.columns.target for each in versions)]
        if not (target := next(filter(None, targets), None)):
            raise PetError("name the label column with --target")
        names = {"weight": self.weight, "group": self.group}
        stored = {}
        for role in [role for role, name in names.items() if name is None]:
            known = {str(v.version): n for v in versions if (n := getattr(v.about.columns, role))}
            if len(set(map(fold, known.values()))) > 1:
                raise PetError(
                    f"the versions have different {role} columns, {listed(known.values())}; "
                    f"choose with --{role} COL, or give --no-{role}"
                )
            if known:
                stored[role], names[role] = next(iter(known.items()))
                log.info(
                    f"Using the {role} column {quoted(names[role])}, stored with {stored[role]}."
                )
        for each in versions:
            if names["weight"] is None and each.model.counts_are.startswith("weighted"):
                log.warning(
                    f"Warning: {each.version} was fitted with weights; name theirs with --weight."
                )
        told = [self.weights_are, *(each.weights_are(names["weight"]) for each in versions)]
        declared = validated(Hyperparameters, {"weights_are": next(filter(None, told), None)})
        horizons = [self.horizon, *(each.about.horizon for each in versions)]
        return Columns(
            target,
            names["weight"] or None,
            names["group"] or None,
            stored,
            horizon=next((span for span in horizons if span is not None), None),
            weights_are=declared.weights_are if names["weight"] else None,
            time=next(filter(None, (each.date_column for each in versions)), None),
        )

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Add to an error about a stored column where that column is from."""
        try:
            yield
        except PetError as error:
            subject = str(error).partition(";")[0]
            hints = [
                f"{version} was trained with the {role} column {name}: supply it, name another "
                f"with --{role} COL, or do without it with --no-{role}"
                for role, version in self.stored.items()
                if (name := quoted(getattr(self, role))) in subject
            ]
            if not hints:
                raise
            raise PetError(". ".join([str(error), *hints])) from None

    def read(
        self,
        data: Any,
        like: Model | TrainingSet,
        reading: ReadOptions,
        others: Kinds | None = None,
        *,
        classes: Sequence[str] = (),
        optional: Kinds | None = None,
    ) -> tuple[LabelledTable, DecisionContext]:
        """The rows of a file or a data frame under the schema of `like`, with what the table says
        of their decisions. `classes` are labels beside its own, and `others` further columns.
        Unless the target is among the `optional` columns, some row must have a label."""
        kinds: dict[str, Kind | None] = dict(others or {})
        if self.group:
            kinds.setdefault(self.group, "categorical")
        if self.weight:
            kinds[self.weight] = "numeric"
        taken = *like.schema.names, self.target, self.weight, self.group, self.time
        beside = ContextColumns(taken, like.classes, self.time, self.horizon)
        may_lack = {**beside.kinds, **(optional or {})}
        with self.explaining():
            table = read_for_model(
                data, like.schema, [*like.classes, *classes], self.target, reading, kinds, may_lack
            )
        if self.target and self.target not in may_lack and table.labels.is_null().all():
            raise PetError(f"no row has a label in {self.target!r}")
        roles = {"weight": self.weight, "group": self.group}
        extras = {role: table.features[name] for role, name in roles.items() if name}
        table = beside.acted_on(replace(table, extras=extras))
        context = beside.read(table)
        if context.horizon and context.times is None and table.labels.has_nulls():
            remark = f"The rows have no dates, so the horizon of {self.horizon} does not apply."
            table = replace(table, remarks=[*table.remarks, remark])
        return table, context
