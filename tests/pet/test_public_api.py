"""The public names: they show in an editor, and their examples run."""

import doctest
import inspect

import pytest

import pet
from pet.scoring.options import QUERIES


@pytest.mark.parametrize("name", ["Model", "PETClassifier", "Results", "learner", "load"])
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ages, outcomes = {"age": [20, 25, 30, 50, 55, 60]}, ["bad"] * 3 + ["good"] * 3
    names = {name: getattr(pet, name), "model": pet.learner("c4.4").fit(ages, outcomes).model_}
    runner = doctest.DocTestRunner()
    for example in doctest.DocTestFinder().find(names[name], globs=names):
        runner.run(example)
    assert runner.tries and not runner.failures


def test_completion_shows_the_public_names():
    assert {"Model", "evaluate", "learner", "load"} <= set(dir(pet))
    assert all(getattr(pet, name).__doc__ for name in pet.__all__)


@pytest.mark.parametrize("kind", QUERIES)
def test_a_method_names_every_option_of_its_query(kind):
    named = inspect.signature(getattr(pet.Model, kind)).parameters.keys()
    assert named - {"self", "rows", "unknown"} == QUERIES[kind].model_fields.keys()
