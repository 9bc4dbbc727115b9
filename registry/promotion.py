"""Giving a version traffic: promotion on evidence, canaries, and rollback."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

from pet.basis import priors_in_words
from pet.errors import ModelFileError, PetError, quoted
from pet.evaluation.paired import Comparison
from pet.evaluation.policies import DecisionChanges
from pet.explanations.summary import example_row
from pet.files.read_options import ReadOptions
from registry.artifact import LoadedVersion
from registry.compatibility import changes_from
from registry.errors import NotFoundError
from registry.evidence import Gate, changes_without_labels, compare
from registry.ledger import MAX_REASON, Ledger, RefusedError, earlier_champions
from registry.loading import load_version
from registry.lookup import resolve
from registry.records import Move
from registry.refs import Ref
from registry.roles import Columns
from registry.store import Store

log = logging.getLogger(__name__)

MAX_REFUSAL = 600  # characters in the history, beside the evidence and the reason
YARDSTICKS = {
    "given": "the given costs",
    "candidate": "the candidate's costs",
    "champion": "the champion's costs",
}


@dataclass(frozen=True)
class Promotion:
    """What `promote` did or, in a dry run, would do.

    `move` is the record in the history, or None if nothing moved. `comparison` is None if nothing
    was measured: for a first champion, under `force`, or on rows without labels. `decisions` are
    those that would change, under costs or a policy. In a dry run, `would_promote` is the outcome,
    or None if rows without labels leave it open, and `refusal` says what stands in the way.
    """

    name: str
    version: int
    move: Move | None = None
    comparison: Comparison | None = None
    decisions: DecisionChanges | None = None
    champion: int | None = None  # before the promotion
    refusal: str | None = None
    dry_run: bool = False
    would_promote: bool | None = None
    evidence: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """The outcome as `pet promote --json` prints it."""
        found: dict[str, Any] = {
            "name": self.name,
            "version": self.version,
            "promoted": self.move is not None,
        }
        if self.dry_run:
            found |= {"dry_run": True, "would_promote": self.would_promote}
        if self.dry_run or self.refusal:
            found |= {"previous": self.champion, "refusal": self.refusal, "evidence": self.evidence}
        if self.decisions:
            found["decisions"] = self.decisions.to_dict()
        return found | (self.move.to_dict() if self.move else {})


def _load(store: Store, name: str, version: int | str) -> LoadedVersion:
    """A version, by number or alias, that has shown that it can score a row."""
    loaded = load_version(store, resolve(store, Ref.within(name, version)))
    loaded.model.predict_proba([example_row(loaded.model)])
    return loaded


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


def _verdict_in_words(found: Comparison) -> str:
    if found.verdict == "biased":
        rates = found.rates
        return (
            f"the candidate is biased: its mean prediction of {quoted(rates.name)} is "
            f"{rates.candidate:.2%} and the champion's {rates.champion:.2%}, where "
            f"{rates.observed:.2%} is observed. Check its priors, weights and training rows"
        )
    if found.verdict == "dearer":
        return (
            f"the candidate is dearer: by {YARDSTICKS[found.yardstick or 'given']}, its decisions "
            f"cost {found.candidate['cost']:,.4f} a row, and the champion's "
            f"{found.champion['cost']:,.4f}"
        )
    figures = (
        f"its log-loss differs from the champion's by {found.increase:+.1%} (95% bounds, each "
        f"one-sided: {found.lower:+.1%} and {found.upper:+.1%}), and the margin is "
        f"{found.margin:.1%}"
    )
    if found.verdict == "worse":
        return f"the candidate is worse: {figures}"
    group = found.measured_on.group
    more = f"rows from more groups of {quoted(group)}" if group else "more rows"
    return f"too few rows to tell: on {found.rows:,} rows {figures}. Give {more}, of every class"


def _log_priors(side: LoadedVersion) -> None:
    if words := priors_in_words(side.model, str(side.version)):
        log.info(words)


def _challenge(
    store: Store, asked: Promotion, candidate: LoadedVersion, gate: Gate | None, may_break: bool
) -> Promotion:
    """The grounds for replacing the champion, or for refusing. With no `gate`, it is forced."""
    try:
        champion = _load(store, asked.name, asked.champion or 0)
    except (ModelFileError, NotFoundError) as error:
        if gate:
            return replace(asked, refusal=f"{error}. With no champion to compare, use --force")
        return replace(asked, evidence={"champion_loads": False})
    _log_priors(champion)
    changes = changes_from(champion.model, candidate.model)
    if breaking := [text[:150] for text, breaks in changes if breaks][:8]:
        asked = replace(asked, evidence={"breaking": breaking})
    if breaking and not may_break:
        refusal = (
            f"the candidate would break callers: {'; '.join(breaking)}. Once they are ready for "
            "that, give --allow-breaking"
        )
        return replace(asked, refusal=refusal)
    if gate is None:
        return asked
    if asked.dry_run and (decisions := changes_without_labels(champion, candidate, gate)):
        return replace(asked, decisions=decisions)
    try:
        found = compare(store, champion, candidate, gate)
    except RefusedError as error:
        return replace(asked, refusal=str(error))
    return replace(
        asked,
        comparison=found,
        decisions=found.decisions,
        evidence=asked.evidence | found.to_dict(),
        refusal=None if found.verdict == "pass" else _verdict_in_words(found),
    )


def _judge(
    store: Store,
    asked: Promotion,
    candidate: LoadedVersion,
    gate: Gate,
    force: bool,
    may_break: bool,
) -> Promotion:
    """All of a promotion but the move."""
    _log_priors(candidate)
    for warning in candidate.about.warnings:
        log.warning(f"Warning from its training: {warning}")
    if gate.data is not None and (asked.champion is None or force):
        why = "--force skips the comparison" if force else "there is no champion yet"
        source = gate.data.name if isinstance(gate.data, Path) else "the data"
        log.warning(f"Nothing is measured on {source}: {why}.")
    if asked.champion is not None:
        if gate.data is None and not force:
            raise RefusedError(
                f"version {asked.champion} is the champion; to replace it, give labelled rows with "
                "--data FILE, or --force --reason TEXT"
            )
        asked = _challenge(store, asked, candidate, None if force else gate, may_break)
    return replace(asked, evidence=asked.evidence | {"checksum": candidate.model.checksum})


def _refuse(ledger: Ledger, judged: Promotion, move: Move) -> NoReturn:
    evidence = judged.evidence | {"refusal": str(judged.refusal)[:MAX_REFUSAL]}
    try:
        ledger.record_refusal(replace(move, action="refused", evidence=evidence))
    except PetError as error:  # the refusal matters more than its record
        log.warning(f"Warning: the refusal could not be recorded: {error}")
    refusal = RefusedError(str(judged.refusal))
    refusal.comparison = judged.comparison
    raise refusal


def promote(
    name: str,
    version: int | str,
    *,
    data: str | PathLike[str] | Any = None,
    target: str | None = None,
    weight: str | None = None,
    group: str | None = None,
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
    reason, margin = _checked_reason(reason), _share(margin, "--margin", 9999)
    if force and not reason:
        raise PetError("--force needs --reason TEXT, for the history")
    data = Path(data) if isinstance(data, str | PathLike) else data
    gate = Gate(data, Columns(target, weight, group), reading or ReadOptions(), costs, margin)
    candidate, ledger = _load(store := Store(), name, version), Ledger(store, name)
    number = candidate.version.number
    if dry_run:
        asked = Promotion(name, number, champion=ledger.champion(), dry_run=True)
        if asked.champion == number:
            return replace(asked, would_promote=False)
        judged = _judge(store, asked, candidate, gate, force, allow_breaking)
        is_open = judged.decisions and not judged.comparison
        return replace(judged, would_promote=None if is_open else judged.refusal is None)
    with ledger.locked():
        asked = Promotion(name, number, champion=ledger.settle()[1])
        if asked.champion == number:
            return asked
        judged = _judge(store, asked, candidate, gate, force, allow_breaking)
        move = Move("promote", asked.champion, number, forced=force, reason=reason)
        if judged.refusal:
            _refuse(ledger, judged, move)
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
    ledger, reason = Ledger(store := Store(), name), _checked_reason(reason)
    with ledger.locked():
        ledger.settle()
        if not (earlier := earlier_champions(moves := ledger.moves())):
            hint = f"; end its canary with `pet canary {name} --stop`" if ledger.canary() else ""
            raise RefusedError(f"{name!r} has no earlier champion to return to{hint}")
        try:
            evidence = {"checksum": _load(store, name, earlier[-1]).model.checksum}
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
    reason, share = _checked_reason(reason), _share(share, "--share", 100)
    if not share:
        raise PetError(f"a share must be above 0; end a canary with `pet canary {name} --stop`")
    candidate, ledger = _load(store := Store(), name, version), Ledger(store, name)
    number = candidate.version.number
    with ledger.locked():
        if (champion := ledger.settle()[1]) is None:
            raise RefusedError(
                f"{name!r} has no champion to share requests with; name one with "
                f"`pet promote {name} VERSION`"
            )
        if champion == number:
            raise RefusedError(f"{candidate.version} is the champion, so it cannot be the canary")
        _log_priors(candidate)
        asked = Promotion(name, number, champion=champion)
        judged = _challenge(store, asked, candidate, None, allow_breaking)
        if judged.evidence.get("champion_loads") is False:
            refusal = "the champion does not load, so breaking changes cannot be ruled out"
            judged = replace(judged, refusal=refusal)
        evidence = judged.evidence | {"share": share, "checksum": candidate.model.checksum}
        move = Move("canary", champion, number, reason=reason, evidence=evidence)
        if judged.refusal:
            _refuse(ledger, replace(judged, evidence=evidence), move)
        return ledger.start_canary(move)


def stop_canary(name: str, *, reason: str | None = None) -> Move | None:
    """Send all requests to the champion again. Gives the record, or None if there was no canary.

    >>> import registry
    >>> _ = registry.promote("loans", registry.log_model(classifier, "loans"))
    >>> _ = registry.canary("loans", registry.log_model(classifier, "loans"), share=0.05)
    >>> registry.stop_canary("loans").version, registry.stop_canary("loans")
    (2, None)
    """
    ledger, reason = Ledger(Store(), name), _checked_reason(reason)
    with ledger.locked():
        return ledger.stop_canary(reason)
