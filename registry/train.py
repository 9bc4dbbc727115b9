"""The training job: from a file to a registered challenger."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pet.basis import Basis
from pet.errors import ModelFileError, PetError, listed, quoted
from pet.evaluation.experiment import Stage, TrainedModel, run_experiment
from pet.files.labelled import Roles, read_for_testing, read_for_training
from pet.files.read_options import ReadOptions
from pet.learners.methods import applies, settings_from
from pet.tables.schema import Schema, Spellings, schema_changes
from pet.tables.training_set import TrainingSet
from registry.artifact import LoadedVersion, StoredColumns
from registry.errors import NotFoundError
from registry.loading import load_ref
from registry.publishing import publish
from registry.refs import checked_name
from registry.roles import Columns
from registry.store import Store

_ROLES = ("target", "weight", "group", "time")


@dataclass(frozen=True)
class Job:
    file: Path
    name: str
    roles: Roles
    options: dict[str, Any] = field(default_factory=dict)  # the learner's; None is "not given"
    reading: ReadOptions = field(default_factory=ReadOptions)
    test: Path | None = None
    inherited: Columns = field(default_factory=Columns)


@dataclass(frozen=True)
class Listener:
    say: Callable[[str], None]
    show_schema: Callable[[TrainingSet], None]
    stage: Stage


def reading_for(loaded: LoadedVersion, given: ReadOptions) -> ReadOptions:
    """A text that meant "missing" in training means that in this version's other files too."""
    return replace(given, missing=tuple(dict.fromkeys([*loaded.about.missing, *given.missing])))


def _inherited_roles(
    roles: Roles, earlier: LoadedVersion, say: Callable[[str], None]
) -> dict[str, str]:
    """Dropping a weight, group or time column ends its role, unless it was a feature too."""
    found, dropped = {}, Spellings(roles.drop)
    for role in _ROLES:
        given = getattr(roles, role)  # "" is "none", but there is always a target
        is_open = given is None or (role == "target" and not given)
        if is_open and (name := getattr(earlier.about.columns, role)):
            if role == "target" or dropped.find(name) is None or name in earlier.model.schema.names:
                found[role] = name
            else:
                say(f"{quoted(name)} is dropped, so it is no longer the {role} column.")
    return found


def like(job: Job, earlier: LoadedVersion, say: Callable[[str], None]) -> Job:
    """The earlier version's features, types, method and options, but for those given anew."""
    given = {name: value for name, value in job.options.items() if value is not None}
    before = earlier.about.settings
    method = given.get("method", before["method"])
    own = (
        before
        if method == before["method"]
        else {k: v for k, v in before.items() if applies(k, "")}
    )
    roles: dict[str, Any] = _inherited_roles(job.roles, earlier, say)
    renamed = Spellings(job.roles.kinds)
    kinds = {k: v for k, v in earlier.model.schema.kinds.items() if renamed.find(k) is None}
    parts = ["its features and their types", *(f"{r} {quoted(name)}" for r, name in roles.items())]
    parts += [f"{k} {json.dumps(v, ensure_ascii=False)}" for k, v in own.items() if k not in given]
    if markers := earlier.model.schema.conventions.missing:
        parts.append(f"missing markers {listed(markers)}")
    say(f"Inherited from {earlier.version}: {', '.join(parts)}.")
    stored: dict[str, str] = {
        role: str(earlier.version) for role in ("weight", "group") if role in roles
    }
    return replace(
        job,
        roles=replace(
            job.roles,
            **roles,
            kinds=kinds | dict(job.roles.kinds),
            only_named=True,
            like=earlier.model.schema,
        ),
        options=own | given,
        inherited=Columns(None, roles.get("weight"), roles.get("group"), stored),
    )


def changes_from(
    champion: LoadedVersion, schema: Schema, classes: tuple[str, ...]
) -> list[tuple[str, bool]]:
    """Each difference in words, and whether it would break the champion's callers."""
    before = champion.model
    changes = [(change.text, change.breaking) for change in schema_changes(before.schema, schema)]
    if set(classes) != set(before.classes):
        changes.append(
            (f"the classes changed from {list(before.classes)} to {list(classes)}", True)
        )
    return changes


def _compare_with_champion(store: Store, name: str, data: TrainingSet) -> str:
    try:
        champion = load_ref(store, name)
    except NotFoundError:
        return "There is no champion to compare the schema with."
    except ModelFileError as error:
        return f"The schema cannot be compared with the champion's: {error}."
    changes = changes_from(champion, data.schema, data.classes)
    lines = [f"\n  {text}{' (breaks callers)' * breaking}" for text, breaking in changes]
    theirs = f"the champion's (version {champion.version.number})"
    if not changes:
        return f"The schema is the same as {theirs}."
    return f"The schema differs from {theirs}:" + "".join(lines)


def _basis(job: Job, trained: TrainedModel, columns: dict[str, str]) -> Basis:
    found, weight = trained.assessment, columns.get("weight")
    assert found is not None
    assert trained.fingerprints is not None
    if job.test is not None:
        trained_on = trained.fingerprints.overlap(found.matrix, found.units.cases).trained_on
        return Basis(len(found.labels), job.test.name, weight=weight, trained_on=trained_on)
    kind, group = StoredColumns(**columns).hold_out, columns.get("group")
    return Basis(len(found.labels), job.file.name, kind, weight, group, found.reweighted, False)


def train(job: Job, listener: Listener) -> LoadedVersion:
    name, settings = checked_name(job.name), settings_from(job.options)
    with job.inherited.explaining():
        table = read_for_training(job.file, job.roles, job.reading)
    for remark in table.remarks:
        listener.say(remark)
    data = table.for_training()
    listener.show_schema(data)
    test = None
    if job.test is not None:
        try:
            test = read_for_testing(
                job.test,
                data.schema,
                data.classes,
                table.labels.name,
                job.roles.weight or None,
                job.reading,
            )
        except PetError as error:
            raise PetError(f"{job.test.name}: {error}") from None
        for remark in test.remarks:
            listener.say(f"{job.test.name}: {remark}")
    store = Store(create=True)
    listener.say(_compare_with_champion(store, name, data))

    trained = run_experiment(table, data, settings, test, listener.stage, listener.say)
    columns = {"target": table.labels.name} | {r: c.name for r, c in table.extras.items()}
    about = {
        "settings": settings.applied(),
        "columns": columns,
        "missing": list(data.schema.conventions.missing),
        "data": {"file": job.file.name, "rows": trained.n_rows, "digest": trained.digest},
    }
    return publish(store, name, trained, about, _basis(job, trained, columns))
