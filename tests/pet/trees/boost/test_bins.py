"""A number's bin says exactly which thresholds it is above."""

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from pet.trees.boost.bins import GAP, MAX_BINS, SAMPLED_ROWS, bin_column


def checked_codes(column, n_bins=MAX_BINS):
    bins = bin_column(column, -1, n_bins)
    codes, edges = bins.codes[0], bins.edges[0, : bins.sizes[0] - 2]
    assert len(edges) < n_bins
    assert np.isfinite(edges).all()
    assert np.all(edges[:-1] < edges[1:])
    above = np.count_nonzero(column[:, None] > edges, axis=1)
    assert np.array_equal(codes, np.where(np.isnan(column), GAP, 1 + above))
    return codes


@given(st.lists(st.floats(allow_infinity=False), min_size=1, max_size=60))
@example([-1.7976931348623157e308, 1.7976931348623157e308])
@example([-5e-324, -0.0, 0.0, 5e-324])
@example([1.7e12, 1.7e12 + 1, 1.7e12 + 2])
@example([np.nan])
def test_each_of_a_few_values_has_its_own_bin_even_beside_its_neighbour(values):
    column = np.append(values, np.nextafter(values, 0))
    assert len(set(checked_codes(column))) == len(np.unique(column))
    checked_codes(column, 4)


def test_many_values_fill_the_bins_evenly_beside_a_very_common_one():
    random = np.random.default_rng(0)
    column = random.lognormal(size=SAMPLED_ROWS + 1) * (random.random(SAMPLED_ROWS + 1) < 0.3)
    sizes = np.bincount(checked_codes(column)[column > 0])
    assert np.count_nonzero(sizes) > 0.9 * MAX_BINS
    assert sizes.max() < 3 * np.count_nonzero(column) / MAX_BINS


def test_edges_lie_midway_without_needless_digits():
    edges = bin_column(np.array([0.1234, 0.4876, 17.3, 1234.5]), -1).edges
    assert edges[0, :3].tolist() == [0.306, 8.89, 626]
