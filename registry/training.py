"""Registering a challenger: trained here from a table, or fitted in Python."""

import json
import logging
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pet.decision_log.periods import parse_span
from pet.decisions.checking import checked_terms, rulebook_of
from pet.decisions.decider import deciding_columns
from pet.decisions.policy import Policy, Terms, policy_of
from pet.errors import PetError, listed, quoted
from pet.evaluation.assessment import checked_weights, reference_of
from pet.evaluation.context import ContextColumns, DecisionContext
from pet.evaluation.evaluate import fitted_model
from pet.evaluation.evaluation_data import EvaluationData, Origins, explaining
from pet.evaluation.policies import repriced
from pet.evaluation.training_record import left_out_of
from pet.learners.factory import Workers
from pet.learners.fitting import reads_text
from pet.learners.forcing import checked_constraints
from pet.learners.hyperparameters import Hyperparameters
from pet.learners.large.learner import can_stream
from pet.learners.methods import applies, settings_from
from pet.model.constraints import Constraints
from pet.scoring.model import Model
from pet.sources.addresses import Address, name_of
from pet.sources.blocks import Blocks
from pet.sources.labelled import LabelledTable, ScannedTable
from pet.sources.read_options import ReadOptions
from pet.tables.schema import ColumnNames, Kind, Schema, Spellings
from pet.tables.training_set import TrainingSet
from pet.training.job import (
    Stage,
    TrainedModel,
    check_fitted,
    digest_of,
    run_experiment,
    run_streamed,
)
from pet.training.reading import TrainingSource
from pet.training.retraining import Inference, for_learning
from pet.training.streaming import StreamedTable, stream
from pet.training.table import Roles
from pet.validation import validated
from registry.artifact import About, LoadedVersion, StoredColumns
from registry.compatibility import compare_with_champion
from registry.loading import load_ref
from registry.publishing import check_publishable, publish
from registry.refs import checked_name
from registry.store import Store

log = logging.getLogger(__name__)

READING = "Reading"  # the first stage


@dataclass(frozen=True)
class Job:
    """What to train, and on which table."""

    data: Any
    roles: Roles
    options: dict[str, Any]  # those of the learner's that were given
    reading: ReadOptions
    policy: Policy | None
    horizon: str | None
    earlier: LoadedVersion | None = None  # it speaks for the rows that it kept from an outcome
    origins: Origins = field(default_factory=dict)


def _inherited_roles(roles: Roles, earlier: LoadedVersion) -> dict[str, str]:
    """The earlier version's column for each role that is left open.

    Dropping a weight, group or time column ends its role, unless it was a feature too.
    """
    found = {}
    dropped = Spellings(roles.drop)
    for role in StoredColumns.model_fields:
        given = getattr(roles, role)  # "" is "none", but there is always a target
        is_open = given is None or (role == "target" and not given)
        if is_open and (name := getattr(earlier.about.columns, role)):
            if role == "target" or dropped.find(name) is None or name in earlier.model.schema.names:
                found[role] = name
            else:
                log.info(f"{quoted(name)} is dropped, so it is no longer the {role} column.")
    return found


def _with_constraints(
    earlier: Constraints, given: dict[str, Any] | None, roles: Roles
) -> dict[str, Any]:
    """The earlier constraints, less those on dropped columns, with the given ones on top."""
    merged: dict[str, Any] = {"increasing": [], "decreasing": []} | (given or {})
    of_class = merged.get("of_class") or earlier.of_class
    is_same = Spellings([earlier.of_class]).find(of_class) is not None
    replaced = ColumnNames([*roles.drop, *merged["increasing"], *merged["decreasing"]])
    for name, sign in earlier.signs(earlier.of_class if is_same else of_class).items():
        if not replaced.candidates(name):
            way = "increasing" if sign > 0 else "decreasing"
            merged[way] = [*merged[way], name]
    return merged | {"of_class": of_class}


