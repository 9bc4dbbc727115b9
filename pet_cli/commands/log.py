"""`pet log`, `pet audit` and `pet forget`."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pet.errors import PetError, listed, quoted
from pet.report.text import table
from pet.sources.read_options import ReadOptions
from pet_cli import options as shared
from pet_cli.console import progress, say, tell, tell_json

if TYPE_CHECKING:
    from pet.decision_log.forgetting import Erasure


@contextmanager
def _private_output(path: Path | None) -> Iterator[IO[bytes]]:
    """Standard output, or a file that only its owner can read, from its first byte on."""
    from pet.sources.writing import output_file

    if path is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    if path.is_file():  # its replacement inherits its mode
        path.chmod(0o600)
    mask = os.umask(0o077)
    try:
        with output_file(path) as file:
            yield file
    finally:
        os.umask(mask)


@shared.with_reading
def log(
    name: shared.Name,
    reading: ReadOptions,
    since: Annotated[
        str | None, Option(metavar="TIME", help="From this date, time or span ago, as in 7d.")
    ] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Up to just before this.")] = None,
    outcomes: Annotated[
        Path | None, Option(help="Add labels from this table, by its id or decision_id.")
    ] = None,
    target: shared.Target = None,
    id_column: Annotated[
        str | None, Option("--id", metavar="COL", help="The outcomes' ids, if not in 'id'.")
    ] = None,
    horizon: shared.Horizon = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The file to write. Default: CSV, printed.")
    ] = None,
) -> None:
    """Write a model's logged decisions as one table."""
    from pet.decision_log.reading import log_folder
    from pet.sources.writing import format_of, open_writer
    from registry.decision_log import log_batches

    output = None if str(output) == "-" else output
    if (form := format_of(output) if output else "csv") == "json":
        raise PetError("the log is a table: write .csv, .parquet or .jsonl")
    if output and output.resolve().is_relative_to(log_folder().resolve()):
        raise PetError(f"{output} is inside the log's folder; write it somewhere else")
    shared.refuse_overwriting([output], [outcomes])
    batches = log_batches(
        name,
        since=since,
        until=until,
        outcomes=outcomes,
        target=target,
        id_column=id_column,
        horizon=horizon,
        reading=reading,
    )
    written = 0
    labelled = 0
    remarks: list[str] = []
    with (
        _private_output(output) as file,
        open_writer(form, file, remarks) as write,
        progress() as start_bar,
    ):
        bar = start_bar("Decisions written")
        for frame in batches:
            write(frame)
            written += frame.height
            labelled += frame.to_series(-1).count()  # with outcomes, the target comes last
            bar(written, None)
    for remark in remarks:
        say(remark)
    having = f", {labelled:,} with an outcome" if outcomes else ""
    say(f"Wrote {written:,} decision{'s' * (written != 1)}{having}.")


def _shown(value: Any) -> str:
    return "(missing)" if value is None else quoted(value).removesuffix(".0")


def _reasons(reasons: dict[str, Any]) -> str:
    rows = [
        (each["feature"], _shown(each["value"]), f"{each['contribution']:+.4f}")
        for each in reasons["features"]
    ]
    rows.append(("all others", "", f"{reasons['remainder']:+.4f}"))
    return (
        f"These moved {quoted(reasons['class'])} from {reasons['base_rate']:.4f} to "
        f"{reasons['uncalibrated']:.4f}, before calibration and priors:\n"
        + table(("reason", "value", "contribution"), rows)
    )


def _account(name: str, found: dict[str, Any]) -> str:
    """One audited record, as text."""
    replayed = found["replay"]
    costs = replayed["expected_costs"] or {}
    facts = {
        "time": found["time"],
        "id": found["id"],
        "request": found["request_id"],
        "model": f"{name} version {found['version']}, checksum {found['checksum']}",
        "asked": f"{found['query']} {json.dumps(found['options'], ensure_ascii=False)}",
        "applied": json.dumps(found["applied"], ensure_ascii=False) if found["applied"] else None,
        "answered": ", ".join(f"{c} {p!r}" for c, p in found["probabilities"].items()),
        "action": found["action"],
        "expected costs": ", ".join(f"{a} {cost:,.6g}" for a, cost in costs.items()) or None,
        "rank": (found["rank"] or "not listed") if found["query"] == "rank" else None,
    }
    inputs = [(key, "(missing)" if v is None else v) for key, v in found["inputs"].items()]
    parts = [
        table(("decision", found["decision_id"]), [f for f in facts.items() if f[1] is not None]),
        table(("input", "value"), inputs),
        "\n".join(f"Warning: {warning}" for warning in replayed["warnings"]),
        "\n".join(replayed["policy"]),
        replayed["reasons"] and _reasons(replayed["reasons"]),
        replayed["statement"],
    ]
    return "\n\n".join(filter(None, parts))


def audit(
    name: shared.Name,
    id: Annotated[str, Argument(help="A caller's id, or a decision_id.")],
    class_name: Annotated[
        str | None,
        Option("--class", help="The class to explain. Default: as asked then, or the likeliest."),
    ] = None,
    as_json: shared.AsJson = False,
) -> None:
    """Show the logged decisions for an id, and replay them."""
    from registry import decision_log

    found = decision_log.audit(name, id, class_=class_name)
    count = len(found.decisions)
    if as_json:
        tell_json(asdict(found))
    else:
        if count > 1:
            tell(f"{quoted(id)} was scored {count:,} times. The oldest is first.\n")
        tell("\n\n".join(_account(name, each) for each in found.decisions))
    if failed := sum(each["replay"]["status"] != "same" for each in found.decisions):
        raise PetError(f"the replay did not confirm {failed:,} of {count:,} decisions")


def _tell_erasure(erasure: "Erasure") -> None:
    tell(f"Erased {erasure.erased:,} record{'s' * (erasure.erased != 1)}.")
    if absent := erasure.not_found:
        tell(f"Not found: {listed(absent, len(absent))}.")


def forget(
    name: shared.Name,
    ids: Annotated[
        list[str] | None, Argument(metavar="ID...", help="Callers' ids, or decision ids.")
    ] = None,
    file: Annotated[
        Path | None,
        Option("--ids", help="More ids: a .txt with one a line, or a table with the column 'id'."),
    ] = None,
    drop_damaged: Annotated[
        bool, Option("--drop-damaged", help="Also erase what is too damaged to be read.")
    ] = False,
) -> None:
    """Erase the logged decisions for some ids, for good."""
    from registry import decision_log

    given = [*(ids or ()), *(decision_log.read_ids(file) if file else ())]
    try:
        _tell_erasure(decision_log.forget(name, given, drop_damaged=drop_damaged))
    except decision_log.ErasureError as error:
        _tell_erasure(error.erasure)
        raise
