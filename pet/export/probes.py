"""Rows that are made from a model, to try an export where it is likeliest to be wrong."""

import numpy as np
import polars as pl

from pet.export.inputs import LARGEST, SMALLEST, known_texts
from pet.model.derived import MAX_COMBINATIONS, combinations
from pet.model.predictor import Predictor
from pet.tables.schema import Feature
from pet.trees.forest import THRESHOLD

N_ROWS = 2000  # of usual values, unless a feature has more categories
ODD_NUMBERS = 0.0, -0.0, -1.0, SMALLEST, LARGEST, -LARGEST, 5e-324, 1e308, np.inf, -np.inf, np.nan
ODD_DATES = 0.0, -1.0, 951_782_400_000.0, 253_402_214_400_000.0, np.nan  # a leap day; 9999-12-31


def _thresholds(model: Predictor, place: int) -> np.ndarray:
    forests = [model.forest, *([model.correction.forest] if model.correction else [])]
    return np.concatenate(
        [each.threshold[(each.kind == THRESHOLD) & (each.feature == place)] for each in forests]
    )


def _usual_codes(model: Predictor, place: int) -> np.ndarray:
    feature = model.schema.features[place]
    if feature.is_categorical:
        codes = np.arange(len(feature.categories), dtype=np.float64)
    else:
        seen = feature.distribution
        marks = [seen.low, *seen.edges, seen.high] if seen else [0.0]
        codes = np.unique([*marks, *_thresholds(model, place)])
        codes = codes[np.isfinite(codes)]  # a split of gaps from values is at infinity
        if feature.is_date:
            codes = np.floor([codes - 1, codes, codes + 1]).ravel()
        else:
            with np.errstate(over="ignore"):
                sides = np.nextafter(codes, -np.inf), np.nextafter(codes, np.inf)
                codes = np.concatenate([codes, *sides, codes.astype(np.float32)])
    n_gaps = 1 + len(codes) // 20 if feature.has_missing or not len(codes) else 0
    return np.append(codes, np.full(n_gaps, np.nan))


def _show_cells(model: Predictor, codes: np.ndarray, random: np.random.Generator) -> None:
    """Give each row a combination of categories that training counted. Luck would give few."""
    if not model.correction or not len(keys := model.correction.derivation.keys):
        return
    sources = combinations(model.correction.derivation.features)
    for row, key in enumerate(random.choice(keys, codes.shape[1])):
        places = list(sources[key % MAX_COMBINATIONS])
        digits = np.unravel_index(key // MAX_COMBINATIONS, model.schema.n_categories[places] + 1)
        codes[places, row] = [digit - 1 if digit else np.nan for digit in digits]


def _column(feature: Feature, codes: np.ndarray) -> pl.Series:
    if feature.is_categorical:
        return pl.Series(feature.name, list(map(feature.decode, codes)), pl.String)
    return pl.Series(feature.name, codes, nan_to_null=True).cast(feature.reader.dtype)


def _odd_cells(feature: Feature) -> pl.Series:
    if not feature.is_categorical:
        odd = ODD_DATES if feature.is_date else ODD_NUMBERS
        return _column(feature, np.array([*odd, *feature.marker_codes]))
    first = "".join(feature.categories[:1])
    others = [text for text in known_texts(feature) if text not in feature.spellings.exact]
    texts = [None, "an unseen category", "null", first.swapcase(), f"{first} ", *others[-12:]]
    return pl.Series(feature.name, texts, pl.String)


def probe_rows(model: Predictor) -> pl.DataFrame:
    """Rows of thresholds, their neighbours and categories; rows with one odd cell; a blank row."""
    random = np.random.default_rng(0)
    features = model.schema.features
    n_rows = max(N_ROWS, model.schema.n_categories.max() * 11 // 10 + 1)
    pools = (random.permutation(_usual_codes(model, place)) for place in range(len(features)))
    codes = np.array([random.permutation(np.resize(pool, n_rows)) for pool in pools])
    in_cells = codes[:, : N_ROWS // 4].copy()
    _show_cells(model, in_cells, random)
    usual = pl.DataFrame(list(map(_column, features, np.hstack([codes, in_cells]))))
    odd = [usual.head(len(cells)).with_columns(cells) for cells in map(_odd_cells, features)]
    return pl.concat([usual, *odd, usual.clear(1)], rechunk=True)
