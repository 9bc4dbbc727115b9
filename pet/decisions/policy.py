"""A policy as data: its costs, capacity, rules, points, grades and reason codes."""

from collections.abc import Callable, Sequence
from datetime import date
from functools import wraps
from itertools import pairwise
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, model_validator

from pet.decisions.costs import Costs, CostTable, RowCost
from pet.errors import PetError, listed, quoted
from pet.model.storage import StoredModel
from pet.tables.values import built_in, category_text, is_number, number_text
from pet.validation import Amount, Checked, ClassName, Limit, Number, validated

MAX_RULES = 200
MAX_GRADES = 100
Operator = Literal["<", "<=", ">", ">=", "==", "!=", "in", "not in", "is", "is not"]
Value = float | str
Made = TypeVar("Made")


def as_share(given: Any) -> Any:
    """A percentage as a share. Anything else stays as it is."""
    if isinstance(given, str) and given.endswith("%") and is_number(given[:-1].strip()):
        return float(f"{float(given[:-1]) / 100:.15g}")
    return given


def _value(given: Any) -> Value:
    given = built_in(given)
    if isinstance(given, date):
        return given.isoformat()
    if type(given) in (int, float) and abs(given) < 2**53:
        return float(given)
    if not isinstance(given, str | int):
        raise ValueError(f"compare with a number, a text or a date, not {quoted(given)}")
    return str(category_text(given) or given)


def _condition(given: Any) -> tuple[str, str, Value | list[Value]]:
    if not isinstance(given, list | tuple) or len(given) != 3:
        raise ValueError('give a list of conditions, as in [[age, "<", 18]]')
    column, operator, value = given
    operator = " ".join(str(operator).lower().split())
    operator = "==" if operator == "=" else operator
    if operator not in get_args(Operator):
        raise ValueError(f"{quoted(operator)} is not one of {listed(get_args(Operator), 10)}")
    if operator.startswith("is") != (value == "missing"):
        raise ValueError("'missing' goes with 'is' or 'is not'; for the text, write in, [missing]")
    if not operator.endswith("in"):
        return column, operator, _value(value)
    if not isinstance(value, list | tuple) or not value:
        raise ValueError(f"{operator!r} takes a list of values, as in [north, south]")
    return column, operator, list(map(_value, value))


def _rising(grades: dict[str, float]) -> dict[str, float]:
    for low, high in pairwise(grades):
        if grades[high] <= grades[low]:
            raise ValueError(f"the limits must rise, but {quoted(high)} is not above {quoted(low)}")
    if grades and max(grades.values()) != 1:
        raise ValueError("the last grade's limit must be 1, so that every row has a grade")
    return grades


Name = Annotated[ClassName, Field(min_length=1, max_length=100)]
Positive = Annotated[Number, Field(gt=0)]
Share = Annotated[Number, Field(ge=0, le=1), BeforeValidator(as_share)]
Condition = Annotated[tuple[ClassName, Operator, Value | list[Value]], BeforeValidator(_condition)]
Grades = Annotated[dict[Name, Share], Field(max_length=MAX_GRADES), AfterValidator(_rising)]


class Rule(Checked):
    """An action for the rows in which every condition holds."""

    name: Name
    when: Annotated[list[Condition], Field(max_length=20)]
    action: Name

    def __str__(self) -> str:
        def shown(value: Value | list[Value]) -> str:
            if isinstance(value, list):
                return f"[{', '.join(map(shown, value[:8]))}{', ...' if value[8:] else ''}]"
            return value if isinstance(value, str) else number_text(value)

        when = " and ".join(f"{column} {sign} {shown(value)}" for column, sign, value in self.when)
        rows = f"where {when}" if when else "to all the rest"
        return f"The rule {quoted(self.name)} gives {quoted(self.action)} {rows}."


class Points(Checked):
    """A row gets `score` at `odds` to 1 against the class, and `double` more doubles them."""

    score: Number
    odds: Positive
    double: Positive


class ReasonCode(Checked):
    """The words for some features, which count as one reason."""

    text: Annotated[str, Field(min_length=1, max_length=1000)]
    features: Annotated[list[ClassName], Field(min_length=1)]


class Terms(Checked):
    """What a user writes of a policy."""

    class_: ClassName | None = Field(None, alias="class")
    costs: Costs = Field(default={})
    capacity: dict[str, Limit] = Field(default={})
    """The most that each action may get."""
    rules: Annotated[list[Rule], Field(max_length=MAX_RULES)] = Field(default=[])
    points: Points | None = None
    grades: Grades = Field(default={})
    """Each grade's highest probability."""
    reason_codes: dict[Name, ReasonCode] = Field(default={})

    @property
    def actions(self) -> list[str]:
        return list(self.costs or dict.fromkeys(rule.action for rule in self.rules))

    def cost_table(self, classes: Sequence[str]) -> CostTable:
        if self.costs:
            return CostTable(classes, self.costs)
        return CostTable.uncosted(classes, self.actions)

    def written(self) -> dict[str, Any]:
        """The terms as a policy file has them."""
        terms = set(Terms.model_fields)
        return self.model_dump(mode="json", include=terms, by_alias=True, exclude_defaults=True)


