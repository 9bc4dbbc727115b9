"""The one road from rows to results."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pet.decisions.costs import CostTable, cheapest
from pet.decisions.options import DecideOptions, LeavesOptions, RankOptions, ScoreOptions
from pet.decisions.ranking import group_numbers, ranked
from pet.decisions.results import Results
from pet.explanations.evidence import weigh_evidence
from pet.explanations.leaves import LeafLists
from pet.explanations.reasons import find_reasons
from pet.predictor import Predictor
from pet.tables.encoding import Encoded, encode, encode_amounts
from pet.tables.rows import Rows
from pet.tables.schema import Feature, Spellings
from pet.trees.predict.averaging import Budget
from pet.validation import checked_priors, class_place


class EncodedRows(NamedTuple):
    """A caller's rows, with all that a query needs of them as numbers."""

    rows: Rows
    encoded: Encoded  # with every fault found, in features, amounts and groups
    amounts: dict[str, np.ndarray]
    groups: np.ndarray | None


class Query:
    """Options checked against one model, ready for any number of batches."""

    def __init__(self, model: Predictor, options: ScoreOptions) -> None:
        self.model, self.options, classes = model, options, model.classes
        self.priors = None if options.priors is None else checked_priors(classes, options.priors)
        self.ranking = options if isinstance(options, RankOptions) else None
        self.ranked_class = class_place(classes, self.ranking.class_) if self.ranking else 0
        self.explained_class = (
            class_place(classes, options.reasons.class_) if options.reasons else 0
        )
        self.costs = None
        self.amount_columns: list[str] = []
        if isinstance(options, DecideOptions):
            self.costs = CostTable(classes, options.costs)
            self.amount_columns = self.costs.columns
        elif self.ranking and self.ranking.value is not None:
            self.amount_columns = [self.ranking.value]
        self.group_column = self.ranking.group if self.ranking else None

    @cached_property
    def columns(self) -> dict[str, Any]:
        """Every column that is read, with the kind that it is read as (None: left as it is)."""
        schema = self.model.schema
        extra: dict[str | None, Any] = {self.options.id: None, self.group_column: None}
        extra |= dict.fromkeys(self.amount_columns, "numeric")
        features = Spellings(schema.names)
        return schema.kinds | {
            name: kind
            for name, kind in extra.items()
            if name is not None and features.find(name) is None
        }

    def _group_feature(self, name: str) -> Feature:
        schema = self.model.schema
        place = Spellings(schema.names).find(name)
        categories = () if place is None else schema.features[place].categories
        return Feature(name, "categorical", categories, conventions=schema.conventions)

    def read(self, data: Any) -> EncodedRows:
        rows = Rows(data, self.columns)
        encoded = encode(self.model.schema, rows, self.options.strict)
        amounts = {
            name: encode_amounts(name, rows, encoded.faults, self.model.schema)
            for name in self.amount_columns
        }
        groups = None
        if (name := self.group_column) is not None:
            groups = group_numbers(self._group_feature(name), rows.cells(name), encoded.faults)
        return EncodedRows(rows, encoded, amounts, groups)

    def answer(self, data: Any, budget: Budget | None = None) -> Results:
        return self.answer_read(self.read(data), budget)

    def answer_read(self, read: EncodedRows, budget: Budget | None = None) -> Results:
        model, options = self.model, self.options
        rows, encoded, amounts, groups = read
        encoded.raise_first_fault()
        ids = None if options.id is None else rows.cells(options.id)
        matrix = encoded.matrix
        raw, final = model.estimate_encoded(encoded, self.priors, budget)
        results = Results(model, final, encoded.warnings, ids)
        results.priors = self.priors or model.priors

        if self.ranking:
            self._rank(results, raw, amounts, groups)
            results.groups = None if self.group_column is None else rows.cells(self.group_column)
            if options.evidence or options.reasons:
                matrix, raw = matrix[:, results.rows], raw[results.rows]
        if self.costs:
            results.costs = self.costs
            results.expected_costs = self.costs.expected(results.probabilities, amounts)
            results.chosen = cheapest(results.expected_costs)
        if options.evidence:
            results.evidence = weigh_evidence(model, matrix, raw, results.probabilities, budget)
            if self.costs and results.chosen is not None:
                low, high = results.evidence.low, results.evidence.high
                stable = self.costs.holds_across(results.chosen, low, high, amounts)
                results.evidence = replace(results.evidence, stable=stable)
        if options.reasons:
            place, top = self.explained_class, options.reasons.top
            results.reasons = find_reasons(model, matrix, raw, place, top, budget)
        if isinstance(options, LeavesOptions):
            results.leaves = LeafLists(model, matrix, options.rules, options.correction, budget)
        return results

    def _rank(
        self,
        results: Results,
        raw: np.ndarray,
        amounts: dict[str, np.ndarray],
        groups: np.ndarray | None,
    ) -> None:
        place, top = self.ranked_class, self.ranking.top if self.ranking else None
        key = results.probabilities[:, place]
        for values in amounts.values():
            key = key * values
        results.listed, results.ranks = ranked(key, raw[:, place], groups, top)
        results.probabilities = results.probabilities[results.listed]
        results.ranked_class = place
        results.expected_values = key[results.listed] if amounts else None
