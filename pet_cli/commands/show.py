"""`pet models`, `pet show` and `pet evaluate`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pet.errors import PetError
from pet.files.read_options import ReadOptions
from pet_cli import options as shared
from pet_cli.console import metrics_table, say, say_warnings, stored_metrics, table, tell, tell_json

if TYPE_CHECKING:
    from registry.roles import Columns


def models(as_json: shared.AsJson = False) -> None:
    """List the registered models, with their aliases."""
    from registry.fetching import is_pet
    from registry.lookup import list_models
    from registry.store import Store

    store = Store()
    found = list_models(store, partial(is_pet, store))
    if as_json:
        tell_json({"models": found})
    elif not found:
        say("There are no models yet. Train one with `pet train`.")
    else:
        rows = [
            (
                model["name"],
                len(model["versions"]),
                model["versions"][-1],
                ", ".join(f"{alias}: {number}" for alias, number in model["aliases"].items()),
            )
            for model in found
        ]
        tell(table(("name", "versions", "newest", "aliases"), rows))


def show(
    ref: shared.Ref,
    depth: Annotated[
        int | None, Option(min=0, help="Levels to print. Default: all of a small tree, else 3.")
    ] = None,
    tree: Annotated[
        int, Option(min=0, help="Which tree, from 0. A correction's follow the bag's.")
    ] = 0,
    rules: Annotated[bool, Option("--rules", help="Print a rule for each leaf.")] = False,
    as_json: shared.AsJson = False,
) -> None:
    """Print a model's schema, metrics, and tree or rules."""
    from pet.decisions.policy import describe_policy
    from pet.explanations.rules import outline, rule
    from pet.explanations.summary import (
        correction_summary,
        node_summary,
        schema_rows,
        shown_class,
        size_in_words,
    )
    from registry.loading import load_ref
    from registry.store import Store

    loaded = load_ref(Store(), ref)
    model, forest = loaded.model, loaded.model.forest
    if tree >= model.n_trees:
        raise PetError(f"the trees are numbered from 0 to {model.n_trees - 1}")
    corrects = tree >= forest.n_trees
    trees = model.corrector if corrects and model.corrector else model
    if depth is None:
        depth = 64 if corrects or (forest.n_trees == 1 and forest.n_leaves <= 64) else 3
    summary = correction_summary if corrects else node_summary
    nodes: list[dict[str, Any]] = [
        {"depth": line.depth, "condition": rule(trees, line.node) if rules else line.condition}
        | summary(model, line.node, shown_class(model))
        for line in outline(trees, tree - corrects * forest.n_trees, depth, trees.forest.n_nodes)
        if line.is_last or not rules
    ]
    if as_json:
        tell_json(loaded.describe().model_dump() | {"rules" if rules else "tree": nodes})
        return
    calibrated = "calibrated" if model.calibrator else "not calibrated"
    tell(f"{loaded.version}: {model.method}, {size_in_words(model)}, {calibrated}")
    tell(f"classes: {', '.join(model.classes)}\nchecksum: {model.checksum}\n")
    tell(table(("feature", "type", "values"), schema_rows(model.schema)) + "\n")
    for said in filter(None, (model.constraints, "\n".join(describe_policy(model)))):
        tell(f"{said}\n")
    if derived := loaded.describe().derived_features:
        tell(f"The correction also derives {'; '.join(derived)}.\n")
    warnings = (f"Warning: {warning}" for warning in loaded.about.warnings)
    tell("\n".join([stored_metrics(loaded), *warnings]) + "\n")
    if corrects:
        tell(f"Tree {tree} is one of the correction's, with what it adds to the log-odds.")
    elif forest.n_trees > 1:
        tell(f"Tree {tree} of {forest.n_trees}, with its own estimates before calibration.")
    tell(f"Counts are {model.counts_are}.")
    for node in nodes:
        indent = "" if rules else "|  " * node["depth"]
        name = node["class_name"]
        estimate = (
            f"log-odds({name}) {node['adds']:+.4f}"
            if corrects
            else f"P({name}) = {node['probability']:.3f}"
        )
        tell(f"{indent}{node['condition']}: {estimate}  [{node['counts']}]")


@shared.with_reading
@shared.with_columns
def evaluate(
    ref: shared.Ref,
    file: shared.Table,
    reading: ReadOptions,
    columns: "Columns",
    report: Annotated[Path | None, Option(help="Write an HTML report here.")] = None,
    as_json: shared.AsJson = False,
) -> None:
    """Measure a model on labelled rows."""
    from pet.atomic import whole_file
    from pet.tables.encoding import count_warnings
    from registry.evidence import evaluate_version
    from registry.loading import load_ref
    from registry.store import Store

    shared.refuse_overwriting([report], [file])
    loaded = load_ref(store := Store(), ref)
    found = evaluate_version(store, loaded, file, columns, reading)
    say_warnings(count_warnings(found.assessment.warnings))
    if (overlap := found.overlap) and overlap.is_excessive:
        say(f"Warning: {overlap.share:.0%} of these rows were trained on, so the metrics flatter.")
    for warning in found.warnings:
        say(f"Warning from its training: {warning}")
    if report is not None:
        with whole_file(report) as page:
            page.write(found.report(str(loaded.version)).encode())
    if as_json:
        tell_json({"name": loaded.version.name} | loaded.stamp | found.to_dict())
        return
    tell(metrics_table(found.metrics, found.measured_on, loaded.model))
    if interval := found.log_loss_interval:
        counted = found.assessment.units.cases is not None
        unit = "groups" if found.measured_on.group else "cases" if counted else "rows"
        tell(f"Log-loss is {interval[0]:.4f} to {interval[1]:.4f} (90%, resampling {unit}).")
