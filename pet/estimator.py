"""The scikit-learn face of every method."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, Self, TypedDict, Unpack

import numpy as np
import polars as pl
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_array, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted

from pet.cluster import connect
from pet.errors import PetError
from pet.evaluation.fingerprints import Fingerprints
from pet.evaluation.independence import Units
from pet.learners.factory import Workers
from pet.learners.fitting import fit
from pet.learners.hyperparameters import Monotone, Settings
from pet.learners.methods import settings_from
from pet.tables.frames import (
    as_text,
    is_pandas,
    is_records,
    is_structured,
    positional_names,
    to_frame,
    to_series,
)
from pet.tables.training_set import encode_labels, training_set

_NOT_SETTINGS = ("random_state", "n_jobs", "categorical", "scheduler", "monotonic_cst")


def _has_names(table: Any) -> bool:
    named = isinstance(table, pl.DataFrame | pl.LazyFrame | Mapping) or is_pandas(table)
    return (
        named or is_records(table) or is_structured(table) or hasattr(table, "__arrow_c_stream__")
    )


def _checked(table: Any) -> Any:
    """Arrays get scikit-learn's own checks and messages."""
    if _has_names(table):
        return table
    if np.ma.isMaskedArray(table):
        table = np.ma.filled(table.astype(float if table.dtype.kind in "biuf" else object), np.nan)
    if not issparse(table):
        table = np.asarray(table, dtype=object if isinstance(table, list) else None)
    return check_array(table, dtype=None, ensure_all_finite=False)


def _label_column(y: Any) -> pl.Series:
    if y is None:
        raise PetError("fitting requires y to be passed, but the target y is None")
    if np.ma.is_masked(y):
        raise PetError("some labels are masked; leave their rows out")
    if not (isinstance(y, pl.Series) or (is_pandas(y) and y.ndim == 1)):
        y = column_or_1d(np.asarray(y, dtype=object if isinstance(y, list) else None), warn=True)
    labels = as_text(to_series("y", y))
    if labels.dtype.is_float() and (labels.drop_nans() % 1 != 0).any():
        raise PetError("Unknown label type: continuous. The labels must be classes")
    return labels


def _warn_of_shuffled_indexes(table: Any, **columns: Any) -> None:
    """Rows pair up by position, as in scikit-learn, though pandas itself would use the index."""
    for name, column in columns.items():
        if not (is_pandas(table) and is_pandas(column)) or table.index.equals(column.index):
            continue
        if len(table) == len(column) and table.index.isin(column.index).all():
            warnings.warn(
                f"X and {name} have the same index in different orders. Rows are paired by "
                f"position; if they belong together by index, pass {name}.loc[X.index]",
                stacklevel=3,
            )


def _categorical_names(given: Any, columns: list[str]) -> list[str]:
    """From names, positions, or a mask with a boolean for each column."""
    entries = [given] if isinstance(given, str) else [] if given is None else list(given)
    if entries and all(isinstance(entry, bool | np.bool_) for entry in entries):
        if len(entries) != len(columns):
            raise PetError(
                f"the mask `categorical` has {len(entries)} entries for {len(columns)} columns"
            )
        return list(compress(columns, entries))
    for entry in entries:
        is_position = isinstance(entry, int | np.integer) and abs(entry + 0.5) < len(columns)
        if not (isinstance(entry, str) or is_position):
            raise PetError(f"`categorical` holds {entry!r}, which is no column's name or position")
    return [entry if isinstance(entry, str) else columns[entry] for entry in entries]


def _constraints(given: Any, columns: list[str], of_class: str) -> Monotone:
    """From scikit-learn's form: signs by name, or one for each column."""
    if not isinstance(given, Mapping):
        if np.shape(given) != (len(columns),):
            raise PetError(f"`monotonic_cst` needs a sign for each of the {len(columns)} columns")
        given = dict(zip(columns, given, strict=True))
    for name, sign in given.items():
        if sign not in (-1, 0, 1):
            raise PetError(f"`monotonic_cst` gives {name!r} the sign {sign!r}; use 1, -1 or 0")
    rising, falling = (tuple(str(k) for k in given if given[k] == sign) for sign in (1, -1))
    return Monotone(of_class=of_class, increasing=rising, decreasing=falling)


