"""The benchmark tables and their splits. The data folder's layout is in docs/data.md."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

IN_TIME_ORDER = ("kick", "shelter", "flights", "electricity", "bank")
WITH_TEXT = ("clothing_reviews", "job_titles")


@dataclass(frozen=True)
class Dataset:
    name: str
    features: pl.DataFrame
    labels: np.ndarray

    def take(self, rows: np.ndarray) -> "Dataset":
        return Dataset(self.name, self.features[rows], self.labels[rows])

    def _cut(self, order: np.ndarray) -> tuple["Dataset", "Dataset"]:
        cut = 2 * len(order) // 3
        return self.take(order[:cut]), self.take(order[cut:])

    def split(self, seed: int = 0) -> tuple["Dataset", "Dataset"]:
        return self._cut(np.random.default_rng(seed).permutation(len(self.labels)))

    def split_in_time(self) -> tuple["Dataset", "Dataset"]:
        return self._cut(np.arange(len(self.labels)))

    def splits(self) -> Iterator[tuple[int, "Dataset", "Dataset"]]:
        for seed in range(3 if len(self.labels) < 2000 else 1):
            yield seed, *self.split(seed)

    @property
    def categorical(self) -> list[str]:
        return [name for name, dtype in self.features.schema.items() if dtype == pl.String]


def small_names(folder: Path) -> list[str]:
    return sorted(json.loads((folder / "uci/index.json").read_text()))


def text_columns(folder: Path, name: str) -> list[str]:
    return list(json.loads((folder / "text/index.json").read_text())[name]["text"])


def load(folder: Path, name: str) -> Dataset:
    index = json.loads((folder / "uci/index.json").read_text())
    if name in index:
        table = pl.read_csv(folder / f"uci/{name}.csv", infer_schema=False)
        text = [*index[name]["categorical"], "class"]
        table = table.with_columns(pl.exclude(text).cast(pl.Float64))
    else:
        shelf = "text" if name in WITH_TEXT else "large"
        table = pl.read_parquet(folder / f"{shelf}/{name}.parquet")
    return Dataset(name, table.drop("class"), table["class"].to_numpy().astype(str))


def numbered(train: Dataset, test: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """float32 matrices with categories numbered and gaps filled, as most peers like them."""
    both = pl.concat([train.features, test.features])
    both = both.with_columns(pl.col(pl.String).rank("dense").fill_null(0)).cast(pl.Float32)
    medians = both.head(len(train.labels)).median().fill_null(0)
    both = both.select(pl.col(name).fill_null(medians[name][0]) for name in both.columns)
    matrix = np.ascontiguousarray(both.to_numpy())
    return matrix[: len(train.labels)], matrix[len(train.labels) :]
