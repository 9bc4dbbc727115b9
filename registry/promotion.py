"""Giving a version traffic: promotion on evidence, canaries, and rollback."""

import logging
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any

from pet.errors import ModelFileError, PetError, quoted
from pet.evaluation.comparison import Comparison
from pet.evaluation.evaluation_data import EvaluationData
from pet.evaluation.gate import Entrant, SeenRowsError, changes_without_labels, compare
from pet.evaluation.missing_outcomes import HORIZON_ADVICE
from pet.evaluation.money import amount_text
from pet.evaluation.policies import WHOSE_COSTS, DecisionChanges, Policies
from pet.evaluation.provenance import priors_in_words
from pet.explanations.summary import example_row
from pet.learners.hyperparameters import WeightsAre
from pet.sources.read_options import ReadOptions
from registry.artifact import LoadedVersion
from registry.compatibility import changes_from, policy_changes
from registry.errors import NotFoundError
from registry.evidence import as_trained, load_fingerprints
from registry.ledger import MAX_REASON, Ledger, Move, RefusedError, earlier_champions
from registry.loading import load_version
from registry.lookup import resolve
from registry.refs import Ref
from registry.store import Store

log = logging.getLogger(__name__)

MAX_POLICY_CHANGES = 12  # that the history lists
MAX_REFUSAL = 600  # characters in the history, beside the evidence and the reason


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


@dataclass(frozen=True)
class PromotionData:
    """The rows on which a candidate is judged, and how strictly."""

    rows: EvaluationData
    costs: Any
    margin: float
    may_lack_labels: bool


@dataclass
class Grounds:
    """What speaks for replacing the champion, or against it."""

    evidence: dict[str, Any] = field(default_factory=dict)
    refusal: str | None = None
    comparison: Comparison | None = None
    decisions: DecisionChanges | None = None


def load_working(store: Store, name: str, version: int | str) -> LoadedVersion:
    """A version, by number or alias, that has shown that it can score a row."""
    loaded = load_version(store, resolve(store, Ref.within(name, version)))
    loaded.model.predict_proba([example_row(loaded.model)])
    return loaded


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
            f"the candidate is dearer: by {WHOSE_COSTS[found.yardstick or 'given']}, its decisions "
            f"cost {amount_text(found.candidate['cost'])} a row, and the champion's "
            f"{amount_text(found.champion['cost'])}"
        )
    if found.verdict == "over capacity" and (overrun := found.overrun):
        return (
            f"the candidate is over capacity: it gives {quoted(overrun.action)} to "
            f"{overrun.share:.1%} of these rows, and its policy allows {overrun.capacity:.1%}. "
            "Price it on recent rows with `pet policy --capacity --data`"
        )
    figures = (
        f"its log-loss differs from the champion's by {found.lower:+.1%} to {found.upper:+.1%} "
        f"(one-sided 95% bounds), and the margin is {found.margin:.1%}"
    )
    coverage = found.measured_on.coverage
    if found.verdict == "worse":
        if coverage and coverage.unseen and (found.observed_increase or 0) < found.margin:
            return (
                f"the candidate departs too far from the champion where no outcome can vouch for "
                f"it: {figures}, if the champion is right about those {coverage.unseen:,} rows. On "
                f"the real outcomes it differs by {found.observed_increase:+.1%}. If it learned "
                "from approvals alone, train it with --like. If it learned from such rows' real "
                "outcomes, give rows that have them, or use --force"
            )
        return f"the candidate is worse: {figures}"
    if found.verdict == "outcomes missing":
        return (
            f"too many outcomes are missing to tell: as they turn out, {figures}. {HORIZON_ADVICE}"
        )
    group = found.measured_on.group
    more = f"rows from more groups of {quoted(group)}" if group else "more rows"
    return f"too few rows to tell: on {found.rows:,} rows {figures}. Give {more}, of every class"


def log_priors(side: LoadedVersion) -> None:
    if words := priors_in_words(side.model, str(side.version)):
        log.info(words)


def _entrant(store: Store, loaded: LoadedVersion, is_candidate: bool) -> Entrant:
    about = loaded.about
    return Entrant(
        name=str(loaded.version),
        number=loaded.version.number,
        is_candidate=is_candidate,
        model=loaded.model,
        fingerprints=load_fingerprints(store, loaded),
        calibration_rows=about.calibration_rows,
        fold_calibrators=about.fold_calibrators,
        group=about.measured_on.group if about.measured_on else None,
    )


def _read_once(
    data: PromotionData, candidate: LoadedVersion, champion: LoadedVersion
) -> EvaluationData:
    """The rows, with every column that either version may read of them."""
    policies = Policies(champion.model, candidate.model, data.costs)
    columns: list[str | None] = []
    for each in candidate, champion:
        stored = each.about.columns
        columns += [*policies.columns(each.model), each.date_column]
        columns += [stored.target, stored.weight, stored.group]
    target = data.rows.target or candidate.about.columns.target or champion.about.columns.target
    classes = *candidate.model.classes, *champion.model.classes
    return data.rows.recorded(columns, classes, target)