def _own_classes(labels: pl.Series, classes: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The caller's own labels in NumPy's order, as scikit-learn's metrics expect, and the place of
    each in `classes`."""
    distinct = labels.unique().sort()
    _, first = np.unique(encode_labels(distinct, classes), return_index=True)
    own = distinct.to_numpy()[first]
    return own[places := np.argsort(own, kind="stable")], places


class PETClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier for every method. After `fit`, `model_` is the `pet.Model`.

    An option left at None takes the method's default; docs/methods.md lists those.

    Args:
        method: "auto", "bag", "tree", or one of the papers' methods, such as "c4.4-b".
        n_estimators: The number of trees in a bag.
        min_cases: The least weight that two branches of a split must have.
        max_leaves: The size of a "tree".
        level: The chi-square level of "c4.4-x", or "cv" to choose it by cross-validation.
        prune, combine, tree_weights: The options of "id3" and "multi-id3".
        forced_tests: Tests to put at the top of every tree, such as ["region", "age<=30"].
        monotonic_cst: For some features 1, if the probability of `classes_[1]` may only rise with
            them, or -1; by name, or as a list with 0 for the free ones.
        calibrate: Whether to calibrate the probabilities.
        priors: The class frequencies where the model will be used.
        categorical: Further columns to take as categories, by name, position or mask.
        random_state: The seed. One seed gives one model.
        n_jobs: The number of threads; -1 for every core.
        scheduler: The address of a Dask scheduler to grow the trees on.

    >>> ages, outcomes = {"age": [20, 25, 30, 50, 55, 60]}, ["bad"] * 3 + ["good"] * 3
    >>> PETClassifier("c4.4").fit(ages, outcomes).predict([{"age": 22}]).tolist()
    ['bad']
    """

    def __init__(
        self,
        method: str = "auto",
        *,
        n_estimators: int | None = None,
        min_cases: float | None = None,
        max_leaves: int | None = None,
        level: float | str | None = None,
        prune: bool | None = None,
        combine: str | None = None,
        tree_weights: str | None = None,
        forced_tests: Sequence[str | Mapping[str, str]] | None = None,
        monotonic_cst: Mapping[str, int] | Sequence[int] | None = None,
        calibrate: bool | None = None,
        priors: Mapping[Any, float] | None = None,
        categorical: Sequence[str | int] | None = None,
        random_state: Any = 0,
        n_jobs: int | None = 1,
        scheduler: str | None = None,
    ) -> None:
        self.method = method
        self.n_estimators = n_estimators
        self.min_cases = min_cases
        self.max_leaves = max_leaves
        self.level = level
        self.prune = prune
        self.combine = combine
        self.tree_weights = tree_weights
        self.forced_tests = forced_tests
        self.monotonic_cst = monotonic_cst
        self.calibrate = calibrate
        self.priors = priors
        self.categorical = categorical
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.scheduler = scheduler

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _settings(self) -> Settings:
        given = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in self.get_params().items()
            if name not in _NOT_SETTINGS
        }
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        return settings_from(given | {"seed": int(seed)})

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from the table `X` and its labels `y`. Rows that share a value in `groups`, such
        as one customer's, are sampled and held out together."""
        settings, frame, labels = self._settings(), to_frame(_checked(X)), _label_column(y)
        _warn_of_shuffled_indexes(X, y=y, sample_weight=sample_weight, groups=groups)
        if sample_weight is not None:
            sample_weight = np.asarray(sample_weight, dtype=np.float64)
            if sample_weight.ndim != 1:
                raise PetError(f"expected one weight for each row, got {sample_weight.shape}")
        names = _categorical_names(self.categorical, frame.columns)
        data = training_set(frame, labels, sample_weight, groups, names)
        own, places = _own_classes(labels, data.classes)
        if self.monotonic_cst is not None:
            asked = _constraints(self.monotonic_cst, frame.columns, data.classes[places[1]])
            settings = settings.model_copy(update={"constraints": asked})
        if self.scheduler is None:
            self.model_ = fit(data, settings, Workers(self.n_jobs or 1))
        else:
            with connect(self.scheduler) as cluster:
                self.model_ = fit(data, settings, Workers(cluster=cluster))
        self.settings_, self.n_features_in_ = settings, frame.width
        self.fingerprints_ = Fingerprints.of(data.matrix, Units.of(data).cases)  # for promotion
        self.target_name_ = str(getattr(y, "name", None) or "") or None
        if hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        if frame.columns != positional_names(frame.width):
            self.feature_names_in_: np.ndarray = np.array(frame.columns, dtype=object)
        self.classes_, self._columns = own, places
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probabilities, (rows, classes), in the order of `classes_`."""
        check_is_fitted(self)
        table = _checked(X)
        if not _has_names(table):
            if table.shape[1] != self.n_features_in_:
                raise PetError(
                    f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                    f"{self.n_features_in_} features as input"
                )
            if hasattr(self, "feature_names_in_"):
                raise PetError("columns match by name, so give a data frame as in fitting")
        return self.model_.predict_proba(table)[:, self._columns]

    def predict(self, X: Any) -> np.ndarray:
        """Each row's likeliest class. To weigh costs, use `model_.decide`."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


class LearnerOptions(TypedDict, total=False):
    """The keyword options of `PETClassifier`."""

    n_estimators: int | None
    min_cases: float | None
    max_leaves: int | None
    level: float | str | None
    prune: bool | None
    combine: str | None
    tree_weights: str | None
    forced_tests: Sequence[str | Mapping[str, str]] | None
    monotonic_cst: Mapping[str, int] | Sequence[int] | None
    calibrate: bool | None
    priors: Mapping[Any, float] | None
    categorical: Sequence[str | int] | None
    random_state: Any
    n_jobs: int | None
    scheduler: str | None


def learner(method: str = "auto", **options: Unpack[LearnerOptions]) -> PETClassifier:
    """An unfitted `PETClassifier`, which explains the options. This checks them at once.

    >>> learner("c4.4-b", n_estimators=10)
    PETClassifier(method='c4.4-b', n_estimators=10)
    """
    if unknown := options.keys() - PETClassifier().get_params().keys():
        raise PetError(f"unknown option {min(unknown)!r}")
    classifier = PETClassifier(method, **options)
    classifier._settings()
    return classifier
