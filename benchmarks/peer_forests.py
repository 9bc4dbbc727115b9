"""The peers' forests, on one thread, each given its favourite input ready-made."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from benchmarks.datasets import Dataset, numbered

TREES = 100


@dataclass
class Entrant:
    """`fit` must come first. `score(n)` prepares the first n test rows, and returns the call."""

    name: str
    fit: Callable[[], Any]
    score: Callable[[int], Callable[[], np.ndarray]]
    nodes: Callable[[], int]


def scikit_learn(train: Dataset, test: Dataset, bagged: bool) -> tuple[Entrant, Any]:
    """Bagged entropy trees with C4.5's minimum of two cases, or else the default forest."""
    options = {"criterion": "entropy", "max_features": None, "min_samples_leaf": 2}
    forest = RandomForestClassifier(TREES, random_state=0, **(options if bagged else {}))
    fit_on, score_on = numbered(train, test)
    return Entrant(
        "scikit-learn",
        lambda: forest.fit(fit_on, train.labels),
        lambda n: lambda: forest.predict_proba(score_on[:n]),
        lambda: sum(tree.tree_.node_count for tree in forest.estimators_),
    ), forest


def onnx_runtime(train: Dataset, test: Dataset, source: Entrant, forest: Any) -> Entrant:
    """Scikit-learn's fitted forest, converted."""
    import onnxruntime
    from skl2onnx import to_onnx

    score_on, options = numbered(train, test)[1], onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    converted = to_onnx(forest, score_on[:1], options={"zipmap": False}).SerializeToString()
    session = onnxruntime.InferenceSession(converted, options, ["CPUExecutionProvider"])

    def score(n: int) -> Callable[[], np.ndarray]:
        given = {"X": score_on[:n]}
        return lambda: session.run(["probabilities"], given)[0]

    return Entrant("ONNX Runtime", lambda: None, score, source.nodes)


def yggdrasil(train: Dataset, test: Dataset, bagged: bool) -> Entrant:
    import ydf

    ydf.verbose(0)
    options = {"num_candidate_attributes": -1, "max_depth": -1, "min_examples": 2}
    learner = ydf.RandomForestLearner(
        label="class",
        num_trees=TREES,
        num_threads=1,
        winner_take_all=False,
        compute_oob_performances=False,
        **(options if bagged else {}),
    )
    codes = np.unique(train.labels, return_inverse=True)[1]
    table = train.features.to_pandas().assign(**{"class": codes})
    fitted: list[Any] = []
    fit_on = ydf.create_vertical_dataset(
        table, columns=[("class", ydf.Semantic.CATEGORICAL)], include_all_columns=True
    )

    def score(n: int) -> Callable[[], np.ndarray]:
        model, rows = fitted[-1], test.features.head(n).to_pandas().assign(**{"class": 0})
        ready = ydf.create_vertical_dataset(rows, data_spec=model.data_spec())
        order = np.argsort([int(name) for name in model.label_classes()])

        def call() -> np.ndarray:
            found = model.predict(ready, num_threads=1)
            return (np.column_stack([1 - found, found]) if found.ndim == 1 else found)[:, order]

        return call

    return Entrant(
        "YDF", lambda: fitted.append(learner.train(fit_on)), score, lambda: fitted[-1].num_nodes()
    )


def lightgbm_forest(train: Dataset, test: Dataset, leaves: int) -> Entrant:
    """With over two classes it grows a tree for each class in each of its 100 rounds."""
    import lightgbm

    fit_on, score_on = numbered(train, test)
    model = lightgbm.LGBMClassifier(
        boosting_type="rf",
        n_estimators=TREES,
        num_leaves=leaves,
        min_child_samples=2,
        subsample=0.632,
        subsample_freq=1,
        n_jobs=1,
        verbose=-1,
    )

    def nodes() -> int:
        lines = model.booster_.model_to_string().splitlines()
        return sum(2 * int(line[11:]) - 1 for line in lines if line.startswith("num_leaves="))

    return Entrant(
        "LightGBM",
        lambda: model.fit(fit_on, train.labels),
        lambda n: lambda: model.predict_proba(score_on[:n]),
        nodes,
    )