def _like(job: Job, earlier: LoadedVersion, keeps_policy: bool) -> Job:
    """The earlier version's features, types, method and options, but for those given anew."""
    given = dict(job.options)
    before = earlier.about.settings
    if (before["method"], earlier.model.method) == ("auto", "bag") and "method" not in given:
        log.info(  # as format 1 named the bag
            f"{earlier.version} was trained by 'auto' when that was a bag alone. The new "
            "'auto' adds a correction; for the bag alone, give --method bag."
        )
    method = given.get("method", before["method"])
    is_same = method in (before["method"], earlier.model.method)
    own = {k: v for k, v in before.items() if is_same or applies(k, "")}
    roles: dict[str, Any] = _inherited_roles(job.roles, earlier)
    renamed = Spellings(job.roles.kinds)
    kinds = {k: v for k, v in earlier.model.schema.kinds.items() if renamed.find(k) is None}
    parts = ["its features and their types", *(f"{r} {quoted(name)}" for r, name in roles.items())]
    own.pop("constraints", None)
    if not earlier.weights_are(roles.get("weight", job.roles.weight)):
        own.pop("weights_are", None)
    parts += [f"{k} {json.dumps(v, ensure_ascii=False)}" for k, v in own.items() if k not in given]
    if (constraints := earlier.model.constraints) and given.get("constraints") != {}:
        given["constraints"] = _with_constraints(constraints, given.get("constraints"), job.roles)
        parts.append("its constraints")
    policy = job.policy
    if keeps_policy and (stored := policy_of(earlier.model)):
        if policy is None:
            policy = stored
            parts.append("its policy")
        elif stored.class_:
            terms = stored.written() | {"costs": policy.costs, "capacity": {}}
            policy = validated(Policy, terms)
            parts.append("its policy, but for the costs and capacity")
    horizon = job.horizon
    if horizon is None and earlier.about.horizon is not None:
        horizon = earlier.about.horizon
        parts.append(f"horizon {horizon}")
    if markers := earlier.model.schema.conventions.missing:
        parts.append(f"missing markers {listed(markers)}")
    log.info(f"Inherited from {earlier.version}: {', '.join(parts)}.")
    origins: Origins = {
        r: (roles[r], str(earlier.version)) for r in ("weight", "group") if r in roles
    }
    schema = earlier.model.schema
    kinds = kinds | dict(job.roles.kinds)
    changed = ColumnNames([*job.roles.drop, *job.roles.kinds])
    beside = {name: kind for name, kind in schema.kinds.items() if changed.candidates(name)}
    merged = replace(job.roles, **roles, kinds=kinds, only_named=True, like=schema, beside=beside)
    return Job(job.data, merged, own | given, job.reading, policy, horizon, earlier, origins)


def _register(
    store: Store, name: str, trained: TrainedModel, source: dict[str, Any], **known: Any
) -> LoadedVersion:
    """Describe and publish a model. `source` tells which rows measured it, and `known` are the
    fields of `About` that tell how it was made."""
    measured: dict[str, Any] = {}
    if trained.assessment and trained.population and trained.basis:
        measured = {
            "metrics": trained.assessment.metrics(),
            "measured_on": replace(trained.basis, **source),
            "reference": reference_of(trained.model, trained.population),
        }
    about = About(metrics={}, warnings=list(trained.warnings), benchmark=trained.benchmark, **known)
    about = about.model_copy(update=measured)
    made = publish(store, name, trained, about)
    for warning in about.warnings:
        log.warning(f"Warning: {warning}")
    return made


