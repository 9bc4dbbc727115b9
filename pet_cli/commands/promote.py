"""`pet promote`, `pet rollback` and `pet history`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pet.errors import PetError, quoted
from pet.files.read_options import ReadOptions
from pet_cli import options as shared
from pet_cli.columns import with_columns
from pet_cli.console import say, table, tell, tell_json

if TYPE_CHECKING:
    from pet.basis import Basis
    from pet.evaluation.paired import Comparison
    from registry.ledger import Move
    from registry.roles import Columns

Reason = Annotated[str | None, Option(metavar="TEXT", help="Why, for the history.")]


def _share(text: str) -> float:
    """A bare 2 could mean 2% or 200%, so it is refused."""
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = -1.0
    if not 0 <= share < (100 if text.endswith("%") else 1):
        raise PetError(f"give --margin as in 2% or 0.02, not {quoted(text)}")
    return share


def _side_by_side(incumbent: int, candidate: int, found: "Comparison", basis: "Basis") -> str:
    from pet.metrics import NAMES

    rows, rates = [], found.rates
    for name, label in (NAMES | {"cost": "cost per row"}).items():
        if name in found.champion:
            before, after = found.champion[name], found.candidate[name]
            span = " to ".join(f"{end:+.4f}" for end in found.differences.get(name, ()))
            rows.append((label, f"{before:.4f}", f"{after:.4f}", f"{after - before:+.4f}", span))
    sides = f"champion (v{incumbent})", f"candidate (v{candidate})"
    lines = [
        table((f"on {found.rows:,} rows", *sides, "difference", "90% interval"), rows),
        str(basis),
        f"The mean prediction of {quoted(rates.name)} goes from {rates.champion:.2%} to "
        f"{rates.candidate:.2%}; {rates.observed:.2%} is observed.",
        f"Log-loss changes by {found.increase:+.1%}, with an upper bound of {found.upper:+.1%}; "
        f"the margin is {found.margin:.1%}.",
    ]
    if found.decisions_changed is not None:
        lines.append(f"{found.decisions_changed:.1%} of decisions would change.")
    return "\n".join(lines)


def _tell_move(name: str, move: "Move", as_json: bool) -> None:
    if as_json:
        tell_json({"name": name, "promoted": True} | move.to_dict())
    else:
        before = "" if move.previous is None else f", in place of version {move.previous}"
        tell(f"{name} version {move.version} is now the champion{before}.")


@shared.with_reading
@with_columns
def promote(
    name: shared.Name,
    version: Annotated[str, Argument(help="The version's number, or an alias of it.")],
    reading: ReadOptions,
    columns: "Columns",
    data: Annotated[Path | None, Option(help="Labelled rows that neither model saw.")] = None,
    costs: Annotated[Path | None, Option(help="A JSON file: refuse a dearer candidate.")] = None,
    margin: Annotated[str, Option(help="The rise in log-loss that must be ruled out.")] = "2%",
    allow_breaking: Annotated[
        bool, Option("--allow-breaking", help="Accept a schema that breaks callers.")
    ] = False,
    force: Annotated[bool, Option("--force", help="Skip the comparison; needs --reason.")] = False,
    reason: Reason = None,
    as_json: shared.AsJson = False,
) -> None:
    """Make a version the champion, if the evidence allows."""
    from registry import promotion
    from registry.errors import RefusedError
    from registry.lookup import resolve
    from registry.refs import Ref
    from registry.store import Store

    store, compared = Store(), {}
    number = resolve(store, Ref.parse(f"{name}@{'v' * version.isdigit()}{version}")).number
    request = promotion.Request(
        name, number, data, columns, costs and shared.read_costs(costs),
        _share(margin.strip()), allow_breaking, force, reason, reading,
    )  # fmt: skip

    def show(incumbent: int, found: "Comparison", basis: "Basis") -> None:
        compared.update(promotion.evidence_of(found, basis))
        (say if as_json else tell)(_side_by_side(incumbent, number, found, basis))

    unmoved = {"name": name, "version": number, "promoted": False}
    try:
        move = promotion.promote(store, request, say, show)
    except RefusedError as error:
        if as_json:
            tell_json(unmoved | {"refusal": str(error), "evidence": compared})
        raise
    if move is not None:
        _tell_move(name, move, as_json)
    elif as_json:
        tell_json(unmoved)
    else:
        tell(f"{name} version {number} is the champion already.")


def rollback(name: shared.Name, reason: Reason = None, as_json: shared.AsJson = False) -> None:
    """Return to the previous champion."""
    from registry import promotion
    from registry.store import Store

    _tell_move(name, promotion.rollback(Store(), name, reason), as_json)


def _grounds(move: "Move") -> str:
    from pet.basis import Basis

    found: dict[str, Any] = move.evidence
    parts = ["moved in MLflow"] * (move.action == "outside") + ["forced"] * move.forced
    if "increase" in found:
        parts.append(
            f"log-loss {found['increase']:+.1%} (at most {found['upper']:+.1%}) "
            f"on {found['rows']:,} rows of {found['data']}"
        )
        if "measured_on" in found:
            basis = Basis(**found["measured_on"])
            seen = "not trained on" if basis.trained_on is False else "perhaps trained on"
            parts[-1] += f", {basis.treatment}, {seen}"
    elif move.previous is None and move.action == "promote":
        parts.append("first champion")
    parts += [f"breaking: {text}" for text in found.get("breaking", ())]
    return "; ".join([*parts, move.reason] if move.reason else parts)


def history(name: shared.Name, as_json: shared.AsJson = False) -> None:
    """Show who moved the champion, when, and on what evidence."""
    from registry.ledger import Ledger
    from registry.store import Store

    moves = Ledger(Store(), name).moves()
    if as_json:
        tell_json([move.to_dict() for move in moves])
        return
    rows = [
        [cell or "-" for cell in (m.time, m.user, m.action, m.previous, m.version, _grounds(m))]
        for m in moves
    ]
    tell(table(("when", "who", "action", "from", "to", "evidence"), rows))
