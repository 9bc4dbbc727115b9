"""`pet models`, `pet show` and `pet evaluate`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pet.errors import PetError
from pet.report.text import table
from pet.sources.overwriting import refuse_overwriting
from pet_cli.console import say, tell, tell_json
from pet_cli.options import AsJson, ColumnList, Labelled, Ref, Report, Table, names, read_costs

if TYPE_CHECKING:
    from pet.tables.schema import Schema
    from registry.artifact import LoadedVersion


def schema_table(schema: "Schema") -> str:
    from pet.explanations.summary import schema_rows

    return table(("feature", "type", "values"), schema_rows(schema))


def stored_metrics(loaded: "LoadedVersion") -> str:
    from pet.report.summaries import metrics_table

    return str(metrics_table(loaded.about.metrics, loaded.basis, loaded.model))


def write_report(path: Path, page: str) -> None:
    from pet.atomic import whole_file

    with whole_file(path) as file:
        file.write(page.encode())


def models(as_json: AsJson = False) -> None:
    """List the registered models, with their aliases."""
    from registry.loading import is_pet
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
    ref: Ref,
    depth: Annotated[int | None, Option(min=0)] = None,
    tree: Annotated[int, Option(min=0)] = 0,
    rules: bool = False,
    as_json: AsJson = False,
) -> None:
    """Print a model's schema, metrics, and tree or rules.

    Args:
        depth: Levels to print. Default: all of a small tree, else 3.
        tree: Which tree, from 0. A correction's follow the bag's.
        rules: Print a rule for each leaf.
    """
    from pet.decisions.policy import describe_policy
    from pet.explanations.rules import outline, rule
    from pet.explanations.summary import (
        correction_summary,
        node_summary,
        shown_class,
        size_in_words,
    )
    from registry.loading import load_ref
    from registry.store import Store

    loaded = load_ref(Store(), ref)
    model = loaded.model
    forest = model.forest
    if tree >= model.n_trees:
        raise PetError(f"the trees are numbered from 0 to {model.n_trees - 1}")
    corrects = tree >= forest.n_trees
    trees = model.corrector if corrects and model.corrector else model
    place = tree - forest.n_trees if corrects else tree
    if depth is None:
        depth = 64 if corrects or (forest.n_trees == 1 and forest.n_leaves <= 64) else 3
    summary = correction_summary if corrects else node_summary
    nodes: list[dict[str, Any]] = [
        {"depth": line.depth, "condition": rule(trees, line.node) if rules else line.condition}
        | summary(model, line.node, shown_class(model))
        for line in outline(trees, place, depth, trees.forest.n_nodes)
        if line.is_last or not rules
    ]
    if as_json:
        tell_json(loaded.describe().model_dump() | {"rules" if rules else "tree": nodes})
        return
    calibrated = "calibrated" if model.calibrator else "not calibrated"
    tell(f"{loaded.version}: {model.method}, {size_in_words(model)}, {calibrated}")
    tell(f"classes: {', '.join(model.classes)}\nchecksum: {model.checksum}\n")
    tell(schema_table(model.schema) + "\n")
    for said in filter(None, (model.constraints, "\n".join(describe_policy(model)))):
        tell(f"{said}\n")
    if (horizon := loaded.about.horizon) is not None:
        tell(f"Outcomes are due within the horizon {horizon}.\n")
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


def evaluate(
    ref: Ref,
    file: Table,
    labelled: Labelled,
    by: ColumnList = None,
    costs: Path | None = None,
    class_: str | None = None,
    report: Report = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model on labelled rows.

    Args:
        by: Measure each segment of these columns.
        costs: A JSON file of costs. Default: the stored policy.
        class_: The class to judge. Default: the rarer of two, or the worst.
    """
    from pet.evaluation.evaluation_data import EvaluationData
    from registry.evidence import evaluate_version

    refuse_overwriting([report], [file, costs])
    data = EvaluationData(file, **labelled)
    loaded, found = evaluate_version(ref, data, names(by), read_costs(costs), class_)
    if report:
        write_report(report, found.report(str(loaded.version)))
    if as_json:
        tell_json({"name": loaded.version.name} | loaded.stamp | found.to_dict())
    else:
        tell(found)