def _checked_policy(policy: Policy, data: TrainingSet) -> dict[str, Any]:
    """A policy to store, under the table's own names for its classes and features."""
    features = ColumnNames(data.schema.names)
    codes = {}
    for code, own in policy.reason_codes.items():
        if left := [name for name in own.features if features.candidates(name)]:
            codes[code] = own.model_copy(update={"features": left})
    inherited = policy.model_copy(update={"reason_codes": codes})
    try:
        terms = checked_terms(inherited, data.schema, data.classes)
    except PetError as error:
        raise PetError(f"the policy does not suit this table: {error}") from None
    if extra := _other_columns(terms, data.schema, data.classes):
        log.info(f"The policy uses {listed(extra)}, which rows must have besides the features.")
    kept = inherited.model_dump(by_alias=True, exclude_defaults=True)
    return validated(Policy, kept | terms.written()).to_json()


def _other_columns(terms: Terms, schema: Schema, classes: Sequence[str]) -> dict[str, Kind | None]:
    """The columns that a policy reads beside the features."""
    columns: dict[str, Kind | None] = dict.fromkeys(terms.cost_table(classes).columns, "numeric")
    if rulebook := rulebook_of(terms, schema, classes):
        columns |= {name: reader.kind for name, reader in rulebook.columns.items()}
    features = ColumnNames(schema.names)
    return {name: kind for name, kind in columns.items() if not features.candidates(name)}


def _cost_columns(job: Job) -> dict[str, Kind | None]:
    """The columns that an inherited capacity's prices depend on."""
    if not (job.policy and job.policy.capacity and job.earlier):
        return {}
    earlier = job.earlier.model
    costed = job.policy.cost_table(earlier.classes).columns  # features too, which may be dropped
    kinds: dict[str, Kind | None] = dict.fromkeys(costed, "numeric")
    return kinds | {name: reader.kind for name, reader in deciding_columns(earlier).items()}


def _read(
    job: Job, settings: Hyperparameters, workers: Workers, origin: dict[str, Any]
) -> StreamedTable | tuple[LabelledTable, Inference | None]:
    """The rows to learn from, with a label for each. Adds where they are from to `origin`."""
    roles = job.roles
    earlier = job.earlier.model if job.earlier else None
    deciding = deciding_columns(earlier) if earlier else {}
    taken = *roles.kinds, *deciding, roles.target, roles.weight, roles.group, roles.time
    classes = earlier.classes if earlier else ()
    columns = ContextColumns(taken, classes, None, job.horizon)
    beside = {**columns.kinds, **_cost_columns(job), **roles.beside}
    roles = replace(roles, beside=beside, classes=classes)
    with explaining(job.origins):
        source = TrainingSource(job.data, roles, job.reading, workers, can_stream(settings))
        origin |= source.source.origin
        if streamed := stream(source, settings, columns.horizon, earlier is not None):
            for remark in streamed.remarks:
                log.info(remark)
            return streamed
        table = source.whole()
    table = columns.acted_on(table)
    if "time" in table.extras:
        columns.time = table.extras["time"].name
    table, inference = for_learning(
        table, columns.read(table), earlier, job.options.get("weights_are")
    )
    for remark in table.remarks:
        log.info(remark)
    if inference:
        log.info(inference.coverage)
    if job.earlier and inference and inference.is_inferred.any():
        log.info(
            f"{inference.is_inferred.sum():,} rows take inferred outcomes, drawn from the "
            f"probabilities that the table records for them, or else those of "
            f"{job.earlier.version}. The new model learns little that is new about such rows, and "
            "is measured on real outcomes only."
        )
    return table, inference


def _left_out(table: LabelledTable, inference: Inference | None) -> list[str]:
    """What was not learned from, or not by its real outcome."""
    weights = table.extras.get("weight")
    found = left_out_of(table.remarks, None if weights is None else weights.cast(float).to_numpy())
    if inference:
        n_inferred = inference.is_inferred.sum()
        found.append(f"{inference.coverage} Outcomes were inferred for {n_inferred:,} rows.")
    return found


