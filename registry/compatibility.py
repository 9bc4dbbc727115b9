"""How a new model's schema, classes, constraints and policy differ from the champion's."""

import logging
from collections.abc import Collection, Iterator

from pet.decisions.decider import deciding_columns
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


def _named_changes(
    noun: str, before: Collection[str], after: Collection[str], breaks: bool
) -> Iterator[tuple[str, bool]]:
    """What is new, and what is dropped, which `breaks` callers or not."""
    yield from ((f"the {noun} {n!r} is dropped", breaks) for n in before if n not in after)
    yield from ((f"the {noun} {n!r} is new", False) for n in after if n not in before)


def policy_changes(old: Model, new: Model) -> Iterator[tuple[str, bool]]:
    """Callers rely on what the policy gives them, and send only the columns that it reads."""
    before = policy_of(old)
    after = policy_of(new)
    if before is None or after is None:
        if before or after:
            yield f"the policy is {'new' if after else 'dropped'}", after is None
        return
    yield from _named_changes("action", before.actions, after.actions, breaks=True)
    yield from _named_changes("grade", before.grades, after.grades, breaks=True)
    if before.points and not after.points:
        yield "the points are dropped", True
    if before.costs and not after.costs:
        yield "the costs are dropped", True
    if before.reason_codes and not after.reason_codes:
        yield "the reason codes are dropped", True
    if (before.points or before.grades) and after.class_ not in (None, before.class_):
        yield f"the points and grades are now of the class {after.class_!r}", True
    sent = ColumnNames([*old.schema.names, *deciding_columns(old)])
    costed = after.cost_table(new.classes).columns
    for name in deciding_columns(new) if before.actions else ():
        if not sent.candidates(name):
            yield f"the {'costs' if name in costed else 'rules'} need the new column {name!r}", True
    earlier, later = ({rule.name: rule for rule in each.rules} for each in (before, after))
    yield from _named_changes("rule", earlier, later, breaks=False)
    kept = [name for name in later if name in earlier]
    yield from ((f"the rule {n!r} changed", False) for n in kept if earlier[n] != later[n])
    if kept != [name for name in earlier if name in later]:
        yield "the rules' order changed", False
    for part in "costs", "points", "grades", "reason_codes":
        if getattr(after, part) and getattr(before, part) != getattr(after, part):
            yield f"the policy's {part.replace('_', ' ')} changed", False
    if (before.capacity, before.prices) != (after.capacity, after.prices):
        yield "the policy's capacity or prices changed", False


def changes_from(old: Model, new: Model | TrainingSet) -> list[tuple[str, bool]]:
    """Each difference in words, and whether it would break the old model's callers."""
    changes = [(change.text, change.breaking) for change in schema_changes(old.schema, new.schema)]
    if set(new.classes) != set(old.classes):
        changes += [(f"the classes changed from {list(old.classes)} to {list(new.classes)}", True)]
    if isinstance(new, Model):
        changes += [*_constraint_changes(old, new), *policy_changes(old, new)]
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
