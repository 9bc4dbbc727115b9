"""Growing numbered trees."""

import numpy as np
import pytest

import pet
from pet.errors import LimitError
from pet.learners import factory
from pet.learners.fitting import fit
from pet.learners.methods import settings_from
from pet.tables.training_set import training_set
from tests.support.tables import mixed


@pytest.mark.parametrize("method", ["auto", "c4.4-b", "c4.5-b", "multi-id3"])
def test_one_seed_gives_one_model_on_any_number_of_threads(method):
    def checksum(**options):
        return pet.learner(method, n_estimators=12, **options).fit(*mixed(0, 400)).model_.checksum

    assert checksum(n_jobs=1) == checksum(n_jobs=3)
    assert (checksum(random_state=1) == checksum()) == (method == "multi-id3")


def test_a_tree_depends_only_on_the_seed_and_its_number():
    few, many = (pet.learner("c4.4-b", n_estimators=n).fit(*mixed(0)).model_.forest for n in (3, 9))
    assert np.array_equal(few.counts, many.counts[: few.n_nodes])


def test_a_bag_that_would_pass_the_limit_on_size_stops_at_its_first_tree(monkeypatch):
    monkeypatch.setattr(factory, "MAX_MODEL_BYTES", 2**20)
    data, done = training_set(*mixed(0)), []
    workers = factory.Workers(progress=lambda n, _: done.append(n))
    fit(data, settings_from({"method": "c4.4-b", "n_estimators": 2}), workers)
    with pytest.raises(LimitError, match=r"limit is 8 GB.*at most \d+ trees"):
        fit(data, settings_from({"method": "c4.4-b", "n_estimators": 10_000}), workers)
    assert done == [1, 2]
