"""What a table says of the decisions behind its rows: when they were made, and what they were."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np
import polars as pl

from pet.decision_log.periods import parse_span
from pet.evaluation.missing_outcomes import Account, account_for
from pet.scoring.model import Model
from pet.sources.labelled import LabelledTable
from pet.tables.frames import as_text
from pet.tables.schema import Feature, Kind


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

    def acted_on(self, table: LabelledTable) -> LabelledTable:
        """The table without the log's retries and trials, which were no decisions of their own."""
        if (flags := table.column(self.names["acted_on"])) is None:
            return table
        kept = flags.cast(pl.String).str.to_lowercase().ne_missing("false").arg_true().to_numpy()
        if not (count := len(flags) - len(kept)):
            return table
        remark = f"Left out {count:,} retries and trials, which were not acted on."
        return replace(table.take(kept), remarks=[*table.remarks, remark])

    def read(self, table: LabelledTable) -> DecisionContext:
        found = {role: table.column(name) for role, name in self.names.items()}
        is_log = found["decision_id"] is not None
        clock = found["time"] if is_log else None
        if clock is None and self.time:
            clock = table.column(self.time)
        given = [_encoded(found[name], "numeric") for name in self.of_classes]
        whole = [column for column in given if column is not None]
        actions = found["action"]
        return DecisionContext(
            self.horizon,
            _encoded(clock, "date"),
            None if actions is None else as_text(actions).cast(pl.String).replace("", None),
            np.column_stack(whole) if whole and len(whole) == len(given) else None,
        )


def _encoded(column: pl.Series | None, kind: Kind) -> np.ndarray | None:
    """A column's values, unless it is absent, empty or of another kind."""
    if column is None:
        return None
    values = Feature(column.name, kind).encode(column)
    return None if np.isinf(values).any() or np.isnan(values).all() else values
