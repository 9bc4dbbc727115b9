"""`pet promote`, `pet rollback` and `pet history`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import registry
from pet.errors import PetError
from pet.report.text import table
from pet.sources.read_options import ReadOptions
from pet_cli import options as shared
from pet_cli.console import say, tell, tell_json

if TYPE_CHECKING:
    from registry.roles import Columns

Reason = Annotated[str | None, Option(metavar="TEXT", help="Why, for the history.")]
AllowBreaking = Annotated[
    bool, Option("--allow-breaking", help="Accept a schema that breaks callers.")
]


def percent(share: float) -> str:
    return f"{100 * share:g}%"


def _dry_verdict(done: "registry.Promotion") -> str:
    if done.would_promote is None:
        return "These rows have no labels, so there is no verdict."
    return f"{done.name} version {done.version} would become the champion."


def _tell_outcome(done: "registry.Promotion", as_json: bool) -> None:
    if evidence := done.comparison or done.decisions:
        (say if as_json else tell)(evidence)
    if as_json:
        tell_json(done.to_dict())
    elif done.refusal:
        pass  # the error says it
    elif done.dry_run and done.champion != done.version:
        tell(f"{_dry_verdict(done)} This was a dry run: nothing was moved or recorded.")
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
    costs: Annotated[
        Path | None, Option(help="A JSON file of costs to charge both by. Default: stored ones.")
    ] = None,
    margin: Annotated[str, Option(help="The rise in log-loss that must be ruled out.")] = "2%",
    allow_breaking: AllowBreaking = False,
    force: Annotated[bool, Option("--force", help="Skip the comparison; needs --reason.")] = False,
    reason: Reason = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Compare, but move and record nothing.")
    ] = False,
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
            dry_run=dry_run, horizon=columns.horizon, weights_are=columns.weights_are,
        )  # fmt: skip
    except registry.RefusedError as error:
        found = error.comparison
        refused = registry.Promotion(
            name, number, comparison=found, decisions=found.decisions if found else None,
            champion=found.versions[0] if found else None, refusal=str(error),
            evidence=found.to_dict() if found else {},
        )  # fmt: skip
        _tell_outcome(refused, as_json)
        raise
    _tell_outcome(done, as_json)
    if done.refusal:
        raise PetError(f"the promotion would be refused: {done.refusal}")


def rollback(name: shared.Name, reason: Reason = None, as_json: shared.AsJson = False) -> None:
    """Return to the previous champion, and end any canary."""
    move = registry.rollback(name, reason=reason)
    _tell_outcome(registry.Promotion(name, move.version or 0, move), as_json)


def _grounds(move: "registry.Move") -> str:
    from pet.evaluation.provenance import MeasuredOn

    found: dict[str, Any] = move.evidence
    parts = ["moved in MLflow"] * (move.action == "outside") + ["forced"] * move.forced
    if "share" in found:
        parts.append(f"{percent(found['share'])} of the requests")
    if "refusal" in found:
        parts.append(found.get("verdict") or found["refusal"].partition(":")[0])
    if "increase" in found:
        parts.append(
            f"log-loss {found['increase']:+.1%} (at most {found['upper']:+.1%}) "
            f"on {found['rows']:,} rows of {found['data'] or 'a data frame'}"
        )
        if "measured_on" in found:
            basis = MeasuredOn(**found["measured_on"])
            seen = "not trained on" if basis.trained_on is False else "perhaps trained on"
            parts[-1] += f", {basis.treatment}, {seen}"
            if coverage := found["measured_on"].get("coverage"):
                parts[-1] += f", {coverage['measured']:,} with outcomes that count"
        if "cost" in found["champion"]:
            before, after = (found[side]["cost"] for side in ("champion", "candidate"))
            parts.append(f"cost per row from {before:,.4f} to {after:,.4f}")
    elif move.previous is None and move.action == "promote":
        parts.append("first champion")
    parts += [f"breaking: {text}" for text in found.get("breaking", ())]
    return "; ".join([*parts, move.reason] if move.reason else parts)


def history(
    name: shared.Name,
    moves_only: Annotated[
        bool, Option("--moves-only", help="Leave out refusals and canaries.")
    ] = False,
    as_json: shared.AsJson = False,
) -> None:
    """Show who moved the champion, ran a canary or was refused, when, and on what evidence."""
    moves = registry.history(name, moves_only=moves_only)
    if as_json:
        tell_json([move.to_dict() for move in moves])
        return
    rows = [
        [cell or "-" for cell in (m.time, m.user, m.action, m.previous, m.version, _grounds(m))]
        for m in moves
    ]
    tell(table(("when", "who", "action", "from", "to", "evidence"), rows))
