"""`pet recalibrate`."""

from typing import TYPE_CHECKING

from pet.report.text import table
from pet.sources.read_options import ReadOptions
from pet_cli import options as shared
from pet_cli.console import say, say_warnings, tell, tell_json

if TYPE_CHECKING:
    from registry.roles import Columns


@shared.with_reading
@shared.with_columns
def recalibrate(
    ref: shared.Ref,
    file: shared.Table,
    reading: ReadOptions,
    columns: "Columns",
    as_json: shared.AsJson = False,
) -> None:
    """Register a challenger with the same trees, calibrated on recent labelled rows."""
    from pet.metrics import NAMES
    from pet.tables.encoding import count_warnings
    from registry.recalibration import register_recalibrated

    done = register_recalibrated(ref, file, columns, reading)
    say_warnings(count_warnings(done.before.warnings))
    made = done.made
    before = done.before.metrics()
    after = made.about.metrics
    if as_json:
        found = {"source": done.source.version.number, "before": before, "metrics": after}
        found |= made.describe().model_dump(include={"measured_on"})
        tell_json({"name": made.version.name} | made.stamp | found)
        return
    tell(f"Before: {done.before.verdict()}\n")
    rows = [
        (label, f"{before[f'test_{name}']:.4f}", f"{after[f'test_{name}']:.4f}")
        for name, label in NAMES.items()
    ]
    tell(table((f"on {len(done.before.labels):,} rows", "before", "after, out of fold"), rows))
    if made.basis and made.basis.coverage:
        tell(made.basis.coverage)
    tell(f"Registered {made.version} as the challenger, with the trees of {done.source.version}.")
    say(f"To serve it: pet promote {made.version.name} {made.version.number} --data FILE")
