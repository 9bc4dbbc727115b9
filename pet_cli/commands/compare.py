"""`pet compare`: Provost and Domingos' protocol on the user's tables."""

from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pet.errors import PetError
from pet.report.text import table
from pet.sources.read_options import ReadOptions
from pet_cli import options as shared
from pet_cli.commands.train import with_roles
from pet_cli.console import progress, say, tell, tell_json

if TYPE_CHECKING:
    from pet.tables.training_set import TrainingSet
    from pet.training.table import Roles

PAPER_METHODS = "c4.5,c4.5-l,c4.4,c4.4-x,c4.5-b,c4.4-b"


def _read(files: list[Path], roles: "Roles", reading: ReadOptions) -> dict[str, "TrainingSet"]:
    from pet.training.table import checked_training_set

    tables = {}
    are_distinct = len({path.stem for path in files}) == len(files)
    for path in files:
        remarks: list[str] = []
        try:
            data = checked_training_set(path, roles, reading, remarks.append)
        except PetError as error:
            raise PetError(f"{path.name}: {error}") from None
        tables[path.stem if are_distinct else str(path)] = data
        for remark in remarks:
            say(f"{path.name}: {remark}")
    return tables


def _tell_tables(results: dict[str, Any], records: list[dict[str, Any]]) -> None:
    from pet.metrics import NAMES
    from pet.training.protocol import METRICS

    for metric in METRICS:
        rows = [
            [name, *(f"{got[metric]:.4f} ±{got[f'{metric}_se']:.4f}" for got in found.values())]
            for name, found in results.items()
        ]
        tell(table([NAMES[metric], *next(iter(results.values()))], rows) + "\n")
        pairs = [
            [
                f"{each['method']} v {each['against']}",
                "{wins}-{ties}-{losses}".format(**each),
                f"{each['mean_difference']:+.4f}",
                f"{each['sign_p']:.3f}",
                f"{each['wilcoxon_p']:.3f}",
            ]
            for each in records
            if each["metric"] == metric
        ]
        if pairs and len(results) > 1:
            header = "", "wins-ties-losses", "mean difference", "sign test p", "Wilcoxon p"
            tell(table(header, pairs) + "\n")
    if len(results) == 1:
        say("Wins, ties, losses and their tests count tables, so they need more than one.")


@shared.with_reading
@with_roles
def compare(
    files: Annotated[list[Path], Argument(help="Labelled tables.")],
    roles: "Roles",
    reading: ReadOptions,
    methods: Annotated[
        shared.Names,
        Option("--methods", "--method", metavar="A,B", help="Default: the paper's six."),
    ] = None,
    splits: Annotated[int, Option(min=1, max=1000, help="Random 2/3 to 1/3 splits.")] = 20,
    trees: Annotated[int | None, Option(help="In each bag; else the method's default.")] = None,
    seed: Annotated[int, Option(help="For the trees; the splits stay the same.")] = 0,
    jobs: shared.Jobs = -1,
    as_json: shared.AsJson = False,
) -> None:
    """Compare methods on your tables, by the paper's protocol."""
    from pet.learners.copies import group_near_copies, group_repeats
    from pet.learners.factory import Workers
    from pet.learners.methods import applies, settings_from
    from pet.training.protocol import contests, run_method

    chosen = {}
    for method in map(str.lower, shared.names(methods) or shared.names([PAPER_METHODS])):
        size = trees if applies("n_estimators", method) else None
        chosen[method] = settings_from({"method": method, "n_estimators": size, "seed": seed})
    tables = _read(files, roles, reading)
    done = count(1)
    with progress() as start:
        bar = start("Fitting")
        total = len(tables) * len(chosen) * splits
        results = {
            name: {
                method: run_method(
                    group_near_copies(group_repeats(data)),
                    settings,
                    splits,
                    Workers(jobs),
                    lambda: bar(next(done), total),
                )
                for method, settings in chosen.items()
            }
            for name, data in tables.items()
        }
    if as_json:
        tell_json({"splits": splits, "results": results, "contests": contests(results)})
    else:
        _tell_tables(results, contests(results))
