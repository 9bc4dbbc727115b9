"""`python -m pet.warming` compiles every kernel into Numba's cache, as an image's build does."""

import tempfile

import numpy as np

import pet


def compile_kernels() -> None:
    """Fit and score small models, so that every kernel is compiled."""
    numbers = np.random.default_rng(0).normal(size=60)
    frame = {"number": numbers, "category": ["a", "b", "c", "a", None] * 12}
    for method in ("auto", "tree", "c4.5", "c4.4-x"):
        with tempfile.TemporaryDirectory() as folder:
            pet.learner(method).fit(frame, numbers > 0).model_.save(folder)
            pet.load(folder).leaves(frame, evidence=True, reasons={"class": True})


if __name__ == "__main__":
    compile_kernels()
