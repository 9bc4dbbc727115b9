"""Kwok and Carter's experiments. Two public tables stand in for theirs, at their sizes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.command_line import arguments, print_table
from pet.learners.c45 import spec_for
from pet.learners.factory import TreeFactory
from pet.learners.fitting import fit
from pet.learners.forcing import ForcedTest, Forcing
from pet.learners.methods import settings_from
from pet.learners.multi_id3 import different_tops, good_tests
from pet.learners.out_of_sample import predict
from pet.metrics import half_brier
from pet.model.smoothing import frequencies
from pet.tables.training_set import TrainingSet, training_set
from pet.trees.grow.params import ANY
from tests.support.datasets import load

SIZES = {"weather": (3000, 2516, 8), "student": (250, 196, 7)}  # training, test, trees
REPEATS = 30


def trials(train: TrainingSet, test: TrainingSet, n_trees: int) -> Iterator[tuple[str, np.ndarray]]:
    """Each experiment's predictions. Those that share a name are averaged as scores."""
    factory = TreeFactory(train, 0)

    def trees(tops: Sequence[Forcing], prune: bool = True) -> list[np.ndarray]:
        settings = settings_from({"method": "id3", "prune": prune})
        grown = (factory.grow((0, spec_for(settings, top))) for top in tops)
        return [predict(tree, frequencies(tree), test) for tree in grown]

    def two_levels(root: int, second: int) -> Forcing:
        return Forcing((ForcedTest(0, ANY, root), ForcedTest(1, ANY, second)), protects=False)

    tops = different_tops(factory, n_trees)
    pruned = trees(tops)
    for state, single in (("unpruned", trees(tops, prune=False)), ("pruned", pruned)):
        yield f"ID3's own tree, {state}", single[0]
        yield from ((f"the other single trees, {state}", each) for each in single[1:])
        yield (
            f"the best of them on the test rows, {state}",
            min(single, key=lambda p: error(p, test)),
        )

    ranked = [each.feature for each in good_tests(factory, train.row_weights)]
    a, b, c, d, e, f = (ranked * 6)[:6]
    for name, pairs in (
        ("different roots and second levels", ((a, d), (b, e), (c, f))),
        ("a common second level", ((a, d), (b, d), (c, d))),
        ("a common root", ((a, d), (a, e), (a, f))),
    ):
        yield f"3 trees: {name}", np.mean(trees([two_levels(*pair) for pair in pairs]), axis=0)
    for count in range(2, 9):
        if count <= n_trees:
            yield f"`multi-id3`, {count} trees", np.mean(pruned[:count], axis=0)
    for name, option in (
        ("majority vote", {"combine": "vote"}),
        ("held-out weights", {"tree_weights": "held-out"}),
    ):
        given = {"method": "multi-id3", "prune": True, "n_estimators": n_trees, **option}
        yield f"all trees, {name}", fit(train, settings_from(given)).bag_mean(test.matrix)


def error(predicted: np.ndarray, test: TrainingSet) -> float:
    return float(np.mean(predicted.argmax(axis=1) != test.labels))


def main() -> None:
    folder = arguments(__doc__).parse_args().data
    found: dict[str, dict[str, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
    for name, (n_train, n_test, n_trees) in SIZES.items():
        table = load(folder, name)
        data = training_set(table.features, table.labels)
        for seed in range(REPEATS):
            rows = np.random.default_rng(seed).permutation(len(data))
            train, test = data.take(rows[:n_train]), data.take(rows[n_train:][:n_test])
            for trial, predicted in trials(train, test, n_trees):
                found[trial][name].append(
                    (error(predicted, test), half_brier(predicted, test.labels))
                )

    def cells(scores: list[tuple[float, float]]) -> list[str]:
        return [f"{100 * mean:.1f}" for mean in np.mean(scores, axis=0)] if scores else ["", ""]

    header = ["", *(f"{name}: {what}" for name in SIZES for what in ("error", "half-Brier"))]
    body = [[trial, *(c for name in SIZES for c in cells(by[name]))] for trial, by in found.items()]
    print_table(f"Means of {REPEATS} splits, in percent", header, body)


if __name__ == "__main__":
    main()
