"""`pet train`, `pet policy` and `pet recalibrate`."""

import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pet.errors import PetError
from pet.report.text import table
from pet.sources.connections import Database
from pet_cli import options as shared
from pet_cli.commands.papers import PaperOptions
from pet_cli.console import progress, say, tell, tell_json
from pet_cli.options import AsJson, Column, ColumnList, Reading, Ref, Table, names, read_costs

if TYPE_CHECKING:
    from pet.tables.training_set import TrainingSet

MAX_CLASSES = 10  # in a remark


def _settings(
    *,
    method: str | None = None,
    seed: int | None = None,
    trees: int | None = None,
    calibrate: bool | None = None,
    priors: shared.Priors = None,
    weights_are: shared.WeightsAre = None,
    max_leaves: int | None = None,
    class_: str | None = None,
    increasing: ColumnList = None,
    decreasing: ColumnList = None,
    no_constraints: bool = False,
    of_papers: PaperOptions,
) -> dict[str, Any]:
    """The learner's options.

    Args:
        method: auto (default), bag, tree, c4.5, c4.5-l, c4.4, c4.4-x, c4.5-b, c4.4-b, id3, multi-id3.
        seed: One seed gives one model. Default 0.
        trees: In a bag.
        calibrate: On by default.
        max_leaves: For tree. Default 32.
        class_: The class that is constrained.
        increasing: Its probability never falls with these.
        decreasing: It never rises with these.
        no_constraints: Inherit none with --like.
    """  # noqa: E501
    from pet.scoring.options import parse_priors

    directions = {"increasing": names(increasing), "decreasing": names(decreasing)}
    is_constrained = any(directions.values())
    if is_constrained and no_constraints:
        raise PetError("give constraints or --no-constraints, not both")
    if class_ is not None and not is_constrained:
        raise PetError("--class names the class of --increasing or --decreasing; give one of them")
    constraints = {"of_class": class_, **directions} if is_constrained else None
    return of_papers | {
        "method": method and method.strip().lower(),
        "seed": seed,
        "n_estimators": trees,
        "calibrate": calibrate,
        "priors": None if priors is None else parse_priors(priors),
        "weights_are": weights_are,
        "max_leaves": max_leaves,
        "constraints": {} if no_constraints else constraints,
    }


def _say_schema(data: "TrainingSet", n_rows: int) -> None:
    from pet.report.summaries import schema_table

    say(schema_table(data.schema))
    shares = zip(data.classes, data.class_weights / data.class_weights.sum(), strict=True)
    classes = [f"{name} {share:.1%}" for name, share in shares]
    more = f" and {len(classes) - MAX_CLASSES} more" if len(classes) > MAX_CLASSES else ""
    say(f"{n_rows:,} rows. Classes: {', '.join(classes[:MAX_CLASSES])}{more}.")


