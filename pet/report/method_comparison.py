"""Methods compared on the user's tables, and reported as in Provost and Domingos' paper."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from pet.errors import PetError
from pet.learners.copies import group_near_copies, group_repeats
from pet.learners.factory import Workers
from pet.learners.fitting import reads_text
from pet.learners.methods import applies, settings_from
from pet.metrics import NAMES
from pet.report.text import table
from pet.sources.addresses import Address, Location, location_of
from pet.sources.read_options import ReadOptions
from pet.tables.training_set import TrainingSet
from pet.training.protocol import METRICS, contests, run_method
from pet.training.reading import checked_training_set, read_for_training
from pet.training.table import Roles

PAPER_METHODS = "c4.5", "c4.5-l", "c4.4", "c4.4-x", "c4.5-b", "c4.4-b"


@dataclass(frozen=True)
class MethodComparison:
    """The metrics by table and then method, and the contests between each pair of methods."""

    splits: int
    results: dict[str, dict[str, dict[str, float]]]
    contests: list[dict[str, Any]]

    def __str__(self) -> str:
        tables = []
        for metric in METRICS:
            rows = [
                [name, *(f"{got[metric]:.4f} ±{got[f'{metric}_se']:.4f}" for got in found.values())]
                for name, found in self.results.items()
            ]
            tables.append(table([NAMES[metric], *next(iter(self.results.values()))], rows))
            pairs = [
                [
                    f"{each['method']} v {each['against']}",
                    "{wins}-{ties}-{losses}".format(**each),
                    f"{each['mean_difference']:+.4f}",
                    f"{each['sign_p']:.3f}",
                    f"{each['wilcoxon_p']:.3f}",
                ]
                for each in self.contests
                if each["metric"] == metric
            ]
            if pairs and len(self.results) > 1:
                header = "", "wins-ties-losses", "mean difference", "sign test p", "Wilcoxon p"
                tables.append(table(header, pairs))
        return "\n\n".join(tables) + "\n"


def _readings(
    path: Location, roles: Roles, reading: ReadOptions, ways: set[bool], say: Callable[[str], None]
) -> dict[bool, TrainingSet]:
    """The table for methods that read text, and for those that do not. Both have the same groups,
    and so the same splits."""
    remarks: list[str] = []
    try:
        tables = {
            way: checked_training_set(
                read_for_training(path, replace(roles, reads_text=way), reading), remarks.append
            )
            for way in sorted(ways)
        }
    except PetError as error:
        raise PetError(f"{path.name}: {error}") from None
    for remark in dict.fromkeys(remarks):
        say(f"{path.name}: {remark}")
    groups = group_near_copies(group_repeats(tables[max(ways)])).groups
    return {way: replace(data, groups=groups) for way, data in tables.items()}


def compare_methods(
    files: Sequence[Address],
    roles: Roles,
    reading: ReadOptions,
    say: Callable[[str], None],
    progress: Callable[[], Any],
    *,
    methods: Sequence[str],
    splits: int,
    trees: int | None,
    seed: int,
    jobs: int,
) -> MethodComparison:
    """Run each method on the same splits of each file, as `pet compare` does."""
    chosen = {}
    for method in map(str.lower, methods or PAPER_METHODS):
        size = trees if applies("n_estimators", method) else None
        chosen[method] = settings_from({"method": method, "n_estimators": size, "seed": seed})
    ways = set(map(reads_text, chosen.values()))
    stems = {path: Path(path.name).stem for path in map(location_of, files)}
    are_distinct = len(set(stems.values())) == len(files)
    tables = {
        stem if are_distinct else str(path): _readings(path, roles, reading, ways, say)
        for path, stem in stems.items()
    }
    done = count(1)
    with progress() as start:
        bar = start("Fitting")
        total = len(tables) * len(chosen) * splits
        results = {
            name: {
                method: run_method(
                    readings[reads_text(settings)],
                    settings,
                    splits,
                    Workers(jobs),
                    lambda: bar(next(done), total),
                )
                for method, settings in chosen.items()
            }
            for name, readings in tables.items()
        }
    return MethodComparison(splits, results, contests(results))
