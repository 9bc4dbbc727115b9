"""Making a policy: its terms are checked, and a capacity becomes prices, so that each row can be
decided alone."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pet.decisions.capacity import assign
from pet.decisions.checking import checked_terms
from pet.decisions.costs import cheapest
from pet.decisions.decider import Decider, surcharges
from pet.decisions.policy import Policy, Terms, policy_of
from pet.decisions.policy_file import PolicyTerms, opened
from pet.errors import Caution, PetError, listed, quoted
from pet.model.predictor import Predictor
from pet.scoring.options import parse_options
from pet.scoring.query import EncodedRows, Query
from pet.tables.schema import ColumnNames
from pet.validation import PlacedError, validated

TIE_WIDTH = 1e-6  # of the mean cost: far above rounding, and far below anything worth money
TOLERANCE = 0.01  # by how much identical rows may take a share past its capacity
Say = Callable[[str], None]
Reading = Callable[[Query], Iterable[EncodedRows]]  # of recent rows, from their start at each call


def unpriced(terms: Terms) -> dict[str, Any]:
    """The terms as a stored policy, but for their capacity."""
    return validated(Policy, terms.written() | {"capacity": {}}).to_json()


def priced(model: Predictor, terms: Terms, read: Reading) -> dict[str, Any]:
    """Checked terms as a stored policy, whose prices are set on the rows that `read` gives."""
    query = Query(replace(model, policy=unpriced(terms)), parse_options("decide", {}))
    actions = terms.actions
    capacity = terms.capacity
    free = dict.fromkeys(capacity, 0.0)
    found = [
        (query.expected_costs(rows), surcharges(actions, free, 1.0, rows.encoded.matrix))
        for rows in read(query)
    ]
    if not (n_rows := sum(len(expected) for expected, _ in found)):
        raise PetError("there are no rows to price the capacity on")
    expected, tie_breakers = map(np.concatenate, zip(*found, strict=True))
    width = TIE_WIDTH * (float(np.abs(expected[np.isfinite(expected)]).mean()) or 1.0)
    expected += width * tie_breakers
    # At its shadow price the marginal row is indifferent, so a price is a hair above it.
    prices = {
        action: price and price + width * 1e-4
        for action, price in assign(actions, expected, capacity).prices.items()
    }
    chosen = cheapest(expected + [prices.get(action, 0.0) for action in actions])
    shares = {action: float(np.mean(chosen == actions.index(action))) for action in capacity}
    for action, share in shares.items():
        if share > capacity[action] + TOLERANCE:
            raise PetError(
                f"no price holds {quoted(action)} to its capacity: too many of the rows are "
                f"identical, and it gets {share:.1%}; give the capacity with each batch instead"
            )
    pricing = {"prices": prices, "tie_width": width, "priced_on": n_rows, "shares": shares}
    return validated(Policy, terms.written() | pricing).to_json()


def _check_columns(old: Predictor, new: Predictor, recent: Reading | None) -> None:
    """A misspelt column would fail every request, so a rule's must have been seen before."""
    decider = Decider.of(new)
    if decider is None or decider.rulebook is None:
        return
    earlier = Decider.of(old)
    known = ColumnNames([*old.schema.names, *(earlier.columns(old.schema) if earlier else ())])
    for name, place in decider.rulebook.places.items():
        if known.candidates(name):
            continue
        problem = f"{quoted(name)} is no feature, nor anything that this policy gives"
        if recent is None:
            raise PlacedError(f"{problem}; if callers send it, give rows (--data) that do", place)
        try:
            rows = next(iter(recent(Query(old, parse_options("score", {"keep": [name]})))), None)
            if rows:
                rows.rows.cells(name)
        except PetError as error:
            if repr(name) not in str(error):
                raise
            raise PlacedError(f"{problem}, and {error}", place) from None


def _check_categories(old: Predictor, new: Predictor, recent: Reading | None) -> None:
    """A misspelt category would let every row past its rule, so it must have been seen too."""
    decider = Decider.of(new)
    rulebook = decider.rulebook if decider else None
    if rulebook is None or not rulebook.new_categories:
        return
    unseen = dict(rulebook.new_categories)
    earlier = Decider.of(old)
    for seen in earlier.rulebook.new_categories if earlier and earlier.rulebook else ():
        unseen.pop(seen, None)
    for rows in recent(Query(new, parse_options("decide", {}))) if recent and unseen else ():
        for name, category in list(unseen):
            if rulebook.columns[name].categories.index(category) in rows.amounts[name]:
                del unseen[name, category]
    for (name, category), place in unseen.items():
        known = old.schema.column(name, "categorical").categories
        raise PlacedError(
            f"{quoted(name)} was never {quoted(category)} in training, only {listed(known, 20)}; "
            "if that is no slip, give rows (--data) of which one has it",
            place,
        )


def _try_on(new: Predictor, recent: Reading, say: Say) -> None:
    """Decide the rows, which must allow that, and tell how many each rule takes."""
    query = Query(new, parse_options("decide", {}))
    names = query.rulebook.names if query.rulebook else ()
    counts = np.zeros(len(names) + 1, np.int64)
    for rows in recent(query):
        if (ruled := query.answer_read(rows).ruled) is not None:
            counts += np.bincount(ruled + 1, minlength=len(counts))
    for name, count in zip(names, counts[1:], strict=True):
        said = f"The rule {quoted(name)} takes {count:,} of the {counts.sum():,} rows."
        say(said if count else Caution(f"{said} Check its conditions."))


def _stored(
    model: Predictor, given: Mapping[str, Any], recent: Reading | None, say: Say
) -> dict[str, Any]:
    terms = checked_terms(validated(Terms, given, "key"), model.schema, model.classes)
    if terms.capacity and recent is None:
        raise PlacedError(
            "a capacity and the rows to price it on (--data) go together", ("capacity",)
        )
    new = replace(model, policy=unpriced(terms))
    _check_columns(model, new, recent)
    _check_categories(model, new, recent)
    if recent and (terms.rules or (terms.costs and not terms.capacity)):
        _try_on(new, recent, say)
    return priced(model, terms, recent) if recent and terms.capacity else unpriced(terms)


def make_policy(
    model: Predictor,
    costs: Any,
    capacity: Any,
    whole: PolicyTerms | None,
    recent: Reading | None,
    say: Say,
) -> dict[str, Any]:
    """What to store for a `whole` policy, or for the model's own with other costs and capacity."""
    if whole is not None:
        if costs is not None or capacity:
            raise PetError("a whole policy has its own costs and capacity: give it alone")
        with opened(whole) as given:
            if "class" not in given:
                raise PlacedError("the key 'class' is required, as in 'class: bad'")
            return _stored(model, given, recent, say)
    earlier = policy_of(model)
    if costs is None and not (earlier and earlier.costs and capacity):
        raise PetError("a policy needs costs, or a file of its terms")
    kept = earlier.written() if earlier else {}
    changed = {"capacity": capacity or {}} | ({} if costs is None else {"costs": costs})
    if recent and not (capacity or kept.get("rules") or kept.get("grades")):
        raise PetError("a capacity and the rows to price it on go together: give both or neither")
    return _stored(model, kept | changed, recent, say)
