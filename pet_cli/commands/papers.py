"""`pet compare`, `pet tests`, and the options that only the papers' methods have."""

import sys
from itertools import count
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from pet.errors import PetError
from pet.report.text import table
from pet_cli.console import progress, say, tell, tell_json
from pet_cli.options import AsJson, ColumnList, ColumnRoles, Jobs, Reading, Table, names

PAPER_METHODS = "c4.5", "c4.5-l", "c4.4", "c4.4-x", "c4.5-b", "c4.4-b"


def _paper_options(
    min_cases: float | None = None,
    level: str | None = None,
    prune: bool | None = None,
    combine: str | None = None,
    tree_weights: str | None = None,
    force_test: list[str] | None = None,
) -> dict[str, Any]:
    """The learner's options that come from the papers.

    Args:
        min_cases: The least weight in two branches.
        level: For c4.4-x: a chi-square level, or cv.
        prune: For id3 and multi-id3.
        combine: For multi-id3: average or vote.
        tree_weights: For multi-id3: equal or held-out.
        force_test: Split on this first, as in region or 'age<=30'; repeatable.
    """
    from pet.json_text import parse_json

    # 'age<=30' forces one test on a level; a JSON object, one for each branch above.
    levels = [
        parse_json(text.encode()) if text.lstrip().startswith("{") else text
        for text in force_test or ()
    ]
    return {
        "min_cases": min_cases,
        "level": level,
        "prune": prune,
        "combine": combine,
        "tree_weights": tree_weights,
        "forced_tests": levels or None,
    }


PaperOptions = Annotated[dict[str, Any], _paper_options, "The papers' options"]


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


def compare(
    files: Annotated[list[Path], Argument(help="Labelled tables.")],
    roles: ColumnRoles,
    reading: Reading,
    methods: ColumnList = None,
    splits: Annotated[int, Option(min=1, max=1000)] = 20,
    trees: int | None = None,
    seed: int = 0,
    jobs: Jobs = -1,
    as_json: AsJson = False,
) -> None:
    """Compare methods on your tables, by Provost and Domingos' protocol.

    Args:
        methods: Default: the paper's six.
        splits: Random 2/3 to 1/3 splits.
        trees: In each bag; else the method's default.
        seed: For the trees; the splits stay the same.
    """
    from pet.learners.copies import group_near_copies, group_repeats
    from pet.learners.factory import Workers
    from pet.learners.methods import applies, settings_from
    from pet.training.protocol import contests, run_method
    from pet.training.table import checked_training_set

    chosen = {}
    for method in map(str.lower, names(methods) or PAPER_METHODS):
        size = trees if applies("n_estimators", method) else None
        chosen[method] = settings_from({"method": method, "n_estimators": size, "seed": seed})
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


def tests(
    file: Table,
    roles: ColumnRoles,
    reading: Reading,
    at: list[str] | None = None,
    as_json: AsJson = False,
) -> None:
    """Rank the tests at a node by gain, for --force-test.

    Args:
        at: Go down a branch, as in region=north; repeatable.
    """
    from pet.learners.multi_id3 import tests_at
    from pet.sources.table_writers import WRITERS
    from pet.training.table import checked_training_set

    ranked = tests_at(checked_training_set(file, roles, reading, say), at or ())
    if as_json:
        tell_json(ranked.to_dicts())
    else:
        with WRITERS["csv"](sys.stdout.buffer) as write:
            write(ranked)
