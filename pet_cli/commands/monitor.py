"""`pet monitor`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from pet.errors import PetError
from pet.files.read_options import ReadOptions
from pet_cli import options as shared
from pet_cli.console import say, table, tell, tell_json

if TYPE_CHECKING:
    from pet.monitoring.review import Review
    from pet.monitoring.sources import LogRows
    from registry.artifact import LoadedVersion

FOUND = 3  # the exit status


def _log_rows(
    loaded: "LoadedVersion",
    since: str | None,
    outcomes: Path | None,
    target: str | None,
    id_column: str | None,
    by: list[str],
    reading: ReadOptions,
) -> "LogRows":
    from pet.monitoring.sources import LogRows
    from pet.records.outcomes import KEY_COLUMNS, Outcomes
    from pet.records.periods import parse_time
    from pet.records.reading import log_folder, read_log

    model, name, folder = loaded.model, loaded.version.name, log_folder()
    start = None if since is None else parse_time(since)
    records = read_log(folder, name, start)
    if outcomes is None:
        return LogRows(model, loaded.version.number, records, by=by)
    if target is None:
        raise PetError("name the column of outcomes with --target")
    known = Outcomes(
        outcomes, target, model.classes, read_log(folder, name, columns=KEY_COLUMNS),
        schema=model.schema, reading=reading, since=start, id_column=id_column,
    )  # fmt: skip
    for remark in known.remarks:
        say(remark)
    return LogRows(model, loaded.version.number, records, known, by)


def _text(found: "Review", reference: str) -> str:
    from pet.report.monitoring_tables import summary, tables

    parts = ["\n".join([summary(found, reference), *(f"- {f.sentence}" for f in found.findings)])]
    for each in tables(found):
        parts.append(f"{each.title}\n{table(each.header, each.rows)}\n{each.caption}".strip())
    return "\n\n".join([*parts, "\n".join(found.notes)]).strip()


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
    by: Annotated[
        shared.Names, Option(metavar="COL", help="Judge each of its segments; may be repeated.")
    ] = None,
    target: shared.Target = None,
    id_column: Annotated[
        str | None, Option("--id", metavar="COL", help="The outcomes' ids, if not in 'id'.")
    ] = None,
    report: Annotated[Path | None, Option(help="Write an HTML page here.")] = None,
    as_json: shared.AsJson = False,
) -> None:
    """Compare recent rows with training. The status is 3 if anything is found."""
    from pet.atomic import whole_file
    from pet.files.reading import TableFile
    from pet.monitoring.review import Training, review
    from pet.monitoring.sources import FileRows
    from pet.report.monitoring import monitoring_page
    from registry.loading import load_ref
    from registry.store import Store

    if file and (outcomes or since):
        raise PetError(
            "--outcomes and --since apply to the decision log; a file is read whole, with its "
            "outcomes in the target column"
        )
    if id_column and not outcomes:
        raise PetError("--id describes the file of --outcomes; give that too")
    shared.refuse_overwriting([report], [file, outcomes])
    loaded, segments = load_ref(Store(), ref), shared.names(by)
    model, about, reference = loaded.model, loaded.about, str(loaded.version)
    label, rows = target or about.columns.target, None
    if file:
        source = TableFile(file, reading, target=label)
        rows = FileRows(model, source, label, about.columns.weight, segments)
    parts = rows or _log_rows(loaded, since, outcomes, label, id_column, segments, reading)
    found = review(model, parts, Training(about.reference, about.metrics, about.columns.time))
    if found.outcomes is None and (outcomes or target):
        say(f"Warning: no row has an outcome in {label!r}.")
    found = replace(found, notes=parts.notes + found.notes)
    if report is not None:
        with whole_file(report) as page:
            page.write(monitoring_page(found, reference).encode())
    if as_json:
        tell_json({"name": loaded.version.name} | loaded.stamp | found.to_dict())
    else:
        tell(_text(found, reference))
    if found.findings:
        raise Exit(FOUND)
