"""What a table says of the decisions behind its rows: when they were made, and what they were."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import TypeVar

import numpy as np
import polars as pl

from pet.decision_log.periods import parse_span
from pet.evaluation.missing_outcomes import NEARLY_ALL, Account, account_for
from pet.scoring.model import Model
from pet.sources.labelled import LabelledTable
from pet.tables.frames import as_text
from pet.tables.schema import Feature, Kind

Table = TypeVar("Table", bound=LabelledTable)
FindColumn = Callable[[str], pl.Series | None]


@dataclass(frozen=True)
class DecisionContext:
    """The `horizon`, and whichever of these the table has: each decision's time in milliseconds,
    its action, and the probabilities that it was made on."""

    horizon: timedelta | None = None
    times: np.ndarray | None = None
    actions: pl.Series | None = None
    probabilities: np.ndarray | None = None

    def as_given(self, probabilities: np.ndarray) -> np.ndarray:
        """The probabilities that the rows were given, or else these."""
        if self.probabilities is None:
            return probabilities
        is_whole = abs(self.probabilities.sum(axis=1, keepdims=True) - 1) < 1e-3
        return np.where(is_whole, self.probabilities, probabilities)

    def account(
        self,
        model: Model,
        probabilities: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        actions: pl.Series | None = None,
    ) -> Account:
        """The rows' account. The model's answers stand in for those that the table lacks."""
        scores = self.as_given(probabilities)[:, np.argmax(model.frequencies)]
        actions = actions if self.actions is None else self.actions
        return account_for(
            labels >= 0,
            scores,
            actions,
            self.times,
            self.horizon,
            weights=weights,
            event_rate=1 - max(model.priors or model.frequencies),
        )


class ContextColumns:
    """The columns that hold a context: those that `pet log` writes, and a model's `time` column.

    `taken` are the model's own columns, which the log's give way to.
    """

    def __init__(
        self,
        taken: Iterable[str | None],
        classes: Sequence[str],
        time: str | None,
        horizon: str | None,
    ) -> None:
        folded = {name.casefold() for name in taken if name}
        self.time = time
        self.horizon = None if horizon is None else parse_span(horizon)
        self.of_classes = [f"p_{name}" for name in classes]
        self.names = {
            name: f"record_{name}" if name.casefold() in folded else name
            for name in ("decision_id", "time", "action", "acted_on", *self.of_classes)
        }

    @property
    def kinds(self) -> dict[str, Kind | None]:
        """The log's are read as they are, since in another table such a name may mean anything."""
        kinds: dict[str, Kind | None] = dict.fromkeys(self.names.values())
        if self.time:
            kinds[self.time] = "date" if self.horizon else None
        return kinds

    def is_acted_on(self, column: FindColumn, n_rows: int) -> np.ndarray:
        """A mask without the log's retries and trials, which were no decisions of their own."""
        if (flags := column(self.names["acted_on"])) is None:
            return np.ones(n_rows, np.bool_)
        return as_text(flags).cast(pl.String).str.to_lowercase().ne_missing("false").to_numpy()

    def actions(self, column: FindColumn) -> pl.Series | None:
        """The actions that the rows were given."""
        given = column(self.names["action"])
        return None if given is None else as_text(given).cast(pl.String).replace("", None)

    def clock(self, column: FindColumn) -> str | None:
        """The column of times: the log's own, in a table that `pet log` wrote."""
        is_log = all(column(self.names[role]) is not None for role in ("decision_id", "time"))
        return self.names["time"] if is_log else self.time

    def acted_on(self, table: Table) -> Table:
        """The table without the rows that were not acted on. Where others have actions, those
        include rows that were only scored, unless they tend to have outcomes too."""
        kept = self.is_acted_on(table.column, len(table.labels))
        remarks = list(table.remarks)
        if not kept.all():
            remarks.append(
                f"Left out {np.sum(~kept):,} retries and trials, which were not acted on."
            )
        if (actions := self.actions(table.column)) is not None and actions.count():
            is_idle = kept & actions.is_null().to_numpy()
            is_unlabelled = is_idle & table.labels.is_null().to_numpy()
            if is_unlabelled.sum() > NEARLY_ALL * is_idle.sum():
                kept = kept & ~is_idle
                remarks.append(f"Left out {is_idle.sum():,} rows that were scored but not decided.")
        return table if kept.all() else replace(table.take(np.flatnonzero(kept)), remarks=remarks)

    def read(self, table: LabelledTable) -> DecisionContext:
        clock = self.clock(table.column)
        given = [_encoded(table.column(self.names[name]), "numeric") for name in self.of_classes]
        whole = [column for column in given if column is not None]
        return DecisionContext(
            self.horizon,
            _encoded(table.column(clock), "date") if clock else None,
            self.actions(table.column),
            np.column_stack(whole) if whole and len(whole) == len(given) else None,
        )


def _encoded(column: pl.Series | None, kind: Kind) -> np.ndarray | None:
    """A column's values, unless it is absent, empty or of another kind."""
    if column is None:
        return None
    values = Feature(column.name, kind).encode(column)
    return None if np.isinf(values).any() or np.isnan(values).all() else values
