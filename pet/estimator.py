"""The scikit-learn face of every method."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass
from typing import Any, ParamSpec, Self

import numpy as np
import polars as pl
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_array, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted

from pet.cluster import connect
from pet.errors import PetError, PetWarning
from pet.evaluation.fingerprints import Fingerprints
from pet.evaluation.importance import MAX_ROWS, by_gain, with_linear_term
from pet.learners.counts import counted_cases
from pet.learners.factory import Workers
from pet.learners.fitting import fit, reads_text
from pet.learners.forcing import checked_constraints
from pet.learners.hyperparameters import Hyperparameters, Monotone, WeightsAre
from pet.learners.large.learner import can_stream, fit_large
from pet.learners.methods import settings_from
from pet.scoring.model import Model
from pet.statistics import drawn_evenly
from pet.tables.frames import (
    as_text,
    is_pandas,
    is_records,
    is_structured,
    positional_names,
    to_series,
)
from pet.tables.training_set import TrainingSet
from pet.tables.values import category_text, plain
from pet.training.in_memory import TABLE_OPTIONS, open_in_memory, python_words, read_source
from pet.training.remarks import constraint_remarks

ColumnChoice = str | Sequence[str | int] | None  # by name, position or mask
Options = ParamSpec("Options")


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
    name = str(getattr(y, "name", None) or "y")
    if np.ma.is_masked(y):
        raise PetError("some labels are masked; leave their rows out")
    if not (isinstance(y, pl.Series) or (is_pandas(y) and y.ndim == 1)):
        y = column_or_1d(np.asarray(y, dtype=object if isinstance(y, list) else None), warn=True)
    labels = as_text(to_series(name, y))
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


def _own_classes(labels: pl.Series, classes: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The caller's own labels in NumPy's order, as scikit-learn's metrics expect, and the place of
    each in `classes`."""
    distinct = labels.drop_nulls().unique().sort(descending=True)
    rows = {plain(category_text(label) or ""): row for row, label in enumerate(distinct)}
    own = distinct.to_numpy()[[rows[name] for name in classes]]
    places = np.argsort(own, kind="stable")
    return own[places], places


def _gains_on_rows(model: Model, data: TrainingSet) -> dict[str, float] | None:
    """The features' importance, if that needs the training rows, as a linear term's does."""
    if not (model.correction and model.correction.linear):
        return None
    some = data.take(drawn_evenly(data.row_weights, min(len(data), MAX_ROWS)))
    return with_linear_term(model, some.matrix_for(model.schema))


