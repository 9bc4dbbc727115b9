"""The fitted model. Python, the command, HTTP and pyfunc all score through it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from pet.probabilities.calibration import Calibrator, apply, finish
from pet.probabilities.mixtures import Ignorance, ignorance_of
from pet.tables.columns import UNSEEN
from pet.tables.encoding import encode
from pet.tables.floats import as_written
from pet.tables.rows import Rows
from pet.tables.schema import Schema, Spellings
from pet.trees.forest import Forest
from pet.trees.predict.averaging import NOT_WANTED, Budget, average, average_batch
from pet.trees.predict.bitvector import BitProgram, compile_program
from pet.trees.predict.blanks import blank_rows, with_one_blank
from pet.trees.predict.compiled_forest import CompiledForest, compile_forest
from pet.trees.predict.lifts import with_lifts

if TYPE_CHECKING:
    from pet.decisions.results import Results

Shares = tuple[float, ...]  # one for each class
FEW_ROWS = 32  # never worth a sieve


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    method: str
    schema: Schema
    classes: tuple[str, ...]
    forest: Forest
    probabilities: np.ndarray  # (nodes, classes)
    counts_are: str  # "training rows" or "bootstrap draws", perhaps "weighted ..."
    frequencies: Shares  # in training
    calibrator: Calibrator | None = None
    priors: Shares | None = None

    def __post_init__(self) -> None:
        self.probabilities.flags.writeable = False

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Model, tuple(getattr(self, field.name) for field in fields(self))

    def __repr__(self) -> str:
        size = f"{self.forest.n_trees} trees, {len(self.schema.features)} features"
        return f"<pet.Model {self.method}: {size}, classes {list(self.classes)}>"

    @cached_property
    def complete(self) -> np.ndarray:
        """For each feature, whether training showed no gap in it."""
        return np.array([not feature.has_missing for feature in self.schema.features])

    def unknown(self, matrix: np.ndarray) -> np.ndarray:
        """The cells that training showed nothing like: unexpected gaps and unseen categories."""
        unseen = (matrix == UNSEEN) & (self.schema.n_categories >= 0)[:, None]
        return unseen | np.isnan(matrix) & self.complete[:, None]

    @cached_property
    def compiled(self) -> CompiledForest:
        # Format 1 kept float32's rounding in its thresholds, which rows no longer have.
        forest = replace(self.forest, threshold=as_written(self.forest.threshold))
        compiled = compile_forest(forest, self.schema.n_categories, self.complete)
        return with_lifts(compiled, self.forest)

    @cached_property
    def _ignorance(self) -> Ignorance:
        return ignorance_of(self.forest, self.probabilities)

    @cached_property
    def program(self) -> BitProgram | None:
        return compile_program(self.forest, self.compiled)

    @cached_property
    def class_spellings(self) -> Spellings:
        return Spellings(self.classes)

    @cached_property
    def checksum(self) -> str:
        from pet.storage import checksum_of

        return checksum_of(self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model into the folder `path`, for `pet.load`."""
        from pet.storage import save

        save(self, path)

    def class_factors(self, priors: Shares | None) -> np.ndarray:
        factors = np.ones(len(self.classes))
        if self.calibrator is not None:
            factors = np.exp(self.calibrator.bias)
        if priors is not None:
            factors *= np.array(priors) / self.frequencies
        return factors

    @cached_property
    def _own_factors(self) -> np.ndarray:
        return self.class_factors(self.priors)

    def uncalibrated(
        self, matrix: np.ndarray, budget: Budget | None = None, hidden: np.ndarray = NOT_WANTED
    ) -> np.ndarray:
        if matrix.shape[1] < FEW_ROWS:
            return average(self.compiled, self.probabilities, matrix, budget, hidden=hidden)
        return average_batch(
            self.program, self.compiled, self.probabilities, matrix, budget, hidden
        )

    def calibrated(self, raw: np.ndarray, priors: Shares | None = None) -> np.ndarray:
        """Final probabilities of whole rows, under `priors` if given and else the model's own."""
        factors = self._own_factors if priors is None else self.class_factors(priors)
        if self.calibrator is not None:
            return finish(raw, self.calibrator.slope, self.calibrator.offset, factors)
        return finish(raw, 0.0, 0.0, factors) if priors or self.priors else raw

    def estimate(
        self, matrix: np.ndarray, priors: Shares | None = None, budget: Budget | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The uncalibrated and the final probabilities of any encoded rows."""
        blanks = blank_rows(matrix)
        if len(blanks) > 1:
            fewer, places = with_one_blank(matrix, blanks)
            raw, final = self.estimate(fewer, priors, budget)
            return raw[places], final[places]
        hidden = NOT_WANTED if self.calibrator is None else np.zeros(matrix.shape[1])
        raw = self.uncalibrated(matrix, budget, hidden)
        final = self.calibrated(raw, priors)
        if self.calibrator is not None and np.count_nonzero(hidden):
            rows = np.flatnonzero((hidden > 0) & self.unknown(matrix).any(axis=0))
            sharp = apply(self.calibrator, raw[rows])
            mixed = self._ignorance.blend(raw[rows], hidden[rows], sharp, self.frequencies)
            final[rows] = self._under_priors(mixed, priors)
        # A form that nobody filled in says nothing, whatever single gaps meant in training.
        if len(blanks) and self.calibrator is not None and self.complete.any():
            final = final.copy()
            final[blanks] = self._under_priors(np.array([self.frequencies]), priors)
        return raw, final

    def _under_priors(self, estimates: np.ndarray, priors: Shares | None) -> np.ndarray:
        wanted = priors or self.priors or self.frequencies
        return finish(estimates, 0.0, 0.0, np.array(wanted) / self.frequencies)

    def predict_proba(
        self, rows: Any, *, priors: Mapping[Any, float] | None = None, strict: bool = False
    ) -> np.ndarray:
        """One row of probabilities for each row, in the order of `classes`. Use `score` to see
        the warnings too."""
        if priors is not None:
            return self.score(rows, priors=priors, strict=strict).probabilities
        encoded = encode(self.schema, Rows(rows, self.schema.kinds), strict)
        encoded.raise_first_fault()
        return self.estimate(encoded.matrix)[1]

    def score(self, rows: Any, **options: Any) -> "Results":
        return self._answer("score", rows, options)

    def rank(self, rows: Any, class_: Any, **options: Any) -> "Results":
        return self._answer("rank", rows, {"class": class_, **options})

    def leaves(self, rows: Any, **options: Any) -> "Results":
        return self._answer("leaves", rows, options)

    def decide(self, rows: Any, costs: Mapping[str, Any], **options: Any) -> "Results":
        return self._answer("decide", rows, {"costs": costs, **options})

    def _answer(self, query: str, rows: Any, options: dict[str, Any]) -> "Results":
        from pet.decisions.options import parse_options
        from pet.decisions.query import Query

        return Query(self, parse_options(query, options)).answer(rows)