def train(
    file: Table,
    *,
    name: str,
    roles: shared.ColumnRoles,
    test: shared.OtherTable = None,
    test_table: str | None = None,
    test_query: str | None = None,
    time: Column = None,
    group: Column = None,
    like: str | None = None,
    costs: Path | None = None,
    no_policy: bool = False,
    horizon: shared.Horizon = None,
    no_weight: shared.NoWeight = False,
    no_group: shared.NoGroup = False,
    jobs: shared.Jobs = -1,
    scheduler: shared.Scheduler = None,
    as_json: AsJson = False,
    reading: Reading,
    settings: Annotated[dict[str, Any], _settings],
) -> None:
    """Train a model and register it as the challenger.

    Args:
        name: The name to register it under.
        test: Measure on this table, not a hold-out.
        test_table: Or on this table, of the database of --test or else of FILE.
        test_query: Or on this query's rows.
        time: Hold out the latest rows.
        group: Keep these rows together.
        like: Reuse the features, method and options of this version, as in NAME@v3.
        costs: Store these costs as its policy.
        no_policy: Inherit none with --like.
    """
    from pet.cluster import connect
    from pet.compiled import has_compiled
    from pet.learners.factory import Workers
    from registry.evidence import stored_metrics
    from registry.training import READING, train_version

    weight = shared.chosen("weight", roles.weight, no_weight)
    roles = replace(roles, weight=weight, group=shared.chosen("group", group, no_group), time=time)
    if costs and no_policy:
        raise PetError("give --costs or --no-policy, not both")
    is_named = test_table is not None or test_query is not None
    test_rows = Database(test or file, test_table, test_query) if is_named else test
    with connect(scheduler) if scheduler else nullcontext() as cluster, progress() as start:

        def stage(title: str) -> Workers:
            if not sys.stderr.isatty() and title != READING:  # a bad file gets one line
                say(f"{title}...")
            return Workers(jobs, start(title), cluster)

        made = train_version(
            file,
            name,
            roles,
            settings,
            reading,
            test=test_rows,
            like=like,
            costs=read_costs(costs),
            keeps_policy=not no_policy,
            horizon=horizon,
            show_schema=_say_schema,
            stage=stage,
        )
    if has_compiled():  # then `pet serve` would have to, while its first request waits
        from service.models.warming import warm

        warm(made.model)
    version = made.version
    if as_json:
        about = {"method": version.method, "checksum": version.checksum, "run_id": version.run_id}
        found = made.describe().model_dump(include={"priors", "metrics", "measured_on", "warnings"})
        tell_json({"name": name, "version": version.number} | about | found)
    else:
        tell(f"{stored_metrics(made)}\nRegistered {version} as the challenger.")
        if not made.about.warnings:
            say(f"To serve it: pet promote {name} {version.number}")


def policy(
    ref: Ref,
    reading: Reading,
    file: Path | None = None,
    costs: Path | None = None,
    capacity: shared.Capacity = None,
    data: shared.OtherTable = None,
    as_json: AsJson = False,
) -> None:
    """Register a challenger with the same trees and a stored policy.

    Args:
        file: A YAML file with the whole policy.
        costs: Or a JSON file of {action: {class: cost}}; the stored rules and grades stay.
        data: Recent rows to price the capacity and try the rules on; they need no labels.
    """
    from pet.decisions.policy import describe_policy
    from pet.scoring.options import parse_capacity
    from registry.derive import set_policy_on_files

    shares = parse_capacity(capacity or ())
    with progress():
        source, made = set_policy_on_files(ref, read_costs(costs), shares, file, data, reading)
    if as_json:
        tell_json(made.head | made.stamp | {"policy": made.model.policy})
    else:
        tell(f"Registered {made.version} as the challenger, with the trees of {source.version}.")
        tell("\n".join(describe_policy(made.model)))


def recalibrate(ref: Ref, file: Table, labelled: shared.Labelled, as_json: AsJson = False) -> None:
    """Register a challenger with the same trees, calibrated on recent labelled rows."""
    from pet.evaluation.evaluation_data import EvaluationData
    from pet.metrics import NAMES
    from registry.derive import register_recalibrated

    with progress():
        source, made, old = register_recalibrated(ref, EvaluationData(file, **labelled))
    before = old.metrics()
    after = made.about.metrics
    if as_json:
        found = {"source": source.version.number, "before": before, "metrics": after}
        found |= made.describe().model_dump(include={"measured_on"})
        tell_json({"name": made.version.name} | made.stamp | found)
        return
    tell(f"Before: {old.verdict()}\n")
    rows = [
        (label, f"{before[f'test_{name}']:.4f}", f"{after[f'test_{name}']:.4f}")
        for name, label in NAMES.items()
    ]
    tell(table((f"on {len(old.labels):,} rows", "before", "after, out of fold"), rows))
    if made.basis and made.basis.coverage:
        tell(made.basis.coverage)
    tell(f"Registered {made.version} as the challenger, with the trees of {source.version}.")
    say(f"To serve it: pet promote {made.version.name} {made.version.number} --data FILE")
