"""`pet log` and `pet audit`."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pet.errors import ModelFileError, PetError, listed, quoted
from pet.files.read_options import ReadOptions
from pet_cli import options as shared
from pet_cli.console import progress, say, table, tell, tell_json

if TYPE_CHECKING:
    from pet.model import Model
    from registry.artifact import LoadedVersion


@contextmanager
def _private_output(path: Path | None) -> Iterator[IO[bytes]]:
    """Standard output, or a file that only its owner can read, from its first byte on."""
    from pet.files.writing import output_file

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


def _labelling_version(name: str, newest: int) -> "LoadedVersion":
    """The version whose target and classes the outcomes have: the champion, if there is one."""
    from registry.errors import NotFoundError
    from registry.loading import load_ref
    from registry.store import Store

    store = Store()
    try:
        return load_ref(store, name)
    except NotFoundError:
        return load_ref(store, f"{name}@v{newest}")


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
    output: Annotated[
        Path | None, Option("--output", "-o", help="The file to write. Default: CSV, printed.")
    ] = None,
) -> None:
    """Write a model's logged decisions as one table."""
    from pet.files.writing import format_of, open_writer
    from pet.records.export import LogTable
    from pet.records.outcomes import KEY_COLUMNS, Outcomes
    from pet.records.periods import parse_period
    from pet.records.reading import log_folder, read_log
    from registry.refs import checked_name

    folder, (start, end) = log_folder(), parse_period(since, until)
    output = None if str(output) == "-" else output
    if (form := format_of(output) if output else "csv") == "json":
        raise PetError("the log is a table: write .csv, .parquet or .jsonl")
    if output and output.resolve().is_relative_to(folder.resolve()):
        raise PetError(f"{output} is inside the log's folder; write it somewhere else")
    if outcomes is None and (target or id_column):
        raise PetError("--target and --id describe the file of --outcomes; give that too")
    shared.refuse_overwriting([output], [outcomes])
    whole = LogTable(read_log(folder, checked_name(name), start, end))
    if not whole.versions:
        period = " in that period" * bool(start or end)
        raise PetError(f"the log in {folder} has no decisions of {quoted(name)}{period}")

    known = None
    if outcomes is not None:
        loaded = _labelling_version(name, max(whole.versions))
        if not (target := target or loaded.about.columns.target):
            raise PetError("name the label column with --target")
        model, decisions = loaded.model, read_log(folder, name, columns=KEY_COLUMNS)
        if target in model.schema.names:
            raise PetError(f"the target {quoted(target)} is one of the model's features")
        known = Outcomes(
            outcomes, target, model.classes, decisions,
            schema=model.schema, reading=reading, since=start, until=end, id_column=id_column,
        )  # fmt: skip
        whole.name_for_model(model.schema.names, model.classes, target)

    written, labelled, remarks = 0, 0, list[str]()
    with (
        _private_output(output) as file,
        open_writer(form, file, remarks) as write,
        progress() as start_bar,
    ):
        bar = start_bar("Decisions written")
        for batch in read_log(folder, name, start, end):
            frame = whole.fit(batch)
            if known:
                labels = known.labels(batch)
                frame, labelled = frame.with_columns(labels), labelled + labels.count()
            write(frame)
            bar(written := written + frame.height, None)
    for remark in (*(known.remarks if known else ()), *remarks):
        say(remark)
    having = f", {labelled:,} with an outcome" * bool(known)
    say(f"Wrote {written:,} decision{'s' * (written != 1)}{having}.")
    if partial := whole.partial_features():
        say(
            f"Warning: some decisions came from a version that did not read {listed(partial)}. "
            "A model will take those empty cells for missing values; --since can leave them out."
        )
    if known and not labelled:
        say("Warning: none has an outcome. A decision has an id only if the option `id` gave one.")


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
    from pet.records.audit import Replay, describe_record, replay
    from pet.records.reading import find_records, log_folder
    from registry.errors import NotFoundError, UnavailableError
    from registry.loading import load_ref
    from registry.refs import checked_name
    from registry.store import Store

    @cache
    def model_of(version: int) -> "Model | Replay":
        try:
            return load_ref(Store(), f"{name}@v{version}").model
        except (NotFoundError, UnavailableError, ModelFileError) as error:
            return Replay("impossible", f"It cannot be replayed: {error}.")

    audited = []
    for record in find_records(log_folder(), checked_name(name), id).iter_rows(named=True):
        if isinstance(model := model_of(record["version"]), Replay):
            found, replayed = describe_record(record, None), model
        else:
            found, replayed = describe_record(record, model), replay(record, model, class_name)
        audited.append(found | {"replay": asdict(replayed)})
    if not audited:
        raise PetError(f"no logged decision of {quoted(name)} has the id {quoted(id)}")
    failed = sum(each["replay"]["status"] != "same" for each in audited)
    if as_json:
        tell_json({"model": name, "confirmed": not failed, "decisions": audited})
    else:
        count = [f"{quoted(id)} was scored {len(audited):,} times. The oldest is first."]
        tell("\n\n".join(count * (len(audited) > 1) + [_account(name, each) for each in audited]))
    if failed:
        raise PetError(f"the replay did not confirm {failed:,} of {len(audited):,} decisions")
