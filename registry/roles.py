"""The label, weight and group columns that versions remember, and reading a file by them."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pet.errors import PetError, listed, quoted
from pet.evaluation.frames import labelled_frame
from pet.files.labelled import LabelledTable, read_for_testing
from pet.files.read_options import ReadOptions
from pet.tables.schema import Kind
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
