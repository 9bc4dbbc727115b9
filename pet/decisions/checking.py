"""Holding a policy's terms to a model: each name must mean something, and gets its spelling."""

from collections.abc import Sequence

from pet.decisions.costs import CostTable
from pet.decisions.policy import ReasonCode, Rule, Terms
from pet.decisions.rules import Rulebook
from pet.decisions.scale import Scale
from pet.errors import PetError, listed, quoted
from pet.tables.schema import ColumnNames, Schema, Spellings
from pet.validation import PlacedError, class_place, placed


def _rules(terms: Terms) -> list[Rule]:
    actions = Spellings(terms.actions)
    rules: dict[str, Rule] = {}
    for number, rule in enumerate(terms.rules):
        with placed(("rules", number)):
            if rule.name in rules:
                raise PetError(f"two rules are named {quoted(rule.name)}")
            if number and not terms.rules[number - 1].when:
                raise PetError(f"no row gets to {quoted(rule.name)}: the rule before it takes all")
        with placed(("rules", number, "action")):
            if (place := actions.find(rule.action)) is None:
                raise PetError(
                    f"the action {quoted(rule.action)} has no costs; "
                    f"the actions are {listed(actions.known)}"
                )
        rules[rule.name] = rule.model_copy(update={"action": actions.known[place]})
    if terms.rules and not terms.costs and terms.rules[-1].when:
        raise PlacedError(
            "nothing decides the rows that no rule takes: give costs, or end with a rule like "
            "{name: the rest, when: [], action: approve}",
            ("rules",),
        )
    return list(rules.values())


def _reason_codes(terms: Terms, schema: Schema) -> dict[str, ReasonCode]:
    features = ColumnNames(schema.names)
    owners: dict[str, str] = {}
    codes = {}
    for code, own in terms.reason_codes.items():
        with placed(("reason_codes", code, "features")):
            names = [features.named(name, "feature") for name in own.features]
            for name in names:
                if owners.setdefault(name, code) != code:
                    raise PetError(f"{quoted(name)} is in the code {quoted(owners[name])} too")
        codes[code] = own.model_copy(update={"features": list(dict.fromkeys(names))})
    return codes


def _check_capacity(terms: Terms) -> None:
    for action, most in terms.capacity.items():
        name = quoted(action)
        with placed(("capacity", action)):
            if action not in terms.costs:
                known = (
                    f"the actions are {listed(terms.costs)}" if terms.costs else "it has no costs"
                )
                raise PetError(f"the capacity names {name}, but {known}")
            if most >= 1:
                raise PetError(f"a stored capacity is a share, as in 5%; {name} has a count")
            if most == 0:
                raise PetError(f"no price can promise 0%; leave {name} out of the costs")


def rulebook_of(terms: Terms, schema: Schema, classes: Sequence[str]) -> Rulebook | None:
    """The rules of checked terms, ready to apply."""
    if not terms.rules:
        return None
    return Rulebook(terms.rules, schema, terms.cost_table(classes), Scale.under(terms, classes))


def checked_terms(terms: Terms, schema: Schema, classes: Sequence[str]) -> Terms:
    """The terms in a model's own spellings. A mistake raises `PlacedError`."""
    spelled = terms.written()
    if terms.class_ is not None:
        with placed(("class",)):
            spelled["class"] = classes[class_place(classes, terms.class_)]
    for action, costs in terms.costs.items():
        with placed(("costs", action)):
            spelled["costs"] |= CostTable(classes, {action: costs}).as_applied()
    _check_capacity(terms)
    spelled |= {"rules": _rules(terms), "reason_codes": _reason_codes(terms, schema)}
    checked = Terms.model_validate(spelled)
    rulebook_of(checked, schema, classes)
    return checked