def _read_test(
    job: Job, given: Any, data: TrainingSet, target: str
) -> tuple[ScannedTable, DecisionContext]:
    name = name_of(given) or "test"
    reading = replace(job.reading, table=None, query=None)
    rows = EvaluationData(given, reading, target, job.roles.weight or None, horizon=job.horizon)
    try:
        test, context = rows.read(data, optional=_cost_columns(job))
    except PetError as error:
        raise PetError(f"{name}: {error}") from None
    for remark in test.remarks:
        log.info(f"{name}: {remark}")
    return test, context


def _repriced(model: Model, job: Job, trained: TrainedModel, sample: LabelledTable) -> Model:
    """The model with its capacity priced on rows that the model which scores them has not seen.
    A large table keeps no such rows' cells, and there a `sample` of the others does as well."""
    if trained.rows and trained.population:
        rows = trained.rows
        scorer = trained.population.model
        weights = trained.population.weights
    else:
        rows = sample
        scorer = model
        weights = checked_weights(rows.extras.get("weight"), np.zeros(len(rows.labels)))
    if isinstance(rows, ScannedTable):
        cells = rows.blocks
    else:
        cells = Blocks([rows.columns([*model.schema.names, *_cost_columns(job)])])
    try:
        return repriced(model, scorer, cells, weights)
    except PetError as error:
        log.warning(
            f"Warning: the policy keeps its earlier prices, since {error}. Set them anew with "
            "`pet policy --capacity --data`."
        )
        return model


def train_version(
    rows: Any,
    name: str,
    roles: Roles,
    options: dict[str, Any],
    reading: ReadOptions,
    *,
    test: Any,
    like: str | None,
    costs: Any,
    keeps_policy: bool,
    horizon: str | None,
    show_schema: Callable[[TrainingSet, int], None],
    stage: Stage,
) -> LoadedVersion:
    """Read a table, fit and measure a model, and register it as the challenger.

    `options` are the learner's, where None is "not given". What is not given is inherited from the
    version `like`, its policy only if `keeps_policy`.
    """
    given = {option: value for option, value in options.items() if value is not None}
    policy = None if costs is None else validated(Policy, {"costs": costs})
    job = Job(rows, roles, given, reading, policy, horizon)
    if like is not None:
        job = _like(job, load_ref(Store(), like), keeps_policy)
    name = checked_name(name)
    calibrate = job.options.get("calibrate") is not False
    settings = settings_from(job.options | {"calibrate": calibrate})
    if settings.weights_are and not job.roles.weight:
        raise PetError("--weights-are describes the column of --weight; give that too")
    job = replace(job, roles=replace(job.roles, reads_text=reads_text(settings)))
    file = name_of(rows) or "a table in memory"
    origin: dict[str, Any] = {}
    read = _read(job, settings, stage(READING), origin)
    if isinstance(read, StreamedTable):
        table = read.sample
        data = read.outline
        n_rows = len(read.blocks)
        left_out = left_out_of(read.remarks)
    else:
        table, inference = read
        data = table.for_training()
        n_rows = len(data)
        left_out = _left_out(table, inference)
    if job.roles.drop:
        left_out.append(f"Left out {listed(job.roles.drop, 40)}, as was asked.")
    show_schema(data, n_rows)
    if constraints := checked_constraints(data, settings):
        log.info(constraints)
    stored_policy = _checked_policy(job.policy, data) if job.policy else None
    target = table.labels.name
    test_table, context = (None, None) if test is None else _read_test(job, test, data, target)
    store = Store(create=True)
    check_publishable(store, name)
    compare_with_champion(store, name, data)
    if isinstance(read, StreamedTable):
        trained = run_streamed(read, settings, test_table, stage, log.info, context)
        digest = read.identity.digest
    else:
        trained = run_experiment(
            table, data, settings, test_table, stage, log.info, inference, context
        )
        digest = digest_of(data)

    model = replace(trained.model, policy=stored_policy)
    if job.policy and job.policy.capacity:
        model = _repriced(model, job, trained, table)
    columns = StoredColumns(target=target, **{role: c.name for role, c in table.extras.items()})
    source = {
        "file": file if test is None else name_of(test),
        "weight": columns.weight,
        "time": columns.time,
        "training_file": file,
        "training_rows": n_rows,
    }
    if test is None:
        source |= {"hold_out": columns.hold_out, "group": columns.group}
    return _register(
        store,
        name,
        replace(trained, model=model),
        source,
        settings=settings.applied(),
        columns=columns,
        missing=data.schema.conventions.missing,
        data={"file": file, "rows": n_rows, "digest": digest} | origin,
        horizon=job.horizon,
        left_out=left_out,
    )


