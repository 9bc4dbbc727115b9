"""Bags of full-grown trees, ours and the peers', on one thread and their favourite inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

import pet
from tests.support.datasets import Dataset, numbered

TREES = 100


@dataclass
class Entrant:
    """`fit` must come first. `scorer` prepares the test rows, and returns the call."""

    name: str
    fit: Callable[[], Any]
    scorer: Callable[[], Callable[[], np.ndarray]]
    nodes: Callable[[], int]


def papers_bag(train: Dataset, test: Dataset) -> Entrant:
    learner = pet.learner("c4.4-b", n_estimators=TREES)
    return Entrant(
        "c4.4-b",
        lambda: learner.fit(train.features, train.labels),
        lambda: lambda: learner.predict_proba(test.features),
        lambda: learner.model_.forest.n_nodes,
    )


def scikit_learn(train: Dataset, test: Dataset) -> Entrant:
    """Bagged entropy trees with C4.5's minimum of two cases."""
    forest = RandomForestClassifier(
        TREES, criterion="entropy", max_features=None, min_samples_leaf=2, random_state=0
    )
    fit_on, score_on = numbered(train, test)
    return Entrant(
        "scikit-learn",
        lambda: forest.fit(fit_on, train.labels),
        lambda: lambda: forest.predict_proba(score_on),
        lambda: sum(tree.tree_.node_count for tree in forest.estimators_),
    )


def yggdrasil(train: Dataset, test: Dataset) -> Entrant:
    import ydf

    ydf.verbose(0)
    learner = ydf.RandomForestLearner(
        label="class",
        num_trees=TREES,
        num_threads=1,
        winner_take_all=False,
        compute_oob_performances=False,
        num_candidate_attributes=-1,
        max_depth=-1,
        min_examples=2,
    )
    codes = np.unique(train.labels, return_inverse=True)[1]
    table = train.features.to_pandas().assign(**{"class": codes})
    fitted: list[Any] = []
    fit_on = ydf.create_vertical_dataset(
        table, columns=[("class", ydf.Semantic.CATEGORICAL)], include_all_columns=True
    )

    def scorer() -> Callable[[], np.ndarray]:
        model, rows = fitted[-1], test.features.to_pandas().assign(**{"class": 0})
        ready = ydf.create_vertical_dataset(rows, data_spec=model.data_spec())
        order = np.argsort([int(name) for name in model.label_classes()])

        def call() -> np.ndarray:
            found = model.predict(ready, num_threads=1)
            return (np.column_stack([1 - found, found]) if found.ndim == 1 else found)[:, order]

        return call

    return Entrant(
        "YDF", lambda: fitted.append(learner.train(fit_on)), scorer, lambda: fitted[-1].num_nodes()
    )


BAGS = papers_bag, scikit_learn, yggdrasil
