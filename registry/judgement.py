"""Whether a candidate may take a champion's traffic, and on what grounds."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NoReturn

from pet.errors import ModelFileError, PetError, quoted
from pet.evaluation.comparison import Comparison
from pet.evaluation.missing_outcomes import HORIZON_ADVICE
from pet.evaluation.policies import WHOSE_COSTS, DecisionChanges
from pet.evaluation.provenance import priors_in_words
from pet.explanations.summary import example_row
from registry.artifact import LoadedVersion
from registry.compatibility import changes_from
from registry.errors import NotFoundError
from registry.gate import Gate, changes_without_labels, compare
from registry.ledger import Ledger, RefusedError
from registry.loading import load_version
from registry.lookup import resolve
from registry.records import Move
from registry.refs import Ref
from registry.store import Store

log = logging.getLogger(__name__)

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
            f"cost {found.candidate['cost']:,.4f} a row, and the champion's "
            f"{found.champion['cost']:,.4f}"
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


def challenge(
    store: Store, asked: Promotion, candidate: LoadedVersion, gate: Gate | None, may_break: bool
) -> Promotion:
    """The grounds for replacing the champion, or for refusing. With no `gate`, it is forced."""
    try:
        champion = load_working(store, asked.name, asked.champion or 0)
    except (ModelFileError, NotFoundError) as error:
        if gate:
            return replace(asked, refusal=f"{error}. With no champion to compare, use --force")
        return replace(asked, evidence={"champion_loads": False})
    log_priors(champion)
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


def judge(
    store: Store,
    asked: Promotion,
    candidate: LoadedVersion,
    gate: Gate,
    force: bool,
    may_break: bool,
) -> Promotion:
    """All of a promotion but the move."""
    log_priors(candidate)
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
        asked = challenge(store, asked, candidate, None if force else gate, may_break)
    return replace(asked, evidence=asked.evidence | {"checksum": candidate.model.checksum})


def refuse(ledger: Ledger, judged: Promotion, move: Move) -> NoReturn:
    evidence = judged.evidence | {"refusal": str(judged.refusal)[:MAX_REFUSAL]}
    try:
        ledger.record_refusal(replace(move, action="refused", evidence=evidence))
    except PetError as error:  # the refusal matters more than its record
        log.warning(f"Warning: the refusal could not be recorded: {error}")
    refusal = RefusedError(str(judged.refusal))
    refusal.comparison = judged.comparison
    raise refusal
