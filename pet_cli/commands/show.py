"""`pet models` and `pet show`."""

from functools import partial
from typing import Annotated, Any

from typer import Option

from pet.errors import PetError
from pet.report.text import table
from pet_cli import options as shared
from pet_cli.console import say, stored_metrics, tell, tell_json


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
    model = loaded.model
    forest = loaded.model.forest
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
