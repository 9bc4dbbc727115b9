"""What each ingredient of `bag` adds, and the two ways to get one readable tree."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.command_line import arguments, print_table
from benchmarks.peer_quality import scores
from pet.learners import bag
from pet.learners.distillation import node_counts
from pet.learners.factory import TreeFactory, TreeSpec, TreeTask, Workers
from pet.learners.fitted import FittedTrees, cross_validated
from pet.learners.fitting import fit
from pet.learners.forcing import Forcing
from pet.learners.methods import settings_from
from pet.learners.out_of_sample import OutOfBag, predict
from pet.model.calibration import apply, fit_calibrator
from pet.model.smoothing import laplace, towards_ancestors, trust
from pet.tables.encoding import encode
from pet.tables.rows import Rows
from pet.tables.training_set import TrainingSet, training_set
from pet.trees.forest import Forest, join
from pet.trees.grow.params import GrowerParams
from pet.trees.pruning import best_splits, keep_splits, split_gains
from tests.support.datasets import Dataset, load, small_names

TABLES = ("german", "churn", "letter", "taiwan", "bank", "adult")
WORKERS, TREES = Workers(2), 200


def _calibrated(
    factory: TreeFactory,
    orders: list[TreeTask],
    forest: Forest,
    values: np.ndarray,
    test: TrainingSet,
) -> np.ndarray:
    unseen = OutOfBag(factory, orders, forest, factory.sample_rows())
    calibrator, _ = fit_calibrator(*unseen.unseen(values))
    return apply(calibrator, predict(forest, values, test))


def _out_of_bag_leaves(
    factory: TreeFactory, orders: list[TreeTask], trees: list[Forest], test: TrainingSet
) -> np.ndarray:
    """Breiman's estimates: each node counts the rows that its tree left out, with one more row's
    worth of the smoothed estimate, for leaves that none of them reach."""
    total = np.zeros((len(test), len(test.classes)))
    for (number, spec), tree in zip(orders, trees, strict=True):
        left_out = factory.data.take(np.flatnonzero(factory.draws(number, spec.sampling) == 0))
        counts = node_counts(tree, left_out) + towards_ancestors(tree, trust(split_gains(tree), 3))
        total += predict(tree, counts / counts.sum(axis=1, keepdims=True), test)
    return total / len(trees)


def bags(train: TrainingSet, test: TrainingSet) -> Iterator[tuple[str, np.ndarray]]:
    factory, kinds = TreeFactory(train, 0), bag.kinds_of_tree(len(train.matrix))
    steps = {
        "+ smoothing towards ancestors": [TreeSpec(GrowerParams(), "bootstrap")],
        "+ two-way splits, learned directions, subsamples": [
            TreeSpec(kinds[0]._replace(feature_share=1.0), "subsample")
        ],
        "+ four kinds of tree, in equal shares": [TreeSpec(kind, "subsample") for kind in kinds],
    }
    for place, (name, specs) in enumerate(steps.items()):
        orders = [(number, specs[number % len(specs)]) for number in range(TREES)]
        forest = join(trees := WORKERS.grow(factory, orders))
        if place == 0:
            yield "`c4.4-b`", predict(forest, laplace(forest), test)
            yield "+ calibration", _calibrated(factory, orders, forest, laplace(forest), test)
        gains = split_gains(forest)
        values = towards_ancestors(
            forest, trust(gains, bag.UnprunedBag(factory, orders, forest).best_strength()[0])
        )
        yield name, _calibrated(factory, orders, forest, values, test)
    model = fit(train, settings_from({"method": "bag"}), WORKERS)
    yield (
        "+ shares chosen by trial bags, and pruning: `bag`",
        model.estimate(test.matrix)[1],
    )
    yield "four kinds, smoothed, not calibrated", predict(forest, values, test)
    yield (
        "four kinds, out-of-bag leaves, not calibrated",
        _out_of_bag_leaves(factory, orders, trees, test),
    )


def _grown_directly(data: TrainingSet, strength: float) -> FittedTrees:
    growth = bag.TWO_WAY._replace(gain_ratio=False, cut_penalty=0.5, set_penalty=1.0)
    tree = TreeFactory(data, 0).grow((0, TreeSpec(growth, forcing=Forcing())))
    tree, _ = keep_splits(tree, best_splits(tree, 32, np.zeros(tree.n_nodes, np.bool_)))
    return FittedTrees(tree, towards_ancestors(tree, trust(split_gains(tree), strength)))


def single_trees(train: TrainingSet, test: TrainingSet) -> Iterator[tuple[str, np.ndarray]]:
    for name, options in (
        ("`c4.4`, calibrated", {"method": "c4.4"}),
        ("`tree`: distilled", {"method": "tree"}),
    ):
        model = fit(train, settings_from({"calibrate": True, **options}), WORKERS)
        yield name, model.estimate(test.matrix)[1]
    tried = {
        strength: fit_calibrator(
            *cross_validated(train, 0, partial(_grown_directly, strength=strength))
        )
        for strength in bag.STRENGTHS
    }
    best = min(tried, key=lambda strength: tried[strength][1])
    direct = _grown_directly(train, best)
    yield (
        "32 leaves grown directly",
        apply(tried[best][0], predict(direct.forest, direct.probabilities, test)),
    )


def losses(table: Dataset) -> dict[str, float]:
    found: dict[str, list[float]] = {}
    for _, train, test in table.splits():
        data = training_set(train.features, train.labels)
        matrix = encode(data.schema, Rows(test.features, data.schema.kinds)).matrix
        fresh = replace(data, matrix=matrix, labels=np.zeros(len(test.labels), np.int64))
        for name, predicted in (*bags(data, fresh), *single_trees(data, fresh)):
            loss = scores(test.labels, np.array(data.classes), predicted)[0]
            found.setdefault(name, []).append(loss)
    return {name: float(np.mean(each)) for name, each in found.items()}


def main() -> None:
    folder = arguments(__doc__).parse_args().data
    small = [losses(load(folder, name)) for name in small_names(folder)]
    columns = [{name: float(np.mean([each[name] for each in small])) for name in small[0]}]
    columns += [losses(load(folder, name)) for name in TABLES]
    rows = [[name, *(f"{column[name]:.3f}" for column in columns)] for name in columns[0]]
    [best] = [name for name in columns[0] if name.endswith("`bag`")]
    single, kept = "`c4.4`, calibrated", "`tree`: distilled"
    shares = [f"{(c[single] - c[kept]) / (c[single] - c[best]):.0%}" for c in columns]
    rows.append(["the share of `bag`'s gain over `c4.4` that `tree` keeps", *shares])
    print_table("Test log-loss", ["", "25 small", *TABLES], rows)


if __name__ == "__main__":
    main()
