"""`pet score`, `pet rank` and `pet decide`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from pet.errors import PetError
from pet.sources.read_options import ReadOptions
from pet_cli import options as shared
from pet_cli.startup import starting_up

if TYPE_CHECKING:
    from pet_cli.commands.batch import Destination

Source = Annotated[Path, Argument(help="A table, a folder of tables, or - for standard input.")]


def _asked(
    id_column: Annotated[
        str | None, Option("--id", metavar="COL", help="Copy this column into the results.")
    ] = None,
    strict: Annotated[bool, Option("--strict", help="Turn warnings into errors.")] = False,
    priors: shared.Priors = None,
    evidence: Annotated[
        bool, Option("--evidence", help="Add the data behind each answer; gives JSON.")
    ] = False,
    reasons: Annotated[
        str | None, Option(metavar="CLASS", help="Add what moved this class most.")
    ] = None,
    reasons_top: Annotated[int, Option(help="How many reasons.")] = 3,
    reasons_direction: Annotated[
        Literal["up", "down"] | None,
        Option(help="List only what raised the probability, or what lowered it."),
    ] = None,
) -> dict[str, Any]:
    from pet.scoring.options import parse_priors

    if reasons_direction and reasons is None:
        raise PetError("--reasons-direction needs --reasons CLASS")
    explained = {"class": reasons, "top": reasons_top, "direction": reasons_direction}
    return {
        "id": id_column,
        "strict": strict,
        "priors": None if priors is None else parse_priors(priors),
        "evidence": evidence,
        "reasons": None if reasons is None else explained,
    }


def _destination(
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write here, in the format of its suffix.")
    ] = None,
    as_json: shared.AsJson = False,
    rejects: Annotated[
        Path | None, Option(help="Set bad rows aside here, with their reasons, and go on.")
    ] = None,
    scheduler: shared.Scheduler = None,
) -> "Destination":
    with starting_up():
        from pet_cli.commands.batch import Destination

    return Destination(output, as_json, rejects, scheduler)


def _scoring(command: shared.Command) -> shared.Command:
    command = shared.with_group("asked", _asked)(command)
    return shared.with_reading(shared.with_group("destination", _destination)(command))


@_scoring
def score(
    ref: shared.Ref,
    file: Source,
    asked: dict[str, Any],
    destination: "Destination",
    reading: ReadOptions,
) -> None:
    """Give each row's class probabilities."""
    destination.fill(ref, file, "score", asked, reading)


@_scoring
def rank(
    ref: shared.Ref,
    file: Source,
    class_name: Annotated[str, Option("--class", help="The class to rank by.")],
    asked: dict[str, Any],
    destination: "Destination",
    reading: ReadOptions,
    top: Annotated[int | None, Option(help="Keep this many (in each group).")] = None,
    value: Annotated[
        str | None, Option(metavar="COL", help="Rank by probability times this column.")
    ] = None,
    group: Annotated[str | None, Option(metavar="COL", help="Rank within each group.")] = None,
    budget: Annotated[
        float | None, Option(metavar="AMOUNT", help="List the most expected value that this buys.")
    ] = None,
    cost: Annotated[
        str | None, Option(metavar="COL", help="What each row takes from the budget.")
    ] = None,
) -> None:
    """List the rows most likely to be of a class, best first."""
    own: dict[str, Any] = {"class": class_name, "top": top, "value": value, "group": group}
    own |= {"budget": budget, "cost": cost}
    destination.fill(ref, file, "rank", asked | own, reading)


@_scoring
def decide(
    ref: shared.Ref,
    file: Source,
    asked: dict[str, Any],
    destination: "Destination",
    reading: ReadOptions,
    costs: Annotated[
        Path | None,
        Option(help="A JSON file of {action: {class: cost}}. Default: the stored policy."),
    ] = None,
    capacity: shared.Capacity = None,
) -> None:
    """Give each row's cheapest action, under your costs or the stored policy."""
    from pet.scoring.options import parse_capacity

    shared.refuse_overwriting([destination.output, destination.rejects], [costs])
    own = {"costs": costs and shared.read_costs(costs), "capacity": parse_capacity(capacity or ())}
    destination.fill(ref, file, "decide", asked | own, reading)
