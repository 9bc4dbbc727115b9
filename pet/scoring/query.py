"""The one road from rows to results."""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pet.decisions.capacity import Assignment, assign
from pet.decisions.costs import CostTable
from pet.decisions.decider import Choice, Decider
from pet.decisions.knapsack import buy
from pet.decisions.policy import Policy, policy_of
from pet.decisions.ranking import group_numbers, is_tied, ranked
from pet.decisions.scale import Scale
from pet.errors import PetError, RowError, listed, quoted
from pet.explanations.evidence import weigh_evidence
from pet.explanations.leaves import LeafLists
from pet.explanations.reasons import Scored, find_reasons
from pet.model.predictor import Predictor
from pet.scoring.options import DecideOptions, LeavesOptions, RankOptions, ScoreOptions
from pet.scoring.rejects import Reject, rejects_of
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


class Sifted(NamedTuple):
    """The good rows, as given and as read, with their places among all, and the bad ones."""

    rows: Any
    read: EncodedRows
    positions: np.ndarray | None
    rejects: list[Reject]


class SelfEncoding:
    """Rows that have a faster way of their own to become numbers."""

    @property
    def records(self) -> list[dict[str, Any]]:
        raise NotImplementedError

    def read(self, schema: Schema, wanted: Collection[str], strict: bool) -> tuple[Rows, Encoded]:
        raise NotImplementedError


class _NegativeCost(CellIssue):
    def problem(self, row: int) -> str:
        return f"a cost cannot be negative, as {quoted(self.cells[row])} is"