def train(
    data: Address | Any,
    name: str,
    *,
    target: str | None = None,
    test: Address | Any = None,
    categorical: Sequence[str] = (),
    numeric: Sequence[str] = (),
    date: Sequence[str] = (),
    text: Sequence[str] = (),
    drop: Sequence[str] = (),
    weight: str | None = None,
    group: str | None = None,
    time: str | None = None,
    like: str | None = None,
    costs: Any = None,
    horizon: str | None = None,
    reading: ReadOptions | None = None,
    n_jobs: int = -1,
    scheduler: str | None = None,
    **options: Any,
) -> int:
    """Train and register the challenger of `name`, as `pet train` does; return the version.

    `data` and `test` are each a path, an address on s3://, gs:// or az://, a `pet.Database` or a
    table in memory. `data` is read in batches, and need not fit in memory. `options` are the
    learner's, such as `method`, `seed` and `n_estimators`. Remarks go to the logger `registry`.

    >>> import registry
    >>> registry.train(fresh, "retrained", target="outcome", method="tree")
    1
    """
    from pet.cluster import connect

    kinds = {"categorical": categorical, "numeric": numeric, "date": date, "text": text}
    roles = replace(Roles.of(target or "", weight, group, drop, **kinds), time=time)
    with connect(scheduler) if scheduler else nullcontext() as cluster:
        made = train_version(
            data,
            name,
            roles,
            options,
            reading or ReadOptions(),
            test=test,
            like=like,
            costs=costs,
            keeps_policy=True,
            horizon=horizon,
            show_schema=lambda *_: None,
            stage=lambda _: Workers(n_jobs, cluster=cluster),
        )
    return made.version.number


def log_model(
    model: Any,
    name: str,
    *,
    test: tuple[Any, Any] | None = None,
    target: str | None = None,
    training_rows: Any = None,
    horizon: str | None = None,
) -> int:
    """Register a fitted estimator or a `pet.Model` as the challenger of `name`; return the version.

    `test` is (rows, labels) that it never saw, for metrics and the report. `target` names the
    label column for `pet evaluate` and `pet promote`. A bare `pet.Model` needs its
    `training_rows` too if it is to be promoted on evidence; an estimator remembers them.
    `horizon`, as in "90d", is how long after its decision an outcome is due.

    The checks are those of `pet train`. Test rows that were trained on are refused. A schema that
    would break the champion's callers, and a column that gives the label away in `test`, are
    warnings on the logger `registry`. Inside `mlflow.start_run()`, the version joins that run.

    >>> import registry
    >>> registry.log_model(classifier, "loans", test=(fresh, fresh["outcome"]))
    1
    """
    name = checked_name(name)
    fitted, fingerprints = fitted_model(model, training_rows)
    if horizon is not None:
        parse_span(horizon)
    trained = check_fitted(fitted, fingerprints, test)
    store = Store(create=True)
    check_publishable(store, name)
    compare_with_champion(store, name, fitted)
    given = getattr(model, "settings_", None)
    settings = given.applied() if given else {"method": fitted.method}
    target = target or getattr(model, "target_name_", None)
    columns = {"target": None if target is None else str(target)}
    made = _register(store, name, trained, {}, settings=settings, columns=columns, horizon=horizon)
    return made.version.number