@dataclass(eq=False, repr=False)
class PETClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier for every method. After `fit`, `model_` is the `pet.Model`.

    An option left at None takes the method's default; docs/reference/training.md lists those.

    Args:
        method: "auto", "bag", "tree", or one of the papers' methods, such as "c4.4-b".
        n_estimators: The number of trees in a bag.
        min_cases: The least weight that two branches of a split must have.
        max_leaves: The size of a "tree".
        level: The chi-square level of "c4.4-x", or "cv" to choose it by cross-validation.
        prune, combine, tree_weights: The options of "id3" and "multi-id3".
        forced_tests: Tests to put at the top of every tree, such as ["region", "age<=30"].
        monotonic_cst: For some features 1, if the probability of `monotonic_class` may only rise
            with them, or -1; by name, or as a list with 0 for the free ones.
        monotonic_class: The class that is constrained; `classes_[1]` by default.
        calibrate: Whether to calibrate the probabilities.
        priors: The class frequencies where the model will be used.
        weights_are: Whether `sample_weight` holds "counts" of cases, or their "importance".
        categorical, numeric, date, text: Columns to keep as that kind, by name, position or mask.
        drop: Columns to leave out.
        missing, decimal, date_order: How to read text, as in the command.
        random_state: The seed. One seed gives one model.
        n_jobs: The number of threads; -1 for every core.
        scheduler: The address of a Dask scheduler to grow the trees on.

    >>> ages, outcomes = {"age": [20, 25, 30, 50, 55, 60]}, ["bad"] * 3 + ["good"] * 3
    >>> PETClassifier("c4.4").fit(ages, outcomes).predict([{"age": 22}]).tolist()
    ['bad']
    """

    method: str = "auto"
    _: KW_ONLY
    n_estimators: int | None = None
    min_cases: float | None = None
    max_leaves: int | None = None
    level: float | str | None = None
    prune: bool | None = None
    combine: str | None = None
    tree_weights: str | None = None
    forced_tests: Sequence[str | Mapping[str, str]] | None = None
    monotonic_cst: Mapping[str, int] | Sequence[int] | None = None
    monotonic_class: Any = None
    calibrate: bool | None = None
    priors: Mapping[Any, float] | None = None
    weights_are: WeightsAre = None
    categorical: ColumnChoice = None
    numeric: ColumnChoice = None
    date: ColumnChoice = None
    text: ColumnChoice = None
    drop: ColumnChoice = None
    missing: str | Sequence[Any] | None = None
    decimal: str | None = None
    date_order: str | None = None
    random_state: Any = 0
    n_jobs: int | None = 1
    scheduler: str | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _settings(self) -> Hyperparameters:
        given = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in self.get_params().items()
            if name in Hyperparameters.model_fields
        }
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        return settings_from(given | {"seed": int(seed)})

    def _constraints(self, columns: list[str]) -> Monotone:
        """From scikit-learn's form: signs by name, or one for each column."""
        given: Any = self.monotonic_cst
        if not isinstance(given, Mapping):
            if np.shape(given) != (len(columns),):
                raise PetError(
                    f"`monotonic_cst` needs a sign for each of the {len(columns)} columns"
                )
            given = dict(zip(columns, given, strict=True))
        for name, sign in given.items():
            if sign not in (-1, 0, 1):
                raise PetError(f"`monotonic_cst` gives {name!r} the sign {sign!r}; use 1, -1 or 0")
        of_class = self.monotonic_class
        if of_class is None:
            of_class = self.classes_[1]
            if isinstance(of_class, str):
                message = f"`monotonic_cst` constrains '{of_class}'; give `monotonic_class`."
                warnings.warn(message, PetWarning, stacklevel=3)
        return Monotone(
            of_class=category_text(of_class),
            increasing=tuple(str(name) for name in given if given[name] == 1),
            decreasing=tuple(str(name) for name in given if given[name] == -1),
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from the table `X` and its labels `y`, read as `pet train` reads a file. Rows that
        share a value in `groups`, such as one customer's, are sampled and held out together.
        `groups` may name a column of `X`, which is then no feature."""
        settings = self._settings()
        table = _checked(X)
        labels = _label_column(y)
        _warn_of_shuffled_indexes(X, y=y, sample_weight=sample_weight, groups=groups)
        if sample_weight is not None:
            sample_weight = np.asarray(sample_weight, dtype=np.float64)
            if sample_weight.ndim != 1:
                raise PetError(f"expected one weight for each row, got {sample_weight.shape}")
        options = {name: getattr(self, name) for name in TABLE_OPTIONS}
        with connect(self.scheduler) if self.scheduler else nullcontext() as cluster:
            workers = Workers(self.n_jobs or 1, cluster=cluster)
            given = table, labels, sample_weight, groups, reads_text(settings), workers
            with python_words():
                source, columns = open_in_memory(*given, can_stream(settings), **options)
                read = read_source(source, settings)
            data = read if isinstance(read, TrainingSet) else read.sampled
            self.classes_, self._columns = _own_classes(labels, data.classes)
            if self.monotonic_cst is not None:
                settings = settings.model_copy(update={"constraints": self._constraints(columns)})
                for remark in constraint_remarks(data, checked_constraints(data, settings)):
                    warnings.warn(remark, PetWarning, stacklevel=2)
            if isinstance(read, TrainingSet):
                self.model_ = fit(data, settings, workers)
                cases = counted_cases(data, settings.weights_are)
                self.fingerprints_ = Fingerprints.of(data.matrix, cases)  # for promotion
            else:
                self.model_, _, held, _ = fit_large(read.blocks, settings, workers)
                self.fingerprints_ = read.identity.fingerprints
                data = held.data
        self._gains = _gains_on_rows(self.model_, data)
        self.settings_ = settings
        self.n_features_in_ = len(columns)
        self.target_name_ = str(getattr(y, "name", None) or "") or None
        if hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        if columns != positional_names(len(columns)):
            self.feature_names_in_: np.ndarray = np.array(columns, dtype=object)
        return self

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each input column's share of what the splits and the linear term gained; 0 for one that
        was left out. A derived feature counts for its columns. A model of neither has zeros."""
        check_is_fitted(self, "model_")
        gains = getattr(self, "_gains", None) or by_gain(self.model_)
        names = getattr(self, "feature_names_in_", positional_names(self.n_features_in_))
        shares = np.array([gains.get(name, 0.0) for name in names])
        return shares / (shares.sum() or 1)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probabilities, (rows, classes), in the order of `classes_`."""
        check_is_fitted(self, "model_")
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


def _with_options_of(
    cls: Callable[Options, PETClassifier],
) -> Callable[[Any], Callable[Options, PETClassifier]]:
    """Tells editors and type checkers that a function takes the classifier's options."""
    return lambda function: function


@_with_options_of(PETClassifier)
def learner(method: str = "auto", **options: Any) -> PETClassifier:
    """An unfitted `PETClassifier`, which explains the options. This checks them at once.

    >>> learner("c4.4-b", n_estimators=10)
    PETClassifier(method='c4.4-b', n_estimators=10)
    """
    if unknown := options.keys() - PETClassifier().get_params().keys():
        raise PetError(f"unknown option {min(unknown)!r}")
    classifier = PETClassifier(method, **options)
    classifier._settings()
    return classifier
