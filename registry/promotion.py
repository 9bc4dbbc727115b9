"""Giving a version traffic: promotion on evidence, canaries, and rollback."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from pet.errors import ModelFileError, PetError, quoted
from pet.learners.hyperparameters import WeightsAre
from pet.sources.read_options import ReadOptions
from registry.errors import NotFoundError
from registry.gate import Gate
from registry.judgement import Promotion, challenge, judge, load_working, log_priors, refuse
from registry.ledger import MAX_REASON, Ledger, RefusedError, earlier_champions
from registry.records import Move
from registry.roles import Columns
from registry.store import Store


def _checked_reason(reason: str | None) -> str | None:
    if reason and len(reason) > MAX_REASON:
        raise PetError(f"a reason may have up to {MAX_REASON} characters")
    return (reason or "").strip() or None


def _share(given: float | str, option: str, most_percent: float) -> float:
    """A percentage or a fraction as a share. A bare 2 could mean 2% or 200%, so it is refused."""
    text = str(given).strip()
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = -1.0
    if not (0 <= share <= most_percent / 100 if text.endswith("%") else 0 <= share < 1):
        raise PetError(f"give {option} as in 2% or 0.02, not {quoted(text)}")
    return share


def promote(
    name: str,
    version: int | str,
    *,
    data: str | PathLike[str] | Any = None,
    target: str | None = None,
    weight: str | None = None,
    weights_are: WeightsAre = None,
    group: str | None = None,
    horizon: str | None = None,
    costs: Mapping[str, Any] | None = None,
    margin: float | str = 0.02,
    allow_breaking: bool = False,
    force: bool = False,
    reason: str | None = None,
    dry_run: bool = False,
    reading: ReadOptions | None = None,
) -> Promotion:
    """Make a version, given by number or alias, the champion if the evidence allows.

    A first champion needs no evidence. To replace one, give `data`: the path of a table, or a data
    frame, of labelled rows that neither model saw. The rows must rule out a rise in log-loss of
    `margin` (0.02 or "2%"), and show the candidate to be neither biased nor dearer. Each version
    decides by its own policy, and both are charged by `costs`, or else by the candidate's stored
    costs, or else by the champion's.

    `target`, `weight` and `group` name columns of `data`; None takes those stored with the
    versions, and "" does without a weight or group. `reading` says how to read a file.
    `weights_are` is "counts" or "importance", and by default as the versions were told.
    Rows may lack outcomes; `horizon`, as in "90d", overrides the stored time in which one is due.

    `force` skips the comparison and needs a `reason`. A schema that would break the champion's
    callers needs `allow_breaking`, even then. A refusal raises `RefusedError` and moves nothing,
    but is recorded in the history.

    `dry_run` moves and records nothing, and returns a refusal instead of raising it. On rows
    without labels, it gives only the decisions that would change.

    >>> import registry
    >>> registry.promote("loans", registry.log_model(classifier, "loans")).version
    1
    >>> try:
    ...     registry.promote("loans", registry.log_model(classifier, "loans"), data=fresh[:20])
    ... except registry.RefusedError as refusal:
    ...     print(refusal.comparison.verdict)
    too few rows
    >>> registry.promote("loans", "challenger", data=fresh).comparison.verdict
    'pass'
    """
    reason = _checked_reason(reason)
    margin = _share(margin, "--margin", 9999)
    if force and not reason:
        raise PetError("--force needs --reason TEXT, for the history")
    data = Path(data) if isinstance(data, str | PathLike) else data
    columns = Columns(target, weight, group, horizon=horizon, weights_are=weights_are)
    gate = Gate(data, columns, reading or ReadOptions(), costs, margin)
    candidate = load_working(store := Store(), name, version)
    ledger = Ledger(store, name)
    number = candidate.version.number
    if dry_run:
        asked = Promotion(name, number, champion=ledger.champion(), dry_run=True)
        if asked.champion == number:
            return replace(asked, would_promote=False)
        judged = judge(store, asked, candidate, gate, force, allow_breaking)
        is_open = judged.decisions and not judged.comparison
        return replace(judged, would_promote=None if is_open else judged.refusal is None)
    with ledger.locked():
        asked = Promotion(name, number, champion=ledger.settle()[1])
        if asked.champion == number:
            return asked
        judged = judge(store, asked, candidate, gate, force, allow_breaking)
        move = Move("promote", asked.champion, number, forced=force, reason=reason)
        if judged.refusal:
            refuse(ledger, judged, move)
        return replace(judged, move=ledger.move(replace(move, evidence=judged.evidence)))


def rollback(name: str, *, reason: str | None = None) -> Move:
    """Return to the previous champion, and give the record of that move.

    Each call goes back one more step, and ends any canary. It raises `RefusedError` if there is no
    earlier champion, or if that version no longer loads.

    >>> import registry
    >>> for _ in range(2):
    ...     version = registry.log_model(classifier, "loans")
    ...     done = registry.promote("loans", version, force=True, reason="a drill")
    >>> move = registry.rollback("loans", reason="the drill is over")
    >>> move.previous, move.version
    (2, 1)
    """
    ledger = Ledger(store := Store(), name)
    reason = _checked_reason(reason)
    with ledger.locked():
        ledger.settle()
        if not (earlier := earlier_champions(moves := ledger.moves())):
            hint = f"; end its canary with `pet canary {name} --stop`" if ledger.canary() else ""
            raise RefusedError(f"{name!r} has no earlier champion to return to{hint}")
        try:
            evidence = {"checksum": load_working(store, name, earlier[-1]).model.checksum}
        except (ModelFileError, NotFoundError) as error:
            raise RefusedError(
                f"cannot return to the previous champion: {error}. Choose another with "
                f"`pet promote {name} VERSION --force --reason TEXT`"
            ) from None
        move = Move("rollback", moves[-1].version, earlier[-1], reason=reason, evidence=evidence)
        return ledger.move(move)


def canary(
    name: str,
    version: int | str,
    *,
    share: float | str,
    allow_breaking: bool = False,
    reason: str | None = None,
) -> Move:
    """Give a version, by number or alias, a share (0.05 or "5%") of the requests to the bare name.

    It replaces any earlier canary, and lasts until `stop_canary`, a promotion or a rollback.
    A version that would break the champion's callers raises `RefusedError`, unless
    `allow_breaking`.

    >>> import registry
    >>> _ = registry.promote("loans", registry.log_model(classifier, "loans"))
    >>> move = registry.canary("loans", registry.log_model(classifier, "loans"), share="5%")
    >>> move.version, move.evidence["share"]
    (2, 0.05)
    """
    reason = _checked_reason(reason)
    share = _share(share, "--share", 100)
    if not share:
        raise PetError(f"a share must be above 0; end a canary with `pet canary {name} --stop`")
    candidate = load_working(store := Store(), name, version)
    ledger = Ledger(store, name)
    number = candidate.version.number
    with ledger.locked():
        if (champion := ledger.settle()[1]) is None:
            raise RefusedError(
                f"{name!r} has no champion to share requests with; name one with "
                f"`pet promote {name} VERSION`"
            )
        if champion == number:
            raise RefusedError(f"{candidate.version} is the champion, so it cannot be the canary")
        log_priors(candidate)
        asked = Promotion(name, number, champion=champion)
        judged = challenge(store, asked, candidate, None, allow_breaking)
        if judged.evidence.get("champion_loads") is False:
            refusal = "the champion does not load, so breaking changes cannot be ruled out"
            judged = replace(judged, refusal=refusal)
        evidence = judged.evidence | {"share": share, "checksum": candidate.model.checksum}
        move = Move("canary", champion, number, reason=reason, evidence=evidence)
        if judged.refusal:
            refuse(ledger, replace(judged, evidence=evidence), move)
        return ledger.start_canary(move)


def stop_canary(name: str, *, reason: str | None = None) -> Move | None:
    """Send all requests to the champion again. Gives the record, or None if there was no canary.

    >>> import registry
    >>> _ = registry.promote("loans", registry.log_model(classifier, "loans"))
    >>> _ = registry.canary("loans", registry.log_model(classifier, "loans"), share=0.05)
    >>> registry.stop_canary("loans").version, registry.stop_canary("loans")
    (2, None)
    """
    ledger = Ledger(Store(), name)
    reason = _checked_reason(reason)
    with ledger.locked():
        return ledger.stop_canary(reason)
