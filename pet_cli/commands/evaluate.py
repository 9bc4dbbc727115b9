"""`pet evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from pet.sources.read_options import ReadOptions
from pet_cli import options as shared
from pet_cli.console import say, say_warnings, tell, tell_json

if TYPE_CHECKING:
    from registry.roles import Columns


@shared.with_reading
@shared.with_columns
def evaluate(
    ref: shared.Ref,
    file: shared.Table,
    reading: ReadOptions,
    columns: "Columns",
    by: Annotated[
        shared.Names, Option(metavar="COL", help="Measure each of its segments; may be repeated.")
    ] = None,
    costs: Annotated[
        Path | None, Option(help="A JSON file of costs. Default: the stored policy.")
    ] = None,
    class_name: Annotated[
        str | None,
        Option("--class", help="The class to judge. Default: the rarer of two, or the worst."),
    ] = None,
    report: Annotated[Path | None, Option(help="Write an HTML report here.")] = None,
    as_json: shared.AsJson = False,
) -> None:
    """Measure a model on labelled rows."""
    from pet.atomic import whole_file
    from pet.evaluation.missing_outcomes import HORIZON_ADVICE
    from pet.tables.encoding import count_warnings
    from registry.evidence import evaluate_version
    from registry.loading import load_ref
    from registry.store import Store

    shared.refuse_overwriting([report], [file, costs])
    loaded = load_ref(store := Store(), ref)
    found = evaluate_version(
        store, loaded, file, columns, reading, by=shared.names(by),
        costs=shared.read_costs(costs) if costs else None, class_=class_name,
    )  # fmt: skip
    say_warnings(count_warnings(found.assessment.warnings))
    if (overlap := found.overlap) and overlap.is_excessive:
        say(f"Warning: {overlap.share:.0%} of these rows were trained on, so the metrics flatter.")
    if found.assessment.labelled is not found.assessment:
        say(f"Warning: too many outcomes are open to trust the metrics. {HORIZON_ADVICE}.")
    for warning in found.warnings:
        say(f"Warning from its training: {warning}")
    if report is not None:
        with whole_file(report) as page:
            page.write(found.report(str(loaded.version)).encode())
    if as_json:
        tell_json({"name": loaded.version.name} | loaded.stamp | found.to_dict())
        return
    tell(found)