class Policy(Terms):
    """What `Model.policy` holds: the terms, and the prices that hold them to their capacity."""

    prices: dict[str, Amount] = Field(default={})
    """What is added to each capped action's cost when choosing."""
    tie_width: Amount = 0.0
    """The most that a row's tie-breaker adds to a price."""
    priced_on: NonNegativeInt = 0
    """How many rows set the prices."""
    shares: dict[str, Share] = Field(default={})
    """What each action got of those rows."""

    @model_validator(mode="after")
    def _prices_fit(self) -> Self:
        capped = self.capacity.keys()
        if not (capped == self.prices.keys() == self.shares.keys() and capped <= self.costs.keys()):
            raise ValueError("each capped action needs costs, a price and a share")
        if capped and not self.priced_on:
            raise ValueError("prices need the number of rows that set them")
        if not (self.costs or self.class_):
            raise ValueError("it has neither costs nor a class")
        return self

    def to_json(self) -> dict[str, Any]:
        stored = self.model_dump(mode="json", by_alias=True, exclude_defaults=True)
        # A tie goes to the first action, and a checksum does not see the order of keys.
        return stored | {"actions": list(self.costs)}


def once_a_model(make: Callable[[StoredModel], Made]) -> Callable[[StoredModel], Made]:
    """Keep what is made of a model with that model, which never changes."""
    key = make.__qualname__

    @wraps(make)
    def kept(model: StoredModel) -> Made:
        made = vars(model)
        if key not in made:
            made[key] = make(model)
        return made[key]

    return kept


@once_a_model
def policy_of(model: StoredModel) -> Policy | None:
    """The model's stored policy, checked."""
    if model.policy is None:
        return None
    stored = dict(model.policy)
    try:
        order = stored.pop("actions", None)
        policy = validated(Policy, stored)
        if order is not None:
            if sorted(order) != sorted(policy.costs):
                raise PetError("its actions are not those of its costs")
            policy = policy.model_copy(update={"costs": {a: policy.costs[a] for a in order}})
        policy.cost_table(model.classes)
    except PetError as error:
        raise PetError(f"the stored policy is not valid: {error}") from None
    return policy


def _cost_in_words(cost: float | RowCost) -> str:
    if not isinstance(cost, RowCost):
        return f"{cost:,.10g}"
    plus = f" {'plus' if cost.plus > 0 else 'minus'} {abs(cost.plus):,.10g}" if cost.plus else ""
    return f"{cost.times:,.10g} times {quoted(cost.column)}{plus}"


def _capacity_in_words(policy: Policy, action: str) -> str:
    share = policy.shares[action]
    price = policy.prices[action]
    rows = policy.priced_on
    how = f"a price of {price:,.6g}, which is not counted as money" if price else "no price"
    margin = 196 * (share * (1 - share) / rows) ** 0.5
    return (
        f"The action {quoted(action)} is held to {100 * policy.capacity[action]:.6g}% of rows with "
        f"{how}. It got {share:.1%} of the {rows:,} rows that it was set on; expect that on rows "
        f"like them, give or take {margin:.1f} points."
    )


def describe_policy(model: StoredModel) -> list[str]:
    """The stored policy in sentences; none if there is no policy."""
    if (policy := policy_of(model)) is None:
        return []
    sentences = list(map(str, policy.rules))
    sentences += [
        f"The action {quoted(action)} costs "
        + ", ".join(f"{_cost_in_words(cost)} for {quoted(name)}" for name, cost in costs.items())
        + "."
        for action, costs in policy.costs.items()
    ]
    sentences += [_capacity_in_words(policy, action) for action in policy.capacity]
    if points := policy.points:
        sentences.append(
            f"A row gets {points.score:g} points at odds of {points.odds:g} to 1 against "
            f"{quoted(policy.class_)}, and {points.double:g} more each time that they double."
        )
    if policy.grades:
        limits = ", ".join(f"{name} to {100 * most:g}%" for name, most in policy.grades.items())
        sentences.append(f"The grades go by the probability of {quoted(policy.class_)}: {limits}.")
    sentences += [
        f"The reason code {quoted(code)} stands for {listed(own.features)}: {own.text}"
        for code, own in policy.reason_codes.items()
    ]
    return sentences
