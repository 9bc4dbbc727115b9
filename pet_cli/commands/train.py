"""`pet train`, and `pet tests` for choosing the splits to force."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pet.errors import PetError
from pet.report.text import table
from pet.sources.read_options import ReadOptions
from pet_cli import options as shared
from pet_cli.console import progress, say, stored_metrics, tell, tell_json

if TYPE_CHECKING:
    from pet.learners.factory import Workers
    from pet.tables.training_set import TrainingSet
    from pet.training.table import Roles
    from registry.artifact import LoadedVersion
    from registry.train import Job

METHODS = "auto (default), bag, tree, c4.5, c4.5-l, c4.4, c4.4-x, c4.5-b, c4.4-b, id3, multi-id3."


def _roles(
    target: shared.Target = None,
    categorical: Annotated[shared.Names, Option(metavar="A,B", help="Categories.")] = None,
    numeric: Annotated[shared.Names, Option(metavar="A,B", help="Numbers.")] = None,
    date: Annotated[shared.Names, Option(metavar="A,B", help="Dates.")] = None,
    drop: Annotated[shared.Names, Option(metavar="A,B", help="Columns to leave out.")] = None,
    weight: shared.Weight = None,
) -> "Roles":
    from pet.training.table import Roles

    given = {"categorical": categorical, "numeric": numeric, "date": date, "drop": drop}
    return Roles.of(target or "", weight, None, **{k: shared.names(v) for k, v in given.items()})


with_roles = shared.with_group("roles", _roles)


def _level(text: str) -> Any:
    """'age<=30' forces one test on a level; a JSON object, one for each branch above."""
    from pet.sources.text import parse_json

    return parse_json(text.encode()) if text.lstrip().startswith("{") else text


def _settings(
    method: Annotated[str | None, Option(help=METHODS)] = None,
    seed: Annotated[int | None, Option(help="One seed gives one model. Default 0.")] = None,
    trees: Annotated[int | None, Option("--trees", "--n-estimators", help="In a bag.")] = None,
    calibrate: Annotated[bool | None, Option(help="On by default.", show_default=False)] = None,
    priors: shared.Priors = None,
    weights_are: shared.WeightsAre = None,
    min_cases: Annotated[float | None, Option(help="The least weight in two branches.")] = None,
    max_leaves: Annotated[int | None, Option(help="For tree. Default 32.")] = None,
    level: Annotated[str | None, Option(help="For c4.4-x: a chi-square level, or cv.")] = None,
    prune: Annotated[bool | None, Option(help="For id3 and multi-id3.", show_default=False)] = None,
    combine: Annotated[str | None, Option(help="For multi-id3: average or vote.")] = None,
    tree_weights: Annotated[str | None, Option(help="For multi-id3: equal or held-out.")] = None,
    force_test: Annotated[
        list[str] | None,
        Option(metavar="TEST", help="Split on this first, as in region or 'age<=30'; repeatable."),
    ] = None,
    of_class: Annotated[
        str | None, Option("--class", help="The class that is constrained.")
    ] = None,
    increasing: Annotated[
        shared.Names, Option(metavar="A,B", help="Its probability never falls with these.")
    ] = None,
    decreasing: Annotated[
        shared.Names, Option(metavar="A,B", help="It never rises with these.")
    ] = None,
    no_constraints: Annotated[
        bool, Option("--no-constraints", help="Inherit none with --like.")
    ] = False,
) -> dict[str, Any]:
    from pet.scoring.options import parse_priors

    directions = {"increasing": shared.names(increasing), "decreasing": shared.names(decreasing)}
    is_constrained = any(directions.values())
    if is_constrained and no_constraints:
        raise PetError("give constraints or --no-constraints, not both")
    if of_class is not None and not is_constrained:
        raise PetError("--class names the class of --increasing or --decreasing; give one of them")
    constraints = {"of_class": of_class, **directions} if is_constrained else None
    return {
        "method": method and method.strip().lower(),
        "seed": seed,
        "n_estimators": trees,
        "calibrate": calibrate,
        "priors": None if priors is None else parse_priors(priors),
        "weights_are": weights_are,
        "min_cases": min_cases,
        "max_leaves": max_leaves,
        "level": level,
        "prune": prune,
        "combine": combine,
        "tree_weights": tree_weights,
        "forced_tests": [_level(text) for text in force_test or ()] or None,
        "constraints": {} if no_constraints else constraints,
    }


def _say_schema(data: "TrainingSet") -> None:
    from pet.explanations.summary import schema_rows

    say(table(("feature", "type", "values"), schema_rows(data.schema)))
    shares = zip(data.classes, data.class_weights / data.class_weights.sum(), strict=True)
    classes = [f"{name} {share:.1%}" for name, share in shares]
    more = f" and {len(classes) - 10} more" * (len(classes) > 10)
    say(f"{len(data):,} rows. Classes: {', '.join(classes[:10])}{more}.")


def run_job(job: "Job", jobs: int = -1, scheduler: str | None = None) -> "LoadedVersion":
    from pet.cluster import connect
    from pet.learners.factory import Workers
    from registry import train as training

    with ExitStack() as stack:
        cluster = stack.enter_context(connect(scheduler)) if scheduler else None
        start = stack.enter_context(progress())

        def stage(title: str) -> "Workers":
            if not sys.stderr.isatty():
                say(f"{title}...")
            return Workers(jobs, start(title), cluster)

        return training.train(job, _say_schema, stage)


@shared.with_reading
@shared.with_group("settings", _settings)
@with_roles
def train(
    file: shared.Table,
    name: Annotated[str, Option(help="The name to register it under.")],
    roles: "Roles",
    settings: dict[str, Any],
    reading: ReadOptions,
    test: Annotated[Path | None, Option(help="Measure on this file, not a hold-out.")] = None,
    time: Annotated[str | None, Option(metavar="COL", help="Hold out the latest rows.")] = None,
    group: Annotated[str | None, Option(metavar="COL", help="Keep these rows together.")] = None,
    like: Annotated[
        str | None, Option(metavar="REF", help="Reuse a version's features, method and options.")
    ] = None,
    costs: Annotated[Path | None, Option(help="Store these costs as its policy.")] = None,
    no_policy: Annotated[bool, Option("--no-policy", help="Inherit none with --like.")] = False,
    horizon: shared.Horizon = None,
    no_weight: shared.NoWeight = False,
    no_group: shared.NoGroup = False,
    jobs: shared.Jobs = -1,
    scheduler: shared.Scheduler = None,
    as_json: shared.AsJson = False,
) -> None:
    """Train a model and register it as the challenger."""
    from registry import train as training
    from registry.loading import load_ref
    from registry.store import Store

    weight = shared.chosen("weight", roles.weight, no_weight)
    group = shared.chosen("group", group, no_group)
    roles = replace(roles, weight=weight, group=group, time=time)
    if costs and no_policy:
        raise PetError("give --costs or --no-policy, not both")
    policy = {"costs": shared.read_costs(costs)} if costs else {} if no_policy else None
    job = training.Job(file, name, roles, settings, reading, test, policy=policy, horizon=horizon)
    if like is not None:
        job = training.like(job, load_ref(Store(), like))
    if job.options.get("calibrate") is None:
        job = replace(job, options=job.options | {"calibrate": True})
    made = run_job(job, jobs, scheduler)
    version = made.version
    if as_json:
        about = {"method": version.method, "checksum": version.checksum, "run_id": version.run_id}
        found = made.describe().model_dump(include={"priors", "metrics", "measured_on", "warnings"})
        tell_json({"name": name, "version": version.number} | about | found)
    else:
        tell(stored_metrics(made))
        tell(f"Registered {version} as the challenger.")
        if not made.about.warnings:
            say(f"To serve it: pet promote {name} {version.number}")


@shared.with_reading
@with_roles
def tests(
    file: shared.Table,
    roles: "Roles",
    reading: ReadOptions,
    at: Annotated[
        list[str] | None,
        Option(metavar="CONDITION", help="Go down a branch, as in region=north; repeatable."),
    ] = None,
    as_json: shared.AsJson = False,
) -> None:
    """Rank the tests at a node by gain, for --force-test."""
    from pet.learners.multi_id3 import tests_at
    from pet.sources.writing import WRITERS
    from pet.training.table import checked_training_set

    ranked = tests_at(checked_training_set(file, roles, reading, say), at or ())
    if as_json:
        tell_json(ranked.to_dicts())
    else:
        with WRITERS["csv"](sys.stdout.buffer) as write:
            write(ranked)