def _decider(model: Predictor, options: DecideOptions) -> Decider:
    costs = options.costs
    decider = Decider(CostTable(model.classes, costs)) if costs else Decider.of(model)
    if decider is None:
        lack = "stored policy" if model.policy is None else "actions in its stored policy"
        raise PetError(f"the model has no {lack}: give 'costs', or store them with `pet policy`")
    actions = decider.costs.actions
    for action in options.capacity or ():
        if action not in actions:
            raise PetError(
                f"the capacity names {quoted(action)}, but the actions are {listed(actions)}"
            )
        if not decider.costs.is_money:
            raise PetError("a capacity needs costs, and the stored policy has only rules")
    return decider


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
        self.scale = Scale.of(model)
        self.decider: Decider | None = None
        self.has_own_costs = isinstance(options, DecideOptions) and bool(options.costs)
        self.capacity: dict[str, float] = {}
        self.amount_columns: list[str] = []
        self.rule_columns: dict[str, Feature] = {}  # what rules read beside the amounts
        self.group_column: str | None = None
        if isinstance(options, RankOptions):
            named = dict.fromkeys([options.value, options.cost])
            self.amount_columns = [name for name in named if name is not None]
            self.group_column = options.group
        if isinstance(options, DecideOptions):
            self.decider = _decider(model, options)
            self.capacity = options.capacity or {}
            self.amount_columns = self.decider.costs.columns
            readers = self.decider.columns(model.schema).items()
            self.rule_columns = {n: each for n, each in readers if n not in self.amount_columns}
        self.costs = self.decider.costs if self.decider else None
        self.rulebook = self.decider.rulebook if self.decider else None

    @cached_property
    def policy(self) -> Policy | None:
        """The stored one, if all of it applies."""
        is_whole = self.decider and not (self.has_own_costs or self.capacity)
        return policy_of(self.model) if is_whole else None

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
        extra |= {name: reader.kind for name, reader in self.rule_columns.items()}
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
        for column, reader in self.rule_columns.items():
            cells = rows.cells(column)
            amounts[column] = reader.encode(cells)
            if len(unread := np.flatnonzero(np.isinf(amounts[column]))):
                faults.append(CellIssue(BAD_VALUE, reader, unread, cells))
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

    def sift(self, data: Any) -> Sifted:
        """The rows that can be answered. The others raise, unless the option `rejects` is on."""
        if not self.options.rejects:
            read = self.read(data)
            read.encoded.raise_first_fault()
            return Sifted(data, read, None, [])
        with suppress(PetError):  # the usual batch has no bad row, and needs no search
            if not (read := self.read(data)).encoded.faults:
                return Sifted(data, read, None, [])
        everyone = Rows(data.records if isinstance(data, SelfEncoding) else data, self.columns)
        faults = list(everyone.absences())
        positions = np.delete(np.arange(everyone.count), [fault.row for fault in faults])
        good = everyone.take(positions)
        read = self.read(good)
        if found := [error for issue in read.encoded.faults for error in issue.errors()]:
            faults += [RowError(int(positions[e.row]), e.column, e.problem) for e in found]
            positions = np.delete(positions, [error.row for error in found])
            good = everyone.take(positions)
            read = self.read(good, is_parsed=True)
        rejects = rejects_of(faults)
        if rejects and (name := self.options.id) is not None:
            column = self._column(name)
            ids = everyone.optional_cells(column) if everyone.records else everyone.cells(column)
            assert ids is not None
            rejects = [each._replace(id=ids[each.index]) for each in rejects]
        return Sifted(good, read, positions, rejects)

    def answer(self, data: Any, budget: Budget | None = None) -> Results:
        sifted = self.sift(data)
        results = self.answer_read(sifted.read, budget)
        if self.options.rejects:
            results.positions = sifted.positions
            results.rejects = sifted.rejects
        if is_pandas(data):
            results.pandas_index = data.index
        return results

    def expected_costs(self, read: EncodedRows, budget: Budget | None = None) -> np.ndarray:
        """(rows, actions), without deciding. It is infinite where a rule forbids the action."""
        read.encoded.raise_first_fault()
        final = self.model.estimate_encoded(read.encoded, self.priors, budget)[1]
        return self._open_costs(final, read)[0]

    def _open_costs(self, final: np.ndarray, read: EncodedRows) -> tuple[np.ndarray, Choice]:
        assert self.decider
        choice = self.decider.apply(final, read.encoded.matrix, read.amounts)
        if self.rulebook is None or choice.rules is None:
            return choice.expected, choice
        return self.rulebook.barred(choice.expected, choice.rules), choice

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
        if self.scale:
            results.scale = self.scale
            results.marks = self.scale.marks(final)
        if options.keep:
            results.kept = self.kept(read.rows.cells)

        if self.ranking:
            self._rank(self.ranking, results, raw[:, self.ranked_class], read)
        choice = self._decide(self.decider, results, read, assigned) if self.decider else None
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
            if self.decider and choice:
                found.stable = self.decider.holds_across(
                    choice, final, found, encoded.matrix, read.amounts
                )
        if asked := options.reasons:
            policy = policy_of(model)
            codes = policy.reason_codes if policy else {}
            results.reasons = find_reasons(
                model, scored, self.explained_class, asked.top, budget, asked.direction, codes
            )
        return results

    def _decide(
        self, decider: Decider, results: Results, read: EncodedRows, assigned: Assignment | None
    ) -> Choice:
        final = results.probabilities
        if self.capacity:
            open_costs, choice = self._open_costs(final, read)
            assigned = assigned or assign(decider.costs.actions, open_costs, self.capacity)
            results.limits = assigned.limits
            results.prices = assigned.prices
            prices = [assigned.prices.get(action, 0.0) for action in decider.costs.actions]
            added = np.broadcast_to(prices, open_costs.shape)
            choice = choice._replace(chosen=assigned.chosen, prices=added)
        else:
            choice = decider.apply(final, read.encoded.matrix, read.amounts, results.marks)
            results.prices = decider.prices or None
        results.costs = decider.costs
        results.chosen = choice.chosen
        if decider.costs.is_money:
            results.expected_costs = choice.expected
        if decider.rulebook:
            results.rule_names = decider.rulebook.names
            results.ruled = choice.rules
        return choice

    def _rank(
        self, ranking: RankOptions, results: Results, tie_break: np.ndarray, read: EncodedRows
    ) -> None:
        """`tie_break` is the uncalibrated probability, which can differ where keys tie."""
        key = results.probabilities[:, self.ranked_class]
        if ranking.value is not None:
            key = key * read.amounts[ranking.value]
        costs = None if ranking.cost is None else read.amounts[ranking.cost]
        if ranking.net:
            key = key - costs
        kinds = read.groups
        if costs is None:
            rows, results.ranks = ranked(key, tie_break, kinds, ranking.top)
        else:
            if ranking.budget is None:
                bought = np.flatnonzero(key > 0)
            else:
                kinds = costs
                bought, results.shortfall = buy(key, costs, ranking.budget)
            groups = None if read.groups is None else read.groups[bought]
            order, results.ranks = ranked(key[bought], tie_break[bought], groups, ranking.top)
            rows = bought[order]
            results.budget = ranking.budget
            results.spends = costs[rows]
            results.is_net = ranking.net
        results.listed = rows
        results.last_place_tied = is_tied(rows, key, kinds)
        results.scored = results.probabilities
        results.probabilities = results.probabilities[rows]
        results.ranked_class = self.ranked_class
        results.groups = self._cells(read.rows, ranking.group)
        results.expected_values = None if ranking.value is None else key[rows]
