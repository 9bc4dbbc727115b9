"""Scored rows from a file, which is scored now, or from the decision log, as it was answered."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import orjson
import polars as pl

from pet.decisions.costs import CostTable, cheapest
from pet.decisions.policy import policy_of, surcharges
from pet.errors import PetError, RowError, listed, quoted
from pet.files.matching import tidier_for
from pet.files.reading import TableFile
from pet.model import Model
from pet.monitoring.tally import Scored
from pet.records.format import input_columns
from pet.records.outcomes import Outcomes
from pet.tables.columns import encode_cells
from pet.tables.rows import ColumnMatcher
from pet.tables.schema import ColumnNames, Feature, Kind
from pet.tables.training_set import encode_labels, encode_weights

LOG_ROWS = 50_000  # a log has many small files, and each part has a fixed cost


def _cost_table(model: Model) -> CostTable | None:
    return CostTable(model.classes, policy.costs) if (policy := policy_of(model)) else None


def _amounts(model: Model, costs: CostTable, frame: pl.DataFrame) -> dict[str, np.ndarray]:
    """The columns that the costs read. They are NaN where absent or unreadable."""
    names, amounts = ColumnNames(frame.columns), {}
    for name in costs.columns:
        values = np.full(frame.height, np.nan)
        if (place := names.find(name)) is not None:
            values = encode_cells(model.schema.column(name, "numeric"), frame.to_series(place))
        amounts[name] = np.where(abs(values) < 1e100, values, np.nan)
    return amounts


def _matrix(model: Model, frame: pl.DataFrame) -> np.ndarray:
    return np.array([encode_cells(each, frame[each.name]) for each in model.schema.features])


def score(model: Model, frame: pl.DataFrame) -> Scored:
    """Rows with their probabilities, and their actions if the model has a policy."""
    matrix = _matrix(model, frame)
    readable = np.where(np.isinf(matrix), np.nan, matrix)
    given = model.estimate(readable)[1]
    if not (policy := policy_of(model)) or not (costs := _cost_table(model)):
        return Scored(matrix, given)
    amounts = _amounts(model, costs, frame)
    expected = costs.expected(given, amounts)
    prices = surcharges(costs.actions, policy.prices, policy.tie_width, readable)
    chosen, is_decided = cheapest(np.nan_to_num(expected) + prices), ~np.isnan(expected).any(axis=1)
    actions = pl.Series(costs.actions).gather(chosen).set(pl.Series(~is_decided), None)
    paid = np.where(is_decided[:, None], costs.of_chosen(chosen, amounts), np.nan)
    return Scored(matrix, given, actions=actions, costs=paid)


@dataclass
class FileRows:
    """A file's rows, in their order. It may lack `target` and `weight`."""

    model: Model
    table: TableFile
    target: str | None = None
    weight: str | None = None
    by: Sequence[str] = ()
    notes: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[Scored]:
        schema, costs = self.model.schema, _cost_table(self.model)
        features = ColumnNames(schema.names)

        def spelled(name: str) -> str:
            return name if (place := features.find(name)) is None else schema.names[place]

        by = [spelled(name) for name in self.by]
        roles: dict[str | None, Kind | None] = {self.target: "categorical", self.weight: "numeric"}
        roles |= dict.fromkeys(map(spelled, costs.columns if costs else ()), "numeric")
        kinds: dict[str, Kind | None] = {**dict.fromkeys(by), **schema.kinds}
        needed, found = list(kinds), dict[str, str]()
        kinds |= {name: kind for name, kind in roles.items() if name and name not in schema.kinds}

        def choose(names: list[str]) -> list[str]:
            matches = zip(kinds, map(ColumnMatcher(names, kinds).find, kinds), strict=True)
            found.clear()
            found.update({name: column for name, column in matches if column is not None})
            if absent := [name for name in needed if name not in found]:
                raise PetError(f"no column {listed(absent)}; the columns are {listed(names, 30)}")
            return list(dict.fromkeys(found.values()))

        tidier = None
        for batch in self.table.batches(needed, choose):
            tidier = tidier or tidier_for(self.table, schema)
            cells = pl.DataFrame([batch.frame[own].alias(name) for name, own in found.items()])
            frame = tidier.tidy(cells, {name: kinds[name] for name in found}, batch.faults)
            batch.raise_first_fault()
            if frame.is_empty():
                continue
            try:
                part = self._scored(frame, by)
            except RowError as error:
                raise batch.located(error) from None
            yield part
        self.notes += self.table.remarks

    def _scored(self, frame: pl.DataFrame, by: list[str]) -> Scored:
        part = replace(score(self.model, frame), by=[frame[name] for name in by])
        if self.target in frame.columns:
            part = replace(part, labels=encode_labels(frame[self.target], self.model.classes))
        if self.weight in frame.columns:
            part = replace(part, weights=encode_weights(frame[self.weight]))
        elif self.weight and not self.notes:
            self.notes.append(f"There is no column {quoted(self.weight)}, so each row counts once.")
        return part


