"""Promotion on evidence, and rollback."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pet.basis import Basis, priors_in_words
from pet.decisions.options import parse_options
from pet.decisions.query import Query
from pet.errors import ModelFileError, PetError, quoted
from pet.evaluation.fingerprints import Fingerprints
from pet.evaluation.paired import Comparison, ScoredRows, Trial
from pet.explanations.summary import example_row
from pet.files.read_options import ReadOptions
from registry.artifact import LoadedVersion
from registry.errors import NotFoundError, RefusedError
from registry.fetching import download
from registry.ledger import MAX_REASON, Ledger, Move, earlier_champions
from registry.loading import load_version
from registry.lookup import resolve
from registry.refs import Ref
from registry.roles import Columns
from registry.store import Store
from registry.train import changes_from

Show = Callable[[int, Comparison, Basis], None]  # told the champion's number too


@dataclass(frozen=True)
class Request:
    name: str
    version: int
    data: Path | None = None
    columns: Columns = field(default_factory=Columns)
    costs: Any = None
    margin: float = 0.02
    allow_breaking: bool = False
    force: bool = False
    reason: str | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)


def _load(store: Store, name: str, number: int) -> LoadedVersion:
    loaded = load_version(store, resolve(store, Ref.of_version(name, number)))
    loaded.model.predict_proba([example_row(loaded.model)])
    return loaded


def _checked_reason(reason: str | None) -> str | None:
    if reason and len(reason) > MAX_REASON:
        raise PetError(f"a reason may have up to {MAX_REASON} characters")
    return (reason or "").strip() or None


def _refuse_training_rows(
    store: Store, side: LoadedVersion, scored: ScoredRows, is_candidate: bool
) -> bool:
    """Return whether the rows are known to be new to this version."""
    fingerprints = load_fingerprints(store, side)
    if fingerprints is None:
        # Rows that only the champion saw can only count against the candidate.
        if is_candidate:
            raise RefusedError(
                f"{side.version} has no fingerprints of its training rows, so no data can be "
                "shown to be new to it; register it with its training rows, or use --force"
            )
        return False
    cases = scored.units.cases if scored.units else None
    if (overlap := fingerprints.overlap(scored.matrix, cases)).is_excessive:
        raise RefusedError(
            f"{side.version} was trained on this data: {overlap.share:.0%} of the rows match its "
            f"training rows, whose own repeat rate is {overlap.repeat_rate:.0%}. Give rows that "
            "neither model has seen"
        )
    return overlap.can_tell


def compare(
    store: Store,
    champion: LoadedVersion,
    candidate: LoadedVersion,
    request: Request,
    say: Callable[[str], None],
) -> tuple[Comparison, Basis]:
    assert request.data is not None
    columns = request.columns.completed((candidate, champion), say)
    models = champion.model, candidate.model
    classes = *models[0].classes, *models[1].classes
    asked = ("score", {}) if request.costs is None else ("decide", {"costs": request.costs})
    tables = []
    for side in (champion, candidate):  # each reads the file under its own schema
        kinds = Query(side.model, parse_options(*asked)).columns
        tables.append(columns.read(request.data, side, classes, request.reading, kinds))
    table = tables[0]
    if not table.labels.equals(tables[1].labels):
        raise PetError(
            "the two versions differ on which labels are missing; clean the label column"
        )
    for remark in table.remarks:
        say(remark)
    with table.locating():
        trial = Trial.of(
            models, table.labels, table.extras.get("weight"), table.extras.get("group")
        )
        before, after = (
            trial.score(m, t.features, request.costs) for m, t in zip(models, tables, strict=True)
        )
    are_new = (
        _refuse_training_rows(store, candidate, after, is_candidate=True),
        _refuse_training_rows(store, champion, before, is_candidate=False),
    )
    found = trial.compare(before, after, request.margin)
    return found, columns.basis(request.data, found.rows, False if all(are_new) else None)


def _verdict_in_words(found: Comparison, basis: Basis) -> str:
    if found.verdict == "biased":
        rates = found.rates
        return (
            f"the candidate is biased: its mean prediction of {quoted(rates.name)} is "
            f"{rates.candidate:.2%} and the champion's {rates.champion:.2%}, where "
            f"{rates.observed:.2%} is observed. Check its priors, weights and training rows"
        )
    if found.verdict == "dearer":
        return (
            f"the candidate is dearer: its decisions cost {found.candidate['cost']:,.4f} a row, "
            f"and the champion's {found.champion['cost']:,.4f}"
        )
    figures = (
        f"its log-loss differs from the champion's by {found.increase:+.1%} (95% bounds, each "
        f"one-sided: {found.lower:+.1%} and {found.upper:+.1%}), and the margin is "
        f"{found.margin:.1%}"
    )
    if found.verdict == "worse":
        return f"the candidate is worse: {figures}"
    more = f"rows from more groups of {quoted(basis.group)}" if basis.group else "more rows"
    return f"too few rows to tell: on {found.rows:,} rows {figures}. Give {more}, of every class"


def evidence_of(found: Comparison, basis: Basis) -> dict[str, Any]:
    measured_on = basis.to_dict()
    return {"data": measured_on["file"], "measured_on": measured_on} | found.to_dict()


def _say_priors(side: LoadedVersion, say: Callable[[str], None]) -> None:
    if words := priors_in_words(side.model, str(side.version)):
        say(words)


def _evidence(
    store: Store,
    incumbent: int,
    candidate: LoadedVersion,
    request: Request,
    say: Callable[[str], None],
    show: Show,
) -> dict[str, Any]:
    if request.data is None and not request.force:
        raise RefusedError(
            f"version {incumbent} is the champion; to replace it, give labelled rows with --data "
            "FILE, or --force --reason TEXT"
        )
    try:
        champion = _load(store, request.name, incumbent)
    except (ModelFileError, NotFoundError) as error:
        if not request.force:
            raise RefusedError(f"{error}. With no champion to compare, use --force") from None
        return {"champion_loads": False}
    _say_priors(champion, say)
    changes = changes_from(champion, candidate.model.schema, candidate.model.classes)
    breaking = [text[:150] for text, breaks in changes if breaks][:8]
    if breaking and not request.allow_breaking:
        raise RefusedError(
            f"the candidate would break callers: {'; '.join(breaking)}. Once they are ready for "
            "that, give --allow-breaking"
        )
    evidence: dict[str, Any] = {"breaking": breaking} if breaking else {}
    if request.force or request.data is None:
        return evidence
    found, basis = compare(store, champion, candidate, request, say)
    show(incumbent, found, basis)
    if found.verdict != "pass":
        raise RefusedError(_verdict_in_words(found, basis))
    return evidence | evidence_of(found, basis)


def promote(
    store: Store,
    request: Request,
    say: Callable[[str], None],
    show: Show,
) -> Move | None:
    """None if the version is the champion already."""
    reason = _checked_reason(request.reason)
    if request.force and not reason:
        raise PetError("--force needs --reason TEXT, for the history")
    candidate, ledger = _load(store, request.name, request.version), Ledger(store, request.name)
    with ledger.locked():
        _, incumbent = ledger.settle()
        if incumbent == request.version:
            return None
        _say_priors(candidate, say)
        for warning in candidate.about.warnings:
            say(f"Warning from its training: {warning}")
        if request.data is not None and (incumbent is None or request.force):
            why = "--force skips the comparison" if request.force else "there is no champion yet"
            say(f"Nothing is measured on {request.data.name}: {why}.")
        evidence = (
            {} if incumbent is None else _evidence(store, incumbent, candidate, request, say, show)
        )
        evidence["checksum"] = candidate.model.checksum
        return ledger.move(
            Move(
                "promote",
                incumbent,
                request.version,
                forced=request.force,
                reason=reason,
                evidence=evidence,
            )
        )


def rollback(store: Store, name: str, reason: str | None = None) -> Move:
    ledger, reason = Ledger(store, name), _checked_reason(reason)
    with ledger.locked():
        ledger.settle()
        moves = ledger.moves()
        if not (earlier := earlier_champions(moves)):
            raise RefusedError(f"{name!r} has no earlier champion to return to")
        try:
            evidence = {"checksum": _load(store, name, earlier[-1]).model.checksum}
        except (ModelFileError, NotFoundError) as error:
            raise RefusedError(
                f"cannot return to the previous champion: {error}. Choose another with "
                f"`pet promote {name} VERSION --force --reason TEXT`"
            ) from None
        return ledger.move(
            Move("rollback", moves[-1].version, earlier[-1], reason=reason, evidence=evidence)
        )


def load_fingerprints(store: Store, loaded: LoadedVersion) -> Fingerprints | None:
    """None if the version was registered without them, or its run's artifacts are gone."""
    if not (uri := loaded.about.fingerprints):
        return None
    with tempfile.TemporaryDirectory() as folder:
        try:
            return Fingerprints.from_bytes(download(store, uri, folder).read_bytes())
        except (ValueError, EOFError):
            return None
