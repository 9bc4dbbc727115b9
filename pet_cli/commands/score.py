"""`pet score`, `pet rank` and `pet decide`."""

import gc
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pet.errors import PetError
from pet.sources.overwriting import refuse_overwriting
from pet_cli import options as shared
from pet_cli.console import progress
from pet_cli.options import Column, ColumnList, names

# What exists by then, such as modules, is never collected. Later calls would leak their garbage.
_freeze_once = cache(gc.freeze)


def _scoring(
    ref: shared.Ref,
    file: shared.Table,
    *,
    id: Column = None,
    keep: ColumnList = None,
    strict: bool = False,
    priors: shared.Priors = None,
    evidence: bool = False,
    reasons: str | None = None,
    reasons_top: int = 3,
    reasons_direction: Literal["up", "down"] | None = None,
    output: shared.Output = None,
    into: shared.Into = None,
    as_json: shared.AsJson = False,
    rejects: shared.OtherTable = None,
    rejects_into: str | None = None,
    scheduler: shared.Scheduler = None,
    reading: shared.Reading,
) -> Callable[..., None]:
    """The function that answers a query of some kind, given that kind's own options.

    Args:
        id: Copy this column into the results.
        keep: Copy these columns too, under their own names.
        strict: Turn warnings into errors.
        evidence: Add the data behind each answer.
        reasons: Add what moved this class most.
        reasons_top: How many reasons.
        reasons_direction: List only what raised the probability, or what lowered it.
        output: Write to this file or object, in the format of its suffix, or to this database.
        rejects: Set bad rows aside here, with their reasons, and go on.
        rejects_into: Append bad rows to this table, in the database of --rejects or else of -o.
    """
    if reasons_direction and reasons is None:
        raise PetError("--reasons-direction needs --reasons CLASS")

    def answer(kind: str, own: dict[str, Any], costs: Path | None = None) -> None:
        gc.disable()  # a short command is spared the collector's passes over its libraries
        try:
            from pet.scoring.options import parse_priors
            from registry.file_scoring import score_files, sinks_of
            from registry.loading import load_ref
            from registry.store import Store

            loaded = load_ref(Store(), ref)
        finally:
            _freeze_once()
            gc.enable()
        results, aside = sinks_of(output, into, rejects, rejects_into)
        refuse_overwriting([results, aside], [costs])
        asked = own | {
            "id": id,
            "keep": names(keep) or None,
            "strict": strict,
            "evidence": evidence,
        }
        if priors is not None:
            asked["priors"] = parse_priors(priors)
        if reasons is not None:
            asked["reasons"] = {
                "class": reasons,
                "top": reasons_top,
                "direction": reasons_direction,
            }
        score_files(
            loaded,
            file,
            kind,
            asked,
            reading,
            progress,
            output=results,
            as_json=as_json,
            rejects=aside,
            scheduler=scheduler,
        )

    return answer


Answer = Annotated[Callable[..., None], _scoring]


def score(answer: Answer) -> None:
    """Give each row's class probabilities."""
    answer("score", {})


def rank(
    answer: Answer,
    class_: str,
    top: int | None = None,
    value: Column = None,
    group: Column = None,
    budget: float | None = None,
    cost: Column = None,
    net: bool = False,
) -> None:
    """List the rows most likely to be of a class, best first.

    Args:
        class_: The class to rank by.
        top: Keep this many (in each group).
        value: Rank by probability times this column.
        group: Rank within each group.
        budget: List the most expected value that this amount buys.
        cost: What each row takes from the budget.
        net: Subtract the cost from the expected value, and list only rows that gain.
    """
    own = {"class": class_, "top": top, "value": value, "group": group}
    answer("rank", {**own, "budget": budget, "cost": cost, "net": net})


def decide(answer: Answer, costs: Path | None = None, capacity: shared.Capacity = None) -> None:
    """Give each row's action, under the stored policy or your own costs.

    Args:
        costs: A JSON file of {action: {class: cost}}. Default: the stored policy.
    """
    from pet.scoring.options import parse_capacity

    own = {"costs": shared.read_costs(costs), "capacity": parse_capacity(capacity or ())}
    answer("decide", own, costs)
