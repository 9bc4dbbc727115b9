"""How a new model's schema, classes, constraints and policy differ from the champion's."""

import logging
from collections.abc import Iterator

from pet.decisions.costs import CostTable
from pet.decisions.policy import policy_of
from pet.errors import ModelFileError
from pet.scoring.model import Model
from pet.tables.schema import ColumnNames, schema_changes
from pet.tables.training_set import TrainingSet
from registry.errors import NotFoundError
from registry.loading import load_ref
from registry.store import Store

log = logging.getLogger(__name__)


def _constraint_changes(old: Model, new: Model) -> Iterator[tuple[str, bool]]:
    """A constraint is a promise to callers, unless its feature is no longer used at all."""
    first = old.classes[0]
    before, after = (m.constraints.signs(first) if m.constraints else {} for m in (old, new))
    for name in new.schema.names:
        if name in before and before[name] != after.get(name):
            yield (
                f"the constraint on {name!r} is {'reversed' if name in after else 'dropped'}",
                True,
            )
        elif name in after and name not in before:
            yield f"{name!r} is newly constrained", False


def _policy_changes(old: Model, new: Model) -> Iterator[tuple[str, bool]]:
    """Callers that send no costs rely on the policy's actions, and send only its columns."""
    before = policy_of(old)
    after = policy_of(new)
    if before is None or after is None:
        if before or after:
            yield f"the policy is {'new' if after else 'dropped'}", after is None
        return
    for action in [*before.costs, *after.costs]:
        if (action in before.costs) != (action in after.costs):
            yield (
                f"the action {action!r} is {'new' if action in after.costs else 'dropped'}",
                action in before.costs,
            )
    sent = ColumnNames([*old.schema.names, *CostTable(old.classes, before.costs).columns])
    for name in CostTable(new.classes, after.costs).columns:
        if not sent.candidates(name):
            yield f"the costs need the new column {name!r}", True
    if before.costs != after.costs:
        yield "the policy's costs changed", False
    if (before.capacity, before.prices) != (after.capacity, after.prices):
        yield "the policy's capacity or prices changed", False


def changes_from(old: Model, new: Model | TrainingSet) -> list[tuple[str, bool]]:
    """Each difference in words, and whether it would break the old model's callers."""
    changes = [(change.text, change.breaking) for change in schema_changes(old.schema, new.schema)]
    if set(new.classes) != set(old.classes):
        changes += [(f"the classes changed from {list(old.classes)} to {list(new.classes)}", True)]
    if isinstance(new, Model):
        changes += [*_constraint_changes(old, new), *_policy_changes(old, new)]
    return changes


def compare_with_champion(store: Store, name: str, new: Model | TrainingSet) -> None:
    """Log the differences, as a warning if they would break callers."""
    try:
        champion = load_ref(store, name)
    except NotFoundError:
        return log.info("There is no champion to compare the schema with.")
    except ModelFileError as error:
        return log.warning(f"The schema cannot be compared with the champion's: {error}.")
    theirs = f"the champion's (version {champion.version.number})"
    if not (changes := changes_from(champion.model, new)):
        return log.info(f"The schema is the same as {theirs}.")
    lines = "".join(
        f"\n  {text}{' (breaks callers)' if breaks else ''}" for text, breaks in changes
    )
    say = log.warning if any(breaks for _, breaks in changes) else log.info
    return say(f"The schema differs from {theirs}:{lines}")
