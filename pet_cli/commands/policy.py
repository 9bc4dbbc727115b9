"""`pet policy`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from pet.errors import PetError
from pet.sources.read_options import ReadOptions
from pet_cli import options as shared
from pet_cli.console import say, say_warnings, tell, tell_json


@shared.with_reading
def policy(
    ref: shared.Ref,
    costs: Annotated[Path, Option(help="A JSON file of {action: {class: cost}}.")],
    reading: ReadOptions,
    capacity: shared.Capacity = None,
    data: Annotated[
        Path | None, Option(help="Recent rows to price the capacity on; they need no labels.")
    ] = None,
    as_json: shared.AsJson = False,
) -> None:
    """Register a challenger with the same trees and a stored policy."""
    from pet.decisions.policy import describe_policy
    from pet.scoring.batches import FileJob
    from pet.scoring.options import parse_capacity, parse_options
    from pet.scoring.pricing import make_policy
    from pet.scoring.query import Query
    from pet_cli.commands.batch import named_files
    from registry.derive import register_policy
    from registry.loading import load_ref
    from registry.store import Store

    if bool(capacity) != (data is not None):
        raise PetError("--capacity and --data go together: give both or neither")
    given = {"costs": shared.read_costs(costs), "capacity": parse_capacity(capacity or ())}
    options = parse_options("decide", given)
    loaded = load_ref(store := Store(), ref)
    job = FileJob(Query(loaded.model, options))
    files = named_files(data, job.tally.remarks) if data else {}
    parts = (
        part for path, name in files.items() for part in job.parts_of_file(path, reading, name)
    )
    stored = make_policy(job.query, (part.read for part in parts if part.read) if data else None)
    for remark in job.tally.remarks:
        say(remark)
    say_warnings(job.tally.warnings)
    made = register_policy(store, loaded, replace(loaded.model, policy=stored))
    if as_json:
        tell_json(made.head | made.stamp | {"policy": stored})
        return
    tell(f"Registered {made.version} as the challenger, with the trees of {loaded.version}.")
    for sentence in describe_policy(made.model):
        tell(sentence)
