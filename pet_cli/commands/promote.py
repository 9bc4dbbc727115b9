"""`pet promote`, `pet rollback` and `pet history`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import registry
from pet.errors import quoted
from pet.files.read_options import ReadOptions
from pet_cli import options as shared
from pet_cli.console import say, table, tell, tell_json

if TYPE_CHECKING:
    from pet.evaluation.paired import Comparison
    from registry.roles import Columns

Reason = Annotated[str | None, Option(metavar="TEXT", help="Why, for the history.")]


def _side_by_side(found: "Comparison") -> str:
    from pet.metrics import NAMES

    rows, rates = [], found.rates
    for name, label in (NAMES | {"cost": "cost per row"}).items():
        if name in found.champion:
            before, after = found.champion[name], found.candidate[name]
            span = " to ".join(f"{end:+.4f}" for end in found.differences.get(name, ()))
            rows.append((label, f"{before:.4f}", f"{after:.4f}", f"{after - before:+.4f}", span))
    incumbent, candidate = found.versions
    sides = f"champion (v{incumbent})", f"candidate (v{candidate})"
    lines = [
        table((f"on {found.rows:,} rows", *sides, "difference", "90% interval"), rows),
        str(found.measured_on),
        f"The mean prediction of {quoted(rates.name)} goes from {rates.champion:.2%} to "
        f"{rates.candidate:.2%}; {rates.observed:.2%} is observed.",
        f"Log-loss changes by {found.increase:+.1%}, with an upper bound of {found.upper:+.1%}; "
        f"the margin is {found.margin:.1%}.",
    ]
    if found.decisions_changed is not None:
        lines.append(f"{found.decisions_changed:.1%} of decisions would change.")
    return "\n".join(lines)


def _tell_outcome(done: "registry.Promotion", as_json: bool) -> None:
    if done.comparison:
        (say if as_json else tell)(_side_by_side(done.comparison))
    if as_json:
        tell_json(done.to_dict())
    elif done.move is None:
        tell(f"{done.name} version {done.version} is the champion already.")
    else:
        before = f", in place of version {done.move.previous}" if done.move.previous else ""
        tell(f"{done.name} version {done.version} is now the champion{before}.")


@shared.with_reading
@shared.with_columns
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
    from registry.lookup import resolve
    from registry.refs import Ref
    from registry.store import Store

    number = resolve(Store(), Ref.within(name, version)).number
    try:
        done = registry.promote(
            name, number, data=data, target=columns.target, weight=columns.weight,
            group=columns.group, costs=shared.read_costs(costs) if costs else None, margin=margin,
            allow_breaking=allow_breaking, force=force, reason=reason, reading=reading,
        )  # fmt: skip
    except registry.RefusedError as error:
        if found := error.comparison:
            (say if as_json else tell)(_side_by_side(found))
        if as_json:
            refusal = {"refusal": str(error), "evidence": found.to_dict() if found else {}}
            tell_json(registry.Promotion(name, number).to_dict() | refusal)
        raise
    _tell_outcome(done, as_json)


def rollback(name: shared.Name, reason: Reason = None, as_json: shared.AsJson = False) -> None:
    """Return to the previous champion."""
    move = registry.rollback(name, reason=reason)
    _tell_outcome(registry.Promotion(name, move.version or 0, move), as_json)


def _grounds(move: "registry.Move") -> str:
    from pet.basis import Basis

    found: dict[str, Any] = move.evidence
    parts = ["moved in MLflow"] * (move.action == "outside") + ["forced"] * move.forced
    if "increase" in found:
        parts.append(
            f"log-loss {found['increase']:+.1%} (at most {found['upper']:+.1%}) "
            f"on {found['rows']:,} rows of {found['data'] or 'a data frame'}"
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
    moves = registry.history(name)
    if as_json:
        tell_json([move.to_dict() for move in moves])
        return
    rows = [
        [cell or "-" for cell in (m.time, m.user, m.action, m.previous, m.version, _grounds(m))]
        for m in moves
    ]
    tell(table(("when", "who", "action", "from", "to", "evidence"), rows))
