"""`pet compare`, `pet tests`, and the options that only the papers' methods have."""

import sys
from dataclasses import asdict, replace
from typing import Annotated, Any

from typer import Argument, Option

from pet_cli.console import progress, say, tell, tell_json
from pet_cli.options import AsJson, ColumnList, ColumnRoles, Jobs, Reading, Table, names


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


def compare(
    files: Annotated[list[str], Argument(help="Labelled tables.")],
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
    from pet.report.method_comparison import compare_methods

    found = compare_methods(
        files,
        roles,
        reading,
        say,
        progress,
        methods=names(methods),
        splits=splits,
        trees=trees,
        seed=seed,
        jobs=jobs,
    )
    if as_json:
        tell_json(asdict(found))
        return
    tell(found)
    if len(found.results) == 1:
        say("Wins, ties, losses and their tests count tables, so they need more than one.")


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
    from pet.training.reading import checked_training_set, read_for_training

    roles = replace(roles, reads_text=False)
    data = checked_training_set(read_for_training(file, roles, reading), say)
    ranked = tests_at(data, at or ())
    if as_json:
        tell_json(ranked.to_dicts())
    else:
        with WRITERS["csv"](sys.stdout.buffer) as write:
            write(ranked)