@dataclass
class LogRows:
    """Records of the log, with any outcomes. `version` is the reference.

    `versions` counts the records that were read, and `left_out` those of a version with other
    classes or without some feature of the reference.
    """

    model: Model
    version: int
    records: Iterable[pl.DataFrame]
    outcomes: Outcomes | None = None
    by: Sequence[str] = ()
    versions: Counter[int] = field(default_factory=Counter)
    left_out: Counter[int] = field(default_factory=Counter)

    def __iter__(self) -> Iterator[Scored]:
        waiting, n_rows = list[pl.DataFrame](), 0
        for frame in filter(len, map(self._renamed, self.records)):
            if waiting and (n_rows >= LOG_ROWS or frame.schema != waiting[0].schema):
                yield self._scored(pl.concat(waiting, rechunk=True))
                waiting, n_rows = [], 0
            waiting.append(frame)
            n_rows += frame.height
        if waiting:
            yield self._scored(pl.concat(waiting, rechunk=True))
        elif not self.left_out:
            raise PetError("the log has no decisions of this model in that period")
        else:
            raise PetError(
                f"no record has the features and classes of version {self.version}; name one "
                f"that answered them as the reference, as in NAME@v{max(self.left_out)}"
            )

    def _renamed(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The records with their inputs spelled as the reference has them, or none of them."""
        classes, names = self.model.classes, ColumnNames(frame.columns)
        wanted = input_columns(self.model.schema.names, classes).values()
        places = {name: names.find(name) for name in (*wanted, *(f"p_{c}" for c in classes))}
        if None in places.values():
            self.left_out[frame["version"][0]] += frame.height
            return frame.clear()
        self.versions[frame["version"][0]] += frame.height
        return frame.rename({frame.columns[at or 0]: name for name, at in places.items()})

    def _scored(self, frame: pl.DataFrame) -> Scored:
        model, costs = self.model, _cost_table(self.model)
        names = [*model.schema.names, *(costs.columns if costs else ())]
        columns = input_columns(dict.fromkeys(names), model.classes)
        inputs = pl.DataFrame({n: frame[c] for n, c in columns.items() if c in frame.columns})
        plain = [text for text in frame["options"].unique() if _is_plain(text)]
        is_usual = (frame["version"] == self.version) & frame["options"].is_in(plain)
        paid = None
        if costs:
            chosen = encode_cells(Feature("", "categorical", (*costs.actions,)), frame["action"])
            is_costed = (chosen >= 0) & is_usual.to_numpy()
            own = costs.of_chosen(
                np.where(is_costed, chosen, 0).astype(int), _amounts(model, costs, inputs)
            )
            paid = np.where(is_costed[:, None], own, np.nan)
        labels = (
            encode_labels(self.outcomes.labels(frame), model.classes) if self.outcomes else None
        )
        others = [name for name in frame.columns if name not in inputs.columns]
        known = inputs.hstack(frame[others])
        return Scored(
            _matrix(model, inputs),
            frame.select(f"p_{name}" for name in model.classes).to_numpy(),
            frame["time"].dt.epoch("ms").to_numpy(),
            labels,
            frame["action"], paid, None, is_usual.to_numpy(),
            [known[ColumnNames(known.columns).named(name)] for name in self.by],
        )  # fmt: skip

    @property
    def notes(self) -> list[str]:
        notes = [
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


def _is_plain(options: str) -> bool:
    """Whether a request left the priors and the policy as they are stored."""
    return not any(map(orjson.loads(options).get, ("priors", "costs", "capacity")))
