"""The table to learn from, when some of its outcomes are missing or not yet due."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from pet.errors import PetError
from pet.evaluation.assessment import checked_weights
from pet.evaluation.context import DecisionContext
from pet.evaluation.missing_outcomes import NEARLY_ALL, YOUNG, account_for
from pet.evaluation.money import policy_query
from pet.evaluation.policies import stored_actions
from pet.evaluation.provenance import Coverage
from pet.evaluation.reject_inference import rows_to_fit
from pet.learners.counts import counted_cases
from pet.learners.hyperparameters import WeightsAre
from pet.scoring.model import Model
from pet.sources.labelled import LabelledTable
from pet.tables.schema import Spellings
from pet.tables.training_set import TrainingSet
from pet.tables.words import word_counts


@dataclass(frozen=True)
class Inference:
    """For each row of a table to learn from, whether a model gave its label, and how many of the
    file's rows it stands for."""

    is_inferred: np.ndarray
    stands_for: np.ndarray
    coverage: Coverage

    def take(self, rows: np.ndarray) -> "Inference":
        return Inference(self.is_inferred[rows], self.stands_for[rows], self.coverage)

    def described(self, model: Model, data: TrainingSet) -> Model:
        """The model, with leaf counts that own to the inferred rows, and with the class rates and
        distributions of the whole file, since that is what monitoring will see."""
        if n_inferred := np.count_nonzero(self.is_inferred):
            counts_are = f"{model.counts_are}, of a table with {n_inferred:,} inferred outcomes"
            model = replace(model, counts_are=counts_are)
        if not self.coverage.absent:
            return model
        weights = data.row_weights * self.stands_for
        lengths = {place: word_counts(texts) for place, texts in data.texts.items()}
        features = tuple(
            feature.with_distribution(lengths.get(place, data.matrix[place]), weights)
            for place, feature in enumerate(model.schema.features)
        )
        sizes = np.bincount(data.labels, weights, data.n_classes)
        schema = replace(model.schema, features=features)
        return replace(model, schema=schema, frequencies=tuple((sizes / sizes.sum()).tolist()))


def young_remarks(n_young: int, n_older: int) -> list[str]:
    """What to say of the rows that are younger than the horizon. If all are, it is an error."""
    if n_young and not n_older:
        raise PetError("every row is younger than the horizon, so no outcome is due yet")
    return [f"Left out {n_young:,} rows that are younger than the horizon."] if n_young else []


def bias_remarks(n_unlabelled: int, n_labelled: int) -> list[str]:
    """A warning if so many rows lack a label that leaving them out may matter."""
    if n_unlabelled <= (1 - NEARLY_ALL) * (n_unlabelled + n_labelled):
        return []
    return [
        "Warning: if the unlabelled rows were declined, or their outcomes are still to come, the "
        "probabilities will be biased. --like and --horizon allow for those."
    ]


def for_learning(
    table: LabelledTable,
    context: DecisionContext,
    earlier: Model | None,
    weights_are: WeightsAre = None,
) -> tuple[LabelledTable, Inference | None]:
    """The rows to learn from, each with a label. Without an `earlier` model to speak for them,
    rows that lack one are left out."""
    is_known = table.labels.is_not_null().to_numpy()
    if earlier is None or is_known.all():
        account = account_for(
            is_known, np.zeros(len(is_known)), None, context.times, context.horizon
        )
        n_young = account.coverage.young
        remarks = young_remarks(n_young, len(is_known) - n_young)
        if n_young:
            table = table.take(np.flatnonzero(account.standing != YOUNG))
        remarks += bias_remarks(table.labels.null_count(), table.labels.count())
        return replace(table, remarks=[*table.remarks, *remarks]).labelled(), None
    probabilities = context.probabilities
    actions = None
    if probabilities is None or np.isnan(probabilities).any():
        query = policy_query(earlier)
        rows = table.columns(query.columns if query else earlier.schema.names)
        with table.locating():
            probabilities = earlier.predict_proba(rows)
        actions = stored_actions(earlier, rows)
    probabilities = context.as_given(probabilities)
    places = np.where(is_known, 0, -1)
    with table.locating():
        weights = checked_weights(table.extras.get("weight"), places)
    account = context.account(earlier, probabilities, places, weights, actions)
    are_counts = (
        "weight" in table.extras
        and counted_cases(table.labelled().for_training(), weights_are) is not None
    )
    cases = weights.round() if are_counts else None
    fitting = rows_to_fit(account, places, probabilities, context.times, cases)

    written = table.labels.drop_nulls().unique().to_list()
    spellings = Spellings(written)
    classes = [c if (at := spellings.find(c)) is None else written[at] for c in earlier.classes]
    table = table.take(fitting.rows)
    drawn = pl.Series(table.labels.name, classes).gather(fitting.labels)
    table = replace(table, labels=drawn.zip_with(pl.Series(fitting.is_inferred), table.labels))
    if "weight" in table.extras:
        name = table.extras["weight"].name
        shared = weights[fitting.rows] * fitting.share
        table.extras["weight"] = pl.Series(name, shared.round() if are_counts else shared)
    stands_for = np.where(fitting.is_inferred, 1, account.stands_for[fitting.rows])
    return table, Inference(fitting.is_inferred, stands_for, account.coverage)
