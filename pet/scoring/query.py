"""The one road from rows to results."""

from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pet.decisions.capacity import Assignment, assign
from pet.decisions.costs import CostTable
from pet.decisions.knapsack import buy
from pet.decisions.policy import Decider, Policy, policy_of
from pet.decisions.ranking import group_numbers, is_tied, ranked
from pet.errors import PetError, listed, quoted
from pet.explanations.evidence import weigh_evidence
from pet.explanations.leaves import LeafLists
from pet.explanations.reasons import Scored, find_reasons
from pet.model.predictor import Predictor
from pet.scoring.options import DecideOptions, LeavesOptions, RankOptions, ScoreOptions
from pet.scoring.results import Results
from pet.tables.encoding import BAD_VALUE, CellIssue, Encoded, encode, encode_amounts
from pet.tables.frames import is_pandas, refuse_surrogates
from pet.tables.rows import Cells, Rows
from pet.tables.schema import Feature, Schema, Spellings
from pet.trees.predict.averaging import Budget
from pet.validation import checked_priors, class_place


class EncodedRows(NamedTuple):
    """A caller's rows, with all that a query needs of them as numbers."""

    rows: Rows
    encoded: Encoded  # with every fault found, in features, amounts and groups
    amounts: dict[str, np.ndarray]
    groups: np.ndarray | None


class SelfEncoding:
    """Rows that have a faster way of their own to become numbers."""

    def read(self, schema: Schema, wanted: Collection[str], strict: bool) -> tuple[Rows, Encoded]:
        raise NotImplementedError


class _NegativeCost(CellIssue):
    def problem(self, row: int) -> str:
        return f"a cost cannot be negative, as {quoted(self.cells[row])} is"


