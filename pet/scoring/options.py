"""What a caller may ask for, alike in Python, the command and HTTP."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, StrictBool

from pet.decisions.costs import Costs
from pet.errors import PetError, quoted
from pet.tables.schema import name_key
from pet.tables.values import NUMBER
from pet.validation import Amount, Checked, ClassName, Count, Limit, Number, validated


class Reasons(Checked):
    class_: ClassName = Field(alias="class")
    """The class whose probability to explain."""
    top: Count = 3
    """How many features to list."""
    direction: Literal["up", "down"] | None = None
    """List only what raised the probability, or what lowered it."""


class ScoreOptions(Checked):
    id: str | None = None
    """A column to copy into each result."""
    keep: list[str] | None = None
    """Further columns to copy into each result, under their own names."""
    strict: StrictBool = False
    """Turn warnings into errors."""
    rejects: StrictBool = False
    """List the bad rows, and answer the rest."""
    priors: dict[ClassName, Number] | None = None
    """The class frequencies where the model is used."""
    evidence: StrictBool = False
    """Add the training data behind each answer, and an interval."""
    reasons: Reasons | None = None
    """Add the features that moved each probability most."""


class RankOptions(ScoreOptions):
    class_: ClassName = Field(alias="class")
    """The class to rank by."""
    top: Count | None = None
    """Keep this many (in each group)."""
    value: str | None = None
    """Rank by probability times this column."""
    group: str | None = None
    """Rank within each value of this column."""
    budget: Amount | None = None
    """List the rows with the most expected value that this buys."""
    cost: str | None = None
    """The column of what each row costs."""
    net: StrictBool = False
    """Subtract each row's cost from its expected value, and list only rows that gain."""


class LeavesOptions(ScoreOptions):
    rules: StrictBool = False
    """Add each leaf's rule."""
    correction: StrictBool = False
    """Add the correction's leaves."""


class DecideOptions(ScoreOptions):
    costs: Costs | None = None
    """Each action's cost for each class. A gain is a negative cost. Default: the version's stored
    policy."""
    capacity: Annotated[dict[str, Limit], Field(min_length=1)] | None = None
    """The most rows of this batch that an action may get: a share, or a count."""


QUERIES: dict[str, type[ScoreOptions]] = {
    "score": ScoreOptions,
    "rank": RankOptions,
    "leaves": LeavesOptions,
    "decide": DecideOptions,
}


def parse_options(query: str, given: Mapping[str, Any]) -> ScoreOptions:
    """The checked options of a kind of query."""
    options = validated(QUERIES[query], given)
    if options.keep and len(set(map(name_key, options.keep))) < len(options.keep):
        raise PetError("'keep' names a column twice")
    if isinstance(options, RankOptions):
        if options.net and (options.cost is None or options.value is None):
            raise PetError("'net' takes 'cost' from the expected 'value': give both columns")
        if not options.net and (options.budget is None) != (options.cost is None):
            raise PetError("'budget' and 'cost' go together, unless 'cost' is for 'net'")
        if options.budget is not None and (options.top is not None or options.group is not None):
            raise PetError("'budget' cannot be given with 'top' or 'group'")
    return options


def _entries(texts: Iterable[str], value: str, form: str) -> dict[str, str]:
    """The values in texts of NAME=VALUE,NAME=VALUE. A name may itself hold commas and equals signs,
    as '<=50K' does."""
    entry = re.compile(rf"\s*(.+?)=\s*((?:{value})\s*%?)\s*(?:,|$)")
    entries: dict[str, str] = {}
    for text in texts:
        at = 0
        while at < len(text) or not at:
            found = entry.match(text, at)
            if not found or found[1] in entries:
                raise PetError(f"give {form}, not {quoted(text)}")
            entries[found[1]] = found[2]
            at = found.end()
    return entries


def parse_priors(text: str) -> dict[str, float]:
    """Priors from a text such as bad=0.1,good=90%."""
    entries = _entries([text], NUMBER, "priors as CLASS=P,CLASS=P, each class once")
    return {name: float(p[:-1]) / 100 if "%" in p else float(p) for name, p in entries.items()}


def parse_capacity(texts: Iterable[str]) -> dict[str, str] | None:
    """A capacity from texts such as review=5% or review=5%,call=200."""
    form = "a capacity as ACTION=5% or ACTION=COUNT, each action once"
    return _entries(texts, r"\d*\.?\d+", form) or None
