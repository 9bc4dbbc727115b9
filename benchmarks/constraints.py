"""What monotone constraints cost, beside LightGBM under the same ones."""

import numpy as np
import polars as pl
from scipy.stats import spearmanr
from sklearn.model_selection import StratifiedKFold

import pet
from benchmarks.command_line import arguments, print_table
from benchmarks.peer_quality import scores
from tests.support.datasets import Dataset, load

TABLES = ("give_me_credit", "heloc", "taiwan")


def signs_of(train: Dataset) -> dict[str, int]:
    """A constraint on every number whose rank correlation with the label passes 0.1 in size."""
    label = train.labels == np.unique(train.labels)[1]
    numbers = train.features.drop(train.categorical).cast(pl.Float64)
    found = {c.name: spearmanr(c.to_numpy(), label, nan_policy="omit")[0] for c in numbers}
    return {name: int(np.sign(each)) for name, each in found.items() if abs(each) > 0.1}


def lightgbm(train: Dataset, test: Dataset, signs: dict[str, int]) -> np.ndarray:
    """The mean of five models, each stopped early on its own fold."""
    from lightgbm import LGBMClassifier, early_stopping

    types = dict.fromkeys(train.categorical, "category")
    known, fresh = (part.features.to_pandas().astype(types) for part in (train, test))
    order, predicted = [signs.get(name, 0) for name in known], []
    for rows, held in StratifiedKFold(5, shuffle=True, random_state=0).split(known, train.labels):
        model = LGBMClassifier(
            n_estimators=2000, learning_rate=0.05, monotone_constraints=order, verbose=-1, n_jobs=1
        )
        watched = [(known.iloc[held], train.labels[held])]
        stop = early_stopping(30, verbose=False)
        model.fit(known.iloc[rows], train.labels[rows], eval_set=watched, callbacks=[stop])
        predicted.append(model.predict_proba(fresh))
    return np.mean(predicted, axis=0)


def main() -> None:
    folder, rows = arguments(__doc__).parse_args().data, []
    for name in TABLES:
        train, test = load(folder, name).split()
        signs = signs_of(train)
        own = pet.learner(monotonic_cst=signs).fit(train.features, train.labels)
        both = own.predict_proba(test.features), lightgbm(train, test, signs)
        rows.append(
            [name, len(signs), *(f"{scores(test.labels, own.classes_, p)[0]:.4f}" for p in both)]
        )
    print_table("Test log-loss", ["table", "constraints", "`auto`", "LightGBM"], rows)


if __name__ == "__main__":
    main()
