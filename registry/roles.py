"""The label, weight and group columns that versions remember, and reading a file by them."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from pet.errors import PetError, listed, quoted
from pet.evaluation.labelled_frame import labelled_frame
from pet.files.batch import Batch, joined
from pet.files.labelled import LabelledTable, read_for_testing
from pet.files.matching import read_as
from pet.files.read_options import ReadOptions
from pet.files.reading import TableFile
from pet.tables.columns import encode_cells
from pet.tables.frames import to_frame
from pet.tables.rows import match_column
from pet.tables.schema import Feature, Kind, Schema, find_column
from pet.tables.values import fold
from registry.artifact import LoadedVersion

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Columns:
    """The label, weight and group columns. None is "as in training", and "" is "none"."""

    target: str | None = None
    weight: str | None = None
    group: str | None = None
    stored: Mapping[str, str] = field(default_factory=dict)  # by role, the version that named it

    def completed(self, versions: Sequence[LoadedVersion]) -> "Columns":
        """These columns, with the open ones filled in from the versions.

        A weight or group that any version has applies to all: leaving it out of training must
        not change what a candidate is measured by.
        """
        targets = [self.target, *(each.about.columns.target for each in versions)]
        if not (target := next(filter(None, targets), None)):
            raise PetError("name the label column with --target")
        names, stored = {"weight": self.weight, "group": self.group}, {}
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
        return Columns(target, names["weight"] or None, names["group"] or None, stored)

    def has_labels(
        self, data: Any, versions: Sequence[LoadedVersion], reading: ReadOptions
    ) -> bool:
        """Whether any row has a label. A column that the user named is taken to be there."""
        if self.target:
            return True
        if not (targets := [t for each in reversed(versions) if (t := each.about.columns.target)]):
            return False
        target, schema = targets[0], versions[-1].model.schema

        def choose(names: list[str]) -> list[str]:
            return [match_column(target, names, schema.names) or names[0]]

        if isinstance(data, Path):
            batches = TableFile(data, reading, target=target).batches(schema.names, choose)
            frames: Iterable[pl.DataFrame] = (batch.frame for batch in batches)
        else:
            frames = [to_frame(data, [target, *schema.names])]
        known = Feature(target, "categorical", versions[-1].model.classes)
        for frame in frames:
            if (name := match_column(target, frame.columns, schema.names)) is None:
                return False
            if not np.isnan(encode_cells(known, frame[name])).all():
                return True
        return False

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
        loaded: LoadedVersion,
        classes: Sequence[str],
        reading: ReadOptions,
        others: Mapping[str, Kind | None] | None = None,
    ) -> LabelledTable:
        """The labelled rows of a file or a data frame, under the version's schema."""
        assert self.target is not None
        kinds: dict[str, Kind | None] = {self.group: "categorical"} if self.group else {}
        kinds.update(others or {})
        schema = loaded.model.schema
        with self.explaining():
            if isinstance(data, Path):
                table = read_for_testing(
                    data, schema, classes, self.target, self.weight, reading, kinds
                )
            else:
                table = labelled_frame(data, schema, classes, self.target, self.weight, kinds)
        if not self.group:
            return table
        return replace(table, extras=table.extras | {"group": table.features[self.group]})


def read_unlabelled(
    data: Any, schema: Schema, kinds: Mapping[str, Kind | None], reading: ReadOptions
) -> LabelledTable:
    """Every row of a file or a data frame, as a table whose labels are all missing."""
    if isinstance(data, Path):
        parts = read_as(TableFile(data, reading), kinds, schema)
        batch = joined([replace(batch, frame=tidied) for batch, tidied in parts])
        batch.raise_first_fault()
    else:
        given = to_frame(data, kinds)
        batch = Batch(to_frame({n: given[find_column(n, given.columns)] for n in kinds}, kinds))
    if not (n_rows := batch.frame.height):
        raise PetError("the table has a header but no rows")
    labels = pl.repeat(None, n_rows, dtype=pl.String, eager=True)
    return LabelledTable(batch.frame, labels, {}, batch, np.arange(n_rows), [])
