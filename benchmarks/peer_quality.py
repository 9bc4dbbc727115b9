"""Test scores of the peers at their defaults, cached because CatBoost takes many minutes."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from tests.support.datasets import Dataset

PEERS = {
    "catboost": "CatBoost",
    "chimeraboost": "ChimeraBoost",
    "catboost_folds": "CatBoost, 8 folds",
    "lightgbm": "LightGBM",
    "forest": "forest",
    "forest_calibrated": "forest, calibrated",
}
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


def _catboost(text: list[str]) -> Any:
    from catboost import CatBoostClassifier

    return CatBoostClassifier(
        cat_features=text, verbose=0, allow_writing_files=False, thread_count=1
    )


def _catboost_folds(text: list[str], fit_on: Any, labels: np.ndarray, score_on: Any) -> np.ndarray:
    """The mean of eight models, each stopped early on the fold that it left out."""
    found = []
    for kept, held in StratifiedKFold(8, shuffle=True, random_state=0).split(fit_on, labels):
        watched = fit_on.iloc[held], labels[held]
        model = _catboost(text)
        model.fit(fit_on.iloc[kept], labels[kept], eval_set=watched, early_stopping_rounds=50)
        found.append(model.predict_proba(score_on))
    return np.mean(found, axis=0)


def fit_peer(peer: str, train: Dataset, test: Dataset) -> tuple[np.ndarray, np.ndarray]:
    text = train.categorical
    dates_as_numbers = pl.col(pl.Date, pl.Datetime).to_physical()
    fit_on, score_on = (
        t.features.with_columns(dates_as_numbers).to_pandas() for t in (train, test)
    )
    model: Any
    if peer == "lightgbm":
        from lightgbm import LGBMClassifier

        model = LGBMClassifier(verbose=-1, n_jobs=1)
        fit_on, score_on = (f.astype(dict.fromkeys(text, "category")) for f in (fit_on, score_on))
    else:
        fit_on, score_on = (f.fillna(dict.fromkeys(text, "?")) for f in (fit_on, score_on))
    if peer == "catboost_folds":
        return np.unique(train.labels), _catboost_folds(text, fit_on, train.labels, score_on)
    if peer == "catboost":
        model = _catboost(text)
    elif peer == "chimeraboost":
        from chimeraboost import ChimeraBoostClassifier

        model = ChimeraBoostClassifier(cat_features=text or None, thread_count=1, random_state=0)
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


def peer_scores(
    peer: str, split: int | str, train: Dataset, test: Dataset, may_fit: bool
) -> tuple[float, float]:
    """Log-loss and AUC on a split, which a seed or "time" names; NaN where none was measured."""
    key = [train.name, str(split), peer]
    with CACHE.open("a+", newline="") as cache:
        cache.seek(0)
        for row in csv.reader(cache):
            if row[:3] == key:
                return float(row[3]), float(row[4] or "nan")
        if not may_fit:
            return np.nan, np.nan
        loss, auc = scores(test.labels, *fit_peer(peer, train, test))
        csv.writer(cache, lineterminator="\n").writerow([*key, f"{loss:.5f}", f"{auc:.5f}"])
    return loss, auc