def challenge(
    store: Store,
    champion_number: int,
    candidate: LoadedVersion,
    data: PromotionData | None,
    may_break: bool,
) -> Grounds:
    """The grounds for replacing the champion, or for refusing. With no `data`, it is forced."""
    try:
        champion = load_working(store, candidate.version.name, champion_number)
    except (ModelFileError, NotFoundError) as error:
        if data:
            return Grounds(refusal=f"{error}. With no champion to compare, use --force")
        return Grounds({"champion_loads": False})
    log_priors(champion)
    changes = changes_from(champion.model, candidate.model)
    breaking = [text[:150] for text, breaks in changes if breaks][:8]
    evidence = {"breaking": breaking} if breaking else {}
    if policy := [text[:150] for text, _ in policy_changes(champion.model, candidate.model)]:
        evidence["policy"] = policy[:MAX_POLICY_CHANGES]
    if breaking and not may_break:
        return Grounds(
            evidence,
            f"the candidate would break callers: {'; '.join(breaking)}. Once they are ready for "
            "that, give --allow-breaking",
        )
    if data is None:
        return Grounds(evidence)
    rows = _read_once(data, candidate, champion)
    if data.may_lack_labels and not rows.target:  # a column that the user named is there
        target = candidate.about.columns.target or champion.about.columns.target
        # A stored weight describes training rows, not a day's requests.
        requests = replace(
            rows, target=target, weight=rows.weight or None, group=None, horizon=None
        )
        decisions = changes_without_labels(champion.model, candidate.model, requests, data.costs)
        if decisions:
            return Grounds(evidence, decisions=decisions)
    rows = as_trained(rows, candidate, champion)
    holder = _entrant(store, champion, is_candidate=False)
    rival = _entrant(store, candidate, is_candidate=True)
    try:
        found = compare(holder, rival, rows, data.costs, data.margin, log.info)
    except SeenRowsError as error:
        return Grounds(evidence, str(error))
    refusal = None if found.verdict == "pass" else _verdict_in_words(found)
    return Grounds(evidence | found.to_dict(), refusal, found, found.decisions)


def judge(
    store: Store,
    champion: int | None,
    candidate: LoadedVersion,
    data: PromotionData,
    force: bool,
    may_break: bool,
) -> Grounds:
    """All of a promotion but the move."""
    log_priors(candidate)
    for warning in candidate.about.warnings:
        log.warning(f"Warning from its training: {warning}")
    has_rows = data.rows.source is not None
    if has_rows and (champion is None or force):
        why = "--force skips the comparison" if force else "there is no champion yet"
        log.warning(f"Nothing is measured on {data.rows.file or 'the data'}: {why}.")
    if champion is None:
        grounds = Grounds()
    elif has_rows or force:
        grounds = challenge(store, champion, candidate, None if force else data, may_break)
    else:
        raise RefusedError(
            f"version {champion} is the champion; to replace it, give labelled rows with "
            "--data FILE, or --force --reason TEXT"
        )
    grounds.evidence["checksum"] = candidate.model.checksum
    return grounds


def raise_refusal(ledger: Ledger, grounds: Grounds, move: Move) -> None:
    """If the grounds refuse the move, record that and raise `RefusedError`."""
    if grounds.refusal:
        evidence = move.evidence | {"refusal": grounds.refusal[:MAX_REFUSAL]}
        try:
            ledger.record_refusal(replace(move, action="refused", evidence=evidence))
        except PetError as error:  # the refusal matters more than its record
            log.warning(f"Warning: the refusal could not be recorded: {error}")
        refusal = RefusedError(grounds.refusal)
        refusal.comparison = grounds.comparison
        raise refusal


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
    rows = EvaluationData(data, reading, target, weight, group, horizon, weights_are)
    test = PromotionData(rows, costs, margin, may_lack_labels=dry_run)
    store = Store()
    candidate = load_working(store, name, version)
    ledger = Ledger(store, name)
    number = candidate.version.number
    grounds = Grounds()
    move = None
    would_promote = None
    with nullcontext() if dry_run else ledger.locked():
        champion = ledger.champion() if dry_run else ledger.settle()[1]
        is_change = champion != number
        if is_change:
            grounds = judge(store, champion, candidate, test, force, allow_breaking)
        if is_change and not dry_run:
            asked = Move(
                "promote", champion, number, forced=force, reason=reason, evidence=grounds.evidence
            )
            raise_refusal(ledger, grounds, asked)
            move = ledger.move(asked)
    if dry_run and (grounds.comparison or not grounds.decisions):  # else the rows had no labels
        would_promote = is_change and grounds.refusal is None
    return Promotion(
        name,
        number,
        move,
        champion=champion,
        dry_run=dry_run,
        would_promote=would_promote,
        **vars(grounds),
    )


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
    store = Store()
    ledger = Ledger(store, name)
    reason = _checked_reason(reason)
    with ledger.locked():
        ledger.settle()
        moves = ledger.moves()
        earlier = earlier_champions(moves)
        if not earlier:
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
    store = Store()
    candidate = load_working(store, name, version)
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
        grounds = challenge(store, champion, candidate, None, allow_breaking)
        if "champion_loads" in grounds.evidence:
            grounds.refusal = "the champion does not load, so breaking changes cannot be ruled out"
        evidence = grounds.evidence | {"share": share, "checksum": candidate.model.checksum}
        move = Move("canary", champion, number, reason=reason, evidence=evidence)
        raise_refusal(ledger, grounds, move)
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
