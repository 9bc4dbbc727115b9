"""`pet promote`, `pet canary`, `pet rollback` and `pet history`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import registry
from pet.errors import PetError
from pet.report.text import table
from pet_cli.console import progress, say, tell, tell_json
from pet_cli.options import AsJson, Labelled, Name, OtherTable, read_costs

Candidate = Annotated[str | None, Argument(help="The version's number, or an alias of it.")]
Reason = Annotated[str | None, Option(metavar="TEXT", help="Why, for the history.")]
AllowBreaking = Annotated[
    bool, Option("--allow-breaking", help="Accept a schema that breaks callers.")
]


def _tell_outcome(done: "registry.Promotion", as_json: bool) -> None:
    if evidence := done.comparison or done.decisions:
        (say if as_json else tell)(evidence)
    version = f"{done.name} version {done.version}"
    if as_json:
        tell_json(done.to_dict())
    elif done.refusal:
        pass  # the error says it
    elif done.dry_run and done.champion != done.version:
        verdict = f"{version} would become the champion."
        if done.would_promote is None:
            verdict = "These rows have no labels, so there is no verdict."
        tell(f"{verdict} This was a dry run: nothing was moved or recorded.")
    elif done.move is None:
        tell(f"{version} is the champion already.")
    else:
        before = f", in place of version {done.move.previous}" if done.move.previous else ""
        tell(f"{version} is now the champion{before}.")


def promote(
    name: Name,
    version: Candidate,
    *,
    data: OtherTable = None,
    costs: Path | None = None,
    margin: str = "2%",
    allow_breaking: AllowBreaking = False,
    force: bool = False,
    reason: Reason = None,
    dry_run: bool = False,
    as_json: AsJson = False,
    labelled: Labelled,
) -> None:
    """Make a version the champion, if the evidence allows.

    Args:
        data: Labelled rows that neither model saw.
        costs: A JSON file of costs to charge both by. Default: stored ones.
        margin: The rise in log-loss that must be ruled out.
        force: Skip the comparison; needs --reason.
        dry_run: Compare, but move and record nothing.
    """
    from registry.lookup import resolve
    from registry.refs import Ref
    from registry.store import Store

    number = resolve(Store(), Ref.within(name, str(version))).number
    try:
        with progress():
            done = registry.promote(
                name,
                number,
                data=data,
                costs=read_costs(costs),
                margin=margin,
                allow_breaking=allow_breaking,
                force=force,
                reason=reason,
                dry_run=dry_run,
                **labelled,
            )
    except registry.RefusedError as error:
        found = error.comparison
        refused = registry.Promotion(
            name,
            number,
            comparison=found,
            decisions=found.decisions if found else None,
            champion=found.versions[0] if found else None,
            refusal=str(error),
            evidence=found.to_dict() if found else {},
        )
        _tell_outcome(refused, as_json)
        raise
    _tell_outcome(done, as_json)
    if done.refusal:
        raise PetError(f"the promotion would be refused: {done.refusal}")


def rollback(name: Name, reason: Reason = None, as_json: AsJson = False) -> None:
    """Return to the previous champion, and end any canary."""
    move = registry.rollback(name, reason=reason)
    _tell_outcome(registry.Promotion(name, move.version or 0, move), as_json)


def canary(
    name: Name,
    version: Candidate = None,
    share: str | None = None,
    stop: bool = False,
    allow_breaking: AllowBreaking = False,
    reason: Reason = None,
    as_json: AsJson = False,
) -> None:
    """Give a version a share of the champion's requests.

    Args:
        share: Its part of the requests, as in 5%.
        stop: Send all requests to the champion.
    """
    if stop and version is None and share is None:
        move = registry.stop_canary(name, reason=reason)
        words = f"version {move.version} is no longer the canary" if move else "has no canary"
    elif not stop and version is not None and share is not None:
        move = registry.canary(
            name, version, share=share, allow_breaking=allow_breaking, reason=reason
        )
        words = (
            f"version {move.version} is now the canary, with {100 * move.evidence['share']:g}% of "
            f"the requests. The champion is version {move.previous}"
        )
    else:
        raise PetError("give either a VERSION with --share, as in --share 5%, or --stop alone")
    if as_json:
        tell_json({"name": name, "changed": move is not None} | (move.to_dict() if move else {}))
    else:
        tell(f"{name} {words}.")


def _grounds(move: "registry.Move") -> str:
    from pet.evaluation.provenance import MeasuredOn

    found = move.evidence
    parts = ["moved in MLflow"] if move.action == "outside" else ["forced"] if move.forced else []
    if "share" in found:
        parts.append(f"{100 * found['share']:g}% of the requests")
    if "refusal" in found:
        parts.append(found.get("verdict") or found["refusal"].partition(":")[0])
    if "increase" in found:
        parts.append(
            f"log-loss {found['increase']:+.1%} (at most {found['upper']:+.1%}) "
            f"on {found['rows']:,} rows of {found['data'] or 'a data frame'}"
        )
        if stored := found.get("measured_on"):
            seen = "not trained on" if stored.get("trained_on") is False else "perhaps trained on"
            parts[-1] += f", {MeasuredOn(**stored).treatment}, {seen}"
            if coverage := stored.get("coverage"):
                parts[-1] += f", {coverage['measured']:,} with outcomes that count"
        if "cost" in found["champion"]:
            parts.append(
                f"cost per row from {found['champion']['cost']:,.4f} to "
                f"{found['candidate']['cost']:,.4f}"
            )
    elif move.previous is None and move.action == "promote":
        parts.append("first champion")
    breaking = found.get("breaking", ())
    parts += [f"breaking: {text}" for text in breaking]
    parts += [text for text in found.get("policy", ()) if text not in breaking]
    return "; ".join([*parts, move.reason] if move.reason else parts)


def history(name: Name, moves_only: bool = False, as_json: AsJson = False) -> None:
    """Show who moved the champion, ran a canary or was refused, when, and on what evidence.

    Args:
        moves_only: Leave out refusals and canaries.
    """
    moves = registry.history(name, moves_only=moves_only)
    if as_json:
        tell_json([move.to_dict() for move in moves])
        return
    rows = [
        [cell or "-" for cell in (m.time, m.user, m.action, m.previous, m.version, _grounds(m))]
        for m in moves
    ]
    tell(table(("when", "who", "action", "from", "to", "evidence"), rows))
