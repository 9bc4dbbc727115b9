"""From encoded rows to probabilities: the trees, their correction, the calibrator and priors."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from pet.model.calibration import finish
from pet.model.correction import Corrector
from pet.model.mixtures import Marginal, Mixture
from pet.model.storage import Shares, StoredModel
from pet.tables.encoding import Encoded
from pet.tables.floats import as_written
from pet.tables.kinds import UNSEEN
from pet.tables.schema import Spellings
from pet.trees.predict.averaging import FEW_ROWS, NOT_WANTED, Budget, average, average_batch
from pet.trees.predict.bitvector import BitProgram, compile_program
from pet.trees.predict.blanks import blank_rows, with_one_blank
from pet.trees.predict.compiled_forest import CompiledForest, compile_forest
from pet.trees.predict.lifts import with_lifts
from pet.trees.predict.traversal import rows_with


class Predictor(StoredModel):
    """A stored model that can predict. A `matrix` is as `encode` gives it."""

    @cached_property
    def complete(self) -> np.ndarray:
        """For each feature, whether training showed no gap in it."""
        return np.array([not feature.has_missing for feature in self.schema.features])

    def unknown(self, matrix: np.ndarray) -> np.ndarray:
        """The cells that training showed nothing like: unexpected gaps and unseen categories."""
        matrix = matrix[: len(self.complete)]
        unseen = (matrix == UNSEEN) & (self.schema.n_categories >= 0)[:, None]
        return unseen | np.isnan(matrix) & self.complete[:, None]

    @cached_property
    def compiled(self) -> CompiledForest:
        # Format 1 kept float32's rounding in its thresholds, which rows no longer have.
        forest = replace(self.forest, threshold=as_written(self.forest.threshold))
        compiled = compile_forest(forest, self.schema.n_categories, self.complete)
        # Lifts let a constrained feature move the weights of other features' branches.
        return compiled if self.constraints else with_lifts(compiled, self.forest)

    @cached_property
    def _marginal(self) -> Marginal:
        return Marginal(self.forest, self.probabilities)

    @cached_property
    def program(self) -> BitProgram | None:
        return compile_program(self.forest, self.compiled)

    @cached_property
    def corrector(self) -> Corrector | None:
        if self.correction is None:
            return None
        return Corrector(self.correction, self.schema, self.classes)

    @property
    def n_trees(self) -> int:
        """The bag's trees and the correction's."""
        return self.forest.n_trees + (self.correction.n_trees if self.correction else 0)

    @cached_property
    def class_spellings(self) -> Spellings:
        return Spellings(self.classes)

    def _factors(self, priors: Shares | None) -> np.ndarray:
        """Each class's multiplier, for the calibrator's bias and `priors`."""
        factors = np.ones(len(self.classes))
        if self.calibrator is not None:
            factors = np.exp(self.calibrator.bias)
        if priors is not None:
            factors *= np.array(priors) / self.frequencies
        return factors

    @cached_property
    def _own_factors(self) -> np.ndarray:
        return self._factors(self.priors)

    def bag_mean(
        self,
        matrix: np.ndarray,
        budget: Budget | None = None,
        leaf_variance: np.ndarray = NOT_WANTED,
    ) -> np.ndarray:
        """The mean of the trees' probabilities, (rows, classes)."""
        if matrix.shape[1] < FEW_ROWS:
            return average(self.compiled, self.probabilities, matrix, budget, hidden=leaf_variance)
        return average_batch(
            self.program, self.compiled, self.probabilities, matrix, budget, leaf_variance
        )

    def corrected(
        self, bag: np.ndarray, matrix: np.ndarray, budget: Budget | None = None
    ) -> np.ndarray:
        """The uncalibrated probabilities, from the bag's mean."""
        if (corrector := self.corrector) is None:
            return bag
        return corrector.corrected(bag, corrector.shifts(matrix, budget))

    def calibrated(self, raw: np.ndarray, priors: Shares | None = None) -> np.ndarray:
        """Final probabilities of whole rows, under `priors` if given and else the model's own."""
        factors = self._own_factors if priors is None else self._factors(priors)
        if self.calibrator is not None:
            return finish(raw, self.calibrator.slope, self.calibrator.offset, factors)
        return finish(raw, 0.0, 0.0, factors) if priors or self.priors else raw

    def mixture(
        self,
        matrix: np.ndarray,
        bag: np.ndarray,
        raw: np.ndarray,
        leaf_variance: np.ndarray,
        budget: Budget | None = None,
    ) -> Mixture:
        """For rows with unknown values, from the bag's mean, its correction and its variance."""
        plain = self._marginal.plain(bag, self.frequencies)
        if self.constraints:  # the unknown share must not move with a constrained value
            usual = self._usual_values[:, None]
            leaf_variance = np.zeros(len(leaf_variance))
            own = matrix[: len(usual)]
            fixed = np.where(np.isnan(usual) | np.isnan(own), own, usual)
            bag = self.bag_mean(fixed, budget, leaf_variance)
        unknown_share = self._marginal.unknown_share(bag, leaf_variance)
        return Mixture(self.calibrated(raw, self.frequencies), plain, unknown_share)

    @cached_property
    def _usual_values(self) -> np.ndarray:
        """A middling value of each constrained feature, and NaN for the others."""
        signs = self.constraints.signs(self.classes[1]) if self.constraints else {}
        return np.array(
            [
                f.distribution.median if f.distribution and f.name in signs else np.nan
                for f in self.schema.features
            ]
        )

    def estimate(
        self, matrix: np.ndarray, priors: Shares | None = None, budget: Budget | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The uncalibrated and the final probabilities of any encoded rows."""
        matrix = np.ascontiguousarray(matrix)
        blanks = blank_rows(matrix)
        if len(blanks) > 1:
            fewer, places = with_one_blank(matrix, blanks)
            raw, final = self.estimate(fewer, priors, budget)
            return raw[places], final[places]
        leaf_variance = NOT_WANTED if self.calibrator is None else np.zeros(matrix.shape[1])
        bag = self.bag_mean(matrix, budget, leaf_variance)
        raw = self.corrected(bag, matrix, budget)
        final = self.calibrated(raw, priors)
        if self.calibrator is not None and (
            self.correction or self.constraints or leaf_variance.any()
        ):
            categorical = self.schema.n_categories >= 0
            if len(rows := np.flatnonzero(rows_with(matrix, self.complete, categorical))):
                some = matrix.take(rows, axis=1)
                factors = np.ones(len(self.classes))
                if self.correction:
                    bias = np.einsum("fr,fc->rc", self.unknown(some), self.correction.unknown_bias)
                    factors = np.exp(bias)
                mixture = self.mixture(some, bag[rows], raw[rows], leaf_variance[rows], budget)
                final[rows] = self._under_priors(mixture.answer(factors), priors)
        # A form that nobody filled in says nothing, whatever single gaps meant in training.
        if len(blanks) and self.calibrator is not None and self.complete.any():
            final = final.copy()
            final[blanks] = self._under_priors(np.array([self.frequencies]), priors)
        return raw, final

    def estimate_encoded(
        self, encoded: Encoded, priors: Shares | None = None, budget: Budget | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """`estimate`, sparing plain rows the search for unknown values."""
        if encoded.may_have_gaps:
            return self.estimate(encoded.matrix, priors, budget)
        raw = self.corrected(self.bag_mean(encoded.matrix, budget), encoded.matrix, budget)
        return raw, self.calibrated(raw, priors)

    def _under_priors(self, estimates: np.ndarray, priors: Shares | None) -> np.ndarray:
        wanted = priors or self.priors or self.frequencies
        return finish(estimates, 0.0, 0.0, np.array(wanted) / self.frequencies)
