"""`python -m pet.warming` compiles every kernel into Numba's cache, as an image's build does."""

import tempfile

import numpy as np

import pet
from pet.decisions.capacity import assign
from pet.decisions.policy import warm_decisions
from pet.scoring.plain_records import plain_records


def compile_kernels() -> None:
    """Fit and score small models, so that every kernel is compiled."""
    a, b = np.random.default_rng(0).normal(size=(2, 600))
    frame = {"a": a, "b": b, "category": ["a", "b", "c", "d", "e", None] * 100}
    pet.learner("bag", n_estimators=20, monotonic_cst={"a": 1}).fit(frame, a > b)
    for method in ("auto", "tree", "c4.5", "c4.4-x"):
        with tempfile.TemporaryDirectory() as folder:
            pet.learner(method).fit(frame, a > b).model_.save(folder)
            pet.load(folder).leaves(frame, evidence=True, reasons={"class": True})
    model = pet.learner().fit(frame, a > b).model_
    warm_decisions(model)
    plain_records(model.score(frame), slice(1))
    assign(["approve", "review"], np.zeros((2, 2)), {"review": 1})


if __name__ == "__main__":
    compile_kernels()
