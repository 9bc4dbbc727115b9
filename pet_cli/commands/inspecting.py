"""`pet models`, `pet show` and `pet evaluate`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from pet.report.text import table
from pet.sources.overwriting import refuse_overwriting
from pet_cli.console import progress, say, tell, tell_json
from pet_cli.options import (
    AsJson,
    Column,
    ColumnList,
    Labelled,
    Ref,
    Report,
    Table,
    names,
    read_costs,
)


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
    policy: bool = False,
    as_json: AsJson = False,
) -> None:
    """Print a model's schema, metrics, and tree or rules.

    Args:
        depth: Levels to print. Default: all of a small tree, else 3.
        tree: Which tree, from 0. A correction's follow the bag's.
        rules: Print a rule for each leaf.
        policy: Print only the stored policy, as a file for `pet policy`.
    """
    from pet.decisions.policy_file import policy_terms, policy_text
    from registry.evidence import show_version

    found = show_version(ref, tree, depth, rules)
    if policy and as_json:
        tell_json(policy_terms(found.loaded.model))
    elif policy:
        print(policy_text(found.loaded.model))
    elif as_json:
        tell_json(found.to_dict())
    else:
        tell(found)


def evaluate(
    ref: Ref,
    file: Table,
    labelled: Labelled,
    by: ColumnList = None,
    costs: Path | None = None,
    class_: str | None = None,
    time: Column = None,
    report: Report = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model on labelled rows.

    Args:
        by: Measure each segment of these columns, and find their proxies. A+B crosses two.
        costs: A JSON file of costs. Default: the stored policy.
        class_: The class to judge. Default: the rarer of two, or the worst.
        time: The decisions' dates. Default: as in training.
    """
    from pet.evaluation.evaluation_data import EvaluationData
    from registry.evidence import evaluate_version

    refuse_overwriting([report], [file, costs])
    data = EvaluationData(file, time=time, **labelled)
    with progress():
        loaded, found = evaluate_version(ref, data, names(by), read_costs(costs), class_)
    if report:
        write_report(report, found.report(str(loaded.version)))
    if as_json:
        pack = {"validation": found.validation.to_dict()} if report else {}
        tell_json({"name": loaded.version.name} | loaded.stamp | found.to_dict() | pack)
    else:
        tell(found)
