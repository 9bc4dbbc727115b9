"""`pet evaluate`."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from pet.errors import quoted
from pet.sources.read_options import ReadOptions
from pet_cli import options as shared
from pet_cli.console import metrics_table, say, say_warnings, table, tell, tell_json

if TYPE_CHECKING:
    from pet.evaluation.evaluate import Evaluation
    from pet.evaluation.money import Money
    from pet.evaluation.segments import Segment
    from registry.roles import Columns


def _metrics(found: "Evaluation") -> str:
    text = metrics_table(found.metrics, found.measured_on, found.assessment.model)
    if interval := found.log_loss_interval:
        counted = found.assessment.sample.are_counts
        unit = "groups" if found.measured_on.group else "cases" if counted else "rows"
        text += f"\nLog-loss is {interval[0]:.4f} to {interval[1]:.4f} (90%, resampling {unit})."
    return text


def _money(money: "Money") -> str:
    rows = [
        (action, f"{share:.1%}", f"{money.single_actions[action]:,.4f}")
        for action, share in money.actions.items()
    ]
    return f"{money}\n{table(('action', 'share', 'cost per row if given to all'), rows)}"


def _segments(found: Sequence["Segment"]) -> str:
    from pet.evaluation.verdict import percentages

    first = found[0]
    rows = []
    for each in found:
        predicted, observed, *ends = percentages(each.predicted, each.observed or 0, *each.interval)
        observed = "-" if each.observed is None else observed
        auc, ratio = ("-" if x is None else f"{x:.3f}" for x in (each.auc, each.ratio))
        shares = (f"{share:.1%}" for share in each.actions.values())
        remarks = {"in line": [], "not judged": ["not judged"]}
        notes = remarks.get(each.direction, [f"predicts {each.direction}"])
        notes += ["small"] * each.is_small + ["best treated"] * each.is_best
        cells = each.value, f"{each.rows:,}", predicted, observed, " to ".join(ends), auc
        rows.append((*cells, *shares, ratio, ", ".join(notes)))
    header = first.column, "rows", "predicted", "observed", "95% interval", "AUC", *first.actions
    compared = f"share of {quoted(first.ratio_of)}" if first.ratio_of else "prediction"
    ratio = f"The ratio is a segment's {compared} over that of the best-treated one."
    if not any(each.is_best for each in found):
        ratio = "No segment is large enough to compare the others with."
    return (
        f"{table((*header, 'ratio', ''), rows)}\nRates are of {quoted(first.class_name)}. {ratio}"
    )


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
    parts = [str(found.verdict), _metrics(found), *([_money(found.money)] if found.money else [])]
    parts += [_segments(list(part)) for _, part in groupby(found.segments, lambda s: s.column)]
    tell("\n\n".join(parts))
