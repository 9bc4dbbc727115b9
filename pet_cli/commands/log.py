"""`pet monitor`, `pet log`, `pet audit` and `pet forget`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import registry
from pet.errors import PetError, counted, listed, quoted
from pet.report.text import table
from pet.sources.overwriting import refuse_overwriting
from pet_cli import options as shared
from pet_cli.commands.inspecting import write_report
from pet_cli.console import progress, tell, tell_json
from pet_cli.options import AsJson, ColumnList, Name, names

OutcomesFile = Annotated[
    str | None,
    Option(metavar="FILE", help="A table of id or decision_id, and the target, to label the log."),
]
IdColumn = Annotated[str | None, Option(metavar="COL", help="The outcomes' ids, if not in 'id'.")]
Time = Annotated[
    str | None, Option(metavar="TIME", help="Read the log from a date, time or span ago, as in 7d.")
]


def monitor(
    ref: shared.Ref,
    file: Annotated[str | None, Argument()] = None,
    *,
    outcomes: OutcomesFile = None,
    since: Time = None,
    horizon: shared.Horizon = None,
    weights_are: shared.WeightsAre = None,
    by: ColumnList = None,
    ignore: ColumnList = None,
    target: shared.Target = None,
    id: IdColumn = None,
    report: shared.Report = None,
    as_json: AsJson = False,
    reading: shared.Reading,
) -> None:
    """Compare recent rows with training. The status is 3 for a finding, and 4 for no verdict.

    Args:
        file: Rows to score, with or without labels. Default: the log.
        by: Judge each segment of these columns, of the rows or the outcomes. A+B crosses two.
        ignore: Raise nothing on these features.
    """
    refuse_overwriting([report], [file, outcomes])
    found = registry.monitor(
        ref,
        file,
        outcomes=outcomes,
        since=since,
        horizon=horizon,
        weights_are=weights_are,
        by=names(by),
        ignore=names(ignore),
        target=target,
        id=id,
        reading=reading,
    )
    if report:
        write_report(report, found.report())
    if as_json:
        tell_json(found.to_dict())
    else:
        tell(found)
    raise Exit(found.status)


def log(
    name: Name,
    *,
    since: Time = None,
    until: Time = None,
    outcomes: OutcomesFile = None,
    target: shared.Target = None,
    id: IdColumn = None,
    horizon: shared.Horizon = None,
    output: shared.Output = None,
    into: shared.Into = None,
    reading: shared.Reading,
) -> None:
    """Write a model's logged decisions as one table.

    Args:
        until: Up to just before this.
        output: The file, object or database to write to. Default: CSV, printed.
    """
    from pet.sources.sinks import sink_of
    from registry.decision_log import write_log

    write_log(
        name,
        sink_of(output, into),
        progress,
        since=since,
        until=until,
        outcomes=outcomes,
        target=target,
        id=id,
        horizon=horizon,
        reading=reading,
    )


def _shown(value: Any) -> str:
    return "(missing)" if value is None else quoted(value).removesuffix(".0")


def _reasons(reasons: dict[str, Any]) -> str:
    rows = []
    for each in reasons["features"]:
        value = listed(each["words"]) if each.get("words") else _shown(each["value"])
        reason = f"{each['code']}: {each['text']}" if each.get("code") else None
        name = f"{reason} ({each['feature']})" if reason else each["feature"]
        rows.append((name, value, f"{each['contribution']:+.4f}"))
    rows.append(("all others", "", f"{reasons['remainder']:+.4f}"))
    rows.append(("calibration and priors", "", f"{reasons['adjustment']:+.4f}"))
    given = reasons["uncalibrated"] + reasons["adjustment"]
    heading = (
        f"These moved {quoted(reasons['class'])} from {reasons['base_rate']:.4f} to {given:.4f}:"
    )
    return f"{heading}\n" + table(("reason", "value", "contribution"), rows)


def _account(name: str, found: dict[str, Any]) -> str:
    """One audited record, as text."""
    replayed = found["replay"]
    costs = replayed["expected_costs"] or {}
    facts = {
        "time": found["time"],
        "id": found["id"],
        "request": found["request_id"],
        "caller": found.get("caller"),
        "model": f"{name} version {found['version']}, checksum {found['checksum']}",
        "asked": f"{found['query']} {json.dumps(found['options'], ensure_ascii=False)}",
        "applied": json.dumps(found["applied"], ensure_ascii=False) if found["applied"] else None,
        "answered": ", ".join(f"{c} {p!r}" for c, p in found["probabilities"].items()),
        "points": found.get("points") and f"{found['points']:.1f}",
        "grade": found.get("grade"),
        "action": found["action"],
        "rule": found.get("rule"),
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
    name: Name, id: Annotated[str, Argument()], class_: str | None = None, as_json: AsJson = False
) -> None:
    """Show the logged decisions for an id, and replay them.

    Args:
        id: A caller's id, or a decision_id.
        class_: The class to explain. Default: as asked then, or the likeliest.
    """
    found = registry.audit(name, id, class_=class_)
    count = len(found.decisions)
    if as_json:
        tell_json(asdict(found))
    else:
        if count > 1:
            tell(f"{quoted(id)} was scored {count:,} times. The oldest is first.\n")
        tell("\n\n".join(_account(name, each) for each in found.decisions))
    if failed := sum(each["replay"]["status"] != "same" for each in found.decisions):
        raise PetError(f"the replay did not confirm {failed:,} of {count:,} decisions")


def _tell_erasure(erasure: Any) -> None:
    tell(f"Erased {counted(erasure.erased, 'record')}.")
    if absent := erasure.not_found:
        tell(f"Not found: {listed(absent, len(absent))}.")


def forget(
    name: Name,
    given: Annotated[list[str] | None, Argument(metavar="ID...")] = None,
    ids: Path | None = None,
    drop_damaged: bool = False,
) -> None:
    """Erase the logged decisions for some ids, for good.

    Args:
        given: Callers' ids, or decision ids.
        ids: More ids: a .txt with one a line, or a table with the column 'id'.
        drop_damaged: Also erase what is too damaged to be read.
    """
    from registry.decision_log import read_ids

    wanted = [*(given or ()), *(read_ids(ids) if ids else ())]
    try:
        _tell_erasure(registry.forget(name, wanted, drop_damaged=drop_damaged))
    except registry.ErasureError as error:
        _tell_erasure(error.erasure)
        raise