class Query:
    """Options checked against one model, ready for any number of batches."""

    def __init__(self, model: Predictor, options: ScoreOptions) -> None:
        self.model = model
        self.options = options
        self.n_trees = model.n_trees
        classes = model.classes
        self.priors = None if options.priors is None else checked_priors(classes, options.priors)
        self.ranking = options if isinstance(options, RankOptions) else None
        self.ranked_class = class_place(classes, self.ranking.class_) if self.ranking else 0
        reasons = options.reasons
        self.explained_class = class_place(classes, reasons.class_) if reasons else 0
        self.costs: CostTable | None = None
        self.decider: Decider | None = None  # unless the rows share a capacity
        self.has_own_costs = isinstance(options, DecideOptions) and bool(options.costs)
        self.capacity: dict[str, float] = {}
        self.amount_columns: list[str] = []
        self.group_column: str | None = None
        if isinstance(options, RankOptions):
            named = dict.fromkeys([options.value, options.cost])
            self.amount_columns = [name for name in named if name is not None]
            self.group_column = options.group
        if isinstance(options, DecideOptions):
            decider = (
                Decider(CostTable(classes, options.costs)) if options.costs else Decider.of(model)
            )
            if decider is None:
                raise PetError(
                    "the model has no stored policy: give 'costs', or store them with `pet policy`"
                )
            self.costs = costs = decider.costs
            self.amount_columns = costs.columns
            self.capacity = options.capacity or {}
            for action in self.capacity:
                if action not in costs.actions:
                    raise PetError(
                        f"the capacity names {quoted(action)}, "
                        f"but the actions are {listed(costs.actions)}"
                    )
            if not self.capacity:
                self.decider = decider

    @cached_property
    def policy(self) -> Policy | None:
        """The stored one, if its prices apply."""
        return policy_of(self.model) if self.decider and not self.has_own_costs else None

    @property
    def needs_all_rows(self) -> bool:
        """Whether a row's result depends on the other rows."""
        return bool(self.ranking or self.capacity)

    @cached_property
    def columns(self) -> dict[str, Any]:
        """Every column that is read, with the kind that it is read as (None: left as it is)."""
        schema = self.model.schema
        extra: dict[str | None, Any] = {self.options.id: None, self.group_column: None}
        extra |= dict.fromkeys(self.options.keep or ())
        extra |= dict.fromkeys(self.amount_columns, "numeric")
        features = Spellings(schema.names)
        return schema.kinds | {
            name: kind
            for name, kind in extra.items()
            if name is not None and features.find(name) is None
        }

    def _column(self, name: str) -> str:
        """The name that a column is read under: the feature's own, if it is one."""
        names = self.model.schema.names
        place = None if name in self.columns else Spellings(names).find(name)
        return name if place is None else names[place]

    def _cells(self, rows: Rows, name: str | None) -> Cells | None:
        return None if name is None else rows.cells(self._column(name))

    def kept(self, cells_of: Callable[[str], Cells]) -> dict[str, Cells]:
        """The columns of the option `keep`. `cells_of` takes a name that is in `columns`."""
        kept = {name: cells_of(self._column(name)) for name in self.options.keep or ()}
        for name, cells in kept.items():
            if isinstance(cells, list):
                refuse_surrogates(name, cells)
        return kept

    def read(self, data: Any, is_parsed: bool = False) -> EncodedRows:
        """`is_parsed` says that the rows were read for this model before."""
        schema = self.model.schema
        if isinstance(data, SelfEncoding):
            rows, encoded = data.read(schema, self.columns, self.options.strict)
        else:
            rows = Rows(data, self.columns)
            encoded = encode(schema, rows, self.options.strict, is_parsed)
        faults = encoded.faults
        amounts = {
            name: encode_amounts(self._column(name), rows, faults, schema)
            for name in self.amount_columns
        }
        cost = self.ranking.cost if self.ranking else None
        if cost is not None and len(below := np.flatnonzero(amounts[cost] < 0)):
            cells = rows.cells(self._column(cost))
            faults.append(_NegativeCost(BAD_VALUE, schema.column(cost, "numeric"), below, cells))
        groups = None
        if (name := self.group_column) is not None:
            place = Spellings(schema.names).find(name)
            categories = () if place is None else schema.features[place].categories
            feature = Feature(name, "categorical", categories, conventions=schema.conventions)
            groups = group_numbers(feature, rows.cells(self._column(name)), faults)
        return EncodedRows(rows, encoded, amounts, groups)

    def answer(self, data: Any, budget: Budget | None = None) -> Results:
        results = self.answer_read(self.read(data), budget)
        if is_pandas(data):
            results.pandas_index = data.index
        return results

    def expected_costs(self, read: EncodedRows, budget: Budget | None = None) -> np.ndarray:
        """(rows, actions), without deciding."""
        assert self.costs
        read.encoded.raise_first_fault()
        final = self.model.estimate_encoded(read.encoded, self.priors, budget)[1]
        return self.costs.expected(final, read.amounts)

    def answer_read(
        self, read: EncodedRows, budget: Budget | None = None, assigned: Assignment | None = None
    ) -> Results:
        """`assigned` has these rows' actions, if they share a capacity with other rows."""
        model = self.model
        options = self.options
        encoded = read.encoded
        encoded.raise_first_fault()
        ids = self._cells(read.rows, options.id)
        if isinstance(ids, list):
            refuse_surrogates(options.id or "", ids)
        raw, final = model.estimate_encoded(encoded, self.priors, budget)
        results = Results(model, final, encoded.warnings, ids, self.priors or model.priors)
        if options.keep:
            results.kept = self.kept(read.rows.cells)

        if self.ranking:
            self._rank(self.ranking, results, raw[:, self.ranked_class], read)
        prices = self._decide(self.costs, results, read, assigned) if self.costs else None
        if isinstance(options, LeavesOptions):
            results.leaves = LeafLists(
                model, encoded.matrix, options.rules, options.correction, budget
            )
        if not (options.evidence or options.reasons):
            return results

        scored = Scored(encoded.matrix, encoded.texts, raw, final)
        if self.ranking:
            scored = scored.take(results.rows)
        if options.evidence:
            found = weigh_evidence(model, scored.matrix, scored.raw, scored.final, budget)
            results.evidence = found
            if self.costs and results.chosen is not None:
                found.stable = self.costs.holds_across(
                    results.chosen, found.low, found.high, read.amounts, prices
                )
        if asked := options.reasons:
            results.reasons = find_reasons(
                model, scored, self.explained_class, asked.top, budget, asked.direction
            )
        return results

    def _decide(
        self, costs: CostTable, results: Results, read: EncodedRows, assigned: Assignment | None
    ) -> np.ndarray | None:
        """Choose the actions, and return the prices that swayed them, (rows, actions)."""
        results.costs = costs
        if self.decider:
            choice = self.decider.apply(results.probabilities, read.encoded.matrix, read.amounts)
            results.chosen, results.expected_costs, added = choice
            results.prices = self.decider.prices or None
            return added
        results.expected_costs = expected = costs.expected(results.probabilities, read.amounts)
        assigned = assigned or assign(costs.actions, expected, self.capacity)
        results.chosen, results.limits, results.prices = assigned
        prices = [assigned.prices.get(action, 0.0) for action in costs.actions]
        return np.broadcast_to(prices, expected.shape)

    def _rank(
        self, ranking: RankOptions, results: Results, tie_break: np.ndarray, read: EncodedRows
    ) -> None:
        """`tie_break` is the uncalibrated probability, which can differ where keys tie."""
        key = results.probabilities[:, self.ranked_class]
        if ranking.value is not None:
            key = key * read.amounts[ranking.value]
        if ranking.budget is None or ranking.cost is None:
            kinds = read.groups
            rows, results.ranks = ranked(key, tie_break, kinds, ranking.top)
        else:
            kinds = read.amounts[ranking.cost]
            bought, results.shortfall = buy(key, kinds, ranking.budget)
            order, results.ranks = ranked(key[bought], tie_break[bought], None, None)
            rows = bought[order]
            results.budget = ranking.budget
            results.spends = kinds[rows]
        results.listed = rows
        results.last_place_tied = is_tied(rows, key, kinds)
        results.scored = results.probabilities
        results.probabilities = results.probabilities[rows]
        results.ranked_class = self.ranked_class
        results.groups = self._cells(read.rows, ranking.group)
        results.expected_values = None if ranking.value is None else key[rows]
