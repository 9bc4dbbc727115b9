"""The sign and Wilcoxon tests of the paper's protocol."""

import numpy as np
import pytest
from scipy import stats

from pet.training import protocol


def test_significance_tests_agree_with_scipy():
    differences = np.random.default_rng(1).normal(0.4, size=25)
    expected = stats.wilcoxon(differences, alternative="greater", method="exact").pvalue
    assert protocol.wilcoxon_test(differences) == pytest.approx(expected)
    assert protocol.sign_test(18, 1, 6) == pytest.approx(stats.norm.sf(18.5, 12.5, 2.5))
    assert protocol.sign_test(18, 0, 7) == pytest.approx(stats.binom.sf(17, 25, 0.5), abs=0.01)
