"""Running kernels once, which compiles them or loads them from Numba's cache."""

import tempfile

import numpy as np

import pet
from pet.decisions.capacity import assign
from pet.decisions.decider import warm_decisions
from pet.explanations.summary import example_row
from pet.scoring.model import Model
from pet.scoring.plain_records import plain_records
from pet.trees.predict.bitvector_kernels import VECTOR_ROWS


def warm_scoring(model: Model) -> None:
    """Run every kernel that scores, explains or decides with a model."""
    rows = [example_row(model)]
    model.leaves(rows, evidence=True, reasons={"class": model.classes[0]}).records()
    plain_records(model.score(rows * VECTOR_ROWS), slice(1))
    warm_decisions(model)
    assign(["approve", "review"], np.zeros((2, 2)), {"review": 1})


def compile_kernels() -> None:
    """Fit and score small models, so that every kernel of the library is compiled."""
    a, b = np.random.default_rng(0).normal(size=(2, 600))
    frame = {"a": a, "b": b, "category": ["a", "b", "c", "d", "e", None] * 100}
    pet.learner("bag", n_estimators=20, monotonic_cst={"a": 1}).fit(frame, a > b)
    models = [pet.learner(each).fit(frame, a > b) for each in ("auto", "tree", "c4.5", "c4.4-x")]
    # Names that repeat, and words that tell the class, reach every kernel of texts.
    notes = [f"level {level:.0f}" for level in 4 * b]
    models.append(pet.learner(text=["note"]).fit({"a": a, "note": notes}, a > b))
    for fitted in models:
        warm_scoring(fitted.model_)
        with tempfile.TemporaryDirectory() as folder:
            fitted.model_.save(folder)
            warm_scoring(pet.load(folder))


if __name__ == "__main__":
    compile_kernels()
