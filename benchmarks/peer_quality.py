"""Test scores of the peers at their defaults, cached because CatBoost takes many minutes."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from benchmarks.datasets import Dataset

PEERS = ("forest", "forest_calibrated", "lightgbm", "catboost")
CACHE = Path(__file__).parent / "cache/peer_quality.csv"


def scores(labels: np.ndarray, classes: np.ndarray, predicted: np.ndarray) -> tuple[float, float]:
    """Log-loss clipped at 1e-6, and expected AUC. A class that training lacked has p = 0."""
    place = {name: i for i, name in enumerate(classes)}
    padded = np.column_stack([predicted, np.zeros(len(labels))])
    truth = np.array([place.get(label, -1) for label in labels])
    loss = -np.log(np.clip(padded[np.arange(len(labels)), truth], 1e-6, 1)).mean()
    auc = sum(
        np.mean(labels == name) * roc_auc_score(labels == name, padded[:, place.get(name, -1)])
        for name in np.unique(labels)
    )
    return float(loss), float(auc)


def fit_peer(peer: str, train: Dataset, test: Dataset) -> tuple[np.ndarray, np.ndarray]:
    text = train.categorical
    fit_on, score_on = train.features.to_pandas(), test.features.to_pandas()
    model: Any
    if peer == "lightgbm":
        from lightgbm import LGBMClassifier

        model = LGBMClassifier(verbose=-1, n_jobs=1)
        fit_on, score_on = (f.astype(dict.fromkeys(text, "category")) for f in (fit_on, score_on))
    else:
        fit_on, score_on = (f.fillna(dict.fromkeys(text, "?")) for f in (fit_on, score_on))
    if peer == "catboost":
        from catboost import CatBoostClassifier

        model = CatBoostClassifier(
            cat_features=text, verbose=0, allow_writing_files=False, thread_count=1
        )
    elif peer != "lightgbm":
        model = RandomForestClassifier(random_state=0)
        if peer == "forest_calibrated":
            # Stratified folds, the default, refuse a class with fewer than five rows.
            rare = np.unique(train.labels, return_counts=True)[1].min() < 5
            folds = list(KFold(5).split(fit_on)) if rare else 5
            model = CalibratedClassifierCV(model, cv=folds)
        encode = make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore", sparse_output=False), text),
            remainder=SimpleImputer(strategy="median"),
        )
        model = make_pipeline(encode, model)
    model.fit(fit_on, train.labels)
    return model.classes_, model.predict_proba(score_on)


def peer_scores(peer: str, seed: int, train: Dataset, test: Dataset) -> tuple[float, float]:
    key = [train.name, str(seed), peer]
    with CACHE.open("a+", newline="") as cache:
        cache.seek(0)
        for row in csv.reader(cache):
            if row[:3] == key:
                return float(row[3]), float(row[4])
        loss, auc = scores(test.labels, *fit_peer(peer, train, test))
        csv.writer(cache, lineterminator="\n").writerow([*key, f"{loss:.5f}", f"{auc:.5f}"])
    return loss, auc
