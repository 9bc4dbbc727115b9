"""`pet monitor`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from pet.sources.read_options import ReadOptions
from pet_cli import options as shared
from pet_cli.console import tell, tell_json


@shared.with_reading
def monitor(
    ref: shared.Ref,
    reading: ReadOptions,
    file: Annotated[
        Path | None, Argument(help="Rows to score, with or without labels. Default: the log.")
    ] = None,
    outcomes: Annotated[
        Path | None, Option(help="A table of id or decision_id, and the target, for the log.")
    ] = None,
    since: Annotated[
        str | None, Option(metavar="TIME", help="Read the log from a date, or a span such as 7d.")
    ] = None,
    horizon: shared.Horizon = None,
    weights_are: shared.WeightsAre = None,
    by: Annotated[
        shared.Names, Option(metavar="COL", help="Judge each of its segments; may be repeated.")
    ] = None,
    ignore: Annotated[
        shared.Names, Option(metavar="COL", help="Raise nothing on this feature; may be repeated.")
    ] = None,
    target: shared.Target = None,
    id_column: Annotated[
        str | None, Option("--id", metavar="COL", help="The outcomes' ids, if not in 'id'.")
    ] = None,
    report: Annotated[Path | None, Option(help="Write an HTML page here.")] = None,
    as_json: shared.AsJson = False,
) -> None:
    """Compare recent rows with training. The status is 3 for a finding, and 4 for no verdict."""
    from pet.atomic import whole_file
    from registry import monitoring

    shared.refuse_overwriting([report], [file, outcomes])
    found = monitoring.monitor(
        ref,
        file,
        outcomes=outcomes,
        since=since,
        horizon=horizon,
        weights_are=weights_are,
        by=shared.names(by),
        ignore=shared.names(ignore),
        target=target,
        id=id_column,
        reading=reading,
    )
    if report is not None:
        with whole_file(report) as page:
            page.write(found.report().encode())
    if as_json:
        tell_json(found.to_dict())
    else:
        tell(found)
    raise Exit(found.status)
